"""How a loop or a call is cut along its first axis into turns."""

import math
from typing import NamedTuple

from logjoint.graph.lowering.explain import step_cost
from logjoint.graph.lowering.loops import clearing
from logjoint.graph.lowering.program import PANEL, Block, Buffer, Call, Loop, Reference, Sink, Step
from logjoint.graph.lowering.turns import Turns
from logjoint.graph.strides import reach

_WHOLE_TRIPS, _WHOLE_DOT_PRODUCTS = 64, 8  # the rows of a turn are a multiple of one of these


class Touch(NamedTuple):
    """A step's use of a buffer."""

    buffer: int
    kind: str  # read, write, or sum for a write of what all rows add up to
    # The start and the length of a run, if each share of the rows uses just that share of it.
    run: tuple[int, int] | None = None


class Pieces(NamedTuple):
    before: list[Loop]
    turn: Step
    rest: Step  # for the rows that are left
    after: list[Loop]


class LoopCut:
    def __init__(self, loop: Loop, buffers: list[Buffer]) -> None:
        self.step, self._buffers = loop, buffers
        self.rows = loop.shape[0]
        # Entries of an index table come in pairs.
        self.unit = _WHOLE_TRIPS if len(loop.shape) == 1 else 2
        self.cost = self.cost_alone = step_cost(loop)
        self._extents = [self._shared_extent(sink) for sink in loop.sinks]
        self.sums = sum(self._extents)

    def is_possible(self) -> bool:
        pairs = zip(self.step.sinks, self._extents, strict=True)
        return all(extent > 0 if extent else self._stays_apart(sink) for sink, extent in pairs)

    def touches(self) -> set[Touch]:
        found = {Touch(source.buffer, "read", self._run(source)) for source in self.step.sources}
        for (_, _, target), extent in zip(self.step.sinks, self._extents, strict=True):
            found.add(Touch(target.buffer, "sum" if extent else "write", self._run(target)))
        return found

    def pieces(self, turns: Turns) -> Pieces:
        loop, (length, done, left) = self.step, turns.shares_of(self.rows)
        to_clear, joined, sinks, last_sinks = [], [], [], []
        for sink, extent in zip(loop.sinks, self._extents, strict=True):
            own, last = self._in_turn(sink.target, turns), self._from_row(sink.target, done)
            if extent:
                sums = turns.own_sums(extent)
                own = own._replace(buffer=sums.in_turn, offset=0)
                last = last._replace(buffer=sums.buffer, offset=sums.of_the_rest)
                if sink.kind == "add":
                    to_clear.append((sums.buffer, 0, sums.rows * sums.width))
                kind = "add" if sink.kind == "add" else "store"
                joined.append(sums.total(kind, sink.target.buffer, sink.target.offset))
            sinks.append(sink._replace(target=own))
            last_sinks.append(sink._replace(target=last))
        inner = loop.shape[1:]
        sources = [self._in_turn(source, turns) for source in loop.sources]
        last_sources = [self._from_row(source, done) for source in loop.sources]
        turn = Loop((length, *inner), sources, loop.body, sinks)
        rest = Loop((left, *inner), last_sources, loop.body, last_sinks)
        return Pieces(clearing(to_clear), turn, rest, joined)

    def _stays_apart(self, sink: Sink) -> bool:
        """Whether no two turns write the same element. Only parts that are added can overlap."""
        first, *others = map(abs, sink.target.strides)
        _, within_row = reach(others, self.step.shape[1:])
        writers = sum(each.target.buffer == sink.target.buffer for each in self.step.sinks)
        return sink.kind != "add" or (writers == 1 and within_row < first)

    def _shared_extent(self, sink: Sink) -> int:
        """How many elements from its offset on all turns write: 0 if none, -1 if scattered."""
        target = sink.target
        if target.table >= 0:
            return -1 if target.strides[0] else self._buffers[target.buffer].size - target.offset
        if target.strides[0]:
            return 0
        axes = [(n, s) for n, s in zip(self.step.shape, target.strides, strict=True) if s]
        size = math.prod(n for n, _ in axes)
        return size if sum((n - 1) * s for n, s in axes) == size - 1 else -1

    def _run(self, at: Reference) -> tuple[int, int] | None:
        width, *others = at.strides
        if width <= 0 or at.table >= 0 or at.panel:
            return None
        lowest, highest = reach(others, self.step.shape[1:])
        column = at.offset % width
        stays_in_row = column + lowest >= 0 and column + highest < width
        return (at.offset - column, width * self.rows) if stays_in_row else None

    def _distance(self, at: Reference, rows: int) -> int:
        if at.panel and len(self.step.shape) == 1:
            return rows // PANEL * at.panel
        return rows * at.strides[0]

    def _from_row(self, at: Reference, row: int) -> Reference:
        looked_up = row * at.lookup[0] if at.table >= 0 else 0
        return at._replace(offset=at.offset + self._distance(at, row), lookup_offset=looked_up)

    def _in_turn(self, at: Reference, turns: Turns) -> Reference:
        length = turns.shares_of(self.rows).each
        stride = self._distance(at, length)
        table = turns.window(at.table, at.lookup[0] * length // 2) if at.table >= 0 else -1
        offset = at.offset + min(stride, 0) * (turns.count - 1)
        return at._replace(buffer=turns.window(at.buffer, stride), offset=offset, table=table)


class CallCut:
    """`blocks` are the inputs and outputs. If the last is not cut, it is a sum over the rows."""

    def __init__(self, call: Call, blocks: list[Block], is_cut: list[bool]) -> None:
        self.step, self._blocks, self._is_cut = call, blocks, is_cut
        self.rows = blocks[is_cut.index(True)].shape[0]
        self.sums = 0 if is_cut[-1] else math.prod(blocks[-1].shape)
        with_vector = call.name == "matmul" and blocks[-1].shape[1] == 1
        self.unit = _WHOLE_DOT_PRODUCTS if with_vector else _WHOLE_TRIPS
        self.cost = step_cost(call) / 2
        # A product with a vector waits on memory, and short turns would break up its stream.
        self.cost_alone = self.cost / 4 if with_vector else self.cost

    def touches(self) -> set[Touch]:
        found = set()
        for k, (buffer, offset, shape) in enumerate(self._blocks):
            kind = "read" if k < len(self.step.inputs) else "write" if self._is_cut[k] else "sum"
            found.add(Touch(buffer, kind, (offset, math.prod(shape)) if self._is_cut[k] else None))
        return found

    def pieces(self, turns: Turns) -> Pieces:
        length, done, left = turns.shares_of(self.rows)
        own, last, joined = self._blocks.copy(), self._blocks.copy(), []
        for k, (buffer, offset, (_, *inner)) in enumerate(self._blocks):
            if self._is_cut[k]:
                window = turns.window(buffer, math.prod(inner) * length)
                own[k] = Block(window, offset, (length, *inner))
                last[k] = Block(buffer, offset + math.prod(inner) * done, (left, *inner))
        if self.sums:
            sums, (buffer, offset, shape) = turns.own_sums(self.sums), self._blocks[-1]
            own[-1] = Block(sums.in_turn, 0, shape)
            last[-1] = Block(sums.buffer, sums.of_the_rest, shape)
            joined.append(sums.total("store", buffer, offset))
        count = len(self.step.inputs)
        turn, rest = (self.step._replace(inputs=x[:count], outputs=x[count:]) for x in (own, last))
        return Pieces([], turn, rest, joined)


Cut = LoopCut | CallCut


def cut_of(step: Step, buffers: list[Buffer]) -> Cut | None:
    """None if the step's rows depend on each other."""
    if isinstance(step, Loop):
        cut = LoopCut(step, buffers) if step.shape[0] >= 8 else None
        return cut if cut and cut.is_possible() else None
    if not isinstance(step, Call):
        return None
    blocks = [*step.inputs, *step.outputs]
    if step.kind == "formula" and math.prod(blocks[-1].shape) > 1:
        blocks = [x._replace(shape=(math.prod(x.shape),)) for x in blocks]
        return CallCut(step, blocks, [x.shape != (1,) for x in blocks])
    if step.name == "matmul" and len(blocks[0].shape) == 2 and not all(step.detail):
        # The rows of a first matrix that is stored transposed are what the product sums over.
        return CallCut(step, blocks, [True, step.detail[0], not step.detail[0]])
    return None


def touches_of(step: Step) -> set[Touch] | None:
    """For a step that is run whole. None if no other step may be moved past it."""
    if isinstance(step, Loop):
        read, written = [x.buffer for x in step.sources], [x.target.buffer for x in step.sinks]
    elif isinstance(step, Call) and step.kind != "python":
        read, written = [x.buffer for x in step.inputs], [x.buffer for x in step.outputs]
    else:
        return None
    return {Touch(x, "read") for x in read} | {Touch(x, "write") for x in written}
