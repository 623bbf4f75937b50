"""Log weights for every combination of some latent elements' values, in many rows at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node
from logjoint.graph.ops.markov import log_add, possible

# Up to this many combinations are kept as separate arrays, so that all the work on a row fuses
# into one loop, and what does not differ by row is done once.
MOST_SEPARATE = 25
_LEAST_RULED_OUT = 0.1


@dataclass(eq=False, repr=False)
class Table:
    """One vector for each combination, or one matrix with a column for each.

    The first axis of an entry has `length` rows, or one if they are all alike.
    """

    entries: list[Node]
    length: int

    @property
    def is_matrix(self) -> bool:
        return self.entries[0].ndim == 2

    def matrix(self) -> Node:
        """With one row if they are all alike."""
        if self.is_matrix:
            return self.entries[0]
        length = max(entry.size for entry in self.entries)
        return g.stack([g.broadcast_to(entry, (length,)) for entry in self.entries], 1)

    def full(self, entry: Node) -> Node:
        return g.broadcast_to(entry, (self.length, *entry.shape[1:]))

    def mapped(self, change: Callable[[Node], Node], length: int | None = None) -> "Table":
        changed = {entry: change(entry) for entry in dict.fromkeys(self.entries)}
        return Table([changed[x] for x in self.entries], self.length if length is None else length)

    def columns(self, combinations: Array) -> "Table":
        if not self.is_matrix and len(combinations) <= MOST_SEPARATE:
            return Table([self.entries[column] for column in combinations], self.length)
        matrix = self.matrix()
        if len(combinations) <= MOST_SEPARATE:
            cells = np.arange(matrix.size).reshape(matrix.shape)
            return Table([g.pick(matrix, cells[:, column]) for column in combinations], self.length)
        if not np.array_equal(combinations, np.arange(matrix.shape[1])):
            matrix = g.view(matrix, lambda cells: cells[:, combinations])
        return Table([matrix], self.length)

    def rows(self, index: Array) -> "Table":
        def take(entry: Node) -> Node:
            if entry.shape[0] == 1:
                return entry
            return g.pick(entry, index) if entry.ndim == 1 else g.gather(entry, index)

        is_whole = len(index) == self.length and (index == np.arange(self.length)).all()
        return self if is_whole else self.mapped(take, len(index))

    def added_into(self, targets: Array, length: int) -> "Table":
        """`length` rows, with each of these added to the one that its target names."""
        hits = np.bincount(targets, minlength=length)

        def scatter(entry: Node) -> Node:
            if entry.shape[0] > 1 or self.length == 1:
                return g.scatter(entry, targets, length)
            column = hits.reshape(-1, *(1,) * (entry.ndim - 1)).astype(float)
            return g.where(column > 0, entry if hits.max() == 1 else entry * column, 0.0)

        if (hits != hits[0]).any():
            return self.mapped(scatter, length)
        count = int(hits[0])

        def add(entry: Node) -> Node:
            if count == 1:
                return entry
            if entry.shape[0] == 1:
                return entry * float(count)
            return g.reduce_sum(g.reshape(entry, (length, count, *entry.shape[1:])), 1)

        return self.rows(np.argsort(targets, kind="stable")).mapped(add, length)

    def __add__(self, other: "Table") -> "Table":
        pairs = zip(self.entries, other.entries, strict=True)
        return Table([mine + theirs for mine, theirs in pairs], self.length)

    def summed_over_first(self, count: int) -> "Table":
        """The log of the sum over the first latent element, which has `count` values."""
        width = self.entries[0].shape[1] if self.is_matrix else len(self.entries)
        entries = [possible(entry, is_guarded=width > count) for entry in self.entries]
        if not self.is_matrix:
            rest = width // count
            return Table([_log_sum(entries[k::rest]) for k in range(rest)], self.length)
        (matrix,) = entries
        sums = g.logsumexp(g.reshape(matrix, (matrix.shape[0], count, -1)), 1)
        return Table([sums], self.length).columns(np.arange(sums.shape[1]))


def _log_sum(terms: list[Node]) -> Node:
    """Of two terms, a row needs only one if the data rule the other out."""
    total = log_add(terms)
    for term, other in (terms, terms[::-1]) if len(terms) == 2 else ():
        is_out = _ruled_out(term)
        if is_out.size > 1 and is_out.mean() > _LEAST_RULED_OUT:
            total = g.where(is_out, other, total)
    return total


def _ruled_out(log_weight: Node, depth: int = 8) -> Array:
    if log_weight.is_constant:
        return np.asarray(log_weight.attr == -np.inf)
    is_out = np.zeros((), bool)
    for arg in log_weight.args if depth and log_weight.op in ("add", "possible") else ():
        is_out = is_out | _ruled_out(arg, depth - 1)
    return is_out


class Factor(NamedTuple):
    """Row i of the table is over the distinct latent elements `scope[i]`, in row-major order."""

    scope: Array
    counts: tuple[int, ...]
    table: Table

    def rows(self, index: Array) -> "Factor":
        return Factor(self.scope[index], self.counts, self.table.rows(index))


def combinations_of(counts: Sequence[int]) -> Array:
    """The digits of every combination, one latent element a row."""
    return np.indices(counts).reshape(len(counts), prod(counts))


def flat_combinations(digits: Array, counts: Sequence[int]) -> Array:
    return np.array([prod(counts[k + 1 :]) for k in range(len(counts))], np.intp) @ digits


def product_of(
    parts: Sequence[tuple[Factor, Array]], scope: Array, counts: tuple[int, ...]
) -> Table:
    """One table over `scope`, from factors whose rows each lie within the row given for them."""
    digits = combinations_of(counts)
    tables = []
    for factor, targets in parts:
        places = (scope[targets][:, None, :] == factor.scope[:, :, None]).argmax(axis=-1)
        for place, rows in equal_rows(places):
            table = factor.table.rows(rows).added_into(targets[rows], len(scope))
            tables.append(table.columns(flat_combinations(digits[place], factor.counts)))
    if not tables:
        return Table([g.zeros((1,))], len(scope)).columns(np.zeros(prod(counts), np.intp))
    # Those that are the same in every row come first, and are added once.
    tables.sort(key=lambda table: sum(entry.size for entry in table.entries))
    return sum(tables[1:], tables[0])


def equal_rows(keys: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of a matrix, with the numbers of the rows that equal it."""
    if len(keys) and (keys == keys[0]).all():
        yield keys[0], np.arange(len(keys))
    elif len(keys):
        order = np.lexsort(keys.T)
        starts = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)) + 1
        for rows in np.split(order, starts):
            yield keys[rows[0]], rows


def joined(factors: Sequence[Factor]) -> Factor:
    """Factors with the same counts, as one."""
    tables = [factor.table for factor in factors]
    columns = zip(
        *([table.full(entry) for entry in table.entries] for table in tables), strict=True
    )
    scope = np.concatenate([factor.scope for factor in factors])
    table = Table([g.concatenate(pieces) for pieces in columns], len(scope))
    return Factor(scope, factors[0].counts, table)
