"""Factorisations and solves, over any leading axes. One that fails gives NaN."""

from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from logjoint.graph.node import Node, apply, constant, make
from logjoint.graph.op import OPS, Batching, Op, routine_op
from logjoint.graph.ops.elementwise import optimistic, where
from logjoint.graph.ops.movement import (
    axis_order,
    broadcast_to,
    concatenate,
    reshape,
    stack,
    view,
    zeros,
)
from logjoint.graph.ops.products import matmul, swap_last
from logjoint.graph.ops.reduction import reduce_max, reduce_sum

# (node, its adjoint) -> the adjoint of each argument
Rule = Callable[[Node, Node], Sequence[Node]]

# Up to this size, one product with the inverse fuses into a loop where two solves do not.
_LARGEST_INVERTED = 4
OF_LU = ("lu_solve", "lu_determinant")


def cholesky(a: Node) -> Node:
    """The lower factor. As in NumPy, only the lower triangle of `a` is read."""
    return make("cholesky", (a,), a.shape, ())


def _solve(op: str, factor: Node, b: Node, transposed: bool) -> Node:
    batch = np.broadcast_shapes(factor.shape[:-2], b.shape[:-2])
    if batch and factor.ndim == 2:
        # One system for all: every right-hand side becomes a column.
        columns = view(b, lambda x: np.moveaxis(x, -2, 0))
        flat = reshape(columns, (b.shape[-2], columns.size // max(b.shape[-2], 1)))
        solved = reshape(_solve(op, factor, flat, transposed), columns.shape)
        return view(solved, lambda x: np.moveaxis(x, 0, -2))
    factor, b = (broadcast_to(x, batch + x.shape[-2:]) for x in (factor, b))
    return make(op, (factor, b), b.shape, (int(transposed),))


def solve_lower(lower: Node, b: Node, transposed: bool = False) -> Node:
    """The matrix x with lower @ x = b, or lower.T @ x = b. The upper triangle is not read."""
    return _solve("solve_lower", lower, b, transposed)


def _lu(a: Node) -> Node:
    """Both triangular factors, over one more row that holds the pivots.

    To the derivative pass this node stands for `a` itself: its users give it the adjoint of `a`.
    So a solve, an inverse and a determinant of one matrix share one factorisation.
    """
    return make("lu", (a,), (*a.shape[:-2], a.shape[-1] + 1, a.shape[-1]), ())


def solve(a: Node, b: Node) -> Node:
    """The matrix x with a @ x = b."""
    if lower := _cholesky_factor_in(a):
        return solve_lower(lower, b, transposed=lower is not a)
    general = _solve("lu_solve", _lu(a), b, False)
    if general.is_constant or a.shape[-1] not in (1, 2):
        return general
    factor = _over_tiny_determinant(a)
    if a.shape[-1] == 1:
        return optimistic(factor * b, general)
    p, q, r, s = _cells(a)
    factor = reshape(factor, p.shape)
    adjugate = stack([s * factor, -(q * factor), -(r * factor), p * factor], axis=-1)
    inverse = reshape(adjugate, a.shape)
    return optimistic(inverse if _is_identity(b) and b.ndim == 2 else matmul(inverse, b), general)


def _cells(a: Node) -> list[Node]:
    return [view(a, itemgetter((..., *cell))) for cell in np.ndindex(a.shape[-2:])]


def _is_identity(x: Node) -> bool:
    is_square = x.is_constant and x.shape[-1] == x.shape[-2]
    return is_square and bool((x.attr == np.eye(x.shape[-1])).all())


def _cholesky_factor_in(a: Node) -> Node | None:
    """The factor, if the matrix is one or is its transpose."""
    is_turned = axis_order(a) == (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    lower = a.args[0] if is_turned else a
    return lower if lower.op == "cholesky" else None


def solve_by_cholesky(lower: Node, b: Node) -> Node:
    """The matrix x with lower @ lower.T @ x = b."""
    if lower.shape[-1] <= _LARGEST_INVERTED and b.size > lower.size:
        return matmul(solve_by_cholesky(lower, _identity(lower)), b)
    return solve_lower(lower, solve_lower(lower, b), transposed=True)


def log_determinant_by_cholesky(lower: Node) -> Node:
    """Of lower @ lower.T."""
    return 2.0 * reduce_sum(apply("log", view(lower, lambda x: x.diagonal(0, -2, -1))), -1)


def without_lu(node: Node, lower: Node, *sides: Node) -> Node:
    """What an op in OF_LU gives, for a matrix whose Cholesky factor is at hand."""
    if sides:
        return solve_by_cholesky(lower, *sides)
    logarithm = log_determinant_by_cholesky(lower)
    return stack([logarithm * 0.0 + 1.0, logarithm], axis=-1)


def inverted(node: Node) -> Node | None:
    """The matrix of which this is the inverse."""
    while node.op == "optimistic":
        node = node.args[1]
    if node.op not in ("lu_solve", "solve_lower"):
        return None
    factors, sides = node.args
    if not _is_identity(sides):
        return None
    if factors.op not in ("lu", "cholesky") or (factors.op == "lu") != (node.op == "lu_solve"):
        return None
    matrix = factors.args[0] if factors.op == "lu" else factors
    return swap_last(matrix) if node.attr[0] else matrix


def _over_tiny_determinant(a: Node) -> Node:
    """1 / det(a) for one or two rows, where Cramer's rule is accurate and needs no routine.

    It is NaN where the determinant has left the range of doubles.
    """
    if a.shape[-1] == 2:
        p, q, r, s = _cells(a)
        a = p * s - q * r
    return apply("finite", 1.0 / apply("finite", a))


def _identity(matrices: Node) -> Node:
    return constant(np.eye(matrices.shape[-1]))


def slogdet(a: Node) -> tuple[Node, Node]:
    """The determinant's sign, and the logarithm of its size."""
    both = make("lu_determinant", (_lu(a),), (*a.shape[:-2], 2), ())
    sign, logarithm = view(both, lambda x: x[..., 0]), view(both, lambda x: x[..., 1])
    if not a.is_constant and a.shape[-1] in (1, 2):
        size = apply("abs", reshape(_over_tiny_determinant(a), sign.shape))
        logarithm = optimistic(-apply("log", size), logarithm)
    return apply("stop_gradient", sign), logarithm


def _split_last_row(x: Node) -> tuple[Node, Node]:
    return view(x, lambda a: a[..., :-1, :]), view(x, lambda a: a[..., -1:, :])


def eigh(a: Node) -> tuple[Node, Node]:
    """Ascending eigenvalues, and eigenvectors as columns, from the lower triangle of `a`."""
    shape = (*a.shape[:-2], a.shape[-1] + 1, a.shape[-1])
    vectors, values = _split_last_row(make("eigh", (a,), shape, ()))
    return reshape(values, a.shape[:-1]), swap_last(vectors)


def expm(a: Node) -> Node:
    """The matrix exponential."""
    return make("expm", (a,), a.shape, ())


def _lower_part(x: Node) -> Node:
    return where(np.tri(x.shape[-1]), x, 0.0)


def _with_pivot_row(x: Node) -> Node:
    return concatenate([x, zeros((*x.shape[:-2], 1, x.shape[-1]))], -2)


def _solve_rule(node: Node, adjoint: Node) -> Sequence[Node]:
    (transposed,) = node.attr
    of_b = _solve(node.op, node.args[0], adjoint, not transposed)
    left, right = (node, of_b) if transposed else (of_b, node)
    of_matrix = -(
        left * swap_last(right) if node.shape[-1] == 1 else matmul(left, swap_last(right))
    )
    return (_lower_part if node.op == "solve_lower" else _with_pivot_row)(of_matrix), of_b


def _determinant_rule(node: Node, adjoint: Node) -> Sequence[Node]:
    (factors,) = node.args
    inverted = _solve("lu_solve", factors, _identity(factors), False)
    return (_with_pivot_row(view(adjoint, lambda x: x[..., 1, None, None]) * swap_last(inverted)),)


def _eigh_rule(node: Node, adjoint: Node) -> Sequence[Node]:
    (rows, values), (of_rows, of_values) = _split_last_row(node), _split_last_row(adjoint)
    gaps = values - swap_last(values)
    # Equal eigenvalues leave their vectors free, so nothing may depend on how those turn.
    turning = where(apply("equal", gaps, 0.0), 0.0, matmul(rows, swap_last(of_rows)) / gaps)
    whole = matmul(swap_last(rows), matmul(turning + _identity(node) * of_values, rows))
    size = node.shape[-1]
    return ((whole + swap_last(whole)) * (np.tri(size) - 0.5 * np.eye(size)),)


def _expm_rule(node: Node, adjoint: Node) -> Sequence[Node]:
    """The corner of expm([[A', G], [0, A']]), with G scaled so that it adds no squarings."""
    turned, size = swap_last(node.args[0]), node.shape[-1]
    largest = reshape(reduce_max(apply("abs", adjoint), (-2, -1)), (*node.shape[:-2], 1, 1))
    scale = where(apply("less", 0.0, largest), largest * float(size), 1.0)
    top = concatenate([turned, adjoint / scale], -1)
    whole = expm(concatenate([top, concatenate([zeros(node.shape), turned], -1)], -2))
    return (view(whole, lambda x: x[..., :size, size:]) * scale,)


def _no_second_derivative(node: Node, adjoint: Node) -> Sequence[Node]:
    raise ValueError("a Cholesky factor can be differentiated only once")


def _batch_solve(
    node: Node, args: Sequence[Node], flags: Sequence[bool], length: int
) -> Node | None:
    """With one matrix for the whole batch, the right-hand sides are just more columns."""
    if flags[0]:
        return None
    columns = reshape(args[1], (*node.shape[:-1], node.shape[-1] * length))
    return reshape(make(node.op, (args[0], columns), columns.shape, node.attr), args[1].shape)


def _register(name: str, rule: Rule, batching: Batching | None = None) -> None:
    def derivatives(node: Node, adjoint: Node, masked: bool, _: bool) -> Sequence[Node]:
        if node.size == 0:
            return [zeros(arg.shape) for arg in node.args]
        adjoints = rule(node, adjoint)
        if not masked:
            return adjoints
        # A matrix that only an untaken branch uses adds 0, even if its factorisation failed.
        batch = node.args[0].shape[:-2]
        used = reduce_sum(apply("not_equal", adjoint, 0.0), range(len(batch), node.ndim))
        return [where(reshape(used, (*batch, 1, 1)), x, 0.0) for x in adjoints]

    routine_op(name, None, batching)
    OPS[name] = OPS[name]._replace(derivatives=derivatives)


_register("cholesky", lambda node, of: [make("cholesky_adjoint", (node, of), node.shape, ())])
_register("cholesky_adjoint", _no_second_derivative)
_register("solve_lower", _solve_rule, _batch_solve)
_register("lu", lambda node, adjoint: _split_last_row(adjoint)[:1])
_register("lu_solve", _solve_rule, _batch_solve)
_register("lu_determinant", _determinant_rule)
_register("eigh", _eigh_rule)
_register("expm", _expm_rule)
# A matrix beside its Cholesky factor, so that this is not found again with half its digits.
OPS["factored"] = Op("elementwise", lambda _, x, __: x, partial=lambda _, i: None if i else 1.0)
