"""Matrices that are symmetric by the way in which they are made, as kernels are."""

import numpy as np

from logjoint.graph.node import Node, Shape, is_elementwise, topological
from logjoint.graph.ops.linalg import cholesky
from logjoint.graph.ops.movement import axis_order, source_of_reshapes
from logjoint.graph.passes.diagonals import is_diagonal
from logjoint.graph.passes.trial import is_finite_at_trial_point

_MOST_NODES, _SMALLEST_FACTORED = 200, 3
_SAME, _NEGATED = 1, -1
_EVEN, _ODD = ("square", "abs", "cos"), ("neg", "sin", "tanh", "finite")


def is_made_symmetric(matrix: Node) -> bool:
    """False where that cannot be told, and for a stack of matrices."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        return False

    def is_inside(node: Node) -> bool:
        """Further axes may hold the coordinates of the points that a kernel compares."""
        is_within_cells = node.op == "sum" and min(node.attr) >= 2
        return node.shape[:2] == matrix.shape and (is_elementwise(node) or is_within_cells)

    order = topological([matrix], lambda node: not is_inside(node))
    if len(order) > _MOST_NODES:
        return False
    parities: dict[Node, int] = {}
    for node in order:
        if node.shape[:2] == matrix.shape:
            parities[node] = _of_work(node, parities) if is_inside(node) else _of_leaf(node)
    return parities[matrix] == _SAME


def _are_made_symmetric(matrices: Node) -> bool:
    """Also for a stack that is a sum of known matrices and shared ones, as in a meta-analysis."""
    if matrices.ndim <= 2:
        return is_made_symmetric(matrices)
    if matrices.is_constant:
        return np.array_equal(matrices.attr, matrices.attr.swapaxes(-1, -2))
    return matrices.op == "add" and all(map(_are_made_symmetric, matrices.args))


def looks_like_covariance(matrix: Node) -> bool:
    """Whether it is symmetric, and likely to be positive definite."""
    if matrix.is_constant or matrix.shape[-1] < _SMALLEST_FACTORED:
        return False
    return _are_made_symmetric(matrix) and is_finite_at_trial_point(cholesky(matrix))


def _of_leaf(node: Node) -> int:
    """What swapping the first two axes does to it, or 0 if that is not known."""
    if node.is_constant:
        swapped = node.value.swapaxes(0, 1)
        signs = (s for s in (_SAME, _NEGATED) if np.array_equal(node.value, s * swapped))
        return next(signs, 0)
    return _SAME if node.op == "matmul" and node.ndim == 2 and _has_mirrored_operands(node) else 0


def _of_work(node: Node, parities: dict[Node, int]) -> int:
    if node.op == "sum":
        return parities[node.args[0]]
    if node.op in ("add", "mul", "sub") and _has_mirrored_operands(node):
        return _NEGATED if node.op == "sub" else _SAME
    signs = [
        _SAME if _padded(x, node.ndim)[:2] == (1, 1) else parities.get(x, 0) * (x.ndim == node.ndim)
        for x in node.args
    ]
    has_vector = any(1 in _padded(x, node.ndim) for x in node.args)
    if node.op == "mul" and has_vector and any(_is_fixed_diagonal(x, node) for x in node.args):
        return _SAME
    if node.op == "where" and _is_fixed_diagonal(node.args[0], node):
        return _SAME if signs[2] == _SAME else 0
    if node.op in ("mul", "div"):
        return signs[0] * signs[1]
    name = node.attr if node.op == "formula" else node.op
    if name in _EVEN:
        return abs(signs[0])
    keeps_either = name in (*_ODD, "add", "sub", "optimistic")
    return signs[0] if len(set(signs)) == 1 and (signs[0] == _SAME or keeps_either) else 0


def _is_fixed_diagonal(x: Node, whole: Node) -> bool:
    return x.is_constant and x.ndim == whole.ndim == 2 and is_diagonal(x.attr, whole.shape[0])


def _padded(x: Node, ndim: int) -> Shape:
    return (1,) * (ndim - x.ndim) + x.shape


def _has_mirrored_operands(node: Node) -> bool:
    """Whether each of the two is the other with its first two axes swapped."""
    (a, b), ndim = node.args, node.ndim
    if any(axis_order(x) == (1, 0) and x.args[0] is y for x, y in ((a, b), (b, a))):
        return ndim == 2
    first, second = _padded(a, ndim), _padded(b, ndim)
    if first != (second[1], second[0], *second[2:]) or 1 not in first[:2]:
        return False
    return source_of_reshapes(a) is source_of_reshapes(b)
