"""Matrices that are `scale * fixed + shift * diagonal`, with only the two numbers unknown.

Kinship, phylogenetic and spatial models have these. One decomposition at set-up then serves every
value of those numbers.
"""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, apply
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.diagonals import is_diagonal

# A sum of terms that cancel to less than this share of their size has lost too many digits.
LEAST_SURVIVING_SHARE = 1e-6


class Shifted(NamedTuple):
    scale: Node
    fixed: Array
    shift: Node
    diagonal: Array  # positive

    @property
    def balanced(self) -> Array:
        """What `fixed` becomes when the diagonal is scaled to ones."""
        root = np.sqrt(self.diagonal)
        return np.asarray(self.fixed / root / root[:, None])

    def log_determinant(self) -> Node:
        """NaN where it may not be accurate, or the determinant may not be positive."""
        reach = apply("abs", self.scale) * float((np.abs(self.fixed).sum(1) / self.diagonal).max())
        if np.array_equal(self.fixed, self.fixed.T):
            values = self.scale * np.linalg.eigvalsh(self.balanced) + self.shift
            is_accurate = apply("less", reach * LEAST_SURVIVING_SHARE, values)
            logs = apply("log", where(is_accurate, values, np.nan))
        else:
            # Errors in these cancel in their product, as long as the diagonal outweighs the rest.
            own = np.linalg.eigvals(self.balanced)
            is_accurate = apply("less", reach * (1 + LEAST_SURVIVING_SHARE), self.shift)
            real = self.scale * own.real + where(is_accurate, self.shift, np.nan)
            logs = apply("log", apply("square", real) + apply("square", self.scale * own.imag)) / 2
        return reduce_sum(logs) + float(np.log(self.diagonal).sum())


def as_shifted(terms: list[tuple[Node, Array]]) -> Shifted | None:
    """If all but one of these multiples of matrices are multiples of one diagonal."""
    is_full = [not is_diagonal(x, len(x)) for _, x in terms]
    if sum(is_full) != 1 or len(terms) < 2:
        return None
    others = [(n, x.diagonal()) for (n, x), full in zip(terms, is_full, strict=True) if not full]
    diagonal = np.abs(others[0][1])
    with np.errstate(all="ignore"):
        ratios = [(number, x / diagonal) for number, x in others]
        if any((ratio != ratio[0]).any() for _, ratio in ratios):
            return None
        shift = reduce(add, (number * float(ratio[0]) for number, ratio in ratios))
        shifted = Shifted(*terms[is_full.index(True)], shift, diagonal)
        return shifted if np.isfinite(shifted.balanced).all() else None
