"""A loop's steps for all particles as dense columns, where an edit costs only its own size.

A sheet is immutable. A step is one integer, or an array with one for each particle. Reading a step
that does not exist gives the nearest, and writing past the end does nothing: graphs report those.
"""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from logjoint import _core

Array = NDArray[np.float64]
# A step, a column, and the new values there. Where two name one cell, the later wins.
Write = tuple[Any, int, Array]


class History(Protocol):
    """A Sheet, or in a filter a `_core.Lineage`, which is cheap to resample."""

    length: int

    def column(self, number: int) -> Array: ...
    def read(self, step: Any) -> Sequence[Array]: ...
    def edited(self, writes: Sequence[Write]) -> "History": ...
    def is_whole(self, step: int) -> bool: ...


_THAWING = threading.Lock()
_BAND = 512


def clipped(step: Any, length: int) -> Any:
    """The nearest step that exists."""
    if type(step) is int:
        return 0 if step < 0 else step if step < length else length - 1
    return np.minimum(np.maximum(step, 0), length - 1)


def as_lineage(history: History, width: int) -> Any:
    """The same history in the form that a filter resamples."""
    if type(history) is not Sheet:
        return history
    columns = [_transposed(history.column(number)) for number in range(width)]
    return _core.Lineage([tuple(column[t] for column in columns) for t in range(history.length)])


def _transposed(array: Array) -> Array:
    """A copy with the first two axes swapped, made in bands that stay in the cache."""
    result = np.empty((array.shape[1], len(array), *array.shape[2:]))
    for start in range(0, len(array), _BAND):
        result[:, start : start + _BAND] = array[start : start + _BAND].swapaxes(0, 1)
    return result


class _Buffers:
    """Step-major arrays that several versions of a Sheet take turns to be in."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.lock = threading.Lock()
        self.rows_written = 0

    def read(self, step: Any, column: int) -> Array:
        array = self.columns[column]
        return array[step].copy() if type(step) is int else array[step, np.arange(len(step))]

    def apply(self, writes: Sequence[Write]) -> list[Write]:
        """Make these writes, and return those that undo them."""
        undo = []
        for step, column, values in writes:
            array = self.columns[column]
            undo.append((step, column, self.read(clipped(step, len(array)), column)))
            if type(step) is not int:
                who = np.flatnonzero(step < len(array))
                array[step[who], who] = values[who]
            elif step < len(array):
                array[step] = values
        return undo[::-1]


class Sheet:
    """Dense columns, edited in place. Other versions keep the writes that lead back to them."""

    def __init__(self, columns: Sequence[Array], length: int) -> None:
        self.length = length
        self._width = len(columns)
        # Particle-major and never written, until the first edit moves them into buffers.
        self._frozen: Sequence[Array] | None = columns
        self._buffers: Any = None
        self._route: tuple[list[Write], Sheet] | None = None  # From that version to this one.

    def _occupy(self) -> None:
        """Make the buffers hold this version. The caller has the lock."""
        waiting, version = [], self
        while version._route is not None:
            waiting.append(version)
            version = version._route[1]
        for version in reversed(waiting):
            assert version._route is not None
            writes, holder = version._route
            holder._route, version._route = (self._buffers.apply(writes), version), None

    def is_whole(self, step: int) -> bool:
        """Whether a step has its carries. Only a filter drops them."""
        return True

    def column(self, number: int) -> Array:
        """All steps, with the particles first."""
        if (frozen := self._frozen) is not None:
            return frozen[number]
        with self._buffers.lock:
            self._occupy()
            return _transposed(self._buffers.columns[number])

    def read(self, step: Any) -> list[Array]:
        """Every column at one step."""
        step = clipped(step, self.length)
        if (frozen := self._frozen) is not None:
            return [c[:, step] if type(step) is int else c[np.arange(len(c)), step] for c in frozen]
        with self._buffers.lock:
            self._occupy()
            return [self._buffers.read(step, column) for column in range(self._width)]

    def edited(self, writes: Sequence[Write]) -> "Sheet":
        """A history with these writes made."""
        with _THAWING:
            if self._frozen is not None:
                self._buffers = _Buffers(list(map(_transposed, self._frozen)))
                self._frozen = None
        new = Sheet((), self.length)
        new._frozen, new._width = None, self._width
        with (buffers := self._buffers).lock:
            self._occupy()
            # An old version keeps alive every write since, so those are cut off at a sheet's size.
            buffers.rows_written += len(writes)
            if buffers.rows_written > max(self.length * self._width, 16):
                buffers.rows_written = 0
                new._buffers = _Buffers([column.copy() for column in buffers.columns])
                new._buffers.apply(writes)
            else:
                new._buffers, self._route = buffers, (buffers.apply(writes), new)
        return new
