"""Residuals that have the same sum of squares as many rows of columns, from triangular factors.

The factors come from orthogonal reductions of the data, so nothing cancels near the mode.
"""

from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, constant
from logjoint.graph.ops.movement import reshape, stack
from logjoint.graph.ops.products import design
from logjoint.graph.passes.row_terms import Partition

MOST_SPELT_STEPS = 12
_FEWEST_STACKED = 4
_ROWS_AT_ONCE = 1 << 14


class Columns(NamedTuple):
    """Columns of data, and the scalar or vector that they multiply."""

    data: Array
    weights: Array  # a factor for each row
    parameters: Node | None

    def rows(self, start: int, stop: int) -> Array:
        return self.data[start:stop] * self.weights[start:stop, None]


def reduced_rows(
    own: list[Columns], shared: list[Columns], groups: Partition, steps: int
) -> list[Node]:
    """The first `steps` columns have a factor for each group, as those of its `own` must."""
    joined = _joined_where_equal(own)
    steps -= len(own) - len(joined)
    if not steps:
        return [_combination(_triangle(shared), shared)]
    by_group = _by_group if steps <= MOST_SPELT_STEPS else _by_wide_group
    return by_group(joined, shared, groups, steps)


def _joined_where_equal(columns: list[Columns]) -> list[Columns]:
    """Effects that are simply added, as of rows and columns, are one effect of their cell."""
    joined: list[Columns] = []
    for column in columns:
        for k, other in enumerate(joined):
            if np.array_equal(column.weights, other.weights):
                assert other.parameters and column.parameters
                joined[k] = other._replace(parameters=other.parameters + column.parameters)
                break
        else:
            joined.append(column)
    return joined


def _combination(factor: Array, columns: list[Columns]) -> Node:
    """factor @ parameters, where the factor has a column for each of the data's."""
    total, start, scalars = constant(0.0), 0, []
    for each in columns[::-1]:
        width = each.data.shape[1]
        start -= width
        block = factor[..., start:][..., :width]
        if each.parameters is None:
            total = total + constant(block[..., 0])
        elif width > 1:
            total = total + design(constant(np.ascontiguousarray(block)), each.parameters)
        elif block.any() or block.size == 1:
            if each.parameters.size == 1:
                scalars.append((each.parameters, block[..., 0]))
            else:
                total = total + each.parameters * constant(block[..., 0])
    if len(scalars) < _FEWEST_STACKED:
        return sum((x * constant(column) for x, column in scalars), total)
    parameters, matrix = zip(*scalars[::-1], strict=True)
    vector = stack([reshape(x, ()) for x in parameters])
    return total + design(constant(np.stack(matrix, axis=-1)), vector)


def _reduced(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _triangle(columns: list[Columns]) -> Array:
    factor: Array = np.empty((0, sum(each.data.shape[1] for each in columns)))
    for start in range(0, len(columns[0].data), _ROWS_AT_ONCE):
        block = np.hstack([each.rows(start, start + _ROWS_AT_ONCE) for each in columns])
        factor = _reduced(np.vstack([factor, block]) if start else block)
    return factor


def _by_group(
    own: list[Columns], shared: list[Columns], groups: Partition, steps: int
) -> list[Node]:
    """Modified Gram-Schmidt within groups for the first columns; the rest share one factor."""
    group, count = groups.group, len(groups.first)
    data = [column.copy() for each in (*own, *shared) for column in each.rows(0, len(group)).T]
    residuals = []
    for step in range(steps):
        factor = np.zeros((count, len(data)))
        factor[:, step] = np.sqrt(np.bincount(group, data[step] ** 2, count))
        unit = data[step] / np.where(factor[:, step] > 0, factor[:, step], 1)[group]
        for later in range(step + 1, len(data)):
            factor[:, later] = np.bincount(group, unit * data[later], count)
            data[later] -= unit * factor[group, later]
        residuals.append(_combination(factor, own + shared))
    if steps < len(data):
        residuals.append(_combination(_reduced(np.column_stack(data[steps:])), shared))
    return residuals


def _by_wide_group(
    own: list[Columns], shared: list[Columns], groups: Partition, steps: int
) -> list[Node]:
    """The same with all the steps in one table, since a node for each of its cells is too many."""
    data = np.hstack([each.rows(0, len(groups.group)) for each in (*own, *shared)])
    ends, width = np.cumsum(np.bincount(groups.group)), data.shape[1]
    factors = np.zeros((width, len(ends), width))
    for group, rows in enumerate(np.split(np.argsort(groups.group, kind="stable"), ends[:-1])):
        factors[: len(rows), group] = _reduced(data[rows])
    residuals = [_combination(factors[:steps], own + shared)]
    if steps < width:
        rest = factors[steps:, :, steps:].reshape(-1, width - steps)
        residuals.append(_combination(_reduced(rest), shared))
    return residuals
