"""Distances by a matrix that is a multiple of a fixed one, with a multiple of a diagonal added."""

from typing import Any

import numpy as np

from logjoint.distributions.membership import is_symmetric
from logjoint.graph.passes.shifted import LEAST_SURVIVING_SHARE, Shifted
from logjoint.graph.tracing import Traced


def shifted_distance(matrix: Shifted, offsets: Any, is_precision: bool) -> tuple[Any, Any] | None:
    """The squared distance of each offset, and the log determinant of the scale.

    They are NaN where they would not be accurate.
    """
    if not is_symmetric(matrix.fixed):
        return None
    scale, shift, root = Traced(matrix.scale), Traced(matrix.shift), np.sqrt(matrix.diagonal)
    values, vectors = np.linalg.eigh(matrix.balanced)
    spectrum = scale * values + shift
    if is_precision:
        product = offsets @ matrix.fixed
        form = product @ offsets if offsets.ndim == 1 else (product * offsets).sum(axis=-1)
        distance = scale * form + shift * (offsets**2 * matrix.diagonal).sum(axis=-1)
    else:
        distance = ((offsets @ (vectors / root[:, None])) ** 2 / spectrum).sum(axis=-1)
    # An eigenvalue is only as accurate as the largest.
    least = np.minimum(spectrum[0], spectrum[-1])
    is_accurate = abs(scale) * (np.abs(values).max() * LEAST_SURVIVING_SHARE) < least
    log_determinant = 0.5 * np.log(spectrum).sum() + np.log(root).sum()
    log_determinant = log_determinant + np.where(is_accurate, 0.0, np.nan)
    return distance, -log_determinant if is_precision else log_determinant
