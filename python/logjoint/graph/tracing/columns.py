"""A bound Series: an array by position, which still has pandas' own methods."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph.tracing.data import Data
from logjoint.graph.tracing.faults import is_users
from logjoint.graph.tracing.row_labels import check_labels, may_be_labels
from logjoint.graph.tracing.series import differing_indexes, member_of, values_of
from logjoint.graph.tracing.traced import is_traced

LITERALS = (int, float, bool, str)  # No value of a parameter has these types.
_NOT_NUMBERS = "OMm"  # kinds of dtype


def _by_pandas(column: "Column", name: str, /, *args: Any, **kwargs: Any) -> Any:
    """What a method of the Series gives, or NotImplemented if only NumPy can do that."""
    try:
        result = getattr(column.series, name)(*args, **kwargs)
    except TypeError:
        return NotImplemented
    is_series = hasattr(type(result), "iloc") and result.ndim == 1
    return column_of(values_of(result), result.copy) if is_series else result


def _method(name: str, **defaults: Any) -> Any:
    """One that arrays have too, but pandas skips NaN, and knows dates and ordered categories."""

    def method(self: "Column", *args: Any, **kwargs: Any) -> Any:
        if not self.is_pure:
            return getattr(Data, name)(self, *args, **kwargs)
        kind, result = self.dtype.kind, NotImplemented
        if kind in _NOT_NUMBERS or (kind == "f" and np.isnan(self.values).any()):
            result = _by_pandas(self, name, *args, **kwargs)
        if result is NotImplemented:
            result = like_column(self, getattr(self.values, name)(*args, **defaults | kwargs))
        self.statistics[name] = result
        return result

    return method


def _operator(name: str) -> Any:
    plain = getattr(Data, name)

    def operator(self: "Column", other: Any) -> Any:
        # With a Series on the left, NumPy would hand the operation back to pandas unchecked.
        self.check_rows(other)
        if self.is_pure and self.dtype.kind in _NOT_NUMBERS and not is_traced(other):
            is_like = isinstance(other, Column) and other.is_pure and other.shape == self.shape
            if is_like or not np.ndim(other):
                operand = other.series.set_axis(self.rows) if is_like else other
                if (result := _by_pandas(self, name, operand)) is not NotImplemented:
                    return result
        return plain(self, other)

    return operator


class Column(Data):
    """A bound Series, some rows of one, or the result of arithmetic on one."""

    __pandas_priority__ = 3_500  # Above a Series', so that the two indexes get compared.
    source: Callable[[], Any] | None = None  # Makes the Series; a reshaped view has none.
    # Whether it surely depends on no parameter. Only then are its statistics those of pandas:
    # otherwise it is a traced array in a compiled model, and every run must agree with that one.
    is_pure = False

    @cached_property
    def series(self) -> Any:
        if self.source is None:
            return None
        from logjoint.graph.tracing.labelled import guarded

        return guarded(self.source())

    @property
    def pandas_object(self) -> Any:
        return self.series

    @cached_property
    def rows(self) -> Any:
        """The pandas index."""
        return self.series.index

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """The latest of each, by which `x - x.mean()` is known to be pure."""
        return {}

    def _is_known(self, operand: Any) -> bool:
        if isinstance(operand, Column):
            return operand.is_pure
        is_own = any(operand is each for each in self.statistics.values())
        return is_own or type(operand) in LITERALS

    def check_rows(self, other: Any) -> None:
        is_like = self.source and hasattr(type(other), "iloc") and other.shape == self.shape
        if is_like and not other.index.equals(self.rows):
            raise differing_indexes("a Series", "the one it is combined with")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        is_pure = all(map(self._is_known, args))
        for other in args:
            self.check_rows(other)
        outputs = kwargs.get("out", ())
        if outputs:
            kwargs["out"] = tuple(map(_as_data, outputs))
        if "where" in kwargs:
            kwargs["where"] = _as_data(kwargs["where"])
        result = getattr(ufunc, method)(*map(_as_data, args), **kwargs)
        if outputs and isinstance(outputs[0], Column) and isinstance(result, np.ndarray):
            outputs[0].changed(is_pure)
            return outputs[0]
        return like_column(self, result, is_pure)

    def changed(self, is_pure: bool) -> None:
        self.is_pure &= is_pure
        if self.source is not None:
            self.source = partial(_series_of, self.values, self.rows)
            vars(self).pop("series", None)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self.changed(self._is_known(value))

    def copy(self, order: Any = "C") -> Any:
        copy = super().copy(order)
        # NumPy's own copies are sorted or overwritten next.
        has_source = self.source and isinstance(copy, Column) and is_users(sys._getframe(1))
        return column_of(copy, self.source, self.is_pure) if has_source else copy

    def clip(self, *args: Any, lower: Any = None, upper: Any = None, **kwargs: Any) -> Any:
        has_names = lower is not None or upper is not None
        return super().clip(*((lower, upper) if has_names else args), **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.source is None:
            return super().__reduce_ex__(protocol)
        return column_of, (self.values, self.series.copy, self.is_pure)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int and self.source is not None:
            if isinstance(key, str | np.ndarray) and np.asarray(key).dtype.kind in "OUT":
                if not is_traced(key):
                    return self.series.loc[key]
            elif hasattr(type(key), "get_indexer"):
                return self.series.loc[key]
            if getattr(key, "dtype", None) == np.bool_:
                self.check_rows(key)
            elif may_be_labels(key):
                check_labels(key, self.rows)
        item = super().__getitem__(key)
        if self.source is None or not isinstance(item, Data) or item.ndim != 1:
            return item
        return column_of(item, lambda: self.series.iloc[np.arange(len(self))[key]], self.is_pure)

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for attributes to tell a Series from an array.
        if self.source is None or name.startswith("_") or not is_users(sys._getframe(1)):
            raise AttributeError(f"an array has no attribute {name!r}")
        return member_of(self.series, name)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            np.dtype(dtype)
        except TypeError:  # One of pandas' own, such as "category".
            if self.source is not None:
                return self.series.astype(dtype)
        return like_column(self, super().astype(dtype, *args, **kwargs), self.is_pure)

    std = _method("std", ddof=1)
    var = _method("var", ddof=1)


for _name in "mean sum prod min max argmin argmax argsort cumsum cumprod".split():  # noqa: SIM905
    setattr(Column, _name, _method(_name))
for _name in "eq ne lt le gt ge add sub radd rsub rmul rtruediv rfloordiv rpow rand ror".split():  # noqa: SIM905
    setattr(Column, f"__{_name}__", _operator(f"__{_name}__"))


def column_of(values: NDArray[Any], source: Any, is_pure: bool = True) -> Column:
    """These values, as the Series that `source` makes when it is first needed."""
    column = values.view(Column)
    column.source, column.is_pure = source, is_pure
    return column


def _as_data(operand: Any) -> Any:
    return operand.view(Data) if isinstance(operand, Column) else operand


def _series_of(values: Any, index: Any) -> Any:
    return sys.modules["pandas"].Series(np.array(values), index)


def like_column(column: Any, array: Any, is_pure: bool = True) -> Any:
    """An array computed from a column, with that column's pandas index if it has the same rows."""
    has_index = isinstance(column, Column) and column.source is not None
    if not has_index or not isinstance(array, Data) or array.shape != column.shape:
        return array
    return column_of(array, lambda: _series_of(array, column.rows), is_pure)
