"""The records of a program, field for field as cpp/bindings/program.cpp reads them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Array, Shape
from logjoint.graph.plain import address_of, aligned_empty

PANEL = 8
# Larger constants are used where they lie, so that a density need not copy its model's data.
_LARGEST_COPIED = 1 << 14


class Buffer(NamedTuple):
    kind: str  # input, output, window, workspace or constant
    size: int
    data: Array | None = (
        None  # of a constant; if 32-bit integers, a table, two to each unit of size
    )


class Reference(NamedTuple):
    buffer: int
    offset: int
    strides: tuple[int, ...]
    panel: int = 0
    table: int = -1  # a buffer of positions, of which the one at `lookup` is added
    lookup: tuple[int, ...] = ()
    lookup_offset: int = 0


class Sink(NamedTuple):
    kind: str  # store, add or log_product
    value: int
    target: Reference


class Loop(NamedTuple):
    shape: Shape
    sources: list[Reference]
    body: list[tuple[Any, ...]]  # ("literal", number), ("load", source) or (op, *earlier entries)
    sinks: list[Sink]


class Block(NamedTuple):
    buffer: int
    offset: int
    shape: Shape


class Call(NamedTuple):
    inputs: list[Block]
    outputs: list[Block]
    kind: str  # routine, formula or python
    name: str
    detail: Any  # a routine's options, the positions of a formula's partials, or a function


class Window(NamedTuple):
    buffer: int
    base: int
    offset: int
    stride: int


class Repeat(NamedTuple):
    turns: int
    windows: list[Window]
    body: list[Step]
    order: str = "in_turn"  # or "parallel", or "until_settled"


Step = Loop | Call | Repeat
Place = tuple[int, int]  # a buffer, and the offset at which a node lies in row-major order


class Program(NamedTuple):
    buffers: list[Buffer]
    steps: list[Step]


class Memory:
    """The buffers of a program that is being made."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._constants: dict[Any, tuple[int, Array]] = {}

    def new(self, kind: str, size: int, data: Array | None = None) -> int:
        self.buffers.append(Buffer(kind, size, data))
        return len(self.buffers) - 1

    def constant(self, array: Array) -> int:
        """A buffer with the elements of the array in row-major order."""
        if array.size > _LARGEST_COPIED and array.dtype == np.float64 and array.flags.c_contiguous:
            return self._once(array, lambda: array)

        def copy() -> Array:
            made = aligned_empty(array.shape)
            made[...] = array
            return made

        return self._once(array, copy)

    def panels(self, matrix: Array, shape: Shape) -> int:
        """A design matrix for a loop of this shape: each column's rows in runs of PANEL."""

        def pack() -> Array:
            rows = matrix.reshape(*shape, -1)
            whole, rest = divmod(shape[-1], PANEL)
            made = aligned_empty((*shape[:-1], whole + bool(rest), rows.shape[-1], PANEL))
            runs = rows[..., : whole * PANEL, :].reshape(*shape[:-1], whole, PANEL, rows.shape[-1])
            made[..., :whole, :, :] = runs.swapaxes(-1, -2)
            if rest:
                made[..., whole, :, :] = 0
                made[..., whole, :, :rest] = rows[..., whole * PANEL :, :].swapaxes(-1, -2)
            return made

        return self._once(matrix, pack, shape)

    def table(self, index: Array, stride: int, start: int) -> int:
        """A table of the positions start + stride * index."""

        def make() -> Array:
            entries = np.full(index.size + index.size % 2, start, np.int32)
            entries[: index.size] += index.astype(np.int32).ravel() * np.int32(stride)
            return entries

        return self._once(index, make, ("table", stride, start))

    def _once(self, source: Array, make: Any, detail: Any = None) -> int:
        key = (address_of(source), source.shape, source.strides, source.dtype, detail)
        if key not in self._constants:
            data = make()
            # The source is kept so that its address cannot pass to another array.
            self._constants[key] = (self.new("constant", data.nbytes // 8, data), source)
        return self._constants[key][0]
