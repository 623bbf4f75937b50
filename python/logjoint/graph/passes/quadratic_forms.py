"""x' A x for a fixed matrix, whose gradient needs no second product."""

import numpy as np

from logjoint.graph.node import Array, Node, apply, constant
from logjoint.graph.ops.elementwise import optimistic
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import source_of_reshapes
from logjoint.graph.ops.products import matmul
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.picked_sums import picked_sums
from logjoint.graph.plain import unique

_SMALLEST = 16
# An entry that is picked costs as much as this many cells of a dense matrix.
_CELLS_PER_ENTRY, _CELLS_PER_ENTRY_IN_BANDS, _MOST_BANDS = 24, 10, 5


def dot(a: Node, b: Node) -> Node:
    """a @ b for vectors."""
    plain = matmul(a, b)
    quick = a.size >= _SMALLEST and (_quadratic_form(a, b) or _quadratic_form(b, a))
    return optimistic(quick, plain) if quick else plain


def _unscaled(x: Node) -> tuple[Node, Node]:
    """A node, and the number that it is multiplied by."""
    factor = constant(1.0)
    while x.op == "mul" and not all(arg.shape for arg in x.args):
        x, own = x.args if x.args[0].shape else x.args[::-1]
        factor = factor * own
    return x, factor


def _quadratic_form(left: Node, right: Node, may_split: bool = True) -> Node | None:
    (product, outer), (x, own) = _unscaled(left), _unscaled(right)
    if product.op in ("add", "sub") and all(part.shape == x.shape for part in product.args):
        return _of_parts(product, x, outer * own) if may_split else None
    if product.op == "scatter" and (sums := picked_sums(product)):
        table, inner = _unscaled(sums.table)
        if table is not x:
            return None
        return _by_entries(x, sums.row, sums.picked, sums.weight) * (outer * own * inner)
    if (product := source_of_reshapes(product)).op != "matmul":
        return None
    matrix, given = product.args if product.args[0].is_constant else product.args[::-1]
    if not matrix.is_constant or matrix.shape != x.shape * 2:
        return None
    same, inner = _unscaled(source_of_reshapes(given))
    if same is not x or not np.isfinite(values := matrix.value).all():
        return None
    if _CELLS_PER_ENTRY_IN_BANDS * (count := np.count_nonzero(values)) <= values.size:
        row, column = values.nonzero()
        if _CELLS_PER_ENTRY * count <= values.size or unique(abs(row - column)).size <= _MOST_BANDS:
            return _by_entries(x, row, column, values[row, column]) * (outer * own * inner)
    symmetric = matrix if np.array_equal(values, values.T) else constant(values / 2 + values.T / 2)
    # The value is that of x, and the slope twice that.
    doubled = x * 2.0 - apply("stop_gradient", x)
    return matmul(doubled, apply("stop_gradient", matmul(symmetric, x))) * (outer * own * inner)


def _of_parts(total: Node, x: Node, factor: Node) -> Node | None:
    """As in x @ (neighbours * x - rho * (W @ x))."""
    forms = [_quadratic_form(part, x, may_split=False) for part in total.args]
    parts = (form or matmul(part, x) for form, part in zip(forms, total.args, strict=True))
    return apply(total.op, *parts) * factor if any(forms) else None


def _by_entries(x: Node, row: Array, column: Array, weight: Array) -> Node:
    """Each pair of neighbours is taken once."""
    is_own = row == column
    squares = reduce_sum(apply("square", x) * np.bincount(row[is_own], weight[is_own], x.size))
    cells = (np.minimum(row, column) * x.size + np.maximum(row, column))[~is_own]
    pairs, pair = np.unique(cells, return_inverse=True)
    first, second = (gather(x, each) for each in np.divmod(pairs, x.size))
    return squares + reduce_sum(first * second * np.bincount(pair, weight[~is_own]))
