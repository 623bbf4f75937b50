"""Cells that a choice by the data leaves unread get data like those of the others.

They may hold a NaN, a value outside a support or a lag whose exponential overflows. Any of those
would take a slower path, for a result that nothing uses.
"""

from collections.abc import Sequence

import numpy as np

from logjoint.graph.node import Array, Node, constant, is_elementwise, remake, topological
from logjoint.graph.ops.reduction import sum_to

_TOUCHY = ("formula", "exp")


def with_tame_idle_cells(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    if not any(map(_is_choice, order)):
        return list(roots)
    read = _cells_read(roots, order)
    touchy = {x for x in read if x.op in _TOUCHY}
    for node in reversed(order):
        if node in touchy and node.op != "formula":
            touchy.update(x for x in node.args if x in read)
    new: dict[Node, Node] = {}
    for node in order:
        args = list(map(new.get, node.args, node.args))
        for k in range(node.op == "where", len(args)) if node in read else ():
            x = args[k]
            if x.is_constant and x.size > 1 and (node in touchy or not np.isfinite(x.attr).all()):
                args[k] = _tamed(x, _any_reads(read[node], node, x))
        if tuple(args) != node.args:
            new[node] = remake(node, args)
    return [new.get(root, root) for root in roots]


def _is_choice(node: Node) -> bool:
    return node.op == "where" and node.args[0].is_constant and node.args[0].size > 1


def _any_reads(is_read: Array, whole: Node, part: Node) -> Array:
    if whole.shape == part.shape:
        return is_read
    return sum_to(constant(np.broadcast_to(is_read, whole.shape)), part.shape).value > 0


def _cells_read(roots: Sequence[Node], order: list[Node]) -> dict[Node, Array]:
    """For the elementwise nodes of which some cells are not."""
    wholly, partly, found = set(roots), dict[Node, Array](), {}
    for node in reversed(order):
        if node not in wholly and is_elementwise(node) and not np.all(partly[node]):
            found[node] = partly[node]
        elif not _is_choice(node):
            wholly.update(node.args)
            continue
        masks = [found.get(node, np.array(True))] * len(node.args)
        if _is_choice(node):
            is_first = node.args[0].attr != 0
            masks[1:] = masks[0] & is_first, masks[0] & ~is_first
        for x, mask in zip(node.args, masks, strict=True):
            if x.size < 2 or not is_elementwise(x):
                wholly.add(x)
            else:
                partly[x] = _any_reads(mask, node, x) | partly.get(x, False)
    return found


def _tamed(data: Node, is_read: Array) -> Node:
    values = data.value
    live = values[np.broadcast_to(is_read, data.shape) & np.isfinite(values)]
    if not live.size:
        return data
    tamed = np.where(is_read, values, np.fmin(np.fmax(values, live.min()), live.max()))
    return data if np.array_equal(tamed, values) else constant(tamed)
