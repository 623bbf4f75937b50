"""Cuts large loops and calls into turns that threads may share."""

import math

from logjoint.graph.lowering.explain import step_cost
from logjoint.graph.lowering.loops import clearing
from logjoint.graph.lowering.program import (
    PANEL,
    Block,
    Buffer,
    Call,
    Loop,
    Program,
    Reference,
    Sink,
    Step,
)
from logjoint.graph.lowering.turns import Turns
from logjoint.graph.strides import reach

_WHOLE_TRIPS, _WHOLE_DOT_PRODUCTS = 64, 8  # the rows of a turn are a multiple of one of these


def split_large_steps(program: Program) -> Program:
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Loop) and step.shape[0] >= 8:
            steps += _LoopCut(step, program.buffers).steps()
        else:
            steps += _cut_call(step, program.buffers) if isinstance(step, Call) else [step]
    return program._replace(steps=steps)


class _LoopCut:
    def __init__(self, loop: Loop, buffers: list[Buffer]) -> None:
        self.loop, self.buffers = loop, buffers
        self.extents = [self._shared_extent(sink) for sink in loop.sinks]
        # Entries of an index table come in pairs.
        unit = _WHOLE_TRIPS if len(loop.shape) == 1 else 2
        self.turns = Turns(buffers, loop.shape[0], unit, step_cost(loop), sum(self.extents))

    def steps(self) -> list[Step]:
        loop, turns = self.loop, self.turns
        pairs = list(zip(loop.sinks, self.extents, strict=True))
        if not turns.count or not all(n > 0 if n else self._stays_apart(x) for x, n in pairs):
            return [loop]
        to_clear, joined, sinks, last_sinks = [], [], [], []
        for sink, extent in pairs:
            own, last = self._in_turn(sink.target), self._left_over(sink.target)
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
        turn = Loop((turns.length, *inner), [*map(self._in_turn, loop.sources)], loop.body, sinks)
        rest = Loop(
            (turns.left, *inner), [*map(self._left_over, loop.sources)], loop.body, last_sinks
        )
        return [*clearing(to_clear), turns.repeat(turn), *[rest] * bool(turns.left), *joined]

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

    def _distance(self, at: Reference, rows: int) -> int:
        if at.panel and len(self.loop.shape) == 1:
            return rows // PANEL * at.panel
        return rows * at.strides[0]

    def _left_over(self, at: Reference) -> Reference:
        row = self.turns.done
        looked_up = row * at.lookup[0] if at.table >= 0 else 0
        return at._replace(offset=at.offset + self._distance(at, row), lookup_offset=looked_up)

    def _in_turn(self, at: Reference) -> Reference:
        turns = self.turns
        stride = self._distance(at, turns.length)
        table = turns.window(at.table, at.lookup[0] * turns.length // 2) if at.table >= 0 else -1
        offset = at.offset + min(stride, 0) * (turns.count - 1)
        return at._replace(buffer=turns.window(at.buffer, stride), offset=offset, table=table)


def _cut_call(call: Call, buffers: list[Buffer]) -> list[Step]:
    blocks, unit = [*call.inputs, *call.outputs], _WHOLE_TRIPS
    if call.kind == "formula" and math.prod(blocks[-1].shape) > 1:
        blocks = [x._replace(shape=(math.prod(x.shape),)) for x in blocks]
        is_cut = [x.shape != (1,) for x in blocks]
    elif call.name == "matmul" and len(blocks[0].shape) == 2 and not all(call.detail):
        # The rows of a first matrix that is stored transposed are what the product sums over.
        is_cut = [True, call.detail[0], not call.detail[0]]
        unit = _WHOLE_DOT_PRODUCTS if blocks[2].shape[1] == 1 else unit
    else:
        return [call]
    rows, extent = (
        blocks[is_cut.index(True)].shape[0],
        math.prod(blocks[-1].shape) * (not is_cut[-1]),
    )
    # A product with a vector waits on memory, and short turns would break up its stream.
    cost = step_cost(call) / (8 if unit == _WHOLE_DOT_PRODUCTS else 2)
    turns = Turns(buffers, rows, unit, cost, extent)
    if not turns.count:
        return [call]
    own, last, joined = blocks.copy(), blocks.copy(), []
    for k, (buffer, offset, (_, *inner)) in enumerate(blocks):
        if is_cut[k]:
            window = turns.window(buffer, math.prod(inner) * turns.length)
            own[k] = Block(window, offset, (turns.length, *inner))
            last[k] = Block(buffer, offset + math.prod(inner) * turns.done, (turns.left, *inner))
    if extent:
        sums, (buffer, offset, shape) = turns.own_sums(extent), blocks[-1]
        own[-1], last[-1] = (
            Block(sums.in_turn, 0, shape),
            Block(sums.buffer, sums.of_the_rest, shape),
        )
        joined.append(sums.total("store", buffer, offset))
    count = len(call.inputs)
    turn, rest = (call._replace(inputs=x[:count], outputs=x[count:]) for x in (own, last))
    return [turns.repeat(turn), *[rest] * bool(turns.left), *joined]
