"""A loop's steps in a filter, where resampling must not copy every particle's whole past."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.traces.particles.sheet import Array, Sheet, Write, clipped

# NumPy asks for huge pages for an array this large, and they are far cheaper to touch first.
_BLOCK_BYTES = 1 << 23


class _Ancestor:
    """One step, with each particle's place in the step before, or None if that is the same."""

    __slots__ = ("earlier", "parents", "row")

    def __init__(self, row: list[Array], parents: Any, earlier: "_Ancestor | None") -> None:
        self.row, self.parents, self.earlier = row, parents, earlier


class Archive:
    """Large blocks of memory for the steps that a filter has left behind."""

    def __init__(self, bytes_needed: int) -> None:
        self._free = np.empty(0, np.uint8)
        self._needed = bytes_needed
        self.has_room = bytes_needed >= _BLOCK_BYTES // 2

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy in a block, or the array itself if what remains to be kept is small."""
        size = -(-array.nbytes // 64) * 64
        if size > len(self._free):
            if self._needed < _BLOCK_BYTES // 2 or 2 * size > _BLOCK_BYTES:
                return array
            self._free = np.empty(max(min(self._needed, _BLOCK_BYTES), size), np.uint8)
            self._needed -= len(self._free) // size * size
        kept = np.ndarray(array.shape, array.dtype, self._free)
        kept[...], self._free = array, self._free[size:]
        return kept


class Lineage:
    """Has the methods of a Sheet. Old steps stay as they were, behind indices of parents."""

    __slots__ = ("_state", "length")

    def __init__(
        self, recent: list[list[Array]], parents: Any, earlier: _Ancestor | None, length: int
    ) -> None:
        # The last steps in the particles' present order, and the way to those before.
        self._state = recent, parents, earlier
        self.length = length

    @classmethod
    def of(cls, history: "History", width: int) -> "Lineage":
        """The same history as a lineage."""
        if isinstance(history, Lineage):
            return history
        columns = [history.column(number).swapaxes(0, 1).copy() for number in range(width)]
        rows = [[column[t] for column in columns] for t in range(history.length)]
        return cls(rows, None, None, history.length)

    def resampled(self, ancestors: NDArray[np.int32], row: list[Array] | None = None) -> "Lineage":
        """With any new step added, and then each particle replaced by its ancestor.

        Only the new step is copied.
        """
        recent, parents, earlier = self._state
        for kept in recent:
            parents, earlier = None, _Ancestor(kept, parents, earlier)
        parents = ancestors if parents is None else _core.compose_parents(parents, ancestors)
        if row is None:
            return Lineage([], parents, earlier, self.length)
        return Lineage([_core.take_rows(row, ancestors)], parents, earlier, self.length + 1)

    def stow(self, archive: Archive) -> None:
        """Move one step to the archive: the latest that a move of the last step will not read."""
        newer = self._state[2]
        if newer is not None and (step := newer.earlier) is not None and step.parents is not None:
            step.row, step.parents = list(map(archive.keep, step.row)), archive.keep(step.parents)

    def _from(self, step: int) -> tuple[list[list[Array]], Any, _Ancestor | None]:
        """The state with every step from this one on in the present order."""
        while (missing := self.length - step - len((state := self._state)[0])) > 0:
            recent, parents, earlier = state
            rows = []
            # A few steps at a time, so that those already copied are freed on the way.
            for _ in range(missing if missing < 8 else min(missing, 8 + self.length // 32)):
                assert earlier is not None
                row, before, earlier = earlier.row, earlier.parents, earlier.earlier
                rows.append(row if parents is None else _core.take_rows(row, parents))
                if before is not None:
                    parents = _core.compose_parents(before, parents)
            self._state = rows[::-1] + recent, parents, earlier
        return state

    def column(self, number: int) -> Array:
        """All steps, with the particles first."""
        recent, parents, earlier = self._state
        arrays, links = [row[number] for row in reversed(recent)], [None] * len(recent)
        while earlier is not None:
            arrays.append(earlier.row[number])
            links.append(parents)
            parents, earlier = earlier.parents, earlier.earlier
        return _core.lines_of_descent(arrays, links).swapaxes(0, 1)

    def read(self, step: Any) -> list[Array]:
        """Every column at one step."""
        if type(step) is int:
            recent, back = self._state[0], self.length - step
            if 0 < back <= len(recent):
                return recent[-back]
            step = clipped(step, self.length)
            return self._from(step)[0][step - self.length]
        step = clipped(step, self.length)
        recent = self._from(int(step.min()))[0]
        row = [np.empty(column.shape) for column in recent[-1]]
        for t, chosen in _by_step(step):
            for column, source in zip(row, recent[t - self.length], strict=True):
                column[chosen] = source[chosen]
        return row

    def edited(self, writes: Sequence[Write]) -> "Lineage":
        """A history with these writes made, of which the first is to the earliest step."""
        first, length = writes[0][0], self.length
        recent, parents, earlier = self._from(first if type(first) is int else int(first.min()))
        recent = recent.copy()
        for step, column, values in writes:
            for t, chosen in ((step, None),) if type(step) is int else _by_step(step):
                if t < length:
                    row = recent[t - length] = recent[t - length].copy()
                    if chosen is None:
                        row[column] = values
                    else:
                        row[column] = row[column].copy()
                        row[column][chosen] = values[chosen]
        return Lineage(recent, parents, earlier, length)


def _by_step(steps: NDArray[np.intp]) -> list[tuple[int, NDArray[np.intp]]]:
    order = np.argsort(steps, kind="stable")
    distinct, starts = np.unique(steps[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


History = Sheet | Lineage
