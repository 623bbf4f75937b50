"""The sets that distributions live on, each with its membership test and its transform."""

from math import inf
from typing import Any

import numpy as np

from logjoint.distributions.membership import (
    TOLERANCE,
    is_correlation_factor,
    is_increasing,
    is_simplex,
    is_symmetric,
)
from logjoint.distributions.transforms import Transform
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.tracing import Traced, as_node, as_operand

# Up to this length, a list is quicker than NumPy's reductions.
SHORT_VECTOR = 100

_IDENTITY = Transform("identity")


class Support:
    """A set of numbers, vectors or matrices."""

    __slots__ = ()
    is_discrete = False

    def contains(self, x: Any) -> Any:
        """Whether each number, vector or matrix is in the set.

        Bounds that are traced are not tested: the density is -inf beyond them.
        """
        raise TypeError(f"{type(self).__name__} must define contains")

    def describe(self) -> str:
        """The set in words, to follow 'expected'."""
        return type(self).__name__

    @property
    def transform(self) -> Transform | None:
        """From linked space onto the set; None if the set is discrete."""
        return None

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


class Bounded(Support):
    """A support with elementwise bounds, each None, concrete or traced. They belong to it."""

    __slots__ = ("lower", "upper")

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        self.lower = lower
        self.upper = upper

    def _within(self, x: Any) -> Any:
        inside, lower, upper = abs(x) < inf, self.lower, self.upper
        if lower is not None and type(lower) is not Traced:
            inside = inside & (x >= lower)
        if upper is not None and type(upper) is not Traced:
            inside = inside & (x <= upper)
        return inside

    def _describe(self, what: str) -> str:
        lower, upper = _unless(self.lower, -inf), _unless(self.upper, inf)
        if lower is not None and upper is not None:
            return f"{what} from {_spell(lower, 'lower')} to {_spell(upper, 'upper')}"
        if lower is not None:
            return f"{what} of at least {_spell(lower, 'lower')}"
        return what if upper is None else f"{what} of at most {_spell(upper, 'upper')}"

    def restricted(self, lower: Any, upper: Any) -> "Bounded":
        """The part of this set that also lies within these bounds."""
        kind = Interval if type(self) in (Real, Angles) else type(self)
        return kind(tighter(np.maximum, self.lower, lower), tighter(np.minimum, self.upper, upper))


class Interval(Bounded):
    """Real numbers between two bounds."""

    __slots__ = ("_transform",)
    _transform: Transform

    def contains(self, x: Any) -> Any:
        return self._within(x if isinstance(x, float) else as_operand(x))

    def describe(self) -> str:
        return self._describe("a finite number")

    @property
    def transform(self) -> Transform:
        if not hasattr(self, "_transform"):
            self._transform = self._chosen_transform()
        return self._transform

    def _chosen_transform(self) -> Transform:
        lower, upper = _unless(self.lower, -inf), _unless(self.upper, inf)
        if _partly_infinite(lower) or _partly_infinite(upper):
            return Transform(
                "mixed", -inf if lower is None else lower, inf if upper is None else upper
            )
        if lower is None or upper is None:
            return _IDENTITY if lower is upper else Transform("log", lower, upper)
        return Transform("logit", _unless(lower, 0), upper)


class Real(Interval):
    """All real numbers."""

    __slots__ = ()


class Angles(Interval):
    """Radians, once round the circle. Other numbers are refused, since they may be degrees."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(-np.pi, np.pi)

    def describe(self) -> str:
        return "an angle from -π to π, as (radians + np.pi) % (2 * np.pi) - np.pi is"


class WithAtoms(Interval):
    """An interval in which single points have probability. No transform can reach those."""

    __slots__ = ()

    @property
    def transform(self) -> Transform:
        raise ModelError(
            "a censored or zero-inflated real number has probability at single points, so it "
            "cannot be a parameter. Sample the underlying value, and censor or zero it in the model"
        )


class Integers(Bounded):
    """Whole numbers between two bounds."""

    __slots__ = ()
    is_discrete = True

    def contains(self, x: Any) -> Any:
        if type(x) is int or type(x) is float:
            return self._within(x) & (x % 1 == 0)
        x = as_operand(x)
        return self._within(x) & (x == np.floor(x))

    def describe(self) -> str:
        return self._describe("a whole number")


class OrderedSupport(Bounded):
    """Increasing vectors. The bounds are one number for each vector."""

    __slots__ = ()

    def contains(self, x: Any) -> Any:
        x = as_operand(x)
        return is_increasing(x) & self._within(x[..., 0]) & self._within(x[..., -1])

    def describe(self) -> str:
        return self._describe("an increasing vector of numbers")

    @property
    def transform(self) -> Transform:
        # A bound that only some vectors have is left to the density.
        lower, upper = (
            None if _partly_infinite(bound) else bound for bound in (self.lower, self.upper)
        )
        return Transform("ordered", lower, upper)


class Simplex(Support):
    """Vectors of probabilities."""

    def contains(self, x: Any) -> Any:
        x = as_operand(x)
        if type(x) is np.ndarray and x.ndim == 1 and 0 < len(x) <= SHORT_VECTOR:
            listed = x.tolist()
            return np.bool_(min(listed) >= 0 and abs(sum(listed) - 1) <= TOLERANCE)
        return is_simplex(x)

    def describe(self) -> str:
        return "a vector of non-negative numbers that sum to 1"

    @property
    def transform(self) -> Transform:
        return Transform("simplex")


class Counts(Support):
    """Vectors of counts with a given total."""

    is_discrete = True

    def __init__(self, total: Any) -> None:
        self.total = total

    def contains(self, x: Any) -> Any:
        x = as_operand(x)
        is_short = isinstance(x, np.ndarray) and x.ndim == 1 and x.size <= SHORT_VECTOR
        if is_short and x.dtype.kind == "i" and type(self.total) is float:
            listed = x.tolist()
            return np.bool_(min(listed, default=0) >= 0 and sum(listed) == self.total)
        counts = Integers(0).contains(x).all(axis=-1)
        return counts if isinstance(self.total, Traced) else counts & (x.sum(-1) == self.total)

    def describe(self) -> str:
        known = not isinstance(self.total, Traced) and np.ndim(self.total) == 0
        return f"a vector of counts that sum to {_spell(self.total, '') if known else 'n'}"


class CorrelationCholesky(Support):
    """Cholesky factors of correlation matrices."""

    def contains(self, x: Any) -> Any:
        return is_correlation_factor(as_operand(x))

    def describe(self) -> str:
        return "a lower-triangular matrix with a positive diagonal and rows of length 1"

    @property
    def transform(self) -> Transform:
        return Transform("correlation_cholesky")


class PositiveDefinite(Support):
    """Covariance matrices."""

    def contains(self, x: Any) -> Any:
        x = as_operand(x)
        with np.errstate(invalid="ignore"):
            has_factor = np.isfinite(self.transform.inverse(x)).all(axis=-1)
            return np.where(is_symmetric(x), has_factor, False)[()]

    def describe(self) -> str:
        return "a symmetric, positive-definite matrix"

    @property
    def transform(self) -> Transform:
        return Transform("covariance")


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where` for real numbers, without the cost of NumPy's dispatch on a traced condition."""
    if type(condition) is Traced:
        return Traced(g.where(condition.node, as_node(chosen), as_node(otherwise)))
    return np.where(condition, chosen, otherwise)


def _unless(bound: Any, absent: float) -> Any:
    """None for a concrete bound that is everywhere equal to `absent`."""
    if isinstance(bound, np.ndarray):
        return None if (bound == absent).all() else bound
    return bound if bound is None or isinstance(bound, Traced) or bound != absent else None


def _partly_infinite(bound: Any) -> bool:
    if isinstance(bound, np.ndarray):
        return bool(np.isinf(bound).any())
    return isinstance(bound, float) and abs(bound) == inf


def tighter(pick: Any, first: Any, second: Any) -> Any:
    """The bound that `pick` takes, where None is no bound."""
    if first is None or second is None:
        return second if first is None else first
    chosen = pick(first, second)
    return float(chosen) if isinstance(chosen, np.generic) else chosen


def _spell(bound: Any, side: str) -> str:
    if isinstance(bound, Traced) or np.ndim(bound):
        return f"its {side} bound"
    return f"{float(bound):.15g}"
