"""Checks a bound once for all rows, where nothing else is left to do for each.

The zeros and ones tricks leave such checks once their squares are collapsed. Some residual is
always near 0, so a point seldom fails this check and goes on to pass the careful program's.
"""

from logjoint.graph.node import Node, apply, constant, number
from logjoint.graph.ops.movement import reshape
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import Term, is_guard

_DEEPEST = 12


def without_lone_guards(terms: list[Term], ranges: Ranges) -> list[Term]:
    worked_on = {x.node.shape for x in terms if not (is_guard(x.node) or x.node.is_constant)}

    def for_all_rows(node: Node) -> Node | None:
        if not node.shape or node.shape in worked_on or number(node.args[1]) != 0:
            return None
        test, *values = node.args
        if test.op not in ("less", "less_equal"):
            return None
        left, right = _bound(test.args[0], True, ranges), _bound(test.args[1], False, ranges)
        return left and right and apply("where", apply(test.op, left, right), *values)

    return [x._replace(node=(is_guard(x.node) and for_all_rows(x.node)) or x.node) for x in terms]


def _bound(node: Node, is_upper: bool, ranges: Ranges, depth: int = _DEEPEST) -> Node | None:
    """The value that all rows would have if their squares were 0, if no row is beyond it."""
    if node.size == 1:
        return reshape(node, ())
    if node.op == "square":
        return constant(0.0) if not is_upper and ranges[node].is_regular else None
    rises = {"add": [True, True], "sub": [True, False], "neg": [False], "exp": [True]}.get(node.op)
    if node.op == "mul" and node.args[1].size == 1:
        factor = ranges[node.args[1]]
        rises = [factor.lowest >= 0, True] if not factor.lowest < 0 < factor.highest else None
    if not rises or not depth:
        return None
    bounds = [
        _bound(x, is_upper == up, ranges, depth - 1) for x, up in zip(node.args, rises, strict=True)
    ]
    return apply(node.op, *bounds) if all(bounds) else None
