"""A model's own tests for NaN and infinity are taken to pass, and the result is NaN if one fails.

Otherwise all that they test would have to be exact, as in `lp if np.isfinite(lp) else -np.inf`.
"""

from functools import cache

from logjoint.graph.node import Node, substitute, topological
from logjoint.graph.ops.elementwise import is_finite_test, uses_when_fast
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.ops.reduction import nan_unless_finite, reduce_sum
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.trial import is_finite_at_trial_point


def without_finite_tests(log_density: Node) -> Node:
    order = topological([log_density])
    if not (tests := list(filter(is_finite_test, order))):
        return log_density
    uses, is_mostly_finite = uses_when_fast([log_density], order), cache(is_finite_at_trial_point)
    tested = {x: x.args[0].args[0] for x in tests if x in uses}
    passing = {test: x for test, x in tested.items() if is_mostly_finite(x)}
    # What bounds show to be finite needs no guard, unless it is so prone to overflow.
    guards = (
        nan_unless_finite(x) if x.op == "exp" else reduce_sum(x) * 0.0 for x in passing.values()
    )
    guarded = substitute(
        [sum(guards, log_density)], {x: broadcast_to(1.0, x.shape) for x in passing}
    )
    return rewrite(guarded, _chosen)[0]


def _chosen(node: Node) -> Node | None:
    if node.op != "where" or (holds := _truth(node.args[0])) is None:
        return None
    return broadcast_to(node.args[1 if holds else 2], node.shape)


def _truth(test: Node) -> bool | None:
    is_settled = test.is_constant and test.attr.all() == test.attr.any()
    return bool(test.attr.all()) if is_settled else None
