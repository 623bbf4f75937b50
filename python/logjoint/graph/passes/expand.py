"""Spells formulas out as their terms, so that later passes can fold, hoist or fuse each of them."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain

import numpy as np

from logjoint.graph.node import Node, apply, constant, number, remake, topological
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.formula import find_formula, formula
from logjoint.graph.ops.linalg import OF_LU, without_lu
from logjoint.graph.ops.markov import spelt_out_possible
from logjoint.graph.ops.movement import broadcast_to, zeros
from logjoint.graph.ops.scan import rebuild
from logjoint.graph.passes.arguments import as_logit, with_plain_complement, without_idle_cells
from logjoint.graph.passes.care import Care, care_of, chosen_for
from logjoint.graph.passes.count_tails import summed_tail
from logjoint.graph.passes.ranges import Ranges

# A formula whose last argument is a probability, and the same one of logits.
_BY_LOGITS = {
    "bernoulli.logpdf": "bernoulli_logits.logpdf",
    "binomial.logpdf": "binomial_logits.logpdf",
}


def expand(roots: Sequence[Node], least: Care, is_density: bool, ranges: Ranges) -> list[Node]:
    """Makes every node afresh in the active builder.

    A density is yet to be differentiated, and in it a / b becomes a * (1 / b).
    """
    order = topological(roots)
    cares = care_of(roots, order, least, ranges)
    new: dict[Node, Node] = {}
    for node in order:
        if (care := cares.get(node)) is None:
            continue
        is_exact = care is Care.EXACT
        if chosen := chosen_for(node, care, ranges):
            new[node] = broadcast_to(new[chosen], node.shape)
        elif node.size == 0 or node.is_constant:
            new[node] = constant(node.attr) if node.size else zeros(node.shape)
        else:
            args = list(map(new.__getitem__, node.args))
            if node.op == "scan":
                in_step = partial(expand, least=care, is_density=is_density, ranges=ranges)
                new[node] = rebuild(node, args, in_step)
            elif node.op == "formula" and not is_exact:
                new[node] = broadcast_to(
                    _spell_out(node.attr, args, ranges, is_density), node.shape
                )
            elif node.op in ("add", "sub") and not is_exact and (x := _from_one_by_erf(node)):
                argument = new[x] if node.op == "sub" else -new[x]
                complement = _spell_out("erfc", [argument], ranges, is_density)
                new[node] = broadcast_to(complement, node.shape)
            elif node.op == "factored":
                new[node] = args[0]
            elif node.op == "cholesky" and node.args[0].op == "factored":
                new[node] = new[node.args[0].args[1]]
            elif node.op in OF_LU and not is_exact and (lower := _known_factor(node.args[0])):
                new[node] = without_lu(node, new[lower], *args[1:])
            elif node.op == "possible":
                new[node] = spelt_out_possible(node, args[0], is_exact)
            elif node.op == "div" and is_density and care is Care.FAST:
                new[node] = _divide(*args)
            else:
                new[node] = remake(node, args) if args else node
    return [new[root] for root in roots]


def _known_factor(lu: Node) -> Node | None:
    return lu.args[0].args[1] if lu.op == "lu" and lu.args[0].op == "factored" else None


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
    if name in _BY_LOGITS:
        *others, probability = args
        logit = as_logit(probability, ranges)
        name = _BY_LOGITS[name] if logit else name
        args = [*others, logit or with_plain_complement(probability)]
    if name == "poisson.logpdf" and (found := without_idle_cells(args, ranges)):
        rate, is_exposed = found
        return _spell_out(name, [args[0], rate], ranges, is_density) * is_exposed
    steps, terms, conditions, outside = _recipe(name)
    if all(arg.is_constant for arg in args):
        return formula(name, *args)
    if (summed := summed_tail(name, args, is_density)) or terms is None:
        return summed or formula(name, *args)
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
            proven = ranges.proves(node)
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
