"""Tests that a vector or matrix has the structure that some kind of transform gives it.

Each is made once for a node: a loop tests the same probabilities at every site, and a density
leaves out the test of a latent whose transform makes sure of it.
"""

from collections.abc import Callable
from functools import reduce, wraps
from itertools import combinations
from operator import and_
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from logjoint.graph.node import Node
from logjoint.graph.ops.elementwise import optimistic
from logjoint.graph.passes.symmetry import is_made_symmetric
from logjoint.graph.tracing import Traced, symbol

# How far a sum may be from 1, or a matrix from symmetry. Single-precision data passes.
TOLERANCE = 1e-6
_LARGEST_BY_CELLS = 4

Test = Callable[[Any], Any]

_MADE: WeakValueDictionary[tuple[str, Node], Node] = WeakValueDictionary()


def ensured_by(kind: str, value: Node) -> Node | None:
    """The test of this node, if one was made, that holds for all that the transform gives."""
    return _MADE.get((kind, value))


def _holds_after(kind: str) -> Callable[[Test], Test]:
    def remembering(test: Test) -> Test:
        @wraps(test)
        def once(x: Any) -> Any:
            if not isinstance(x, Traced):
                return test(x)
            if made := ensured_by(kind, x.node):
                return symbol(made, bool)
            holds = test(x)
            if x.size and isinstance(holds, Traced) and not holds.node.is_constant:
                _MADE[kind, x.node] = holds.node
            return holds

        return once

    return remembering


@_holds_after("simplex")
def is_simplex(x: Any) -> Any:
    return abs(np.where(x < 0, np.nan, x).sum(axis=-1) - 1) <= TOLERANCE


@_holds_after("ordered")
def is_increasing(x: Any) -> Any:
    return (x[..., :-1] <= x[..., 1:]).all(axis=-1)


def is_lower_factor(x: Any) -> Any:
    """Lower triangular, with a positive diagonal."""
    if isinstance(x, Traced) and x.node.op == "cholesky":
        return True  # or else it is NaN throughout
    positive = np.diagonal(x, axis1=-2, axis2=-1) > 0
    return ((np.triu(x, 1) == 0).all(axis=-1) & positive).all(axis=-1)


@_holds_after("correlation_cholesky")
def is_correlation_factor(x: Any) -> Any:
    return is_lower_factor(x) & (abs((x * x).sum(axis=-1) - 1) <= TOLERANCE).all(axis=-1)


@_holds_after("covariance")
def is_symmetric(matrix: Any) -> Any:
    """Relative to its diagonal."""
    if isinstance(matrix, Traced) and is_made_symmetric(matrix.node):
        return True
    roots = np.sqrt(TOLERANCE * abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    allowed = roots[..., :, None] * roots[..., None, :]
    holds: Any = np.all(abs(matrix - np.swapaxes(matrix, -1, -2)) <= allowed, axis=(-2, -1))
    if isinstance(matrix, Traced) and 1 < matrix.shape[-1] <= _LARGEST_BY_CELLS:
        return symbol(optimistic(_is_symmetric_by_cells(matrix).node, holds.node), bool)
    return holds


def _is_symmetric_by_cells(m: Any) -> Any:
    """Without roots, so it is also false where the squares overflow or underflow."""
    tests = (
        (m[..., i, j] - m[..., j, i]) ** 2 < TOLERANCE**2 * abs(m[..., i, i] * m[..., j, j])
        for i, j in combinations(range(m.shape[-1]), 2)
    )
    return reduce(and_, tests)
