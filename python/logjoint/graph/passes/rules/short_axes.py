"""Spells out work along a short axis column by column, so that lanes run along the long one.

A sum over the components of a mixture, say, then stays in registers, in the same loop as the rest.
"""

import functools

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, is_elementwise, make, number
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import (
    reshape,
    source_of_reshapes,
    stack,
    strided,
)
from logjoint.graph.ops.products import swap_last
from logjoint.graph.passes.row_terms import SIMPLE_OPS, Rows
from logjoint.graph.passes.rules import thin_products
from logjoint.graph.passes.rules.columns import (
    FEWEST_ROWS_ON_LANES,
    LONGEST_SHORT_AXIS,
    LONGEST_SHORT_PRODUCT,
    columns_of,
    entry,
)
from logjoint.graph.strides import Placement, row_major

_LONGEST_STACK, _MOST_CHAINS_APART = 32, 3


def _has_columns_at_hand(x: Node) -> bool:
    """Whether it is data, whose columns are copied apart once, times shared coefficients."""
    if x.op != "mul":
        return False
    return any(
        data.is_constant and data.shape == x.shape and (other.size < x.size or other.op == "gather")
        for data, other in (x.args, x.args[::-1])
    )


def _reduction(node: Node) -> Node | None:
    (x,) = node.args
    axis, *others = node.attr
    length = x.shape[axis]
    # A maximum would otherwise be a call, which ends the loop.
    longest = {"sum": node.size // 2, "logsumexp": node.size, "max": length}[node.op]
    is_stack = (x.op == "assemble" and len(x.args) == length) or _has_columns_at_hand(x)
    if others or length > min(_LONGEST_STACK if is_stack else LONGEST_SHORT_AXIS, max(longest, 2)):
        return None
    columns = columns_of(x, axis, range(length))
    if columns is None:
        return None
    if node.op != "logsumexp":
        op = "add" if node.op == "sum" else "maximum"
        return functools.reduce(functools.partial(apply, op), columns)
    if len(columns) == 2:
        return apply("logaddexp", *columns)
    shift = apply("stop_gradient", functools.reduce(functools.partial(apply, "larger"), columns))
    first, *rest = (apply("exp", column - shift) for column in columns)
    return apply("log", sum(rest, first)) + shift


def _view(node: Node) -> Node | None:
    """One column of an elementwise result is computed by itself."""
    (x,), (offset, strides) = node.args, node.attr
    length = x.size // node.size
    if (
        x.ndim != node.ndim + 1
        or length > min(LONGEST_SHORT_AXIS, node.size // 2)
        or not is_elementwise(x)
    ):
        return None
    # A single column is often used in both shapes, and its functions would be worked out twice.
    if length == 1 and any(each.op not in SIMPLE_OPS for each in Rows([x], x.shape).inside):
        return None
    axes = list(zip(x.shape, row_major(x.shape).strides, strict=True))
    wanted = list(zip(node.shape, strides, strict=True))
    for axis, (_, stride) in enumerate(axes):
        others = axes[:axis] + axes[axis + 1 :]
        is_column = sorted(others) == sorted(wanted) and offset % (stride or 1) == 0
        if is_column and (found := columns_of(x, axis, [offset // (stride or 1)])):
            return strided(found[0], _within(others, wanted), node.shape)
    return None


def _within(own: list[tuple[int, int]], wanted: list[tuple[int, int]]) -> Placement:
    """The axes of a column, each known by its length and stride in the whole, in another order."""
    strides = row_major(tuple(length for length, _ in own)).strides
    return Placement(0, tuple(strides[own.index(axis)] for axis in wanted))


def _cell(node: Node) -> Node | None:
    """So is one cell of each of many tiny matrices."""
    (x,), (offset, strides) = node.args, node.attr
    if x.ndim != node.ndim + 2 or node.size < FEWEST_ROWS_ON_LANES or not is_elementwise(x):
        return None
    is_cell = x.shape[:-2] == node.shape and strides == row_major(x.shape).strides[:-2]
    if not is_cell or max(x.shape[-2:]) > LONGEST_SHORT_AXIS:
        return None
    row, column = divmod(offset, x.shape[-1])
    rows = columns_of(x, x.ndim - 2, [row])
    return rows[0] if rows and (rows := columns_of(rows[0], x.ndim - 2, [column])) else None


def _part_of_stack(node: Node) -> Node | None:
    """Some rows of columns side by side are those rows of each, side by side."""
    (x,), (offset, strides) = node.args, node.attr
    count = len(x.args)
    if (
        x.op != "assemble"
        or count > LONGEST_SHORT_PRODUCT
        or not 2 * node.size > x.size > node.size
    ):
        return None
    if (count, 1) not in (axes := list(zip(node.shape, strides, strict=True))):
        return None
    axis, places = axes.index((count, 1)), row_major(x.shape).strides[:-1]
    shape, others = node.shape[:axis] + node.shape[axis + 1 :], strides[:axis] + strides[axis + 1 :]
    is_stack = x.attr == tuple(Placement(k, places) for k in range(count))
    if not is_stack or any(part.shape != x.shape[:-1] for part in x.args) or x.shape[-1] != count:
        return None
    if any(step % count for step in (offset, *others)):
        return None
    within = Placement(offset // count, tuple(step // count for step in others))
    return stack([strided(part, within, shape) for part in x.args], axis)


def _one_of_each_row(node: Node) -> Node | None:
    """x[arange(n), picks] chooses among the columns, so that x need not be stored."""
    table, index = node.args
    x = source_of_reshapes(table)
    count = x.size // node.size
    if table.ndim > 1 or x.ndim < 2 or not index.is_constant or count > LONGEST_SHORT_AXIS:
        return None
    if node.size < 2 * FEWEST_ROWS_ON_LANES or not (is_elementwise(x) or x.op == "assemble"):
        return None
    if x.shape[:-1] == node.shape:
        axis, (row, picks) = x.ndim - 1, np.divmod(index.attr, count)
    elif x.shape[1:] == node.shape:
        axis, (picks, row) = 0, np.divmod(index.attr, node.size)
    else:
        return None
    if (row.ravel() != np.arange(node.size)).any() or picks.min() < 0 or picks.max() >= count:
        return None
    if (columns := columns_of(x, axis, range(count))) is None:
        return None
    chosen, *others = columns
    for k, column in enumerate(others, 1):
        chosen = where(picks == k, column, chosen)
    return chosen


def _recurrence(node: Node) -> Node | None:
    a, b, initial = node.args
    length, width = b.shape[0], initial.size
    is_total_of_many = number(a) == 1 and width >= 2 * FEWEST_ROWS_ON_LANES
    if length <= (LONGEST_SHORT_AXIS if is_total_of_many else LONGEST_SHORT_PRODUCT):
        states = [initial]
        for t in reversed(range(length)) if node.attr[0] else range(length):
            states.append(entry(a, a.ndim, t) * states[-1] + entry(b, b.ndim, t))
        return stack(states[::-1] if node.attr[0] else states)
    if node.ndim == 1 or length < 16:
        return None
    if width > LONGEST_SHORT_PRODUCT:
        return _recurrence_by_columns(node)
    # Each series by itself, with lanes along its steps.
    a, b, initial = reshape(a, (-1, width)), reshape(b, (length, width)), reshape(initial, (width,))
    series = [
        make(
            node.op,
            (entry(a, 1, k), entry(b, 1, k), entry(initial, 1, k)),
            (length + 1,),
            node.attr,
        )
        for k in range(width)
    ]
    return reshape(swap_last(stack(series)), node.shape)


def _recurrence_by_columns(node: Node) -> Node | None:
    """Many series of a few values each, such as what each learner expects of each option."""
    count = node.shape[-1]
    if node.ndim != 3 or count > min(LONGEST_SHORT_PRODUCT, node.shape[1] // 2):
        return None
    a, b, initial = node.args
    if a.shape[-1:] != (count,) and a.size > 1:
        return None
    columns = (tuple(entry(x, 1, k) for x in (a, b, initial)) for k in range(count))
    return stack([make(node.op, args, node.shape[:-1], node.attr) for args in columns], axis=-1)


def _few_chains(node: Node) -> Node | None:
    """Each Markov chain by itself, with lanes along its steps."""
    height, chains = node.shape
    if not 1 < chains <= _MOST_CHAINS_APART:
        return None
    columns = [columns_of(x, x.ndim - 1, range(chains)) for x in node.args]
    if not all(columns):
        return None
    each = (tuple(reshape(x, (*x.shape, 1)) for x in own) for own in zip(*columns, strict=True))
    results = [reshape(make(node.op, args, (height, 1), node.attr), (height,)) for args in each]
    return swap_last(stack(results))


RULES: dict[str, list[Rule]] = {
    "markov": [_few_chains],
    **{op: [_reduction] for op in ("sum", "max", "logsumexp")},
    "view": [_view, _cell, _part_of_stack],
    "gather": [_one_of_each_row],
    "recurrence": [_recurrence],
    **thin_products.RULES,
}
# The sums of adjoints share the loops of what they are adjoints of, whatever their axes.
RULES_FOR_ADJOINTS: dict[str, list[Rule]] = {**RULES, "sum": [], **thin_products.RULES_FOR_ADJOINTS}
