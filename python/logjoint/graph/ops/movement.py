"""Ops that only move elements: views, broadcasts, and their transposes."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, Shape, as_node, broadcast_shapes, constant, make
from logjoint.graph.op import OPS, Op
from logjoint.graph.plain import repeated
from logjoint.graph.strides import (
    Placement,
    compose,
    counting,
    placed,
    placement,
    placements,
    positions,
    row_major,
    stretched,
)

_MOST_PARTS_REMEMBERED, _LEAST_UNFOLDED = 64, 128
_ZERO_BYTES = bytes(8)


def zeros(shape: Shape) -> Node:
    return constant(np.ndarray(shape, float, _ZERO_BYTES, 0, (0,) * len(shape)))


def placement_in_source(x: Node) -> Placement:
    """Where the elements of a view or a broadcast lie in its argument."""
    return x.attr or stretched(row_major(x.args[0].shape), x.shape)


def strided(x: Node, where: Placement, shape: Shape) -> Node:
    """The elements of x that a placement picks."""
    if 0 in shape:
        return zeros(shape)
    if x.op in ("view", "broadcast") and (
        both := compose(placement_in_source(x), x.shape, where, shape)
    ):
        return strided(x.args[0], both, shape)
    if not shape:
        return make("view", (x,), shape, where) if x.shape else x
    compact = tuple([n if stride else 1 for n, stride in zip(shape, where.strides, strict=True)])
    if compact != shape:
        lead = next((axis for axis, n in enumerate(compact) if n > 1), len(shape))
        trimmed = Placement(where.offset, where.strides[lead:])
        return broadcast_to(strided(x, trimmed, compact[lead:]), shape)
    if shape == x.shape and where == row_major(shape):
        return x
    return make("view", (x,), shape, where)


def view(x: Node, move: Callable[[Array], Any]) -> Node:
    """x after `move`, a NumPy function that only moves elements."""
    if x.is_constant:
        return constant(move(x.attr))
    source = counting(x.size)
    picked = np.asarray(move(source.reshape(x.shape)))
    if picked.size <= 1 or np.may_share_memory(picked, source):
        offset = int(picked.flat[0]) if picked.size else 0
        strides = [stride // picked.itemsize for stride in picked.strides]
        return strided(x, placement(offset, strides, picked.shape), picked.shape)
    return pick(x, picked)


def pick(x: Node, flat_index: Array) -> Node:
    """The elements at these flat positions."""
    even = evenly_picked(x, flat_index)
    return even or make("gather", (reshape(x, (x.size,)), constant(flat_index)), flat_index.shape)


def evenly_picked(x: Node, flat_index: Array) -> Node | None:
    """The same as a view, if the positions are evenly spaced."""
    shape = flat_index.shape
    if flat_index.size == 0:
        return zeros(shape)
    offset = int(flat_index.flat[0])
    steps = [int(flat_index.flat[step]) - offset for step in row_major(shape).strides]
    where = Placement(offset, tuple(steps))
    last = offset + sum(step * (n - 1) for step, n in zip(steps, shape, strict=True))
    if last == flat_index.flat[-1] and np.array_equal(positions(where, shape), flat_index):
        return strided(x, where, shape)
    return None


def reshape(x: Node, shape: Sequence[int]) -> Node:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    if -1 in shape or math.prod(shape) != x.size:
        shape = repeated(np.int8(0), x.shape).reshape(shape).shape
    if x.is_constant:
        return constant(x.attr.reshape(shape))
    return strided(x, row_major(shape), shape)


def is_reshape(x: Node) -> bool:
    return x.op == "view" and x.size == x.args[0].size and x.attr == row_major(x.shape)


def source_of_reshapes(x: Node) -> Node:
    while is_reshape(x):
        x = x.args[0]
    return x


def transpose(x: Node, axes: Sequence[int] | None = None) -> Node:
    order = range(x.ndim)[::-1] if axes is None else axes
    strides = row_major(x.shape).strides
    if x.is_constant:
        return constant(x.attr.transpose(order))
    where = Placement(0, tuple(strides[axis] for axis in order))
    return strided(x, where, tuple(x.shape[axis] for axis in order))


def axis_order(node: Node) -> tuple[int, ...] | None:
    """The `axes` of `transpose`, if that is all a node does and it really moves elements."""
    if node.op != "view" or node.ndim < 2 or node.attr == row_major(node.shape):
        return None
    (x,) = node.args
    if x.ndim != node.ndim or x.size != node.size:
        return None
    unused: list[Any] = list(zip(x.shape, row_major(x.shape).strides, strict=True))
    order = []
    for axis in zip(node.shape, node.attr.strides, strict=True):
        if axis not in unused:
            return None
        order.append(unused.index(axis))
        unused[order[-1]] = None
    return tuple(order)


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return transpose(x, order)


def rows(x: Node, start: int, stop: int) -> Node:
    """x[start:stop]"""
    shape = (stop - start, *x.shape[1:])
    return strided(x, Placement(start * math.prod(shape[1:]), row_major(shape).strides), shape)


def flip(x: Node) -> Node:
    """x[::-1]"""
    first, *rest = row_major(x.shape).strides
    return strided(x, Placement(first * (x.shape[0] - 1), (-first, *rest)), x.shape)


def broadcast_to(x: Any, shape: Sequence[int]) -> Node:
    node, shape = as_node(x), tuple(shape)
    if node.shape == shape:
        return node
    if node.shape and broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"cannot broadcast shape {node.shape} to {shape}")
    if node.is_constant:
        return constant(repeated(node.attr, shape))
    if math.prod(shape) in (0, node.size):
        return zeros(shape) if 0 in shape else reshape(node, shape)
    return make("broadcast", (node.args[0] if node.op == "broadcast" else node,), shape)


def assemble(parts: Sequence[Node], places: Sequence[Placement], shape: Shape) -> Node:
    """Zeros, with each part added at its placement."""
    sizes = [part.size for part in parts]
    parts, places = tuple(compress(parts, sizes)), tuple(compress(places, sizes))
    if not parts:
        return zeros(shape)
    first = parts[0]
    if len(parts) == 1 and first.size == math.prod(shape) and places[0] == row_major(first.shape):
        return reshape(first, shape)
    return make("assemble", parts, shape, places)


def concatenate(nodes: Sequence[Node], axis: int = 0) -> Node:
    first = nodes[0].shape
    axis = range(len(first))[axis]
    shape = (*first[:axis], sum(node.shape[axis] for node in nodes), *first[axis + 1 :])
    strides, start, places = row_major(shape).strides, 0, []
    for node in nodes:
        if (*node.shape[:axis], shape[axis], *node.shape[axis + 1 :]) != shape:
            raise ValueError(f"cannot join shapes {first} and {node.shape} along axis {axis}")
        places.append(placement(start * strides[axis], strides, node.shape))
        start += node.shape[axis]
    return assemble(nodes, places, shape)


def stack(nodes: Sequence[Node], axis: int = 0) -> Node:
    each = nodes[0].shape
    if [node.shape for node in nodes].count(each) < len(nodes):
        raise ValueError(f"cannot stack shapes {sorted({node.shape for node in nodes})}")
    axis = range(len(each) + 1)[axis]
    shape = (*each[:axis], len(nodes), *each[axis:])
    strides = row_major(shape).strides
    others = strides[:axis] + strides[axis + 1 :]
    offsets = [k * strides[axis] for k in range(len(nodes))]
    return assemble(nodes, list(placements(offsets, others)), shape)


def unstack(x: Node) -> list[Node]:
    """x[0], x[1] and so on."""
    source, where = (x.args[0], x.attr) if x.op == "view" else (x, row_major(x.shape))
    offsets = [where.offset + k * where.strides[0] for k in range(x.shape[0])]
    return [strided(source, at, x.shape[1:]) for at in placements(offsets, where.strides[1:])]


def owners(places: tuple[Placement, ...], shapes: tuple[Shape, ...], size: int) -> Array | None:
    """Which part of an assembled array each element comes from, if each comes from just one."""
    if sum(map(math.prod, shapes)) != size:
        return None
    found: Array = np.full(size, -1, np.int8 if len(places) < 128 else np.int32)
    for k, (where, shape) in enumerate(zip(places, shapes, strict=True)):
        placed(found, where, shape)[...] = k
    return found if found.min() >= 0 else None


def is_tiled(node: Node) -> bool:
    test = _tiles if len(node.args) <= _MOST_PARTS_REMEMBERED else _tiles.__wrapped__
    return test(node.attr, tuple([arg.shape for arg in node.args]), node.size)


@lru_cache(256)
def _tiles(places: tuple[Placement, ...], shapes: tuple[Shape, ...], size: int) -> bool:
    return owners(places, shapes, size) is not None


def with_last_axis(x: Node, has_it: bool, length: int) -> Node:
    """x with an extra last axis, along which it is repeated if it does not have one."""
    return x if has_it else broadcast_to(reshape(x, (*x.shape, 1)), (*x.shape, length))


def _batched_placement(where: Placement, length: int) -> Placement:
    strides = (*(stride * length for stride in where.strides), int(length > 1))
    return Placement(where.offset * length, strides)


def _view_derivative(node: Node, adjoint: Node, _: int) -> Node:
    if order := axis_order(node):
        return transpose(adjoint, np.argsort(order).tolist())
    (source,) = node.args
    if adjoint.is_constant and not source.args and source.size - node.size > _LEAST_UNFOLDED:
        # Folded, it would be an array of the input's size, to be added to the other pieces.
        return Node("assemble", (adjoint,), source.shape, (node.attr,))
    return assemble([adjoint], [node.attr], source.shape)


def _evaluate_assemble(node: Node, *parts: Array) -> Array:
    result = np.zeros(node.size)
    for part, where in zip(parts, node.attr, strict=True):
        if part.ndim > 1:  # Windows may overlap themselves.
            np.add.at(result, positions(where, part.shape), part)
        else:
            placed(result, where, part.shape)[...] += part
    return result.reshape(node.shape)


def _batch_assemble(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    parts = [with_last_axis(arg, flag, length) for arg, flag in zip(args, flags, strict=True)]
    places = [_batched_placement(where, length) for where in node.attr]
    return assemble(parts, places, (*node.shape, length))


OPS["constant"] = Op("structural", lambda node: node.value)
OPS["placeholder"] = Op("structural", lambda node: None)
OPS["view"] = Op(
    "structural",
    lambda node, x: placed(np.ascontiguousarray(x), node.attr, node.shape),
    _view_derivative,
    batching=lambda node, args, _, length: strided(
        args[0], _batched_placement(node.attr, length), (*node.shape, length)
    ),
)
# The derivative pass sums an adjoint over the axes along which its node was broadcast.
OPS["broadcast"] = Op(
    "structural",
    lambda node, x: np.broadcast_to(x, node.shape),
    lambda node, adjoint, _: adjoint,
    batching=lambda node, args, _, length: broadcast_to(args[0], (*node.shape, length)),
)
OPS["assemble"] = Op(
    "structural",
    _evaluate_assemble,
    lambda node, adjoint, k: strided(adjoint, node.attr[k], node.args[k].shape),
    batching=_batch_assemble,
)
