"""Single numbers read from the data, which remember where they came from."""

import dis
import sys
from typing import Any

import numpy as np

from logjoint.graph.tracing.faults import is_users, negative_index

_SUBSCRIPTS = {dis.opmap.get(name) for name in ("BINARY_SUBSCR", "STORE_SUBSCR", "BINARY_OP")}


class Entry(np.int64):
    """An integer from the data, or one computed from it. It is not negative."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(np.int64(self))


class NegativeEntry(Entry):
    """A number like any other, but not an index."""

    __slots__ = ()

    def __index__(self) -> int:
        # Lists and plain ndarrays ask this of their keys, and so do `range` and `np.roll`.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] in _SUBSCRIPTS and is_users(caller):
            raise negative_index(int(self))
        return int(self)


class SingleEntry(np.float64):
    """A number that was given as float32. It compares with Python's floats as it did then."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(np.float64(self))


def entry(item: Any) -> Any:
    """The item, as an Entry if it is an integer."""
    if type(item) is not np.int64:
        return item
    return NegativeEntry(item) if item < 0 else Entry(item)


def _remembering(name: str) -> Any:
    plain = getattr(np.int64, name)
    return lambda self, other: entry(plain(self, other))


def _growing(name: str) -> Any:
    """A product or power, which is a real number where an integer would wrap around."""
    plain, real = getattr(np.int64, name), getattr(np.float64, name)

    def operator(self: Entry, other: Any) -> Any:
        if type(other) not in _INTEGERS:
            return plain(self, other)
        rough = real(np.float64(self), float(other))
        return entry(plain(self, other)) if rough % 1 == 0 and abs(rough) < 2.0**63 else rough

    return operator


def _as_given(name: str) -> Any:
    plain = getattr(np.float64, name)

    def comparison(self: SingleEntry, other: Any) -> Any:
        is_rounded = type(other) is float and abs(other) <= _LARGEST_SINGLE
        return plain(self, float(np.float32(other)) if is_rounded else other)

    return comparison


_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_INTEGERS = frozenset([int, np.int64, Entry, NegativeEntry])
for _name in ("__mul__", "__rmul__", "__pow__", "__rpow__"):
    setattr(Entry, _name, _growing(_name))
for _name in ("__add__", "__radd__", "__sub__", "__rsub__"):
    setattr(Entry, _name, _remembering(_name))
for _name in ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(SingleEntry, _name, _as_given(_name))
