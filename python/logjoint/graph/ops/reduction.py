"""Sums and maxima over axes."""

import math
from collections.abc import Sequence

import numpy as np

from logjoint.graph.node import Node, Shape, apply, constant, make
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.movement import broadcast_to, reshape

Axes = int | Sequence[int] | None

_SMALLEST_SUM = 1e-200


def _reduce(op: str, x: Node, axes: Axes, empty: float) -> Node:
    every, shape = range(x.ndim), x.shape[:0]
    chosen: Sequence[int] = every
    if axes is not None:
        chosen = sorted(
            {every[k] for k in ([axes] if isinstance(axes, int | np.integer) else axes)}
        )
        shape = tuple([n for axis, n in enumerate(x.shape) if axis not in chosen])
    if x.size == 0:
        return constant(np.full(shape, empty))
    if math.prod(shape) == x.size:
        return reshape(x, shape)
    return make(op, (x,), shape, tuple(chosen))


def reduce_sum(x: Node, axes: Axes = None) -> Node:
    return _reduce("sum", x, axes, 0.0)


def nan_unless_finite(x: Node) -> Node:
    """0, or NaN if an element is not finite, which a product with 0 would have shown."""
    return apply("where", apply("less", apply("abs", reduce_sum(x)), math.inf), 0.0, math.nan)


def reduce_max(x: Node, axes: Axes = None) -> Node:
    return _reduce("max", x, axes, -np.inf)


def logsumexp(x: Node, axis: Axes = None) -> Node:
    return _reduce("logsumexp", x, axis, -np.inf)


def sum_to(x: Node, shape: Shape) -> Node:
    """x summed over the axes along which an array of this shape would be broadcast to it."""
    if x.shape == shape:
        return x
    lead = x.ndim - len(shape)
    axes = [axis for axis in range(x.ndim) if axis < lead or shape[axis - lead] == 1]
    return reshape(reduce_sum(x, axes), shape)


def with_axes_kept(reduction: Node, x: Node) -> Node:
    """x, which has the shape of a reduction, with the reduced axes back at length one."""
    if not x.shape:
        return x
    source = reduction.args[0].shape
    shape = [1 if axis in reduction.attr else n for axis, n in enumerate(source)]
    while shape[0] == 1 and len(shape) > x.ndim:
        del shape[0]
    return reshape(x, shape)


def shift_for(largest: Node) -> Node:
    """What to take from exponents so that they cannot overflow."""
    usable = apply("less", apply("abs", largest), np.inf)
    return apply("stop_gradient", apply("where", usable, largest, 0.0))


def spelt_out_logsumexp(node: Node, x: Node) -> Node:
    shift = shift_for(reduce_max(x, node.attr))
    total = reduce_sum(apply("exp", x - with_axes_kept(node, shift)), node.attr)
    return apply("log", total) + shift


class Shift:
    """Takes logarithms of sums of exponentials that share their largest exponent."""

    def __init__(self, largest: Node) -> None:
        self._by = apply("stop_gradient", largest)

    def exp(self, x: Node) -> Node:
        return apply("exp", x - self._by)

    def log(self, sums: Node) -> Node:
        """NaN for a sum so far below the largest that its terms may have underflowed."""
        is_accurate = apply("less", _SMALLEST_SUM, sums)
        return apply("log", apply("where", is_accurate, sums, np.nan)) + self._by


def _max_derivative(node: Node, adjoint: Node, _: int) -> Node:
    winners = apply("equal", node.args[0], with_axes_kept(node, node))
    share = adjoint / reduce_sum(winners, node.attr)
    return apply("where", winners, with_axes_kept(node, share), 0.0)


def _logsumexp_derivative(node: Node, adjoint: Node, _: int) -> Node:
    shares = apply("exp", node.args[0] - with_axes_kept(node, node))
    return apply("weigh", with_axes_kept(node, adjoint), shares)


def _sum_derivative(node: Node, adjoint: Node, _: int) -> Node:
    return broadcast_to(with_axes_kept(node, adjoint), node.args[0].shape)


def _batch(node: Node, args: Sequence[Node], _: Sequence[bool], length: int) -> Node:
    return make(node.op, (args[0],), (*node.shape, length), node.attr)


def _evaluate_logsumexp(node: Node, x: np.ndarray) -> np.ndarray:
    largest = np.max(x, node.attr, keepdims=True)
    shift = np.where(np.isfinite(largest), largest, 0.0)
    return np.log(np.exp(x - shift).sum(node.attr)) + shift.reshape(node.shape)


OPS["sum"] = Op("structural", lambda node, x: x.sum(node.attr), _sum_derivative, batching=_batch)
OPS["max"] = Op("structural", lambda node, x: x.max(node.attr), _max_derivative, batching=_batch)
OPS["logsumexp"] = Op("structural", _evaluate_logsumexp, _logsumexp_derivative, batching=_batch)
# Made by passes: a whole sum of logarithms that may be taken as the logarithm of a product, and
# that logarithm of a product of numbers which are all well above the subnormal range.
OPS["sum_of_logs"] = Op("structural", lambda node, x: x.sum(), _sum_derivative)
OPS["log_product"] = Op(
    "structural",
    lambda node, x: np.log(x).sum(),
    batching=lambda node, args, *_: reduce_sum(apply("quick_log", *args), range(args[0].ndim - 1)),
)
