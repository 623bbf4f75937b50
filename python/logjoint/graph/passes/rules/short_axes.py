"""Spells out work along a short axis column by column, so that lanes run along the long one.

A sum over the components of a mixture, say, then stays in registers, in the same loop as the rest.
"""

import functools
import math
from collections.abc import Iterable

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, is_elementwise, make, topological
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import (
    axis_order,
    broadcast_to,
    reshape,
    source_of_reshapes,
    stack,
    strided,
    view,
)
from logjoint.graph.ops.products import AS_ROUTINE, design, swap_last
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.row_terms import SIMPLE_OPS, Rows
from logjoint.graph.passes.running import nested_product
from logjoint.graph.passes.terms.designs import (
    LARGEST_COPIED_AGAIN,
    banded_product,
    product_by_routine,
    scattered_product,
    sparse_product,
)
from logjoint.graph.strides import Placement, row_major

_LONGEST_SHORT_AXIS = 12
_LONGEST_STACK = 32
_FEWEST_ROWS_ON_LANES, _WIDEST_BATCHED, _WIDEST_NARROW = 16, 64, 8
_SMALL_MATRICES, _MOST_SPELT_PRODUCTS = (128, 400), 96
_LONGEST_SHORT_PRODUCT = 4
_MOST_DESIGN_COLUMNS = 512
# Spelling out multiplies the number of nodes by the length of the axis.
_MOST_NEW_NODES = 1500


def _slice(x: Node, back: int, k: int) -> Node:
    """Entry k along the axis that is `back` from the end. x may be broadcast along it."""
    axis = x.ndim - back
    if axis < 0:
        return x
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    if x.shape[axis] == 1:
        return reshape(x, shape)
    if x.is_constant:
        return view(x, lambda a: a[(slice(None),) * axis + (k,)])
    if x.op == "gather" and x.args[1].is_constant:
        table, index = x.args
        if axis >= index.ndim:
            return gather(_slice(table, back, k), index)
        return gather(table, _slice(index, index.ndim - axis, k))
    strides = row_major(x.shape).strides
    return strided(x, Placement(k * strides[axis], strides[:axis] + strides[axis + 1 :]), shape)


def _columns(x: Node, axis: int, wanted: Iterable[int]) -> list[Node] | None:
    back, length = x.ndim - axis, x.shape[axis]

    def is_kept_whole(node: Node) -> bool:
        spans = node.ndim >= back and node.shape[-back] == length and node.size > length
        return not (spans and (is_elementwise(node) or node.op == "broadcast"))

    order = topological([x], is_kept_whole)
    # Rows that are picked two ways are read faster whole, unless they will become a grid.
    gathers = (x for x in order if x.op == "gather" and x.ndim - back >= x.args[1].ndim)
    picks = {x.args[1]: x.args[0].shape[0] for x in gathers}
    fills_grid = len(picks) == 2 and math.prod(picks.values()) <= 2 * x.size // length
    is_picked_apart = len(picks) > 1 and not fills_grid and back == 1 and length > 4
    if is_picked_apart or len(order) * length > _MOST_NEW_NODES:
        return None
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    columns, kept_whole = [], set(filter(is_kept_whole, order))
    for k in wanted:
        new: dict[Node, Node] = {}
        for node in order:
            if node in kept_whole:
                new[node] = _slice(node, back, k)
            elif node.op == "broadcast":
                kept = node.shape[: node.ndim - back] + node.shape[node.ndim - back + 1 :]
                new[node] = broadcast_to(new[node.args[0]], kept)
            else:
                new[node] = apply(node.op, *map(new.__getitem__, node.args), attr=node.attr)
        columns.append(broadcast_to(new[x], shape))
    return columns


def _reduction(node: Node) -> Node | None:
    (x,) = node.args
    axis, *others = node.attr
    length = x.shape[axis]
    # A maximum would otherwise be a call, which ends the loop.
    longest = {"sum": node.size // 2, "logsumexp": node.size, "max": length}[node.op]
    is_stack = x.op == "assemble" and len(x.args) == length
    # The columns of data are copied apart once and for all.
    is_stack |= x.op == "mul" and any(y.is_constant and y.shape == x.shape for y in x.args)
    if others or length > min(_LONGEST_STACK if is_stack else _LONGEST_SHORT_AXIS, max(longest, 2)):
        return None
    columns = _columns(x, axis, range(length))
    if columns is None:
        return None
    if node.op != "logsumexp":
        op = "add" if node.op == "sum" else "maximum"
        return functools.reduce(functools.partial(apply, op), columns)
    if len(columns) == 2:
        return apply("logaddexp", *columns)
    shift = apply("stop_gradient", functools.reduce(functools.partial(apply, "larger"), columns))
    first, *rest = (apply("exp", column - shift) for column in columns)
    return apply("log", sum(rest, first)) + shift


def _view(node: Node) -> Node | None:
    """One column of an elementwise result is computed by itself."""
    (x,), (offset, strides) = node.args, node.attr
    length = x.size // node.size
    if (
        x.ndim != node.ndim + 1
        or length > min(_LONGEST_SHORT_AXIS, node.size // 2)
        or not is_elementwise(x)
    ):
        return None
    # A single column is often used in both shapes, and its functions would be worked out twice.
    if length == 1 and any(each.op not in SIMPLE_OPS for each in Rows([x], x.shape).inside):
        return None
    whole = row_major(x.shape).strides
    for axis, stride in enumerate(whole):
        is_column = (
            strides == whole[:axis] + whole[axis + 1 :]
            and node.shape == x.shape[:axis] + x.shape[axis + 1 :]
        )
        if (
            is_column
            and offset % (stride or 1) == 0
            and (found := _columns(x, axis, [offset // (stride or 1)]))
        ):
            return found[0]
    return None


def _by_design(matrix: Node, b: Node) -> Node | None:
    """matrix @ b, for a constant matrix."""
    (length, inner), count = matrix.shape, b.shape[1]
    if count == 1 and (product := nested_product(matrix.attr, b)):
        return reshape(product, (length, 1))
    if count == 1 and inner > _MOST_DESIGN_COLUMNS:
        vector = reshape(b, (inner,))
        product = sparse_product(matrix, vector) or scattered_product(matrix, vector)
        product = product or banded_product(matrix, vector) or product_by_routine(matrix, vector)
        return product and reshape(product, (length, 1))
    if (
        not 1 < inner <= _MOST_DESIGN_COLUMNS // count
        or length < 2 * count
        or count > _LONGEST_SHORT_AXIS
    ):
        return None
    return stack([design(matrix, _slice(b, 1, k)) for k in range(count)], axis=1)


def _with_vector(a: Node, b: Node) -> Node | None:
    """A matrix times a vector, or many of each, in the same loop as the work on its rows."""
    if a.shape[-2] == 1:
        a, b = swap_last(b), swap_last(a)
    length, inner = a.shape[-2:]
    if b.shape[-1] > 1 or inner <= _LONGEST_SHORT_PRODUCT:
        return None
    if a.is_constant:
        gains = a.ndim > 2 and length >= _FEWEST_ROWS_ON_LANES and inner <= _WIDEST_BATCHED
    else:
        is_turned = axis_order(a) is not None
        source = a.args[0] if is_turned else source_of_reshapes(a)
        is_made_here = is_elementwise(source) or source.op in ("gather", "assemble")
        is_made_here |= source.op == "view" and source.size > source.args[0].size
        is_narrow = inner <= _WIDEST_NARROW and not is_turned
        gains = is_made_here or is_narrow or _SMALL_MATRICES[0] <= a.size <= _SMALL_MATRICES[1]
    return reduce_sum(a * swap_last(b), -1) if gains else None


def _by_columns(a: Node, b: Node) -> Node | None:
    """A tall matrix that is worked out by element, times a small one."""
    (length, inner), count = a.shape, b.shape[1]
    is_small = max(inner, count) <= _LONGEST_SHORT_AXIS and b.size <= _MOST_SPELT_PRODUCTS
    if not is_small or inner <= _LONGEST_SHORT_PRODUCT or length < 4 * _FEWEST_ROWS_ON_LANES:
        return None
    if not is_elementwise(a.args[0] if axis_order(a) else a):
        return None
    return stack([reduce_sum(a * _slice(b, 1, k), 1) for k in range(count)], axis=1)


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
    # A routine would cost more to call, or to start on each of many matrices, than the work.
    is_slight = a.shape[-2] * b.shape[-1] <= _LONGEST_SHORT_AXIS
    if inner > (_LONGEST_SHORT_AXIS if is_slight else _LONGEST_SHORT_PRODUCT):
        return None
    if node.shape[1:] == (1,) and min(a.shape) > _LONGEST_SHORT_PRODUCT:
        return reshape(reduce_sum(a * reshape(b, (inner,)), 1), node.shape)
    # Without the axis that a vector was given, later rules see the products and not a view.
    left = a.shape[:-1] if b.shape[-1] == 1 else (*a.shape[:-1], 1)
    right = (*b.shape[:-2], 1) if b.shape[-1] == 1 else (*b.shape[:-2], 1, -1)
    first, *rest = (
        reshape(_slice(a, 1, k), left) * reshape(_slice(b, 2, k), right) for k in range(inner)
    )
    return reshape(sum(rest, first), node.shape)


def _matmul_of_adjoint(node: Node) -> Node | None:
    """A large matrix that a routine has read is not copied, to fill the cache a second time."""
    is_large = any(x.is_constant and x.size > LARGEST_COPIED_AGAIN for x in node.args)
    return None if is_large and node.args[0].shape[-1] > _LONGEST_SHORT_PRODUCT else _matmul(node)


def _recurrence(node: Node) -> Node | None:
    a, b, initial = node.args
    length, width = b.shape[0], initial.size
    if length <= _LONGEST_SHORT_PRODUCT:
        states = [initial]
        for t in reversed(range(length)) if node.attr[0] else range(length):
            states.append(_slice(a, a.ndim, t) * states[-1] + _slice(b, b.ndim, t))
        return stack(states[::-1] if node.attr[0] else states)
    if node.ndim == 1 or width > _LONGEST_SHORT_PRODUCT or length < 16:
        return None
    # Each series by itself, with lanes along its steps.
    a, b, initial = reshape(a, (-1, width)), reshape(b, (length, width)), reshape(initial, (width,))
    series = [
        make(
            node.op,
            (_slice(a, 1, k), _slice(b, 1, k), _slice(initial, 1, k)),
            (length + 1,),
            node.attr,
        )
        for k in range(width)
    ]
    return reshape(swap_last(stack(series)), node.shape)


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
    **{op: [_reduction] for op in ("sum", "max", "logsumexp")},
    "view": [_view],
    "matmul": [_matmul],
    "recurrence": [_recurrence],
}
# The sums of adjoints share the loops of what they are adjoints of, whatever their axes.
RULES_FOR_ADJOINTS: dict[str, list[Rule]] = {
    **RULES,
    "sum": [],
    "matmul": [_matmul_of_adjoint],
    "design_sums": [_design_sums],
}
