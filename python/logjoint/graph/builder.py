"""Builds nodes so that equal ones are one object and each is as simple as the rules make it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from logjoint.graph.node import Array, Node, active_builder
from logjoint.graph.plain import address_of, repeated

# A rule gives an equal and simpler node of the same shape, or None.
Rule = Callable[[Node], Node | None]

_COMPARED_BY_VALUE = 256
_SAMPLED = 61


class Builder:
    """While entered, `constant` goes through it, and `make` gives what it has `made` for the same
    arguments before, or else the new node as the first of its `rules` that applies leaves it."""

    def __init__(self, rules: dict[str, list[Rule]] | None = None) -> None:
        self.rules = rules or {}
        self.made: dict[Any, Node] = {}

    def __enter__(self) -> Self:
        self._token = active_builder.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        active_builder.reset(self._token)

    def constant(self, value: Any) -> Node:
        if type(value) is float and value and (node := self.made.get(value)):
            return node
        array = np.asarray(value)
        if array.size > 1 and _is_uniform(array):
            first = np.float64(array.flat[0])
            key: Any = ("uniform", array.shape, first.tobytes())
            array = array if key in self.made else repeated(first, array.shape)
        elif array.size <= _COMPARED_BY_VALUE:
            array = np.asarray(array, dtype=np.float64)
            key = (array.shape, array.tobytes())
        else:
            return self._large_constant(array)
        node = self.made.get(key)
        if node is None:
            node = self.made[key] = Node("constant", (), array.shape, array)
        if type(value) is float and value:
            self.made[value] = node
        return node

    def _large_constant(self, array: Array) -> Node:
        """Known by its address, or as the last one that had the same sample of elements."""
        address = (address_of(array), array.shape, array.strides, array.dtype)
        if node := self.made.get(address):
            return node
        sample = array.flat[:: array.size // _SAMPLED].tobytes()
        key = (sample, array.shape, array.dtype, tuple(map(bool, array.strides)))
        node = self.made.get(key)
        bits = f"u{array.itemsize}"
        if node is None or not np.array_equal(node.attr.view(bits), array.view(bits)):
            node = Node("constant", (), array.shape, array)
            self.made[key] = self.made[address] = node
        return node


@contextmanager
def rules_paused() -> Iterator[None]:
    """New nodes are still shared, but not simplified."""
    builder = active_builder.get()
    assert isinstance(builder, Builder)
    rules, builder.rules = builder.rules, {}
    try:
        yield
    finally:
        builder.rules = rules


def _is_uniform(array: Array) -> bool:
    if not any(array.strides):
        return bool(array.flat[0] == array.flat[0])
    first = array.flat[0]
    if first != array.flat[-1] or first != array.flat[array.size // 2]:
        return False
    return not np.count_nonzero(array != first)
