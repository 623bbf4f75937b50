"""Sums over sets that each hold the one before, such as prefixes, as running totals."""

import numpy as np

from logjoint.graph.node import Array, Node, number
from logjoint.graph.ops.movement import broadcast_to, pick, reshape
from logjoint.graph.ops.recurrence import affine_states
from logjoint.graph.ops.reduction import Shift, reduce_max
from logjoint.graph.passes.row_terms import Rows, partition

_FEWEST_USES = 6  # of an item, on average


def running_totals(items: Node, lengths: Array) -> Node:
    """The sum of the first so many items, for each length."""
    return pick(affine_states(1.0, items, 0.0), lengths)


def totals_of_nested(rows: Node, groups: Array) -> Node | None:
    """The sum of each group's rows, if those repeat the rows of the next smaller group."""
    parts = Rows([rows], rows.shape)
    if parts.atoms is None or rows.size != len(groups):
        return None
    columns = [atom.column for atom in parts.atoms.values()]
    items = partition(columns, rows.size, rows.size / _FEWEST_USES)
    count = int(groups[-1]) + 1
    if items is None or count * len(items.first) > 8 * rows.size:
        return None
    members = np.zeros((count, len(items.first)), bool)
    members[groups, items.group] = True
    if np.count_nonzero(members) < rows.size or (order := _nesting_order(members)) is None:
        return None
    (values,) = parts.remade([rows], lambda atom: atom.at(items.first[order]))
    return running_totals(broadcast_to(values, order.shape), members.sum(axis=1))


def nested_product(matrix: Array, vector: Node) -> Node | None:
    """matrix @ vector, if the rows of the matrix flag such sets."""
    if min(matrix.shape) < 4 * _FEWEST_USES:
        return None
    sample = matrix[:: max(len(matrix) // 8, 1)]
    if (
        not ((sample == 0) | (sample == 1)).all()
        or sample.mean() * min(matrix.shape) < _FEWEST_USES
    ):
        return None
    members = matrix == 1
    if np.count_nonzero(matrix) > np.count_nonzero(members):
        return None
    order = _nesting_order(members)
    if order is None:
        return None
    if (np.diff(order) == -1).all():  # Suffixes need no copy in reverse.
        return pick(affine_states(1.0, vector, 0.0, backwards=True), (~members).sum(axis=1))
    return running_totals(pick(vector, order), members.sum(axis=1))


def nested_log_sums(table: Node, axis: int) -> Node | None:
    """The same for logsumexp(where(flags, vector, -inf)) along one of a table's two axes."""
    if table.op != "where" or table.ndim != 2 or number(table.args[2]) != -np.inf:
        return None
    flags, vector, _ = table.args
    shapes = [(vector.size, 1)] if axis == 0 else [(vector.size,), (1, vector.size)]
    if not flags.is_constant or flags.shape != table.shape or vector.shape not in shapes:
        return None
    matrix, items = np.moveaxis(flags.attr != 0, axis, 1), reshape(vector, (-1,))
    shift = Shift(reduce_max(items))
    sums = nested_product(matrix, shift.exp(items)) if items.size == matrix.shape[1] else None
    return sums and shift.log(sums)


def _nesting_order(members: Array) -> Array | None:
    """An order of the columns in which each row's flags come first."""
    order = np.argsort(-members.sum(axis=0), kind="stable")
    ordered = members[:, order]
    return None if (ordered[:, 1:] > ordered[:, :-1]).any() else order
