"""Reading and adding to rows by index, whether the index is data or known only at run time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, Shape, apply, as_node, constant, make
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.movement import broadcast_to, move_axis, reshape, with_last_axis, zeros


def gather(x: Node, index: Any) -> Node:
    """x[index], of shape index.shape + x.shape[1:]. An index that names no row gives NaN."""
    index = as_node(index)
    shape = (*index.shape, *x.shape[1:])
    return zeros(shape) if 0 in shape else make("gather", (x, index), shape)


def scatter(x: Node, index: Any, rows: int) -> Node:
    """`rows` rows of zeros, with each x[i] added to row index[i] if there is such a row."""
    index = as_node(index)
    shape = (rows, *x.shape[index.ndim :])
    return zeros(shape) if x.size == 0 or rows == 0 else make("scatter", (x, index), shape)


def names_a_row(index: Array, rows: int) -> Array:
    return (index >= 0) & (index < rows) & (index == np.floor(index))


def has_fixed_rows(node: Node) -> bool:
    """Whether the index of a gather or scatter is constant and all within range."""
    index = node.args[1]
    if not index.is_constant:
        return False
    rows = (node.args[0] if node.op == "gather" else node).shape[0]
    if index.attr.dtype.kind in "iu":
        return bool(index.attr.min() >= 0 and index.attr.max() < rows)
    return bool(names_a_row(index.value, rows).all())


def is_fixed_gather(node: Node) -> bool:
    return node.op == "gather" and has_fixed_rows(node)


def row_numbers(index: Node) -> Array:
    return np.asarray(index.attr, dtype=np.intp)


def flat_positions(picking: Node) -> Array:
    """Where each element of a gather with fixed rows lies in its table."""
    table, index = picking.args
    rows, width = row_numbers(index), table.size // table.shape[0]
    return (rows if width == 1 else rows[..., None] * width + np.arange(width)).reshape(
        picking.shape
    )


def _evaluate_gather(node: Node, x: Array, index: Array) -> Array:
    valid = names_a_row(index, len(x))
    if valid.all():
        return x[index.astype(np.intp)]
    result = np.full(node.shape, np.nan)
    result[valid] = x[index[valid].astype(np.intp)]
    return result


def _evaluate_scatter(node: Node, x: Array, index: Array) -> Array:
    valid = names_a_row(index, node.shape[0])
    result = np.zeros(node.shape)
    np.add.at(result, index[valid].astype(np.intp), x[valid])
    return result


def _scatter_derivative(node: Node, adjoint: Node, position: int) -> Node | None:
    if position:
        return None
    index = node.args[1]
    picked = gather(adjoint, index)
    if has_fixed_rows(node):
        return picked
    valid = apply("equal", gather(zeros(node.shape[:1]), index), 0.0)
    return apply("where", reshape(valid, valid.shape + (1,) * (node.ndim - 1)), picked, 0.0)


def _flat_index(index: Node, row_shape: Shape, length: int) -> Node:
    """Positions in an array of shape (rows, *row_shape, length), each lane with its own row."""
    lanes = reshape(index, (*index.shape[:-1], *(1,) * len(row_shape), length))
    row_size = math.prod(row_shape) * length
    whole = apply("where", apply("equal", apply("floor", lanes), lanes), lanes, -1.0)
    return whole * float(row_size) + constant(np.arange(row_size).reshape(*row_shape, length))


def _batch_gather(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    x, index = args
    if not flags[1]:
        return gather(x, index)
    if not flags[0]:
        return move_axis(gather(x, index), index.ndim - 1, -1)
    return gather(reshape(x, (x.size,)), _flat_index(index, node.args[0].shape[1:], length))


def _batch_scatter(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    x = with_last_axis(args[0], flags[0], length)
    if not flags[1]:
        return scatter(x, args[1], node.shape[0])
    index = broadcast_to(_flat_index(args[1], node.shape[1:], length), x.shape)
    return reshape(scatter(x, index, node.size * length), (*node.shape, length))


OPS["gather"] = Op(
    "structural",
    _evaluate_gather,
    lambda node, adjoint, k: None if k else scatter(adjoint, node.args[1], node.args[0].shape[0]),
    batching=_batch_gather,
)
OPS["scatter"] = Op("structural", _evaluate_scatter, _scatter_derivative, batching=_batch_scatter)
