"""The one node type, and the making of nodes. Every value is a float64 array of fixed shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import lru_cache
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from logjoint import _core
from logjoint.graph.op import OPS

Shape = tuple[int, ...]
Array = np.ndarray[Any, np.dtype[Any]]

broadcast_shapes: Callable[..., Shape] = lru_cache(1024)(np.broadcast_shapes)


if TYPE_CHECKING:

    class NodeFields:
        op: str
        args: tuple[Node, ...]
        shape: Shape
        attr: Any
        size: int
        ndim: int
        is_constant: bool
        may_read_nan: bool  # If not, no constant that it depends on holds NaN.

        def __init__(
            self, op: str, args: tuple[Node, ...], shape: Shape, attr: Any = None, /
        ) -> None: ...

else:
    NodeFields = _core.NodeFields


class Node(NodeFields):
    """An op applied to other nodes. Never changed once made; equal only to itself."""

    __slots__ = ()
    __array_ufunc__ = None

    @property
    def value(self) -> Array:
        """A constant's value. `attr` keeps it in its own type, so that data is not copied."""
        return np.asarray(self.attr, dtype=np.float64)

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.shape, self.attr)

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
    made: dict[Any, Node]
    rules: dict[str, list[Callable[[Node], Node | None]]]

    def constant(self, value: Any) -> Node: ...


# Set while a graph is being compiled, so that every new node is shared and simplified.
active_builder: ContextVar[Maker | None] = ContextVar("active_builder", default=None)


def _folded(node: Node) -> Node:
    """The value of a node whose arguments are all constant."""
    if OPS[node.op].takes_rng:
        return node
    with np.errstate(all="ignore"):
        return constant(OPS[node.op].evaluate(node, *[arg.value for arg in node.args]))


if TYPE_CHECKING:  # The core has these, since a long loop calls them a million times.

    def constant(value: Any, /) -> Node:
        """A node for a number or an array, which is not copied and must not change afterwards."""

    def make(op: str, args: tuple[Node, ...], shape: Shape, attr: Any = None) -> Node:
        """A node, or its value if all the arguments are constant. `attr` must be hashable."""

    def remake(node: Node, args: Iterable[Node], /) -> Node:
        """The same op on other arguments of the same shapes."""

    def apply(op: str, /, *operands: Any, attr: Any = None) -> Node:
        """An elementwise op on nodes, numbers or arrays, with NumPy's broadcasting."""

else:
    _core.define_nodes(Node, active_builder, _folded, broadcast_shapes)
    constant, make, remake, apply = _core.constant, _core.make, _core.remake, _core.apply


def as_node(value: Any) -> Node:
    return value if type(value) is Node else constant(value)


def placeholder(shape: Sequence[int], name: str = "") -> Node:
    """An input of the graph."""
    return Node("placeholder", (), tuple(shape), name)


def number(node: Node) -> float | None:
    """The value of a constant whose elements are all the same."""
    if node.is_constant and (node.size == 1 or (node.size and not any(node.attr.strides))):
        return float(node.attr.item(0))
    return None


def is_elementwise(node: Node) -> bool:
    return OPS[node.op].kind == "elementwise"


def topological(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node that the roots depend on, arguments first. Nodes that `stop` picks are leaves."""
    order: list[Node] = _core.topological(tuple(roots), stop)
    return order


def not_among(roots: Iterable[Node], known: Container[Node]) -> Iterator[Node]:
    """The same for what is not known yet, and is not needed only by what is."""
    return filterfalse(known.__contains__, _core.topological(tuple(roots), known.__contains__))


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes of a topological order that depend on them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def use_counts(roots: Iterable[Node], order: Iterable[Node]) -> Counter[Node]:
    """How often each node is a root, or an argument of a node in the order."""
    return Counter([*roots, *(arg for node in order for arg in node.args)])


def substitute(roots: Sequence[Node], replacements: dict[Node, Node]) -> list[Node]:
    """The roots with some nodes replaced by others of the same shape."""
    new = dict(replacements)
    _core.rebuild(tuple(roots), new, {}, remake)
    return [new[root] for root in roots]


def resolved(roots: Sequence[Node], definitions: dict[Node, Node]) -> list[Node]:
    """The same where a replacement may itself hold nodes that are to be replaced."""
    done: dict[Node, Node] = {}
    if definitions:
        _core.rebuild(tuple(roots), done, definitions, remake)
    return [done.get(root, root) for root in roots]
