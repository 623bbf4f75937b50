"""Works out each branch of a choice that the data make, such as censoring, for its own rows."""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from logjoint.graph.node import Array, Node, topological
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import SIMPLE_OPS, Atom, Rows, Term, weights_of_operand

_FEWEST_ROWS = 32


def _branches(choice: Node) -> list[tuple[Node, Array, Rows]]:
    condition, first, second = choice.args
    is_first = np.broadcast_to(condition.attr != 0, choice.shape)
    pairs = ((first, is_first), (second, ~is_first))
    return [(branch, is_taken, Rows([branch], choice.shape)) for branch, is_taken in pairs]


class DataChoices:
    def __init__(self, log_density: Node, ranges: Ranges) -> None:
        self._log_density, self._ranges = log_density, ranges

    def split(self, term: Term) -> Iterator[Term]:
        coefficient, weights, node = term
        if node.size < _FEWEST_ROWS:
            return
        branches = _branches(node)
        if all(self._ranges[branch].is_regular for branch, _, _ in branches) and any(
            not self._overworked.isdisjoint(rows.inside) for _, _, rows in branches
        ):
            for branch, is_taken, _ in branches:
                own = weights_of_operand(weights * is_taken, node, branch)
                yield Term(coefficient, own, branch)
        elif all(rows.atoms is not None for _, _, rows in branches):
            for branch, is_taken, rows in branches:
                if (taken := np.flatnonzero(is_taken)).size:
                    (cut,) = rows.remade([branch], functools.partial(Atom.at, rows=taken))
                    own = term.flat_weights()[taken]
                    yield Term(coefficient, own, broadcast_to(cut, taken.shape))

    @functools.cached_property
    def _overworked(self) -> set[Node]:
        """Functions that several branches need for the same rows. Those are masked, not cut."""
        rows_needed: dict[Node, int] = defaultdict(int)
        for node in topological([self._log_density]):
            if node.op == "where" and node.args[0].is_constant and node.size >= _FEWEST_ROWS:
                for _, is_taken, rows in _branches(node):
                    count = int(np.count_nonzero(is_taken))
                    for function in (x for x in rows.inside if x.op not in SIMPLE_OPS):
                        rows_needed[function] += count
        return {node for node, count in rows_needed.items() if count > node.size}
