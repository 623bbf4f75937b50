"""The logarithms of weights that are added up, multiplied by positive factors and rescaled.

Logarithms need no rescaling, so a division by a total is left out and only noted. The logarithms of
all the totals then add up to that of the last one.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.derivative import gradients
from logjoint.graph.linearity import affine_parts
from logjoint.graph.node import Node, number, remake, topological
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.markov import possible
from logjoint.graph.ops.movement import is_tiled, strided
from logjoint.graph.passes.ranges import Ranges

_PRODUCTS = ("exp", "mul", "div")
_MOST_STATES = 16
_LARGEST_STEP = _MOST_STATES**2
_DEEPEST_FACTOR = 8


class NotForwardError(Exception):
    """The nodes are no forward algorithm, or their factors may not be positive."""


class Logarithms:
    """A *weight* is exp(its logarithm - its scale), where the scale is that of an earlier total."""

    def __init__(self) -> None:
        self.weights: dict[Node, Node] = {}
        self.scales: dict[Node, Node | None] = {}
        self.divisors: dict[Node, Node] = {}  # for each scale, a total that has it as logarithm
        self.factors: dict[Node, list[Node]] = {}
        self.records: set[Node] = set()  # stacks of every step's total, which only `log` may read
        self.ranges = Ranges()
        self.inflows = 0  # Only a first step adds to weights what is not a weight.

    def total(self, root: Node, start: Node, logarithm: Node) -> Node:
        """The root, if it depends on the start only by adding up logarithms of weights."""
        terms = self.follow(topological([root]), {start: logarithm})
        parts = affine_parts(root, terms) if terms and not root.shape else None
        if parts is None or parts.linear is None or root in self.weights:
            raise NotForwardError
        counts: dict[Node | None, float] = defaultdict(float)
        for term, slope in zip(terms, gradients(parts.linear, terms), strict=True):
            if (count := number(slope)) is None:
                raise NotForwardError
            (x,) = term.args
            for part in x.args if x in self.records else [x]:
                counts[self.weights.get(part) or g.apply("log", part)] += count
                counts[self.scales.get(part)] -= count * part.size
        left = [g.reduce_sum(x) * count for x, count in counts.items() if x and count]
        total = sum(left, parts.free or g.constant(0.0))
        # The first steps still read a few rows of the factors, which need not cost them all.
        few = [x for x in topological([total]) if x.op == "view" and x.args[0] in self.factors]
        few = [x for x in few if x.args[0].size > _LARGEST_STEP and x.args[0].op in _PRODUCTS]
        return g.substitute([total], {x: g.apply("exp", self.of(x)) for x in few})[0]

    def follow(self, order: Sequence[Node], starts: dict[Node, Node]) -> list[Node]:
        """Works out the weights that follow from some. Gives the nodes that are their `log`s."""
        self.weights |= starts
        terms = []
        for node in order:
            if node not in starts and not self.weights.keys().isdisjoint(node.args):
                if node.op == "log":
                    terms.append(node)
                elif not self.records.isdisjoint(node.args):
                    raise NotForwardError
                elif node.op == "assemble" and len(node.args) > _MOST_STATES and is_tiled(node):
                    self.records.add(node)
                    self.weights[node] = node
                else:
                    self.weights[node], self.scales[node] = self._weight(_without_diagonal(node))
        return terms

    def of(self, node: Node) -> Node:
        return self.weights.get(node) or g.broadcast_to(_added(self.terms(node)), node.shape)

    def scale_of(self, nodes: Sequence[Node]) -> Node | None:
        first, *others = {self.scales.get(x) for x in nodes}
        self.inflows += not all(x in self.weights for x in nodes)
        if others or self.inflows > _LARGEST_STEP:
            raise NotForwardError
        return first

    def _weight(self, node: Node) -> tuple[Node, Node | None]:
        op, args = node.op, node.args
        if _only_moves(node):
            moved = _moved(node)
            return remake(node, (*map(self.of, moved), *args[len(moved) :])), self.scale_of(moved)
        if op == "sum":
            return g.logsumexp(self.of(args[0]), node.attr), self.scale_of(args)
        if op == "add" and number(args[0]) == 0:  # as in Python's `sum`
            return g.broadcast_to(self.of(args[1]), node.shape), self.scales.get(args[1])
        if op == "add":
            return g.apply("logaddexp", *map(self.of, args)), self.scale_of(args)
        if op == "div" and args[1] in self.weights and args[1].size == 1:
            self.scale_of(args)
            self.divisors[self.of(args[1])] = args[1]
            return g.broadcast_to(self.of(args[0]), node.shape), self.of(args[1])
        if op not in ("mul", "div", "matmul"):
            raise NotForwardError
        position = int(args[0] not in self.weights)
        weight, factor = args[position], args[1 - position]
        if factor in self.weights or (op == "div" and position):
            raise NotForwardError
        # Term by term, so that what varies by step stays apart from what does not.
        logarithm, terms = self.of(weight), self.terms(factor)
        if op == "matmul":
            if weight.size > weight.shape[-1 - position]:
                raise NotForwardError  # Its rows would be states that never meet.
            spread = [_in_product(g.broadcast_to(x, factor.shape), 1 - position) for x in terms]
            logarithm = g.logsumexp(sum(spread, _in_product(logarithm, position)), -2)
        else:
            logarithm = sum(terms if op == "mul" else (-x for x in terms), logarithm)
        return logarithm, self.scales.get(weight)

    def terms(self, node: Node, depth: int = _DEEPEST_FACTOR) -> list[Node]:
        """What the logarithm of a positive factor is the sum of."""
        if node not in self.factors:
            self.factors[node] = self._terms(_without_diagonal(node), depth)
        return self.factors[node]

    def _terms(self, node: Node, depth: int) -> list[Node]:
        if node.op == "exp":
            return [node.args[0]]
        if depth and (node.op in ("mul", "div") or _only_moves(node)):
            parts = [self.terms(x, depth - 1) for x in _moved(node)]
            if node.op in ("mul", "div"):
                return parts[0] + (parts[1] if node.op == "mul" else [-x for x in parts[1]])
            if node.op == "view":
                source = node.args[0].shape
                return [strided(g.broadcast_to(x, source), node.attr, node.shape) for x in parts[0]]
            moved = _moved(node)
            return [remake(node, (*map(self.of, moved), *node.args[len(moved) :]))]
        # A factor that stays 0 would spoil the gradient. One less a probability does not stay so.
        lowest = self.ranges[node].lowest
        if lowest < 0 or (lowest == 0 and node.op != "sub"):
            raise NotForwardError
        return [g.apply("log", node) if lowest else guarded_log(node)]


def _added(terms: list[Node]) -> Node:
    return sum(terms[1:], terms[0])


def _in_product(matrix: Node, position: int) -> Node:
    """A factor of a matrix product, with axes for rows, terms and columns."""
    shape = matrix.shape
    return g.reshape(matrix, (*shape[:-2], 1, *shape[-2:]) if position else (*shape, 1))


def guarded_log(x: Node) -> Node:
    """It passes no adjoint where x has been rounded to 0, and is NaN where x is."""
    return possible(g.apply("log", x), is_guarded=True) + x * 0.0


def _without_diagonal(node: Node) -> Node:
    """A product with a diagonal matrix as an elementwise one."""
    for position, matrix in enumerate(node.args if node.op == "matmul" else ()):
        if matrix.op == "where" and matrix.args[0].is_constant and number(matrix.args[2]) == 0:
            mask, diagonal, _ = matrix.args
            if diagonal.ndim == 1 and np.array_equal(mask.attr, np.eye(diagonal.size)):
                return node.args[1 - position] * g.reshape(diagonal, (-1,) if position else (-1, 1))
    return node


def _only_moves(node: Node) -> bool:
    if node.op in ("gather", "assemble"):
        return has_fixed_rows(node) if node.op == "gather" else is_tiled(node)
    return node.op in ("view", "broadcast")


def _moved(node: Node) -> Sequence[Node]:
    return node.args[:1] if node.op == "gather" else node.args
