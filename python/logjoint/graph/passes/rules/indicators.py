"""Matrices of indicators only pick, so they become the indices that they stand for.

What is picked has to be finite, since the zeros of the matrix would have passed a NaN on.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Array, Node, constant, number, remake
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import pick, reshape, rows
from logjoint.graph.ops.products import matmul
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rules.picks import gather_or_zero
from logjoint.graph.passes.terms.designs import sample_of_rows

_FEWEST_ROWS, _FEWEST_SIGNED = 32, 16
_LEAST_COVERED = 0.4  # The share of the rows that have one of a factor's levels.


def _factors_among(values: Array) -> Iterator[slice]:
    """Runs of columns of which no row has more than one."""
    sample = sample_of_rows(values) != 0
    if (sample[:, 1:] & sample[:, :-1]).any(axis=0).all():
        return
    columns = [int.from_bytes(x) for x in np.packbits(values != 0, axis=0).T.copy()]
    start, covered = 0, 0
    for stop, column in enumerate([*columns, -1]):
        if covered & column:
            if stop - start > 1 and covered.bit_count() >= _LEAST_COVERED * len(values):
                yield slice(start, stop)
            start, covered = stop, 0
        covered |= column


def _effects(block: Array, table: Node) -> Node:
    """block @ table. A level's column may hold a predictor, whose slope then varies by level."""
    level = (block != 0).argmax(axis=1)
    weights = block[np.arange(len(block)), level].astype(float)
    if ((weights == 0) | (weights == 1)).all():
        return gather_or_zero(table, np.where(weights, level, -1))
    return gather(table, level) * constant(weights)


def _by_factors(ranges: Ranges, node: Node) -> Node | None:
    """A design with the dummies of some factors among its columns."""
    matrix, column = node.args
    if not matrix.is_constant or matrix.ndim != 2 or node.size < _FEWEST_ROWS:
        return None
    if column.size != matrix.shape[1] or not ranges[column].is_regular:
        return None
    values, coefficients = matrix.attr, reshape(column, (column.size,))
    if not (factors := list(_factors_among(values))):
        return None
    others = np.delete(np.arange(column.size), np.r_[*factors])
    if others.size > len(values):  # Among so many columns, some miss each other by chance.
        return None
    parts = [_effects(values[:, x], rows(coefficients, x.start, x.stop)) for x in factors]
    if others.size:
        parts.append(matmul(constant(values[:, others]), gather(coefficients, others)))
    return reshape(sum(parts[1:], parts[0]), node.shape)


def _without_intercept(node: Node) -> Node | None:
    """A first column of ones need not be read."""
    matrix, column = node.args
    if not matrix.is_constant or matrix.ndim != 2 or node.size < _FEWEST_ROWS:
        return None
    values, coefficients = matrix.attr, reshape(column, (column.size,))
    is_tall = 1 < column.size == matrix.shape[1] < len(values) / 2
    if not is_tall or values[0, 0] != 1 or (values[:, :2] == 1).all(0).tolist() != [True, False]:
        return None
    rest = matmul(constant(values[:, 1:]), rows(coefficients, 1, column.size))
    return reshape(rest + rows(coefficients, 0, 1), node.shape)


def _by_signs(ranges: Ranges, node: Node) -> Node | None:
    """A design with at most one 1 and one -1 in each row, as of the two sides in a match."""
    values, coefficients = node.args[0].attr, node.args[1]
    if coefficients.size < _FEWEST_SIGNED or np.abs(values[(0,) * node.ndim]).sum() not in (1, 2):
        return None
    places = [values == sign for sign in (1, -1)]
    is_set = [x.any(axis=-1) for x in places]
    if not is_set[1].any() or np.count_nonzero(values) != np.count_nonzero(is_set):
        return None
    if not ranges[coefficients].is_regular:
        return None
    first, second = (
        gather_or_zero(coefficients, np.where(has_one, x.argmax(axis=-1), -1))
        for x, has_one in zip(places, is_set, strict=True)
    )
    return first - second


def _picked_rows(ranges: Ranges, node: Node) -> Node | None:
    """A matrix with one 1 in each row picks rows of another."""
    data, table = node.args
    if not data.is_constant or node.ndim != 2 or node.shape[0] < _FEWEST_ROWS or 1 in table.shape:
        return None
    is_one = data.attr == 1
    if np.count_nonzero(data.attr) != len(is_one) or not is_one.any(axis=1).all():
        return None
    return gather(table, is_one.argmax(axis=1)) if ranges[table].is_regular else None


def _sums_of_one_element(ranges: Ranges, node: Node) -> Node | None:
    """A sum along rows of which a mask leaves one element."""
    (x,) = node.args
    if x.op != "mul" or x.ndim != 2 or node.attr != (1,) or node.size < _FEWEST_ROWS:
        return None
    picks, mask = x.args
    if picks.op != "gather" or not mask.is_constant or mask.shape != picks.shape:
        return None
    if (np.count_nonzero(mask.attr, axis=1) != 1).any() or not ranges[picks].is_regular:
        return None
    cells = np.flatnonzero(mask.attr)
    return pick(picks, cells) * mask.value.ravel()[cells]


def _sums_of_chosen(ranges: Ranges, node: Node) -> Node | None:
    """A mask that chooses from one vector for each row is a matrix of 0 and 1."""
    (x,) = node.args
    if x.op != "where" or not x.args[0].is_constant or number(x.args[2]) != 0 or node.ndim != 1:
        return None
    mask, chosen, _ = x.args
    if mask.shape != x.shape or chosen.size == x.size or not ranges[chosen].is_regular:
        return None
    return remake(node, [chosen * (mask.attr != 0)])


def rules(ranges: Ranges) -> dict[str, list[Rule]]:
    def bounded(*each: Callable[[Ranges, Node], Node | None]) -> list[Rule]:
        return [partial(rule, ranges) for rule in each]

    return {
        "matmul": [*bounded(_picked_rows, _by_factors), _without_intercept],
        "design": bounded(_by_signs, _by_factors),
        "sum": bounded(_sums_of_one_element, _sums_of_chosen),
    }
