"""How long each value takes to become ready, so that sums can leave the slowest terms for last."""

import heapq
from collections.abc import Iterable

from logjoint.graph.node import Node, not_among

# In simple operations; anything else is a function or a routine.
_DELAYS = {
    **dict.fromkeys(
        ("add", "sub", "mul", "neg", "square", "abs", "where", "less", "view", "broadcast"), 1
    ),
    **dict.fromkeys(("sum", "reciprocal", "div", "sqrt", "design", "gather", "assemble"), 5),
}
_LONG_DELAY = 15


class Depths:
    """A node is always deeper than its arguments."""

    def __init__(self) -> None:
        self._known: dict[Node, int] = {}

    def __getitem__(self, root: Node) -> int:
        known = self._known
        for node in () if root in known else not_among([root], known):
            delay = _DELAYS.get(node.op, _LONG_DELAY)
            known[node] = delay + max(map(known.__getitem__, node.args)) if node.args else 0
        return known[root]

    def add_up(self, nodes: Iterable[Node]) -> Node:
        """Their sum, always adding the two that are ready first."""
        heap = [(self[node], k, node) for k, node in enumerate(nodes)]
        heapq.heapify(heap)
        while len(heap) > 1:
            first = heapq.heappop(heap)[2]
            depth, k, second = heap[0]
            heapq.heapreplace(heap, (depth + 1, k, first + second))
        return heap[0][2]
