"""Moves transposes and reshapes after elementwise work, so that they do not cut a loop in two.

Scans and `vmap` leave many of them. The order in which a loop walks its axes is chosen later.
"""

from itertools import permutations

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, is_elementwise, make
from logjoint.graph.ops.movement import (
    axis_order,
    broadcast_to,
    reshape,
    source_of_reshapes,
    transpose,
)

_SHORTEST_RESHAPED = 32


def _order_of_work(node: Node) -> tuple[int, ...] | None:
    order = axis_order(node)
    return order if order and is_elementwise(node.args[0]) else None


def lift_transposes(node: Node) -> Node | None:
    if len(node.shape) < 2 or "view" not in [arg.op for arg in node.args]:
        return None
    whole = [arg for arg in node.args if arg.shape == node.shape]
    orders = {order for arg in whole if (order := _order_of_work(arg))}
    if len(orders) != 1 or any(is_elementwise(x) or x.op in ("gather", "design") for x in whole):
        return None
    (order,) = orders
    back = np.argsort(order).tolist()
    turned = (
        transpose(reshape(arg, (1,) * (node.ndim - arg.ndim) + arg.shape), back)
        if arg.shape
        else arg
        for arg in node.args
    )
    return transpose(apply(node.op, *turned, attr=node.attr), order)


def lift_reshapes(node: Node) -> Node | None:
    """Between a vector and a table, and only where the other operands are data or numbers."""
    if node.size < _SHORTEST_RESHAPED:
        return None
    sources = [source_of_reshapes(x) for x in node.args if x.shape and not x.is_constant]
    shapes = {x.shape for x in sources if x.size == node.size and is_elementwise(x)}
    if len(shapes) != 1 or any(x.shape not in shapes for x in sources):
        return None
    (shape,) = shapes
    if not any(len(a) == 1 < len(b) - b.count(1) for a, b in permutations((shape, node.shape))):
        return None
    args = (reshape(broadcast_to(x, node.shape), shape) if x.shape else x for x in node.args)
    return reshape(apply(node.op, *args, attr=node.attr), node.shape)


def _reduction(node: Node) -> Node | None:
    order = _order_of_work(node.args[0])
    if order is None:
        return None
    (x,) = node.args[0].args
    kept = [old for new, old in enumerate(order) if new not in node.attr]
    shape = tuple(x.shape[axis] for axis in sorted(kept))
    reduced = make(node.op, (x,), shape, tuple(sorted(order[axis] for axis in node.attr)))
    return transpose(reduced, [sorted(kept).index(axis) for axis in kept])


RULES: dict[str, list[Rule]] = {op: [_reduction] for op in ("sum", "max", "logsumexp")}
