"""The rows of an array as data times parameters, where each is shared or belongs to a group."""

import math
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, Shape, constant, topological
from logjoint.graph.ops.indexing import flat_positions, is_fixed_gather, row_numbers
from logjoint.graph.ops.movement import is_tiled, reshape, source_of_reshapes
from logjoint.graph.ops.products import design
from logjoint.graph.passes.picked_sums import picked_sums
from logjoint.graph.passes.row_terms import Rows
from logjoint.graph.strides import positions

_MOST_NODES, _MOST_PRODUCTS, _MOST_PIECES = 2000, 12, 4
_MOST_SPREAD_COLUMNS = 16

# For each node, what multiplies it: an array that broadcasts to the rows. A design node's is for
# all its columns. The key None has the part that is constant.
Affine = dict[Node | None, Array]


def is_by_group(node: Node, shape: Shape) -> bool:
    """Whether rows differ only in which elements of some arrays they use."""
    count = math.prod(shape)
    border = Rows([node], shape).border
    return all(
        not x.is_constant and (is_fixed_gather(x) or x.size < count) and x.op != "design"
        for x in border
    )


def affine_form(root: Node, moves: int = 2) -> Affine | None:
    """`moves` is how many slices or joins within one another it looks through."""
    shape = root.shape

    def is_leaf(node: Node) -> bool:
        is_scaling = node.op == "div" and node.args[1].size == 1
        is_choice = node.op == "where" and node.args[0].is_constant
        is_affine = is_scaling or is_choice or node.op in ("add", "sub", "neg", "mul")
        return node.size == 1 or node.shape != shape or not is_affine

    order = topological([root], is_leaf)
    if len(order) > _MOST_NODES:
        return None
    forms: dict[Node, Affine] = {}
    for node in order:
        parts = [forms[arg] for arg in node.args] if not is_leaf(node) else []
        is_whole_leaf = not parts and node.shape == shape != ()
        if node.is_constant:
            forms[node] = {None: node.value}
        elif moves and is_whole_leaf and (moved := _of_moved(node, moves)):
            forms[node] = moved
        elif node.size > 1 and not parts and (spread := _design_for_each_row(node, shape)):
            forms[node] = {spread: np.ones(())}
        elif not parts:
            is_product = node.op == "design" or (
                node.op in ("scatter", "sum") and picked_sums(node)
            )
            if not ((is_product and node.shape == shape) or is_by_group(node, shape)):
                return None
            forms[node] = {node: np.ones(())}
        elif node.op == "where":
            mask, first, second = node.args[0].attr, *parts[1:]
            forms[node] = {
                x: np.where(mask, first.get(x, 0.0), second.get(x, 0.0)) for x in first | second
            }
        elif node.op in ("mul", "div"):
            if node.op == "div":
                parts[1] = {x and 1.0 / x: 1 / scale for x, scale in parts[1].items()}
            product = _product(*parts)
            if product is None:
                return None
            forms[node] = product
        else:
            forms[node] = form = dict(parts[0]) if node.op != "neg" else {}
            for x, scale in parts[-1].items():
                form[x] = form.get(x, 0.0) + (scale if node.op == "add" else -scale)
    return {None: np.zeros(())} | forms[root]


def multiples(matrix: Node) -> list[tuple[Node, Array]]:
    """The terms, if the fast program has this as a sum of numbers times fixed matrices."""
    if matrix.op == "optimistic":
        matrix = matrix.args[0]
    if matrix.ndim != 2 or matrix.size == 1 or matrix.is_constant:
        return []
    form = affine_form(matrix) or {}
    if any(x and x.size > 1 for x in form):
        return []
    return [
        (reshape(x, ()) if x else constant(1.0), np.broadcast_to(fixed, matrix.shape))
        for x, fixed in form.items()
        if fixed.any()
    ]


def shared_form(array: Node, moves: int = 0) -> Affine | None:
    """The form of an array in which no parameter belongs to a group."""
    form = affine_form(array, moves)
    return form if form and all(not x or x.size == 1 or x.op == "design" for x in form) else None


def _design_for_each_row(node: Node, shape: Shape) -> Node | None:
    """For a narrow design whose rows each serve a group, as a subject's traits do its occasions."""
    is_picked = is_fixed_gather(node)
    source = source_of_reshapes(node.args[0] if is_picked else node)
    if source.op != "design" or source.size >= math.prod(shape):
        return None
    matrix, coefficients = source.args
    if (width := coefficients.size) > _MOST_SPREAD_COLUMNS:
        return None
    rows = matrix.attr.reshape(-1, width)[flat_positions(node).ravel() if is_picked else ...]
    spread = np.broadcast_to(rows.reshape(*node.shape, width), (*shape, width))
    return design(constant(spread), coefficients)


def _of_moved(node: Node, moves: int) -> Affine | None:
    """Moves the data instead, as for errors that depend on the one before."""
    every: Any = slice(None)
    if node.op == "view":
        pieces = [(node.args[0], positions(node.attr, node.shape).ravel(), every)]
    elif is_fixed_gather(node) and node.args[0].ndim == 1 and node.size <= node.args[0].size:
        pieces = [(node.args[0], row_numbers(node.args[1]).ravel(), every)]
    elif node.op == "assemble" and len(node.args) <= _MOST_PIECES and is_tiled(node):
        parts = zip(node.args, node.attr, strict=True)
        pieces = [(x, every, positions(at, x.shape).ravel()) for x, at in parts]
    else:
        return None
    moved = Affine()
    for source, picked, places in pieces:
        if not (form := shared_form(source, moves - 1)):
            return None
        for x, scale in form.items():
            key, column = x, np.zeros(node.size)
            column[places] = np.broadcast_to(scale, source.shape).ravel()[picked]
            if x and x.size > 1:
                matrix = np.zeros((node.size, x.args[1].size))
                matrix[places] = x.args[0].attr.reshape(source.size, -1)[picked]
                key = design(constant(matrix.reshape(*node.shape, -1)), x.args[1])
            moved[key] = moved.get(key, 0.0) + column.reshape(node.shape)
    return moved


def _product(left: Affine, right: Affine) -> Affine | None:
    if min(len(left), len(right)) > 1 and len(left) * len(right) > _MOST_PRODUCTS:
        return None
    form: Affine = {}
    for a, first in left.items():
        for b, second in right.items():
            x = a or b
            if a and b:
                matrix, other = (a, b) if a.op == "design" else (b, a)
                if matrix.op == "design" and other.size > 1:
                    return None
                x = (
                    design(matrix.args[0], matrix.args[1] * other)
                    if matrix.op == "design"
                    else a * b
                )
            form[x] = form.get(x, 0.0) + first * second
    return form
