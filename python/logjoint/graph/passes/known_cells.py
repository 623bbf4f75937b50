"""Cells whose values the data settle, such as those with a dose of 0, an infinite bound or a NaN.

Their slopes are products of 0 and infinity, which would send every point to the careful program.
So the work is done on ordinary numbers instead, and the known values are put in afterwards.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    apply,
    constant,
    is_elementwise,
    remake,
    topological,
)
from logjoint.graph.op import OPS
from logjoint.graph.ops.elementwise import is_finite_test, optimistic, passes_nan, where
from logjoint.graph.ops.indexing import is_fixed_gather
from logjoint.graph.ops.movement import is_tiled
from logjoint.graph.ops.reduction import sum_to
from logjoint.graph.passes.ranges import Ranges

_ARITHMETIC = ("add", "sub", "mul", "div")
_WITH_STEADY_SLOPES = ("add", "sub", "neg", "where", "optimistic")
_MOST_PARTS = 32


class _Known(NamedTuple):
    """Both broadcast to a node's shape. The values mean nothing outside the mask."""

    mask: Any
    values: Any


_UNKNOWN = _Known(np.False_, np.zeros(()))


def with_known_cells(roots: Sequence[Node], ranges: Ranges) -> list[Node]:
    order = topological(roots)
    if not (seeds := _seeds(order, ranges)):
        return list(roots)
    cells = _Cells(seeds, ranges)
    with np.errstate(all="ignore"):
        for node in order:
            cells.visit(node)
    return [cells.new.get(root, root) for root in roots]


def _is_singular_at_zero(node: Node) -> Sequence[Node]:
    """The arguments at whose zeros the node has no slope."""
    is_singular = node.op in ("sqrt", "log", "reciprocal") or passes_nan(node)
    return node.args[:1] if is_singular else node.args[1:] if node.op == "div" else ()


def _only_moves(node: Node) -> bool:
    is_joined = node.op == "assemble" and len(node.args) <= _MOST_PARTS
    return is_joined or node.op in ("view", "broadcast") or is_fixed_gather(node)


def _seeds(order: list[Node], ranges: Ranges) -> set[Node]:
    """The data that are not finite, and those whose zeros may reach a node without a slope."""
    seeds, sought = set(), set[Node]()
    for node in reversed(order):
        if node.size < 2:
            continue
        if node.is_constant:
            if not ranges[node].is_regular or (node in sought and not node.attr.all()):
                seeds.add(node)
        elif node.op == "assemble":
            seeds.update(x for x in node.args if x.is_constant and not ranges[x].is_regular)
        elif node in sought and node.op != "exp" and is_elementwise(node):
            is_sum = node.op in ("add", "sub")
            if not is_sum or all(x.op in ("add", "mul", "square") for x in node.args):
                sought.update(node.args)
        sought.update(_is_singular_at_zero(node))
    return seeds


def _leaves_out_nan(node: Node) -> bool:
    """As `np.nansum` and `np.nan_to_num` do."""
    is_tested = node.op == "where" and is_finite_test(node.args[0])
    return is_tested and node.args[0].args[0].args[0] is node.args[1]


def _is_special(values: Array) -> Array:
    return np.asarray((values == 0) | ~np.isfinite(values))


class _Cells:
    def __init__(self, seeds: set[Node], ranges: Ranges) -> None:
        self.ranges = ranges
        self.known = {x: _Known(np.True_, x.value) for x in seeds}
        self.new: dict[Node, Node] = {}
        self.ordinary: dict[Node, Node] = {}  # right in all but the known cells
        self.without_slopes: set[Node] = set()

    def visit(self, node: Node) -> None:
        if not self.new.keys().isdisjoint(node.args):
            self.new[node] = remake(node, map(self.new.get, node.args, node.args))
        if self.known.keys().isdisjoint(node.args) or not node.size:
            return
        given = [self._of(x) for x in node.args]
        known = self._derive(node, given)
        if not np.any(known.mask):
            return
        self.known[node], self.ordinary[node] = known, self._except_in(node, known.mask, given)
        if not self.without_slopes.isdisjoint(node.args) or self._loses_slope(node, known, given):
            self.without_slopes.add(node)
            self.new[node] = self._completed(node, known)

    def _of(self, node: Node) -> _Known:
        while node.op == "where" and all(self.ranges[x].is_regular for x in node.args[0].args):
            if (holds := self.ranges.proves(node.args[0])) is None:
                break
            node = node.args[1 if holds else 2]
        return _Known(np.True_, node.value) if node.is_constant else self.known.get(node, _UNKNOWN)

    def _derive(self, node: Node, given: list[_Known]) -> _Known:
        if _only_moves(node):
            return _moved(node, given)
        if node.op == "where":
            return _chosen(*given)
        if node.op == "optimistic":
            quick, careful = given
            is_settled = quick.mask & ~np.isnan(quick.values)
            values = np.where(is_settled, quick.values, careful.values)
            return _Known(is_settled | careful.mask, values)
        if not is_elementwise(node) or node.op == "factored":
            return _UNKNOWN
        is_family = node.op == "formula" and "." in node.attr
        is_nan = np.False_
        for mask, values in given if is_family or node.op in _ARITHMETIC else ():
            is_nan = is_nan | (mask & np.isnan(values))
        mask, values = self._tried(node, given)
        return _Known(mask | is_nan, np.where(is_nan, np.nan, values))

    def _tried(self, node: Node, given: list[_Known]) -> _Known:
        """The cells that are the same for each sign that the operands may have."""
        mask = np.all(np.broadcast_arrays(*(x.mask for x in given)), axis=0)
        if node.op in _ARITHMETIC:
            for own, other in zip(given, node.args[::-1], strict=True):
                if self.ranges[self.ordinary.get(other, other)].is_regular:
                    mask = mask | (own.mask & _is_special(own.values))
        if not np.any(mask):
            return _UNKNOWN
        trials = (self._trials(x, known) for x, known in zip(node.args, given, strict=True))
        first, *rest = (1.0 * OPS[node.op].evaluate(node, *each) for each in product(*trials))
        for values in rest:
            mask = mask & ((values == first) | (np.isnan(values) & np.isnan(first)))
        return _Known(mask, first)

    def _trials(self, node: Node, known: _Known) -> list[Array]:
        if node.is_constant:
            return [known.values]
        lowest, highest, _ = self.ranges[self.ordinary.get(node, node)]
        others = [1.0, 2.0] if lowest > 0 else [-1.0, -2.0] if highest < 0 else [1.0, 0.0, -1.0]
        # A zero that a negative number was multiplied by has the other sign.
        signs = np.where((known.values == 0) & (self.ranges[node].lowest < 0), -1.0, 1.0)
        return [np.where(known.mask, known.values * signs**k, x) for k, x in enumerate(others)]

    def _loses_slope(self, node: Node, known: _Known, given: list[_Known]) -> bool:
        if node.op in _WITH_STEADY_SLOPES or not is_elementwise(node):
            return False
        singular = _is_singular_at_zero(node)
        return any(
            np.any(known.mask & mask & (~np.isfinite(values) | ((values == 0) & (x in singular))))
            for x, (mask, values) in zip(node.args, given, strict=True)
        )

    def _except_in(self, node: Node, mask: Array, given: list[_Known]) -> Node:
        """The node with ordinary numbers wherever only the cells of this mask read them."""
        if not is_elementwise(node):
            moved = node.args[:1] if node.op == "gather" else node.args
            is_apart = node.op != "assemble" or is_tiled(node)
            args = [self._operand(x, np.array(is_apart), x.shape) for x in moved]
            return remake(node, [*args, *node.args[len(moved) :]])
        idle = [mask] * len(node.args)
        if node.op == "where":
            is_known, test = given[0]
            idle[1:] = (mask | (is_known & (test == 0)), mask | (is_known & (test != 0)))
        args = [self._operand(x, own, node.shape) for x, own in zip(node.args, idle, strict=True)]
        if node.op == "where" and node.args[0].is_constant:
            args[0] = node.args[0]
        elif _leaves_out_nan(node):  # Most likely, the known ones are all that there are.
            return optimistic(apply("finite", args[1]), remake(node, args))
        return remake(node, args)

    def _operand(self, node: Node, is_idle: Array, shape: tuple[int, ...]) -> Node:
        if node not in self.known:
            return self.new.get(node, node)
        uses = sum_to(constant(np.broadcast_to(~is_idle, shape)), node.shape).value
        if node.is_constant:
            is_special = _is_special(node.value)
            usual = node.value[~is_special][:1].sum() or 1.0
            return constant(np.where(is_special & (uses == 0), usual, node.value))
        is_needed = np.any(self.known[node].mask & (uses > 0))
        return self.new.get(node, node) if is_needed else self.ordinary[node]

    def _completed(self, node: Node, known: _Known) -> Node:
        mask, values = np.broadcast_arrays(*known)
        rest, own = self.ordinary[node], values[mask]
        if not own.any() and self.ranges[rest].is_regular:
            return rest * constant(~mask)
        is_one_value = np.array_equal(own, np.full_like(own, own[0]), equal_nan=True)
        return where(constant(mask), own[0] if is_one_value else np.where(mask, values, 0), rest)


def _moved(node: Node, given: list[_Known]) -> _Known:
    def moved(parts: list[Array]) -> Any:
        whole = [np.broadcast_to(x, arg.shape) for x, arg in zip(parts, node.args, strict=True)]
        index = [node.args[1].value] if node.op == "gather" else []
        return OPS[node.op].evaluate(node, *whole[: len(whole) - len(index)], *index)

    values = moved([np.where(mask, values, 0.0) for mask, values in given])
    return _Known(moved([1.0 - mask for mask, _ in given]) == 0, values)


def _chosen(test: _Known, first: _Known, second: _Known) -> _Known:
    is_first = test.values != 0
    are_equal = first.mask & second.mask & (first.values == second.values)
    mask = are_equal | (test.mask & np.where(is_first, first.mask, second.mask))
    return _Known(mask, np.where(is_first, first.values, second.values))
