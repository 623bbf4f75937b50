"""Chances of categories that are differences of one rising function, as in an ordinal model.

They sum to 1 by their form, and none is negative if the cutpoints are in order. With nothing left
to check in each row, a row needs only the chance of its own category.
"""

import math

from logjoint.graph.node import Node, apply, constant, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.row_terms import is_sign_check, is_zero_check

_RISING = ("expit", "ndtr")
_FEWEST_ROWS, _MOST_TERMS = 32, 100


def by_own_category(log_density: Node, ranges: Ranges) -> Node:
    if not any(is_sign_check(x) and _cutpoints(x.args[2]) for x in topological([log_density])):
        return log_density

    def change(node: Node) -> Node | None:
        if is_sign_check(node) and (cutpoints := _cutpoints(node.args[2])):
            return node.args[2] + where(apply("less_equal", *cutpoints), 0.0, math.nan)
        if is_zero_check(node) and node.args[2].args[0].op == "where":
            return node.args[2]  # The logarithm itself sends a chance of 0 to the careful program.
        is_total = node.op == "add" and node.size >= _FEWEST_ROWS
        return _telescoped(node, ranges) if is_total else None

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
