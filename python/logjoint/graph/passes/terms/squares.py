"""Replaces a sum of squares that are affine in the parameters by a triangular factor.

With K columns that is K rows instead of N, or K for each group if some columns belong to groups.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, Shape, apply, constant, topological
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import broadcast_to, unstack
from logjoint.graph.ops.products import design
from logjoint.graph.passes.affine import Affine, affine_form, is_by_group
from logjoint.graph.passes.factors import Powers, factors_of, product_of
from logjoint.graph.passes.row_terms import Atom, Partition, Rows, Term, partition
from logjoint.graph.passes.terms.designs import COLUMNS_PER_GATHER
from logjoint.graph.passes.terms.shared_tables import shared_tables
from logjoint.graph.passes.terms.triangles import MOST_SPELT_STEPS, Columns, reduced_rows

_FEWEST_ROWS = 12
_MOST_COLUMNS, _MOST_SCALES = 512, 16
_MOST_WORK_ON_INDICATORS = 5e7  # about five milliseconds
_FEW_INDICATORS, _COLUMNS_PER_PICK = 128, 6


class _Plan(NamedTuple):
    groups: Partition
    grouped: list[Node]  # the same within each group
    crossed: dict[Node, Partition]  # by other groupings, with a column for each of their groups
    by_group_width: int
    cost: int  # in entries of the factors


def collapse_squares(term: Term) -> list[Term] | None:
    shape, count = term.node.shape, term.node.size
    if count < _FEWEST_ROWS or term.node.op not in ("square", "mul"):
        return None
    sign, powers = factors_of(term.node)
    weights = term.flat_weights()
    direction = 1.0 if weights.min() >= 0 else -1.0
    if not (weights * direction >= 0).all():
        return None
    squared = [x for x, power in powers.items() if power == 2 and x.shape == shape]
    forms = {x: form for x in squared if not is_by_group(x, shape) and (form := affine_form(x))}
    if len(forms) != 1:
        return None
    ((residual, affine),) = forms.items()
    del powers[residual]
    # The other factors, such as a precision, must prove to have few values.
    if powers and Rows(list(powers), shape).atoms is None:
        return None
    plan = _plan(affine, list(powers), shape)
    if not powers and (joined := _with_tables_as_designs(affine, shape, plan)):
        affine, plan = joined
    is_wide = not plan or plan.by_group_width > MOST_SPELT_STEPS
    if powers and is_wide and (parts := _for_each_scale(term, sign, residual, powers)):
        return parts
    if plan is None:
        return None
    groups, grouped, crossed, by_group_width, _ = plan
    root = np.sqrt(weights * direction)

    def columns(x: Node | None) -> Columns:
        scale = np.broadcast_to(affine[x], shape).ravel() * root
        if x and x.op == "design":
            return Columns(x.args[0].attr.reshape(count, -1), scale, x.args[1])
        if x and x in crossed:
            group, first = crossed[x]
            indicators = np.eye(len(first), dtype=np.int8)[group]
            return Columns(indicators, scale, _levels([x], shape, crossed[x])[0])
        return Columns(np.ones((count, 1), np.int8), scale, x)

    shared = [columns(x) for x in affine if x and x not in grouped] + [columns(None)]
    levels, factor = _levels(grouped, shape, groups), _factor_of_each(powers, shape, groups)
    own = [columns(x)._replace(parameters=level) for x, level in zip(grouped, levels, strict=True)]
    residuals = reduced_rows(own, shared, groups, by_group_width)
    if not all(
        np.isfinite(x.attr).all() for x in topological(residuals) if x.is_constant and x.size > 1
    ):
        return None
    signed = np.asarray(sign * direction)
    return [Term(term.coefficient, signed, apply("square", x) * factor) for x in residuals]


def _for_each_scale(term: Term, sign: float, residual: Node, powers: Powers) -> list[Term] | None:
    """With many columns and a few scales, the rows of each scale have a factor of their own."""
    shape, rows = residual.shape, Rows([residual], residual.shape)
    groups = _groups_of(list(powers), shape)
    if not groups or len(groups.first) > _MOST_SCALES or not rows.atoms:
        return None
    factor, collapsed = _factor_of_each(powers, shape, groups), []
    scales = unstack(broadcast_to(factor, groups.first.shape))
    for group, scale in enumerate(scales):
        own = np.flatnonzero(groups.group == group)
        (part,) = rows.remade([residual], partial(_used_part, rows=own))
        square = broadcast_to(apply("square", part), own.shape)
        whole = Term(term.coefficient * scale, term.flat_weights()[own] * sign, square)
        collapsed += collapse_squares(whole) or [whole]
    return collapsed if 2 * sum(x.node.size for x in collapsed) <= residual.size else None


def _used_part(atom: Atom, rows: Array) -> Node:
    """Without the columns of a design that only other rows use."""
    if atom.kind != "design" or not atom.source:
        return atom.at(rows)
    matrix = atom.column[rows]
    used = np.flatnonzero(matrix.any(axis=0) | ~atom.column.any(axis=0))
    return (
        design(constant(matrix[:, used]), gather(atom.source, used)) if used.size else atom.at(rows)
    )


def _factor_of_each(powers: Powers, shape: Shape, groups: Partition) -> Node:
    factor = constant(1.0)
    for x, power in zip(_levels(list(powers), shape, groups), powers.values(), strict=True):
        factor = factor * product_of({x: power})
    return factor


def _plan(affine: Affine, factors: list[Node], shape: Shape) -> _Plan | None:
    """None unless the triangular factors would be less work than the rows."""
    grouped = [x for x in affine if x and x.size > 1 and x.op != "design"]
    choices = [(_groups_of([*grouped, *factors], shape), dict[Node, Partition]())]
    if not factors and len(grouped) > 1:
        choices.append(_finest_and_crossed(grouped, shape))
    plans = (
        _planned(affine, bool(factors), groups, [x for x in grouped if x not in crossed], crossed)
        for groups, crossed in choices
        if groups
    )
    return min(filter(None, plans), key=lambda plan: plan.cost, default=None)


def _planned(
    affine: Affine,
    has_factors: bool,
    groups: Partition,
    grouped: list[Node],
    crossed: dict[Node, Partition],
) -> _Plan | None:
    count = len(groups.group)
    plain_width = sum(x.args[1].size if x and x.op == "design" else 1 for x in affine)
    width = plain_width + sum(len(each.first) - 1 for each in crossed.values())
    # A factor that differs by group makes every column one of the group's.
    by_group_width = width if has_factors else len(grouped)
    rows_left = by_group_width * len(groups.first)
    if width > min(_MOST_COLUMNS, count / 2) or rows_left > count / 1.5:
        return None
    cost = (rows_left + width) * width
    if crossed and (
        cost > count * (plain_width + COLUMNS_PER_GATHER * len(crossed))
        or not _is_quick_to_reduce(count, width)
    ):
        return None
    return _Plan(groups, grouped, crossed, by_group_width, cost)


def _is_quick_to_reduce(count: int, width: int) -> bool:
    """For indicators, whose rows would cost little as they are."""
    return width <= _FEW_INDICATORS or count * width**2 <= _MOST_WORK_ON_INDICATORS


def _with_tables_as_designs(
    affine: Affine, shape: Shape, other: _Plan | None
) -> tuple[Affine, _Plan] | None:
    """A column for each element of a table that a row reads more than once, if that is cheaper."""
    count, tables = math.prod(shape), shared_tables(affine, shape)
    width = sum(table.used.size for table in tables)
    most = other.cost if other else sum(table.picks for table in tables) * _COLUMNS_PER_PICK
    if not tables or width**2 >= most or not _is_quick_to_reduce(count, width):
        return None
    joined = {x: by for x, by in affine.items() if not any(x in table.parts for table in tables)}
    joined |= {table.as_design(affine, shape): np.ones(()) for table in tables}
    plan = _plan(joined, [], shape)
    return (joined, plan) if plan and (not other or plan.cost < other.cost) else None


def _groups_of(nodes: list[Node], shape: Shape) -> Partition | None:
    count, atoms = math.prod(shape), Rows(nodes, shape).atoms
    if atoms is None:
        return None
    columns = [atom.column for atom in atoms.values()]
    groups = partition(columns, count, count / 2)
    if not groups or len(columns) < 2:
        return groups
    # In the order of a table, so that the groups may read it as a slice.
    order = np.argsort(columns[0].reshape(count, -1)[groups.first, 0], kind="stable")
    return Partition(np.argsort(order)[groups.group], groups.first[order])


def _levels(nodes: list[Node], shape: Shape, groups: Partition) -> list[Node]:
    """Each node's value in each group."""
    return Rows(nodes, shape).remade(nodes, lambda atom: atom.at(groups.first))


def _finest_and_crossed(
    nodes: list[Node], shape: Shape
) -> tuple[Partition | None, dict[Node, Partition]]:
    """The finest of the nodes' groupings, and those that cut across it and so become columns."""
    each = {x: groups for x in nodes if (groups := _groups_of([x], shape))}
    if len(each) < len(nodes):
        return None, {}
    finest = max(each.values(), key=lambda groups: len(groups.first))
    return finest, {x: groups for x, groups in each.items() if not finest.decides(groups.group)}
