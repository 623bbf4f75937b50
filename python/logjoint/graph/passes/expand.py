"""Spells formulas out as their terms, so that later passes can fold, hoist or fuse each of them.

The terms are NaN wherever they would not be accurate, which sends the point to the careful program.
That only works if the NaN reaches the output, so whatever feeds a comparison or an index is exact,
unless the comparison only checks that a value is valid.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain

import numpy as np

from logjoint.graph.node import Node, apply, constant, number, remake, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.formula import find_formula, formula
from logjoint.graph.ops.markov import spelt_out_possible
from logjoint.graph.ops.movement import broadcast_to, zeros
from logjoint.graph.ops.scan import rebuild
from logjoint.graph.passes.arguments import as_logit, without_idle_cells
from logjoint.graph.passes.count_tails import summed_tail
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import is_sign_check

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_ALL, _FIRST, _SECOND = slice(None), slice(1), slice(1, 2)
# The arguments whose NaN, or whose last bit, may change a result without a sign.
SENSITIVE = {
    **dict.fromkeys((*_COMPARISONS, "floor", "argsort", "callback", "random_draw"), _ALL),
    "where": _FIRST,
    "gather": _SECOND,
    "scatter": _SECOND,
}
# A formula of a probability, the same one of logits, and the position of that argument.
_BY_LOGITS = {
    "bernoulli.logpdf": ("bernoulli_logits.logpdf", 1),
    "binomial.logpdf": ("binomial_logits.logpdf", 2),
}


def expand(roots: Sequence[Node], is_exact: bool, is_density: bool, ranges: Ranges) -> list[Node]:
    """Makes every node afresh in the active builder.

    A density is yet to be differentiated, and in it a / b becomes a * (1 / b).
    """
    order = topological(roots)
    used, exact = _used_and_exact(roots, order, is_exact, ranges)
    new: dict[Node, Node] = {}
    for node in order:
        if node not in used:
            continue
        if chosen := _chosen(node, node in exact, ranges):
            new[node] = broadcast_to(new[chosen], node.shape)
        elif node.size == 0 or node.is_constant:
            new[node] = constant(node.attr) if node.size else zeros(node.shape)
        else:
            args = list(map(new.__getitem__, node.args))
            if node.op == "scan":
                stays = node in exact or _is_sensitive(node)
                new[node] = rebuild(
                    node,
                    args,
                    partial(expand, is_exact=stays, is_density=is_density, ranges=ranges),
                )
            elif node.op == "formula" and node not in exact:
                new[node] = broadcast_to(
                    _spell_out(node.attr, args, ranges, is_density), node.shape
                )
            elif node.op in ("add", "sub") and node not in exact and (x := _from_one_by_erf(node)):
                argument = new[x] if node.op == "sub" else -new[x]
                complement = _spell_out("erfc", [argument], ranges, is_density)
                new[node] = broadcast_to(complement, node.shape)
            elif node.op == "factored":
                new[node] = args[0]
            elif node.op == "cholesky" and node.args[0].op == "factored":
                new[node] = new[node.args[0].args[1]]
            elif node.op == "possible":
                new[node] = spelt_out_possible(node, args[0], node in exact)
            elif node.op == "div" and is_density and node not in exact:
                new[node] = _divide(*args)
            else:
                new[node] = remake(node, args) if args else node
    return [new[root] for root in roots]


def _chosen(node: Node, is_exact: bool, ranges: Ranges) -> Node | None:
    """The argument that stands for the node, if that is known before the program runs."""
    if node.op == "optimistic":
        return node.args[is_exact or (node.attr and not ranges[node.args[0]].is_regular)]
    if node.op != "where" or is_exact or (test := node.args[0]).op != "equal":
        return None
    # A guard against zero, as on the base of a power, of what is positive.
    is_needless = number(test.args[1]) == 0 and ranges[test.args[0]].lowest > 0
    return node.args[2] if is_needless else None


def _is_sensitive(scan: Node) -> bool:
    results = scan.attr.results
    _, exact = _used_and_exact(results, topological(results), False, Ranges())
    return any(not x.is_constant for x in exact)


def _used_and_exact(
    roots: Sequence[Node], order: list[Node], is_exact: bool, ranges: Ranges
) -> tuple[set[Node], set[Node]]:
    """The nodes that are left once each optimistic one has chosen, and those that must be exact."""
    used, exact = set(roots), set(roots if is_exact else ())
    read = set(roots)  # other than as the test of a check
    for node in reversed(order):
        if node not in used:
            continue
        args = [chosen] if (chosen := _chosen(node, node in exact, ranges)) else node.args
        used.update(args)
        is_check = not chosen and _is_check(node)
        read.update(args[is_check:])
        if node in exact or (node.op == "scan" and _is_sensitive(node)):
            exact.update(args)
        elif node.op in SENSITIVE and node in read and not (chosen or is_check):
            exact.update(args[SENSITIVE[node.op]])
    return used, exact


def _is_check(node: Node) -> bool:
    """Whether it is a choice that gives NaN if what it compares is NaN."""
    if node.op != "where":
        return False
    test, chosen, otherwise = node.args
    # A chance of 0, whose logarithm has no slope.
    if test.op == "equal" and number(chosen) == -math.inf:
        chance, bound = test.args
        return otherwise.op == "log" and otherwise.args == (chance,) and number(bound) == 0
    is_bound = test.op in ("less", "less_equal") and math.isnan(number(otherwise) or 0)
    return is_bound or is_sign_check(node)


def _from_one_by_erf(node: Node) -> Node | None:
    """x, if the node is 1 + erf(x) or 1 - erf(x)."""
    one, other = node.args[::-1] if node.op == "add" and node.args[0].op == "formula" else node.args
    is_erf = other.op == "formula" and other.attr == "erf"
    return other.args[0] if is_erf and number(one) == 1 else None


def _on_exponents(node: Node) -> Node:
    """A bound on exp(u) as one on u, so that the exponential may not be needed at all."""
    if node.op in ("less", "less_equal") and any(x.op == "exp" for x in node.args):
        others = [x for x in node.args if x.op != "exp"]
        if all(x.is_constant and (x.attr > 0).all() for x in others):
            return apply(node.op, *(apply("log", x) for x in node.args))
    return node


def _divide(a: Node, b: Node) -> Node:
    return a * apply("reciprocal", b)


@cache
def _recipe(
    name: str,
) -> tuple[list[tuple[str, tuple[int, ...], float]], int | None, list[int], int | None]:
    """A formula's steps, and those that are its terms, its conditions and its test of support."""
    recorded = find_formula(name)
    steps = list(recorded.steps or ())
    conditions, open_steps = [], [] if not steps or recorded.trusted is None else [recorded.trusted]
    while open_steps:
        step = open_steps.pop()
        if steps[step][0] == "mul":
            open_steps += steps[step][1]
        else:
            conditions.append(step)
    return steps, recorded.terms if steps else None, conditions, recorded.outside if steps else None


def _spell_out(name: str, args: Sequence[Node], ranges: Ranges, is_density: bool) -> Node:
    if name in _BY_LOGITS and (logit := as_logit(args[_BY_LOGITS[name][1]], ranges)):
        name, position = _BY_LOGITS[name]
        args = [*args[:position], logit, *args[position + 1 :]]
    if name == "poisson.logpdf" and (found := without_idle_cells(args, ranges)):
        rate, is_exposed = found
        return _spell_out(name, [args[0], rate], ranges, is_density) * is_exposed
    steps, terms, conditions, outside = _recipe(name)
    if terms is None or all(arg.is_constant for arg in args):
        return formula(name, *args)
    if summed := summed_tail(name, args, is_density):
        return summed
    made: dict[int, Node] = {}

    def value(step: int) -> Node:
        if step not in made:
            op, operands, literal = steps[step]
            if op == "with_slopes":  # A slope that nothing will need is not even made.
                pairs = zip(operands[1::2], operands[2::2], strict=True)
                needed = [pair for pair in pairs if is_density and not value(pair[0]).is_constant]
                if not needed:
                    return value(operands[0])
                operands = tuple(chain(operands[:1], *needed))
            given = [value(operand) for operand in operands]
            if op == "argument":
                node = args[int(literal)]
            elif op == "constant":
                node = constant(literal)
            elif op.startswith("formula:"):
                node = _spell_out(op.removeprefix("formula:"), given, ranges, is_density)
            else:
                node = _divide(*given) if op == "div" else _on_exponents(apply(op, *given))
            proven = ranges.proves(node.args[0] if node.op == "broadcast" else node)
            made[step] = node if proven is None or op == "argument" else constant(float(proven))
        return made[step]

    guards = [value(step) for step in conditions]
    if any(guard.is_constant and not guard.attr.all() for guard in guards):
        return formula(name, *args)
    result = value(terms)
    if result.op not in ("view", "placeholder") and not ranges[result].is_regular:
        result = apply("finite", result)
    if outside is not None:
        result = where(value(outside), -np.inf, result)
    for guard in guards:
        if not guard.is_constant:
            result = result + where(guard, 0.0, np.nan)
    return result
