"""The scalar families whose densities are formulas of the C++ core."""

from collections.abc import Callable
from functools import cache, lru_cache, reduce
from operator import and_
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.distributions.base import Distribution, as_generator, as_parameter, shape_of
from logjoint.distributions.compiled import evaluate_formula
from logjoint.distributions.composed import unless_invalid
from logjoint.distributions.inversion import draw_between
from logjoint.distributions.noise import Noise, TracedNoise
from logjoint.distributions.supports import Bounded, Integers, Interval, Real
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.ops.formula import find_formula
from logjoint.graph.tracing import Traced, as_node, as_operand

_NUMBER = (float, int, np.integer)
_PLAIN_NUMBERS = frozenset([float, int, np.float64, np.int64])
POSITIVE = Interval(0.0, None)
COUNTS = Integers(0.0, None)


@cache
def _on_numbers(family: str) -> tuple[Callable[..., Any], Callable[..., bool]]:
    """A family's log density and its test of parameters, for single numbers."""
    formula = find_formula(family + ".logpdf")
    return formula.at, formula.accepts


@lru_cache(256)  # A loop gives the same numbers again and again.
def _find_invalid(family: str, position: int, value: Any) -> tuple[int, str] | None:
    return find_formula(family + ".logpdf").find_invalid(position, value)


class Family(Distribution):
    """A subclass names its `formula`, passes its parameters in the formula's order, and spells
    `_draw(noise, *parameters)` with operations that work on arrays and traced values alike. It
    may have a closed form `_draw_between(noise, lower, upper, *parameters)`, for arrays."""

    formula: str
    _draw: Callable[..., Any]
    _draw_between: Any = None
    support: Any = Real()
    batch_shape: Shape = ()
    is_discrete = False
    _checked = False
    _traced = False

    def __init__(self, **parameters: Any) -> None:
        shapes = None
        for name, value in parameters.items():
            if type(value) in _PLAIN_NUMBERS:
                value = parameters[name] = float(value)
            elif type(value) is Traced and not value.shape and not value.node.is_constant:
                self._traced = True  # This is what a long loop gives.
            else:
                value = parameters[name] = as_parameter(value)
                if type(value) is not float:
                    shapes = {name: value.shape} if shapes is None else shapes | {name: value.shape}
                    self._traced |= type(value) is Traced
            setattr(self, name, value)
        self.parameters = parameters
        if shapes:
            self.batch_shape = self._broadcast(shapes)

    def logpdf(self, x: Any) -> Any:
        if isinstance(x, _NUMBER) and not self.batch_shape and not self._traced:
            return _on_numbers(self.formula)[0](x, *self.parameters.values())
        return self._evaluate(".logpdf", x)

    def logcdf(self, x: Any) -> Any:
        return self._evaluate(".logcdf", x)

    def logsf(self, x: Any) -> Any:
        return self._evaluate(".logsf", x)

    def log_mass(self, lower: Any = None, upper: Any = None) -> Any:
        support = self.support
        if isinstance(support, Bounded):
            if _is_idle(lower, support.lower, -1):
                lower = None
            if _is_idle(upper, support.upper, 1):
                upper = None
        if lower is None or upper is None:
            return super().log_mass(lower, upper)
        return self._evaluate(".log_mass", lower, upper)

    def far_logpdf_between(self, x: Any, lower: Any, upper: Any) -> Any:
        return self._evaluate(".logpdf_between", x, lower, upper)

    @np.errstate(all="ignore")
    def sample(self, rng: Any, shape: Any = None) -> Any:
        self._check_concrete()
        shape = (
            self.batch_shape
            if shape is None or shape is self.batch_shape
            else self.value_shape(shape)
        )
        noise = Noise(as_generator(rng), shape)
        return self._typed(self._draw(noise, *self.parameters.values()))

    def sample_between(self, rng: Any, lower: Any, upper: Any, shape: Any = None) -> Any:
        self._check_concrete()
        lower, upper = self._bounds(lower, upper)
        shape = self.value_shape(shape, lower, upper)
        rng = np.random.default_rng(rng)
        draws = draw_between(self, rng, shape, lower, upper, *self.parameters.values())
        if np.isnan(draws).any():
            raise ModelError(f"{self!r} has no probability between the bounds")
        return self._typed(draws)

    def draw_node(self, stream: Node, shape: Shape) -> Node:
        with np.errstate(all="ignore"):
            draws = self._draw(TracedNoise(stream, shape), *self.parameters.values())
        return self._unless_invalid(draws)

    def draw_between_node(self, stream: Node, lower: Any, upper: Any, shape: Shape) -> Node:
        arguments = (*self._bounds(lower, upper), *self.parameters.values())
        return self._unless_invalid(TracedNoise(stream, shape).draw(_Between(self), *arguments))

    def _unless_invalid(self, draws: Any) -> Node:
        """The draws, with NaN where a parameter is outside its domain."""
        conditions = self._conditions()
        return as_node(unless_invalid(reduce(and_, conditions), draws) if conditions else draws)

    def _conditions(self) -> list[Any]:
        """What traced parameters must meet. A scale that has underflowed to zero still draws."""
        conditions, domains = [], find_formula(self.formula + ".logpdf").domains
        for value, (lower, upper, is_whole) in zip(self.parameters.values(), domains, strict=True):
            if type(value) is Traced:
                conditions += [value >= lower] if lower > -np.inf else []
                conditions += [value <= upper] if upper < np.inf else []
                conditions += [value == np.floor(value)] if is_whole else []
        return conditions

    def check_parameters(self) -> None:
        is_array = self.batch_shape or self._traced
        if is_array or not _on_numbers(self.formula)[1](*self.parameters.values()):
            self._check_each()
        self._check_together()
        self._checked = True

    def _check_each(self) -> None:
        for position, (name, value) in enumerate(self.parameters.items()):
            if type(value) is Traced:
                continue
            find = _find_invalid if type(value) is float else _find_invalid.__wrapped__
            if fault := find(self.formula, position, value):
                index, expected = fault
                if np.ndim(value):
                    name += str([int(each) for each in np.unravel_index(index, value.shape)])
                got = np.ravel(value)[index]
                raise ModelError(
                    f"{type(self).__name__}: expected {name} to be {expected}, got {got}"
                )

    def _check_together(self) -> None:
        """Raise a ModelError if parameters that are each valid do not fit one another."""

    def map_parameters(self, change: Any) -> Any:
        result = super().map_parameters(change)
        result._checked = False
        result.batch_shape = self._broadcast({k: shape_of(x) for k, x in result.parameters.items()})
        result._traced = any(type(value) is Traced for value in result.parameters.values())
        return result

    def _evaluate(self, suffix: str, *points: Any) -> Any:
        traced = self._traced
        arguments = []
        for point in points:
            if not (traced and type(point) is Traced) and not isinstance(point, _NUMBER):
                point = as_operand(point)
                traced |= type(point) is Traced
            arguments.append(point)
        arguments += self.parameters.values()
        if traced:
            return Traced(g.formula(self.formula + suffix, *map(as_node, arguments)))
        # The terms of a count's tails serve only the count zero.
        may_compile = not isinstance(self, CountFamily) or suffix.endswith("pdf")
        return evaluate_formula(self.formula + suffix, arguments, may_compile)

    def _check_concrete(self) -> None:
        if self._traced:
            raise self._unknown_parameters()
        if not self._checked:
            self.check_parameters()

    def _typed(self, draws: Any) -> Any:
        """Whole numbers as integers, so that they index, unless they are too large for that."""
        if not self.is_discrete:
            return float(draws) if isinstance(draws, float) or not draws.ndim else draws
        if not isinstance(draws, np.ndarray) or not draws.ndim:
            return int(draws) if abs(draws) < 2.0**63 else float(draws)
        fits = draws.dtype.kind != "f" or (np.abs(draws) < 2.0**63).all()
        return draws.astype(np.int64, copy=False) if fits else draws


class _Between:
    """A family's draws within bounds. It is given the parameters, so all of a family are equal."""

    def __init__(self, family: Family) -> None:
        self._kind, self._family = (type(family), family.formula), family

    def __call__(self, *arguments: Any) -> Any:
        return draw_between(self._family, *arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Between) and self._kind == other._kind

    def __hash__(self) -> int:
        return hash(self._kind)


class CountFamily(Family):
    """A family with a second spelling of its terms, chosen where the data has large counts."""

    is_discrete = True

    def logpdf(self, x: Any) -> Any:
        if not (self._traced and type(x) is Traced) and not isinstance(x, _NUMBER):
            x = as_operand(x)
        if not _has_large_counts(counts := self._largest_count(x)):
            return super().logpdf(x)
        large = self._evaluate(".large_logpdf", x)
        if not self._traced or counts is not x:
            return large
        is_large = as_node(x).value >= _core.LARGE
        if is_large.mean() > 0.5:
            return large
        return np.where(is_large, large, super().logpdf(np.where(is_large, 0, x)))

    def _largest_count(self, x: Any) -> Any:
        return x


def _has_large_counts(counts: Any) -> bool:
    if type(counts) is Traced:
        return counts.node.is_constant and _has_large_counts(counts.node.value)
    largest = counts.max(initial=0) if getattr(counts, "ndim", 0) else counts
    return bool(largest >= _core.LARGE)


class BetweenEnds(Family):
    """A family whose parameters are the two ends of its support."""

    low: Any
    high: Any

    def __init__(self, low: Any, high: Any) -> None:
        super().__init__(low=low, high=high)

    def _conditions(self) -> list[Any]:
        return [*super()._conditions(), self.low <= self.high]

    def _check_together(self) -> None:
        if self._traced:
            return
        empty = self.low > self.high if self.is_discrete else self.low >= self.high
        if empty is not False and np.any(empty):
            relation = "at most" if self.is_discrete else "below"
            raise ModelError(f"{self!r}: expected low to be {relation} high")


def _is_idle(bound: Any, end: Any, direction: int) -> bool:
    """Whether a bound is one known number at or beyond that end of the support."""
    if not isinstance(bound, _NUMBER):
        return False
    return direction * bound >= (direction * end if isinstance(end, float) else np.inf)
