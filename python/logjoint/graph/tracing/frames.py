"""A bound data frame: columns by name, a matrix in arithmetic, and pandas' own methods."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError, did_you_mean
from logjoint.graph.tracing.columns import LITERALS, Column, like_column
from logjoint.graph.tracing.data import Data
from logjoint.graph.tracing.faults import is_users
from logjoint.graph.tracing.series import changes_frame, member_of
from logjoint.graph.tracing.traced import Traced


class Table(NDArrayOperatorsMixin):
    """A bound data frame: columns by name or attribute, and a matrix in arithmetic."""

    def __init__(self, columns: dict[Any, Data], length: int) -> None:
        self._columns = columns
        self.shape = (length, len(columns))
        self.ndim = 2

    @cached_property
    def pandas_object(self) -> Any:
        """The pandas data frame, or None if this was another library's."""
        series = {name: getattr(column, "series", None) for name, column in self._columns.items()}
        if not series or any(each is None for each in series.values()):
            return None
        from logjoint.graph.tracing.labelled import DataFrame

        return DataFrame(series)

    @property
    def columns(self) -> list[Any]:
        return list(self._columns)

    def __getitem__(self, key: Any) -> Any:
        if hasattr(type(key), "get_indexer"):
            key = list(key)
        elif isinstance(key, np.ndarray) and key.dtype.kind in "OU":
            key = key.tolist()  # A list of names became this when it was passed to the model.
        if isinstance(key, list):
            return Table({name: self[name] for name in key}, len(self))
        if isinstance(key, np.ndarray | slice) or hasattr(type(key), "iloc"):
            rows = {name: column[key] for name, column in self._columns.items()}
            return Table(rows, len(np.arange(len(self))[key]))
        if self._is_for_the_matrix(key):
            return self.values[key]
        if key not in self._columns:
            raise ModelError(
                f"the data frame has no column {key!r}, only {self.columns}"
                + did_you_mean(str(key), map(str, self.columns), quote="'")
            )
        return self._columns[key]

    def _is_for_the_matrix(self, key: Any) -> bool:
        """Whether a key is of a kind that names no column here, as in `frame[:, 0]`."""
        has_only_names = all(isinstance(name, str) for name in self._columns)
        return has_only_names and isinstance(key, tuple | int | np.integer | Traced)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise changes_frame()

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_columns", ()):
            return self._columns[name]
        if name.startswith("_") or not is_users(sys._getframe(1)):
            raise AttributeError(f"a data frame has no attribute {name!r}")
        if not hasattr(self.pandas_object, name):
            if hasattr(np.ndarray, name):
                return getattr(self.values, name)
            near = did_you_mean(name, map(str, self.columns), quote="'")
            raise AttributeError(f"the data frame has no column or method {name!r}{near}")
        return member_of(self.pandas_object, name)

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
        result = getattr(ufunc, method)(*map(self._by_column, args), **kwargs)
        is_pure = all(
            isinstance(x, Table) or hasattr(type(x), "iloc") or type(x) in LITERALS for x in args
        )
        is_by_cell = method == "__call__" and ufunc.signature is None
        if is_pure and is_by_cell and isinstance(result, Data) and result.shape == self.shape:
            columns = zip(self._columns.items(), result.T, strict=True)
            return Table({name: like_column(old, new) for (name, old), new in columns}, len(self))
        return result

    def _by_column(self, operand: Any) -> Any:
        """pandas matches a Series or another frame to the columns by name."""
        if isinstance(operand, Table):
            is_like = set(operand) == set(self)
            return (operand[self.columns] if is_like else operand).values
        series = operand.series if isinstance(operand, Column) else operand
        if not hasattr(type(series), "iloc"):
            return operand
        if set(series.keys()) == set(self):
            series = series[self.columns]
        return np.asarray(series)
