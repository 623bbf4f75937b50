"""Bound Series and data frames: arrays by position, which still have pandas' own methods."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError, did_you_mean
from logjoint.graph.tracing.data import Data
from logjoint.graph.tracing.faults import BadIndexError, is_users
from logjoint.graph.tracing.traced import is_frozen, is_traced

_INDEXERS = ("loc", "iloc", "at", "iat")
_MUTATORS = ("insert", "pop", "update")


def _changes_frame() -> ModelError:
    return ModelError(
        "the model changes its data in place. Keep the new values in a variable of their own, or "
        "use frame = frame.assign(name=values)"
    )


class _Indexer:
    def __init__(self, indexer: Any) -> None:
        self._indexer = indexer

    def __getitem__(self, key: Any) -> Any:
        return self._indexer[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise _changes_frame()


def _member(owner: Any, name: str) -> Any:
    """An attribute of a pandas object, through which that object cannot be changed."""
    if name in _MUTATORS:
        raise _changes_frame()
    member = getattr(owner, name)
    if name in _INDEXERS:
        return _Indexer(member)
    if not hasattr(member, "__self__"):
        return member

    def method(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("inplace"):
            raise _changes_frame()
        return member(*args, **kwargs)

    return method


def _statistic(name: str, **defaults: Any) -> Any:
    """A method for which pandas and NumPy differ. NumPy's function passes all its options."""

    def method(self: "Column", *args: Any, **kwargs: Any) -> Any:
        if self.source is None:
            return getattr(self.values, name)(*args, **kwargs)
        has_gaps = self.dtype.kind == "f" and np.isnan(self.values).any()
        return getattr(np, f"nan{name}" if has_gaps else name)(
            self.values, *args, **defaults | kwargs
        )

    return method


class Column(Data):
    """A bound Series, some rows of one, or the result of arithmetic on one."""

    __array_priority__ = 3.0
    source: Callable[[], Any] | None = None  # Makes the Series; a reshaped view has none.

    @cached_property
    def series(self) -> Any:
        return None if self.source is None else self.source()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = super().__array_wrap__(array, context, return_scalar)
        return result if result is self else _like(self, result)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.source is None:
            return super().__reduce_ex__(protocol)
        return column_of, (self.values, self.series.copy)

    def __getitem__(self, key: Any) -> Any:
        if self.source is not None and isinstance(key, str | np.ndarray):
            if np.asarray(key).dtype.kind in "OUT" and not is_traced(key):
                return self.series.loc[key]
            self._check_labels(key)
        item = super().__getitem__(key)
        if self.source is None or not isinstance(item, Data) or item.ndim != 1:
            return item
        return column_of(item, lambda: self.series.iloc[np.arange(len(self))[key]])

    def _check_labels(self, key: Any) -> None:
        """Codes from the data may be meant as labels, as in `sizes[group]` after value_counts."""
        if isinstance(key, Data) and key.dtype.kind == "i" and key.size and is_frozen(key):
            index, codes = self.series.index, np.asarray(key).ravel()
            rows = index.get_indexer(codes) if index.is_unique else codes
            if rows.min() >= 0 and (rows != codes).any():
                raise BadIndexError(
                    "these integers may be labels of the Series or positions in it, and the two "
                    "differ. Write series.loc[labels] or series.values[positions]"
                )

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for attributes to tell a Series from an array.
        if self.source is None or name.startswith("_") or not is_users(sys._getframe(1)):
            raise AttributeError(f"an array has no attribute {name!r}")
        return _member(self.series, name)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            np.dtype(dtype)
        except TypeError:  # One of pandas' own, such as "category".
            if self.source is not None:
                return self.series.astype(dtype)
        return _like(self, super().astype(dtype, *args, **kwargs))

    mean = _statistic("mean")
    std = _statistic("std", ddof=1)
    var = _statistic("var", ddof=1)


def column_of(values: NDArray[Any], source: Callable[[], Any]) -> Column:
    """These values, as the Series that `source` makes when it is first needed."""
    column = values.view(Column)
    column.source = source
    return column


def _like(column: Any, array: Any) -> Any:
    """An array computed from a column, with that column's pandas index if it has the same rows."""
    has_index = isinstance(column, Column) and column.source is not None
    if not has_index or not isinstance(array, Data) or array.shape != column.shape:
        return array
    return column_of(array, lambda: type(column.series)(np.array(array), column.series.index))


class Table(NDArrayOperatorsMixin):
    """A bound data frame: columns by name or attribute, and a matrix in arithmetic."""

    def __init__(self, columns: dict[Any, Data], length: int) -> None:
        self._columns = columns
        self.shape = (length, len(columns))
        self.ndim = 2

    @cached_property
    def _frame(self) -> Any:
        """The pandas data frame, or None if this was another library's."""
        series = {name: getattr(column, "series", None) for name, column in self._columns.items()}
        if not series or any(each is None for each in series.values()):
            return None
        return sys.modules["pandas"].DataFrame(series)

    @property
    def columns(self) -> list[Any]:
        return list(self._columns)

    def __getitem__(self, key: Any) -> Any:
        key = np.asarray(key) if hasattr(type(key), "iloc") else key
        if isinstance(key, list):
            return Table({name: self[name] for name in key}, len(self))
        if isinstance(key, np.ndarray | slice):
            rows = {name: column[key] for name, column in self._columns.items()}
            return Table(rows, len(np.arange(len(self))[key]))
        if key not in self._columns:
            raise ModelError(
                f"the data frame has no column {key!r}, only {self.columns}"
                + did_you_mean(str(key), map(str, self.columns), quote="'")
            )
        return self._columns[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise _changes_frame()

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_columns", ()):
            return self._columns[name]
        if name.startswith("_") or not is_users(sys._getframe(1)):
            raise AttributeError(f"a data frame has no attribute {name!r}")
        if not hasattr(self._frame, name):
            near = did_you_mean(name, map(str, self.columns), quote="'")
            raise AttributeError(f"the data frame has no column or method {name!r}{near}")
        return _member(self._frame, name)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def to_numpy(self, dtype: DTypeLike | None = None) -> Data:
        for name, column in self._columns.items():
            if column.dtype.kind not in "fib":
                raise ModelError(
                    f"column {name!r} of the data frame is not numeric. Leave it out, or code it "
                    "with pd.get_dummies or pd.factorize"
                )
        matrix = np.array(np.column_stack(list(self._columns.values())), dtype)
        matrix.flags.writeable = False
        return matrix.view(Data)

    values = property(to_numpy)

    def dot(self, other: Any) -> Any:
        return self.values @ other

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.to_numpy(dtype))

    # As for a traced value: in `frame - frame.mean()`, the Series must not take over.
    __pandas_priority__ = 5_000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        arrays = (x.values if isinstance(x, Table) else self._by_column(x) for x in args)
        result = getattr(ufunc, method)(*arrays, **kwargs)
        has_series = any(hasattr(type(x), "iloc") for x in args)
        if has_series and isinstance(result, Data) and result.shape == self.shape:
            columns = zip(self._columns.items(), result.T, strict=True)
            return Table({name: _like(old, new) for (name, old), new in columns}, len(self))
        return result

    def _by_column(self, operand: Any) -> Any:
        """pandas matches a Series to the columns by name."""
        series = operand.series if isinstance(operand, Column) else operand
        if not hasattr(type(series), "iloc"):
            return operand
        if series.ndim == 1 and set(series.index) == set(self.columns):
            series = series.loc[self.columns]
        return np.asarray(series)


def as_pandas(value: Any) -> Any:
    """The Series or data frame that a value stands for, if any; otherwise the value."""
    if isinstance(value, list | tuple):
        return type(value)(map(as_pandas, value))
    found = value.series if isinstance(value, Column) else None
    found = value._frame if isinstance(value, Table) else found
    return value if found is None else found.copy()
