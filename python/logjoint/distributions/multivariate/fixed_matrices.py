"""Matrices that are `a * fixed + b * diagonal`, with only the numbers a and b unknown.

Kinship, phylogenetic and spatial models have these. One decomposition at set-up then serves every
value of a and b.
"""

from typing import Any, NamedTuple

import numpy as np

from logjoint.distributions.membership import is_symmetric
from logjoint.graph.node import Array
from logjoint.graph.passes.affine import multiples
from logjoint.graph.tracing import Traced

# A sum of terms that cancel to less than this share of their size has lost too many digits.
_LEAST_SURVIVING_SHARE = 1e-6


class Multiple(NamedTuple):
    number: Any
    matrix: Array


def as_multiples(matrix: Any) -> list[Multiple]:
    terms = multiples(matrix.node) if isinstance(matrix, Traced) else []
    return [Multiple(Traced(number), fixed) for number, fixed in terms]


def shifted_distance(
    terms: list[Multiple], offsets: Any, is_precision: bool
) -> tuple[Any, Any] | None:
    """The squared distance of each offset and the log determinant of the scale, if all the terms
    but one are multiples of one diagonal. They are NaN where they would not be accurate."""
    is_full = [bool((x.matrix != np.diag(x.matrix.diagonal())).any()) for x in terms]
    if sum(is_full) != 1 or len(terms) < 2:
        return None
    scale, fixed = terms[int(np.argmax(is_full))]
    others = [x for x, full in zip(terms, is_full, strict=True) if not full]
    diagonal = np.abs(others[0].matrix.diagonal())
    ratios = [x.matrix.diagonal() / diagonal for x in others]
    if not is_symmetric(fixed) or any((ratio != ratio[0]).any() for ratio in ratios):
        return None
    shift = sum(x.number * ratio[0] for x, ratio in zip(others, ratios, strict=True))
    root = np.sqrt(diagonal)
    balanced = fixed / root / root[:, None]
    if not np.isfinite(balanced).all():
        return None
    values, vectors = np.linalg.eigh(balanced)
    spectrum = scale * values + shift
    if is_precision:
        parts = scale * (offsets @ fixed) + shift * (offsets * diagonal)
        distance = (parts * offsets).sum(axis=-1)
    else:
        distance = ((offsets @ (vectors / root[:, None])) ** 2 / spectrum).sum(axis=-1)
    # An eigenvalue is only as accurate as the largest.
    least = np.minimum(spectrum[0], spectrum[-1])
    is_accurate = abs(scale) * (np.abs(values).max() * _LEAST_SURVIVING_SHARE) < least
    log_determinant = 0.5 * np.log(spectrum).sum() + np.log(root).sum()
    log_determinant = log_determinant + np.where(is_accurate, 0.0, np.nan)
    return distance, -log_determinant if is_precision else log_determinant
