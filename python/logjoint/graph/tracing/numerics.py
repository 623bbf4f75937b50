"""Differences, integrals, convolution, polynomials, grids, counts and covariances."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from logjoint.graph.tracing.concrete import BOOL
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.faults import BadIndexError, TracingError
from logjoint.graph.tracing.indexing import check_bounds, checked_key
from logjoint.graph.tracing.reductions import along, mean, total
from logjoint.graph.tracing.shapes import at_least_1d, at_least_2d, broadcast_to, concatenate
from logjoint.graph.tracing.traced import Traced, as_traced
from logjoint.graph.tracing.ufunc_methods import added_up

_LONGEST_UNROLLED_KERNEL = 16


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Traced:
    x = as_traced(a)
    edge = list(x.shape)
    edge[axis] = 1
    parts = [as_traced(part) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        x = concatenate([part if part.shape else broadcast_to(part, edge) for part in parts], axis)
    subtract = np.not_equal if x.dtype is BOOL else np.subtract
    for _ in range(n):
        x = along(lambda rows: subtract(rows[1:], rows[:-1]), x, axis)
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Traced:
    parts = (to_begin, diff(as_traced(ary).ravel()), to_end)
    return concatenate([part for part in parts if part is not None], None)


@implements(np.gradient)
def gradient(f: Any, spacing: Any = 1.0, *, axis: int | None = None) -> Any:
    if np.ndim(spacing):
        raise TypeError("only a scalar spacing can be traced")

    def slopes(rows: Traced) -> Traced:
        middle = (rows[2:] - rows[:-2]) / 2
        return concatenate([rows[1:2] - rows[:1], middle, rows[-1:] - rows[-2:-1]]) / spacing

    if axis is None and np.ndim(f) > 1:
        return tuple(along(slopes, f, each) for each in range(np.ndim(f)))
    return along(slopes, f, axis)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Traced:
    heights = as_traced(np.moveaxis(y, axis, -1))
    if x is not None:
        dx = diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return total(0.5 * dx * (heights[..., 1:] + heights[..., :-1]), -1)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Traced:
    kernel, signal = sorted((at_least_1d(v), at_least_1d(a)), key=len)
    if signal.ndim != 1 or kernel.ndim != 1 or not len(kernel):
        raise ValueError("expected two vectors that are not empty")
    reach = len(kernel) - 1
    margins = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"mode must be one of {list(margins)}, got {mode!r}")
    padded = concatenate(
        [np.zeros(margins[mode][0], bool), signal, np.zeros(margins[mode][1], bool)]
    )
    if len(kernel) > _LONGEST_UNROLLED_KERNEL:
        return sliding_window_view(padded, len(kernel)) @ kernel[::-1]
    terms = [weight * padded[reach - lag : len(padded) - lag] for lag, weight in enumerate(kernel)]
    return sum(terms[1:], terms[0])


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Traced:
    a, v = as_traced(a), as_traced(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Traced:
    x = as_traced(x)
    first, *rest = as_traced(p) if len(p) else [0.0]
    value = as_traced(first)
    for coefficient in rest:
        value = value * x + coefficient
    return value if rest else value + np.zeros(x.shape, x.dtype)


@implements(np.vander)
def vander(x: Traced, N: int | None = None, increasing: bool = False) -> Any:
    powers = [x**power for power in range(len(x) if N is None else N)]
    return as_traced(powers if increasing else powers[::-1]).T


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Traced:
    start, stop = as_traced(start), as_traced(stop)
    share = np.linspace(0, 1, num, endpoint).reshape((-1,) + (1,) * max(start.ndim, stop.ndim))
    return start * (1 - share) + stop * share


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return base ** linspace(start, stop, num, endpoint)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return start * logspace(0.0, np.log10(stop / start), num, endpoint)


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Traced:
    (index,) = checked_key((x,), 1)
    if isinstance(index, Traced):
        if not minlength:
            raise TracingError("np.bincount of a parameter needs minlength=, the number of bins")
    elif index.size:
        if index.min() < 0:
            raise BadIndexError(f"np.bincount was given the negative index {index.min()}")
        index = index.astype(np.intp)
        minlength = max(minlength, int(index.max()) + 1)
    check_bounds((index,), (minlength,))
    rows = as_traced(np.ones(index.shape, int)) if weights is None else as_traced(weights)
    if index.ndim != 1 or rows.shape != index.shape:
        raise ValueError("the index and the weights must be vectors of one length")
    return added_up(rows if weights is None else rows.astype(float), index, minlength)


@implements(np.cov)
def covariance(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Traced:
    parts = [as_traced(part) for part in (m, y) if part is not None]
    rows = concatenate([at_least_2d(part if rowvar else part.T) for part in parts])
    centred = rows - mean(rows, 1, keepdims=True)
    return (centred @ centred.T / (rows.shape[1] - (1 - bias if ddof is None else ddof))).squeeze()


@implements(np.corrcoef)
def correlation(x: Any, y: Any = None, rowvar: bool = True) -> Traced:
    matrix = at_least_2d(covariance(x, y, rowvar))
    scale = matrix.diagonal() ** 0.5
    return (matrix / scale / scale[:, None]).squeeze()
