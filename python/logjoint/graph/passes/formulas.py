"""Spells formulas out as their terms, so that later passes can fold, hoist or fuse each of them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Node, apply, broadcast_shapes, constant
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.formula import find_formula, formula
from logjoint.graph.ops.indexing import scatter
from logjoint.graph.ops.movement import broadcast_to, pick, reshape
from logjoint.graph.passes.arguments import as_logit, with_plain_complement, without_idle_cells
from logjoint.graph.passes.count_tails import summed_tail
from logjoint.graph.passes.ranges import Ranges

_ARITHMETIC = ("add", "sub", "mul", "div")
_MOST_ODD = 0.5  # of the rows
# A formula whose last argument is a probability, and the same one of logits.
_BY_LOGITS = {
    "bernoulli.logpdf": "bernoulli_logits.logpdf",
    "binomial.logpdf": "binomial_logits.logpdf",
}


def _on_exponents(node: Node) -> Node:
    """A bound on exp(u) as one on u, so that the exponential may not be needed at all."""
    if node.op in ("less", "less_equal") and any(x.op == "exp" for x in node.args):
        others = [x for x in node.args if x.op != "exp"]
        if all(x.is_constant and (x.attr > 0).all() for x in others):
            return apply(node.op, *(apply("log", x) for x in node.args))
    return node


def divide(a: Node, b: Node) -> Node:
    return a * apply("reciprocal", b)


class _Recipe(NamedTuple):
    """A formula's steps, and those that are its terms, its conditions and its test of support."""

    steps: list[tuple[str, tuple[int, ...], float]]
    terms: int
    conditions: list[int]
    outside: int | None


@cache
def _recipe(name: str) -> _Recipe | None:
    recorded = find_formula(name)
    if not (steps := recorded.steps):
        return None
    conditions, open_steps = [], [] if recorded.trusted is None else [recorded.trusted]
    while open_steps:
        step = open_steps.pop()
        if steps[step][0] == "mul":
            open_steps += steps[step][1]
        else:
            conditions.append(step)
    return _Recipe(steps, recorded.terms, conditions, recorded.outside)


def spell_out(name: str, args: Sequence[Node], ranges: Ranges, is_density: bool) -> Node:
    if name in _BY_LOGITS:
        *others, probability = args
        logit = as_logit(probability, ranges)
        name = _BY_LOGITS[name] if logit else name
        args = [*others, logit or with_plain_complement(probability)]
    if name == "poisson.logpdf" and (found := without_idle_cells(args, ranges)):
        rate, is_exposed = found
        return spell_out(name, [args[0], rate], ranges, is_density) * is_exposed
    if all(arg.is_constant for arg in args):
        return formula(name, *args)
    if summed := summed_tail(name, args, is_density):
        return summed
    recipe = _recipe(name)
    terms = recipe and _Terms(recipe, args, ranges, is_density).total(partial(formula, name))
    return terms or formula(name, *args)


class _Terms:
    def __init__(
        self, recipe: _Recipe, args: Sequence[Node], ranges: Ranges, is_density: bool
    ) -> None:
        self.recipe, self.args, self.ranges, self.is_density = recipe, args, ranges, is_density
        self.made: dict[int, Node] = {}
        # The rows whose data the terms cannot serve, such as a time of 0.
        self.is_odd: Any = np.False_

    def total(self, exact: Callable[..., Node]) -> Node | None:
        """None if too many rows need the exact formula."""
        guards = [self._value(step) for step in self.recipe.conditions]
        for guard in (x for x in guards if x.is_constant and not x.attr.all()):
            self.is_odd = self.is_odd | (guard.attr == 0)
        if self.is_odd.all():
            return None
        result = self._value(self.recipe.terms)
        if result.op not in ("view", "placeholder") and not self.ranges[result].is_regular:
            result = apply("finite", result)
        if self.recipe.outside is not None:
            outside = self._value(self.recipe.outside)
            result = where(outside, -np.inf, result)
            if outside.is_constant and self.is_odd.any():
                self.is_odd = self.is_odd & (outside.attr == 0)
        for guard in (x for x in guards if not x.is_constant):
            result = result + where(guard, 0.0, np.nan)
        return self._with_odd_rows(result, exact) if self.is_odd.any() else result

    def _with_odd_rows(self, result: Node, exact: Callable[..., Node]) -> Node | None:
        shape = broadcast_shapes(*(x.shape for x in self.args))
        odd, size = np.flatnonzero(np.broadcast_to(self.is_odd, shape)), math.prod(shape)
        if odd.size > _MOST_ODD * size:
            return None
        own = (pick(broadcast_to(x, shape), odd) if x.shape else x for x in self.args)
        filled = reshape(scatter(broadcast_to(exact(*own), odd.shape), odd, size), shape)
        return where(constant(self.is_odd), 0.0, result) + filled

    def _value(self, step: int) -> Node:
        if step not in self.made:
            node = self._made_by(*self.recipe.steps[step])
            proven = None if self.recipe.steps[step][0] == "argument" else self.ranges.proves(node)
            self.made[step] = node if proven is None else constant(float(proven))
        return self.made[step]

    def _made_by(self, op: str, operands: tuple[int, ...], literal: float) -> Node:
        if op == "argument":
            return self.args[int(literal)]
        if op == "constant":
            return constant(literal)
        if op == "with_slopes":  # A slope that nothing will need is not even made.
            pairs = zip(operands[1::2], operands[2::2], strict=True) if self.is_density else ()
            needed = [pair for pair in pairs if not self._value(pair[0]).is_constant]
            if not needed:
                return self._value(operands[0])
            operands = tuple(chain(operands[:1], *needed))
        given = [self._value(operand) for operand in operands]
        if op.startswith("formula:"):
            return spell_out(op.removeprefix("formula:"), given, self.ranges, self.is_density)
        if op in _ARITHMETIC and not all(x.is_constant for x in given):
            given = list(map(self._without_extremes, given))
        return divide(*given) if op == "div" else _on_exponents(apply(op, *given))

    def _without_extremes(self, x: Node) -> Node:
        if not x.is_constant or x.size == 1 or self.ranges[x].is_regular:
            return x
        is_finite = np.isfinite(x.attr)
        self.is_odd = self.is_odd | ~is_finite
        return constant(np.where(is_finite, x.attr, 1.0))
