"""`y * f(x) + (1 - y) * f(-x)` takes one function for each row, as in a probit model by hand."""

import numpy as np

from logjoint.graph.node import apply, is_elementwise
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import SIMPLE_OPS, Term


def with_one_sign_by_row(terms: list[Term], ranges: Ranges) -> list[Term]:
    places = {
        (coefficient, node.op, node.attr, node.args[0]): k
        for k, (coefficient, weights, node) in enumerate(terms)
        if weights.ndim and len(node.args) == 1 and is_elementwise(node)
    }
    joined: dict[int, Term | None] = {}
    for (coefficient, op, attr, x), k in places.items():
        if x.op != "neg" or op in SIMPLE_OPS:
            continue
        if (other := places.get((coefficient, op, attr, x.args[0]))) is None:
            continue
        negated, plain = terms[k], terms[other]
        is_regular = ranges[negated.node].is_regular and ranges[plain.node].is_regular
        if is_regular and not np.logical_and(negated.weights, plain.weights).any():
            node = apply(op, x.args[0] * np.where(negated.weights, -1.0, 1.0), attr=attr)
            joined[k], joined[other] = (
                None,
                Term(coefficient, negated.weights + plain.weights, node),
            )
    return [term for k, given in enumerate(terms) if (term := joined.get(k, given))]
