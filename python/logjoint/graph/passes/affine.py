"""The rows of an array as data times parameters, where each is shared or belongs to a group."""

import math

import numpy as np

from logjoint.graph.node import Array, Node, Shape, constant, make, topological
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.movement import broadcast_to, reshape, source_of_reshapes
from logjoint.graph.ops.products import design, matmul
from logjoint.graph.passes.row_terms import Rows
from logjoint.graph.strides import positions

_MOST_NODES, _MOST_PRODUCTS = 2000, 12
_SHORTEST_MAPPED = 16

# For each node, what multiplies it: an array that broadcasts to the rows. A design node's is for
# all its columns. The key None has the part that is constant.
Affine = dict[Node | None, Array]


def is_by_group(node: Node, shape: Shape) -> bool:
    """Whether rows differ only in which elements of some arrays they use."""
    count = math.prod(shape)
    border = Rows([node], shape).border
    return all(
        not x.is_constant
        and ((x.op == "gather" and has_fixed_rows(x)) or x.size < count)
        and x.op != "design"
        for x in border
    )


def affine_form(root: Node) -> Affine | None:
    shape = root.shape

    def is_leaf(node: Node) -> bool:
        is_scaling = node.op == "div" and node.args[1].size == 1
        is_affine = is_scaling or node.op in ("add", "sub", "neg", "mul")
        return node.size == 1 or node.shape != shape or not is_affine

    order = topological([root], is_leaf)
    if len(order) > _MOST_NODES:
        return None
    forms: dict[Node, Affine] = {}
    for node in order:
        parts = [forms[arg] for arg in node.args] if not is_leaf(node) else []
        if node.is_constant:
            forms[node] = {None: node.value}
        elif node.op == "view" and node.shape == shape and (sliced := _of_slice(node)):
            forms[node] = sliced
        elif not parts:
            if not ((node.op == "design" and node.shape == shape) or is_by_group(node, shape)):
                return None
            forms[node] = {node: np.ones(())}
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


def _shared_form(vector: Node) -> Affine | None:
    """The form of a vector in which no parameter belongs to a group."""
    form = affine_form(vector) if vector.ndim == 1 and vector.size > 1 else None
    return form if form and all(not x or x.size == 1 or x.op == "design" for x in form) else None


def _of_slice(node: Node) -> Affine | None:
    """Slices the data instead, as for errors that depend on the one before."""
    (vector,) = node.args
    form = _shared_form(vector) if node.ndim == 1 and _is_shallow(vector) else None
    if not form:
        return None
    picked, sliced = positions(node.attr, node.shape), Affine()
    for x, scale in form.items():
        key = design(constant(x.args[0].attr[picked]), x.args[1]) if x and x.size > 1 else x
        sliced[key] = sliced.get(key, 0.0) + np.broadcast_to(scale, vector.shape)[picked]
    return sliced


def _is_shallow(vector: Node) -> bool:
    """Slices of slices would each be taken apart many times over."""
    return not any(x.op == "view" for x in Rows([vector], vector.shape).border)


def through_constant_map(node: Node) -> Node | None:
    """A constant matrix's product or solve with a vector that has far fewer parameters than
    elements, as the same for each column of the vector's data, which is worked out at once."""
    if node.op not in ("design", "matmul", "solve_lower"):
        return None
    matrix, given = node.args
    vector = source_of_reshapes(given)
    if not matrix.is_constant or matrix.ndim != 2 or vector.shape != matrix.shape[1:]:
        return None
    form = _shared_form(vector) if vector.size >= _SHORTEST_MAPPED else None
    if not form or 4 * sum(x.args[1].size if x and x.size > 1 else 1 for x in form) > vector.size:
        return None

    def mapped(columns: Array) -> Array:
        data = constant(columns.reshape(vector.size, -1))
        if node.op == "solve_lower":
            return make(node.op, (matrix, data), data.shape, node.attr).value
        return matmul(matrix, data).value

    total = constant(0.0)
    for x, scale in form.items():
        column = np.broadcast_to(scale, vector.shape)
        if x and x.size > 1:
            total = total + design(constant(mapped(x.args[0].value * column[:, None])), x.args[1])
        else:
            total = total + constant(mapped(column)[:, 0]) * (x or 1.0)
    return reshape(broadcast_to(total, matrix.shape[:1]), node.shape)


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
