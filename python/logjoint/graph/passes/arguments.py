"""Other forms of a family's argument, in which its density takes fewer functions for each row."""

from collections.abc import Sequence

import numpy as np

from logjoint.graph.node import Node, apply, constant, make, number
from logjoint.graph.ops.indexing import gather
from logjoint.graph.passes.factors import factors_of, product_of
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rules.bounded import has_cheap_log
from logjoint.graph.passes.rules.simplify import share_of


def as_logit(probability: Node, ranges: Ranges) -> Node | None:
    """u, if the node is expit(u) and u takes no function for each row."""
    op, args = probability.op, probability.args
    if op == "gather" and (inner := as_logit(args[0], ranges)):
        return gather(inner, args[1])
    if op in ("view", "broadcast") and (inner := as_logit(args[0], ranges)):
        return make(op, (inner,), probability.shape, probability.attr)
    if share := share_of(probability):
        own, other, _ = share
        if all(has_cheap_log(x, probability.size, ranges) for x in (own, other)):
            return apply("log", own) - apply("log", other)
    return args[0] if op == "expit" else None


def with_plain_complement(probability: Node) -> Node:
    """1 - exp(u) as -expm1(u), so that the logarithm of its complement is seen to be u."""
    if probability.op == "sub" and number(probability.args[0]) == 1:
        rest = probability.args[1]
        if rest.op == "exp" and rest.shape == probability.shape:
            return -apply("expm1", rest.args[0])
    return probability


def without_idle_cells(args: Sequence[Node], ranges: Ranges) -> tuple[Node, Node] | None:
    """A positive rate and a mask, if the data make the rate 0 only where the count is 0 too."""
    counts, rate = args
    sign, powers = factors_of(rate)
    data = [x for x, power in powers.items() if x.is_constant and power == 1 and not x.attr.all()]
    if sign < 0 or len(data) != 1 or not counts.is_constant:
        return None
    is_idle = data[0].attr == 0
    del powers[data[0]]
    if np.any(is_idle & (counts.attr != 0)) or not all(ranges[x].is_positive for x in powers):
        return None
    return constant(data[0].attr + is_idle) * product_of(powers), constant(~is_idle)
