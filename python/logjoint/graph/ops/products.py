"""Matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from logjoint.graph.node import Node, broadcast_shapes, make
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.movement import broadcast_to, move_axis, reshape, zeros
from logjoint.graph.ops.reduction import reduce_sum

AS_ROUTINE = "as a routine"  # the attribute of a product that is not to become a design


def matmul(a: Node, b: Node) -> Node:
    """a @ b, by NumPy's rules."""
    if not a.shape or not b.shape or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if a.ndim == 1 and b.ndim == 1:
        return reduce_sum(a * b)
    if b.ndim == 1:
        return reshape(matmul(a, reshape(b, (b.size, 1))), a.shape[:-1])
    if a.ndim == 1:
        return reshape(matmul(reshape(a, (1, a.size)), b), (*b.shape[:-2], b.shape[-1]))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.size == 0 or b.size == 0:
        return zeros(shape)
    if batch and math.prod(b.shape[:-2]) == 1:
        return reshape(matmul(reshape(a, (-1, a.shape[-1])), reshape(b, b.shape[-2:])), shape)
    if batch:
        a, b = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return make("matmul", (a, b), shape)


def as_product(total: Node) -> tuple[Node, Node] | None:
    """A matrix and a column, if this sums the rows or the columns of a matrix times a vector."""
    if total.op != "sum" or total.ndim != 1 or (x := total.args[0]).op != "mul" or x.ndim != 2:
        return None
    vector, matrix = sorted(x.args, key=lambda arg: arg.size)
    (axis,) = total.attr
    is_along = 1 < vector.size == x.shape[axis] == (1, 1, *vector.shape)[axis - 2]
    if matrix.shape != x.shape or not is_along:
        return None
    return matrix if axis else swap_last(matrix), reshape(vector, (vector.size, 1))


def design(matrix: Node, coefficients: Node) -> Node:
    """A constant array times a vector, in a form that the executor fuses with work on its rows."""
    return make("design", (matrix, coefficients), matrix.shape[:-1])


def routine_product(matrix: Node, column: Node) -> Node:
    """A constant matrix times a column, in a call. Its adjoint reads the same matrix."""
    return make("matmul", (matrix, column), (matrix.shape[0], 1), AS_ROUTINE)


def swap_last(x: Node) -> Node:
    return move_axis(x, -1, -2)


def _matmul_derivative(node: Node, adjoint: Node, position: int) -> Node:
    a, b = node.args
    if node.attr == AS_ROUTINE:
        return routine_product(swap_last(a), adjoint)
    return matmul(swap_last(a), adjoint) if position else matmul(adjoint, swap_last(b))


def _batch_matmul(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    a, b = args
    if not flags[0]:
        return reshape(matmul(a, reshape(b, (*b.shape[:-2], -1))), (*node.shape, length))
    if not flags[1]:
        # Each row of a is multiplied by the transpose of b.
        turned = swap_last(b)
        if b.ndim > 2:
            turned = reshape(turned, (*b.shape[:-2], 1, *turned.shape[-2:]))
        return matmul(turned, a)
    return move_axis(matmul(move_axis(a, -1, 0), move_axis(b, -1, 0)), 0, -1)


def _batch_design(node: Node, args: Sequence[Node], _: Sequence[bool], length: int) -> Node:
    matrix = reshape(args[0], (-1, args[0].shape[-1]))
    turned = matrix if node.op == "design" else swap_last(matrix)
    return reshape(matmul(turned, reshape(args[1], (-1, length))), (*node.shape, length))


def _design_derivative(node: Node, adjoint: Node, _: int) -> Node:
    matrix, coefficients = node.args
    return make("design_sums", (matrix, adjoint), coefficients.shape)


OPS["matmul"] = Op("routine", lambda node, a, b: a @ b, _matmul_derivative, batching=_batch_matmul)
OPS["design"] = Op(
    "structural", lambda node, matrix, v: matrix @ v, _design_derivative, batching=_batch_design
)
OPS["design_sums"] = Op(
    "structural",
    lambda node, matrix, weights: np.tensordot(weights, matrix, weights.ndim),
    batching=_batch_design,
)
