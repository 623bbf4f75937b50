"""Moves transposes and reshapes after elementwise work, so that they do not cut a loop in two.

Scans and `vmap` leave many of them. The order in which a loop walks its axes is chosen later.
"""

from itertools import permutations

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, Shape, apply, is_elementwise, make
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import (
    axis_order,
    broadcast_to,
    reshape,
    source_of_reshapes,
    transpose,
)
from logjoint.graph.ops.products import design
from logjoint.graph.passes.row_terms import SIMPLE_OPS

_SHORTEST_RESHAPED, _DEEPEST_RESHAPED = 32, 3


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
    """Between a vector and a table, where the other operands can take either shape."""
    if node.size < _SHORTEST_RESHAPED:
        return None
    sources = (source_of_reshapes(x) for x in node.args if x.op == "view" and x.shape == node.shape)
    shapes = {x.shape for x in sources if _minds_its_shape(x)}
    if len(shapes) != 1:
        return None
    (shape,) = shapes
    if not any(len(a) == 1 < len(b) - b.count(1) for a, b in permutations((shape, node.shape))):
        return None
    if moved := _reshaped_work(node, shape, _DEEPEST_RESHAPED):
        return reshape(moved, node.shape)
    return _in_own_shape(node) if len(shape) == 1 else None


def _in_own_shape(node: Node) -> Node | None:
    """Works a table's operands out as tables, where the table itself cannot be a vector."""
    args = list(node.args)
    for k, x in enumerate(args):
        if x.shape == node.shape and (source := source_of_reshapes(x)).ndim == 1:
            args[k] = _reshaped(source, node.shape, _DEEPEST_RESHAPED) or x
    return apply(node.op, *args, attr=node.attr) if tuple(args) != node.args else None


def _minds_its_shape(x: Node) -> bool:
    return is_elementwise(x) or x.op in ("assemble", "broadcast")


def _reshaped_work(node: Node, shape: Shape, depth: int) -> Node | None:
    args = []
    for x in node.args:
        if not x.shape:
            args.append(x)
        elif x.is_constant:
            args.append(reshape(broadcast_to(x, node.shape), shape))
        elif x.shape == node.shape and (moved := _reshaped(x, shape, depth)):
            args.append(moved)
        else:
            return None
    return apply(node.op, *args, attr=node.attr)


def _reshaped(x: Node, shape: Shape, depth: int) -> Node | None:
    if x.op == "gather" and x.args[0].ndim == 1 and x.args[1].is_constant:
        return gather(x.args[0], reshape(x.args[1], shape))
    if x.op == "design":
        return design(reshape(x.args[0], (*shape, -1)), x.args[1])
    if (source := source_of_reshapes(x)).shape == shape or not _minds_its_shape(source):
        return reshape(x, shape)
    # Others may need it in its present shape too, so it is done again only if that is cheap.
    return _reshaped_work(x, shape, depth - 1) if depth and x.op in SIMPLE_OPS else None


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
