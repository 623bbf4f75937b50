"""Cuts a large loop into turns that threads may share.

The cut depends on the loop alone, and each turn has sums of its own that are added in order
afterwards, so the result has the same bits however many threads there are.
"""

import math

from logjoint.graph.lowering.explain import step_cost
from logjoint.graph.lowering.program import (
    PANEL,
    Buffer,
    Loop,
    Program,
    Reference,
    Repeat,
    Sink,
    Step,
    Window,
)
from logjoint.graph.strides import reach

# In estimated nanoseconds: less than this is not worth waking a thread for.
_LEAST_TURN = 20_000
_MOST_TURNS = 32
_WHOLE_TRIPS = 64  # a turn of a loop of one axis is a multiple of this


def split_large_loops(program: Program) -> Program:
    steps: list[Step] = []
    for step in program.steps:
        cut = _Cut(step, program.buffers) if isinstance(step, Loop) and step.shape[0] >= 8 else None
        steps += cut.steps() if cut and cut.is_worthwhile() else [step]
    return program._replace(steps=steps)


class _Cut:
    def __init__(self, loop: Loop, buffers: list[Buffer]) -> None:
        self.loop, self.buffers = loop, buffers
        self.cost = step_cost(loop)
        # Entries of an index table come in pairs.
        unit = _WHOLE_TRIPS if len(loop.shape) == 1 else 2
        units = loop.shape[0] // unit
        most = int(min(self.cost // _LEAST_TURN, _MOST_TURNS, units))
        # What is left over runs on one thread.
        self.turns = min(range(4, most + 1, 4), key=lambda n: units % n + units / n / 2, default=0)
        self.length = units // max(self.turns, 1) * unit
        self.windows: dict[tuple[int, int], Window] = {}

    def is_worthwhile(self) -> bool:
        if not self.turns:
            return False
        extents = [self._shared_extent(sink) for sink in self.loop.sinks]
        pairs = zip(self.loop.sinks, extents, strict=True)
        if any(extent < 0 or not (extent or self._stays_apart(sink)) for sink, extent in pairs):
            return False
        return sum(extents) * self.turns < self.cost / 10

    def _stays_apart(self, sink: Sink) -> bool:
        """Whether no two turns write the same element. Only parts that are added can overlap."""
        first, *others = map(abs, sink.target.strides)
        _, within_row = reach(others, self.loop.shape[1:])
        writers = sum(each.target.buffer == sink.target.buffer for each in self.loop.sinks)
        return sink.kind != "add" or (writers == 1 and within_row < first)

    def _shared_extent(self, sink: Sink) -> int:
        """How many elements from its offset on all turns write: 0 if none, -1 if scattered."""
        target = sink.target
        if target.table >= 0:
            return -1 if target.strides[0] else self.buffers[target.buffer].size - target.offset
        if target.strides[0]:
            return 0
        axes = [(n, s) for n, s in zip(self.loop.shape, target.strides, strict=True) if s]
        size = math.prod(n for n, _ in axes)
        return size if sum((n - 1) * s for n, s in axes) == size - 1 else -1

    def steps(self) -> list[Step]:
        loop, done = self.loop, self.turns * self.length
        cleared: list[Step] = []
        joined: list[Step] = []
        sinks, last_sinks = [], []
        for sink in loop.sinks:
            extent, target = self._shared_extent(sink), sink.target
            own, last = self._in_turn(target), self._from_row(target, done)
            if extent:
                # A row for each turn and for the rest, on cache lines of their own.
                width, rows = extent + -extent % 8, self.turns + (done < loop.shape[0])
                partial = self._new("workspace", width * rows)
                own = own._replace(buffer=self._window(partial, width), offset=0)
                last = last._replace(buffer=partial, offset=width * self.turns)
                if sink.kind == "add":
                    zero = Sink("store", 0, Reference(partial, 0, (1,)))
                    cleared.append(Loop((width * rows,), [], [("literal", 0.0)], [zero]))
                joined.append(_sum_of_rows(partial, rows, width, extent, sink))
            sinks.append(sink._replace(target=own))
            last_sinks.append(sink._replace(target=last))
        turn = Loop(
            (self.length, *loop.shape[1:]), list(map(self._in_turn, loop.sources)), loop.body, sinks
        )
        steps: list[Step] = [Repeat(self.turns, list(self.windows.values()), [turn], "parallel")]
        if done < loop.shape[0]:
            sources = [self._from_row(source, done) for source in loop.sources]
            steps.append(
                Loop((loop.shape[0] - done, *loop.shape[1:]), sources, loop.body, last_sinks)
            )
        return cleared + steps + joined

    def _new(self, kind: str, size: int) -> int:
        self.buffers.append(Buffer(kind, size))
        return len(self.buffers) - 1

    def _window(self, base: int, stride: int) -> int:
        if stride and (base, stride) not in self.windows:
            travel = abs(stride) * (self.turns - 1)
            made = self._new("window", self.buffers[base].size - travel)
            self.windows[base, stride] = Window(made, base, travel * (stride < 0), stride)
        return self.windows[base, stride].buffer if stride else base

    def _distance(self, at: Reference, rows: int) -> int:
        if at.panel and len(self.loop.shape) == 1:
            return rows // PANEL * at.panel
        return rows * at.strides[0]

    def _from_row(self, at: Reference, row: int) -> Reference:
        looked_up = row * at.lookup[0] if at.table >= 0 else 0
        return at._replace(offset=at.offset + self._distance(at, row), lookup_offset=looked_up)

    def _in_turn(self, at: Reference) -> Reference:
        stride = self._distance(at, self.length)
        table = self._window(at.table, at.lookup[0] * self.length // 2) if at.table >= 0 else -1
        offset = at.offset + min(stride, 0) * (self.turns - 1)
        return at._replace(buffer=self._window(at.buffer, stride), offset=offset, table=table)


def _sum_of_rows(partial: int, rows: int, width: int, extent: int, sink: Sink) -> Loop:
    """Gives a sink's target the sum of what the turns wrote in its place."""
    target = Reference(sink.target.buffer, sink.target.offset, (int(extent > 1),))
    sources = [Reference(partial, row * width, target.strides) for row in range(rows)]
    body: list[tuple[object, ...]] = [("load", 0)]
    for row in range(1, rows):
        body += [("load", row), ("add", len(body) - 1, len(body))]
    kind = "add" if sink.kind == "add" else "store"
    return Loop((extent,), sources, body, [Sink(kind, len(body) - 1, target)])
