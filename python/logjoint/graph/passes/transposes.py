"""Moves transposes after elementwise work, so that they do not cut one loop into several.

Scans and `vmap` leave many of them. The order in which a loop walks its axes is chosen later.
"""

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, is_elementwise, make
from logjoint.graph.ops.movement import axis_order, reshape, transpose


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
