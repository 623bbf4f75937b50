"""Arithmetic, comparisons, exponentials and logarithms."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, apply
from logjoint.graph.op import OPS, Op, elementwise_op

_PASSES_NAN, ALL_HOLD, _OF_FINITE = "passes NaN", "all hold", "of finite"


def where(condition: Any, chosen: Any, otherwise: Any) -> Node:
    return apply("where", condition, chosen, otherwise)


def optimistic(fast: Node, careful: Node, if_regular: bool = False) -> Node:
    """One real function twice: `fast` may give NaN wherever it would not be accurate.

    With `if_regular`, it is used only if bounds show that it is finite.
    """
    return apply("optimistic", fast, careful, attr=if_regular)


def uses_when_fast(roots: Sequence[Node], order: list[Node]) -> Counter[Node]:
    """How often the fast program uses each node."""
    uses = Counter(roots)
    for node in reversed(order):
        if node in uses:
            uses.update(node.args[:1] if node.op == "optimistic" else node.args)
    return uses


def finite_test(x: Node, allows_infinite: bool) -> Node:
    op = "less_equal" if allows_infinite else "less"
    return apply(op, apply("abs", x), np.inf, attr=_OF_FINITE)


def is_finite_test(node: Node) -> bool:
    return node.op in ("less", "less_equal") and node.attr == _OF_FINITE


def equal_passing_nan(a: Node, b: Node | float) -> Node:
    """a == b, where a NaN in either goes on to the result by another way."""
    return apply("equal", a, b, attr=_PASSES_NAN)


def passes_nan(node: Node) -> bool:
    return node.op == "equal" and node.attr == _PASSES_NAN


def is_count_of_all(count: Node, most: int) -> Node:
    """Whether a sum of this many truths holds them all."""
    return apply("equal", count, float(most), attr=ALL_HOLD)


def _expit(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1.0) / (1 + small)


def _divide_partial(node: Node, position: int) -> Node:
    return apply("reciprocal", node.args[1]) if position == 0 else -(node / node.args[1])


def _reciprocal_partial(node: Node, _: int) -> Node:
    # NaN where the square underflows, which would silently drop a slope.
    return -(apply("square", node) + apply("square", *node.args) * 0.0)


def _extreme_partial(node: Node, position: int) -> Node:
    first_wins = equal_passing_nan(node.args[0], node)
    return 1.0 - first_wins if position else first_wins


def _logaddexp_partial(node: Node, position: int) -> Node:
    difference = node.args[0] - node.args[1]
    return apply("expit", -difference if position else difference)


def _expit_partial(node: Node, _: int) -> Node:
    return node * apply("expit", -node.args[0])


def _tanh_slope(x: Array) -> Array:
    return 4 * _expit(2 * x) * _expit(-2 * x)


def _sign(x: Node) -> Node:
    return apply("less", 0.0, x) - apply("less", x, 0.0)


def _unwrapped(node: Node, *arrays: Array) -> Array:
    return np.broadcast_to(arrays[-1], node.shape)


elementwise_op("add", lambda node, i: 1.0, np.add)
elementwise_op("sub", lambda node, i: -1.0 if i else 1.0, np.subtract)
elementwise_op("mul", lambda node, i: node.args[1 - i], np.multiply)
elementwise_op("div", _divide_partial, np.divide)
elementwise_op("neg", lambda node, i: -1.0, np.negative)
elementwise_op("reciprocal", _reciprocal_partial, np.reciprocal)
elementwise_op("square", lambda node, i: node.args[0] * 2.0, np.square)
elementwise_op("sqrt", lambda node, i: apply("reciprocal", node) * 0.5, np.sqrt)
elementwise_op("abs", lambda node, i: _sign(node.args[0]), np.abs)
elementwise_op("floor", None, np.floor)
elementwise_op("minimum", _extreme_partial, np.minimum)
elementwise_op("maximum", _extreme_partial, np.maximum)
elementwise_op("less", None, np.less)
elementwise_op("less_equal", None, np.less_equal)
elementwise_op("equal", None, np.equal)
elementwise_op("not_equal", None, np.not_equal)
elementwise_op("exp", lambda node, i: node, np.exp)
elementwise_op("expm1", lambda node, i: apply("exp", node.args[0]), np.expm1)
elementwise_op("log", lambda node, i: apply("reciprocal", node.args[0]), np.log)
elementwise_op("log1p", lambda node, i: apply("reciprocal", node.args[0] + 1.0), np.log1p)
elementwise_op("softplus", lambda node, i: apply("expit", *node.args), lambda x: np.logaddexp(0, x))
elementwise_op("expit", _expit_partial, _expit)
elementwise_op("tanh", lambda node, i: apply("tanh_slope", *node.args), np.tanh)
elementwise_op("logaddexp", _logaddexp_partial, np.logaddexp)
elementwise_op("stop_gradient", None, lambda x: x)
# The derivative pass has its own rule for `where`, so that an untaken branch adds exactly 0.
elementwise_op("where", None, lambda condition, a, b: np.where(condition != 0, a, b))

# The rest are made only by passes.
# The argument, but NaN where it is infinite.
elementwise_op("finite", lambda node, i: 1.0, lambda x: x * 0 + x)
# The product, but 0 wherever either factor is 0.
elementwise_op(
    "weigh", lambda node, i: node.args[1 - i], lambda w, x: np.where((w == 0) | (x == 0), 0, w * x)
)
# 1 - tanh(x)², with all its digits in the tails.
elementwise_op("tanh_slope", None, _tanh_slope)
# exp(-|x|)
elementwise_op("decay", lambda node, i: -(node * _sign(node.args[0])), lambda x: np.exp(-np.abs(x)))
# See cpp/math/exp_log.hpp.
elementwise_op("quick_exp", None)
elementwise_op("quick_decay", None)
elementwise_op("quick_log", None)
elementwise_op("quick_log1p", None)
elementwise_op("log1p_of_fraction", None)
# The larger argument, but the second if either is NaN.
elementwise_op("larger", _extreme_partial, lambda a, b: np.where(b < a, a, b))
# (value, x, slope in x, y, slope in y, ...) is the value. It is gone before a graph is lowered.
OPS["with_slopes"] = Op(
    "elementwise",
    lambda node, *arrays: np.broadcast_to(arrays[0], node.shape),
    partial=lambda node, i: node.args[i + 1] if i % 2 else None,
)
OPS["optimistic"] = Op("elementwise", _unwrapped, partial=lambda node, i: 1.0 if i else None)
