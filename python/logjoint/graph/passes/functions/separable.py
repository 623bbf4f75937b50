"""The exponential of a sum of group effects as a product of exponentials, one for each group.

That leaves none to work out for each row of a two-way table, in a Poisson or a logistic model.
"""

import functools
import math
from collections.abc import Sequence

from logjoint.graph.node import Node, apply, constant, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import gather, has_fixed_rows, row_numbers
from logjoint.graph.ops.movement import broadcast_to, reshape, rows
from logjoint.graph.passes.functions.lost_nans import EXACT
from logjoint.graph.passes.rewrite import rewrite

_FUNCTIONS = ("exp", "softplus", "expit")
_FEWEST_ROWS, _MOST_TERMS = 64, 16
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

    @functools.cache
    def exponential(exponent: Node) -> Node | None:
        parts = _parts(exponent, read_anyway)
        return _product(parts) if parts else None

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
        elif node.is_constant and node.size > 1 and not _is_narrow(node * factor):
            return None
        else:
            is_picked = node.op == "gather" and has_fixed_rows(node) and node not in read_anyway
            table, index = node.args if is_picked else (node, None)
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


def _product(parts: Parts) -> Node:
    """Each part counts from its value in the first row, so that large ones that cancel can."""
    firsts = {key: _in_first_row(x, key[1]) for key, x in parts.items()}
    start = functools.reduce(Node.__add__, firsts.values())
    factors: list[Node] = []
    for key, part in sorted(parts.items(), key=lambda item: (item[1].is_constant, item[1].size)):
        if part.size > 1:
            exponent = part - firsts[key] + (0.0 if factors else start)
            is_moderate = apply("less", apply("abs", exponent), _LARGEST_EXPONENT)
            factor = apply("exp", where(is_moderate, exponent, math.nan))
            factors.append(gather(factor, key[1]) if key[1] else factor)
    return functools.reduce(Node.__mul__, factors)


def _in_first_row(part: Node, index: Node | None) -> Node:
    first = int(row_numbers(index).flat[0]) * (part.size // part.shape[0]) if index else 0
    return reshape(rows(reshape(part, (part.size,)), first, first + 1), ())
