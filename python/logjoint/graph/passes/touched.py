"""Which elements of its carries each step of a scan reads or changes, where the data decide."""

from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, is_elementwise, topological
from logjoint.graph.op import OPS
from logjoint.graph.ops.indexing import names_a_row
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.strides import positions

Flags = Any  # booleans that broadcast to (steps, width)


class Touched:
    """For a scan whose carries are numbers, or vectors of one width."""

    def __init__(self, scan: Node, width: int, ranges: Ranges) -> None:
        self.body: Body = scan.attr
        self.width = width
        _, steps, shared = self.body.split(scan.args)
        self.stacked = dict(zip(self.body.steps, steps, strict=True))
        self.shared = dict(zip(self.body.shared, shared, strict=True))
        self.order = topological(self.body.results)
        # A carry or a number that is not finite shows in what the step does touch.
        finite = [x for x in self.order if x in self.body.carries or x.size == 1]
        finite += [
            x for x, given in (self.stacked | self.shared).items() if ranges[given].is_regular
        ]
        self._ranges = ranges, Ranges(finite)
        # Then an element that is left out could have turned a product with 0 into NaN.
        self.relies_on_zeros = False
        self._nonzero: dict[Node, Flags] = {}

    def is_wide(self, node: Node) -> bool:
        return node.shape == (self.width,)

    def flags(self) -> list[Flags] | None:
        """One array for each reading and each carry, or None if a step mixes elements otherwise."""
        found = [self._read_by(node) for node in self.order]
        if any(flags is None for flags in found):
            return None
        pairs = zip(self.body.carries, self.body.results, strict=True)
        return found + [self._changed(x)[y] for x, y in pairs if self.is_wide(x)]

    def position_read(self, node: Node) -> Array | None:
        """For each step, if the node is one element of a wide array."""
        if node.op == "view" and node.size == 1:
            return np.full(self.body.course.length, node.attr.offset)
        index = self.stacked.get(node.args[1]) if node.op == "gather" and node.size == 1 else None
        if index is None or not index.is_constant or not names_a_row(index.value, self.width).all():
            return None
        return index.value.ravel().astype(np.intp)

    def _read_by(self, node: Node) -> Flags | None:
        if OPS[node.op].takes_rng or node.op == "callback":
            return None
        if self.is_wide(node):
            return False if not node.args or is_elementwise(node) else None
        if not any(map(self.is_wide, node.args)):
            return False
        if node.op == "sum":
            return self.nonzero(node.args[0])
        read = self.position_read(node)
        return None if read is None else read[:, None] == np.arange(self.width)

    def _mask(self, node: Node) -> Flags | None:
        """Where a choice takes its first branch, if the data say."""
        test = self.stacked.get(node.args[0]) if node.op == "where" else None
        if test is None or not test.is_constant:
            return None
        return test.attr.reshape(self.body.course.length, -1) != 0

    def nonzero(self, root: Node) -> Flags:
        """Of a wide node of the step, or of a node with a row for each step."""
        known = self._nonzero
        for node in topological(
            [root], lambda x: x in known or not (is_elementwise(x) or x.op == "view")
        ):
            if node in known:
                continue
            if node in self.stacked and self.is_wide(node):
                known[node] = self.nonzero(self.stacked[node])
            elif node.op in ("add", "sub") or (node.op == "mul" and self._is_finite(node)):
                a, b = map(known.__getitem__, node.args)
                known[node] = a & b if node.op == "mul" else a | b
                self.relies_on_zeros |= node.op == "mul"
            elif node.op == "view" and node.ndim > 1:
                flags = np.broadcast_to(known[node.args[0]], node.args[0].shape)
                known[node] = flags.ravel()[positions(node.attr, node.shape)]
            elif (mask := self._mask(node)) is not None:
                known[node] = np.where(mask, known[node.args[1]], known[node.args[2]])
            elif node.op == "neg":
                known[node] = known[node.args[0]]
            else:
                known[node] = not node.is_constant or node.attr != 0
        return known[root]

    def _is_finite(self, node: Node) -> bool:
        return any(ranges[node].is_regular for ranges in self._ranges)

    def _changed(self, carry: Node) -> dict[Node, Flags]:
        """Where each node may differ from the carry."""
        changed: dict[Node, Flags] = {}
        for node in self.order:
            changed[node] = node is not carry
            if not self.is_wide(node):
                continue
            if node.op in ("add", "sub"):
                a, b = node.args
                changed[node] = changed[a] | self.nonzero(b)
                if node.op == "add":
                    changed[node] = changed[node] & (changed[b] | self.nonzero(a))
            elif (mask := self._mask(node)) is not None:
                changed[node] = np.where(mask, changed[node.args[1]], changed[node.args[2]])
        return changed
