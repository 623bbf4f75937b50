"""What pandas' own methods give a model. Imported on first use, because pandas is optional.

A model's arrays and bound Series go by position, and pandas goes by label. After a sort or a
shuffle both readings of `series[i]` succeed, so a loop over the two would pair the wrong rows.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from logjoint.graph.tracing.entries import entry
from logjoint.graph.tracing.faults import is_users
from logjoint.graph.tracing.row_labels import is_shuffled, label_or_position
from logjoint.graph.tracing.series import as_pandas


def guarded(value: Any) -> Any:
    """A Series or data frame as one of those below, and anything else as it is."""
    kind = {pd.Series: Series, pd.DataFrame: DataFrame}.get(type(value))
    return value if kind is None else kind(value, copy=False)


class _Accessor:
    """`.cat` or `.dt`, whose results would otherwise be plain Series."""

    def __init__(self, accessor: Any) -> None:
        self._accessor = accessor

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._accessor, name)
        if not callable(member):
            return guarded(member)
        return lambda *args, **kwargs: guarded(member(*args, **kwargs))


def _aligning(base: type, name: str) -> Any:
    """A method that matches a bound Series by its labels, as it would the original."""
    plain = getattr(base, name)
    return lambda self, *args, **kwargs: plain(self, *as_pandas(args), **as_pandas(kwargs))


class _ShuffledIndex(pd.Index):  # type: ignore[misc]
    """Its labels, as `iterrows` and the like give them, cannot pass for positions."""

    def __iter__(self) -> Iterator[Any]:
        return map(entry, np.asarray(self))

    def __getitem__(self, key: Any) -> Any:
        return entry(super().__getitem__(key))

    def tolist(self) -> list[Any]:
        return list(self)

    to_list = tolist


def _guarded_index(base: Any) -> Any:
    plain = base.index

    def index(self: Any) -> Any:
        labels = plain.__get__(self)
        if type(labels) is pd.Index and labels.dtype == np.int64 and is_shuffled(labels):
            labels = labels.view()
            labels.__class__ = _ShuffledIndex  # Its constructor makes only pandas' own kinds.
            plain.__set__(self, labels)
        return labels

    return property(index, plain.__set__)


class Series(pd.Series):  # type: ignore[misc]
    """Refuses an integer that could be the label of one row and the position of another."""

    _constructor = property(lambda _: Series)
    _constructor_expanddim = property(lambda _: DataFrame)
    index = _guarded_index(pd.Series)
    cat = property(lambda self: _Accessor(pd.Series.cat(self)))
    dt = property(lambda self: _Accessor(pd.Series.dt(self)))

    def __getitem__(self, key: Any) -> Any:
        # An index with a name holds the values of a column, as after value_counts.
        is_of_rows = isinstance(key, int | np.integer) and self.index.name is None
        if is_of_rows and is_users(sys._getframe(1)) and is_shuffled(self.index):
            raise label_or_position()
        return super().__getitem__(_mask_as_pandas(key))


class DataFrame(pd.DataFrame):  # type: ignore[misc]
    """Its columns are such Series."""

    _constructor = property(lambda _: DataFrame)
    _constructor_sliced = property(lambda _: Series)
    index = _guarded_index(pd.DataFrame)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(_mask_as_pandas(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, as_pandas(value))


def _mask_as_pandas(key: Any) -> Any:
    return as_pandas(key) if isinstance(key, np.ndarray) and key.dtype == bool else key


for _name in "where mask fillna map corr cov groupby add sub mul div".split():  # noqa: SIM905
    setattr(Series, _name, _aligning(pd.Series, _name))
    setattr(DataFrame, _name, _aligning(pd.DataFrame, _name))
