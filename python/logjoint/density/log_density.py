"""LogDensityFunction: a model's log density and gradient over a flat vector, compiled."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logjoint.density.conversion import Converter
from logjoint.density.target import Target, link
from logjoint.errors import ModelError
from logjoint.graph.collector import collector_paused
from logjoint.graph.compile import ALL_PASSES, CompiledDensity
from logjoint.modeling.models import Model, as_model
from logjoint.modeling.symbolic import trace_model
from logjoint.values import ValueTree


class CFunction:
    """The C entry point of a density, which stays alive as long as this handle does.

    `address` is that of
    `int64_t fn(uint64_t dim, const double* x, double* grad, double* logp, void* user_data)`,
    which returns 0 on success, above 0 for a point to reject, and below 0 for a fatal error.
    """

    __slots__ = ("_compiled", "address", "user_data")

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self.address: int = compiled.address
        self.user_data: int = compiled.user_data

    def __reduce__(self) -> Any:
        raise TypeError("a C handle holds addresses in this process: pickle its density instead")


class LogDensityFunction:
    """The log density of a model's continuous latents; finite discrete ones are summed out.

    `f(x)` and `f.value_and_grad(x)` take one point `(d,)` or a batch `(n, d)`, give -inf at an
    invalid point, and are safe to call from many threads. Vector `values` set the order and which
    sites are linked; without them all are. `passes` names the optimisations to apply.
    """

    value: Callable[[Any], Any]
    value_and_grad: Callable[[Any], tuple[Any, NDArray[np.float64]]]
    # Looked up in C, so that no Python frame stands between a caller and the core.
    __call__ = property(attrgetter("value"))

    @collector_paused()
    def __init__(
        self,
        model: Model,
        values: Any = None,
        *,
        jacobian: bool = True,
        passes: frozenset[str] = ALL_PASSES,
    ) -> None:
        model = as_model(model)
        if values is not None:
            if not isinstance(values, Mapping):
                raise TypeError(f"expected vector values by address, got {type(values).__name__}")
            values = ValueTree(values, model.spelling)
        self._compile(link(trace_model(model), None, jacobian, values), passes)
        remake: Any = type(self)
        self._recipe = (partial(remake, jacobian=jacobian, passes=passes), (model, values))

    @classmethod
    def from_target(cls, target: Target, passes: frozenset[str] = ALL_PASSES) -> Self:
        """The density of a graph that has been changed or cut down. It cannot be pickled."""
        density = object.__new__(cls)
        density._compile(target, passes)
        return density

    def _compile(self, target: Target, passes: frozenset[str]) -> None:
        for site, reason in dict(target.marginal.left).items() if target.marginal else ():
            raise site.error(
                f"this discrete latent cannot be summed out: {reason}. lj.mcmc samples it with a "
                "Gibbs step; for a density of the rest, fix it or condition on it"
            )
        self.target = target
        self.model = target.graph.model
        self.dimension: int = target.order.dimension
        self.ranges: Mapping[Any, slice] = target.order
        self.compiled = CompiledDensity(target.x, target.log_density, passes)
        self.value, self.value_and_grad = self.compiled.value, self.compiled.value_and_grad
        self._converter = Converter(target)

    def constrain(self, x: Any) -> ValueTree:
        """The latents' values at a point. Leading axes of `x` lead every value."""
        return self._converter.constrain(x)

    def unconstrain(self, values: Any) -> NDArray[np.float64]:
        """The point at which the latents have these values."""
        return self._converter.unconstrain(values)

    def c_function(self) -> CFunction:
        """A handle on the density for compiled callers."""
        if error := self.compiled.missing_gradient:
            raise ModelError(error.problem, error.where)
        return CFunction(self.compiled)

    def explain(self) -> str:
        """The flat vector's layout and the compiled program, as text for a person."""
        order, lines = self.target.order, [f"{self.model}", f"dimension {self.dimension}"]
        spans: dict[tuple[str, str], list[Any]] = {}
        for site in order.sites:
            key = str(site.address.whole), order.transforms[site].kind
            spans.setdefault(key, []).append(order.coordinates(site))
        for (name, kind), pieces in spans.items():
            if (held := np.concatenate(pieces)).size:
                lines.append(f"  x[{held.min()}:{held.max() + 1}]  {name} ({kind})")
        if self.target.marginal:
            summed = dict.fromkeys(str(site.address.whole) for site in self.target.marginal.summed)
            lines.append(f"summed out: {', '.join(summed)}")
        return "\n".join([*lines, self.compiled.explain()])

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self, "_recipe"):
            raise TypeError("this density was made from a graph: pickle its model instead")
        return self._recipe

    def __repr__(self) -> str:
        return f"LogDensityFunction({self.model!r}, dimension={self.dimension})"
