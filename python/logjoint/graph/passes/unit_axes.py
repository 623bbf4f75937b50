"""Works on a column of shape (n, 1) as a vector, if it is only used as one.

Other passes look at one shape at a time, and would stop at the reshape.
"""

from collections import Counter
from collections.abc import Sequence

from logjoint.graph.node import Node, is_elementwise, make, resolved, topological, use_counts
from logjoint.graph.ops.movement import is_reshape, reshape


def without_unit_axes(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    if not (views := [x for x in order if x.op == "view" and _drops_last_axis(x)]):
        return list(roots)
    uses = use_counts(roots, order)
    views = [x for x in views if uses[x.args[0]] == 1]
    return resolved(roots, {x: _flattened(x.args[0], uses) for x in views})


def _drops_last_axis(view: Node) -> bool:
    (x,) = view.args
    return x.shape == (*view.shape, 1) and x.size > 1 and is_elementwise(x) and is_reshape(view)


def _flattened(root: Node, uses: Counter[Node]) -> Node:
    """What others need in its present shape is left so, and is not worked out twice."""

    def is_kept(node: Node) -> bool:
        return not (node.shape and is_elementwise(node)) or uses[node] > 1

    new: dict[Node, Node] = {}
    for node in topological([root], is_kept):
        if is_kept(node):
            new[node] = reshape(node, node.shape[:-1])
        else:
            new[node] = make(node.op, tuple(new[x] for x in node.args), node.shape[:-1], node.attr)
    return new[root]
