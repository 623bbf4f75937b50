"""Ops that call Python: a user's black box, and random draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.node import Array, Node, Shape, as_node, make
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.movement import reshape, view


class Call:
    """A function of arrays. Each is its own identity, so two calls are never taken for one."""

    def __init__(
        self, function: Callable[..., Any], shapes: Sequence[Shape], shape: Shape, vjp: Any = None
    ) -> None:
        self.function, self.shapes, self.shape, self.vjp = function, tuple(shapes), shape, vjp

    def checked(self, result: Any, shape: Shape) -> Array:
        array = np.asarray(result, dtype=np.float64)
        if array.shape != shape:
            name = getattr(self.function, "__name__", "a function")
            raise ModelError(f"{name}: expected a result of shape {shape}, got {array.shape}")
        return array


def callback(
    function: Callable[..., Any],
    args: Sequence[Any],
    shape: Sequence[int],
    vjp: Callable[..., Any] | None = None,
) -> Node:
    """`function(*arrays)`. `vjp(adjoint, *arrays)` gives one adjoint for each argument."""
    nodes = tuple(as_node(arg) for arg in args)
    call = Call(function, [node.shape for node in nodes], tuple(shape), vjp)
    return make("callback", nodes, tuple(shape), call)


def stream() -> Node:
    """A token that random draws depend on. Adding an axis to it makes them differ along that axis.

    It needs no value. The body of a scan or a batch takes its own token as one of its inputs, fed
    with the outer token broadcast to the length.
    """
    return Node("stream", (), ())


def random_draw(
    function: Callable[..., Any], token: Node, args: Sequence[Any], shape: Sequence[int]
) -> Node:
    """`function(rng, shape, *arrays)`. The shape and all arrays may gain the same leading axes."""
    nodes = tuple(as_node(arg) for arg in args)
    call = Call(function, [node.shape for node in nodes], tuple(shape))
    return make("random_draw", (token, *nodes), tuple(shape), call)


def evaluate_draw(node: Node, rng: np.random.Generator | None, *arrays: Array) -> Array:
    if rng is None:
        raise ValueError("this function makes random draws: expected an rng, got None")
    return node.attr.checked(node.attr.function(rng, node.shape, *arrays[1:]), node.shape)


def _evaluate_callback(node: Node, *arrays: Array) -> Array:
    call = node.attr
    result = np.empty(node.shape)
    for index in np.ndindex(node.shape[: node.ndim - len(call.shape)]):
        given = (np.array(array[index])[()] for array in arrays)
        result[index] = call.checked(call.function(*given), call.shape)
    return result


def _callback_derivative(node: Node, adjoint: Node, position: int) -> Node:
    call = node.attr
    if call.vjp is None:
        name = getattr(call.function, "__name__", "the function")
        raise MissingGradientError(
            f"the gradient needs the derivative of {name}: pass vjp= to external, or use a "
            "sampler that needs no gradient"
        )
    sizes = [int(np.prod(shape)) for shape in call.shapes]
    if not hasattr(call, "reverse"):

        def packed(*arrays: Array) -> Array:
            adjoints = call.vjp(*arrays)
            if len(sizes) == 1 and not isinstance(adjoints, tuple):
                adjoints = (adjoints,)
            if len(adjoints) != len(sizes):
                raise ModelError(f"vjp: expected {len(sizes)} adjoints, got {len(adjoints)}")
            pairs = zip(adjoints, call.shapes, strict=True)
            return np.concatenate([call.checked(each, shape).ravel() for each, shape in pairs])

        call.reverse = Call(packed, (call.shape, *call.shapes), (sum(sizes),))
    lead = node.shape[: node.ndim - len(call.shape)]
    every = make("callback", (adjoint, *node.args), (*lead, sum(sizes)), call.reverse)
    start = sum(sizes[:position])
    mine = view(every, lambda a: a[..., start : start + sizes[position]])
    return reshape(mine, node.args[position].shape)


class MissingGradientError(ModelError):
    """A gradient is asked for through a function that has none."""


OPS["stream"] = Op("structural", lambda node: np.zeros(()))
OPS["callback"] = Op("routine", _evaluate_callback, _callback_derivative)
OPS["random_draw"] = Op("routine", evaluate_draw, takes_rng=True)
