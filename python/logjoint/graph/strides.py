"""Placements: where the elements of one array lie in another, as an offset and strides."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Array, Shape

_LARGEST_KEPT_RANGE = 1 << 20
_REMEMBERED = 1024
_kept_range = np.arange(1024)


class Placement(NamedTuple):
    """In elements of a row-major array. The stride of an axis of length one is 0."""

    offset: int
    strides: tuple[int, ...]


def placements(offsets: Iterable[int], strides: tuple[int, ...]) -> Iterator[Placement]:
    """Many at once, without the Python call that each would take."""
    return map(tuple.__new__, repeat(Placement), zip(offsets, repeat(strides)))


def placement(offset: int, strides: Sequence[int], shape: Shape) -> Placement:
    return Placement(
        offset, tuple([s if n > 1 else 0 for s, n in zip(strides, shape, strict=True)])
    )


@lru_cache(_REMEMBERED)
def row_major(shape: Shape) -> Placement:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step if length > 1 else 0)
        step *= length
    return Placement(0, tuple(reversed(strides)))


@lru_cache(_REMEMBERED)
def stretched(where: Placement, shape: Shape) -> Placement:
    """The placement of an array once it is broadcast to `shape`."""
    return Placement(where.offset, (0,) * (len(shape) - len(where.strides)) + where.strides)


def reach(strides: Sequence[int], shape: Shape) -> tuple[int, int]:
    """The lowest and the highest position, counted from the first element's."""
    ends = [stride * (n - 1) for stride, n in zip(strides, shape, strict=True)]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)


def counting(size: int) -> Array:
    """`np.arange(size)`, not to be written to. Kept, so that a loop of small views is linear."""
    global _kept_range
    if size > _LARGEST_KEPT_RANGE:
        return np.arange(size)
    kept = _kept_range
    if size > kept.size:
        kept = _kept_range = np.arange(min(2 * size, _LARGEST_KEPT_RANGE))
    return kept[:size]


def positions(where: Placement, shape: Shape) -> Array:
    """The flat position of each element."""
    result = np.array(where.offset)
    for length, stride in zip(shape, where.strides, strict=True):
        result = result[..., None] + np.arange(length) * stride
    return result


def placed(flat: Array, where: Placement, shape: Shape) -> Array:
    """The NumPy view of a contiguous array that a placement describes."""
    item = flat.itemsize
    strides: Any = [stride * item for stride in where.strides]
    return np.ndarray(shape, flat.dtype, flat, where.offset * item, strides)


def merged_axes(shape: Shape, strides: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """The fewest axes that walk all these strides alike: each one's length and last old axis."""
    axes: list[tuple[int, int]] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if axes and all(each[axes[-1][1]] == each[axis] * length for each in strides):
            axes[-1] = (axes[-1][0] * length, axis)
        else:
            axes.append((length, axis))
    return axes


@lru_cache(_REMEMBERED)
def compose(
    inner: Placement, inner_shape: Shape, outer: Placement, outer_shape: Shape
) -> Placement | None:
    """A placement within a placed array, as one placement, if there is one."""
    axes = merged_axes(inner_shape, [inner.strides])
    if len(axes) <= 1:
        step = inner.strides[axes[0][1]] if axes else 0
        return Placement(inner.offset + outer.offset * step, tuple(s * step for s in outer.strides))

    def digits(number: int) -> list[int]:
        sign, rest, found = (-1 if number < 0 else 1), abs(number), []
        for length, _ in axes[:0:-1]:
            rest, digit = divmod(rest, length)
            found.append(sign * digit)
        return [sign * rest, *reversed(found)]

    def flat(index: list[int]) -> int:
        return sum(i * inner.strides[axis] for i, (_, axis) in zip(index, axes, strict=True))

    start, steps = digits(outer.offset), [digits(stride) for stride in outer.strides]
    for k, (length, _) in enumerate(axes):
        lowest, highest = reach([step[k] for step in steps], outer_shape)
        if start[k] + lowest < 0 or start[k] + highest >= length:
            return None
    return Placement(inner.offset + flat(start), tuple(flat(step) for step in steps))
