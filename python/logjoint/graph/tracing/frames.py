"""A bound data frame: columns by name, a matrix in arithmetic, and pandas' own methods."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError, did_you_mean
from logjoint.graph.tracing.columns import Column, changes_frame, like_column, member_of
from logjoint.graph.tracing.data import Data
from logjoint.graph.tracing.faults import is_users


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
        raise changes_frame()

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_columns", ()):
            return self._columns[name]
        if name.startswith("_") or not is_users(sys._getframe(1)):
            raise AttributeError(f"a data frame has no attribute {name!r}")
        if not hasattr(self._frame, name):
            near = did_you_mean(name, map(str, self.columns), quote="'")
            raise AttributeError(f"the data frame has no column or method {name!r}{near}")
        return member_of(self._frame, name)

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
            return Table({name: like_column(old, new) for (name, old), new in columns}, len(self))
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
