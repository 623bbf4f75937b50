"""The rows of an array as data times parameters, where each is shared or belongs to a group."""

import math

import numpy as np

from logjoint.graph.node import Array, Node, Shape, topological
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.products import design
from logjoint.graph.passes.row_terms import Rows

_MOST_NODES, _MOST_PRODUCTS = 2000, 12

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
        return node.size == 1 or node.shape != shape or node.op not in ("add", "sub", "neg", "mul")

    order = topological([root], is_leaf)
    if len(order) > _MOST_NODES:
        return None
    forms: dict[Node, Affine] = {}
    for node in order:
        parts = [forms[arg] for arg in node.args] if not is_leaf(node) else []
        if node.is_constant:
            forms[node] = {None: node.value}
        elif not parts:
            if not ((node.op == "design" and node.shape == shape) or is_by_group(node, shape)):
                return None
            forms[node] = {node: np.ones(())}
        elif node.op == "mul":
            product = _product(*parts)
            if product is None:
                return None
            forms[node] = product
        else:
            forms[node] = form = dict(parts[0]) if node.op != "neg" else {}
            for x, scale in parts[-1].items():
                form[x] = form.get(x, 0.0) + (scale if node.op == "add" else -scale)
    return {None: np.zeros(())} | forms[root]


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
