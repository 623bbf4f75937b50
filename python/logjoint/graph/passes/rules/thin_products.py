"""Spells out products with a short side, so that they share the loop of the work on their rows."""

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, constant, is_elementwise, make
from logjoint.graph.ops.movement import (
    axis_order,
    reshape,
    source_of_reshapes,
    stack,
)
from logjoint.graph.ops.products import AS_ROUTINE, design, matmul, swap_last
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.rules.columns import (
    FEWEST_ROWS_ON_LANES,
    LONGEST_SHORT_AXIS,
    LONGEST_SHORT_PRODUCT,
    columns_of,
    entry,
)
from logjoint.graph.passes.running import nested_product
from logjoint.graph.passes.terms.designs import (
    LARGEST_COPIED_AGAIN,
    banded_product,
    product_by_routine,
    scattered_product,
    sparse_product,
)

_MOST_DESIGN_COLUMNS, _MOST_SPELT_PRODUCTS = 512, 96
_WIDEST_BATCHED, _WIDEST_NARROW, _LARGEST_INVERTED = 64, 8, 6
_WIDE = 8  # columns for each row
_SMALL_SIZES = range(128, 401)  # below which the other rules do better


def _by_design(matrix: Node, b: Node) -> Node | None:
    """matrix @ b, for a constant matrix."""
    (length, inner), count = matrix.shape, b.shape[1]
    if count == 1 and (product := nested_product(matrix.attr, b)):
        return reshape(product, (length, 1))
    if count == 1 and inner > _MOST_DESIGN_COLUMNS:
        vector = reshape(b, (inner,))
        if _WIDE * length < inner:
            product = scattered_product(matrix, vector) or sparse_product(matrix, vector)
        else:
            product = sparse_product(matrix, vector) or scattered_product(matrix, vector)
        product = product or banded_product(matrix, vector) or product_by_routine(matrix, vector)
        return product and reshape(product, (length, 1))
    if (
        not 1 < inner <= _MOST_DESIGN_COLUMNS // count
        or length < 2 * count
        or count > LONGEST_SHORT_AXIS
    ):
        return None
    return stack([design(matrix, entry(b, 1, k)) for k in range(count)], axis=1)


def _with_vector(a: Node, b: Node) -> Node | None:
    """A matrix times a vector, or many of each, in the same loop as the work on its rows."""
    if a.shape[-2] == 1:
        a, b = swap_last(b), swap_last(a)
    length, inner = a.shape[-2:]
    if b.shape[-1] > 1 or inner <= LONGEST_SHORT_PRODUCT:
        return None
    if a.is_constant:
        gains = a.ndim > 2 and length >= FEWEST_ROWS_ON_LANES and inner <= _WIDEST_BATCHED
    else:
        is_turned = axis_order(a) is not None
        source = a.args[0] if is_turned else source_of_reshapes(a)
        is_made_here = is_elementwise(source) or source.op in ("gather", "assemble")
        is_made_here |= source.op == "view" and source.size > source.args[0].size
        is_narrow = inner <= _WIDEST_NARROW and not is_turned
        gains = is_made_here or is_narrow or a.size in _SMALL_SIZES
    return reduce_sum(a * swap_last(b), -1) if gains else None


def _by_columns(a: Node, b: Node) -> Node | None:
    """A tall matrix that is latent or worked out by element, times a small one."""
    (length, inner), count = a.shape, b.shape[1]
    is_small = max(inner, count) <= LONGEST_SHORT_AXIS and b.size <= _MOST_SPELT_PRODUCTS
    if not is_small or inner < 2 or length < 4 * FEWEST_ROWS_ON_LANES:
        return None
    source = a.args[0] if axis_order(a) else source_of_reshapes(a)
    is_latent = source.op == "view" and source.args[0].op == "placeholder"
    if not (is_elementwise(source) or (is_latent and inner > LONGEST_SHORT_PRODUCT)):
        return None
    return stack([reduce_sum(a * entry(b, 1, k), 1) for k in range(count)], axis=1)


def _gram_matrix(a: Node, b: Node) -> Node | None:
    """b.T @ b for a tall b that is worked out by element, from each pair of columns once."""
    length, count = b.shape
    if count > _WIDEST_NARROW or length < 4 * FEWEST_ROWS_ON_LANES or not is_elementwise(b):
        return None
    if a is not swap_last(b) or (columns := columns_of(b, 1, range(count))) is None:
        return None
    pairs = map(sorted, np.ndindex(count, count))
    return reshape(stack([reduce_sum(columns[i] * columns[j]) for i, j in pairs]), (count, count))


def _matmul(node: Node) -> Node | None:
    a, b = node.args
    if node.attr == AS_ROUTINE:
        return None
    if a.ndim == 2 and a.is_constant and (product := _by_design(a, b)):
        return product
    if a.ndim == 2 and b.is_constant and (product := _by_design(swap_last(b), swap_last(a))):
        return swap_last(product)
    inner = a.shape[-1]
    if node.shape[-2:] == (1, 1):
        rows = (*node.shape[:-2], inner)
        return reshape(reduce_sum(reshape(a, rows) * reshape(b, rows), -1), node.shape)
    if product := _with_vector(a, b):
        return reshape(product, node.shape)
    if a.ndim == 2 and (product := _by_columns(a, b)):
        return product
    if a.ndim == 2 and (product := _by_columns(swap_last(b), swap_last(a))):
        return swap_last(product)
    if a.ndim == 2 and (product := _gram_matrix(a, b)):
        return product
    # A routine would cost more to call, or to start on each of many matrices, than the work.
    is_slight = a.shape[-2] * b.shape[-1] <= LONGEST_SHORT_AXIS
    if inner > (LONGEST_SHORT_AXIS if is_slight else LONGEST_SHORT_PRODUCT):
        return None
    if node.shape[1:] == (1,) and min(a.shape) > LONGEST_SHORT_PRODUCT:
        return reshape(reduce_sum(a * reshape(b, (inner,)), 1), node.shape)
    # Without the axis that a vector was given, later rules see the products and not a view.
    left = a.shape[:-1] if b.shape[-1] == 1 else (*a.shape[:-1], 1)
    right = (*b.shape[:-2], 1) if b.shape[-1] == 1 else (*b.shape[:-2], 1, -1)
    first, *rest = (
        reshape(entry(a, 1, k), left) * reshape(entry(b, 2, k), right) for k in range(inner)
    )
    return reshape(sum(rest, first), node.shape)


def _solve_by_inverse(node: Node) -> Node | None:
    """A small system with many right-hand sides.

    The inverse is found row by row, so its product with them has the error bound of a solve.
    """
    (factor, b), (transposed,) = node.args, node.attr
    side, count = node.shape[-2:]
    if node.ndim > 2 or side > _LARGEST_INVERTED or count < 4 * FEWEST_ROWS_ON_LANES:
        return None
    if factor.is_constant:
        return None
    turned = make(node.op, (factor, constant(np.eye(side))), (side, side), (1 - transposed,))
    return matmul(swap_last(turned), b)


def _matmul_of_adjoint(node: Node) -> Node | None:
    """A large matrix that a routine has read is not copied, to fill the cache a second time."""
    is_large = any(x.is_constant and x.size > LARGEST_COPIED_AGAIN for x in node.args)
    return None if is_large and node.args[0].shape[-1] > LONGEST_SHORT_PRODUCT else _matmul(node)


def _design_sums(node: Node) -> Node | None:
    """With few rows, a sum across the lanes for each column would cost more than the products."""
    matrix, weights = node.args
    if (
        matrix.ndim > 2
        or not node.size > 2
        or weights.size > min(2 * node.size, _MOST_DESIGN_COLUMNS)
    ):
        return None
    return design(swap_last(matrix), weights)


RULES: dict[str, list[Rule]] = {
    "matmul": [_matmul],
    **{op: [_solve_by_inverse] for op in ("solve_lower", "lu_solve")},
}
RULES_FOR_ADJOINTS: dict[str, list[Rule]] = {
    "matmul": [_matmul_of_adjoint],
    "design_sums": [_design_sums],
}
