"""Expressions whose indices have been worked out, for all the rows of a statement at once.

A term's `shape` is that of its value for one row. An array that differs between rows has one more
axis in front; one that does not is kept once, and broadcasts.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.source import Position
from logjoint.bugs.translation.variables import FIXED, Indices, Store, Variable
from logjoint.graph import build as g
from logjoint.graph.tracing import Traced, as_node, symbol


class Grid(NamedTuple):
    """All the rows, along the axes of nested loops."""

    shape: tuple[int, ...]


# Which rows to take. A single int drops the row axis.
Rows = int | slice | Indices
ALL = slice(None)


def select(array: Any, rank: int, rows: Rows | Grid) -> Any:
    """Those rows of an array whose values have `rank` axes, if it differs between rows.

    In a grid, an axis along which it does not differ has length 1.
    """
    if array.ndim <= rank:
        return array
    if type(rows) is not Grid:
        return array[rows]
    array = array.reshape(rows.shape + array.shape[1:])
    for axis in range(len(rows.shape)):
        first = array[(ALL,) * axis + (slice(1),)]
        array = first if (array == first).all() else array
    return array


def _largest(statuses: Any, rank: int) -> Any:
    return statuses.max(axis=tuple(range(-rank, 0))) if rank else statuses


@dataclass(frozen=True, eq=False)
class Constant:
    values: NDArray[np.float64]
    shape: tuple[int, ...] = ()

    def evaluate(self, rows: Rows | Grid, store: Store) -> Any:
        return select(self.values, len(self.shape), rows)

    def status(self, rows: Rows = ALL) -> Any:
        return np.int8(FIXED)


@dataclass(frozen=True, eq=False)
class Read:
    variable: Variable
    cells: Indices
    shape: tuple[int, ...]
    position: Position

    def cells_of(self, rows: Rows | Grid) -> Indices:
        return select(self.cells, len(self.shape), rows)

    def evaluate(self, rows: Rows | Grid, store: Store) -> Any:
        if self.cells.ndim == len(self.shape):
            return store.read_once(self, self.variable, self.cells)
        cells = self.cells_of(rows)
        if self.shape and cells.ndim > len(self.shape) and store.is_traced(self.variable):
            # Rows that repeat are gathered whole, so that work on them is done once for each.
            each = cells.reshape(-1, *self.shape)
            starts = each.reshape(len(each), -1)[:, 0]
            _, firsts, places = np.unique(starts, return_index=True, return_inverse=True)
            if len(firsts) < len(each) and np.array_equal(each[firsts][places], each):
                places = places.reshape(cells.shape[: -len(self.shape)])
                return store.read(self.variable, each[firsts])[places]
        return store.read(self.variable, cells)

    def status(self, rows: Rows = ALL) -> Any:
        return _largest(self.variable.status[self.cells_of(rows)], len(self.shape))


@dataclass(frozen=True, eq=False)
class Lookup:
    """A read whose index is not fixed.

    `table[entry, choice]` are the cells to read. Rows that choose among the same cells share an
    entry, and `choice` counts from 0, with NaN for an index out of range.
    """

    variable: Variable
    table: Indices
    entries: Indices
    choice: "Term"
    shape: tuple[int, ...]
    position: Position

    def _entries(self, rows: Rows | Grid) -> tuple[Indices, Any]:
        entries = select(self.entries, 0, rows)
        if len(self.table) == 1:
            return self.table, 0
        used, renumbered = np.unique(entries, return_inverse=True)
        return self.table[used], renumbered.reshape(entries.shape)

    def evaluate(self, rows: Rows | Grid, store: Store) -> Any:
        table, entries = self._entries(rows)
        choice = self.choice.evaluate(rows, store)
        if len(table) > 1:
            choice = choice + entries * float(table.shape[1])
        table = table.reshape(-1, *table.shape[2:])
        if isinstance(choice, Traced) or np.isnan(choice).any():
            is_shared = len(self.table) == 1
            read = partial(store.read_once, self) if is_shared else store.read
            node = g.gather(as_node(read(self.variable, table)), as_node(choice))
            return node.value if node.is_constant else symbol(node)
        return store.read(self.variable, table[choice.astype(np.intp)])

    def status(self, rows: Rows = ALL) -> Any:
        table, entries = self._entries(rows)
        statuses = np.where(self.variable.defined(table), self.variable.status[table], FIXED)
        return np.maximum(_largest(statuses, table.ndim - 1)[entries], self.choice.status(rows))


@dataclass(frozen=True, eq=False)
class Apply:
    """`function` works on the last axes of its arguments, concrete or traced."""

    function: Callable[..., Any]
    arguments: "tuple[Term, ...]"
    shape: tuple[int, ...]

    def evaluate(self, rows: Rows | Grid, store: Store) -> Any:
        value = self.function(*[argument.evaluate(rows, store) for argument in self.arguments])
        return value if isinstance(value, Traced) else np.asarray(value, float)

    def status(self, rows: Rows = ALL) -> Any:
        status = np.int8(FIXED)
        for argument in self.arguments:
            status = np.maximum(status, argument.status(rows))
        return status


Term = Constant | Read | Lookup | Apply


def applied(function: Callable[..., Any], *arguments: Term, shape: tuple[int, ...] = ()) -> Term:
    term = Apply(function, arguments, shape)
    if all(isinstance(argument, Constant) for argument in arguments):
        return Constant(known_value(term), shape)
    return term


def known_value(term: Term, rows: Rows = ALL) -> Any:
    """From the data alone; it means nothing in the rows whose status is UNKNOWN."""
    with np.errstate(all="ignore"):
        return term.evaluate(rows, Store())


def reshaped(term: Term, shape: tuple[int, ...]) -> Term:
    """The same elements, row-major, in another shape."""
    if term.shape == shape:
        return term
    rank = len(term.shape)

    def reshape(value: Any) -> Any:
        return value.reshape(value.shape[: value.ndim - rank] + shape)

    if isinstance(term, Read):
        return Read(term.variable, reshape(term.cells), shape, term.position)
    return applied(reshape, term, shape=shape)


def with_rank(term: Term, rank: int) -> Term | None:
    """As a scalar, vector or matrix, if adding or dropping axes of length 1 makes it one."""
    if len(term.shape) == rank:
        return term
    size = math.prod(term.shape)
    if size == 1 or (rank == 1 and size in term.shape):
        return reshaped(term, (size,) * rank)
    return reshaped(term, squeezed(term.shape)) if len(squeezed(term.shape)) == rank else None


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def reads(*terms: Term | None) -> Iterator[Read | Lookup]:
    pending = list(terms)
    while pending:
        term = pending.pop()
        if isinstance(term, Apply):
            pending.extend(term.arguments)
        elif isinstance(term, Read | Lookup):
            yield term
            if isinstance(term, Lookup):
                pending.append(term.choice)
