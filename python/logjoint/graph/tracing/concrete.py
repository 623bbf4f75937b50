"""Concrete data on its way into a graph: the types that stand for it, and arrays that last."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError
from logjoint.graph.tracing import faults
from logjoint.graph.tracing.entries import Entry, NegativeEntry

FLOAT: np.dtype[Any] = np.dtype(np.float64)
INT: np.dtype[Any] = np.dtype(np.int64)
BOOL: np.dtype[Any] = np.dtype(np.bool_)
_KINDS = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}
NUMBERS = {float: FLOAT, np.float64: FLOAT, int: INT, np.int64: INT, bool: BOOL, np.bool_: BOOL}
NUMBERS |= {Entry: INT, NegativeEntry: INT}
_LARGEST_EXACT = 2**53


def dtype_for(dtype: DTypeLike) -> np.dtype[Any]:
    """Which of the three traced types stands for `dtype`."""
    kind = np.dtype(dtype).kind
    if kind not in _KINDS:
        raise ModelError(f"expected real numbers, got values of type {np.dtype(dtype)}")
    return _KINDS[kind]


def only_numbers(items: Iterable[Any]) -> bool:
    """A quick test for long lists: whether every item is of one of the usual number types."""
    return NUMBERS.keys() >= set(map(type, items))


def as_numbers(x: Any) -> NDArray[Any]:
    """Concrete data as an array that arithmetic can use."""
    if (
        type(x) is not np.ndarray
        and getattr(x, "_mask", None) is not None
        and np.count_nonzero(x._mask)
    ):
        raise ModelError(
            "masked data can be used only as obs=. To model the missing values, observe the array "
            "at a site of its own and use what lj.sample returns; or use .filled(value)"
        )
    array = np.asarray(x)
    if array.dtype.kind in _KINDS:
        return array
    others = (item for item in array.flat if not isinstance(item, int | float | np.number))
    if array.dtype.kind == "O" and (item := next(others, others)) is others:
        return array.astype(float)
    if not array.size:
        raise ModelError(f"expected real numbers, got {array.dtype}")
    text = (each for each in array.flat[:100] if isinstance(each, str | bytes))
    raise faults.not_numbers(next(text, item if array.dtype.kind == "O" else array.flat[0]))


def check_distinct_as_reals(integers: NDArray[Any]) -> None:
    """A graph holds doubles, in which long identifiers would all be one."""
    if integers.size < 2 or max(int(integers.max()), -int(integers.min())) <= _LARGEST_EXACT:
        return
    ordered = np.sort(integers, axis=None)
    reals = ordered.astype(float)
    for place in np.flatnonzero((reals[1:] == reals[:-1]) & (ordered[1:] != ordered[:-1]))[:1]:
        raise faults.TracingError(
            f"beside a parameter, integers are exact only up to 2**53, so {ordered[place]} and "
            f"{ordered[place + 1]} would be equal. Subtract the least of them, code them with "
            "np.unique(x, return_inverse=True), or round them with .astype(float)"
        )


def is_frozen(array: NDArray[Any]) -> bool:
    """Whether the memory is read-only at its owner, as a model's own data is."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    flags = array.flags
    return flags.owndata and not flags.writeable


def lasting(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The array for a graph to keep: a copy, unless nothing can change it."""
    return array.astype(dtype, copy=not is_frozen(array))
