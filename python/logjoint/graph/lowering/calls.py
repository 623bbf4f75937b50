"""The steps that are not loops: routines, exact formulas and Python functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from logjoint.graph.lowering.program import Block, Call
from logjoint.graph.node import Node
from logjoint.graph.op import OPS
from logjoint.graph.ops.movement import broadcast_to, reshape, transpose
from logjoint.graph.ops.products import swap_last
from logjoint.graph.strides import row_major


def call_inputs(node: Node) -> Sequence[Node]:
    """What a call reads, each of which must lie contiguously."""
    if node.op in ("formula", "partial"):
        compact = (arg.args[0] if arg.op == "broadcast" else arg for arg in node.args)
        return [arg if arg.size == 1 else broadcast_to(arg, node.shape) for arg in compact]
    if node.op == "matmul":
        return [swap_last(arg) if _is_stored_transposed(arg) else arg for arg in node.args]
    if node.op == "max":
        x, axes = node.args[0], node.attr
        if axes[-1] - axes[0] >= len(axes):
            x = transpose(x, [*axes, *(axis for axis in range(x.ndim) if axis not in axes)])
            axes = range(len(axes))
        return [reshape(x, (math.prod(x.shape[: axes[0]]), x.size // node.size, -1))]
    return node.args


def _is_stored_transposed(x: Node) -> bool:
    if x.is_constant:
        return not x.attr.flags.c_contiguous and bool(x.attr.swapaxes(-1, -2).flags.c_contiguous)
    if x.op != "view" or x.attr.strides == row_major(x.shape).strides:
        return False
    turned = swap_last(x)
    return turned.op != "view" or turned.attr.strides == row_major(turned.shape).strides


def call_key(node: Node) -> Hashable:
    """What the nodes that one call computes have in common."""
    return (_formula_name(node), node.args) if node.op in ("formula", "partial") else node


def _formula_name(node: Node) -> Any:
    return node.attr[0] if node.op == "partial" else node.attr


def describe_call(nodes: Sequence[Node], inputs: list[Block], outputs: list[Block]) -> Call:
    """One call. It has several nodes only for the value and partials of one formula."""
    node = nodes[0]
    if node.op in ("formula", "partial"):
        positions = [each.attr[1] if each.op == "partial" else len(inputs) for each in nodes]
        return Call(inputs, outputs, "formula", _formula_name(node), positions)
    if node.op in ("callback", "random_draw"):
        return Call(inputs, outputs, "python", node.op, _python_function(node))
    options = node.attr if node.op != "max" else ()
    if node.op == "matmul":
        options = [_is_stored_transposed(arg) for arg in node.args]
    return Call(inputs, outputs, "routine", node.op, options or ())


def _python_function(node: Node) -> Callable[..., Any]:
    op = OPS[node.op]
    # Without its arguments, so that the program does not keep the graph alive.
    bare = Node(node.op, (), node.shape, node.attr)

    def function(rng: np.random.Generator | None, *arrays: Any) -> Any:
        return op.evaluate(bare, rng, *arrays) if op.takes_rng else op.evaluate(bare, *arrays)

    return function
