"""What every distribution has, with defaults that make a user's own a small class."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np

from logjoint.distributions import truncation
from logjoint.distributions.completion import BEYOND_SUPPORT, confined, least_reaching
from logjoint.distributions.supports import Bounded, Real, Support
from logjoint.distributions.usage import showing_its_usage
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.tracing import Traced, as_node, as_operand, functions

_MOST_REJECTIONS = 64
_NUMBER = (float, int, np.integer)


def as_parameter(value: Any) -> Any:
    """A float, or an array or traced value that later assignments do not change."""
    if isinstance(value, _NUMBER):
        return float(value)
    if value is None:
        raise ModelError("expected a number or an array as a parameter, got None")
    if type(value) is not np.ndarray or value.dtype.kind != "f":
        value = as_operand(value)
        if isinstance(value, Traced):
            return value
    return float(value) if value.ndim == 0 else value.copy() if value.flags.writeable else value


def as_generator(rng: Any) -> Any:
    """`np.random.default_rng`, without its cost for what is a generator already."""
    return rng if type(rng) is np.random.Generator else np.random.default_rng(rng)


def shape_of(value: Any) -> Shape:
    if type(value) is float:
        return ()
    return value.shape if type(value) in (np.ndarray, Traced) else np.shape(value)


def as_shape(shape: Any) -> Shape:
    return (int(shape),) if isinstance(shape, (int, np.integer)) else tuple(shape)


def one_of(owner: str, **alternatives: Any) -> tuple[str, Any]:
    """The name and value of the one keyword argument that was given."""
    found, count = ("", None), 0
    for item in alternatives.items():
        if item[1] is not None:
            found, count = item, count + 1
    if count != 1:
        got = " and ".join(k for k, value in alternatives.items() if value is not None) or "neither"
        raise ModelError(f"{owner}: expected exactly one of {' or '.join(alternatives)}, got {got}")
    return found


class Distribution:
    """A distribution, or a batch of independent ones.

    A subclass defines `logpdf` with NumPy operations, and `support` unless that is all real
    numbers. Its public attributes that hold numbers or arrays are its parameters. With `sample` it
    can be drawn from, and with `logcdf` truncated and censored. Its formulas need only hold within
    the bounds of the support.
    """

    event_shape: Shape = ()
    # For a parameter that is a vector or a matrix in one distribution, 1 or 2.
    event_ndims: ClassVar[Mapping[str, int]] = {}

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("logjoint."):
            for name in BEYOND_SUPPORT.keys() & vars(cls).keys():
                setattr(cls, name, confined(vars(cls)[name], name))
        elif "__init__" in vars(cls):
            setattr(cls, "__init__", showing_its_usage(cls.__init__))  # noqa: B010

    def __init__(self, **parameters: Any) -> None:
        for name, value in parameters.items():
            setattr(self, name, value if isinstance(value, Distribution) else as_parameter(value))

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_")
            and isinstance(value, (float, np.ndarray, Traced, Distribution, Number))
        }

    @cached_property
    def batch_shape(self) -> Shape:
        shapes = {}
        for name, value in self.parameters.items():
            if type(value) is not float:
                shape = value.batch_shape if isinstance(value, Distribution) else shape_of(value)
                shapes[name] = shape[: len(shape) - self.event_ndims.get(name, 0)]
        return self._broadcast(shapes)

    @cached_property
    def support(self) -> Support:
        return Real()

    @property
    def is_discrete(self) -> bool:
        return self.support.is_discrete

    @property
    def can_sample(self) -> bool:
        return type(self).sample is not Distribution.sample

    def log_total(self, shape: Shape) -> Any:
        """The log of the density's integral, by which it exceeds the density of its own draws."""
        return 0.0

    def logpdf(self, x: Any) -> Any:
        """The log density or log probability, one for each batch element."""
        raise self._lacks("logpdf")

    def logcdf(self, x: Any) -> Any:
        """log P(X <= x)."""
        raise self._lacks("logcdf")

    def logsf(self, x: Any) -> Any:
        """log P(X > x)."""
        return functions.formula("log1mexp", self.logcdf(x))

    def log_mass(self, lower: Any = None, upper: Any = None) -> Any:
        """log P(lower <= X <= upper)."""
        if lower is None:
            return np.zeros(self.batch_shape) if upper is None else self.logcdf(upper)
        if self.is_discrete:
            lower = np.ceil(lower) - 1
        if upper is None:
            return self.logsf(lower)
        below = self.logcdf(lower)
        from_above = below > -np.log(2)
        whole = np.where(from_above, self.logsf(lower), self.logcdf(upper))
        part = np.where(from_above, self.logsf(upper), below)
        with np.errstate(invalid="ignore"):
            gap = np.where(part == -np.inf, -np.inf, np.minimum(part - whole, 0.0))
        return whole + functions.formula("log1mexp", gap)

    def logpdf_between(self, x: Any, lower: Any = None, upper: Any = None) -> Any:
        """The log density given lower <= X <= upper, for an x within those bounds."""
        return truncation.logpdf_between(self, x, lower, upper)

    def far_logpdf_between(self, x: Any, lower: Any, upper: Any) -> Any:
        """The same where the bounds hold next to no probability; NaN if its digits are lost."""
        return truncation.difference_or_nan(self.logpdf(x), self.log_mass(lower, upper))

    def log_mass_between(self, first: Any, last: Any, lower: Any, upper: Any) -> Any:
        """log P(first <= X <= last) given lower <= X <= upper, which is no narrower."""
        return truncation.log_mass_between(self, first, last, lower, upper)

    def sample(self, rng: Any, shape: Any = None) -> Any:
        """Random draws. `shape` is that of the whole result; by default, batch and event."""
        raise self._lacks("sample")

    def sample_between(self, rng: Any, lower: Any, upper: Any, shape: Any = None) -> Any:
        """Draws from the part of a scalar distribution within two bounds; None is no bound."""
        rng = np.random.default_rng(rng)
        lower, upper = self._bounds(lower, upper)
        shape = self.value_shape(shape, lower, upper)
        draws = self.sample(rng, shape)
        for _ in range(_MOST_REJECTIONS):
            inside = (draws >= lower) & (draws <= upper)
            if np.all(inside):
                return np.asarray(draws)[()]
            draws = np.where(inside, draws, self.sample(rng, shape))
        with np.errstate(all="ignore"):
            if not np.all(np.isfinite(self.log_mass(lower, upper))):
                raise ModelError(f"{self!r} has no probability between the bounds")
            inverted = least_reaching(
                lambda x: self.log_mass_between(lower, x, lower, upper),
                -rng.standard_exponential(shape),
                lower,
                upper,
            )
        return np.where((draws >= lower) & (draws <= upper), draws, inverted.astype(draws.dtype))[
            ()
        ]

    def draw_node(self, stream: Node, shape: Shape) -> Node:
        """A random draw in the graph, for parameters that may be traced."""
        return self._concrete_draw(lambda me, rng, size: me.sample(rng, size), stream, shape)

    def draw_between_node(self, stream: Node, lower: Any, upper: Any, shape: Shape) -> Node:
        def draw(me: Distribution, rng: Any, size: Shape, *bounds: Any) -> Any:
            return me.sample_between(rng, bounds[0], bounds[1], size)

        return self._concrete_draw(draw, stream, shape, *self._bounds(lower, upper))

    def check_parameters(self) -> None:
        """Raise a ModelError if a parameter that is not traced is invalid."""
        for name, value in self.parameters.items():
            if isinstance(value, Distribution):
                value.check_parameters()
            elif not isinstance(value, Traced) and np.count_nonzero(value != value):
                raise ModelError(f"{type(self).__name__}: {name} holds NaN")

    def map_parameters(self, change: Callable[[Any, int], Any]) -> Self:
        """A copy with `change(value, its number of event axes)` for each parameter, unchecked."""
        changed = {
            name: value.map_parameters(change)
            if isinstance(value, Distribution)
            else change(value, self.event_ndims.get(name, 0))
            for name, value in self.parameters.items()
            if value is not None
        }
        result = copy.copy(self)
        vars(result).update(changed, parameters=self.parameters | changed)
        vars(result).pop("batch_shape", None)
        support = vars(self).get("support")
        if isinstance(support, Bounded) and not isinstance(support, Real):
            bounds = (support.lower, support.upper)
            result.support = type(support)(*(b if b is None else change(b, 0) for b in bounds))
        return result

    def value_shape(self, shape: Any = None, *bounds: Any) -> Shape:
        """The shape of a value: the given one, which must hold the batch, or else the least."""
        least = self.batch_shape + self.event_shape
        if bounds:
            least = np.broadcast_shapes(least, *map(shape_of, bounds))
        if shape is None:
            return least
        whole = as_shape(shape)
        if least and whole != least:
            sizes = zip(reversed(least), reversed(whole), strict=False)
            if len(whole) < len(least) or any(size not in (1, given) for size, given in sizes):
                name = type(self).__name__
                raise ModelError(f"{name}: expected a shape that ends in {least}, got {whole}")
        return whole

    def __repr__(self) -> str:
        spelt = (
            f"{name}=<array of shape {value.shape}>"
            if isinstance(value, np.ndarray) and value.size > 6
            else f"{name}={value}"
            for name, value in self.parameters.items()
        )
        return f"{type(self).__name__}({', '.join(spelt)})"

    def _broadcast(self, shapes: Mapping[str, Shape]) -> Shape:
        if len(shapes) == 1:
            (shape,) = shapes.values()
            return shape
        distinct = set(shapes.values()) - {()}
        if len(distinct) < 2:
            return distinct.pop() if distinct else ()
        try:
            return np.broadcast_shapes(*distinct)
        except ValueError:
            got = " and ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
            raise ModelError(
                f"{type(self).__name__}: expected shapes that broadcast together, got {got}"
            ) from None

    @staticmethod
    def _bounds(lower: Any, upper: Any) -> tuple[Any, Any]:
        return (
            -np.inf if lower is None else as_parameter(lower),
            np.inf if upper is None else as_parameter(upper),
        )

    def _unknown_parameters(self) -> ModelError:
        name = type(self).__name__
        return ModelError(f"{name}.sample needs known parameters; in a model, use lj.sample")

    def _concrete_draw(
        self, draw: Callable[..., Any], stream: Node, shape: Shape, *bounds: Any
    ) -> Node:
        """Call `draw(distribution, rng, shape, *bounds)` at run time, on concrete values."""
        batch = shape[: len(shape) - len(self.event_shape)]
        nodes = [g.broadcast_to(as_node(bound), batch) for bound in bounds]

        def collect(value: Any, event_ndim: int) -> Any:
            if isinstance(value, Traced):
                event = value.shape[value.ndim - event_ndim :]
                nodes.append(g.broadcast_to(value.node, batch + event))
            return value

        self.map_parameters(collect)

        def at_run_time(rng: Any, size: Shape, *arrays: Any) -> Any:
            given = iter(arrays[len(bounds) :])
            concrete = self.map_parameters(
                lambda value, _: next(given) if isinstance(value, Traced) else value
            )
            return draw(concrete, rng, size, *arrays[: len(bounds)])

        return g.random_draw(at_run_time, stream, nodes, shape)

    def _lacks(self, method: str) -> ModelError:
        return ModelError(f"{type(self).__name__} does not define {method}")
