"""One node in place of many, which are made only when it is known whether it gains an axis.

A Python loop then leaves one node a turn, and the many are made once, for whole arrays.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from logjoint.graph.derivative import pull_back
from logjoint.graph.node import (
    Array,
    Node,
    constant,
    dependents,
    placeholder,
    remake,
    substitute,
    topological,
)
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.movement import move_axis


class Recipe(Protocol):
    """The attribute of a `deferred` node."""

    def nodes(self, args: Sequence[Node], stacked: Sequence[bool]) -> Node:
        """What the node stands for. If any argument is stacked along a first axis, so is this."""


def spelt_out(roots: Sequence[Node], inputs: Iterable[Node] | None = None) -> list[Node]:
    """The roots with no deferred node left, or none that depends on these inputs of a step."""
    new: dict[Node, Node] = {}
    order = topological(roots)
    varying = None if inputs is None else dependents(order, inputs)
    for node in order:
        if node.op == "deferred" and (varying is None or node in varying):
            new[node] = _alone(node.attr, [new.get(arg, arg) for arg in node.args])
        elif new and not new.keys().isdisjoint(node.args):
            new[node] = remake(node, [new.get(arg, arg) for arg in node.args])
    return [new.get(root, root) for root in roots]


def _alone(recipe: Recipe, args: Sequence[Node]) -> Node:
    return recipe.nodes(args, [False] * len(args))


def _evaluate(node: Node, *arrays: Array) -> Array:
    return _alone(node.attr, [constant(array) for array in arrays]).value


def _batch(node: Node, args: Sequence[Node], flags: Sequence[bool], _: int) -> Node:
    leading = [move_axis(x, -1, 0) if flag else x for x, flag in zip(args, flags, strict=True)]
    return move_axis(node.attr.nodes(leading, flags), 0, -1)


def _derivatives(node: Node, adjoint: Node, masked: bool, _: bool) -> list[Node]:
    inputs = [x if x.is_constant else placeholder(x.shape) for x in node.args]
    pulled = pull_back(spelt_out([_alone(node.attr, inputs)]), [adjoint], inputs, careful=masked)
    return substitute(pulled, dict(zip(inputs, node.args, strict=True)))


OPS["deferred"] = Op("structural", _evaluate, batching=_batch, derivatives=_derivatives)
