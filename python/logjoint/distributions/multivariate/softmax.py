"""Finds the logits behind probabilities that a model has made by a softmax, however spelt."""

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, remake, topological
from logjoint.graph.ops.movement import is_tiled
from logjoint.graph.passes.vectorise.table import all_equal

_MOST_PARTS = 64
_MOST_MOVES = 6
_PRIME = 2**31 - 1


def logits_behind(weights: Node, is_normalised: bool = True) -> Node | None:
    """Logits in proportion to the weights, which must surely sum to 1 if `is_normalised`."""
    if ratio := _as_ratio(weights, _MOST_MOVES):
        tops, bottoms = ratio
        return _logarithm(tops, _MOST_MOVES) if _adds_up(tops, bottoms) else None
    return None if is_normalised else _logarithm(weights, _MOST_MOVES)


def _only_moves(node: Node) -> bool:
    if node.op == "assemble":
        return len(node.args) <= _MOST_PARTS and is_tiled(node)
    return node.op in ("view", "broadcast")


def _as_ratio(node: Node, moves: int) -> tuple[Node, Node] | None:
    if node.op == "div":
        return g.broadcast_to(node.args[0], node.shape), g.broadcast_to(node.args[1], node.shape)
    if node.op == "exp":
        (exponent,) = node.args
        exponent = exponent.args[0] if exponent.op == "optimistic" else exponent
        if exponent.op != "sub":
            return None
        logits, shift = exponent.args
        total = shift.args[0] if shift.op == "view" else shift
        if total.op != "logsumexp" or not all_equal([total.args[0], logits]):
            return None
        tops = g.apply("exp", logits)
        sums = g.reduce_sum(tops, total.attr)
        sums = sums if shift is total else remake(shift, [sums])
        return g.broadcast_to(tops, node.shape), g.broadcast_to(sums, node.shape)
    if not moves or not _only_moves(node):
        return None
    parts = [ratio for arg in node.args if (ratio := _as_ratio(arg, moves - 1))]
    if len(parts) < len(node.args):
        return None
    return remake(node, [top for top, _ in parts]), remake(node, [bottom for _, bottom in parts])


def _logarithm(node: Node, moves: int) -> Node | None:
    """Where that takes no work."""
    if node.op == "exp":
        return node.args[0]
    if node.is_constant:
        return g.apply("log", node) if ((node.attr > 0) & (node.attr < np.inf)).all() else None
    if not moves or not _only_moves(node):
        return None
    parts = [part for arg in node.args if (part := _logarithm(arg, moves - 1))]
    return remake(node, parts) if len(parts) == len(node.args) else None


def _adds_up(tops: Node, bottoms: Node) -> bool:
    """Whether each bottom is the sum of the tops along the last axis.

    Both are sums of exponentials, so whole numbers in place of those settle it exactly.
    """

    def is_leaf(node: Node) -> bool:
        return node.op not in ("add", "sum") and not _only_moves(node)

    leaves = [x for x in topological([tops, bottoms], is_leaf) if is_leaf(x) and not x.is_constant]
    if len(leaves) > 2 * _MOST_PARTS or any(leaf.op != "exp" for leaf in leaves):
        return False
    values: dict[Node, np.ndarray] = {}
    start = _PRIME // 3
    for leaf in leaves:
        if twin := next((other for other in values if all_equal([other, leaf])), None):
            values[leaf] = values[twin]
            continue
        numbers = np.arange(start, start + leaf.size).reshape(leaf.shape) % _PRIME
        for _ in range(4):
            numbers = (numbers * numbers + start) % _PRIME
        values[leaf], start = numbers, (start + leaf.size) % _PRIME
    top, bottom = evaluate([tops, bottoms], values)
    return bool((top.sum(axis=-1, keepdims=True) == bottom).all())
