"""Cells that are always 0, such as barred moves, have a constant logarithm.

The fast logarithm of 0 is NaN, which would send every point to the careful program.
"""

import numpy as np

from logjoint.graph.node import Array, Node, apply, number
from logjoint.graph.op import OPS

_MOST_PARTS, _DEEPEST = 256, 4


def log_around_zeros(node: Node) -> Node | None:
    (x,) = node.args
    if not x.shape or (is_zero := _zeros(x, _DEEPEST)) is None:
        return None
    return apply("log", x + is_zero) + np.where(is_zero, -np.inf, 0.0)


def _zeros(node: Node, depth: int) -> Array | None:
    """Where a node is 0 or NaN whatever the inputs, if anywhere. That broadcasts to its shape."""
    op, args = node.op, node.args
    if node.is_constant:
        found = node.attr == 0
    elif op == "where" and args[0].is_constant and 0 in map(number, args[1:]):
        found = (args[0].attr == 0) == (number(args[2]) == 0)
    elif depth and op in ("mul", "view", "broadcast", "assemble") and len(args) <= _MOST_PARTS:
        parts = [_zeros(arg, depth - 1) for arg in args]
        if op != "assemble" and all(part is None for part in parts):
            return None
        used = [
            np.broadcast_to(1.0 if part is None else 1.0 - part, arg.shape)
            for part, arg in zip(parts, args, strict=True)
        ]
        found = OPS[op].evaluate(node, *used) == 0
    else:
        return None
    return np.asarray(found) if found.any() else None
