"""What NumPy would answer by importing `np.ma`, which takes as long as compiling a model."""

from typing import Any

import numpy as np


def is_masked_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and hasattr(type(value), "mask")


def unique(values: Any, axis: int | None = None) -> Any:
    """`np.unique`, which looks for a mask unless it is asked for more than the values."""
    return np.unique(values, return_counts=True, axis=axis)[0]
