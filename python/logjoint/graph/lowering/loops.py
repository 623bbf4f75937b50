"""One fused loop: its instructions, the order of its axes, and the layout of its constants."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logjoint.graph.lowering.explain import simple_ops_in
from logjoint.graph.lowering.program import PANEL, Loop, Memory, Reference, Sink
from logjoint.graph.node import Array, Shape
from logjoint.graph.plain import repeated
from logjoint.graph.strides import merged_axes, row_major

_LANES = 4
_COMMUTING = ("add", "mul")
# In simple operations on a register: a move that is not contiguous, and starting a row of a loop.
_SCATTERED_MOVE, _ROW_START = 10, 6


class Index(NamedTuple):
    """Row numbers, broadcast to the loop's shape, and the distance between rows."""

    rows: Array
    stride: int
    row_count: int


class Access(NamedTuple):
    """What a loop reads or writes, with its strides in the order of the graph's axes."""

    buffer: int = -1
    offset: int = 0
    strides: tuple[int, ...] = ()
    by_row: Index | None = None
    constant: Array | None = None  # instead of a buffer; broadcast to the loop's shape
    column: int = -1  # if the constant is a design matrix, with an extra last axis


@dataclass(eq=False, repr=False)
class Output:
    """A value of a loop, and where it goes."""

    kind: str  # a sink's kind, or "sum" for one that starts from zero
    value: int
    target: Access


@dataclass(eq=False, repr=False)
class LoopDraft:
    """A loop to which later ones may still add outputs."""

    shape: Shape
    sources: list[Access] = field(default_factory=list)
    body: list[tuple[Any, ...]] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    order: tuple[int, ...] = ()  # of the axes; lanes run along the last
    to_clear: list[tuple[int, int, int]] = field(default_factory=list)  # buffer, offset, size
    _known: dict[Any, int] = field(default_factory=dict)

    def compute(self, *instruction: Any) -> int:
        known = self._known.setdefault(instruction, len(self.body))
        if known == len(self.body):
            self.body.append(instruction)
            if instruction[0] in _COMMUTING:
                self._known[instruction[0], instruction[2], instruction[1]] = known
        return known

    def literal(self, number: float) -> int:
        # The sign tells 0 from -0.
        return self.compute("literal", number, math.copysign(1, number))

    def load(self, access: Access, key: Any = None) -> int:
        """`key` names an access that holds arrays, which cannot be compared."""
        known = self._known.setdefault(key or access, len(self.body))
        if known == len(self.body):
            self.body.append(("load", len(self.sources)))
            self.sources.append(access)
        return known

    def choose_order(self) -> None:
        """Puts last the axis along which lanes cost least."""
        axes = range(len(self.shape))
        lanes = min(reversed(axes), key=self._cost_with_lanes_along) if len(axes) > 1 else 0
        self.order = (*(axis for axis in axes if axis != lanes), lanes)[: len(axes)]

    def own_strides(self) -> tuple[int, ...]:
        """The layout that this loop writes and reads fastest."""
        strides = row_major(tuple(self.shape[axis] for axis in self.order)).strides
        return tuple(strides[self.order.index(axis)] for axis in range(len(self.shape)))

    def _cost_with_lanes_along(self, axis: int) -> float:
        work = sum(map(simple_ops_in, self.body))
        per_row, length = _ROW_START, self.shape[axis]
        for access in (*self.sources, *(output.target for output in self.outputs)):
            if access.constant is None:
                indexed = access.by_row is not None and access.by_row.rows.strides[axis] != 0
                work += _SCATTERED_MOVE * (indexed or access.strides[axis] not in (0, 1))
        for output in self.outputs:
            strides = output.target.strides
            per_row += _SCATTERED_MOVE * (strides[axis] == 0 and any(strides))
        if axis == len(self.shape) - 1:
            given = [x.strides for x in self.sources if x.constant is None]
            given += [output.target.strides for output in self.outputs]
            length = merged_axes(self.shape, given)[-1][0]
        return (-(-length // _LANES) * work + per_row) / length

    def finish(self, memory: Memory) -> list[Loop]:
        """The loop, after those that clear what it adds to."""
        accesses = [*self.sources, *[output.target for output in self.outputs]]
        # Most accesses hold no array, and those have few distinct strides among them.
        plain = {x.strides: x for x in accesses if not _holds_array(x)}
        laid_out = {
            id(x): self._lay_out(x) for x in (*plain.values(), *filter(_holds_array, accesses))
        }
        ordered = tuple([self.shape[axis] for axis in self.order])
        axes = merged_axes(ordered, [x for each in laid_out.values() for x in each[:2] if x])
        shape = tuple([length for length, _ in axes]) or (1,)

        def merged(strides: Any) -> tuple[int, ...]:
            return tuple([strides[axis] for _, axis in axes]) or (0,)

        def reference(access: Access) -> Reference:
            if not _holds_array(access):
                return Reference(access.buffer, access.offset, plain_strides[access.strides])
            strides, lookup, array = laid_out[id(access)]
            assert array is not None
            if access.column >= 0:
                return _panel_reference(memory, array, access.column, shape)
            if access.by_row is None:
                return Reference(memory.constant(array), 0, merged(strides))
            start = max(0, -access.by_row.stride * (access.by_row.row_count - 1))
            table = memory.table(array, access.by_row.stride, start)
            offset = access.offset - start
            return Reference(access.buffer, offset, merged(strides), 0, table, merged(lookup))

        plain_strides = {given: merged(laid_out[id(x)][0]) for given, x in plain.items()}
        references = list(map(reference, accesses))
        sinks = []
        for output, target in zip(self.outputs, references[len(self.sources) :], strict=True):
            kind = output.kind
            if kind == "sum":
                varies = [stride != 0 for stride in target.strides]
                kind = "store" if varies == sorted(varies, reverse=True) else "add"
                if kind == "add":
                    size = math.prod(n for n, kept in zip(shape, varies, strict=True) if kept)
                    self.to_clear.append((target.buffer, target.offset, size))
            sinks.append(Sink(kind, output.value, target))
        return [
            *clearing(self.to_clear),
            Loop(shape, references[: len(self.sources)], self.body, sinks),
        ]

    def _lay_out(self, access: Access) -> tuple[Any, Any, Array | None]:
        """In the loop's order: the strides, those of the index, and the constant or index."""
        strides = [access.strides[axis] for axis in self.order] if access.constant is None else ()
        array = access.constant if access.by_row is None else access.by_row.rows
        if array is None:
            return strides, (), None
        if access.column >= 0:
            array = array.transpose(*self.order, len(self.order))
            return row_major(array.shape[:-1]).strides, (), array
        array = array.transpose(self.order)
        array = array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
        own = row_major(array.shape).strides
        return (own, (), array) if access.by_row is None else (strides, own, array)


def _holds_array(access: Access) -> bool:
    return access.constant is not None or access.by_row is not None


def _panel_reference(memory: Memory, matrix: Array, column: int, shape: Shape) -> Reference:
    panel = matrix.shape[-1] * PANEL
    row_length = -(-shape[-1] // PANEL) * panel
    strides = (*(stride * row_length for stride in row_major(shape[:-1]).strides), 1)
    return Reference(memory.panels(matrix, shape), column * PANEL, strides, panel)


def clearing(blocks: list[tuple[int, int, int]]) -> list[Loop]:
    """Loops that set each block (buffer, offset, size) to zero."""
    by_size: dict[int, list[Sink]] = {}
    for buffer, offset, size in blocks:
        target = Reference(buffer, offset, (int(size > 1),))
        by_size.setdefault(size, []).append(Sink("store", 0, target))
    return [Loop((size,), [], [("literal", 0.0)], sinks) for size, sinks in by_size.items()]


def spread_over(array: Array, shape: Shape, loop_shape: Shape) -> Array:
    """An array broadcast to `shape`, without the axes of length one."""
    return (array if array.shape == shape else repeated(array, shape)).reshape(loop_shape)
