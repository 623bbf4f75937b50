"""Sums, products, extremes and moments along axes, and running forms of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from logjoint.graph import build as g
from logjoint.graph.ops.elementwise import is_count_of_all
from logjoint.graph.passes.running import nested_log_sums
from logjoint.graph.tracing.concrete import BOOL, INT
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.traced import Traced, as_traced
from logjoint.graph.tracing.ufuncs import is_number, truth, where

Axes = int | tuple[int, ...] | None
Reducer = Callable[[Traced, tuple[int, ...]], Traced]
Pairwise = Callable[[Traced, Traced], Traced]


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))


def reduced(reducer: Reducer, x: Traced, axis: Axes, keepdims: bool) -> Traced:
    axes = axes_of(axis, x.ndim)
    result = reducer(x, axes)
    if not keepdims:
        return result
    kept = [1 if place in axes else n for place, n in enumerate(x.shape)]
    return Traced(g.reshape(result.node, kept), result.dtype)


def to_front(x: Traced, axes: tuple[int, ...]) -> Traced:
    """`axes` merged into one leading axis."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (math.prod(x.shape[axis] for axis in axes), *(x.shape[axis] for axis in kept))
    return Traced(g.reshape(g.transpose(x.node, (*axes, *kept)), shape), x.dtype)


def along(rule: Callable[[Traced], Traced], x: Any, axis: int | None) -> Traced:
    """Apply a rule that works down axis 0 along `axis`, or to the flattened array."""
    x = as_traced(x)
    if axis is None or not x.shape:
        return rule(x.ravel())
    return rule(x.swapaxes(axis, 0)).swapaxes(0, axis)


def counted(x: Traced) -> Traced:
    return Traced(x.node, INT if x.dtype is BOOL else x.dtype)


def _sum(x: Traced, axes: tuple[int, ...]) -> Traced:
    return counted(Traced(g.reduce_sum(x.node, axes), x.dtype) if axes else x)


def _max(x: Traced, axes: tuple[int, ...]) -> Traced:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError("an empty array has no largest or smallest element")
    return Traced(g.reduce_max(x.node, axes), x.dtype) if axes else +x


def _min(x: Traced, axes: tuple[int, ...]) -> Traced:
    return Traced((-_max(-x, axes)).node, x.dtype)


def fold_in_halves(combine: Pairwise, rows: Traced) -> Traced:
    """Combine all the rows in a logarithmic number of array operations."""
    left_over = []
    while len(rows) > 1:
        half = len(rows) // 2
        if len(rows) % 2:
            left_over.append(rows[-1])
        rows = combine(rows[:half], rows[half : 2 * half])
    result = as_traced(rows[0])
    for row in left_over:
        result = combine(result, row)
    return +result


def _product(x: Traced, axes: tuple[int, ...]) -> Traced:
    rows = to_front(counted(x), axes)
    if len(rows) == 0:
        return as_traced(np.ones(rows.shape[1:], rows.dtype))
    return fold_in_halves(Traced.__mul__, rows)


def _reduction(reducer: Reducer, combine: np.ufunc, neutral: float) -> Callable[..., Traced]:
    def reduce(
        a: Any,
        axis: Axes = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Traced:
        x = as_traced(a) if dtype is None else as_traced(a).astype(dtype)
        if where is not True:
            x = as_traced(np.where(where, x, neutral))
        result = reduced(reducer, x, axis, keepdims)
        return result if initial is None else combine(result, initial)

    return reduce


total = implements(np.sum)(_reduction(_sum, np.add, 0))
product = implements(np.prod)(_reduction(_product, np.multiply, 1))
largest = implements(np.max, np.amax)(_reduction(_max, np.maximum, -np.inf))
smallest = implements(np.min, np.amin)(_reduction(_min, np.minimum, np.inf))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Axes = None, **options: Any) -> Traced:
    return total(truth(as_traced(a)), axis, **options)


@implements(np.any)
def any_of(a: Any, axis: Axes = None, **options: Any) -> Traced:
    return count_nonzero(a, axis, **options) > 0


@implements(np.all)
def all_of(a: Any, axis: Axes = None, **options: Any) -> Traced:
    if "where" in options:
        return ~any_of(as_traced(a) == 0, axis, **options)
    flags = truth(as_traced(a))
    count = total(flags, axis, **options)
    return Traced(is_count_of_all(count.node, _count(flags, axis, False, True)), BOOL)


def _count(x: Traced, axis: Axes, keepdims: bool, included: Any) -> Any:
    if included is True:
        return math.prod(x.shape[place] for place in axes_of(axis, x.ndim))
    return total(np.broadcast_to(included, x.shape), axis, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Traced:
    x = as_traced(a)
    return total(x, axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)


@implements(np.var)
def variance(
    a: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False, where: Any = True
) -> Traced:
    x = as_traced(a)
    squares = (x - mean(x, axis, keepdims=True, where=where)) ** 2
    spread = total(squares, axis, keepdims=keepdims, where=where)
    return spread / (_count(x, axis, keepdims, where) - ddof)


@implements(np.std)
def standard_deviation(*args: Any, **options: Any) -> Traced:
    return variance(*args, **options) ** 0.5


@implements(np.average)
def average(a: Any, axis: Axes = None, weights: Any = None, *, keepdims: bool = False) -> Traced:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, weights = as_traced(a), as_traced(weights)
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (x.shape[axis],):
            raise ValueError("weights need the array's shape, or the length of the given axis")
        weights = weights.reshape([-1 if k == axis % x.ndim else 1 for k in range(x.ndim)])
    return total(x * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


@implements(np.ptp)
def peak_to_peak(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Traced:
    return largest(a, axis, keepdims=keepdims) - smallest(a, axis, keepdims=keepdims)


def _ignoring_nan(reduce: Any) -> Callable[..., Traced]:
    return lambda a, *args, **options: reduce(a, *args, where=is_number(a), **options)


for _name, _reduce in {
    np.nansum: total,
    np.nanprod: product,
    np.nanmax: largest,
    np.nanmin: smallest,
    np.nanmean: mean,
    np.nanvar: variance,
    np.nanstd: standard_deviation,
}.items():
    implements(_name)(_ignoring_nan(_reduce))


def _first_largest(x: Traced, axes: tuple[int, ...]) -> Traced:
    rows = to_front(x, axes)
    places = np.arange(len(rows)).reshape((-1,) + (1,) * (rows.ndim - 1))
    # NumPy points at the first NaN if there is one.
    is_largest = (rows == _max(rows, (0,))) | np.isnan(rows)
    return _min(where(is_largest, places, len(rows)), (0,))


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Traced:
    return reduced(_first_largest, as_traced(a), axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Traced:
    return argmax(-as_traced(a), axis, keepdims=keepdims)


def _running_sum(x: Traced) -> Traced:
    return counted(Traced(g.recurrence(1.0, x.node), x.dtype))


def _running_product(x: Traced) -> Traced:
    return counted(Traced(g.recurrence(x.node, 0.0, 1.0), x.dtype))


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Traced:
    return along(_running_sum, a if dtype is None else a.astype(dtype), axis)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Traced:
    return along(_running_product, a if dtype is None else a.astype(dtype), axis)


def _with_initial(running: Callable[..., Traced], initial: int) -> Callable[..., Traced]:
    def apply(x: Traced, *, axis: int | None = None, include_initial: bool = False) -> Any:
        result = running(x, axis)
        return np.insert(result, 0, initial, axis or 0) if include_initial else result

    return apply


implements(np.cumulative_sum)(_with_initial(cumsum, 0))
implements(np.cumulative_prod)(_with_initial(cumprod, 1))
implements(np.nancumsum)(lambda a, axis=None: cumsum(where(np.isnan(a), 0.0, a), axis))


def log_sum_exp(x: Traced, axes: tuple[int, ...]) -> Traced:
    plain = g.logsumexp(x.node, axes)
    quick = len(axes) == 1 and nested_log_sums(x.node, axes[0])
    return Traced(g.optimistic(quick, plain) if quick else plain)
