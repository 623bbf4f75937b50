"""What distributions share that are composed in Python from formulas and array operations.

Their code is spelt once, with operations that work on arrays and traced values alike.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution, as_generator, shape_of
from logjoint.distributions.compiled import compiled_logpdf
from logjoint.distributions.noise import Noise, TracedNoise
from logjoint.distributions.supports import Support, choose
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.tracing import Traced, as_node, as_operand, functions

# Below this, a difference of log gamma functions is right to about 1e-10.
LARGE = 1e5


class Composed(Distribution):
    """A subclass defines `_logpdf(x)` and `_draw(noise)`, the noise having the value's shape."""

    _logpdf: Callable[[Any], Any]
    _draw: Callable[[Noise], Any]
    _is_checked = False

    @property
    def can_sample(self) -> bool:
        return all(x.can_sample for x in self.parameters.values() if isinstance(x, Distribution))

    def logpdf(self, x: Any) -> Any:
        x = as_operand(x)
        if not isinstance(x, Traced):
            x = x.astype(float, copy=False)
        self._check_event(x.shape)
        if not isinstance(x, Traced) and (compiled := compiled_logpdf(self, x)) is not None:
            return compiled
        with np.errstate(all="ignore"):
            return _plain(self._logpdf(x))

    def sample(self, rng: Any, shape: Any = None) -> Any:
        return self._checked_draw(self._draw, rng, self.value_shape(shape))

    def draw_node(self, stream: Node, shape: Shape) -> Node:
        with np.errstate(all="ignore"):
            return as_node(self._draw(TracedNoise(stream, shape)))

    def map_parameters(self, change: Callable[[Any, int], Any]) -> Any:
        changed = {}
        for name, value in self.parameters.items():
            own = self.event_ndims.get(name, 0)
            if isinstance(value, Distribution):
                changed[name] = value.map_parameters(
                    lambda inner, ndim, own=own: change(inner, ndim + own)  # type: ignore[misc]
                )
            else:
                changed[name] = change(value, own)
        result = object.__new__(type(self))
        kept = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
        vars(result).update(kept | changed, _is_checked=False)
        return result

    def _checked_draw(self, draw: Callable[[Noise], Any], rng: Any, shape: Shape) -> Any:
        if not self._is_checked:
            if has_traced_parameters(self):
                raise self._unknown_parameters()
            self.check_parameters()
            self._is_checked = True
        with np.errstate(all="ignore"):
            draws = np.asarray(draw(Noise(as_generator(rng), shape)))
        if draws.ndim and draws.dtype == np.int64:
            return draws
        largest = np.abs(draws).max(initial=0) if draws.ndim else abs(draws.item())
        if largest != largest:
            raise ModelError(f"{self!r} has no probability to draw from")
        if self.is_discrete and largest < 2.0**63:
            draws = draws.astype(np.int64, copy=False)
        return draws if draws.ndim else draws.item()

    def _check_event(self, shape: Shape) -> None:
        event = self.event_shape
        if event and shape[-len(event) :] != event:
            raise self._error(f"expected a value whose shape ends in {event}, got {shape}")

    def _last_axes(self, name: str, count: int) -> Shape:
        """The shape of one vector or square matrix in a parameter."""
        shape = shape_of(getattr(self, name))
        if len(shape) < count or shape[-1] != shape[-count] or shape[-1] == 0:
            expected = "a vector" if count == 1 else "a square matrix"
            raise self._error(f"expected {name} to be {expected} or a batch of them, got {shape}")
        return shape[-count:]

    def _require(self, name: str, holds: Callable[[Any], Any], expected: str) -> None:
        """Raise unless each number, vector or matrix in a concrete parameter passes the test."""
        value = getattr(self, name)
        if isinstance(value, Traced):
            return
        with np.errstate(all="ignore"):
            passed = np.asarray(holds(np.asarray(value)))
        if not (passed.all() if passed.ndim else passed):
            position = np.argwhere(~passed)[0].tolist()
            got = np.array2string(np.asarray(value)[*position], threshold=12, separator=", ")
            raise self._error(f"expected {name}{position or ''} to be {expected}, got {got}")

    def _require_in(self, name: str, support: Support) -> None:
        value = getattr(self, name)
        if not isinstance(value, Traced) and not (type(value) is float and support.contains(value)):
            self._require(name, support.contains, support.describe())

    def _error(self, problem: str) -> ModelError:
        return ModelError(f"{type(self).__name__}: {problem}")


class ComposedScalar(Composed):
    """One that also defines `_log_mass(lower, upper)`, with at least one of the two given."""

    _log_mass: Callable[[Any, Any], Any]

    def log_mass(self, lower: Any = None, upper: Any = None) -> Any:
        if lower is None and upper is None:
            return _plain(np.zeros(self.batch_shape))
        lower, upper = (None if bound is None else as_operand(bound) for bound in (lower, upper))
        with np.errstate(all="ignore"):
            return _plain(self._log_mass(lower, upper))

    def logcdf(self, x: Any) -> Any:
        below, above = self._both_sides(x)
        return _from_smaller(below, above)

    def logsf(self, x: Any) -> Any:
        below, above = self._both_sides(x)
        return _from_smaller(above, below)

    def _both_sides(self, x: Any) -> tuple[Any, Any]:
        x = as_operand(x)
        return self.log_mass(None, x), self._log_above(x)

    def _log_above(self, x: Any) -> Any:
        return self.log_mass(np.floor(x) + 1 if self.is_discrete else x, None)


def _from_smaller(wanted: Any, rest: Any) -> Any:
    """A log probability near 0 keeps its digits only if it comes from its complement."""
    return _plain(np.where(rest < wanted, functions.formula("log1mexp", rest), wanted))


def _plain(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def has_traced_parameters(distribution: Distribution) -> bool:
    return any(
        has_traced_parameters(value) if isinstance(value, Distribution) else type(value) is Traced
        for value in distribution.parameters.values()
    )


def can_be_sliced(distribution: Distribution) -> bool:
    """A user's class may keep values derived from its parameters, which slicing would miss."""
    nested = [x for x in distribution.parameters.values() if isinstance(x, Distribution)]
    return type(distribution).__module__.startswith("logjoint.") and all(map(can_be_sliced, nested))


def with_shape(noise: Noise, shape: Shape) -> Noise:
    return type(noise)(noise.rng, shape)


def draw_from(noise: Noise, distribution: Distribution) -> Any:
    if isinstance(noise, TracedNoise):
        return Traced(distribution.draw_node(noise.rng, noise.shape))
    return np.asarray(distribution.sample(noise.rng, noise.shape))


def draw_with(noise: Noise, sampler: Callable[..., Any], *arrays: tuple[Any, Shape]) -> Any:
    """`sampler(rng, shape, *arrays)`, each array being given with the whole shape it stands for."""
    if isinstance(noise, TracedNoise):
        nodes = [g.broadcast_to(as_node(array), shape) for array, shape in arrays]
        return Traced(g.random_draw(sampler, noise.rng, nodes, noise.shape))
    return sampler(noise.rng, noise.shape, *(array for array, _ in arrays))


def _changes_nothing(holds: Any, log_density: Any) -> bool:
    """Whether a condition is known to hold everywhere, and adds no axis to the result."""
    if isinstance(holds, (Traced, bool)):
        return holds is True
    if not holds.shape:
        return bool(holds)
    shape = shape_of(log_density)
    return bool(holds.all()) and (
        holds.shape in ((), shape) or np.broadcast_shapes(holds.shape, shape) == shape
    )


def inside(holds: Any, log_density: Any) -> Any:
    """The log density, and -inf where the value is outside the support."""
    if _changes_nothing(holds, log_density):
        return log_density
    return choose(holds, log_density, -np.inf)


def unless_invalid(valid: Any, log_density: Any) -> Any:
    """The log density, and NaN where the parameters are invalid.

    As a sum, the test is made once for each set of parameters, not once for each value.
    """
    if _changes_nothing(valid, log_density):
        return log_density
    return log_density + choose(valid, 0.0, np.nan)


def log_of_probabilities(probs: Any, source: Any) -> Any:
    """The log of probabilities taken from `source`, with no slope where one is 0.

    A latent simplex has no zeros, and its plain log cancels against its transform.
    """
    if not isinstance(source, Traced) or source.node.op == "placeholder":
        return np.log(probs)
    return choose(probs == 0, -np.inf, np.log(probs))


def distinct_rows(array: Any, event_ndim: int) -> tuple[Any, Any]:
    """(source, index) if a traced array is `source[index]`, so that work on each vector or matrix
    can be done before they are repeated. Otherwise (array, None)."""
    node = array.node if isinstance(array, Traced) else None
    if node is None or node.op != "gather" or node.args[0].ndim != event_ndim + 1:
        return array, None
    source, index = node.args
    if index.is_constant and index.size < source.shape[0]:
        return array, None
    return Traced(source), index.value if index.is_constant else Traced(index)


def repeated(rows: Any, index: Any) -> Any:
    """Undoes `distinct_rows`."""
    return rows if index is None else Traced(g.gather(as_node(rows), as_node(index)))
