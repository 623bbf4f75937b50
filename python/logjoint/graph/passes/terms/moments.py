"""Replaces the rows of a term that is quadratic in the data by a few of the same mean and spread.

That serves many observed vectors with one covariance, whatever products and solves they pass
through. The new rows come from a QR factor of the centred data, so nothing cancels near the mode.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from logjoint.graph.linearity import ADDITIVE
from logjoint.graph.node import Array, Node, Shape, constant, make, topological
from logjoint.graph.ops.products import matmul
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.row_terms import Term, with_nodes
from logjoint.graph.strides import Placement, compose, row_major

_FEWEST_ROWS = 24
_MOST_COLUMNS, _MOST_NODES = 256, 2000
_SUMS = (*ADDITIVE, "finite", "stop_gradient")
_PRODUCTS = ("mul", "square", "matmul", "design", "solve_lower", "lu_solve")


def match_moments(terms: list[Term]) -> list[Term]:
    stand_ins = functools.cache(_stand_ins)

    def of_term(term: Term) -> Term:
        coefficient, weights, node = term
        count = max(node.shape, default=0)
        if count < _FEWEST_ROWS or node.op not in ("mul", "square"):
            return term
        weights = np.broadcast_to(weights, node.shape)
        weight = weights.take([0], node.shape.index(count))
        if (weights != weight).any() or not (few := _few_rows([node], count, stand_ins)):
            return term
        share = weight * (node.size / few[0].size)
        return Term(coefficient, share if share.size > 1 else share.reshape(()), few[0])

    def of_product(node: Node) -> Node | None:
        """As in `residuals.T @ residuals`, or in one cell of that."""
        if node.op == "sum" and node.args[0].ndim == 1:
            _, share, rows = of_term(Term(node, np.ones(()), node.args[0]))
            return reduce_sum(rows) * constant(share) if rows is not node.args[0] else None
        if node.op != "matmul" or (count := node.args[0].shape[-1]) < _FEWEST_ROWS:
            return None
        few = _few_rows(node.args, count, stand_ins)
        return matmul(*few) * (count / few[0].shape[-1]) if few else None

    return list(map(of_term, with_nodes(terms, functools.partial(rewrite, change=of_product))))


def _few_rows(
    factors: Sequence[Node], count: int, stand_ins: Callable[..., list[Node] | None]
) -> list[Node] | None:
    """The axis of the rows is known by its length, which no other axis on the way may have."""
    order = topological(factors, lambda x: count not in x.shape or x.op not in _SUMS + _PRODUCTS)
    order = [node for node in order if count in node.shape]
    degrees = _degrees(order, count) if len(order) <= _MOST_NODES else None
    if not degrees or sum(map(degrees.__getitem__, factors)) > 2:
        return None
    data = tuple(node for node in order if node.is_constant)
    if not data or not (rows := stand_ins(data, count)):
        return None
    new, few = dict(zip(data, rows, strict=True)), rows[0].size * count // data[0].size
    for node in order:
        if node not in new:
            if not (shorter := _shortened(node, [new.get(x, x) for x in node.args], count, few)):
                return None
            new[node] = shorter
    return [new[x] for x in factors]


def _degrees(order: list[Node], count: int) -> dict[Node, int] | None:
    """Of each node as a polynomial in the data of its row, if all are such."""
    degrees: dict[Node, int] = {}
    for node in order:
        given = [degrees[arg] for arg in node.args if arg in degrees]
        if node.shape.count(count) > 1:
            return None
        if node.is_constant or (node.op == "broadcast" and not given):
            degrees[node] = int(node.is_constant)
        elif node.op in _SUMS and given:
            degrees[node] = max(given)
        elif node.op in ("mul", "square"):
            degrees[node] = sum(given) * (2 if node.op == "square" else 1)
        elif node.op in _PRODUCTS and len(given) == 1 and not _inverts(node, degrees):
            degrees[node] = given[0]
        else:
            return None
    return degrees


def _inverts(node: Node, varying: dict[Node, int]) -> bool:
    return node.op in ("solve_lower", "lu_solve") and node.args[0] in varying


def _stand_ins(data: tuple[Node, ...], count: int) -> list[Node] | None:
    """One row more than the data have columns, with the same means and mean products."""
    width = sum(node.size for node in data) // count
    if width > min(_MOST_COLUMNS, count // 3):
        return None
    by_row = [np.moveaxis(node.value, node.shape.index(count), 0) for node in data]
    columns = np.hstack([array.reshape(count, -1) for array in by_row])
    mean = columns.mean(axis=0)
    if not np.isfinite(mean).all():
        return None
    spread = np.linalg.qr(columns - mean, mode="r")
    rows = mean + np.sqrt((width + 1) / count) * _contrasts(width) @ spread
    ends = np.cumsum([array[0].size for array in by_row])
    return [
        constant(np.moveaxis(part.reshape(-1, *array.shape[1:]), 0, node.shape.index(count)).copy())
        for node, array, part in zip(data, by_row, np.split(rows, ends, axis=1), strict=False)
    ]


def _contrasts(count: int) -> Array:
    """Orthonormal columns that each add up to zero."""
    return np.linalg.qr(np.ones((count + 1, 1)), mode="complete")[0][:, 1:]


def _shortened(node: Node, args: list[Node], count: int, few: int) -> Node | None:
    def shorter(shape: Shape) -> Shape:
        return tuple(few if length == count else length for length in shape)

    def moved(where: Placement, part: Shape, whole: Shape) -> Placement | None:
        """The same placement, if the part's rows are the whole's, in their order."""
        rows = compose(_row_numbers(whole, count), whole, where, part)
        if count not in part or rows != _row_numbers(part, count):
            return None
        axis, stride = part.index(count), row_major(whole).strides[whole.index(count)]

        def closed_up(distance: int) -> int:
            blocks = int(distance / (stride * count))
            return distance - blocks * stride * (count - few)

        if where.strides[axis] != stride:
            return None
        return Placement(closed_up(where.offset), tuple(map(closed_up, where.strides)))

    attr = node.attr
    if node.op == "view":
        attr = moved(attr, node.shape, node.args[0].shape)
    elif node.op == "assemble":
        attr = tuple(moved(at, x.shape, node.shape) for at, x in zip(attr, node.args, strict=True))
    is_lost = (node.op == "view" and not attr) or (node.op == "assemble" and None in attr)
    return None if is_lost else make(node.op, tuple(args), shorter(node.shape), attr)


def _row_numbers(shape: Shape, count: int) -> Placement:
    return Placement(0, tuple(int(length == count) for length in shape))
