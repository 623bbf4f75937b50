"""Distributions of one category out of 0, 1, ..., count - 1."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any, ClassVar

import numpy as np

from logjoint.distributions.base import as_generator, as_shape, one_of
from logjoint.distributions.composed import (
    Composed,
    ComposedScalar,
    distinct_rows,
    draw_with,
    inside,
    log_of_probabilities,
    repeated,
    unless_invalid,
)
from logjoint.distributions.membership import is_increasing
from logjoint.distributions.multivariate.softmax import logits_behind
from logjoint.distributions.noise import Noise, TracedNoise
from logjoint.distributions.supports import SHORT_VECTOR, Integers, OrderedSupport, Simplex, Support
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.ops.indexing import has_fixed_rows, row_numbers
from logjoint.graph.ops.markov import draw_categories
from logjoint.graph.tracing import Traced, as_node, functions

_FEWEST_BY_COLUMN, _MOST_BY_COLUMN = 32, 12


class _Categories(ComposedScalar):
    is_discrete = True
    _count: int
    _log_probs: Callable[[], Any]  # of every category, along the last axis

    @cached_property
    def support(self) -> Support:
        return Integers(0.0, self._count - 1.0)

    def sample_between(self, rng: Any, lower: Any, upper: Any, shape: Any = None) -> Any:
        lower, upper = self._bounds(lower, upper)
        shape = self.value_shape(shape, lower, upper)
        return self._checked_draw(lambda noise: self._draw_between(noise, lower, upper), rng, shape)

    def draw_between_node(self, stream: Node, lower: Any, upper: Any, shape: Shape) -> Node:
        with np.errstate(all="ignore"):
            return as_node(self._draw_between(TracedNoise(stream, shape), lower, upper))

    def _nearest(self, x: Any) -> tuple[Any, Any]:
        """A category that is safe to index with, and whether it is x itself."""
        last = self._count - 1.0
        if isinstance(x, Traced):
            lifted = g.apply("maximum", g.apply("floor", x.node), 0.0)
            category = Traced(g.apply("minimum", lifted, last))
        else:
            category = np.fmin(np.fmax(np.floor(x), 0.0), last)
        return category, category == x

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        return functions.logsumexp(self._log_probs_between(lower, upper), -1)

    def _log_probs_between(self, lower: Any, upper: Any) -> Any:
        lower, upper = (np.expand_dims(bound, -1) for bound in self._bounds(lower, upper))
        categories = np.arange(self._count)
        return np.where((lower > categories) | (upper < categories), -np.inf, self._log_probs())

    def _draw_between(self, noise: Noise, lower: Any, upper: Any) -> Any:
        return draw_category(noise, functions.softmax(self._log_probs_between(lower, upper), -1))


class Chances(Composed):
    """The chances of the categories, given as `probs` or as `logits` along the last axis."""

    event_ndims: ClassVar[Mapping[str, int]] = {"probs": 1, "logits": 1}
    probs: Any = None
    logits: Any = None

    def check_parameters(self) -> None:
        if self.logits is None:
            self._require_in("probs", Simplex())
        else:
            expected = "a vector of numbers below infinity, one of them finite"
            self._require("logits", lambda logits: np.isfinite(logits.max(axis=-1)), expected)

    def _known_logits(self, is_normalised: bool = True) -> Any:
        """The logits, if they were given or the model made `probs` from them."""
        if isinstance(self.probs, Traced) and (
            node := logits_behind(self.probs.node, is_normalised)
        ):
            return Traced(node)
        return self.logits


class Categorical(Chances, _Categories):
    """Category k with probability `probs[k]`, or in proportion to exp(`logits[k]`)."""

    def __init__(self, *, probs: Any = None, logits: Any = None) -> None:
        name, value = one_of("Categorical", probs=probs, logits=logits)
        super().__init__(**{name: value})
        (self._count,) = self._last_axes(name, 1)

    def _logpdf(self, x: Any) -> Any:
        category, known = self._nearest(x)
        logits = self._known_logits()
        table, index = distinct_rows(self.probs if logits is None else logits, 1)
        entries = (take_chances if logits is None else take_entries)(table, category, index)
        if logits is not None:
            careful = take_entries(functions.log_softmax(table, -1), category, index)
            if not isinstance(table, Traced):
                return inside(known, careful)
            fast = entries - repeated(functions.logsumexp(table, -1), index)
            return inside(known, functions.optimistic(fast, careful))
        valid = Simplex().contains(table)
        result = unless_invalid(repeated(valid, index), log_of_probabilities(entries, table))
        if isinstance(index, np.ndarray):
            used = np.bincount(index.astype(np.intp).ravel(), minlength=len(table)) > 0
            checked_once = unless_invalid((valid | ~used).all(), np.log(entries))
            result = functions.optimistic(checked_once, result)
        return inside(known, result)

    def _draw(self, noise: Noise) -> Any:
        if self.probs is None:
            return draw_category(noise, np.exp(self.logits - self.logits.max(-1, keepdims=True)))
        return unless_invalid(Simplex().contains(self.probs), draw_category(noise, self.probs))

    def sample(self, rng: Any, shape: Any = None) -> Any:
        probs = self.probs
        is_one = (
            (shape is None or as_shape(shape) == ())
            and type(probs) is np.ndarray
            and probs.ndim == 1
        )
        if not is_one or len(probs) > SHORT_VECTOR or not Simplex().contains(probs):
            return super().sample(rng, shape)
        ends = list(accumulate(probs.tolist()))
        return bisect_right(ends, as_generator(rng).random() * ends[-1], hi=len(ends) - 1)

    def _log_probs(self) -> Any:
        if self.probs is None:
            return functions.log_softmax(self.logits, -1)
        return unless_invalid(Simplex().contains(self.probs)[..., None], np.log(self.probs))


class OrderedLogistic(_Categories):
    """P(X <= k) = expit(`cutpoints[k]` - `predictor`), with one more category than cutpoints."""

    event_ndims: ClassVar[Mapping[str, int]] = {"cutpoints": 1}
    predictor: Any
    cutpoints: Any

    def __init__(self, predictor: Any, cutpoints: Any) -> None:
        super().__init__(predictor=predictor, cutpoints=cutpoints)
        self._count = self._last_axes("cutpoints", 1)[0] + 1

    def check_parameters(self) -> None:
        super().check_parameters()
        self._require_in("cutpoints", OrderedSupport())

    def _logpdf(self, x: Any) -> Any:
        category, known = self._nearest(x)
        return inside(known, self._log_run(category, category, self.predictor, self.cutpoints))

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        lower, upper = self._bounds(lower, upper)
        first, last = np.maximum(np.ceil(lower), 0), np.minimum(np.floor(upper), self._count - 1)
        return inside(first <= last, self._log_run(first, last, self.predictor, self.cutpoints))

    def _draw(self, noise: Noise) -> Any:
        chance = noise.uniform()
        latent = self.predictor + np.log(chance / (1 - chance))
        passed = (self.cutpoints < np.expand_dims(latent, -1)).sum(axis=-1)
        return unless_invalid(OrderedSupport().contains(self.cutpoints) & ~np.isnan(latent), passed)

    def _log_probs(self) -> Any:
        every = np.arange(float(self._count))
        predictor, cutpoints = np.expand_dims(self.predictor, -1), self.cutpoints[..., None, :]
        return self._log_run(every, every, predictor, cutpoints)

    def _log_run(self, first: Any, last: Any, predictor: Any, cutpoints: Any) -> Any:
        """log P(first <= X <= last) as a product of three factors, none of which cancels."""
        has_below, has_above = first > 0, last < self._count - 1
        lowest, highest = 0.0, self._count - 2.0
        below = np.fmin(np.fmax(np.floor(first) - 1, lowest), highest)
        start = take_entries(cutpoints, below)
        end = take_entries(cutpoints, np.fmin(np.fmax(np.floor(last), lowest), highest))
        result = -np.where(has_below, functions.softplus(start - predictor), 0.0) - np.where(
            has_above, functions.softplus(predictor - end), 0.0
        )
        if self._count > 2:
            if first is last:  # Once for each category, not once for each value.
                gaps = functions.formula("log1mexp", cutpoints[..., :-1] - cutpoints[..., 1:])
                gap = take_entries(gaps, np.minimum(below, highest - 1))
            else:
                gap = functions.formula("log1mexp", start - end)
            result = result + np.where(has_below & has_above, gap, 0.0)
        return unless_invalid(is_increasing(cutpoints), result)


def take_chances(table: Any, category: Any, rows: Any) -> Any:
    """`take_entries` for chances, all of which are computed anyway in order to check them.

    A few are then picked column by column, which needs no table in memory.
    """
    is_computed = rows is None and type(table) is Traced and table.node.op != "placeholder"
    is_fixed = (
        is_computed and type(category) is not Traced and np.size(category) >= _FEWEST_BY_COLUMN
    )
    if not is_fixed or table.shape[:-1] != category.shape or table.shape[-1] > _MOST_BY_COLUMN:
        return take_entries(table, category, rows)
    chosen = _column(table, 0)
    for k in range(1, table.shape[-1]):
        chosen = np.where(category == k, _column(table, k), chosen)
    return chosen


def _column(table: Traced, k: int) -> Any:
    """A table that was filled in by assignments is a gather, whose columns are slices."""
    node = table.node
    if node.op == "gather" and node.args[0].ndim == 1 and has_fixed_rows(node):
        return Traced(g.pick(node.args[0], row_numbers(node.args[1])[..., k]))
    return table[..., k]


def take_entries(table: Any, position: Any, rows: Any = None) -> Any:
    """`table[..., position]` by element, or `table[rows, position]`. Positions must be in range."""
    cells = position
    if table.ndim > 1:
        if rows is None:
            rows = np.arange(prod(table.shape[:-1])).reshape(table.shape[:-1])
        cells = rows * table.shape[-1] + position
    if isinstance(table, Traced) or isinstance(cells, Traced):
        return Traced(g.gather(g.reshape(as_node(table), (table.size,)), as_node(cells)))
    return table.ravel()[np.asarray(cells, dtype=np.intp)]


def draw_category(noise: Noise, weights: Any) -> Any:
    return draw_with(noise, draw_categories, (weights, (*noise.shape, weights.shape[-1])))
