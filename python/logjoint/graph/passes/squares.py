"""Replaces a sum of squares that are affine in the parameters by a triangular factor.

With K columns that is K rows instead of N, or K for each group if some columns belong to groups.
The factors come from orthogonal reductions of the data, so nothing cancels near the mode.
"""

import math
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, Shape, apply, constant, topological
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.products import design
from logjoint.graph.passes.factors import factors_of, product_of
from logjoint.graph.passes.row_terms import Partition, Rows, Term, partition
from logjoint.graph.passes.sparse import COLUMNS_PER_GATHER

_FEWEST_ROWS = 12
_MOST_COLUMNS, _MOST_GROUPED_COLUMNS = 512, 12
_MOST_NODES = 2000
_ROWS_AT_ONCE = 1 << 14
_MOST_WORK_ON_INDICATORS = 5e7  # about five milliseconds

# For each node, what multiplies it: an array that broadcasts to the rows. A design node's is for
# all its columns. The key None has the part that is constant.
Affine = dict[Node | None, Array]


class _Columns(NamedTuple):
    """Columns of data, and the scalar or vector that they multiply."""

    data: Array
    weights: Array  # a factor for each row
    parameters: Node | None

    def rows(self, start: int, stop: int) -> Array:
        return self.data[start:stop] * self.weights[start:stop, None]


def collapse_squares(term: Term) -> list[Term] | None:
    shape, count = term.node.shape, term.node.size
    if count < _FEWEST_ROWS or term.node.op not in ("square", "mul"):
        return None
    sign, powers = factors_of(term.node)
    squared = [
        x
        for x, power in powers.items()
        if power == 2 and x.shape == shape and not _is_by_group(x, shape)
    ]
    weights = term.flat_weights()
    direction = 1.0 if weights.min() >= 0 else -1.0
    if len(squared) != 1 or not (weights * direction >= 0).all():
        return None
    del powers[squared[0]]
    affine = _affine(squared[0])
    if affine is None or not all(_is_by_group(x, shape) for x in powers):
        return None
    root = np.sqrt(weights * direction)
    grouped = [x for x in affine if x and x.size > 1 and x.op != "design"]
    groups = _groups_of([*grouped, *powers], shape)
    crossed: dict[Node, Partition] = {}
    if groups is None and not powers:
        groups, crossed = _finest_and_crossed(grouped, shape)
        grouped = [x for x in grouped if x not in crossed]
    if groups is None:
        return None
    shared_nodes = [x for x in affine if x and x not in grouped]
    width = len(grouped) + 1
    for x in shared_nodes:
        width += (
            len(crossed[x].first) if x in crossed else x.args[1].size if x.op == "design" else 1
        )
    # A factor that differs by group makes every column one of the group's.
    by_group_width = width if powers else len(grouped)
    rows_left = by_group_width * len(groups.first)
    if width > min(_MOST_COLUMNS, count / 2) or by_group_width > _MOST_GROUPED_COLUMNS:
        return None
    if rows_left > count / 1.5:
        return None
    if crossed:
        columns_before = width + sum(COLUMNS_PER_GATHER - len(x.first) for x in crossed.values())
        is_cheaper = (rows_left + width) * width < count * columns_before
        if not is_cheaper or count * width**2 > _MOST_WORK_ON_INDICATORS:
            return None

    def columns(x: Node | None) -> _Columns:
        scale = np.broadcast_to(affine[x], shape).ravel() * root
        if x and x.op == "design":
            return _Columns(x.args[0].attr.reshape(count, -1), scale, x.args[1])
        if x and x in crossed:
            group, first = crossed[x]
            indicators = np.eye(len(first), dtype=np.int8)[group]
            return _Columns(indicators, scale, _levels([x], shape, crossed[x])[0])
        return _Columns(np.ones((count, 1), np.int8), scale, x)

    shared = [columns(x) for x in (*shared_nodes, None)]
    remade = _levels([*grouped, *powers], shape, groups)
    levels, factor = remade[: len(grouped)], constant(1.0)
    for x, power in zip(remade[len(grouped) :], powers.values(), strict=True):
        factor = factor * product_of({x: power})
    own = [columns(x)._replace(parameters=level) for x, level in zip(grouped, levels, strict=True)]
    residuals = (
        _by_group(own, shared, groups, by_group_width) if by_group_width else [_dense(shared)]
    )
    if not all(
        np.isfinite(x.attr).all() for x in topological(residuals) if x.is_constant and x.size > 1
    ):
        return None
    signed = np.asarray(sign * direction)
    return [Term(term.coefficient, signed, apply("square", x) * factor) for x in residuals]


def _groups_of(nodes: list[Node], shape: Shape) -> Partition | None:
    count, atoms = math.prod(shape), Rows(nodes, shape).atoms or {}
    return partition([atom.column for atom in atoms.values()], count, count / 2)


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


def _is_by_group(node: Node, shape: Shape) -> bool:
    """Whether rows differ only in which elements of some arrays they use."""
    count = math.prod(shape)
    border = Rows([node], shape).border
    return all(
        not x.is_constant
        and ((x.op == "gather" and has_fixed_rows(x)) or x.size < count)
        and x.op != "design"
        for x in border
    )


def _affine(root: Node) -> Affine | None:
    shape = root.shape

    def is_leaf(node: Node) -> bool:
        return node.size == 1 or node.shape != shape or node.op not in ("add", "sub", "neg", "mul")

    order = topological([root], is_leaf)
    if len(order) > _MOST_NODES:
        return None
    forms: dict[Node, Affine] = {}
    for node in order:
        parts = [forms[arg] for arg in node.args] if not is_leaf(node) else []
        if node.is_constant:
            forms[node] = {None: node.value}
        elif not parts:
            if not ((node.op == "design" and node.shape == shape) or _is_by_group(node, shape)):
                return None
            forms[node] = {node: np.ones(())}
        elif node.op == "mul":
            product = _product(*parts)
            if product is None:
                return None
            forms[node] = product
        else:
            forms[node] = form = dict(parts[0]) if node.op != "neg" else {}
            for x, scale in parts[-1].items():
                form[x] = form.get(x, 0.0) + (scale if node.op == "add" else -scale)
    return {None: np.zeros(())} | forms[root]


def _product(left: Affine, right: Affine) -> Affine | None:
    if min(len(left), len(right)) > 1 and len(left) * len(right) > _MOST_GROUPED_COLUMNS:
        return None
    form: Affine = {}
    for a, first in left.items():
        for b, second in right.items():
            x = a or b
            if a and b:
                matrix, other = (a, b) if a.op == "design" else (b, a)
                if matrix.op == "design" and other.size > 1:
                    return None
                x = (
                    design(matrix.args[0], matrix.args[1] * other)
                    if matrix.op == "design"
                    else a * b
                )
            form[x] = form.get(x, 0.0) + first * second
    return form


def _combination(factor: Array, columns: list[_Columns]) -> Node:
    """factor @ parameters, where the factor has a column for each of the data's."""
    total, start = constant(0.0), 0
    for each in columns[::-1]:
        width = each.data.shape[1]
        start -= width
        block = factor[:, start:][:, :width]
        if each.parameters is None:
            total = total + constant(block[:, 0])
        elif width > 1:
            total = total + design(constant(np.ascontiguousarray(block)), each.parameters)
        elif block.any() or len(block) == 1:
            total = total + each.parameters * constant(block[:, 0])
    return total


def _reduced(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _triangle(columns: list[_Columns]) -> Array:
    factor: Array = np.empty((0, sum(each.data.shape[1] for each in columns)))
    for start in range(0, len(columns[0].data), _ROWS_AT_ONCE):
        block = np.hstack([each.rows(start, start + _ROWS_AT_ONCE) for each in columns])
        factor = _reduced(np.vstack([factor, block]) if start else block)
    return factor


def _dense(columns: list[_Columns]) -> Node:
    return _combination(_triangle(columns), columns)


def _by_group(
    own: list[_Columns], shared: list[_Columns], groups: Partition, steps: int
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
