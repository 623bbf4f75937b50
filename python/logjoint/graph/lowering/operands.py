"""How each node is reached: in a register of the same loop, or in memory."""

import math
from functools import lru_cache
from typing import NamedTuple

from logjoint.graph.node import Node, Shape
from logjoint.graph.op import OPS
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.movement import placement_in_source
from logjoint.graph.strides import Placement, compose, row_major, stretched

_LARGEST_INDEXED = 2**31 - 1
_SHORTEST_COPIED = 16


class Operand(NamedTuple):
    """The elements of `base` that a placement picks. It is `aligned` if that is each in turn."""

    base: Node
    where: Placement
    is_aligned: bool


def loop_shape(shape: Shape) -> Shape:
    return tuple([n for n in shape if n != 1]) if 1 in shape else shape


@lru_cache(1024)
def squeezed(strides: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    return tuple([s for s, n in zip(strides, shape, strict=True) if n != 1])


def is_indexed_in_loop(node: Node) -> bool:
    """Whether a gather or scatter can be part of a loop."""
    table = node.args[0] if node.op == "gather" else node
    while table.op in ("view", "broadcast"):
        table = table.args[0]
    return table.size <= _LARGEST_INDEXED and has_fixed_rows(node)


def is_computed_in_loop(node: Node) -> bool:
    if node.op == "gather":
        return is_indexed_in_loop(node)
    if node.op in ("formula", "partial"):
        return False
    return node.op == "design" or OPS[node.op].kind == "elementwise"


def operand(node: Node, shape: Shape) -> Operand:
    """A node broadcast to `shape`, with views followed as far as they compose.

    The base is itself a view only if that must be copied.
    """
    if node.op == "broadcast":
        node = node.args[0]
    if node.op != "view" or _is_better_copied(node, shape):
        return Operand(node, stretched(row_major(node.shape), shape), _fills(node, shape))
    base, where = node.args[0], stretched(node.attr, shape)
    while base.op in ("view", "broadcast"):
        if not (both := compose(placement_in_source(base), base.shape, where, shape)):
            break
        base, where = base.args[0], both
    return Operand(base, where, _fills(base, shape) and where == row_major(shape))


def _is_better_copied(view: Node, shape: Shape) -> bool:
    """Whether its elements lie apart, and the loop would pick them up again and again."""
    is_repeated = _SHORTEST_COPIED <= view.size <= math.prod(shape) // 4
    return is_repeated and squeezed(view.attr.strides, view.shape)[-1] != 1


def _fills(node: Node, shape: Shape) -> bool:
    return node.shape == shape or loop_shape(node.shape) == loop_shape(shape)
