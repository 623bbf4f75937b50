"""Sorting, quantiles and searching."""

from typing import Any

import numpy as np

from logjoint.graph.ops import sorting
from logjoint.graph.tracing.concrete import INT
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.indexing import take_along_axis
from logjoint.graph.tracing.reductions import Axes, any_of, axes_of, to_front, total
from logjoint.graph.tracing.traced import Traced, as_traced
from logjoint.graph.tracing.ufuncs import where

_LONGEST_LINEAR_SEARCH = 32


@implements(np.argsort)
def argsort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    if axis is None:
        return argsort(a.ravel())
    return Traced(sorting.argsort(a.swapaxes(axis, -1).node), INT).swapaxes(axis, -1)


@implements(np.sort)
def sort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    return take_along_axis(a, argsort(a, axis), axis)


implements(".sort")(lambda a, *args, **kwargs: a.__setitem__(..., sort(a, *args, **kwargs)))


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Axes = None, *, keepdims: bool = False) -> Traced:
    x = as_traced(a)
    axes = axes_of(axis, x.ndim)
    rows = sort(to_front(x, axes), 0)
    place = as_traced(q) * (len(rows) - 1)
    below = np.floor(place).astype(int)
    low, high = rows[below], rows[np.minimum(below + 1, len(rows) - 1)]
    result = low + (high - low) * (place - below).reshape(place.shape + (1,) * (rows.ndim - 1))
    kept = tuple(1 if k in axes else n for k, n in enumerate(x.shape))
    return result.reshape(place.shape + kept) if keepdims else result


implements(np.percentile)(lambda a, q, *args, **kw: quantile(a, np.divide(q, 100), *args, **kw))
implements(np.median)(lambda a, *args, **kwargs: quantile(a, 0.5, *args, **kwargs))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Traced:
    table, values = as_traced(a), as_traced(v)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError("expected a sorted vector, and side 'left' or 'right'")
    if table.node.is_constant and values.node.is_constant:
        return as_traced(table.known().searchsorted(values.known(), side))
    comes_before = np.less if side == "left" else np.less_equal
    if len(table) <= _LONGEST_LINEAR_SEARCH:
        return total(comes_before(table, values[..., None]), -1)
    count = as_traced(0)
    for bit in reversed(range(len(table).bit_length())):
        more = np.minimum(count + 2**bit, len(table))
        count = where(comes_before(table[more - 1], values), more, count)
    return count


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Traced:
    bins, side = as_traced(bins), "left" if right else "right"
    descending = len(bins) - searchsorted(bins[::-1], x, side)
    return where(bins[0] <= bins[-1], searchsorted(bins, x, side), descending)


@implements(np.isin)
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Traced:
    found = any_of(as_traced(element)[..., None] == as_traced(test_elements).ravel(), -1)
    return ~found if invert else found


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Traced:
    x, xp, fp = as_traced(x), as_traced(xp), as_traced(fp).astype(float)
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("xp and fp must be vectors of one length")
    inside = fp[0]
    if len(xp) > 1:
        piece = searchsorted(xp[1:-1], x, "right")
        start, low = xp[piece], fp[piece]
        inside = low + (fp[piece + 1] - low) * ((x - start) / (xp[piece + 1] - start))
    above = where(
        x > xp[-1], fp[-1] if right is None else right, where(x == xp[-1], fp[-1], inside)
    )
    return where(x < xp[0], fp[0] if left is None else left, above)
