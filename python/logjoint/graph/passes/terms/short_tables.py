"""Takes a term over a table of a few columns apart, so that they share one loop along the rows.

What a row's cells have in common then stays in registers, and so do its sums.
"""

import numpy as np

from logjoint.graph.passes.row_terms import Rows, Term
from logjoint.graph.passes.rules.columns import FEWEST_ROWS_ON_LANES, columns_of

_MOST_COLUMNS = 4


def by_columns(term: Term) -> list[Term] | None:
    coefficient, weights, node = term
    if node.ndim != 2 or not 1 < min(node.shape) <= _MOST_COLUMNS:
        return None
    (rows, count), axis = sorted(node.shape, reverse=True), int(np.argmin(node.shape))
    operands = Rows([node], node.shape).border
    # Picks have a loop of their own either way.
    is_shared = any(x.size == rows and x.op not in ("constant", "gather") for x in operands)
    if rows < FEWEST_ROWS_ON_LANES or not is_shared:
        return None
    if (columns := columns_of(node, axis, range(count))) is None:
        return None
    spread = np.broadcast_to(weights, node.shape)
    return [
        Term(coefficient, spread.take(k, axis) if weights.ndim else weights, column)
        for k, column in enumerate(columns)
    ]
