"""What NumPy answers slowly: with checks that are not needed here, or by importing `np.ma`, which
takes as long as compiling a model."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint import _core

# Where an array's first element lies in memory.
address_of: Callable[[Any], int] = _core.address_of


def aligned_empty(shape: tuple[int, ...]) -> Any:
    """`np.empty` for doubles that start a cache line."""
    size = math.prod(shape)
    spare = np.empty(size + 7)
    start = -address_of(spare) // 8 % 8
    return spare[start : start + size].reshape(shape)


def is_masked_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and hasattr(type(value), "mask")


def unique(values: Any, axis: int | None = None) -> Any:
    """`np.unique`, which looks for a mask unless it is asked for more than the values."""
    return np.unique(values, return_counts=True, axis=axis)[0]


def repeated(values: Any, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to`, for an array or a NumPy number that is known to fit the shape."""
    if not values.flags.c_contiguous or not values.size:
        return np.broadcast_to(values, shape)
    own = [step if n > 1 else 0 for step, n in zip(values.strides, values.shape, strict=True)]
    result = np.ndarray(shape, values.dtype, values, 0, [0] * (len(shape) - len(own)) + own)
    result.flags.writeable = False
    return result
