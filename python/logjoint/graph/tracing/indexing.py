"""Reading and assigning items, by NumPy's rules, with indices that are fixed or traced."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.ops.movement import strided
from logjoint.graph.strides import Placement, row_major
from logjoint.graph.tracing.branches import decisions
from logjoint.graph.tracing.cells import pick
from logjoint.graph.tracing.concrete import BOOL, FLOAT, INT, as_numbers, lasting
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.entries import Entry, NegativeEntry
from logjoint.graph.tracing.faults import BadIndexError, TracingError, negative_index
from logjoint.graph.tracing.row_labels import check_key_of_traced
from logjoint.graph.tracing.traced import Traced, as_traced, is_traced

_ALL = slice(None)
_MOST_ASSIGNED_IN_TURN, _MOST_CHOSEN_BY_MASK = 4, 4
_ZERO, _NAN = g.constant(0.0), g.constant(np.nan)
_PLAIN_INTEGERS = (int, np.int64, Entry)


def _refuse_negative(lowest: int) -> None:
    if lowest == np.iinfo(np.int64).min:
        raise BadIndexError("an index from the data has missing values: drop or fill those rows")
    if lowest < 0:
        raise negative_index(lowest)


def _check_range(lowest: int, highest: int, length: int, axis: int) -> None:
    if highest >= length or lowest < -length:
        from_one = highest == length and lowest >= 1
        raise BadIndexError(
            f"index {highest if highest >= length else lowest} is out of range for axis {axis}, "
            f"which has length {length}. Indices count from 0"
            + ("; if these count from 1, subtract 1" if from_one else "")
        )


def _is_data(index: Traced) -> bool:
    return getattr(index.row_values, "is_data", False)


def _checked_part(part: Any) -> Any:
    if type(part) is int or part is None or part is Ellipsis or type(part) is slice:
        return part
    if isinstance(part, np.integer):
        if type(part) is NegativeEntry:
            _refuse_negative(int(part))
        return int(part)
    if isinstance(part, list | tuple):
        from_data = NegativeEntry in map(type, part)
    else:
        from_data = getattr(part, "is_data", type(part) not in (np.ndarray, range))
    if is_traced(part):
        traced = as_traced(part)
        if (part := traced.known()) is None:
            if traced.dtype is FLOAT and traced.row_values is not None:
                _checked_part(traced.row_values)
            if traced.row_values is not None and traced.dtype is INT and decisions():
                # A branch may keep the bad rows of a loop away, so each is judged as it comes.
                return np.where(traced < 0, 2**53, traced) if _is_data(traced) else +traced
            return traced
    try:
        array = as_numbers(part)
    except ModelError as error:
        raise BadIndexError(f"bad index: {error.problem}") from None
    if array.size == 0 and array.dtype.kind == "f":
        return array.astype(np.intp)
    if array.dtype.kind == "f":
        mend = "It has missing values" if np.isnan(array).any() else "Use .astype(int)"
        raise BadIndexError(f"an index must hold integers, got {array.dtype}. {mend}")
    if from_data and array.size and array.dtype.kind == "i":
        _refuse_negative(array.min())
    return int(array) if array.ndim == 0 and array.dtype.kind != "b" else array


def checked_key(key: Any, ndim: int) -> tuple[Any, ...]:
    """The key as a tuple of ints, slices, None, Ellipsis, ndarrays and Traced values."""
    if isinstance(key, np.ndarray) and getattr(key, "was_tuple", False) and len(key) <= ndim:
        key = tuple(key)
    return tuple(map(_checked_part, key)) if isinstance(key, tuple) else (_checked_part(key),)


def _axes_used(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return part.ndim if getattr(part, "dtype", None) == BOOL else 1


def check_bounds(key: tuple[Any, ...], shape: tuple[int, ...]) -> None:
    """Raise unless every index in a checked key fits `shape`."""
    spare = len(shape) - sum(map(_axes_used, key))
    if spare < 0:
        raise BadIndexError(
            f"cannot index {len(shape) - spare} axes of an array of shape {shape}"
            + ". For a value for each group, give lj.sample a shape=" * (not shape)
        )
    axis = 0
    for part in key:
        if type(part) is int:
            _check_range(part, part, shape[axis], axis)
        elif isinstance(part, np.ndarray | Traced) and part.dtype == BOOL:
            if part.shape != shape[axis : axis + part.ndim]:
                raise BadIndexError(
                    f"a boolean index of shape {part.shape} does not fit an array of shape {shape}"
                    + ". To pick item 0 or 1, use .astype(int)" * (shape[axis] == 2)
                )
        elif isinstance(part, np.ndarray) and part.size:
            _check_range(part.min(), part.max(), shape[axis], axis)
        elif isinstance(part, Traced) and part.row_values is not None and part.row_values.size:
            _refuse_negative(part.row_values.min() if _is_data(part) else 0)
            _check_range(part.row_values.min(), part.row_values.max(), shape[axis], axis)
        axis += spare if part is Ellipsis else _axes_used(part)


def _is_basic(key: tuple[Any, ...]) -> bool:
    return not any(isinstance(part, np.ndarray | Traced) for part in key)


@lru_cache(64)
def _shared_constant(length: int) -> Node:
    return Node("constant", (), (), np.asarray(float(length)))


def _row_numbers(indices: Sequence[Any], lengths: tuple[int, ...]) -> Any:
    """One index into the flattened axes; NaN where a traced index is out of range."""
    flat: Any = None
    for index, length in zip(indices, lengths, strict=True):
        if isinstance(index, np.ndarray):
            index = lasting(index, np.intp)
            index = index % length if index.min(initial=0) < 0 else index
        elif index.row_values is None or index.row_values.min(initial=0) < 0:
            index, end = index.node, _shared_constant(length)
            index = g.where(g.apply("less", index, _ZERO), index + end, index)
            if flat is not None:  # or else it would spill into the next row
                fits = g.apply("less_equal", _ZERO, index) * g.apply("less", index, end)
                index = g.where(fits, index, _NAN)
        else:
            index = index.node
        if flat is not None:
            index = flat * (_shared_constant(length) if type(flat) is Node else length) + index
        flat = index
    return flat


def _advanced(node: Node, key: tuple[Any, ...]) -> Node:
    """Apply the basic parts, bring the indexed axes to the front, and gather rows."""
    spare = node.ndim - sum(map(_axes_used, key))
    basic: list[Any] = []
    indices: list[Any] = []
    axes: list[int] = []
    places: list[int] = []  # of the parts that NumPy counts as advanced, integers included
    axis = first_axis = 0
    for place, part in enumerate(key):
        if isinstance(part, int | np.ndarray | Traced):
            first_axis = first_axis if places else axis
            places.append(place)
        if not isinstance(part, np.ndarray | Traced):
            basic.append(part)
            axis += spare if part is Ellipsis else type(part) is not int
            continue
        if isinstance(part, Traced) and part.dtype is BOOL:
            raise TracingError(
                "a boolean index that depends on a parameter would give an array of unknown "
                "length. Use np.where(mask, x, 0), or mask.astype(int) to pick item 0 or 1"
            )
        for index in np.atleast_1d(part).nonzero() if part.dtype == BOOL else (part,):
            basic.append(None if part.dtype == BOOL and not part.ndim else _ALL)
            indices.append(index)
            axes.append(axis)
            axis += 1
    if any(part is not _ALL and part != _ALL and part is not Ellipsis for part in basic):
        node = g.view(node, operator.itemgetter(tuple(basic)))
    node = g.transpose(node, (*axes, *(other for other in range(node.ndim) if other not in axes)))
    lengths, row_shape = node.shape[: len(axes)], node.shape[len(axes) :]
    try:
        index_ndim = len(np.broadcast_shapes(*(index.shape for index in indices)))
    except ValueError:
        shapes = " and ".join(str(index.shape) for index in indices)
        raise BadIndexError(f"index arrays of shapes {shapes} do not broadcast") from None
    rows = g.gather(
        g.reshape(node, (math.prod(lengths), *row_shape)), _row_numbers(indices, lengths)
    )
    if places[-1] - places[0] >= len(places):
        return rows
    order = list(range(index_ndim, rows.ndim))
    order[first_axis:first_axis] = range(index_ndim)
    return g.transpose(rows, tuple(order))


def _column_of_each_row(key: tuple[Any, ...], shape: tuple[int, ...]) -> Node | None:
    """The columns, if the key is `[np.arange(n), choices]` among few, with a loop's data as those.

    Choosing by a mask keeps such a step on lanes.
    """
    if len(key) != 2 or len(shape) != 2 or shape[1] > _MOST_CHOSEN_BY_MASK:
        return None
    rows, columns = key
    if type(columns) is not Traced or columns.row_values is None or columns.dtype is not INT:
        return None
    is_each_row = isinstance(rows, np.ndarray) and np.array_equal(rows, np.arange(shape[0]))
    is_plain = is_each_row and rows.dtype != BOOL and columns.shape == shape[:1]
    return _row_numbers([columns], shape[1:]) if is_plain else None


def _is_chosen(columns: Node, count: int) -> Node:
    return g.apply("equal", g.reshape(columns, (-1, 1)), np.arange(float(count)))


def _element(node: Node, dtype: np.dtype[Any]) -> Any:
    """A constant comes back as a NumPy scalar, which Python can use anywhere."""
    return dtype.type(node.value) if node.is_constant else Traced(node, dtype)


def plain_position(key: Any, shape: tuple[int, ...]) -> int | None:
    """The flat position that a key of one valid integer for each axis names, or else None.

    Loops read mostly such keys, so they skip the general rules.
    """
    parts = key if type(key) is tuple else (key,)
    if len(parts) != len(shape):
        return None
    position = 0
    for part, length in zip(parts, shape):  # noqa: B905
        if type(part) not in _PLAIN_INTEGERS or not 0 <= part < length:
            return None
        position = position * length + int(part)
    return position


def _is_unknown_row(key: Any) -> bool:
    """A discrete latent. Loops index with these often enough to skip the rules too."""
    is_integer = type(key) is Traced and key.dtype is INT and not key.shape
    return is_integer and key.row_values is None and not key.node.is_constant


@implements("getitem")
def get_item(array: Traced, key: Any) -> Any:
    window = array.window
    written = window is not None and window.is_written
    if type(key) is not int and not written:
        check_key_of_traced(array.node, key)
    position = plain_position(key, array.shape)
    if position is not None and array.row_values is None:
        if window is not None and written:
            return _element(window.cells.read(window.positions[key]), array.dtype)
        if array.made is None:
            array.made = {}
        if position not in array.made:
            array.made[position] = pick(array.node, position)
        return _element(array.made[position], array.dtype)
    parts = key if type(key) is tuple else (key,)
    lengths, row_shape = array.shape[: len(parts)], array.shape[len(parts) :]
    if 0 < len(parts) == len(lengths) and all(map(_is_unknown_row, parts)):
        rows = g.reshape(array.node, (math.prod(lengths), *row_shape))
        return Traced(g.gather(rows, _row_numbers(parts, lengths)), array.dtype)
    is_plain = not written and array.row_values is None and not array.node.is_constant
    if is_plain and (row := plain_position(key, lengths)) is not None:
        where = Placement(row * math.prod(row_shape), row_major(row_shape).strides)
        return array.viewed(operator.itemgetter(key), strided(array.node, where, row_shape))
    key = checked_key(key, array.ndim)
    check_bounds(key, array.shape)
    if _is_basic(key):
        result = array.viewed(operator.itemgetter(key))
    elif window is not None and written and not is_traced(key):
        return Traced(window.cells.read(window.positions[key]), array.dtype)
    elif columns := _column_of_each_row(key, array.shape):
        kept = g.where(_is_chosen(columns, array.shape[1]), array.node, 0.0)
        return Traced(g.reduce_sum(kept, (1,)), array.dtype)
    else:
        return Traced(_advanced(array.node, key), array.dtype)
    if array.row_values is not None and not written:
        result.row_values = array.row_values[(_ALL, *key)]
    return (
        _element(result.node, array.dtype)
        if not result.shape and result.row_values is None
        else result
    )


def _fitted(value: Traced, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Node:
    """The node to store in cells of this shape and type."""
    if dtype is not FLOAT and value.dtype is FLOAT:
        known = value.known()
        if known is None or np.any(known != np.floor(known)):
            raise truncation_error()
    node = value.astype(bool).node if dtype is BOOL else value.node
    if not node.shape or node.shape == shape:
        return node
    extra = max(node.ndim - len(shape), 0)
    fits = all(have in (1, need) for have, need in zip(node.shape[::-1], shape[::-1], strict=False))
    if not fits or math.prod(node.shape[:extra]) != 1:
        raise ModelError(f"cannot assign a value of shape {node.shape} to items of shape {shape}")
    return g.reshape(node, node.shape[extra:])


def truncation_error() -> ModelError:
    return ModelError(
        "this assignment would cut real numbers down to fit an array of integers. Make the array "
        "with lj.zeros(shape) or lj.asarray(x, dtype=float)"
    )


def _assigned_at_run_time(array: Traced, key: tuple[Any, ...], value: Traced) -> Node:
    """The whole array after an assignment whose index is traced."""
    mask = key[0]
    if len(key) == 1 and mask.dtype is BOOL:
        row_shape = array.shape[mask.ndim :]
        flags = g.reshape(mask.node, mask.shape + (1,) * len(row_shape))
        return g.apply("where", flags, _fitted(value, row_shape, array.dtype), array.node)
    if columns := _column_of_each_row(key, array.shape):
        items = g.reshape(_fitted(value, columns.shape, array.dtype), (-1, 1))
        return g.where(_is_chosen(columns, array.shape[1]), items, array.node)
    cells = np.arange(array.size, dtype=float)
    targets = _advanced(g.constant(cells.reshape(array.shape)), key)
    items = g.broadcast_to(_fitted(value, targets.shape, array.dtype), targets.shape)
    targets = g.reshape(targets, (targets.size,))
    old, items = g.reshape(array.node, (array.size,)), g.reshape(items, (items.size,))
    # As in NumPy, the last item aimed at a cell wins.
    if targets.size <= _MOST_ASSIGNED_IN_TURN:
        new = old
        for k in range(targets.size):
            new = g.apply("where", g.apply("equal", cells, pick(targets, k)), pick(items, k), new)
    else:
        hits = g.apply("equal", cells[:, None], targets)
        last = g.reduce_max(
            g.apply("where", hits, np.arange(targets.size, dtype=float), -1.0), (1,)
        )
        new = g.apply(
            "where", g.apply("less", last, 0.0), old, g.gather(items, g.apply("maximum", last, 0.0))
        )
    in_range = g.apply("less_equal", 0.0, g.reduce_sum(targets, (0,)))
    return g.reshape(g.apply("where", in_range, new, np.nan), array.shape)


@implements("setitem")
def set_item(array: Traced, key: Any, value: Any) -> None:
    if not array.shape:
        raise TracingError("cannot assign to an item of a scalar")
    value = as_traced(value)
    if plain_position(key, array.shape) is None:
        key = checked_key(key, array.ndim)
        check_bounds(key, array.shape)
    window = array.memory()
    if is_traced(key):
        window.cells.write(window.positions, _assigned_at_run_time(array, key, value))
    else:
        positions = window.positions[key]
        window.cells.write(positions, _fitted(value, positions.shape, array.dtype))
    array.row_values = None


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    array = as_traced(a)
    if axis is None:
        array, axis = array.ravel(), 0
    if mode != "raise":
        length = array.shape[axis]
        indices = np.mod(indices, length) if mode == "wrap" else np.clip(indices, 0, length - 1)
    return +array[(_ALL,) * range(array.ndim)[axis] + (indices,)]


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    array = as_traced(arr)
    if axis is None:
        array, axis = array.ravel(), 0
    if np.ndim(indices) != array.ndim:
        raise ValueError("the index needs as many axes as the array")
    key: list[Any] = list(np.indices(array.shape, sparse=True))
    key[axis] = indices
    return array[tuple(key)]
