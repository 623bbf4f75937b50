"""Transforms from unconstrained ("linked") space to a support.

The formulas are in the C++ core. Arrays run through them there; for symbolic values the same
formulas are recorded as graph ops, by the table at the end of this file.
"""

from collections.abc import Callable
from itertools import accumulate
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.tracing import Traced, as_node, functions, symbol

_SYMBOLIC = (Traced, Node)
_SINGLE = (float, type(None))
# Running sums this short are spelt out, which is quicker than calling a routine.
_SHORT_SEGMENT = 4


class Transform:
    """One kind of transform with its bounds, which broadcast against the batch of values.

    Each method takes arrays, traced values or graph nodes, and answers in kind.
    """

    __slots__ = ("event_rank", "kind", "lower", "upper")

    def __init__(self, kind: str, lower: Any = None, upper: Any = None) -> None:
        self.kind = kind
        self.lower = lower
        self.upper = upper
        self.event_rank: int = _core.event_rank(kind)

    def __repr__(self) -> str:
        return f"Transform({self.kind!r}, lower={self.lower!r}, upper={self.upper!r})"

    def linked_shape(self, shape: Shape) -> Shape:
        """The shape in linked space, where a vector or matrix takes one axis."""
        return _core.linked_shape(self.kind, shape) if self.event_rank else tuple(shape)

    def forward(self, linked: Any, shape: Shape) -> tuple[Any, Any]:
        """The value of this shape, and the log Jacobian summed over it.

        `linked` has the linked shape or is flat. Leading axes beyond that are a batch, and both
        results keep them.
        """
        linked_shape = self.linked_shape(shape)
        if not isinstance(linked, _SYMBOLIC):
            linked = np.asarray(linked, dtype=float)
        batch = _batch_of(linked.shape, linked_shape)
        whole = (*batch, *shape)
        if not self._is_symbolic(linked):
            value, log_jacobian = _core.transform_forward(
                self.kind, linked, whole, len(batch), *self._columns(whole)
            )
            return value[()], log_jacobian[()]
        node = g.reshape(as_node(linked), (*batch, *linked_shape))
        value, terms = self._record(False, node, whole)
        if self.kind == "identity":
            log_jacobian = g.constant(np.zeros(batch))
        else:
            log_jacobian = g.reduce_sum(terms, tuple(range(len(batch), terms.ndim)))
        return _like(linked, g.reshape(value, whole)), _like(linked, log_jacobian)

    def inverse(self, value: Any) -> Any:
        """The linked form of a value, or of a batch of them."""
        if not self._is_symbolic(value):
            value = np.asarray(value, dtype=float)
            return _core.transform_inverse(self.kind, value, *self._columns(value.shape))[()]
        node = as_node(value)
        shape = node.shape
        self.linked_shape(shape)
        if self.event_rank == 2:
            node = g.reshape(node, (*shape[:-2], shape[-1] ** 2))
        return _like(value, self._record(True, node, shape))

    def _is_symbolic(self, operand: Any) -> bool:
        return (
            isinstance(operand, _SYMBOLIC)
            or isinstance(self.lower, _SYMBOLIC)
            or isinstance(self.upper, _SYMBOLIC)
        )

    def _columns(self, shape: Shape) -> list[Any]:
        """Each bound as one number, or as one for every value in `shape`."""
        if type(self.lower) in _SINGLE and type(self.upper) in _SINGLE:
            return [self.lower, self.upper]
        values = shape[: len(shape) - self.event_rank]
        return [
            np.broadcast_to(bound, values) if getattr(bound, "ndim", 0) else bound
            for bound in (self.lower, self.upper)
        ]

    def _record(self, inverse: bool, node: Node, shape: Shape) -> Any:
        bounds = [None if bound is None else as_node(bound) for bound in (self.lower, self.upper)]
        if self.event_rank:
            bounds = [None if b is None else g.reshape(b, (*b.shape, 1)) for b in bounds]
        length = shape[-1] if self.event_rank else 1
        return _core.record_transform(_record_op, inverse, self.kind, length, node, *bounds)


def _batch_of(shape: Shape, linked_shape: Shape) -> Shape:
    rank = len(shape) - len(linked_shape)
    if rank >= 0 and shape[rank:] == linked_shape:
        return shape[:rank]
    if shape[-1:] == (prod(linked_shape),):
        return shape[:-1]
    raise ValueError(f"expected linked values of shape {linked_shape}, got {shape}")


def _like(operand: Any, node: Node) -> Any:
    return node if isinstance(operand, Node) else symbol(node)


def _columns(x: Node, positions: list[int]) -> Node:
    index: Any = np.array(positions, dtype=np.intp)
    if positions and (np.diff(index) == 1).all():
        index = slice(positions[0], positions[-1] + 1)
    return g.view(x, lambda array: array[..., index])


def _join(first: Node, second: Node | float) -> Node:
    if not isinstance(second, Node):
        second = g.constant(np.full((*first.shape[:-1], 1), second))
    return g.concatenate([first, second], first.ndim - 1)


def _cumulative_sum(x: Node, segment: int) -> Node:
    if segment == 1 or x.size == 0:
        return x
    if segment <= _SHORT_SEGMENT:
        steps = g.reshape(x, (-1, segment))
        columns = (g.view(steps, itemgetter((..., k))) for k in range(segment))
        return g.reshape(g.stack(list(accumulate(columns)), 1), x.shape)
    # One long recurrence that forgets at each start needs no transposed copy.
    carried = 1.0 if x.size == segment else np.arange(x.size) % segment > 0
    return g.reshape(g.recurrence(carried, g.reshape(x, (x.size,))), x.shape)


def _on_matrices(function: Callable[[Any], Any]) -> Callable[[Node, int], Node]:
    def on_rows(x: Node, side: int) -> Node:
        matrices = symbol(g.reshape(x, (*x.shape[:-1], side, side)))
        return g.reshape(function(matrices).node, x.shape)

    return on_rows


def _from_factor(factor: Any) -> Any:
    return symbol(g.apply("factored", (factor @ factor.mT).node, factor.node))


_ROW_OPS: dict[str, Callable[..., Node]] = {
    "columns": _columns,
    "join": _join,
    "cumulative_sum": _cumulative_sum,
    "gram": _on_matrices(_from_factor),
    "cholesky": _on_matrices(functions.cholesky),
}


def _record_op(name: str, *arguments: Any) -> Node:
    return _ROW_OPS[name](*arguments) if name in _ROW_OPS else g.apply(name, *arguments)
