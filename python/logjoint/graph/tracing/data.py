"""The arrays of plain numbers that a model's code sees, and `asarray` and `zeros`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError
from logjoint.graph.tracing.branches import Origin, is_tracing, origin_of, retrace
from logjoint.graph.tracing.concrete import as_numbers, dtype_for
from logjoint.graph.tracing.entries import Entry, SingleEntry, entry
from logjoint.graph.tracing.faults import (
    TracingError,
    caret_for_power,
    changes_data,
    is_users,
    matrix_operator,
    warn_of_hidden_nan,
)
from logjoint.graph.tracing.indexing import check_bounds, checked_key, truncation_error
from logjoint.graph.tracing.traced import as_traced, is_traced

WIDEST: dict[str, Any] = {"f": np.float64, "i": np.int64, "u": np.int64}
NUMBER = (int, float, np.integer, np.floating, np.bool_)
_get_item, _set_item = np.ndarray.__getitem__, np.ndarray.__setitem__
_PLAIN_PARTS = frozenset([int, slice, np.int64, Entry])
_NUMBERS = (int, float)
_GROWING = (np.multiply, np.power, np.square)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_NEW_ARRAYS = (np.copy, np.zeros_like, np.ones_like, np.empty_like)
# NumPy gives these a plain ndarray for a result, though its numbers are those of the data.
_JOINS = {np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.append}


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """A copy in 64 bits: small types overflow in a model's arithmetic, or lose digits."""
    if array.dtype.hasobject and all(x is None or isinstance(x, NUMBER) for x in array.flat):
        items = [np.nan if x is None else x for x in array.flat]
        array = np.array(items).reshape(array.shape)
    return np.array(array, dtype=WIDEST.get(array.dtype.kind), order="C")


def _is_plain(key: Any) -> bool:
    kind = type(key)
    return kind in _PLAIN_PARTS or (kind is tuple and _PLAIN_PARTS.issuperset(map(type, key)))


class Array(np.ndarray[Any, Any]):
    """An ndarray that takes traced indices, and checks the others.

    It cannot hold a traced value. If it has an origin, storing one runs the model again with a
    traced array in its place, so arrays that only ever hold numbers stay fit for any library.
    """

    __array_priority__ = 1.0
    is_data = False
    hides_nan = False  # Whether it holds the truth values of a comparison with missing data.
    was_tuple = False
    was_single = False  # Whether its numbers were given as float32.
    origin: Origin | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Array):
            if source.origin is not None:
                self.origin = source.origin
            if source.was_single:
                self.was_single = self.dtype.kind == "f" and self.base is not None
        if getattr(source, "hides_nan", False) and self.size == source.size:
            self.hides_nan = self.dtype.kind == "b"

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if return_scalar:
            return array[()]
        if type(array) is not np.ndarray:
            return array
        array = array.view(Data if self.is_data else Array)
        array.origin = self.origin
        return _fresh(array) if context else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = np.asarray(self, np.float32 if self.was_single else None)
        return np.ndarray.view, (plain, Data if self.is_data else Array)

    def copy(self, order: Any = "C") -> Any:
        return _fresh(super().copy(order))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        result = super().astype(*args, **kwargs)
        if self.hides_nan and result.dtype.kind != "b":
            warn_of_hidden_nan()
        return result if result is self else _fresh(result)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        if not _is_plain(key) and self.dtype.names is None:
            key = checked_key(key, self.ndim)
            if is_traced(key):
                return as_traced(self)[key]
        try:
            item = _get_item(self, key)
        except IndexError:
            check_bounds(checked_key(key, self.ndim), self.shape)
            raise
        if self.was_single and type(item) is np.float64:
            return SingleEntry(item)
        return entry(item) if type(item) is np.int64 and self.is_data else item

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_plain(key) and self.dtype.names is None:
            key = checked_key(key, self.ndim)
        needs_numbers = not self.dtype.hasobject and is_traced(value)
        if is_traced(key) or (needs_numbers and (value := as_traced(value).known()) is None):
            raise self._cannot_hold()
        _set_item(self, key, value)

    def _cannot_hold(self) -> Exception:
        """What to raise when a traced value is stored, unless the model can be run again."""
        if not self.flags.writeable:
            return changes_data()
        retrace(self.origin)
        return TracingError(
            "this array cannot hold values that depend on parameters. Make it with "
            "lj.zeros(shape), or copy the data with lj.asarray(x), inside the model"
        )

    def __iter__(self) -> Iterator[Any]:
        if self.ndim != 1:
            return (self[row] for row in range(len(self)))
        items = iter(self.view(np.ndarray))
        if self.was_single:
            return map(SingleEntry, items)
        return map(entry, items) if self.is_data and self.dtype.kind == "i" else items

    def __xor__(self, other: Any) -> Any:
        if type(other) in (int, float) and other != 1 and self.dtype.kind != "b":
            raise caret_for_power()
        return super().__xor__(other)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        if is_traced(indices):
            return as_traced(self).take(indices, axis, mode)
        if mode == "raise":
            (indices,) = checked_key((indices,), 1)
        return super().take(indices, axis, out, mode)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, as_traced(other)) if is_traced(other) else super().dot(other, out)

    def searchsorted(self, v: Any, side: Any = "left", sorter: Any = None) -> Any:
        if is_traced(v) and sorter is None:
            return as_traced(self).searchsorted(v, side)
        return super().searchsorted(v, side, sorter)


class Data(Array):
    """An Array of a model's data, whose negative entries are refused as indices."""

    __array_priority__ = 2.0
    is_data = True

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        are_flags = len(args) == 3 and type(args[1]) in _NUMBERS and type(args[2]) in _NUMBERS
        if function is np.where and getattr(args[0], "hides_nan", False) and are_flags:
            warn_of_hidden_nan()
        result = super().__array_function__(function, types, args, kwargs)
        if function in _JOINS and type(result) in (np.ndarray, Array):
            return result.view(Data)
        if result is NotImplemented or function not in _NEW_ARRAYS:
            return result
        return _fresh(result)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if context and context[0] in _GROWING and array.dtype.kind == "i" and array.size:
            array = _without_overflow(array, *context[:2])
        if context and self.was_single and context[0] in _COMPARISONS:
            _compare_as_given(array, *context[:2])
        if context and context[0] is np.add and array.ndim == 1 < len(array):
            _refuse_joining(context[1])
        array = super().__array_wrap__(array, context, return_scalar)
        if context and isinstance(array, Array) and is_tracing():
            array.hides_nan = _hides_nan(array, *context[:2])
        return array

    def __setitem__(self, key: Any, value: Any) -> None:
        cuts = self.dtype.kind == "i" and not is_traced(value)
        if cuts and np.asarray(value).dtype.kind == "f" and np.any(np.floor(value) != value):
            raise truncation_error()
        super().__setitem__(key, value)

    def __contains__(self, item: Any) -> bool:
        """A row is in a matrix if all of it is, as in the list that this array may have been."""
        if self.ndim == 2 and np.shape(item) == self.shape[1:]:
            return bool((self.view(np.ndarray) == item).all(axis=1).any())
        return super().__contains__(item)

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = False) -> Any:
        """For code written for the pandas Series that this array may have been."""
        return self.view(Data).astype(dtype or self.dtype, copy=copy)

    values = property(to_numpy)


class Tuples(Data):
    """Data that was a list of tuples. Its rows still name one cell each of a matrix."""

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if self.ndim != 2 or not isinstance(item, Tuples) or item.ndim != 1:
            return item
        item.was_tuple = isinstance(key, int | np.integer)
        return item

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.ndarray.view, (self.view(np.ndarray), Tuples)


class Matrix(Data):
    """Data that was an np.matrix, for which * and ** meant matrix products."""

    __array_priority__ = 3.0
    was_matrix = property(lambda self: self.ndim == 2)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        array = super().__array_wrap__(array, context, return_scalar)
        return array.view(Matrix) if isinstance(array, Data) and array.ndim == 2 else array

    def __mul__(self, other: Any) -> Any:
        if self.was_matrix and np.ndim(other):
            raise matrix_operator("*")
        return super().__mul__(other)

    __rmul__ = __mul__

    def __pow__(self, other: Any) -> Any:  # type: ignore[override]
        if self.was_matrix:
            raise matrix_operator("**")
        return super().__pow__(other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.ndarray.view, (self.view(np.ndarray), Matrix)


def _compare_as_given(result: Any, ufunc: np.ufunc, operands: tuple[Any, ...]) -> None:
    """NumPy rounds the 0.1 in `dose == 0.1` to float32 if `dose` is. Widened, none would match."""
    if float in map(type, operands[:2]):
        with np.errstate(over="ignore"):
            result[...] = ufunc(*(np.asarray(x, np.float32) for x in operands[:2]))


def _refuse_joining(operands: tuple[Any, ...]) -> None:
    """`[0] + edges` was written for a list. Longer lists fail to broadcast."""
    if any(type(operand) is list and len(operand) == 1 for operand in operands):
        raise ModelError(
            "a list becomes an array when it is passed to a model, so + adds to its elements and "
            "does not join. Write [a, *x] to join, or x + a to add"
        )


def _hides_nan(result: Any, ufunc: np.ufunc, operands: tuple[Any, ...]) -> bool:
    """Whether a result is a test that NaN fails. It may pick rows, but is suspect as a number."""
    hiding = [getattr(operand, "hides_nan", False) for operand in operands[: ufunc.nin]]
    if result.dtype.kind != "b":
        if any(hiding):
            warn_of_hidden_nan()
        return False
    if ufunc not in _COMPARISONS:
        return all(hiding)
    reals = [x.view(np.ndarray) for x in operands if isinstance(x, Data) and x.dtype.kind == "f"]
    return operands[0] is not operands[1] and any(np.isnan(x).any() for x in reals)


def _without_overflow(result: Any, ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    """Real numbers in place of integers that have wrapped around, as `year**6` does."""
    if len(operands) > ufunc.nin:  # It was written in place, perhaps over an operand.
        return result
    real = ufunc(*(np.asarray(operand, float) for operand in operands))
    return result if np.abs(real).max() < 2.0**63 else np.asarray(real)


def _fresh(array: Any) -> Any:
    """A new array that the model's own code asked for, and may go on to fill with traced values."""
    if not is_tracing() or not isinstance(array, Array) or array.dtype.kind not in "fib":
        return array
    caller = sys._getframe(1)
    while caller.f_back and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    if is_users(caller) and (origin := origin_of(caller)):
        array.origin = origin
        return as_traced(array) if origin.must_trace else array
    return array


def asarray(x: Any, dtype: DTypeLike | None = None) -> Any:
    """A copy of `x` that accepts traced indices and, inside a model, traced items."""
    if is_traced(x) or is_tracing():
        array = as_traced(x).values
        return array.astype(array.dtype if dtype is None else dtype)
    numbers = as_numbers(x)
    return numbers.astype(dtype_for(numbers.dtype if dtype is None else dtype)).view(Data)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> Any:
    """An array of zeros that accepts traced indices and, inside a model, traced items."""
    return asarray(np.zeros(shape, dtype))
