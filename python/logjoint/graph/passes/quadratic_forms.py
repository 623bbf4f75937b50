"""x' A x for a fixed matrix, whose gradient needs no second product."""

import numpy as np

from logjoint.graph.node import Node, apply, constant
from logjoint.graph.ops.elementwise import optimistic
from logjoint.graph.ops.movement import source_of_reshapes
from logjoint.graph.ops.products import matmul
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.diagonals import is_diagonal

_SMALLEST = 16


def dot(a: Node, b: Node) -> Node:
    """a @ b for vectors."""
    plain = matmul(a, b)
    quick = a.size >= _SMALLEST and (_quadratic_form(a, b) or _quadratic_form(b, a))
    return optimistic(quick, plain) if quick else plain


def _unscaled(x: Node) -> tuple[Node, Node]:
    """A node, and the number that it is multiplied by."""
    factor = constant(1.0)
    while x.op == "mul" and not all(arg.shape for arg in x.args):
        x, own = x.args if x.args[0].shape else x.args[::-1]
        factor = factor * own
    return x, factor


def _quadratic_form(left: Node, right: Node) -> Node | None:
    (product, outer), (x, own) = _unscaled(left), _unscaled(right)
    if (product := source_of_reshapes(product)).op != "matmul":
        return None
    matrix, given = product.args if product.args[0].is_constant else product.args[::-1]
    if not matrix.is_constant or matrix.shape != x.shape * 2:
        return None
    same, inner = _unscaled(source_of_reshapes(given))
    if same is not x or not np.isfinite(values := matrix.value).all():
        return None
    if is_diagonal(values, x.size):
        return reduce_sum(apply("square", x) * values.diagonal().copy()) * (outer * own * inner)
    symmetric = matrix if np.array_equal(values, values.T) else constant(values / 2 + values.T / 2)
    # The value is that of x, and the slope twice that.
    doubled = x * 2.0 - apply("stop_gradient", x)
    return matmul(doubled, apply("stop_gradient", matmul(symmetric, x))) * (outer * own * inner)
