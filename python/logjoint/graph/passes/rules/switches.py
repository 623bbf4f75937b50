"""Local rules for a large table that the data fill from two small ones.

The rates on either side of every possible change point are such a table. Work on it is done on the
small ones, and its sums are running totals.
"""

import math

import numpy as np

from logjoint.graph.node import Node, apply, broadcast_shapes
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to, reshape, source_of_reshapes
from logjoint.graph.passes.running import nested_product

_LEAST_GAIN = 16


def _is_switch(node: Node) -> bool:
    return node.op == "where" and node.args[0].is_constant and node.args[0].ndim == 2


def work_on_each_side(node: Node) -> Node | None:
    if node.ndim != 2 or not (switches := [x for x in node.args if _is_switch(x)]):
        return None
    mask = switches[0].args[0]
    sides = [
        [x.args[side] if x in switches and x.args[0] is mask else x for x in node.args]
        for side in (1, 2)
    ]
    for side in sides:
        if _LEAST_GAIN * math.prod(broadcast_shapes(*(x.shape for x in side))) > node.size:
            return None
    return where(mask, *(apply(node.op, *side, attr=node.attr) for side in sides))


def sum_each_side(node: Node) -> Node | None:
    x, whole = source_of_reshapes(node.args[0]), node.args[0].shape
    if not _is_switch(x) or not x.args[0].shape == x.shape == whole[-2:]:
        return None
    axis = node.attr[0] - len(whole) + 2
    if axis < 0 or len(node.attr) > 1:
        return None
    mask = (x.args[0].attr if axis else x.args[0].attr.T) != 0
    along = (1, x.shape[1]) if axis else (x.shape[0], 1)
    if any(broadcast_shapes(side.shape, along) != along for side in x.args[1:]):
        return None
    first, second = (
        nested_product(rows.astype(np.int8), reshape(broadcast_to(side, along), (-1,)))
        for rows, side in zip((mask, ~mask), x.args[1:], strict=True)
    )
    return reshape(first + second, node.shape) if first and second else None
