"""Orders for a term's rows in which what a group shares is read, and added to, once for many."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Shape
from logjoint.graph.passes.row_terms import Partition, partition, ranks_in_runs
from logjoint.graph.passes.terms.designs import COLUMNS_PER_GATHER, is_tiny_table

_RUNS_IN_BLOCK = 256
_RUN_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_SHORTEST_ALONG_LANES, _LONGEST_NATURAL_AXIS = 32, 1 << 16
# In cycles for a row: a gather with its scatter, and a share in a run's.
GATHER, _IN_RUN, _LEAST_IN_RUNS = 3.5, 0.3, 1.2
_RUN_ALONG_LANES = 12  # to start it, and to add its lanes up
_FOR_RUNS = 300  # once, for the loops that pick for the runs and add their adjoints up

Picks = list[tuple[Array, float]]  # each index, and what a row pays for it outside a run


class Layout(NamedTuple):
    rows: Array  # the row at each place
    is_real: Array  # or it only fills a gap
    # Groupings that are the same along some axis, each with a row of the group at each place.
    steady: list[tuple[Partition, Array]]

    def rows_for(self, column: Array) -> Array:
        """With a length of one along an axis where the column is steady."""
        for groups, rows in self.steady:
            if groups.decides(column):
                return rows
        for axis in range(self.rows.ndim):
            first, last = (self.rows.take([k], axis) for k in (0, -1))
            if (column[first] == column[last]).all() and (column[self.rows] == column[first]).all():
                return first
        return self.rows


def best_layout(
    indices: list[Array], work: float, saved_in_grid: float, may_invent_rows: bool
) -> Layout | None:
    """`work` is a row's cycles besides gathers. An invented row pairs groups that no row does."""
    count = len(indices[0])
    distinct = {(x.ctypes.data, x.strides): x for x in indices}.values()
    groupings = [groups for x in distinct if (groups := partition([x], count, count / 2))]
    picks = [(x, _cost_of_pick(x)) for x in indices]
    least, runs = 0.9 * count * _cost_of_row(work, picks, []), None
    has_few_cells = len(groupings) > 1 and math.prod(len(x.first) for x in groupings) < count
    joint = partition([x.group for x in groupings], count, count / 4) if has_few_cells else None
    for groups in [*groupings, joint] if joint else groupings:
        for cost, length in _costs_in_runs(groups, picks, work):
            if cost < least:
                least, runs = cost, (groups, length)
    if (shape := table_shape(indices)) and _cost_of_table(shape, indices, work) < least:
        return as_they_come(shape)
    if crossed := _crossed(groupings):
        grid = _grid(*crossed, least / _cost_of_row(work - saved_in_grid, picks, crossed))
        if grid and (may_invent_rows or grid.is_real.all()):
            return grid
    return runs and _in_runs(*runs)


def are_best_as_designs(indices: list[Array]) -> bool:
    """Whether the tables are so small, and the rows so few, that no layout could gain."""
    return len(indices[0]) * (sum(map(_cost_of_pick, indices)) - _LEAST_IN_RUNS) < 2 * _FOR_RUNS


def natural_shape(indices: list[Array]) -> Shape | None:
    """That of an array of which the rows are the cells, if each index steps evenly along it."""
    shape: Shape = ()
    while (count := len(indices[0])) > 1:
        steps = (np.diff(x[:_LONGEST_NATURAL_AXIS]) for x in indices)
        length = min(int(np.argmax(np.append(x != x[0], True))) + 1 for x in steps)
        if count % length:
            return None
        tables = [x.reshape(-1, length) for x in indices]
        if not all((x - x[:, :1] == x[0] - x[0, 0]).all() for x in tables):
            return None
        shape, indices = (length, *shape), [x[:, 0] for x in tables]
    return shape


def _cost_of_pick(index: Array) -> float:
    levels = int(np.count_nonzero(np.bincount(index)))
    return GATHER * levels / COLUMNS_PER_GATHER if is_tiny_table(levels, len(index)) else GATHER


def _cost_of_row(work: float, picks: Picks, steady: Sequence[Partition]) -> float:
    return work + sum(_IN_RUN if any(by.decides(x) for by in steady) else own for x, own in picks)


def _costs_in_runs(groups: Partition, picks: Picks, work: float) -> Iterator[tuple[float, int]]:
    steady = sum(groups.decides(x) for x, _ in picks)
    by_row, sizes = _cost_of_row(work, picks, [groups]), np.bincount(groups.group)
    for length in _RUN_LENGTHS:
        runs = int((-(-sizes // length)).sum())
        # Lanes run across the runs and leave a short last register, or along a long run.
        across = (runs + 8) * (length * by_row + GATHER * steady)
        along = runs * (length * by_row + GATHER * steady + _RUN_ALONG_LANES)
        yield (
            _FOR_RUNS + (min(across, along) if length >= _SHORTEST_ALONG_LANES else across),
            length,
        )


def table_shape(indices: list[Array]) -> Shape | None:
    """Subjects by occasions, if balanced data in long form are sorted so."""
    count, length = len(indices[0]), min(map(_row_length, indices))
    if length < 2 or count % length or count < 2 * length:
        return None
    tables = (x.reshape(-1, length) for x in indices)
    is_steady = all((x == x[:, :1]).all() or (x == x[0]).all() for x in tables)
    return (count // length, length) if is_steady else None


def as_they_come(shape: Shape) -> Layout:
    return Layout(np.arange(math.prod(shape)).reshape(shape), np.ones(shape, bool), [])


def _cost_of_table(shape: Shape, indices: list[Array], work: float) -> float:
    occasions, (short, long) = shape[1], sorted(shape)
    lines = (x[::occasions] if x[0] == x[1] else x[:occasions] for x in indices)
    picks = sum(len(line) for line in lines if (np.diff(line) != 1).any())
    return short * (long + 8) * (work + _IN_RUN * len(indices)) + GATHER * picks


def _row_length(index: Array) -> int:
    """The period of an index that changes at once, or else the longest that divides its runs."""
    if index[0] != index[1]:
        return int(np.argmax(index[1:] == index[0])) + 1
    return int(np.gcd.reduce(np.flatnonzero(index[1:] != index[:-1]) + 1, initial=len(index)))


def _in_runs(groups: Partition, length: int) -> Layout:
    """As (run length, runs), each run within one group."""
    sizes = np.bincount(groups.group)
    run_counts = -(-sizes // length)
    owner: Array = np.repeat(np.arange(len(sizes)), run_counts)
    rank = ranks_in_runs(run_counts)
    # Runs of one group are kept apart, so that no addition to its adjoint waits for the last.
    order = np.argsort(rank, kind="stable")
    owner, rank = owner[order], rank[order]
    if len(order) > 4 * _RUNS_IN_BLOCK:
        # In blocks, whose groups' parameters stay in the cache and which threads can share.
        blocks = 8 * -(-len(order) // (8 * _RUNS_IN_BLOCK))
        spare = -len(order) % (4 * blocks)
        owner = np.append(owner, owner[:spare]).reshape(blocks, 1, -1)
        rank = np.append(rank, run_counts[owner.ravel()[:spare]]).reshape(owner.shape)
    within = rank * length + np.arange(length)[:, None]
    starts = (np.cumsum(sizes) - sizes)[owner]
    by_group = np.argsort(groups.group, kind="stable")
    rows = by_group[starts + np.minimum(within, sizes[owner] - 1)]
    return Layout(rows, within < sizes[owner], [(groups, rows[..., :1, :])])


def _crossed(groupings: list[Partition]) -> tuple[Partition, Partition] | None:
    """The finest grouping, after the finest that it does not decide."""
    finest_first = sorted(groupings, key=lambda groups: -len(groups.first))
    for groups in finest_first[1:]:
        if not finest_first[0].decides(groups.group):
            return groups, finest_first[0]
    return None


def _grid(down: Partition, across: Partition, most_places: float) -> Layout | None:
    """As (repeats, one grouping, the other): data in long form, such as people by questions."""
    shape = (len(down.first), len(across.first))
    # A short row of the grid costs as much as a few more places.
    most_repeats = most_places / (shape[0] * (shape[1] + 8))
    if most_repeats < 1:
        return None
    cell = down.group * shape[1] + across.group
    sizes = np.bincount(cell, minlength=math.prod(shape))
    if sizes.max() > most_repeats:
        return None
    repeat, starts = np.arange(sizes.max())[:, None], np.cumsum(sizes) - sizes
    places = np.minimum(starts + np.minimum(repeat, sizes - 1), len(cell) - 1)
    rows = np.argsort(cell, kind="stable")[places].reshape(-1, *shape)
    rows = rows if len(rows) > 1 else rows[0]
    steady = [(across, across.first), (down, down.first[:, None])]
    return Layout(rows, (repeat < sizes).reshape(rows.shape), steady)
