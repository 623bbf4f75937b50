"""Matrices that are diagonal by the way in which they are made, and so need no factorisation."""

import numpy as np

from logjoint.graph.node import Array, Node, apply, number, topological
from logjoint.graph.ops.movement import broadcast_to, view

_OF_DIAGONALS = ("add", "sub", "neg", "square", "matmul", "broadcast")
_LOOKED_INTO = (*_OF_DIAGONALS, "mul", "div")


def diagonal_of(matrix: Node) -> Node | None:
    """Found without the rest of the matrix. It is not finite wherever any of the matrix is not."""
    if matrix.is_constant:
        return None
    side = matrix.shape[-1]

    def is_border(node: Node) -> bool:
        return node.op not in _LOOKED_INTO or node.shape[-2:] != (side, side)

    def along(node: Node) -> Node:
        square = broadcast_to(node, (*node.shape[:-2], side, side))
        return view(square, lambda x: x.diagonal(0, -2, -1))

    found: dict[Node, Node] = {}
    for node in topological([matrix], is_border):
        args = node.args
        if node.shape[-2:] != (side, side):
            continue
        if node.is_constant:
            if is_diagonal(node.attr, side):
                found[node] = along(node)
        elif node.op == "where":
            if args[0].is_constant and number(args[2]) == 0 and is_diagonal(args[0].attr, side):
                found[node] = apply("where", *map(along, args))
        elif is_border(node):
            continue
        elif all(x in found for x in args) and node.op != "div":
            parts = [found[x] for x in args]
            op = "mul" if node.op == "matmul" else node.op
            found[node] = parts[0] if op == "broadcast" else apply(op, *parts)
        elif node.op in ("mul", "div") and _scales_a_diagonal(node, found):
            found[node] = apply(node.op, *(found.get(x) or along(x) for x in args))
    return (own := found.get(matrix)) and broadcast_to(own, matrix.shape[:-1])


def is_diagonal(values: Array, side: int) -> bool:
    if values.shape[-2:] != (side, side):
        return False
    return bool(np.count_nonzero(values) == np.count_nonzero(values.diagonal(0, -2, -1)))


def _scales_a_diagonal(node: Node, diagonals: dict[Node, Node]) -> bool:
    """By rows, by columns or as a whole, so that every factor meets the diagonal."""
    orders = [node.args] if node.op == "div" else [node.args, node.args[::-1]]
    return any(x in diagonals and 1 in (1, 1, *by.shape)[-2:] for x, by in orders)
