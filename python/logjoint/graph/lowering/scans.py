"""Where the turns of a scan find their inputs and leave their results."""

from collections.abc import Sequence

import numpy as np

from logjoint.graph.lowering.program import (
    Block,
    Loop,
    Memory,
    Place,
    Reference,
    Repeat,
    Sink,
    Step,
    Window,
)
from logjoint.graph.node import Array, Node
from logjoint.graph.ops.scan_body import Body


class ScanDraft:
    """`places` and `results` are for lowering the step; `records` has a buffer for each."""

    def __init__(self, memory: Memory, body: Body, states: Place, args: Sequence[Block]) -> None:
        self.memory, self.body, self.states = memory, body, states
        self.places: dict[Node, Place] = {}
        self.results: list[tuple[Node, Place]] = []
        self._windows: list[Window] = []
        self._starts: list[Step] = []
        inits, steps, shared = body.split(args)
        for x, block in zip(body.shared, shared, strict=True):
            self.places[x] = (block.buffer, block.offset)
        for x, block in zip(body.steps, steps, strict=True):
            self.places[x] = (self._window(block.buffer, block.offset, x.size), 0)
        self._place_carries(inits)
        length = body.course.length
        self.records = [memory.new("workspace", length * y.size) for y in body.recorded]
        for y, rows in zip(body.recorded, self.records, strict=True):
            self.results.append((y, (self._window(rows, 0, y.size), 0)))
        self._fetches = [] if body.links is None else [self._fetch(body.links)]

    def steps(self, turn: Sequence[Step]) -> list[Step]:
        repeat = Repeat(self.body.course.length, self._windows, [*self._fetches, *turn])
        return [*self._starts, repeat]

    def _window(self, base: int, offset: int, size: int, rows: int = 1) -> int:
        length, backwards = self.body.course
        first, stride = offset + size * (length - 1) * backwards, -size if backwards else size
        self._windows.append(Window(self.memory.new("window", size * rows), base, first, stride))
        return self._windows[-1].buffer

    def _place_carries(self, inits: Sequence[Block]) -> None:
        (buffer, offset), (length, backwards) = self.states, self.body.course
        for x, result, init in zip(self.body.carries, self.body.results, inits, strict=False):
            both = self._window(buffer, offset, x.size, rows=2)
            self.places[x] = (both, x.size * backwards)
            if x.size:
                self.results.append((result, (both, x.size * (not backwards))))
                source = Reference(init.buffer, init.offset, (int(x.size > 1),))
                first = offset + x.size * length * backwards
                self._starts.append(_copy(source, (buffer, first), x.size))
            offset += (length + 1) * x.size

    def _fetch(self, links: Array) -> Loop:
        """A linked carry is gathered from among the states at the start of each turn."""
        (carry,) = self.body.carries
        self.places[carry] = (self.memory.new("workspace", carry.size), 0)
        # A window moves by pairs of a table's entries.
        links = np.pad(links, [(0, 0), (0, carry.size % 2)])
        table = self._window(self.memory.table(links, 1, 0), 0, links.shape[1] // 2)
        return _copy(Reference(*self.states, (0,), 0, table, (1,)), self.places[carry], carry.size)


def _copy(source: Reference, place: Place, size: int) -> Loop:
    sink = Sink("store", 0, Reference(*place, (int(size > 1),)))
    return Loop((size,), [source], [("load", 0)], [sink])
