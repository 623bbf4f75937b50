"""Takes a log density apart into sums over rows, makes each as cheap as it can, and adds them up.

Whatever does not vary by row leaves the sum: constants become weights, and scalars coefficients.
Weights pass down through all that is linear, so `sum(y * (X @ beta))` becomes a dot product.
"""

import heapq
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    apply,
    constant,
    is_elementwise,
    not_among,
    number,
    topological,
)
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import flat_positions, gather, is_fixed_gather
from logjoint.graph.ops.movement import axis_order, move_axis, reshape, source_of_reshapes, unstack
from logjoint.graph.passes.depths import Depths
from logjoint.graph.passes.factors import factors_of, product_of
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import Rows, Term, is_guard, weights_of_operand
from logjoint.graph.passes.terms.cumulative import by_own_category
from logjoint.graph.passes.terms.data_choices import DataChoices
from logjoint.graph.passes.terms.designs import (
    with_cheapest_designs,
    with_designs_as_tables,
    with_designs_for_tiny_tables,
)
from logjoint.graph.passes.terms.guards import without_lone_guards
from logjoint.graph.passes.terms.idle_roots import without_idle_roots
from logjoint.graph.passes.terms.moments import match_moments
from logjoint.graph.passes.terms.rows import rearrange_rows
from logjoint.graph.passes.terms.running_totals import by_steps
from logjoint.graph.passes.terms.short_tables import by_columns
from logjoint.graph.passes.terms.signs import with_one_sign_by_row
from logjoint.graph.passes.terms.squares import collapse_squares
from logjoint.graph.passes.terms.summands import (
    with_columns_as_designs,
    with_joined_designs,
    with_traits_by_subject,
)
from logjoint.graph.passes.terms.total import add_up_terms
from logjoint.graph.plain import repeated
from logjoint.graph.strides import placed, positions

_MOST_COEFFICIENTS, _FEWEST_ROWS = 4, 32
_MOST_COLUMNS, _SMALLEST_UNSTACKED = 12, 256


def regroup_terms(
    log_density: Node, passes: frozenset[str], depths: Depths, ranges: Ranges
) -> Node:
    with np.errstate(all="ignore"):
        terms = _Distributor(by_own_category(log_density, ranges), depths, ranges).leaves()
        terms = with_joined_designs(with_one_sign_by_row(terms, ranges))
        if "squares" in passes:
            terms = [new for term in terms for new in collapse_squares(term) or [term]]
            terms = without_lone_guards(match_moments(terms), ranges)
        if "rows" in passes:
            terms = with_columns_as_designs(with_traits_by_subject(terms))
            terms = rearrange_rows(with_cheapest_designs(terms), ranges)
            terms = with_designs_for_tiny_tables(with_designs_as_tables(terms), ranges)
        if "short_axes" in passes:
            terms = [new for term in terms for new in by_columns(term) or [term]]
        terms = without_idle_roots(terms, ranges)
        return add_up_terms(terms, depths, by_products="elementary" in passes)


class _Distributor:
    """Visits each node after all that use it, so that shared ones are taken apart once."""

    def __init__(self, root: Node, depths: Depths, ranges: Ranges) -> None:
        self.one = constant(1.0)
        self.ranges = ranges
        self.depths = depths
        self.pending: dict[Node, dict[Node, Array]] = {}
        self.queue: list[tuple[int, int, Node]] = []
        self.pushed = 0
        self.needed: set[Node] = set()  # by the terms that have been found
        self.root = root
        self.choices = DataChoices(root, ranges)
        self._push(self._unweighted(root))

    def leaves(self) -> list[Term]:
        found = []
        while self.queue:
            node = heapq.heappop(self.queue)[2]
            by_coefficient = self.pending.pop(node)
            for coefficient, weights in by_coefficient.items():
                term = Term(coefficient, weights, node)
                if not np.count_nonzero(weights) and self.ranges[node].is_regular:
                    continue
                parts = list(self._split(term)) if len(by_coefficient) <= _MOST_COEFFICIENTS else []
                for part in parts:
                    self._push(part)
                if not parts:
                    found.append(term)
                    self.needed.update(not_among([node], self.needed))
        return found

    @cached_property
    def _has_several_softplus(self) -> bool:
        order = topological([self.root])
        return sum(x.op == "softplus" and x.size >= _FEWEST_ROWS for x in order) > 1

    def _unweighted(self, node: Node) -> Term:
        return Term(self.one, np.ones(()), node)

    def _push(self, term: Term) -> None:
        coefficient, weights, node = self._unweighted(term.node) if is_guard(term.node) else term
        weights = np.asarray(weights)
        if node not in self.pending:
            self.pushed += 1
            heapq.heappush(self.queue, (-self.depths[node], self.pushed, node))
        known = self.pending.setdefault(node, {})
        known[coefficient] = (
            np.asarray(known[coefficient] + weights) if coefficient in known else weights
        )

    def _split(self, term: Term) -> Iterator[Term]:
        coefficient, weights, node = term
        op, args = node.op, node.args
        if op in ("add", "sub", "neg", "finite", "broadcast"):
            signs = {"sub": (1, -1), "neg": (-1,)}.get(op, (1, 1))
            for arg, sign in zip(args, signs, strict=False):
                yield Term(coefficient, weights_of_operand(weights, node, arg) * sign, arg)
        elif op == "where" and -math.inf in (barred := [number(x) for x in args[1:]]):
            # Outside a support, the careful program gives the answer.
            is_first_barred = barred[0] == -math.inf
            guard, kept = (
                ((math.nan, 0.0), args[2]) if is_first_barred else ((0.0, math.nan), args[1])
            )
            yield self._unweighted(where(args[0], *guard))
            yield Term(coefficient, weights_of_operand(weights, node, kept), kept)
        elif op == "where" and args[0].is_constant:
            yield from self.choices.split(term)
        elif op == "softplus" and (signed := _signed(term, self._has_several_softplus)):
            # softplus(-x) = softplus(x) - x, so that both outcomes share one.
            x, is_negated = signed
            yield Term(coefficient, weights, apply("softplus", x))
            yield Term(coefficient, -(weights * is_negated), x)
        elif steps := by_steps(term, self.ranges):
            yield from steps
        elif op == "sum" and not (node in self.needed and _is_product_of_arrays(args[0])):
            spread = np.expand_dims(repeated(weights, node.shape), node.attr)
            yield Term(coefficient, spread if weights.ndim else weights, args[0])
        elif op in ("mul", "square") and (factored := list(self._split_product(term))):
            yield from factored
        elif op == "assemble":
            flat = np.ascontiguousarray(repeated(weights, node.shape)) if weights.ndim else None
            for arg, at in zip(args, node.attr, strict=True):
                yield Term(
                    coefficient, weights if flat is None else placed(flat, at, arg.shape), arg
                )
        elif op == "design":
            spread = repeated(weights, node.shape)
            yield Term(coefficient, np.tensordot(spread, args[0].value, node.ndim), args[1])
        elif op == "matmul" and node.ndim == 2 and args[0].is_constant:
            yield Term(coefficient, args[0].value.T @ repeated(weights, node.shape), args[1])
        elif is_fixed_gather(node) or (op == "view" and args[0].args):
            yield from self._split_selection(term)
        elif (axis := _axis_of_stack(node)) is not None:
            spread = np.moveaxis(repeated(weights, node.shape), axis, 0)
            for own, column in zip(spread, unstack(move_axis(node, axis, 0)), strict=True):
                yield Term(coefficient, own if weights.ndim else weights, column)
        else:
            yield from self.choices.split_within(term)

    def _split_selection(self, term: Term) -> Iterator[Term]:
        coefficient, weights, node = term
        source = node.args[0]
        if source.size > 64 * node.size:
            return
        picked = positions(node.attr, node.shape) if node.op == "view" else flat_positions(node)
        is_used = np.bincount(picked.ravel(), minlength=source.size) > 0
        totals = np.bincount(picked.ravel(), repeated(weights, node.shape).ravel(), source.size)
        if is_used.all() or (
            source.size <= 16 * node.size and _is_linear(source) and self.ranges[source].is_regular
        ):
            yield Term(coefficient, totals.reshape(source.shape), source)
        elif _is_most_of_table(table := source_of_reshapes(source), is_used):
            kept = where(constant(is_used.reshape(table.shape)), table, 0.0)
            yield Term(coefficient, totals.reshape(table.shape), kept)
        elif is_used.sum() < node.size:
            used = np.flatnonzero(is_used)
            yield Term(coefficient, totals[used], gather(reshape(source, (-1,)), used))

    def _split_product(self, term: Term) -> Iterator[Term]:
        coefficient, weights, node = term
        sign, powers = factors_of(node)
        sums = [x for x, power in powers.items() if power == 1 and _adds_up_rows(x)]
        varying = {
            x: p for x, p in powers.items() if not x.is_constant and (x.size > 1 or [x] == sums)
        }
        if node.size == 1 and not varying:
            varying = {x: power for x, power in powers.items() if not x.is_constant}
        roots = [x for x, power in varying.items() if x.op == "sqrt" and power % 2 == 0]
        if len(varying) == len(powers) and not roots:
            return
        for x, power in powers.items():
            if x.is_constant:
                weights = weights * x.value**power
        scalars = {x: p for x, p in powers.items() if not x.is_constant and x not in varying}
        for root in roots:
            (radicand,) = root.args
            varying[radicand] = varying.get(radicand, 0) + varying.pop(root) // 2
            if self.ranges[radicand].lowest < 0:
                yield self._unweighted(where(apply("less", 0.0, radicand), 0.0, math.nan))
        rest = product_of(varying)
        if scalars:
            coefficient = coefficient * reshape(product_of(scalars), ())
        yield Term(coefficient, weights_of_operand(np.asarray(weights * sign), node, rest), rest)


def _is_most_of_table(table: Node, is_used: Array) -> bool:
    """As when a mask leaves the missing cells out of a table of log densities."""
    return table.ndim > 1 and is_elementwise(table) and 2 * int(is_used.sum()) > table.size


def _axis_of_stack(node: Node) -> int | None:
    """A short axis along which an operand is stacked. Taken column by column, it need not be."""
    if node.ndim < 2 or node.size < _SMALLEST_UNSTACKED or not is_elementwise(node):
        return None
    for x in Rows([node], node.shape).border:
        order = axis_order(x)
        whole = x.args[0] if order else x
        if x.shape == node.shape and whole.op == "assemble" and len(whole.args) <= _MOST_COLUMNS:
            for axis, length in enumerate(whole.shape):
                rest = whole.shape[:axis] + whole.shape[axis + 1 :]
                if length == len(whole.args) and all(part.shape == rest for part in whole.args):
                    return order.index(axis) if order else axis
    return None


def _signed(term: Term, has_others: bool) -> tuple[Node, Array] | None:
    """x and where it is negated, if the data decide on a function of x or of -x."""
    (given,) = term.node.args
    is_negated = given.op == "neg"
    x = given.args[0] if is_negated else given
    if x.op == "mul" and x.args[0].shape == x.shape:
        for signs, rest in (x.args, x.args[::-1]):
            if signs.is_constant and rest.shape == x.shape and (np.abs(signs.attr) == 1).all():
                return rest, (signs.attr < 0) != is_negated
    is_masked = term.weights.size > 1 and not term.weights.all()
    is_some_rows = is_masked or (has_others and x.op in ("add", "sub") and x.size >= _FEWEST_ROWS)
    return (x, np.ones(())) if is_negated and is_some_rows else None


def _adds_up_rows(node: Node, depth: int = 3) -> bool:
    if node.op in ("add", "sub", "mul", "neg") and not node.shape and depth:
        return any(_adds_up_rows(arg, depth - 1) for arg in node.args)
    return node.op == "sum"


def _is_product_of_arrays(node: Node) -> bool:
    """Weights cannot pass through it, so they are cheapest on its sums if those are at hand."""
    return node.op == "mul" and all(x.size > 1 and not x.is_constant for x in node.args)


def _is_linear(node: Node) -> bool:
    return node.op in (
        "add",
        "sub",
        "neg",
        "design",
        "matmul",
        "assemble",
        "view",
        "broadcast",
        "placeholder",
    )
