"""Arrays that are filled cell by cell: they grow, may have holes, and may hold blocks."""

import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.values import indices
from logjoint.values.indices import Index, Shape

MAX_CELLS = 2**31
_PAGED_FROM, _PAGED_BY_NUMPY_FROM = 2**20, 2**25  # bytes

_FLOAT, _INT, _OBJECT = np.dtype(np.float64), np.dtype(np.int64), np.dtype(object)
_DTYPES = {float: _FLOAT, np.float64: _FLOAT, np.int64: _INT}
_NUMBERS = (float, int, np.number, np.bool_)


class ArrayLikeBlock:
    """One value that stands over several cells and cannot be read in part."""

    __slots__ = ("index", "value")

    def __init__(self, value: Any, index: Index = ()) -> None:
        self.value = value
        self.index = index

    def __repr__(self) -> str:
        return f"ArrayLikeBlock({self.value!r})"


def check_size(shape: Shape) -> None:
    """ModelError for an array that is over the limit, before anything tries to make it."""
    if math.prod(shape) > MAX_CELLS:
        raise ModelError(f"an array of shape {shape} is over the limit of {MAX_CELLS:,} cells")


def is_numeric(value: Any) -> bool:
    """Whether a value is a number or an array of numbers."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiub"
    return isinstance(value, _NUMBERS)


class PartialArray:
    """The cells of one variable.

    While every cell holds numbers of one shape they are stored as one dense array, whose trailing
    axes are that shape. Otherwise each cell holds an object, which may be a PartialArray itself.
    """

    __slots__ = ("_data", "_mask", "_shape")

    def __init__(self, ndim: int = 1) -> None:
        self._mask: NDArray[np.bool_] = np.zeros((0,) * ndim, dtype=bool)
        self._data: NDArray[Any] = np.zeros((0,) * ndim)
        self._shape = [0] * ndim

    @classmethod
    def over(cls, data: NDArray[Any], mask: NDArray[np.bool_]) -> "PartialArray":
        """The cells of `data` where `mask` is true. Both arrays are taken over, not copied."""
        array = cls(0)
        array._data, array._mask, array._shape = data, mask, list(mask.shape)
        return array

    @property
    def shape(self) -> Shape:
        """Up to the last cell ever set on each axis."""
        return tuple(self._shape)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """True where a cell is set."""
        return self._mask[tuple(map(slice, self._shape))]

    @property
    def data(self) -> NDArray[Any]:
        """The cells' values; what lies in a hole has no meaning."""
        return self._data[tuple(map(slice, self._shape))]

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are stored as one array of numbers."""
        return self._data.dtype.kind != "O"

    @property
    def size(self) -> int:
        """How many numbers the cells hold, an opaque value counting as one."""
        if self.is_numeric:
            return len(self) * math.prod(self._data.shape[len(self._shape) :])
        return sum(np.size(value) for _, value in self.items())

    def copy(self) -> "PartialArray":
        """An array that shares no storage with this one."""
        data = self.data.copy()
        if not self.is_numeric:
            for position, cell in enumerate(data.flat):
                if type(cell) is PartialArray:
                    data.flat[position] = cell.copy()
        return PartialArray.over(data, self.mask.copy())

    def items(self) -> Iterator[tuple[Index, Any]]:
        """The index and value of each cell or block, in row-major order."""
        mask, seen = self.mask, set()
        cells = zip(map(tuple, np.argwhere(mask).tolist()), self.data[mask], strict=True)
        for index, value in cells:
            if type(value) is PartialArray:
                yield from ((index + inner, cell) for inner, cell in value.items())
            elif type(value) is not ArrayLikeBlock:
                yield index, value
            elif id(value) not in seen:
                seen.add(id(value))
                yield value.index, value.value

    def __len__(self) -> int:
        return (
            int(np.count_nonzero(self._mask)) if self.is_numeric else sum(1 for _ in self.items())
        )

    def __getitem__(self, key: Any) -> Any:
        return self.read(_as_index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.write(_as_index(key), np.asarray(value) if isinstance(value, list) else value)

    def __delitem__(self, key: Any) -> None:
        self.erase(_as_index(key))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if not self.is_numeric or not self.mask.all():
            raise ValueError("a PartialArray with holes or blocks is not an array; read its cells")
        return np.array(self.data, dtype=dtype)

    def __repr__(self) -> str:
        return f"PartialArray(shape={self.shape}, {len(self)} set)"

    def read(self, index: Index) -> Any:
        """The value at an index. KeyError for a hole or a part of a block.

        An index that leaves out axes, and so names no hole itself, gives a PartialArray if there
        are holes or blocks under it.
        """
        cell = self.cell(index)
        if cell is not None and not isinstance(cell, (PartialArray, ArrayLikeBlock)):
            return cell.copy() if isinstance(cell, np.ndarray) and self.is_numeric else cell
        ndim = len(self._shape)
        if not index and self.is_numeric and 0 < len(self) == math.prod(self._shape):
            return self.data.copy()
        index = indices.close_by_extent(index, self.shape + self._data.shape[ndim:])
        head, tail = index[:ndim], index[ndim:]
        if any(end > size for end, size in zip(indices.extent(head), self._shape, strict=False)):
            raise KeyError("it is out of range")
        where = indices.numpy_index(head)
        present = self.mask[where]
        if not present.all() and (len(head) == ndim or not present.any()):
            raise KeyError("it has no value" if present.ndim == 0 else "some cells have no value")
        if not self.is_numeric:
            return self._read_objects(where, present, tail)
        if not present.all():
            return PartialArray.over(self.data[where].copy(), present.copy())
        value = select(self.data, index)
        return value.copy() if isinstance(value, np.ndarray) else value

    def cell(self, index: Index) -> Any:
        """What is stored in the one cell that plain integers name; otherwise None."""
        if self._mask.ndim != len(index) or not indices.is_single(index):
            return None
        try:
            return self._data[index] if self._mask[index] else None
        except IndexError:
            return None

    def _read_objects(self, where: Index, present: Any, tail: Index) -> Any:
        cells = self.data[where]
        values: list[Any] = list(cells[present]) if present.ndim else [cells]
        blocks = {id(value): value for value in values if type(value) is ArrayLikeBlock}
        if blocks:
            sizes = [math.prod(indices.selection_shape(block.index)) for block in blocks.values()]
            if tail or sum(sizes) != sum(type(value) is ArrayLikeBlock for value in values):
                raise KeyError("it is part of a block, which can only be read whole")
            if where and sizes == [present.size]:
                return values[0].value
            if where:
                raise KeyError("it covers several blocks; read them one at a time")
            return self.copy()
        values = [v.read(tail) if type(v) is PartialArray else select(v, tail) for v in values]
        if not present.ndim:
            return values[0]
        part = PartialArray(present.ndim)
        for position, value in zip(np.argwhere(present).tolist(), values, strict=True):
            part.write(tuple(position), value)
        return part.data if part.is_numeric and present.all() else part

    def cover(
        self, index: Index, shape: Shape, batch_shape: Shape
    ) -> tuple[NDArray[Any], NDArray[np.bool_] | None] | None:
        """The numbers that are set within a value of this shape; see `ValueTree.cover`."""
        grids = indices.mesh(indices.spanning(index, shape))
        present = np.ones(shape, dtype=bool)
        data = np.zeros(shape + batch_shape, dtype=self._data.dtype if self.is_numeric else float)
        if self.is_numeric and self._data.ndim == len(grids) + len(batch_shape):
            sizes = self.data.shape[: len(grids)]
            for grid, size in zip(grids, sizes, strict=True):
                present &= grid < size
            present[present.copy()] = self._mask[
                tuple(g[present] for g in grids[: self._mask.ndim])
            ]
            data[present] = self._data[tuple(grid[present] for grid in grids)]
        else:
            for position in np.ndindex(shape):
                try:
                    data[position] = self.read(tuple(int(grid[position]) for grid in grids))
                except (KeyError, TypeError, ValueError):
                    present[position] = False
        return (data, None if present.all() else present) if present.any() else None

    def write(self, index: Index, value: Any, batch_ndim: int = 0) -> None:
        """Set cells, dropping any block that they touch.

        An array is split over the cells; any other value over several cells becomes a block.
        The last `batch_ndim` axes of an array are not cells.
        """
        data, shape = self._data, self._shape
        if len(index) != len(shape) or not indices.is_single(index):
            self._write_region(index, value, batch_ndim)
            return
        if data.dtype is not _DTYPES.get(type(value), _OBJECT) or data.ndim != len(shape):
            self._accept(value, getattr(value, "shape", ()))
        try:
            was_set = self._mask[index]
        except IndexError:
            self._reserve([entry + 1 for entry in index])
        else:
            old: Any = self._data[index] if was_set else None
            if type(old) is ArrayLikeBlock:
                self.erase(old.index)
            for axis, entry in enumerate(index):
                if entry >= shape[axis]:
                    shape[axis] = entry + 1
        self._data[index] = value
        self._mask[index] = True

    def _write_region(self, index: Index, value: Any, batch_ndim: int) -> None:
        numeric = is_numeric(value)
        shape = np.shape(value) if numeric else ()
        shape = shape[: len(shape) - batch_ndim]
        index = indices.close_by_value(index, shape)
        selected = indices.selection_shape(index)
        if numeric and shape and shape[: len(selected)] != selected:
            raise ValueError(f"expected a value of shape {selected}, got shape {shape}")
        if len(index) > len(self._shape) and not self._deepen(len(index), batch_ndim):
            self._write_nested(index, value, batch_ndim)
            return
        if missing := len(self._shape) - len(index):
            self.erase(index)
            if len(shape) - len(selected) < missing:
                self._nest(len(index))
            else:
                index = indices.spanning(index, shape)[: len(self._shape)]
                selected = indices.selection_shape(index)
        if indices.is_single(index):
            self.write(index, value)
            return
        self._accept(value, np.shape(value)[len(selected) if shape else 0 :] if numeric else ())
        self._reserve(list(indices.extent(index)))
        where = indices.numpy_index(index)
        if self.is_numeric:
            self._data[where] = value
        else:
            self.erase(index)
            self._data[where] = _as_objects(value, index, selected if shape else ())
        self._mask[where] = True

    def _write_nested(self, index: Index, value: Any, batch_ndim: int) -> None:
        """Write inside cells, each of which becomes a PartialArray."""
        head, tail = index[: len(self._shape)], index[len(self._shape) :]
        if not indices.is_single(head) and not (is_numeric(value) and np.ndim(value)):
            raise ValueError("a block cannot lie across the insides of several cells")
        grids = indices.mesh(head)
        for position in np.ndindex(indices.selection_shape(head)):
            cell = tuple(int(grid[position]) for grid in grids)
            inner = self._opened(cell, batch_ndim)
            if inner is None:
                inner = PartialArray(len(tail))
            inner.write(tail, value[position] if position else value, batch_ndim)
            self.write(cell, inner)

    def _opened(self, cell: Index, batch_ndim: int = 0) -> "PartialArray | None":
        inside = all(entry < size for entry, size in zip(cell, self._shape, strict=True))
        old: Any = self._data[cell] if inside and self._mask[cell] else None
        if isinstance(old, np.ndarray) and old.ndim > batch_ndim:
            return PartialArray.over(old.copy(), np.ones(old.shape[: old.ndim - batch_ndim], bool))
        return old if type(old) is PartialArray else None

    def erase(self, index: Index) -> None:
        """Make holes of these cells and of any block that they touch."""
        ndim = len(self._shape)
        index = indices.close_by_extent(index, self.shape + self._data.shape[ndim:])
        if len(index) > ndim and not self._deepen(len(index), 0):
            axes = [grid.ravel().tolist() for grid in indices.mesh(index[:ndim])]
            for cell in zip(*axes, strict=True):
                if (inner := self._opened(cell)) is not None:
                    inner.erase(index[ndim:])
                    self.write(cell, inner)
            return
        grids = indices.mesh(index)
        inside = np.ones(indices.selection_shape(index), dtype=bool)
        for grid, size in zip(grids, self._shape, strict=False):
            inside &= grid < size
        where = tuple(grid[inside] for grid in grids)
        if not self.is_numeric:
            cells = self._data[where].flat
            for block in {id(c): c for c in cells if type(c) is ArrayLikeBlock}.values():
                self._mask[indices.numpy_index(block.index)] = False
                self._data[indices.numpy_index(block.index)] = None
            self._data[where] = None
        self._mask[where] = False

    def _accept(self, value: Any, cell_shape: Shape) -> None:
        """Change the storage, if need be, so that it can hold such cells."""
        data = self._data
        if data.dtype.kind == "O":
            return
        numeric, fits = is_numeric(value), data.shape[len(self._shape) :] == cell_shape
        if numeric and data.size == 0:
            self._data = np.zeros(self._mask.shape + cell_shape, dtype=np.result_type(value))
        elif not (numeric and fits):
            self._data = np.empty(self._mask.shape, dtype=object)
            for cell in map(tuple, np.argwhere(self._mask).tolist()):
                self._data[cell] = data[cell]
        elif data.dtype != np.float64:
            self._data = data.astype(
                np.promote_types(data.dtype, np.result_type(value)), copy=False
            )

    def _reserve(self, ends: list[int]) -> None:
        """Make room for these extents, doubling each axis that overflows."""
        shape = list(map(max, ends, self._shape))
        room = self._mask.shape
        if any(map(int.__gt__, shape, room)):
            check_size(tuple(shape))
            grown = tuple(
                max(need, 2 * have) if need > have else have
                for need, have in zip(shape, room, strict=True)
            )
            old = tuple(map(slice, room))
            data, mask = self._data, self._mask
            self._data = _zeros(grown + data.shape[len(room) :], data.dtype)
            self._mask = np.zeros(grown, dtype=bool)
            self._data[old], self._mask[old] = data, mask
        self._shape = shape

    def _deepen(self, ndim: int, batch_ndim: int) -> bool:
        """Count the leading axes of the cells' values as axes of this array, if they have them."""
        if not self.is_numeric or self._data.ndim - batch_ndim < ndim:
            return False
        extra = self._data.shape[len(self._shape) : ndim]
        mask = self._mask.reshape(self._mask.shape + (1,) * len(extra))
        self._mask = np.broadcast_to(mask, self._data.shape[:ndim]).copy()
        self._shape += extra
        return True

    def _nest(self, ndim: int) -> None:
        """Keep only the leading axes, with a PartialArray in each cell for the others."""
        items = list(self.items())
        self._mask, self._shape = np.zeros((0,) * ndim, dtype=bool), [0] * ndim
        self._data = np.empty((0,) * ndim, dtype=object)
        for index, value in items:
            self._write_nested(
                index, value if indices.is_single(index) else ArrayLikeBlock(value), 0
            )


def select(value: Any, index: Index) -> Any:
    """The cells of a whole value. KeyError if it lacks them."""
    if not index:
        return value
    if not isinstance(value, np.ndarray) or value.ndim < len(index):
        raise KeyError("the value has too few axes, or can only be read whole")
    try:
        if indices.is_single(index):
            return value[index]
        index = indices.close_by_extent(index, value.shape)
        if any(map(int.__gt__, indices.extent(index), value.shape)):
            raise IndexError
        return value[indices.numpy_index(index)]
    except IndexError:
        raise KeyError(f"it is out of range for shape {value.shape}") from None


def _zeros(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Large ones are fresh pages, so that a lone cell far along does not pay for those before."""
    size = math.prod(shape) * dtype.itemsize
    if not _PAGED_FROM <= size < _PAGED_BY_NUMPY_FROM or dtype.hasobject:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def _as_index(key: Any) -> Index:
    return tuple(map(indices.as_entry, key if isinstance(key, tuple) else (key,)))


def _as_objects(value: Any, index: Index, shape: Shape) -> NDArray[np.object_]:
    cells = np.empty(shape, dtype=object)
    if not is_numeric(value):
        cells[()] = ArrayLikeBlock(value.value if type(value) is ArrayLikeBlock else value, index)
    else:
        for position in np.ndindex(shape):
            cells[position] = value[position] if position else value
    return cells
