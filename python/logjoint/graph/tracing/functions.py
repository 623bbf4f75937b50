"""Functions that NumPy lacks, for concrete and traced arguments alike, without SciPy.

Concrete arguments give NumPy values; if any argument is traced, so is the result.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.ops import linalg as linalg_ops
from logjoint.graph.ops.formula import find_formula
from logjoint.graph.ops.reduction import Shift
from logjoint.graph.tracing import indexing, linalg, reductions, ufuncs
from logjoint.graph.tracing.concrete import as_numbers
from logjoint.graph.tracing.data import Array, Data
from logjoint.graph.tracing.reductions import Axes
from logjoint.graph.tracing.traced import Traced, as_node, as_traced, is_traced

_ARRAYS = (np.ndarray, Array, Data)


def _concrete_or_traced(function: Callable[..., Traced]) -> Callable[..., Any]:
    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if is_traced(args) or is_traced(tuple(kwargs.values())):
            return result
        node = result.node
        value = node.value if node.is_constant else evaluate([node], {})[0]
        return np.array(value, result.dtype)[()]

    return apply


def _on_lanes(op: str, x: Any) -> Any:
    if is_traced(x):
        return ufuncs.lane_op(op, x)
    return np.asarray(_core.map_lanes(op, as_numbers(x)))[()]


def formula(name: str, *args: Any) -> Any:
    """A formula of the C++ core, such as "gammaln" or "normal.logpdf"."""
    if is_traced(args):
        return ufuncs.formula(name, *args)
    return np.asarray(find_formula(name)(*map(as_numbers, args)))[()]


def optimistic(fast: Any, careful: Any) -> Any:
    """One function spelt twice: `fast` may be NaN where it would be inaccurate."""
    if is_traced(fast) or is_traced(careful):
        return Traced(g.optimistic(as_node(fast), as_node(careful)))
    return careful


def finite(x: Any) -> Traced:
    """The same, but NaN where it is infinite, which a later function could hide."""
    return ufuncs.lane_op("finite", x)


@_concrete_or_traced
def stop_gradient(x: Any) -> Traced:
    return ufuncs.lane_op("stop_gradient", x)


def softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    return _on_lanes("softplus", x)


def expit(x: Any) -> Any:
    """1 / (1 + exp(-x)), the inverse of `logit`."""
    return _on_lanes("expit", x)


def logit(p: Any) -> Any:
    """log(p / (1 - p))."""
    return formula("logit", p)


@_concrete_or_traced
def logsumexp(a: Any, axis: Axes = None, b: Any = None, keepdims: bool = False) -> Traced:
    """log(sum(b * exp(a))) without overflow, over all elements unless `axis` is given."""
    x = as_traced(a)
    if b is None:
        return reductions.reduced(reductions.log_sum_exp, x, axis, keepdims)
    counted = ufuncs.where(as_traced(b) != 0, x, -np.inf)
    top = reductions.largest(ufuncs.lane_op("stop_gradient", counted), axis, keepdims=True)
    shift = ufuncs.where(top.isfinite(), top, 0.0)
    # An element without weight may lie far above the rest, and still has a slope in its weight.
    scaled = np.minimum(x - shift, ufuncs.where(counted == x, np.inf, 700.0)).exp()
    sums = reductions.total(b * scaled, axis, keepdims=keepdims)
    return optimistic(
        _weighted_log_sum(x, b, axis, keepdims), sums.log() + shift.reshape(sums.shape)
    )


def _weighted_log_sum(x: Traced, b: Any, axis: Axes, keepdims: bool) -> Traced:
    """NaN where the largest element has so little weight that the others underflow."""
    x = as_traced(np.broadcast_arrays(x, b)[0])
    shift = Shift(reductions.largest(x, axis, keepdims=True).node)
    sums = reductions.total(b * Traced(shift.exp(x.node)), axis, keepdims=True)
    logs = Traced(shift.log(sums.node))
    return logs if keepdims else logs.squeeze(axis)


def log_softmax(x: Any, axis: Axes = None) -> Any:
    """x - logsumexp(x), over all elements unless `axis` is given."""
    if not is_traced(x):
        with np.errstate(all="ignore"):
            shifted = _below_largest(x, axis)
            return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    x = as_traced(x)
    shifted = x - reductions.largest(ufuncs.lane_op("stop_gradient", x), axis, keepdims=True)
    careful = shifted - logsumexp(shifted, axis, keepdims=True)
    return optimistic(x - logsumexp(x, axis, keepdims=True), careful)


def softmax(x: Any, axis: Axes = None) -> Any:
    """exp(x) / sum(exp(x)), over all elements unless `axis` is given."""
    if is_traced(x):
        return log_softmax(x, axis).exp()
    with np.errstate(all="ignore"):
        weights = np.exp(_below_largest(x, axis))
        return weights / weights.sum(axis, keepdims=True)


def _below_largest(x: Any, axis: Any) -> Any:
    x = as_numbers(x).astype(float, copy=False)
    return x - x.max(axis, keepdims=True, initial=-np.inf)


@_concrete_or_traced
def take_last(x: Any, index: Any) -> Traced:
    """x[..., index] by element: `index` broadcasts against the leading axes of `x`."""
    x = as_traced(x)
    return as_traced(indexing.get_item(x, (*np.indices(x.shape[:-1], sparse=True), index)))


@_concrete_or_traced
def cholesky(a: Any) -> Traced:
    """The lower factor, from the lower triangle of `a`; NaN unless it is positive definite."""
    return linalg.cholesky(as_traced(a))


def solve_triangular(a: Any, b: Any, trans: int | str = 0, lower: bool = False) -> Any:
    """Solve a x = b, or with `trans` a.T x = b. As in SciPy, `a` is upper unless `lower`."""
    transposed = (trans not in (0, "N")) == bool(lower)
    if not _is_one_system(a, b):
        return _solve_triangular(a, b, transposed, lower)
    arrays = (a if lower else a.T, b.reshape(len(b), -1))
    return _core.run_routine("solve_lower", arrays, arrays[1].shape, (transposed,)).reshape(b.shape)


def _is_one_system(a: Any, b: Any) -> bool:
    """Whether these are a matrix and its right sides as plain doubles, which need no graph."""
    are_doubles = type(a) in _ARRAYS and type(b) in _ARRAYS and a.dtype == b.dtype == float
    return are_doubles and 0 < b.ndim <= 2 and b.size > 0 and a.shape == (len(b), len(b))


@_concrete_or_traced
def _solve_triangular(a: Any, b: Any, transposed: bool, lower: bool) -> Traced:
    factor = a if lower else as_traced(a).mT
    return linalg.solved(linalg_ops.solve_lower, factor, b, transposed=transposed)


def cho_solve(factor_and_lower: tuple[Any, bool], b: Any) -> Any:
    """Solve a x = b, given the Cholesky factor of `a` and whether it is the lower one."""
    factor, lower = factor_and_lower
    sides = as_traced(b) if is_traced(b) else as_numbers(b)
    columns = sides[:, None] if sides.ndim == 1 else sides
    half = solve_triangular(factor, columns, int(not lower), lower)
    whole = solve_triangular(factor, half, int(lower), lower)
    return whole[..., 0] if sides.ndim == 1 else whole


@_concrete_or_traced
def expm(a: Any) -> Traced:
    """The matrix exponential."""
    return Traced(linalg_ops.expm(linalg.square_matrices(a)))
