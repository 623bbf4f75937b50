"""Local rules that make scatters, or make them shorter."""

import math

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Array, Node, constant, remake
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import flat_positions, gather, has_fixed_rows, row_numbers, scatter
from logjoint.graph.ops.movement import (
    broadcast_to,
    concatenate,
    reshape,
    rows,
    source_of_reshapes,
    zeros,
)
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.row_terms import Rows
from logjoint.graph.passes.rules.columns import LONGEST_SHORT_AXIS
from logjoint.graph.passes.rules.picks import LEAST_REPEATS
from logjoint.graph.plain import unique

_BLOCK, _LEAST_SHARE_IN_BLOCKS, _LEAST_IN_TABLE = 16, 0.7, 0.55
_SMALLEST_FILLED, _MOST_PARTS, _MOST_FILLED, _MOST_KEPT = 64, 16, 0.4, 0.2


def _mostly_data(node: Node) -> Node | None:
    """Data with a few cells filled in, as by imputation: only those cells need to be moved."""
    table, index = node.args
    parts = table.args
    if table.op != "assemble" or len(parts) > _MOST_PARTS or node.size < _SMALLEST_FILLED:
        return None
    varying = [x for x in parts if not x.is_constant]
    is_vector = {x.ndim for x in (table, *parts)} == {1}
    if len(varying) == len(parts) or not is_vector or not has_fixed_rows(node):
        return None
    starts = np.cumsum([0, *(x.size for x in parts)]).tolist()
    if starts[-1] != table.size or list(table.attr) != [(at, (1,)) for at in starts[:-1]]:
        return None
    varies = np.repeat([not x.is_constant for x in parts], np.diff(starts))
    picked = row_numbers(index).ravel()
    filled = np.flatnonzero(varies[picked])
    if filled.size > _MOST_FILLED * node.size or filled.size >= LEAST_REPEATS * varies.sum():
        return None
    data = remake(table, [x if x.is_constant else zeros(x.shape) for x in parts])
    values = gather(concatenate(varying), (np.cumsum(varies) - 1)[picked[filled]])
    return gather(data, index) + reshape(scatter(values, filled, node.size), node.shape)


def _picked_for_few(node: Node) -> Node | None:
    """The same as a choice, by a mask, between data and a pick for every cell."""
    mask, first, second = node.args
    data, picks = (second, first) if second.is_constant else (first, second)
    if not (mask.is_constant and data.is_constant) or picks.shape != node.shape:
        return None
    is_filled = (mask.attr != 0) == (picks is first)
    filled = only_at(picks, is_filled)
    return filled and filled + where(is_filled, 0.0, data)


def only_at(picks: Node, is_kept: Array) -> Node | None:
    """A gather with zeros in place of most of its cells."""
    source = source_of_reshapes(picks)
    if source.op != "gather" or source.size < _SMALLEST_FILLED or not has_fixed_rows(source):
        return None
    kept = np.flatnonzero(np.broadcast_to(is_kept, picks.shape))
    if not 0 < kept.size <= _MOST_KEPT * picks.size:
        return None
    picked = flat_positions(source).ravel()[kept]
    if unique(picked).size < kept.size:  # Rows that share an effect may be merged instead.
        return None
    values = gather(reshape(source.args[0], (-1,)), picked)
    return reshape(scatter(values, kept, picks.size), picks.shape)


def _even_runs(node: Node) -> Node | None:
    """Sorted groups of one size are the rows of a table."""
    x, index = node.args
    length = x.size // node.size
    if x.ndim != 1 or x.size < _SMALLEST_FILLED or x.size != length * node.size:
        return None
    if length < 2 or not index.is_constant or (index.attr != np.arange(x.size) // length).any():
        return None
    return reduce_sum(reshape(x, (node.size, length)), 1)


def _uneven_runs(node: Node) -> Node | None:
    """Short sums of exponentials, as over the alternatives on offer, are padded to one size."""
    x = node.args[0]
    if x.ndim != 1 or x.op != "exp" or not has_fixed_rows(node):
        return None
    group = row_numbers(node.args[1])
    sizes = np.bincount(group, minlength=node.size)
    shape = (node.size, int(sizes.max()))
    is_dense = _SMALLEST_FILLED <= _LEAST_IN_TABLE * math.prod(shape) <= x.size
    if not is_dense or not 1 < shape[1] <= LONGEST_SHORT_AXIS or not sizes.all():
        return None
    if (whole := Rows([x], x.shape)).atoms is None:
        return None
    ranks, starts = np.arange(shape[1]), np.cumsum(sizes) - sizes
    places = starts[:, None] + np.minimum(ranks, sizes[:, None] - 1)
    cells = np.argsort(group, kind="stable")[places]
    (table,) = whole.remade([x], lambda atom: atom.at(cells))
    return reduce_sum(broadcast_to(table, shape) * constant(ranks < sizes[:, None]), 1)


def _scatter_in_blocks(node: Node) -> Node | None:
    """Where long runs add to one element, each addition would wait for the last."""
    x, index = node.args
    if x.ndim != 1 or x.size < 8 * _BLOCK or not has_fixed_rows(node):
        return None
    targets, count = row_numbers(index), x.size // _BLOCK
    blocks = targets[: count * _BLOCK].reshape(count, _BLOCK)
    leaders = blocks[:, _BLOCK // 2]
    is_led = blocks == leaders[:, None]
    if is_led.mean() < _LEAST_SHARE_IN_BLOCKS:
        return None
    sums = reduce_sum(where(is_led, reshape(rows(x, 0, blocks.size), blocks.shape), 0.0), 1)
    rest = np.append(np.flatnonzero(~is_led), np.arange(blocks.size, x.size))
    return scatter(sums, leaders, node.size) + scatter(gather(x, rest), targets[rest], node.size)


RULES: dict[str, list[Rule]] = {
    "gather": [_mostly_data],
    "where": [_picked_for_few],
    "scatter": [_uneven_runs, _even_runs, _scatter_in_blocks],
}
