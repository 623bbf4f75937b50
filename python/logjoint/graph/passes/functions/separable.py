"""The exponential of a sum of group effects as a product of exponentials, one for each group.

That leaves none to work out for each row of a two-way table, in a Poisson or a logistic model.
Exponents that differ only by a shift, such as a cutpoint, share one for each row.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from logjoint.graph.node import Node, apply, constant, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import gather, is_fixed_gather, row_numbers
from logjoint.graph.ops.movement import broadcast_to, reshape, rows, unstack
from logjoint.graph.passes.functions.lost_nans import EXACT
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.terms.designs import as_tiny_design, is_tiny_table

_FUNCTIONS = ("exp", "softplus", "expit")
_FEWEST_ROWS, _FEWEST_ROWS_FOR_A_SHIFT, _MOST_TERMS = 64, 8, 16
# The product of this many exponentials of at most this size can neither overflow nor underflow.
_MOST_FACTORS, _LARGEST_EXPONENT = 4, 150.0
_WIDEST_DATA = 30

# The terms of a sum, added up by their shape and by the index that picks them, if any.
Parts = dict[tuple[tuple[int, ...], Node | None], Node]


def separate_exponentials(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    calls = {x for x in order if x.op in _FUNCTIONS and x.size >= _FEWEST_ROWS and x.attr != EXACT}
    if not calls:
        return list(roots)
    hinged = {x.args[0] for x in calls if x.op == "softplus"}
    # The slopes of these share an exponential with their value.
    differences = [x.args[0] - x.args[1] for x in order if x.op == "logaddexp"]
    calls -= {apply("expit", x) for each in differences for x in (each, -each)}
    # Groups that are picked for another use would be picked twice.
    read_anyway = set(topological(roots, calls.__contains__))

    exponents = (_unsigned(x.args[0]) for x in order if x in calls)
    shifted = {x: terms for x in exponents if (terms := _shifted(x))}
    shifts: dict[Node, list[Node]] = {}
    for wide, shift in shifted.values():
        shifts.setdefault(wide, []).append(shift)

    @functools.cache
    def exponential(exponent: Node) -> Node | None:
        if parts := _parts(exponent, read_anyway):
            return _product(parts)
        if (found := shifted.get(_unsigned(exponent))) and len(shifts[found[0]]) > 1:
            (wide, shift), first = found, _in_first_row(shifts[found[0]][0], None)
            sign = -1.0 if exponent.op == "neg" else 1.0
            return _moderate_exp((wide + first) * sign) * _moderate_exp((shift - first) * sign)
        return None

    def separated(node: Node) -> Node | None:
        if node not in calls:
            return None
        (x,) = node.args
        # A softplus and its slope share one product.
        is_negated = node.op == "expit" and x not in hinged and (x.op == "neg" or -x in hinged)
        if not (odds := exponential(-x if is_negated else x)):
            return None
        if node.op == "expit":
            share = apply("reciprocal", odds + 1.0)
            return broadcast_to(share if is_negated else odds * share, node.shape)
        return broadcast_to(odds if node.op == "exp" else apply("log1p", odds), node.shape)

    return rewrite(roots, separated)


def _unsigned(x: Node) -> Node:
    return x.args[0] if x.op == "neg" else x


def _shifted(x: Node) -> tuple[Node, Node] | None:
    """The two terms, if one of them is far smaller than the other, which is not mere data."""
    if x.op not in ("add", "sub"):
        return None
    terms = x.args[0], x.args[1] if x.op == "add" else -x.args[1]
    shift, wide = sorted(terms, key=lambda term: term.size)
    is_shift = _FEWEST_ROWS_FOR_A_SHIFT * shift.size <= wide.size == x.size
    return (wide, shift) if is_shift and not wide.is_constant else None


def _moderate_exp(x: Node) -> Node:
    return apply("exp", where(apply("less", apply("abs", x), _LARGEST_EXPONENT), x, math.nan))


def _parts(root: Node, read_anyway: set[Node]) -> Parts | None:
    parts: Parts = {}
    stack = [(root, constant(1.0))]
    for _ in range(_MOST_TERMS):
        node, factor = stack.pop()
        is_whole = node.size == root.size and not node.is_constant
        if is_whole and node.op in ("add", "sub", "neg"):
            *first, last = node.args
            stack += [
                *((x, factor) for x in first),
                (last, factor if node.op == "add" else -factor),
            ]
        elif is_whole and node.op == "mul" and not node.args[1].shape:
            stack.append((node.args[0], factor * node.args[1]))
        else:
            table, index = (node not in read_anyway and _as_pick(node)) or (node, None)
            if node.is_constant and node.size > 1 and not _is_narrow(node * factor):
                if not (levels := _as_two_levels(node)):
                    return None
                table, index = levels
            key, term = (table.shape, index), table * factor
            parts[key] = parts[key] + term if key in parts else term
        if not stack:
            break
    work = sum(x.size for x in parts.values() if not x.is_constant)
    count = sum(x.size > 1 for x in parts.values())
    return parts if not stack and 3 * work <= root.size and 1 < count <= _MOST_FACTORS else None


def _is_narrow(data: Node) -> bool:
    """Otherwise it may be the times of a steep step, and be far from 0 wherever the step is."""
    return data.is_constant and float(data.value.max()) - float(data.value.min()) < _WIDEST_DATA


def _as_pick(node: Node) -> tuple[Node, Node] | None:
    """A table and an index, if the node is a gather or a design of a few indicators."""
    if is_fixed_gather(node):
        return node.args[0], node.args[1]
    if node.op != "design" or not is_tiny_table(node.args[1].size, node.size):
        return None
    index, table = node.args[0].attr.argmax(axis=-1), node.args[1]
    is_indicators = np.array_equal(node.args[0].attr, np.eye(table.size)[index])
    return (table, constant(index)) if is_indicators else None


def _as_two_levels(data: Node) -> tuple[Node, Node] | None:
    """A table and an index, if the data are a flag such as that of a treatment."""
    low, high = data.value.min(), data.value.max()
    is_high = data.value == high
    is_flag = (is_high | (data.value == low)).all()
    return (constant([low, high]), constant(is_high)) if is_flag else None


def _picked(table: Node, index: Node) -> Node:
    if table.shape == (2,):
        return where(index, *unstack(table)[::-1])
    return as_tiny_design(table, row_numbers(index)) or gather(table, index)


def _product(parts: Parts) -> Node:
    """Each part counts from its value in the first row, so that large ones that cancel can."""
    firsts = {key: _in_first_row(x, key[1]) for key, x in parts.items()}
    start = functools.reduce(Node.__add__, firsts.values())
    factors: list[Node] = []
    for key, part in sorted(parts.items(), key=lambda item: (item[1].is_constant, item[1].size)):
        if part.size > 1:
            factor = _moderate_exp(part - firsts[key] + (0.0 if factors else start))
            factors.append(_picked(factor, key[1]) if key[1] else factor)
    return functools.reduce(Node.__mul__, factors)


def _in_first_row(part: Node, index: Node | None) -> Node:
    first = int(row_numbers(index).flat[0]) * (part.size // part.shape[0]) if index else 0
    return reshape(rows(reshape(part, (part.size,)), first, first + 1), ())
