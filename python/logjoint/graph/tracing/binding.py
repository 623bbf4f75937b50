"""A model's own copy of its arguments, in the forms that its code can compute with."""

import copy
import dataclasses
import sys
from collections.abc import Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.graph.tracing.columns import Column, column_of
from logjoint.graph.tracing.concrete import is_frozen, only_numbers
from logjoint.graph.tracing.data import NUMBER, WIDEST, Data, Matrix, Tuples, widened
from logjoint.graph.tracing.frames import Table
from logjoint.graph.tracing.series import differing_indexes, values_of
from logjoint.graph.tracing.traced import Traced, as_traced, is_traced


def _frozen(array: NDArray[Any]) -> Data:
    array.flags.writeable = False
    return array.view(Data)


def _bound(array: Any) -> Data:
    bound = _frozen(widened(array))
    bound.was_single = array.dtype == np.float32
    return bound


def _masked(array: Any) -> Any:
    from logjoint.graph.tracing.masked import MaskedData

    if array is np.ma.masked:
        return array
    values, mask = widened(np.ma.getdata(array)), np.ma.getmaskarray(array).copy()
    # Some NumPy functions drop the mask, and what was under it must not then pass for data.
    if values.dtype.kind in "fi":
        values[mask] = np.nan if values.dtype.kind == "f" else np.iinfo(np.int64).min
    values.flags.writeable = mask.flags.writeable = False
    return MaskedData(values, mask)


def _series(series: Any) -> Data:
    values = _frozen(values_of(series))
    values.was_single = series.dtype == np.float32
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
        # Share the one copy, which is also safe from overflow.
        own = type(series)(values.view(np.ndarray), series.index, name=series.name, copy=False)
    else:
        own = series.copy()
    return column_of(values, own.copy)


def _is_numeric(items: Any) -> bool:
    return only_numbers(items) or all(
        isinstance(item, NUMBER)
        or (isinstance(item, np.ndarray) and not hasattr(type(item), "mask"))
        or (isinstance(item, list | tuple) and _is_numeric(item))
        for item in items
    )


def _other_order(first: str, second: str, fault: str) -> ModelError:
    return ModelError(
        f"the xarray arrays {first} and {second} have {fault}, and a model pairs cells by "
        "position. Use .transpose or .reindex_like to put them in one order, or pass .values"
    )


class _Binder:
    def __init__(self) -> None:
        self.pandas: Any = import_module("pandas") if sys.modules.get("pandas") else None
        self.indexes: dict[int, tuple[str, Any]] = {}
        # The first xarray array with each set of dims, and with each set of labels for a dim.
        self.dims: dict[tuple[Any, ...], tuple[str, Any]] = {}
        self.labels: dict[tuple[Any, ...], tuple[str, Any]] = {}

    def check_index(self, index: Any, name: str) -> None:
        """Rows are matched by position here and by label in pandas, so the two must agree."""
        first_name, first = self.indexes.setdefault(len(index), (name, index))
        if not first.equals(index):
            raise differing_indexes(first_name, name)

    def check_dims(self, array: Any, name: str) -> None:
        """xarray matches axes by name and cells by label, where a model goes by position."""
        dims = array.dims
        first_name, first = self.dims.setdefault((frozenset(dims), array.shape), (name, dims))
        if first != dims:
            raise _other_order(first_name, name, f"the dims {first} and {dims}")
        for dim in dims:
            if (index := array.indexes.get(dim)) is None:
                continue
            key = (dim, len(index), frozenset(index))
            first_name, first = self.labels.setdefault(key, (name, index))
            if not first.equals(index):
                raise _other_order(first_name, name, f"the labels of {dim!r} in different orders")

    def bind_list(self, items: list[Any], name: str) -> Any:
        try:
            if _is_numeric(items):
                array = _frozen(widened(np.array(items)))
                return array.view(Tuples) if array.ndim == 2 and type(items[0]) is tuple else array
            if all(item is None or isinstance(item, NUMBER) for item in items) and any(
                item is not None for item in items
            ):
                return _frozen(widened(np.array(items, dtype=object)))
            if all(isinstance(item, str) for item in items):
                return _frozen(np.array(items))
            if is_traced(items):
                return as_traced(items)
        except ValueError:  # ragged
            pass
        return [self.bind(item, f"{name}[{place}]") for place, item in enumerate(items)]

    def bind_fields(self, value: Any, names: list[str], name: str) -> Any:
        bound = copy.copy(value)
        for field in names:
            object.__setattr__(bound, field, self.bind(getattr(value, field), f"{name}.{field}"))
        return bound

    def bind(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in WIDEST:
            return value if value.itemsize == 8 else WIDEST[value.dtype.kind](value)
        if value is None or isinstance(value, int | float | str | np.generic | Table | type):
            return value
        if isinstance(value, Traced):
            return +value if value.shape and value.row_values is None else value
        if isinstance(value, np.ndarray):
            if hasattr(type(value), "mask"):
                return _masked(value)
            if isinstance(value, Data) and is_frozen(value):
                return value
            if isinstance(value, Tuples):
                return _frozen(widened(value)).view(Tuples)
            if isinstance(value, np.matrix | Matrix):
                return _frozen(widened(value)).view(Matrix)
            if isinstance(value, Column) and value.source is not None:
                return column_of(_bound(value), value.source, value.is_pure)
            return as_traced(value) if is_traced(value) else _bound(value)
        if isinstance(value, list):
            return self.bind_list(value, name)
        if isinstance(value, tuple):
            items = [self.bind(item, f"{name}[{place}]") for place, item in enumerate(value)]
            return getattr(value, "_make", tuple)(items)
        if isinstance(value, dict):
            # A defaultdict or a Counter has answers for keys that it lacks.
            own = copy.copy(value) if type(value).__module__ == "collections" else {}
            for key, item in value.items():
                own[key] = self.bind(item, f"{name}[{key!r}]" if name else str(key))
            return own
        return self.bind_object(value, name)

    def bind_object(self, value: Any, name: str) -> Any:
        pandas = self.pandas
        if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
            self.check_index(value.index, name or "the data")
            if isinstance(value, pandas.Series):
                return _series(value)
            if not value.columns.is_unique:
                raise ModelError(f"the data frame {name} has two columns of the same name")
            return Table({key: _series(column) for key, column in value.items()}, len(value))
        if pandas and isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
            return _frozen(values_of(value))
        if hasattr(type(value), "tocoo"):  # a sparse matrix
            return value.copy()
        if hasattr(type(value), "get_columns"):  # a Polars data frame
            columns = {column.name: self.bind(column, name) for column in value.get_columns()}
            return Table(columns, len(value))
        if getattr(type(value), "mask", None) is True:  # a loop step's row of masked data
            return value
        if hasattr(type(value), "__array__") and not isinstance(value, Mapping):
            if type(value).__module__.startswith("xarray") and hasattr(value, "indexes"):
                self.check_dims(value, name)
            return _bound(np.asarray(value))
        if isinstance(value, SimpleNamespace):
            return self.bind_fields(value, list(vars(value)), name)
        if dataclasses.is_dataclass(value) and not type(value).__module__.startswith("logjoint."):
            return self.bind_fields(
                value, [field.name for field in dataclasses.fields(value)], name
            )
        return value


def check_indexes(data: Mapping[str, Any]) -> None:
    """ModelError if Series or data frames of one length have their rows under other labels."""
    binder = _Binder()
    for name in data:
        if hasattr(type(data[name]), "iloc"):
            binder.check_index(data[name].index, str(name))


def bind_data(value: Any) -> Any:
    """A read-only copy of `value`, with arrays, numeric lists and Series as `Data`.

    Pass all of a model's arguments in one dict, so that their pandas indexes are compared.
    """
    return _Binder().bind(value, "")
