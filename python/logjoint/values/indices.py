"""The entries of an address's index, and the cells that they cover.

An entry is an `int`, a `range`, an `OpenRange`, `Cells` or a `RunTimeIndex`. All are hashable.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = tuple[Any, ...]
Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class OpenRange:
    """A slice with no end, such as `2:`. The array that it meets supplies the end."""

    start: int
    step: int


class Cells:
    """An array of positions. Several in one index are paired element by element, as in NumPy."""

    __slots__ = ("_hash", "positions")

    def __init__(self, positions: NDArray[np.intp]) -> None:
        self.positions = positions
        self._hash = hash(positions.tobytes())

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cells) and np.array_equal(self.positions, other.positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.positions,)


class RunTimeIndex:
    """A traced integer: which cell it names is known only when the program runs.

    In a recorded site, `value` is instead a number that tells it from others of the same name.
    """

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(self._identity())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunTimeIndex) and self._identity() == other._identity()

    def _identity(self) -> Any:
        return getattr(self.value, "node", self.value)


def as_entry(part: Any) -> Any:
    """The index entry for an integer, slice, range, integer array or traced integer."""
    if isinstance(part, OpenRange | Cells | RunTimeIndex):
        return part
    if isinstance(part, slice | range):
        start = 0 if part.start is None else _position(part.start)
        step = 1 if part.step is None else _position(part.step)
        if step == 0:
            raise ValueError("a slice's step must be at least 1")
        stop = part.stop
        return OpenRange(start, step) if stop is None else range(start, _position(stop), step)
    if hasattr(part, "node"):
        if part.shape != ():
            raise ValueError(f"a traced index must be one integer, got shape {part.shape}")
        return _position(part.known()) if part.node.is_constant else RunTimeIndex(part)
    if isinstance(part, list) or np.ndim(part) > 0:
        positions = np.asarray(part)
        if positions.size and positions.dtype.kind not in "iu":
            raise ValueError(f"an index array must hold integers, got {positions.dtype}")
        if positions.size:
            _position(positions.min())
            _position(positions.max())
        return Cells(positions.astype(np.intp))
    return _position(part)


def _position(number: Any) -> int:
    if not isinstance(number, int | float | np.number | np.bool_ | np.ndarray):
        raise ValueError(f"expected a name, an integer or a slice, got {number!r}")
    if not 0 <= number < 2**53 or number != int(number):
        raise ValueError(f"an index must be a whole number, not below the first, got {number}")
    return int(number)


def is_single(index: Index) -> bool:
    """Whether the index is plain integers, and so names one cell."""
    for entry in index:  # noqa: SIM110  # A loop takes a third of the time of all().
        if type(entry) is not int:
            return False
    return True


def selection_shape(index: Index) -> Shape:
    """The shape of what an index selects. `Cells` put their axes where the first one stands."""
    shape: list[int] = []
    paired = False
    for entry in index:
        if type(entry) is range:
            shape.append(len(entry))
        elif type(entry) is Cells and not paired:
            paired = True
            arrays = {other.positions.shape for other in index if type(other) is Cells}
            shape.extend(np.broadcast_shapes(*arrays) if len(arrays) > 1 else entry.positions.shape)
    return tuple(shape)


def close_by_extent(index: Index, extent: Shape) -> Index:
    """The index with each open slice ending where an array of this extent does."""
    return tuple(
        range(entry.start, extent[axis], entry.step)
        if type(entry) is OpenRange and axis < len(extent)
        else entry
        for axis, entry in enumerate(index)
    )


def close_by_value(index: Index, shape: Shape) -> Index:
    """The index with each open slice as long as its axis in a value of this shape."""
    closed: Index = ()
    for entry in index:
        if type(entry) is OpenRange:
            axis = len(selection_shape(closed))
            if axis >= len(shape):
                raise ValueError("a slice with no end needs an array value to give its length")
            entry = range(entry.start, entry.start + shape[axis] * entry.step, entry.step)
        closed += (entry,)
    return closed


def extent(index: Index) -> Shape:
    """The shape of the smallest array that has all the index's cells."""
    return tuple(_end(entry) for entry in index)


def _end(entry: Any) -> int:
    if type(entry) is int:
        return entry + 1
    if type(entry) is range:
        return entry[-1] + 1 if entry else 0
    if type(entry) is Cells:
        return int(entry.positions.max(initial=-1)) + 1
    raise KeyError("the index is open or traced")


def mesh(index: Index) -> list[NDArray[np.intp]]:
    """For each axis of the array, the position of every selected cell, in the selection's shape."""
    shape = selection_shape(index)
    paired_ndim = len(shape) - sum(type(entry) is range for entry in index)
    grids, axis, paired_end = [], 0, None
    for entry in index:
        if type(entry) is range:
            axis += 1
            grid, end = np.arange(entry.start, entry.stop, entry.step), axis
        elif type(entry) is Cells:
            if paired_end is None:
                paired_end = axis = axis + paired_ndim
            grid, end = entry.positions, paired_end
        else:
            grid, end = np.array(entry), axis
        grid = grid.reshape(grid.shape + (1,) * (len(shape) - end))
        grids.append(grid if grid.shape == shape else np.broadcast_to(grid, shape))
    return grids


def numpy_index(index: Index) -> Index:
    """What to hand NumPy to select these cells, with the axes of `selection_shape`."""
    if any(type(entry) is Cells for entry in index):
        return tuple(mesh(index))
    return tuple(slice(e.start, e.stop, e.step) if type(e) is range else e for e in index)


def spanning(index: Index, shape: Shape) -> Index:
    """The index extended over the trailing axes of a value of this shape."""
    if not shape:
        return index
    return index + tuple(range(length) for length in shape[len(selection_shape(index)) :])


def at(index: Index, position: Shape) -> Index:
    """The index narrowed to one position on the leading axes of the value that it selects."""
    paired_shape = selection_shape(tuple(entry for entry in index if type(entry) is Cells))
    rest, paired = position, None
    narrowed: list[Any] = []
    for entry in index:
        if type(entry) is range and rest:
            entry, rest = entry[rest[0]], rest[1:]
        elif type(entry) is Cells:
            if paired is None:
                paired, rest = rest[: len(paired_shape)], rest[len(paired_shape) :]
            entry = as_entry(np.broadcast_to(entry.positions, paired_shape)[paired])
        narrowed.append(entry)
    return (*narrowed, *rest)


def restricted(index: Index, mask: NDArray[np.bool_]) -> Index:
    """The index of the cells where a mask over the selection's leading axes is true."""
    count = len(index)
    while len(selection_shape(index[:count])) > mask.ndim:
        count -= 1
    head = index[:count]
    grids = iter(mesh(tuple([entry for entry in head if type(entry) is not int])))
    return (*[e if type(e) is int else Cells(next(grids)[mask]) for e in head], *index[count:])


def lies_under(index: Index, top: Index) -> NDArray[np.bool_]:
    """For each cell that `index` selects, whether `top`, which is no longer, selects it too."""
    grids = mesh(index)
    inside = np.ones(selection_shape(index), dtype=bool)
    paired = [axis for axis, entry in enumerate(top) if type(entry) is Cells]
    for grid, entry in zip(grids, top, strict=False):
        if type(entry) is int:
            inside &= grid == entry
        elif type(entry) is not Cells:
            stop = getattr(entry, "stop", np.inf)
            inside &= (
                (grid >= entry.start) & (grid < stop) & ((grid - entry.start) % entry.step == 0)
            )
    if paired and inside.size:
        sizes = [max(_end(top[axis]), int(grids[axis].max()) + 1) for axis in paired]
        wanted = np.ravel_multi_index([top[axis].positions for axis in paired], sizes)
        inside &= np.isin(np.ravel_multi_index([grids[axis] for axis in paired], sizes), wanted)
    return inside


def cells_under(index: Index, shape: Shape, top: Index) -> NDArray[np.bool_]:
    """For each element of a value of this shape at `index`, whether it is at or under `top`."""
    spanned = spanning(index, shape)
    if not top or len(top) > len(spanned):
        return np.full(shape, not top)
    return lies_under(spanned, top)
