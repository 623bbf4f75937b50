"""Local rules for gathers: work is done on the table's rows or those picked, whichever is less."""

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import Array, Node, apply, constant, is_elementwise, make
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import (
    flat_positions,
    gather,
    has_fixed_rows,
    is_fixed_gather,
    row_numbers,
)
from logjoint.graph.ops.movement import (
    broadcast_to,
    concatenate,
    evenly_picked,
    placement_in_source,
    reshape,
    rows,
    source_of_reshapes,
    strided,
    unstack,
)
from logjoint.graph.ops.products import matmul
from logjoint.graph.passes.row_terms import Rows
from logjoint.graph.passes.rules.columns import SHORTEST_WHOLE_ROW
from logjoint.graph.strides import placement, positions, reach, row_major

_SMALLEST_IN_PIECES, _MOST_PIECES, _MOST_CHOICES = 64, 3, 8


def push_into_gathers(node: Node) -> Node | None:
    """Works on each row of the tables once, instead of each time it is picked."""
    index = None
    for arg in node.args:
        if not arg.shape:
            continue
        if arg.op != "gather" or arg.shape != node.shape or index not in (None, arg.args[1]):
            return None
        index = arg.args[1]
    if index is None:
        return None
    tables = [arg.args[0] if arg.shape else arg for arg in node.args]
    if len({table.shape for table in tables if table.shape}) > 1:
        return None
    is_used = _rows_worth_sharing(next(arg for arg in node.args if arg.shape))
    if is_used is None:
        return None
    if node.op not in ("add", "sub", "neg", "mul"):
        tables, index = _only_used(tables, index, is_used)
    return gather(apply(node.op, *tables, attr=node.attr), index)


def _rows_worth_sharing(picking: Node) -> Array | None:
    """Which rows a gather picks, if it picks them twice or more on average."""
    table, index = picking.args
    if table.shape[0] > 4 * index.size or not has_fixed_rows(picking):
        return None
    is_used = np.bincount(row_numbers(index).ravel(), minlength=table.shape[0]) > 0
    return is_used if 2 * is_used.sum() <= index.size else None


def _only_used(tables: list[Node], index: Node, is_used: Array) -> tuple[list[Node], Node]:
    """A row that nothing picks must not be worked on: its NaN would spoil the gradient."""
    if is_used.all():
        return tables, index
    used = [gather(x, np.flatnonzero(is_used)) if x.shape else x for x in tables]
    return used, constant((np.cumsum(is_used) - 1)[row_numbers(index)])


def _reduction_within_rows(node: Node) -> Node | None:
    (x,) = node.args
    if x.op != "gather" or node.attr[0] < (lead := x.args[1].ndim):
        return None
    if (is_used := _rows_worth_sharing(x)) is None:
        return None
    (table,), index = _only_used([x.args[0]], x.args[1], is_used)
    axes = tuple(axis - lead + 1 for axis in node.attr)
    return gather(make(node.op, (table,), table.shape[:1] + node.shape[lead:], axes), index)


def _product_of_picked_rows(node: Node) -> Node | None:
    """`z[group] @ matrix` is `(z @ matrix)[group]`."""
    x, matrix = node.args
    if x.op != "gather" or x.args[0].ndim != 2 or node.ndim != 2:
        return None
    if (is_used := _rows_worth_sharing(x)) is None:
        return None
    (table,), index = _only_used([x.args[0]], x.args[1], is_used)
    return gather(matmul(table, matrix), index)


def _products_of_rows(node: Node) -> Node | None:
    """A loop leaves `U[i] @ V[j]` as picks of single elements. Whole rows fill a register each."""
    (x,), (axis, *others) = node.args, node.attr
    if others or x.op != "mul" or x.ndim != 2 or x.shape[axis] < SHORTEST_WHOLE_ROW:
        return None
    if not all(is_fixed_gather(arg) and arg.args[1].shape == x.shape for arg in x.args):
        return None
    first, second = (_as_whole_rows(arg, axis) for arg in x.args)
    return first and second and make("sum", (first * second,), node.shape, (1,))


def _as_whole_rows(picks: Node, axis: int) -> Node | None:
    cells, width = np.moveaxis(row_numbers(picks.args[1]), axis, 1), picks.shape[axis]
    start = int(cells.min())
    index = (cells[:, 0] - start) // width
    if not np.array_equal(cells, start + width * index[:, None] + np.arange(width)):
        return None
    return gather(reshape(rows(picks.args[0], start, int(cells.max()) + 1), (-1, width)), index)


def _view_within_rows(node: Node) -> Node | None:
    (x,), (offset, strides) = node.args, node.attr
    if x.op != "gather" or x.args[0].ndim == 1:
        return None
    table, index = x.args
    lead, width = index.ndim, x.size // index.size
    if node.shape[:lead] != index.shape or strides[:lead] != row_major(x.shape).strides[:lead]:
        return None
    lowest, highest = reach(strides[lead:], node.shape[lead:])
    if offset + lowest < 0 or offset + highest >= width:
        return None
    shape = table.shape[:1] + node.shape[lead:]
    return gather(strided(table, placement(offset, (width, *strides[lead:]), shape), shape), index)


def _view_of_picks(node: Node) -> Node | None:
    """A column of what is picked is picked by itself."""
    (x,) = node.args
    if not is_fixed_gather(x) or x.args[0].ndim > 1:
        return None
    drops_axes = (
        node.ndim < x.ndim == node.ndim + x.shape.count(1) and source_of_reshapes(node) is x
    )
    if 2 * node.size > x.size and not drops_axes:
        return None
    return gather(x.args[0], strided(x.args[1], node.attr, node.shape))


def _gather(node: Node) -> Node | None:
    table, index = node.args
    if not has_fixed_rows(node):
        return None
    picked, inner = row_numbers(index), source_of_reshapes(table)
    if inner.op == "gather" and index.size <= table.shape[0] and has_fixed_rows(inner):
        if inner is table and table.args[1].ndim == 1:
            return gather(table.args[0], table.args[1].attr[picked])
        if table.ndim == 1:
            source = reshape(inner.args[0], (inner.args[0].size,))
            return gather(source, flat_positions(inner).ravel()[picked])
    is_moved = inner.op in ("view", "broadcast")
    is_moved &= inner.ndim > 1 or inner.op == "broadcast"
    if table.ndim == 1 and is_moved and index.size <= table.size:
        places = positions(placement_in_source(inner), inner.shape)
        return gather(reshape(inner.args[0], (-1,)), places.ravel()[picked])
    if index.size == 1 or (table.ndim == 1 and _may_be_evenly_spaced(picked)):
        return evenly_picked(table, flat_positions(node))
    return None


def _choice_among_few(node: Node) -> Node | None:
    """An index that is known only at run time would end the loop."""
    table, index = node.args
    if index.is_constant or table.ndim > 1 or table.size > _MOST_CHOICES or index.size < 32:
        return None
    choices = unstack(table)
    if index.op in ("less", "less_equal") and table.size > 1:
        return where(index, choices[1], choices[0])
    chosen = constant(np.nan)
    for k, row in enumerate(choices):
        chosen = where(apply("equal", index, float(k)), row, chosen)
    return chosen


def _may_be_evenly_spaced(picked: Array) -> bool:
    first = picked.reshape(-1, picked.shape[-1])[0, :3].tolist()
    return len(first) < 3 or first[2] - first[1] == first[1] - first[0] != 0


def _subset_of_rows(node: Node) -> Node | None:
    """Works out only the rows that are picked, where few are picked twice."""
    table, index = node.args
    source = source_of_reshapes(table)
    if table.ndim > 1 or not 32 <= index.size < table.size:
        return None
    if not is_elementwise(source) or not has_fixed_rows(node):
        return None
    picked, whole = row_numbers(index), Rows([source], source.shape)
    if 2 * np.count_nonzero(np.bincount(picked.ravel())) <= index.size or whole.atoms is None:
        return None
    return broadcast_to(whole.remade([source], lambda atom: atom.at(picked))[0], node.shape)


def _steady_along_an_axis(node: Node) -> Node | None:
    table, index = node.args
    if not index.is_constant:
        return None
    for axis in range(index.ndim):
        first = index.attr.take([0], axis)
        is_likely = first.size < index.size and (index.attr.take([-1], axis) == first).all()
        if is_likely and (index.attr == first).all():
            return broadcast_to(gather(table, first), node.shape)
    return None


def _in_pieces(node: Node) -> Node | None:
    """A few evenly spaced pieces, as padding or rolling leaves them, are joined instead."""
    table, index = node.args
    if table.ndim > 1 or not _SMALLEST_IN_PIECES <= node.size <= 2 * table.size:
        return None
    for axis in range(index.ndim) if has_fixed_rows(node) else ():
        picked = row_numbers(index)
        cuts = _ends_of_even_runs(np.moveaxis(picked, axis, -1)[(0,) * (index.ndim - 1)])
        pieces = [evenly_picked(table, x) for x in np.split(picked, cuts, axis) if cuts]
        # Sorted groups are left, since their rows may be merged.
        if pieces and all(pieces) and 2 * np.count_nonzero(np.bincount(picked.ravel())) > node.size:
            return concatenate([x for x in pieces if x], axis)
    return None


def _ends_of_even_runs(line: Array) -> list[int]:
    """Nothing if there are many."""
    cuts, steps = [0], np.diff(line)
    while len(cuts) <= _MOST_PIECES:
        differs = steps[cuts[-1] :] != steps[cuts[-1] : cuts[-1] + 1]
        if not differs.any():
            return cuts[1:]
        run = int(differs.argmax())
        # A first step unlike the next may be the jump from a piece of one element.
        cuts.append(cuts[-1] + (1 if run == 1 else run + 1))
    return []


RULES: dict[str, list[Rule]] = {
    "gather": [_choice_among_few, _steady_along_an_axis, _gather, _subset_of_rows, _in_pieces],
    "matmul": [_product_of_picked_rows],
    "view": [_view_within_rows, _view_of_picks],
    "sum": [_reduction_within_rows, _products_of_rows],
    **{op: [_reduction_within_rows] for op in ("max", "logsumexp")},
}
