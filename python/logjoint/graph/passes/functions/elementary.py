"""The last pass: spells functions out so that they share their exponentials and logarithms."""

import math

from logjoint.graph.builder import Rule, rules_paused
from logjoint.graph.node import Node, apply, make, number, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.ops.reduction import reduce_sum, spelt_out_logsumexp
from logjoint.graph.passes.functions.lost_nans import EXACT, mark_exact
from logjoint.graph.passes.functions.separable import separate_exponentials
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rewrite import rewrite

# The executor multiplies up to eight factors before it takes the exponent out of their product.
_SMALLEST_FACTOR = 1e-36

REQUIRED_RULES: dict[str, list[Rule]] = {
    "logsumexp": [lambda node: spelt_out_logsumexp(node, node.args[0])],
}
RULES_FOR_ADJOINTS: dict[str, list[Rule]] = {
    "tanh_slope": [lambda node: 1.0 - apply("square", apply("tanh", *node.args))],
}


def _without_sign(x: Node) -> Node:
    return x.args[0] if x.op == "neg" else x


def _expit(x: Node, decay: str) -> Node:
    small = apply(decay, _without_sign(x))
    is_negative = apply("less", 0.0, x.args[0]) if x.op == "neg" else apply("less", x, 0.0)
    return where(is_negative, small, 1.0) * apply("reciprocal", small + 1.0)


def _hinge(node: Node, decay: str) -> tuple[Node, Node]:
    """For softplus or logaddexp: the larger exponent, and what log1p is taken of."""
    if node.op == "softplus":
        return apply("larger", 0.0, node.args[0]), apply(decay, _without_sign(node.args[0]))
    return apply("larger", *node.args), apply(decay, _without_sign(node.args[0] - node.args[1]))


def for_functions(node: Node) -> Node | None:
    return _expit(node.args[0], "decay") if node.op == "expit" else None


def for_densities(roots: list[Node]) -> list[Node]:
    with rules_paused():
        roots = mark_exact(roots)
    # Sums first, since they must see which function they sum.
    roots = rewrite(separate_exponentials(roots), _sum_of_logs)
    order = topological(roots)
    exponents = {node.args[0] for node in order if node.op == "exp"}
    products = {frozenset(node.args): node for node in order if node.op == "mul"}

    def shared(node: Node) -> Node | None:
        """w x^2 as (w x) x, if the slope needs w x anyway."""
        for square, weight in (node.args, node.args[::-1]) if node.op == "mul" else ():
            if square.op == "square" and (half := products.get(frozenset((*square.args, weight)))):
                return half * square.args[0]
        return None

    def inverted(node: Node) -> Node | None:
        """exp(-x) as 1 / exp(x), if that is needed anyway."""
        is_free = node.op == "exp" and node.attr != EXACT
        if is_free and _is_negated(node.args[0]) and -node.args[0] in exponents:
            return apply("reciprocal", apply("quick_exp", -node.args[0]))
        return None

    if any(map(_is_negated, exponents)):
        roots = rewrite(roots, inverted)
    with rules_paused():  # They have seen all of this already.
        return rewrite(rewrite(roots, shared), _quickly)


def _is_negated(x: Node) -> bool:
    return x.op == "neg" or (x.op == "mul" and (number(x.args[1]) or 0) < 0)


def _quickly(node: Node) -> Node | None:
    if node.op == "expit":
        return _expit(node.args[0], "quick_decay")
    if node.op in ("softplus", "logaddexp"):
        larger, small = _hinge(node, "quick_decay")
        return larger + apply("log1p_of_fraction", small)
    if node.op in ("exp", "log", "log1p") and node.attr != EXACT:
        return apply(f"quick_{node.op}", *node.args)
    return without_derivative_marks(node)


def without_derivative_marks(node: Node) -> Node | None:
    is_mark = node.op in ("stop_gradient", "with_slopes")
    return broadcast_to(node.args[0], node.shape) if is_mark else None


def _sum_of_logs(node: Node) -> Node | None:
    if node.op != "sum_of_logs":
        return None
    (terms,) = node.args
    mask = None
    if terms.op == "mul":
        terms, mask = terms.args

    def masked(x: Node) -> Node:
        return broadcast_to(x * mask if mask else x, node.args[0].shape)

    def log_product(factors: Node) -> Node:
        return (
            make("log_product", (factors,), ())
            if factors.size > 4
            else reduce_sum(apply("log", factors))
        )

    if terms.op in ("softplus", "logaddexp"):
        larger, small = _hinge(terms, "quick_decay")
        return reduce_sum(masked(larger)) + log_product(masked(small) + 1.0)
    if terms.op not in ("log", "log1p"):
        return reduce_sum(node.args[0])
    (x,) = terms.args
    factors = masked(x) + 1.0 if terms.op == "log1p" else masked(x) + (1.0 - mask) if mask else x
    is_large_enough = terms.op == "log1p" and Ranges()[x].lowest >= 0
    if not is_large_enough and (mask or factors.size > 4):
        # A weight of 0 does not hide a logarithm that is not finite.
        least = mask * _SMALLEST_FACTOR if mask else _SMALLEST_FACTOR
        is_valid = apply("less", least, x + 1.0 if terms.op == "log1p" else x)
        factors = where(is_valid, factors, math.nan)
    return log_product(factors)
