"""Adds the terms of a log density up again, with as few sums across the lanes as can be."""

import math

import numpy as np

from logjoint.graph.node import Node, apply, constant, make
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.depths import Depths
from logjoint.graph.passes.row_terms import LOGARITHMS, Term

# A product's logarithm is right to a last bit of 1 a factor, which a coefficient magnifies.
_LARGEST_LOG_COEFFICIENT = 1e6
# Sums that cancel to less than this share of their size have lost too many digits.
_LEAST_SURVIVING_SHARE = 1e-7
# Each is about its largest argument, which is often taken from it in a sum apart. The last is the
# shift of a log-sum-exp.
_HAVE_LINEAR_TWINS = ("softplus", "logaddexp", "stop_gradient")


def add_up_terms(terms: list[Term], depths: Depths, by_products: bool) -> Node:
    """Terms of one coefficient and shape are added row by row, and those of one weight first."""
    fixed = 0.0
    groups: dict[Node, dict[tuple[int, ...], dict[float, list[Node]]]] = {}
    guards, may_cancel = [], []
    for term in terms:
        coefficient, weights, node = term
        if node.is_constant:
            weight, rows = float((weights * node.value).sum()), constant(1.0)
            if coefficient.is_constant:
                fixed += weight * float(coefficient.attr)
                continue
        else:
            weight, rows = _weighted(term, by_products)
        if rows.op == "sum_of_logs" and not coefficient.is_constant:
            guards.append(
                _unless(apply("abs", coefficient), _LARGEST_LOG_COEFFICIENT / abs(weight))
            )
        if node.op in _HAVE_LINEAR_TWINS and (node.size > 1 or node.op != "softplus"):
            may_cancel.append(reduce_sum(rows) * weight * coefficient)
        by_weight = groups.setdefault(coefficient, {}).setdefault(rows.shape, {})
        by_weight.setdefault(abs(weight), []).append(-rows if weight < 0 else rows)
    parts = [constant(fixed), *guards]
    for coefficient, by_shape in groups.items():
        sums = []
        for shape, by_weight in by_shape.items():
            each = [depths.add_up(nodes) * weight for weight, nodes in by_weight.items()]
            sums += [reduce_sum(depths.add_up(each))] if shape else each
        parts += (
            sums
            if coefficient.is_constant and coefficient.attr == 1
            else [depths.add_up(sums) * coefficient]
        )
    total = depths.add_up(parts)
    for part in may_cancel:
        total = total + _unless(
            apply("abs", part) * _LEAST_SURVIVING_SHARE, apply("abs", total) + 1.0
        )
    return total


def _unless(size: Node, limit: Node | float) -> Node:
    """NaN unless the size is below the limit, and otherwise 0."""
    return where(apply("less", size, limit), 0.0, math.nan)


def _weighted(term: Term, by_products: bool) -> tuple[float, Node]:
    """A number and a node whose product has the same sum as the term's weighted rows."""
    _, weights, node = term
    largest = float(weights.flat[np.abs(weights).argmax()])
    is_full = weights == largest
    is_uniform = bool(is_full.all())
    is_product = (
        by_products and node.op in LOGARITHMS and 0 < abs(largest) < _LARGEST_LOG_COEFFICIENT
    )
    if is_product and (is_uniform or (is_full | (weights == 0)).all()):
        return largest, make("sum_of_logs", (node if is_uniform else node * constant(is_full),), ())
    return (largest, node) if is_uniform else (1.0, node * constant(weights))
