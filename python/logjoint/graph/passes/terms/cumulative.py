"""Chances of categories that are differences of one rising function, as in an ordinal model.

They sum to 1 by their form, and none is negative if the cutpoints are in order. With nothing left
to check in each row, a row needs only the chance of its own category.
"""

import math

import numpy as np

from logjoint.graph.node import Node, apply, constant, number, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.row_terms import Rows, is_sign_check

_RISING = ("expit", "ndtr")
_FEWEST_ROWS, _MOST_TERMS = 32, 100


def by_own_category(log_density: Node, ranges: Ranges) -> Node:
    if not any(is_sign_check(x) and _cutpoints(x.args[2]) for x in topological([log_density])):
        return log_density

    def change(node: Node) -> Node | None:
        if is_sign_check(node) and (cutpoints := _cutpoints(node.args[2])):
            return node.args[2] + where(apply("less_equal", *cutpoints), 0.0, math.nan)
        if node.op == "add" and node.size >= _FEWEST_ROWS:
            return _telescoped(node, ranges)
        if node.op == "where" and node.args[0].op == "equal" and number(node.args[1]) == -math.inf:
            # The logarithm itself sends a chance of 0 to the careful program.
            chance, zero = node.args[0].args
            return (
                node.args[2]
                if number(zero) == 0 and _log_of_chosen(chance) is node.args[2]
                else None
            )
        return _log_of_chosen(node.args[0]) if node.op == "log" else None

    return rewrite([log_density], change)[0]


def _cutpoints(step: Node) -> tuple[Node, Node] | None:
    """For f(a) - f(b): what a and b do not share, the one that must be lower first."""
    if step.op != "sub" or step.size < _FEWEST_ROWS:
        return None
    first, second = step.args
    if first.op != second.op or first.op not in _RISING:
        return None
    (upper,), (lower,) = first.args, second.args
    if upper.op != lower.op or upper.op not in ("add", "sub"):
        return None
    if upper.args[1] is lower.args[1]:
        return lower.args[0], upper.args[0]
    if upper.args[0] is not lower.args[0]:
        return None
    return (lower.args[1], upper.args[1]) if upper.op == "add" else (upper.args[1], lower.args[1])


def _terms(total: Node) -> list[tuple[Node, int]]:
    """What it adds and subtracts, with their signs."""
    found, stack = list[tuple[Node, int]](), [(total, 1)]
    while stack and len(found) + len(stack) < _MOST_TERMS:
        node, sign = stack.pop()
        if node.op in ("add", "sub") and node.size == total.size:
            stack += [(node.args[1], -sign if node.op == "sub" else sign), (node.args[0], sign)]
        else:
            found.append((node, sign))
    return found + stack


def _telescoped(total: Node, ranges: Ranges) -> Node | None:
    terms = _terms(total)
    for x, sign in terms:
        if x.op not in _RISING or not ranges[x].is_regular:
            continue
        for other, left in (((x, -sign), 0.0), ((apply(x.op, -x.args[0]), sign), sign)):
            if other in terms:
                terms.remove(other)
                terms.remove((x, sign))
                rest = sorted((y * float(s) for y, s in terms), key=lambda y: y.size, reverse=True)
                return broadcast_to(sum(rest, constant(float(left))), total.shape)
    return None


def _log_of_chosen(chance: Node) -> Node | None:
    """The logarithm of a sum in which the data choose one term for each row, as such a choice."""
    terms = _terms(chance)
    if not all(x.op == "mul" and x.args[1].is_constant and sign > 0 for x, sign in terms):
        return None
    columns, masks = zip(*(x.args for x, _ in terms), strict=True)
    is_chosen = [mask.attr == 1 for mask in masks]
    is_choice = all(np.array_equal(x, mask.attr) for x, mask in zip(is_chosen, masks, strict=True))
    if not (is_choice and any(map(_cutpoints, columns)) and np.all(sum(is_chosen) == 1)):
        return None
    if Rows([chance], chance.shape).atoms is None:
        return None
    chosen = apply("log", columns[0])
    for column, mask in zip(columns[1:], masks[1:], strict=True):
        chosen = where(mask, apply("log", column), chosen)
    return broadcast_to(chosen, chance.shape)
