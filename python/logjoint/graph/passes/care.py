"""How closely each node must keep to what was written.

A fast form is NaN wherever it would not be accurate, which sends the point to the careful program.
That only works if the NaN reaches the output, so whatever feeds a comparison or an index is exact,
unless the comparison only checks that a value is valid, or guards a power against a base of 0.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

from logjoint.graph.node import Node, number, topological
from logjoint.graph.ops.elementwise import ALL_HOLD, passes_nan
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import is_sign_check, is_zero_check

_FALSE_OF_NAN = ("less", "less_equal", "equal")
_COMPARISONS = (*_FALSE_OF_NAN, "not_equal")
_ALL, _FIRST, _SECOND = slice(None), slice(1), slice(1, 2)
_SENSITIVE = {
    **dict.fromkeys((*_COMPARISONS, "floor", "argsort", "callback", "random_draw"), _ALL),
    "where": _FIRST,
    "gather": _SECOND,
    "scatter": _SECOND,
}


class Care(IntEnum):
    FAST = 0
    DIVIDES = 1  # fast, but 1 - x / x must be 0, which it is not with a reciprocal
    EXACT = 2


def sensitive_arguments(node: Node) -> Sequence[Node]:
    """Those whose NaN, or whose last bit, may change the result without a sign."""
    if node.op not in _SENSITIVE or passes_nan(node.args[0] if node.op == "where" else node):
        return ()
    return node.args[_SENSITIVE[node.op]]


def care_of(
    roots: Sequence[Node], order: list[Node], least: Care, ranges: Ranges
) -> dict[Node, Care]:
    """For the nodes that are left once each optimistic one has chosen."""
    care = dict.fromkeys(roots, least)
    read = set(roots)  # other than as the test of a check

    def ask(nodes: Sequence[Node], level: Care) -> None:
        for node in nodes:
            if level >= care.get(node, level):
                care[node] = level

    for node in reversed(order):
        if node not in care:
            continue
        args = [chosen] if (chosen := chosen_for(node, care[node], ranges)) else node.args
        if node.op == "scan":
            body = node.attr
            inside = care_of(body.results, topological(body.results), Care.FAST, Ranges())
            care[node] = max(care[node], *(inside.get(x, Care.FAST) for x in body.carries))
            for x, arg in zip((*body.carries, *body.steps, *body.shared), args, strict=True):
                ask([arg], inside.get(x, Care.FAST))
        ask(args, max(care[node], Care.DIVIDES) if passes_nan(node) else care[node])
        if node not in read and _fails_with_any_part(node):
            continue
        is_check = not chosen and _is_check(node)
        read.update(args[is_check:])
        is_bound = node not in read and node.op in _FALSE_OF_NAN
        if node.op in _SENSITIVE and not (chosen or is_check or is_bound):
            ask(sensitive_arguments(node), Care.EXACT)
    return care


def chosen_for(node: Node, care: Care, ranges: Ranges) -> Node | None:
    """The argument that stands for the node, if that is known before the program runs."""
    if node.op == "optimistic":
        return node.args[care is Care.EXACT or (node.attr and not ranges[node.args[0]].is_regular)]
    if node.op != "where" or care is Care.EXACT or (test := node.args[0]).op != "equal":
        return None
    # A guard against zero, as on the base of a power, of what is positive.
    is_needless = number(test.args[1]) == 0 and ranges[test.args[0]].lowest > 0
    return node.args[2] if is_needless else None


def _is_check(node: Node) -> bool:
    """Whether it is a choice that gives NaN if what it compares is NaN."""
    if node.op != "where":
        return False
    return math.isnan(number(node.args[2]) or 0) or is_sign_check(node) or is_zero_check(node)


def _fails_with_any_part(test: Node) -> bool:
    """Whether it is an `and` or an `all`, which leaves each of its parts a check."""
    return test.op in ("mul", "sum", "view", "broadcast", "optimistic") or (
        test.op == "equal" and test.attr == ALL_HOLD
    )
