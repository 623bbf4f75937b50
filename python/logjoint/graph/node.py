"""The one node type, and the making of nodes. Every value is a float64 array of fixed shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from logjoint import _core
from logjoint.graph.op import OPS

Shape = tuple[int, ...]
Array = np.ndarray[Any, np.dtype[Any]]

broadcast_shapes: Callable[..., Shape] = lru_cache(1024)(np.broadcast_shapes)


class Node:
    """An op applied to other nodes. Never changed once made; equal only to itself."""

    __slots__ = ("__weakref__", "args", "attr", "op", "shape", "size")
    __array_ufunc__ = None

    def __init__(self, op: str, args: tuple[Node, ...], shape: Shape, attr: Any = None) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.attr = attr
        self.size: int = math.prod(shape) if shape else 1

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def value(self) -> Array:
        """A constant's value. `attr` keeps it in its own type, so that data is not copied."""
        return np.asarray(self.attr, dtype=np.float64)

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"

    def __add__(self, other: Any) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: Any) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Any) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: Any) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Any) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: Any) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Any) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: Any) -> Node:
        return apply("div", other, self)

    def __neg__(self) -> Node:
        return apply("neg", self)


class Maker(Protocol):
    def make(self, op: str, args: tuple[Node, ...], shape: Shape, attr: Any) -> Node: ...
    def constant(self, value: Any) -> Node: ...


# Set while a graph is being compiled, so that every new node is shared and simplified.
active_builder: ContextVar[Maker | None] = ContextVar("active_builder", default=None)


def constant(value: Any) -> Node:
    """A node for a number or an array, which is not copied and must not change afterwards."""
    if builder := active_builder.get():
        return builder.constant(value)
    array = np.asarray(value)
    return Node("constant", (), array.shape, array)


def as_node(value: Any) -> Node:
    return value if type(value) is Node else constant(value)


def placeholder(shape: Sequence[int], name: str = "") -> Node:
    """An input of the graph."""
    return Node("placeholder", (), tuple(shape), name)


def make(op: str, args: tuple[Node, ...], shape: Shape, attr: Any = None) -> Node:
    """A node, or its value if all the arguments are constant. `attr` must be hashable."""
    if builder := active_builder.get():
        return builder.make(op, args, shape, attr)
    node = Node(op, args, shape, attr)
    return node if args and args[0].op != "constant" else folded(node)


def folded(node: Node) -> Node:
    for arg in node.args:
        if arg.op != "constant":
            return node
    if not node.args or OPS[node.op].takes_rng:
        return node
    with np.errstate(all="ignore"):
        return constant(OPS[node.op].evaluate(node, *(arg.value for arg in node.args)))


def remake(node: Node, args: Iterable[Node]) -> Node:
    """The same op on other arguments of the same shapes."""
    return make(node.op, tuple(args), node.shape, node.attr)


def apply(op: str, *operands: Any, attr: Any = None) -> Node:
    """An elementwise op, with NumPy's broadcasting."""
    shape: Shape = ()
    for arg in operands:
        if type(arg) is not Node:
            return apply(op, *map(as_node, operands), attr=attr)
        if arg.shape and arg.shape != shape:
            shape = broadcast_shapes(shape, arg.shape) if shape else arg.shape
    return make(op, operands, shape, attr)


def number(node: Node) -> float | None:
    """The value of a constant whose elements are all the same."""
    if node.op == "constant" and (node.size == 1 or (node.size and not any(node.attr.strides))):
        return float(node.attr.flat[0])
    return None


def is_elementwise(node: Node) -> bool:
    return OPS[node.op].kind == "elementwise"


def topological(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node that the roots depend on, arguments first. Nodes that `stop` picks are leaves."""
    order: list[Node] = _core.topological(tuple(roots), stop)
    return order


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes of a topological order that depend on them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def substitute(roots: Sequence[Node], replacements: dict[Node, Node]) -> list[Node]:
    """The roots with some nodes replaced by others of the same shape."""
    new = dict(replacements)
    _core.rebuild(tuple(roots), new, {}, remake)
    return [new[root] for root in roots]
