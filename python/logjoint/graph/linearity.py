"""Whether a node is affine in some others, and its two parts if it is."""

from collections.abc import Sequence
from typing import NamedTuple

from logjoint.graph.node import Node, remake, topological
from logjoint.graph.ops.movement import broadcast_to, zeros

ADDITIVE = frozenset(("add", "sub", "neg", "view", "broadcast", "assemble", "sum"))
# Taking `weigh` for a product may give NaN where it gives 0, but never the reverse.
_LINEAR_IN_EITHER = frozenset(("mul", "weigh", "matmul", "design"))
_LINEAR_IN_FIRST = frozenset(("div", "gather", "scatter"))


class Parts(NamedTuple):
    """A node as the sum of what is linear in the variables and what is free of them. None is 0."""

    linear: Node | None
    free: Node | None


def affine_parts(root: Node, variables: Sequence[Node]) -> Parts | None:
    parts = {x: Parts(x, None) for x in variables}
    for node in topological([root], parts.__contains__):
        varies = [arg in parts for arg in node.args]
        if node in parts or not any(varies):
            continue
        operands = linear_operands(node.op, varies)
        if operands is None:
            return None
        linear, free = zip(*(parts.get(arg) or (None, arg) for arg in node.args), strict=True)
        parts[node] = Parts(_applied(node, linear, operands), _applied(node, free, operands))
    return parts.get(root, Parts(None, root))


def linear_operands(op: str, varies: Sequence[bool]) -> Sequence[int] | None:
    """The arguments in which an op is jointly linear, if they include all those that vary."""
    if op in ADDITIVE:
        return range(len(varies))
    if op == "where" and not varies[0]:
        return (1, 2)
    if (op in _LINEAR_IN_EITHER and not all(varies)) or (op in _LINEAR_IN_FIRST and not varies[1]):
        return (varies.index(True),)
    return None


def _applied(node: Node, parts: Sequence[Node | None], operands: Sequence[int]) -> Node | None:
    """The node's op, with those arguments replaced by their parts."""
    present = [part for k in operands if (part := parts[k])]
    if not present:
        return None
    if len(present) == 1 and (node.op == "add" or (node.op == "sub" and parts[0])):
        return broadcast_to(present[0], node.shape)
    args = list(node.args)
    for k in operands:
        args[k] = parts[k] or zeros(args[k].shape)
    return node if tuple(args) == node.args else remake(node, args)
