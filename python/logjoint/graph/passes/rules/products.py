"""Local rules for products and solves with a matrix of data."""

from collections.abc import Callable

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Array, Node, Shape, constant, make, remake
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import broadcast_to, reshape, source_of_reshapes
from logjoint.graph.ops.products import as_product, design, matmul
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.affine import multiples, shared_form

_SHORTEST_MAPPED, _FEWEST_ROWS = 16, 32
_MOST_MULTIPLES, _LEAST_SAVED = 3, 8
_LARGEST_INVERTED, _WORST_CONDITION_INVERTED = 128, 1e4


def _through_constant_map(node: Node) -> Node | None:
    """A constant matrix's product or solve with a vector that has far fewer parameters than
    elements, as the same for each column of the vector's data, which is worked out at once."""
    matrix, given = node.args
    vector = source_of_reshapes(given)
    if not matrix.is_constant or matrix.ndim != 2 or vector.shape != matrix.shape[1:]:
        return None

    def mapped(columns: Array) -> Array:
        data = constant(columns)
        if node.op not in ("design", "matmul"):
            return make(node.op, (matrix, data), data.shape, node.attr).value
        return matmul(matrix, data).value

    return _with_mapped_data(vector, mapped, node.shape)


def _rows_through_constant_map(node: Node) -> Node | None:
    """The same for many such vectors, as the rows on the left of a constant matrix."""
    given, matrix = node.args
    if not matrix.is_constant or matrix.ndim != 2 or not 1 < node.size <= given.size:
        return None

    def mapped(columns: Array) -> Array:
        by_row = columns.reshape(*given.shape, -1)
        return (matrix.value.T @ by_row).reshape(node.size, -1)

    return _with_mapped_data(source_of_reshapes(given), mapped, node.shape)


def _sums_of_rows(node: Node) -> Node | None:
    """The same for sums along an axis, such as each subject's total of residuals."""
    (given,) = node.args

    def mapped(columns: Array) -> Array:
        return np.asarray(columns.reshape(*given.shape, -1).sum(node.attr))

    is_plain = node.size >= _SHORTEST_MAPPED and given.op in ("add", "sub", "view")
    return _with_mapped_data(given, mapped, node.shape) if is_plain else None


def _with_mapped_data(given: Node, mapped: Callable[[Array], Array], shape: Shape) -> Node | None:
    """`mapped` takes columns that each hold a value for every element of the given array."""
    form = shared_form(given, moves=2) if given.size >= _SHORTEST_MAPPED else None
    if not form or 4 * sum(x.args[1].size if x and x.size > 1 else 1 for x in form) > given.size:
        return None
    total, own = constant(0.0), tuple(length for length in shape if length > 1)
    for x, scale in form.items():
        column = np.broadcast_to(scale, given.shape).reshape(-1, 1)
        if x and x.size > 1:
            data = x.args[0].value.reshape(given.size, -1) * column
            total = total + design(constant(mapped(data).reshape(*own, -1)), x.args[1])
        else:
            total = total + constant(mapped(column).reshape(own)) * (x or 1.0)
    return reshape(broadcast_to(total, own), shape)


def _design(node: Node) -> Node | None:
    """Leaves out the columns whose coefficients the data switch off."""
    matrix, coefficients = node.args
    if coefficients.op != "mul" or not (switches := coefficients.args[1]).is_constant:
        return None
    if (
        switches.shape != coefficients.shape
        or not 0 < np.count_nonzero(switches.attr) < switches.size
    ):
        return None
    if not np.isfinite(matrix.attr).all():
        return None
    kept = np.flatnonzero(switches.attr)
    # What is left out is 0, or a NaN that must still reach every row.
    left_out = reduce_sum(gather(coefficients, np.flatnonzero(switches.attr == 0)))
    return design(constant(matrix.attr[..., kept]), gather(coefficients, kept)) + left_out


def _sum_along_rows(node: Node) -> Node | None:
    """`(X * b).sum(axis=1)` is `X @ b`, and likewise down the columns."""
    operands = as_product(node)
    if not operands or not operands[0].is_constant or node.size < _FEWEST_ROWS:
        return None
    return reshape(matmul(*operands), node.shape)


def _product_with_scaled_data(node: Node) -> Node | None:
    """(c A) B is c (A B), where the product is smaller than the data."""
    for k, x in enumerate(node.args):
        if x.op == "mul" and x.args[0].is_constant and not x.args[1].shape and node.size < x.size:
            data, factor = x.args
            return remake(node, (node.args[0], data) if k else (data, node.args[1])) * factor
    return None


def _product_with_multiples(node: Node) -> Node | None:
    """(I - rho W) x is x - rho (W x), so that the matrix is not made."""
    for k, x in enumerate(node.args):
        is_sum = x.op in ("add", "sub") and _LEAST_SAVED * node.size <= x.size
        if is_sum and 0 < len(terms := multiples(x)) <= _MOST_MULTIPLES:
            other = node.args[1 - k]
            pairs = ((factor, constant(np.ascontiguousarray(fixed))) for factor, fixed in terms)
            first, *rest = (
                remake(node, (other, fixed) if k else (fixed, other)) * factor
                for factor, fixed in pairs
            )
            return sum(rest, first)
    return None


def _solve_with_data(node: Node) -> Node | None:
    """A product with the inverse, where that is accurate: no row then waits for the one before."""
    factor, b = node.args
    size = factor.shape[-1]
    if not factor.is_constant or factor.ndim > 2 or size > _LARGEST_INVERTED:
        return None
    inverse = make(node.op, (factor, constant(np.eye(size))), factor.shape, node.attr)
    condition = np.abs(inverse.value).sum(axis=1).max() * np.abs(factor.value).sum(axis=1).max()
    return matmul(inverse, b) if condition < _WORST_CONDITION_INVERTED else None


RULES: dict[str, list[Rule]] = {
    "sum": [_sum_along_rows, _sums_of_rows],
    "design": [_through_constant_map, _design],
    "matmul": [
        _through_constant_map,
        _rows_through_constant_map,
        _product_with_scaled_data,
        _product_with_multiples,
    ],
    "lu_solve": [_through_constant_map],
    "solve_lower": [_through_constant_map, _solve_with_data],
}
