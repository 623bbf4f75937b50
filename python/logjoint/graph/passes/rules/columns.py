"""The columns of an array, each worked out by itself."""

import math
from collections.abc import Iterable

import numpy as np

from logjoint.graph.node import Node, apply, is_elementwise, topological
from logjoint.graph.ops.indexing import gather, has_fixed_rows, row_numbers, scatter
from logjoint.graph.ops.movement import (
    broadcast_to,
    reshape,
    source_of_reshapes,
    strided,
    view,
)
from logjoint.graph.ops.products import design
from logjoint.graph.strides import Placement, row_major

LONGEST_SHORT_AXIS, LONGEST_SHORT_PRODUCT, FEWEST_ROWS_ON_LANES = 12, 4, 16
SHORTEST_WHOLE_ROW = 4
# Spelling out multiplies the number of nodes by the length of the axis.
_MOST_NEW_NODES = 1500


def entry(x: Node, back: int, k: int) -> Node:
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
            return gather(entry(table, back, k), index)
        return gather(table, entry(index, index.ndim - axis, k))
    source = source_of_reshapes(x) if math.prod(shape) >= FEWEST_ROWS_ON_LANES else None
    if source and source.op == "design":
        matrix, coefficients = source.args
        return design(entry(reshape(matrix, (*x.shape, -1)), back + 1, k), coefficients)
    is_scattered = source and source.op == "scatter" and source.args[0].ndim == source.ndim == 1
    if source and is_scattered and back == 1 and has_fixed_rows(source):
        row, column = np.divmod(row_numbers(source.args[1]), x.shape[-1])
        own = np.flatnonzero(column == k)
        return reshape(scatter(gather(source.args[0], own), row[own], math.prod(shape)), shape)
    strides = row_major(x.shape).strides
    return strided(x, Placement(k * strides[axis], strides[:axis] + strides[axis + 1 :]), shape)


def columns_of(x: Node, axis: int, wanted: Iterable[int]) -> list[Node] | None:
    back, length = x.ndim - axis, x.shape[axis]

    def is_kept_whole(node: Node) -> bool:
        spans = node.ndim >= back and node.shape[-back] == length and node.size > length
        return not (spans and (is_elementwise(node) or node.op == "broadcast"))

    order = topological([x], is_kept_whole)
    # Rows that are picked two ways are read faster whole, unless they will become a grid.
    gathers = (x for x in order if x.op == "gather" and x.ndim - back >= x.args[1].ndim)
    picks = {x.args[1]: x.args[0].shape[0] for x in gathers}
    fills_grid = len(picks) == 2 and math.prod(picks.values()) <= 2 * x.size // length
    is_picked_apart = (
        len(picks) > 1 and not fills_grid and back == 1 and length >= SHORTEST_WHOLE_ROW
    )
    if is_picked_apart or len(order) * length > _MOST_NEW_NODES:
        return None
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    columns, kept_whole = [], set(filter(is_kept_whole, order))
    for k in wanted:
        new: dict[Node, Node] = {}
        for node in order:
            if node in kept_whole:
                new[node] = entry(node, back, k)
            elif node.op == "broadcast":
                kept = node.shape[: node.ndim - back] + node.shape[node.ndim - back + 1 :]
                new[node] = broadcast_to(new[node.args[0]], kept)
            else:
                new[node] = apply(node.op, *map(new.__getitem__, node.args), attr=node.attr)
        columns.append(broadcast_to(new[x], shape))
    return columns
