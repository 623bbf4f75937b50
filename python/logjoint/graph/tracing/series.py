"""Between bound data and the pandas objects that it stands for, without importing pandas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.graph.tracing.data import widened
from logjoint.graph.tracing.entries import entry

_INDEXERS = ("loc", "iloc", "at", "iat")
_MUTATORS = ("insert", "pop", "update")


def changes_frame() -> ModelError:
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
        raise changes_frame()


def as_pandas(value: Any) -> Any:
    """The Series or data frame that a value stands for, if any; otherwise the value."""
    if type(value) in (list, tuple):
        return type(value)(map(as_pandas, value))
    if type(value) is dict:
        return {key: as_pandas(item) for key, item in value.items()}
    found = value.pandas_object if hasattr(type(value), "pandas_object") else None
    return value if found is None else found.copy()


def values_of(series: Any) -> NDArray[Any]:
    """A copy of what a Series, an Index or one of pandas' arrays holds."""
    values = np.asarray(series)
    if values.dtype.hasobject:
        values = series.to_numpy(dtype=object, na_value=None)
    return widened(values)


def member_of(owner: Any, name: str) -> Any:
    """An attribute of a pandas object, through which that object cannot be changed."""
    if name in _MUTATORS:
        raise changes_frame()
    member = getattr(owner, name)
    if name in _INDEXERS:
        return _Indexer(member)
    if not hasattr(member, "__self__"):
        return member

    def method(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("inplace"):
            raise changes_frame()
        result = member(*as_pandas(args), **as_pandas(kwargs))
        # A label of a row, which a bound Series must not take for a position.
        is_label = name in ("idxmax", "idxmin") and isinstance(result, int | np.integer)
        return entry(np.int64(result)) if is_label else result

    return method


def pandas_axes(value: Any) -> list[Any]:
    """The index of a Series, bound or not, or both of a data frame's; none for anything else."""
    if hasattr(type(value), "pandas_object"):
        value = value.pandas_object
    return value.axes if hasattr(type(value), "iloc") else []


def differing_indexes(first: str, second: str) -> ModelError:
    return ModelError(
        f"the pandas indexes of {first} and {second} differ, so their rows may not match. Align "
        "them with .reindex, or pass .to_numpy() to pair rows by position"
    )
