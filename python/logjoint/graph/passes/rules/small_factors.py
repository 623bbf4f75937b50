"""Spells out the factors and solves of tiny matrices cell by cell, with lanes across a stack."""

import math

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, constant
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to, reshape, stack
from logjoint.graph.passes.row_terms import is_guard
from logjoint.graph.passes.rules.columns import columns_of

_LARGEST_ALONE, _LARGEST_IN_STACK, _SHORTEST_STACK = 3, 4, 8

Cells = list[list[Node]]


def _cells(x: Node) -> Cells | None:
    """By row and column."""
    rows = columns_of(x, x.ndim - 2, range(x.shape[-2])) or []
    cells = [columns_of(row, row.ndim - 1, range(x.shape[-1])) for row in rows]
    return [row for row in cells if row] if cells and all(cells) else None


def _is_tiny(node: Node) -> bool:
    is_stack = math.prod(node.shape[:-2]) >= _SHORTEST_STACK
    return max(node.shape[-2:]) <= (_LARGEST_IN_STACK if is_stack else _LARGEST_ALONE)


def _matrices(cells: Cells, node: Node) -> Node:
    flat = [broadcast_to(cell, node.shape[:-2]) for row in cells for cell in row]
    return reshape(stack(flat, axis=-1), node.shape)


def _less_products(total: Node, left: list[Node], right: list[Node]) -> Node:
    for a, b in zip(left, right, strict=True):
        total = total - a * b
    return total


def _cholesky(node: Node) -> Node | None:
    if not _is_tiny(node) or not (a := _cells(node.args[0])):
        return None
    side, zero = len(a), constant(0.0)
    lower = [[zero] * side for _ in a]
    for j in range(side):
        pivot = _less_products(a[j][j], lower[j][:j], lower[j][:j])
        lower[j][j] = apply("sqrt", pivot)
        for i in range(j + 1, side):
            rest = _less_products(a[i][j], lower[i][:j], lower[j][:j])
            lower[i][j] = rest * apply("reciprocal", lower[j][j])
    # A failure at any step reaches the last pivot, and from there every cell.
    guard = where(apply("less", 0.0, pivot), 0.0, math.nan)
    return _matrices([[x if x is zero else x + guard for x in row] for row in lower], node)


def _solve_lower(node: Node) -> Node | None:
    if not _is_tiny(node) or not (lower := _cells(node.args[0])) or not (b := _cells(node.args[1])):
        return None
    (is_turned,), side = node.attr, len(lower)
    order = list(range(side))[:: -1 if is_turned else 1]
    for step, i in enumerate(order):
        weights = [lower[k][i] if is_turned else lower[i][k] for k in order[:step]]
        scale = apply("reciprocal", lower[i][i])
        b[i] = [
            _less_products(given, weights, [b[k][column] for k in order[:step]]) * scale
            for column, given in enumerate(b[i])
        ]
    return _matrices(b, node)


def _before_guard(node: Node) -> Node | None:
    """A function of a factor's cell, which can then share the work of making the factor."""
    (x,) = node.args
    is_guarded = x.op == "add" and x.args[0].op == "sqrt" and is_guard(x.args[1])
    return apply(node.op, x.args[0]) + x.args[1] if is_guarded else None


RULES: dict[str, list[Rule]] = {
    "cholesky": [_cholesky],
    "solve_lower": [_solve_lower],
    **{op: [_before_guard] for op in ("reciprocal", "log")},
}
