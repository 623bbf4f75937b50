"""Functions that make, reshape, join and split arrays without computing anything.

Most are not written out: NumPy's own function runs on the elements' positions.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from logjoint.graph import build as g
from logjoint.graph.plain import repeated
from logjoint.graph.tracing.cells import pick, positions_in
from logjoint.graph.tracing.concrete import dtype_for
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.faults import TracingError, unsupported
from logjoint.graph.tracing.traced import Traced, as_traced, call_on_known, common_dtype, is_traced
from logjoint.graph.tracing.ufuncs import where


@lru_cache(256)
def _blank(shape: tuple[int, ...]) -> Any:
    """An array of this shape that takes no memory."""
    return repeated(np.int8(0), shape)


def _mover(function: Any, is_view: bool) -> Callable[..., Traced]:
    def apply(x: Any, *args: Any, **options: Any) -> Traced:
        def move(a: Any) -> Any:
            return function(a, *args, **options)

        if is_traced(args) or is_traced(tuple(options.values())):
            name = f"np.{function.__name__} with a traced count or position"
            args, options = call_on_known(name, lambda *a, **k: (a, k), args, options)
        x = as_traced(x)
        return x.viewed(move) if is_view else Traced(g.view(x.node, move), x.dtype)

    return apply


_VIEWS = (
    *(np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.rot90),
    *(np.squeeze, np.expand_dims, np.flip, np.fliplr, np.flipud, np.diagonal),
    *(np.linalg.diagonal, np.linalg.matrix_transpose, sliding_window_view),
)
_COPIES = (np.tile, np.repeat, np.roll, np.delete, np.resize)
for _function in (*_VIEWS, *_COPIES):
    implements(_function)(_mover(_function, _function in _VIEWS))


@implements(np.reshape)
def reshape(a: Traced, shape: Any, order: Any = "C") -> Traced:
    def move(array: Any) -> Any:
        return np.reshape(array, shape, order)

    node = g.reshape(a.node, move(_blank(a.shape)).shape) if order == "C" else g.view(a.node, move)
    window = a.window
    if window is not None and window.moves:
        is_copy = not np.may_share_memory(move(window.positions), window.positions)
    else:
        is_copy = order != "C"
    return Traced(node, a.dtype) if is_copy else a.viewed(move, node)


@implements(np.broadcast_to)
def broadcast_to(array: Traced, shape: Any, subok: bool = False) -> Traced:
    shape = np.broadcast_to(_blank(array.shape), shape).shape
    return Traced(g.broadcast_to(array.node, shape), array.dtype)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Traced, ...]:
    arrays = [as_traced(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


def _at_least(function: Any) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        arrays = [x.reshape(function(_blank(x.shape)).shape) for x in map(as_traced, args)]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    return apply


at_least_1d = implements(np.atleast_1d)(_at_least(np.atleast_1d))
at_least_2d = implements(np.atleast_2d)(_at_least(np.atleast_2d))
at_least_3d = implements(np.atleast_3d)(_at_least(np.atleast_3d))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Traced:
    parts = [as_traced(x).ravel() if axis is None else as_traced(x) for x in arrays]
    if any(not x.shape for x in parts):
        raise ValueError("scalars cannot be concatenated; write [x] for x, or use np.hstack")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(f"shapes {[x.shape for x in parts]} must agree except on axis {axis}")
    joined = Traced(g.concatenate([x.node for x in parts], axis), common_dtype(*parts))
    return joined if dtype is None else joined.astype(dtype)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    parts = [as_traced(x) for x in arrays]
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    return Traced(g.stack([x.node for x in parts], axis), common_dtype(*parts))


@implements(np.hstack)
def hstack(tup: Any) -> Traced:
    parts = list(map(at_least_1d, tup))
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.column_stack)
def column_stack(tup: Any) -> Traced:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_traced, tup)], 1)


implements(np.vstack)(lambda tup: concatenate(map(at_least_2d, tup), 0))
implements(np.dstack)(lambda tup: concatenate(map(at_least_3d, tup), 2))
implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


def rearranged(function: Callable[..., Any], *arrays: Any) -> Traced:
    """`function(*arrays)`, for one that only moves their elements and fills gaps with 0."""
    parts = [as_traced(x) for x in arrays]
    starts = itertools.accumulate((x.size for x in parts), initial=1)
    chosen = function(
        *(start + positions_in(x.shape) for start, x in zip(starts, parts, strict=False))
    )
    pool = g.concatenate([g.constant(np.zeros(1)), *(x.ravel().node for x in parts)], 0)
    return Traced(pick(pool, np.asarray(chosen, np.intp)), common_dtype(*parts))


@implements(np.block)
def block(arrays: Any) -> Traced:
    def leaves(tree: Any) -> list[Any]:
        return [leaf for x in tree for leaf in leaves(x)] if isinstance(tree, list) else [tree]

    def refill(tree: Any, items: Any) -> Any:
        return [refill(x, items) for x in tree] if isinstance(tree, list) else next(items)

    return rearranged(lambda *items: np.block(refill(arrays, iter(items))), *leaves(arrays))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Traced:
    return rearranged(lambda a, new: np.insert(a, obj, new, axis), arr, values)


def _pad_widths(array: Traced, pad_width: Any) -> list[tuple[int, int]]:
    """Before and after along each axis, however NumPy lets them be given."""
    padded = np.pad(np.ones((1,) * array.ndim, bool), pad_width)
    starts = np.argwhere(padded)[0].tolist()
    return [(k, length - k - 1) for k, length in zip(starts, padded.shape, strict=True)]


@implements(np.pad)
def pad(array: Traced, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Traced:
    if mode == "constant" and not np.shape(constant_values) and array.ndim > 1:
        for axis, widths in enumerate(_pad_widths(array, pad_width)):
            shapes = ((*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in widths)
            before, after = (broadcast_to(as_traced(constant_values), x) for x in shapes)
            array = concatenate([before, array, after], axis) if any(widths) else array
        return array
    if mode == "constant":
        return rearranged(
            lambda a, fill: np.pad(a, pad_width, constant_values=fill), array, constant_values
        )
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise unsupported(f"np.pad with mode {mode!r}")
    return rearranged(lambda a: np.pad(a, pad_width, mode), array)


@implements(np.diag)
def diag(v: Traced, k: int = 0) -> Any:
    if v.ndim == 1 and k == 0:
        return where(np.eye(len(v), dtype=bool), v, v.dtype.type(0))
    return rearranged(lambda a: np.diag(a, k), v) if v.ndim != 2 else v.diagonal(k)


def _triangle(function: Any) -> Callable[..., Traced]:
    return lambda m, k=0: where(function(np.ones(m.shape[-2:], bool), k), m, m.dtype.type(0))


implements(np.tril)(_triangle(np.tril))
implements(np.triu)(_triangle(np.triu))
implements(np.diagflat)(lambda v, k=0: diag(v.ravel(), k))


@implements(np.fill_diagonal)
def fill_diagonal(a: Traced, val: Any) -> None:
    a[np.diag_indices(min(a.shape), a.ndim)] = val


@implements(np.meshgrid)
def meshgrid(*xi: Any, **options: Any) -> tuple[Traced, ...]:
    vectors = [as_traced(x).ravel() for x in xi]
    grids = np.meshgrid(*(np.arange(len(x)) for x in vectors), **options)
    return tuple(x[grid] for x, grid in zip(vectors, grids, strict=True))


def _splitter(function: Any, default_axis: int) -> Callable[..., list[Traced]]:
    def split(ary: Traced, indices_or_sections: Any, axis: int = default_axis) -> list[Traced]:
        axis = normalize_axis_index(min(axis, ary.ndim - 1), ary.ndim)
        pieces = function(np.arange(ary.shape[axis]), indices_or_sections)
        spans = [slice(piece[0], piece[-1] + 1) if len(piece) else slice(0) for piece in pieces]
        return [ary[(slice(None),) * axis + (span,)] for span in spans]

    return split


implements(np.split, np.vsplit)(_splitter(np.split, 0))
implements(np.hsplit)(_splitter(np.split, 1))
implements(np.array_split)(_splitter(np.array_split, 0))
implements(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    filled = broadcast_to(as_traced(fill_value), a.shape if shape is None else shape)
    return filled.astype(dtype_for(a.dtype if dtype is None else dtype))


implements(np.zeros_like, np.empty_like)(lambda a, *args, **kw: full_like(a, 0, *args, **kw))
implements(np.ones_like)(lambda a, *args, **kw: full_like(a, 1, *args, **kw))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    results = as_traced([func1d(x, *args, **kwargs) for x in lines.reshape(-1, lines.shape[-1])])
    inner = np.arange(results.ndim - 1)
    whole = results.reshape(lines.shape[:-1] + results.shape[1:])
    return np.moveaxis(whole, tuple(inner + arr.ndim - 1), tuple(inner + axis))


@implements(np.copyto)
def copy_to(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Traced):
        raise TracingError(
            "a plain NumPy array cannot hold values that depend on parameters. In place of "
            "np.full(n, x), write x * np.ones(n)"
        )
    dst[...] = np.where(where, src, dst)


def _one_or_many(arguments: Sequence[Any]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments or None


implements(np.diag_indices_from)(lambda arr: np.diag_indices_from(_blank(arr.shape)))
implements(np.tril_indices_from)(lambda arr, k=0: np.tril_indices_from(_blank(arr.shape), k))
implements(np.triu_indices_from)(lambda arr, k=0: np.triu_indices_from(_blank(arr.shape), k))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
implements(np.result_type)(
    lambda *xs: np.result_type(*(x.dtype if is_traced(x) else x for x in xs))
)
implements(np.iscomplexobj)(lambda x: False)
implements(np.isrealobj)(lambda x: True)
implements(np.copy)(lambda a, order="K": +a)
implements(np.ravel)(lambda a, order="C": reshape(a, -1, order))
implements(".flatten")(lambda a, order="C": +reshape(a, -1, order))
implements(".reshape")(lambda a, *shape, order="C": reshape(a, _one_or_many(shape), order))
implements(".transpose")(lambda a, *axes: np.transpose(a, _one_or_many(axes)))
implements(".fill")(lambda a, value: a.__setitem__(..., value))
implements(".item")(
    lambda a, *index: a.ravel()[index[0]] if len(index) == 1 else a[index].reshape(())
)
implements(".tolist")(lambda a: [x.tolist() for x in a] if a.shape else a)
