"""What every ufunc can do besides a plain call: out=, where=, reduce, accumulate, outer, at."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.ops.reduction import Shift
from logjoint.graph.tracing import reductions
from logjoint.graph.tracing.branches import retrace
from logjoint.graph.tracing.cells import positions_in
from logjoint.graph.tracing.concrete import lasting
from logjoint.graph.tracing.dispatch import UFUNCS, implements
from logjoint.graph.tracing.faults import TracingError, changes_data, unsupported
from logjoint.graph.tracing.traced import Traced, as_traced, call_on_known

_MOST_DOUBLED = 4
_REDUCTIONS: dict[np.ufunc, Callable[..., Traced]] = {
    np.add: reductions.total,
    np.multiply: reductions.product,
    np.maximum: reductions.largest,
    np.minimum: reductions.smallest,
    np.logical_and: reductions.all_of,
    np.logical_or: reductions.any_of,
}
_ASSOCIATIVE = (*_REDUCTIONS, np.logaddexp2, np.fmax, np.fmin, np.logical_xor)


def _deliver(result: Traced, out: Any) -> Traced:
    if isinstance(out, Traced):
        out[...] = result
        return out
    if not out.flags.writeable:
        raise changes_data()
    retrace(getattr(out, "origin", None))
    if out.dtype.kind != "f":
        raise TracingError(
            "an array of integers cannot be updated in place with values that depend on "
            "parameters. Make it with lj.zeros(shape)"
        )
    # After `total += x` the name is rebound to the result, but the ndarray cannot hold it. Any
    # other name for that array would silently keep the old numbers, so they are spoilt.
    result = Traced(g.broadcast_to(result.node, out.shape))
    out[...] = np.nan
    return result


@implements("ufunc.__call__")
def call(ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
    name = ufunc.__name__
    if (implementation := UFUNCS.get(name)) is None:
        package = "np" if getattr(np, name, None) is ufunc else "scipy.special"
        result = call_on_known(f"{package}.{name}", ufunc, args, {})
    else:
        result = implementation(*map(as_traced, args))
    if dtype is not None:
        result = result.astype(dtype)
    if where is not True:
        if out is None:
            raise TracingError(f"{name} with where= leaves values unset. Use np.where")
        result = np.where(where, result, out[0])
    return result if out is None else _deliver(as_traced(result), out[0])


@implements("ufunc.reduce")
def reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Traced:
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](array, axis, **options)

    def one_by_one(x: Traced, axes: tuple[int, ...]) -> Traced:
        return as_traced(accumulate(ufunc, reductions.to_front(x, axes))[-1])

    reducer = reductions.log_sum_exp if ufunc is np.logaddexp else one_by_one
    return reductions.reduced(reducer, as_traced(array), axis, **{"keepdims": False, **options})


def _by_doubling(ufunc: np.ufunc, rows: Any) -> Traced:
    reach = 1
    while reach < len(rows):
        rows = np.concatenate([rows[:reach], ufunc(rows[:-reach], rows[reach:])])
        reach *= 2
    return +rows


def _running_log_sum(rows: Traced) -> Traced:
    careful = _by_doubling(np.logaddexp, rows)
    if len(rows) <= _MOST_DOUBLED:
        return careful
    shift = Shift(g.reduce_max(rows.node, 0))
    quick = shift.log(g.recurrence(1.0, shift.exp(rows.node)))
    return Traced(g.optimistic(quick, careful.node))


@implements("ufunc.accumulate")
def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Traced:
    if ufunc in (np.add, np.multiply):
        return (reductions.cumsum if ufunc is np.add else reductions.cumprod)(array, axis)
    if ufunc is np.logaddexp:
        return reductions.along(_running_log_sum, array, axis)
    if ufunc in _ASSOCIATIVE:
        return reductions.along(partial(_by_doubling, ufunc), array, axis)
    return reductions.along(lambda x: as_traced(list(itertools.accumulate(x, ufunc))), array, axis)


@implements("ufunc.outer")
def outer(ufunc: np.ufunc, a: Any, b: Any) -> Traced:
    a, b = as_traced(a), as_traced(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def added_up(rows: Traced, index: Any, length: int) -> Traced:
    """`length` rows, each the sum of those of `rows` that `index` sends there."""
    index = index.node if isinstance(index, Traced) else lasting(index, np.intp)
    return reductions.counted(Traced(g.scatter(rows.node, index, length), rows.dtype))


@implements("ufunc.reduceat")
def reduce_at(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    def segments(rows: Traced) -> Traced:
        starts = np.asarray(indices)
        ends = np.maximum([*starts[1:], len(rows)], starts + 1)
        if ufunc is not np.add:
            return as_traced([reduce(ufunc, rows[a:b]) for a, b in zip(starts, ends, strict=True)])
        members = np.concatenate(list(map(np.arange, starts, ends)))
        return added_up(rows[members], np.arange(len(starts)).repeat(ends - starts), len(starts))

    return reductions.along(segments, array, axis)


@implements("ufunc.at")
def at(ufunc: np.ufunc, array: Any, key: Any, value: Any = None) -> None:
    if ufunc not in (np.add, np.subtract):
        raise unsupported(f"np.{ufunc.__name__}.at")
    if not isinstance(array, Traced):
        retrace(getattr(array, "origin", None))
        raise TracingError(
            f"np.{ufunc.__name__}.at cannot write into a plain NumPy array. Make the array with "
            "lj.zeros(shape) or lj.asarray(x)"
        )
    targets, value = as_traced(as_traced(positions_in(array.shape))[key]), as_traced(value)
    items = Traced(g.broadcast_to(value.node, targets.shape), value.dtype)
    sums = added_up(items.ravel(), targets.ravel(), array.size)
    array[...] = ufunc(array, sums.reshape(array.shape))
