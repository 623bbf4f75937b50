"""np.linalg on traced values. A factorisation that fails gives NaN, where NumPy raises."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Node, apply, constant
from logjoint.graph.ops import linalg
from logjoint.graph.ops.elementwise import optimistic
from logjoint.graph.passes.affine import multiples
from logjoint.graph.passes.shifted import as_shifted
from logjoint.graph.passes.symmetry import looks_like_covariance
from logjoint.graph.passes.trial import is_finite_at_trial_point
from logjoint.graph.tracing.dispatch import implements
from logjoint.graph.tracing.products import cross
from logjoint.graph.tracing.reductions import Axes, largest, smallest, total
from logjoint.graph.tracing.shapes import broadcast_to
from logjoint.graph.tracing.traced import Traced, as_traced
from logjoint.graph.tracing.ufuncs import where


class SlogdetResult(NamedTuple):
    sign: Traced
    logabsdet: Traced


class EighResult(NamedTuple):
    eigenvalues: Traced
    eigenvectors: Traced


class QRResult(NamedTuple):
    Q: Traced
    R: Traced


def square_matrices(a: Any) -> Node:
    node = as_traced(a).node
    if node.ndim < 2 or node.shape[-1] != node.shape[-2]:
        raise ValueError(f"expected square matrices, got shape {node.shape}")
    return node


def solved(solver: Any, a: Any, b: Any, **options: Any) -> Traced:
    """Apply a solver for matrices on the right to `b`, which may be one vector."""
    matrices, sides = square_matrices(a), as_traced(b)
    columns = sides[:, None] if sides.ndim == 1 else sides
    if columns.shape[-2:-1] != matrices.shape[-1:]:
        raise ValueError(f"a system of shape {matrices.shape} cannot be solved for {sides.shape}")
    solution = Traced(solver(matrices, columns.node, **options))
    return solution.reshape(solution.shape[:-1]) if sides.ndim == 1 else solution


def _as_multiple(matrix: Node) -> tuple[Node, Node] | None:
    """log(c) and A, if the matrix is c A for a fixed A. The first is NaN unless c is positive."""
    if len(terms := multiples(matrix)) != 1:
        return None
    return apply("finite", apply("log", terms[0][0])), constant(terms[0][1])


def _homogeneous(function: Callable[[Node], Node], a: Any, degree: float) -> Traced:
    """A function with f(c A) = c^degree f(A), which for a fixed A is worked out only once."""
    result = function(matrix := square_matrices(a))
    if multiple := _as_multiple(matrix):
        result = optimistic(function(multiple[1]) * apply("exp", multiple[0] * degree), result)
    return Traced(result)


@implements(np.linalg.cholesky)
def cholesky(a: Traced, *, upper: bool = False) -> Traced:
    return cholesky(a.mT).mT if upper else _homogeneous(linalg.cholesky, a, 0.5)


def _solve(a: Node, b: Node) -> Node:
    """Where a Cholesky factor is tried and there is none, the careful program takes over."""
    general = linalg.solve(a, b)
    if looks_like_covariance(a):
        return optimistic(linalg.solve_by_cholesky(linalg.cholesky(a), b), general)
    return general


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    return _homogeneous(lambda x: solved(_solve, Traced(x), b).node, a, -1)


@implements(np.linalg.inv)
def inverse(a: Traced) -> Traced:
    return solve(a, np.eye(square_matrices(a).shape[-1]))


@implements(np.linalg.slogdet)
def slogdet(a: Traced) -> SlogdetResult:
    sign, logarithm = linalg.slogdet(matrix := square_matrices(a))
    if multiple := _as_multiple(matrix):
        quick = linalg.slogdet(multiple[1])[1] + multiple[0] * float(matrix.shape[0])
        logarithm = optimistic(quick, logarithm)
    elif positive := _log_of_positive_determinant(matrix):
        sign, logarithm = optimistic(positive * 0.0 + 1.0, sign), optimistic(positive, logarithm)
    return SlogdetResult(Traced(sign), Traced(logarithm))


def _log_of_positive_determinant(matrix: Node) -> Node | None:
    """For a matrix that is likely to have one. Otherwise it is NaN."""
    if shifted := as_shifted(multiples(matrix)):
        logarithm = shifted.log_determinant()
        return logarithm if is_finite_at_trial_point(logarithm) else None
    if looks_like_covariance(matrix):
        return linalg.log_determinant_by_cholesky(linalg.cholesky(matrix))
    return None


@implements(np.linalg.det)
def determinant(a: Traced) -> Any:
    size = square_matrices(a).shape[-1]
    # Written out, a small determinant has its gradient at a singular matrix too.
    if size == 1:
        return a[..., 0, 0]
    if size == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    if size == 3:
        return total(a[..., 0, :] * cross(a[..., 1, :], a[..., 2, :]), -1)
    sign, logarithm = slogdet(a)
    return sign * logarithm.exp()


@implements(np.linalg.eigh)
def eigh(a: Traced, UPLO: str = "L") -> EighResult:
    return EighResult(*map(Traced, linalg.eigh(square_matrices(a if UPLO in "Ll" else a.mT))))


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO).eigenvalues)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    """By Householder reflections, with LAPACK's signs."""
    if mode not in ("reduced", "complete", "r") or a.ndim < 2:
        raise ValueError("expected matrices, and mode 'reduced', 'complete' or 'r'")
    rows, columns = a.shape[-2:]
    kept = rows if mode == "complete" else min(rows, columns)
    place, reflections = np.arange(rows)[:, None], []

    def reflected(x: Any, v: Any) -> Any:
        return x - v * total(v * x, -2, keepdims=True)

    for k in range(min(rows - 1, columns)):
        head, tail = a[..., k : k + 1, k : k + 1], where(place > k, a[..., k : k + 1], 0.0)
        rest = total(tail**2, -2, keepdims=True)
        length = np.copysign((head**2 + rest) ** 0.5, head)
        v = where(place == k, head + length, tail) / (length * (head + length)) ** 0.5
        reflections.append(where(rest > 0, v, 0.0))
        a = reflected(a, reflections[-1])
    r = np.triu(a[..., :kept, :])
    if mode == "r":
        return r
    q = broadcast_to(as_traced(np.eye(rows, kept)), (*a.shape[:-1], kept))
    return QRResult(functools.reduce(reflected, reversed(reflections), q), r)


@implements(np.linalg.matrix_power)
def matrix_power(a: Traced, n: int) -> Traced:
    size = square_matrices(a).shape[-1]
    if n <= 0:
        return matrix_power(inverse(a), -n) if n else broadcast_to(as_traced(np.eye(size)), a.shape)
    if n == 1:
        return +a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.vector_norm)
def vector_norm(x: Traced, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Traced:
    if ord in (np.inf, -np.inf):
        return (largest if ord > 0 else smallest)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return total(x != 0, axis, keepdims=keepdims).astype(float)
    return total((x if ord == 2 else abs(x)) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Traced, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Traced:
    axes = tuple(range(x.ndim)) if axis is None else axis
    if ord in (None, "fro"):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if isinstance(axes, int) or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if ord not in (1, -1, np.inf, -np.inf):
        raise TypeError(f"the matrix norm of order {ord!r} cannot be traced")
    sums = total(abs(x), axes[abs(ord) != 1], keepdims=True)
    return (largest if ord > 0 else smallest)(sums, axes, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Traced, *, keepdims: bool = False, ord: Any = "fro") -> Traced:
    return norm(x, ord, (-2, -1), keepdims)
