"""The one batching pass: adds an axis to a graph.

Inside the pass the new axis is last, where the executor's lanes run, and where indexing by row and
recurrences along the first axis need no change.
"""

from collections.abc import Sequence

from logjoint.graph.node import Node, apply, make, topological
from logjoint.graph.op import OPS
from logjoint.graph.ops.movement import move_axis, reshape, with_last_axis


class Batcher:
    """Remembers what it has batched, so that a random draw is made once however it is reached."""

    def __init__(self, length: int) -> None:
        self.length = length
        self._batched: dict[Node, Node] = {}
        self._seen: set[Node] = set()

    def bind(self, node: Node, stacked: Node) -> None:
        """Let `stacked`, which has an extra leading axis, stand for `node`."""
        if stacked.shape != (self.length, *node.shape):
            raise ValueError(f"expected shape {(self.length, *node.shape)}, got {stacked.shape}")
        self._batched[node] = move_axis(stacked, 0, -1)
        self._seen.add(node)

    def bind_if_new(self, node: Node, stacked: Node) -> None:
        """The same, to save computing a node whose values are at hand."""
        if node.args and node not in self._seen:
            self.bind(node, stacked)

    def varies(self, root: Node) -> bool:
        self._visit([root])
        return root in self._batched

    def stacked(self, roots: Sequence[Node]) -> list[Node]:
        """The roots with the new axis in front."""
        self._visit(roots)
        batched = self._batched
        spread = (with_last_axis(batched.get(x, x), x in batched, self.length) for x in roots)
        return [move_axis(x, -1, 0) for x in spread]

    def _visit(self, roots: Sequence[Node]) -> None:
        batched, seen = self._batched, self._seen
        for node in topological(roots, seen.__contains__):
            if node not in seen:
                seen.add(node)
                flags = [arg in batched for arg in node.args]
                if any(flags):
                    args = [batched.get(arg, arg) for arg in node.args]
                    batched[node] = batch_node(node, args, flags, self.length)


def batch_node(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    """One node with an extra last axis, given arguments of which the flagged ones have it."""
    op, pairs = OPS[node.op], zip(args, flags, strict=True)
    if op.batching and (own := op.batching(node, args, flags, length)):
        return own
    if op.kind == "elementwise":
        aligned = (x if flag or not x.shape else reshape(x, (*x.shape, 1)) for x, flag in pairs)
        return apply(node.op, *aligned, attr=node.attr)
    leading = tuple(move_axis(with_last_axis(x, flag, length), -1, 0) for x, flag in pairs)
    return move_axis(make(node.op, leading, (length, *node.shape), node.attr), 0, -1)


def batch(roots: Sequence[Node], inputs: dict[Node, Node]) -> list[Node]:
    """The roots with a leading axis, given nodes with that axis to stand for some inputs."""
    batcher = Batcher(next(iter(inputs.values())).shape[0])
    for node, stacked in inputs.items():
        batcher.bind(node, stacked)
    return batcher.stacked(roots)
