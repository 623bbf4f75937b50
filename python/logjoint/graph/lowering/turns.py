"""Rows of work in turns that threads may share.

The cut depends on the work alone, and each turn has sums of its own that are added in order
afterwards, so the result has the same bits however many threads there are.
"""

from typing import NamedTuple

from logjoint.graph.lowering.program import Buffer, Loop, Reference, Repeat, Sink, Step, Window

# In estimated nanoseconds: less than this is not worth waking a thread for.
_LEAST_TURN = 20_000
_MOST_TURNS = 32
# A turn clears and adds up each of its own sums, which must be little beside its work.
_LEAST_WORK_FOR_A_SUM = 10


class OwnSums(NamedTuple):
    """A row of a buffer for each turn and for the rows left over, on cache lines of their own."""

    buffer: int
    in_turn: int  # the window of a turn's row
    of_the_rest: int  # the offset of the row for what is left over
    rows: int
    width: int
    extent: int

    def total(self, kind: str, buffer: int, offset: int) -> Loop:
        target = Reference(buffer, offset, (int(self.extent > 1),))
        sources = [Reference(self.buffer, k * self.width, target.strides) for k in range(self.rows)]
        body: list[tuple[object, ...]] = [("load", 0)]
        for row in range(1, self.rows):
            body += [("load", row), ("add", len(body) - 1, len(body))]
        return Loop((self.extent,), sources, body, [Sink(kind, len(body) - 1, target)])


class Shares(NamedTuple):
    each: int  # the rows of a turn
    done: int  # those of all turns
    left: int  # the rest, which get one thread


class Turns:
    """`count` turns, or none, after which `left` of the rows remain."""

    def __init__(
        self, buffers: list[Buffer], rows: int, unit: int, cost: float, sums: float
    ) -> None:
        units, least = rows // unit, max(_LEAST_TURN, _LEAST_WORK_FOR_A_SUM * sums)
        most = int(min(cost // least, _MOST_TURNS, units))
        self.count = min(range(4, most + 1, 4), key=lambda n: units % n + units / n / 2, default=0)
        self._rows, self._length = rows, units // max(self.count, 1) * unit
        self.left = rows - self.count * self._length
        self._buffers = buffers
        self._windows: dict[tuple[int, int], Window] = {}

    def shares_of(self, rows: int) -> Shares:
        """For a step that has one or several rows for each of these."""
        each = rows // self._rows * self._length
        return Shares(each, self.count * each, rows - self.count * each)

    def window(self, base: int, stride: int) -> int:
        """A buffer that lies `stride` further on in `base` at each turn."""
        if stride and (base, stride) not in self._windows:
            travel = abs(stride) * (self.count - 1)
            made = self._new("window", self._buffers[base].size - travel)
            self._windows[base, stride] = Window(made, base, travel * (stride < 0), stride)
        return self._windows[base, stride].buffer if stride else base

    def own_sums(self, extent: int) -> OwnSums:
        width, rows = extent + -extent % 8, self.count + bool(self.left)
        buffer = self._new("workspace", width * rows)
        return OwnSums(buffer, self.window(buffer, width), width * self.count, rows, width, extent)

    def repeat(self, turn: list[Step]) -> Repeat:
        return Repeat(self.count, list(self._windows.values()), turn, "parallel")

    def _new(self, kind: str, size: int) -> int:
        self._buffers.append(Buffer(kind, size))
        return len(self._buffers) - 1
