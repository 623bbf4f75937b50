"""The op table: for each op, how to evaluate it, differentiate it and add an axis to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from logjoint import _core

if TYPE_CHECKING:
    from logjoint.graph.node import Node

# (node, adjoint of node, position) -> adjoint of that argument, or None for zero.
Derivative = Callable[["Node", "Node", int], "Node | None"]
# (node, position) -> partial derivative by that argument, or None for zero.
Partial = Callable[["Node", int], "Node | float | None"]
# (node, new arguments, which of them have an extra last axis, its length) -> node with that axis.
Batching = Callable[["Node", Sequence["Node"], Sequence[bool], int], "Node | None"]


class Op(NamedTuple):
    kind: Literal["elementwise", "routine", "structural"]
    evaluate: Callable[..., Any]  # (node, *arrays) -> array
    derivative: Derivative | None = None
    partial: Partial | None = None
    batching: Batching | None = None
    # (node, adjoint, whether its zeros are masks, whether the program is the careful one)
    # -> every argument's adjoint at once.
    derivatives: Callable[[Node, Node, bool, bool], Sequence[Node]] | None = None
    takes_rng: bool = False  # then `evaluate` is (node, rng, *arrays), and is never folded


OPS: dict[str, Op] = {}


def elementwise_op(
    name: str, partial: Partial | None, reference: Callable[..., Any] | None = None
) -> None:
    """Add an op that the executor has on lanes. `reference` is the same function in NumPy."""

    def evaluate(_: Node, *arrays: Any) -> Any:
        return reference(*arrays) if reference else _core.map_lanes(name, *arrays)

    OPS[name] = Op("elementwise", evaluate, partial=partial)


def routine_op(name: str, derivative: Derivative | None, batching: Batching | None = None) -> None:
    """Add an op that the C++ routine of this name computes on whole arrays.

    Build a node with `make(name, args, shape, options)`, the options being a tuple of integers.
    A routine has one output: pack several into a vector and take views of it. Without a batching
    rule, the routine must accept the same extra leading axes on all its inputs and its output.
    """

    def evaluate(node: Node, *arrays: Any) -> Any:
        return _core.run_routine(name, arrays, node.shape, node.attr or ())

    OPS[name] = Op("routine", evaluate, derivative, batching=batching)
