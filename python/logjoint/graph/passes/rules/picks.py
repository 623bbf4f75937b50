"""Rows that are put together from picks of small tables become picks of one, or a design.

Only then can later passes see which rows are equal, or belong to one group.
"""

from functools import partial, reduce
from operator import add

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Array, Node, constant, number
from logjoint.graph.ops.indexing import (
    flat_positions,
    gather,
    is_fixed_gather,
)
from logjoint.graph.ops.movement import concatenate, is_tiled, reshape, source_of_reshapes, zeros
from logjoint.graph.ops.products import design
from logjoint.graph.passes.picked_sums import PickedSums, picked_sums
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import partition, ranks_in_runs
from logjoint.graph.passes.terms.designs import MOST_FUSED_COLUMNS
from logjoint.graph.plain import repeated, unique
from logjoint.graph.strides import placed

LEAST_REPEATS = 2  # of each element of the tables, on average
_FEWEST_ROWS, _MOST_PARTS, _MOST_TERMS, _LEAST_FILLED = 32, 16, 4, 0.8
_MOST_TERMS_IF_FULL, _COLUMNS_PER_PICK, _LARGEST_DESIGN = 9, 24, 1 << 20


def gather_or_zero(table: Node, index: Array) -> Node:
    """table[index] for a vector, with 0 where the index is negative."""
    if index.min() >= 0:
        return gather(table, index)
    return gather(concatenate([table, zeros((1,))]), np.where(index < 0, table.size, index))


def _is_picked(node: Node) -> bool:
    return is_fixed_gather(source_of_reshapes(node))


def _as_picks(node: Node) -> tuple[Node, Array]:
    """A vector, and where each of the node's elements is in it."""
    if node.is_constant:
        values, picked = np.unique(node.value.view(np.int64), return_inverse=True)
        return constant(values.view(np.float64)), picked.reshape(node.shape)
    if _is_picked(node):
        source = source_of_reshapes(node)
        return reshape(source.args[0], (-1,)), flat_positions(source).reshape(node.shape)
    table = node.args[0] if node.op == "broadcast" else node
    picked = np.arange(table.size).reshape(table.shape)
    return reshape(table, (-1,)), repeated(picked, node.shape)


def _joined_picks(node: Node) -> Node | None:
    """Such as the effects of a factor whose first level is fixed at 0."""
    if node.ndim > 1 or node.size < _FEWEST_ROWS or len(node.args) > _MOST_PARTS:
        return None
    if not any(map(_is_picked, node.args)) or not is_tiled(node):
        return None
    starts: dict[Node, int] = {}
    index, size = np.empty(node.size, np.intp), 0
    for part, at in zip(node.args, node.attr, strict=True):
        table, picked = _as_picks(part)
        if table not in starts:
            starts[table], size = size, size + table.size
        placed(index, at, part.shape)[...] = starts[table] + picked
    return gather(concatenate(list(starts)), index) if LEAST_REPEATS * size <= node.size else None


def _added_picks(ranges: Ranges, node: Node) -> Node | None:
    """A few effects for each row, of which an `if` or a shorter list leaves some out."""
    if node.ndim != 1 or node.args[0].size < _FEWEST_ROWS or not (sums := picked_sums(node)):
        return None
    if LEAST_REPEATS * sums.table.size > sums.row.size:
        return None
    return _as_padded_gathers(sums) or _as_design(ranges, sums)


def _picks_times_data(ranges: Ranges, node: Node) -> Node | None:
    """A matrix that repeats a few values, as one of delays does, is a design on those."""
    matrix, data = node.args
    if not data.is_constant or data.shape != (data.size, 1) or node.size < _FEWEST_ROWS:
        return None
    weights = data.value.T
    if matrix.op == "where" and matrix.args[0].is_constant and number(matrix.args[2]) == 0:
        matrix, weights = matrix.args[1], weights * (matrix.args[0].attr != 0)
    if matrix.shape != (node.size, data.size) or not _is_picked(matrix):
        return None
    table, picked = _as_picks(matrix)
    if table.size >= data.size:
        return None
    row, weights = np.arange(node.size).repeat(data.size), repeated(weights, matrix.shape)
    sums = PickedSums(table, row, picked.ravel(), weights.ravel(), node.size)
    product = _as_design(ranges, sums)
    return product and reshape(product, node.shape)


def _as_padded_gathers(sums: PickedSums) -> Node | None:
    table, row, picked, weight, rows = sums
    counts = np.bincount(row, minlength=rows)
    width = int(counts.max())
    is_nearly_full = width == 1 or row.size >= _LEAST_FILLED * width * rows
    most = _MOST_TERMS_IF_FULL if is_nearly_full else _MOST_TERMS
    if width > most or (width - 1) * rows > 2 * row.size:
        return None
    place = _places(row, picked, counts), row
    padded, weights = np.full((width, rows), -1), np.ones((width, rows))
    padded[place], weights[place] = picked, weight
    # Padding costs more than a scatter, unless it shows that the rows repeat.
    if not is_nearly_full and not partition([padded.T], rows, rows / LEAST_REPEATS):
        return None
    terms = (gather_or_zero(table, i) * constant(w) for i, w in zip(padded, weights, strict=True))
    return reduce(add, terms)


def _as_design(ranges: Ranges, sums: PickedSums) -> Node | None:
    table, row, _, weight, rows = sums
    size = rows * table.size
    if table.size > MOST_FUSED_COLUMNS or size > min(_COLUMNS_PER_PICK * row.size, _LARGEST_DESIGN):
        return None
    if not ranges[table].is_regular or not np.isfinite(weight).all():
        return None
    return design(constant(sums.matrix()), table)


def _places(row: Array, picked: Array, counts: Array) -> Array:
    """Which of its row's terms each is: if it can be, the same as in the rows that have all."""
    order, width = np.argsort(row, kind="stable"), counts.max()
    rank, usual = np.empty_like(row), np.zeros(picked.max() + 1, np.intp)
    rank[order] = ranks_in_runs(counts)
    is_full = counts[row] == width
    usual[picked[is_full]] = rank[is_full]
    return usual[picked] if unique(row * width + usual[picked]).size == len(row) else rank


def rules(ranges: Ranges) -> dict[str, list[Rule]]:
    return {
        "assemble": [_joined_picks],
        "scatter": [partial(_added_picks, ranges)],
        "matmul": [partial(_picks_times_data, ranges)],
    }
