"""The samplers that `mcmc` takes. These are settings only: the kernels are in the C++ core."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

_METRICS = ("auto", "diagonal", "low_rank", "dense")
_DEEPEST_TREE = 20


@dataclass(frozen=True)
class NUTS:
    """The No-U-Turn sampler.

    `metric` is "diagonal", "low_rank", "dense", or "auto" to choose among them during warm-up.
    With `reparametrise`, centred hierarchies are sampled in coordinates that have no funnel.
    """

    target_accept: float = 0.8
    max_depth: int = 10
    metric: str = "auto"
    reparametrise: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.target_accept, Real) and 0 < self.target_accept < 1):
            raise ValueError(
                f"target_accept: expected a number between 0 and 1, got {self.target_accept!r}"
            )
        whole_number("max_depth", self.max_depth, 1, _DEEPEST_TREE)
        if self.metric not in _METRICS:
            raise ValueError(f"metric: expected one of {_METRICS}, got {self.metric!r}")


@dataclass(frozen=True)
class RandomWalkMH:
    """Metropolis with normal steps in linked space.

    Their covariance is learnt in warm-up, unless `scale` fixes their standard deviation.
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            _positive("scale", self.scale)


@dataclass(frozen=True)
class IndependentMH:
    """Metropolis-Hastings with proposals that do not depend on the current point.

    They come from a Student-t that warm-up fits to the posterior, and one time in five from a
    Student-t as wide as the prior.
    """


@dataclass(frozen=True)
class Slice:
    """Slice sampling of one element at a time. Warm-up adapts the first `width`.

    A discrete element with few possible values is drawn exactly from its conditional instead.
    """

    width: float = 1.0

    def __post_init__(self) -> None:
        _positive("width", self.width)


Kernel = NUTS | RandomWalkMH | IndependentMH | Slice


class Gibbs:
    """Samplers that take turns, each moving its own group of addresses given all the rest.

    A key is one address, or a tuple of several. Latents that no key names get the default.
    """

    def __init__(self, groups: Mapping[Any, Kernel]) -> None:
        if not isinstance(groups, Mapping) or not groups:
            raise TypeError(f"Gibbs: expected a dict from addresses to samplers, got {groups!r}")
        for addresses, sampler in groups.items():
            if not isinstance(sampler, Kernel):
                raise TypeError(
                    f"Gibbs: expected NUTS(), RandomWalkMH(), IndependentMH() or Slice() "
                    f"for {addresses!r}, got {sampler!r}"
                )
        self.groups = dict(groups)

    def __repr__(self) -> str:
        return f"Gibbs({self.groups!r})"


def is_built_in(sampler: Any) -> bool:
    return isinstance(sampler, Kernel | Gibbs)


def checked_sampler(sampler: Any) -> Any:
    if sampler is None:
        return NUTS()
    if isinstance(sampler, type):
        raise TypeError(f"sampler: expected an instance, as in {sampler.__name__}(), got the class")
    if not is_built_in(sampler) and not callable(getattr(sampler, "step", None)):
        if hasattr(sampler, "keys"):
            raise TypeError(
                f"the second argument of mcmc is the sampler, got a {type(sampler).__name__}. Data "
                "goes to the model function, as in lj.mcmc(model(**data)); starting values in init="
            )
        raise TypeError(
            "sampler: expected one of logjoint's, such as NUTS(), or an object with "
            f"step(rng, density, state), got {sampler!r}"
        )
    return sampler


def whole_number(name: str, value: Any, least: int, most: int = 2**50) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name}: expected a whole number, got {value!r}")
    if not least <= int(value) <= most:
        bound = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ValueError(f"{name}: expected {bound}, got {value}")
    return int(value)


def _positive(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < float("inf")):
        raise ValueError(f"{name}: expected a positive number, got {value!r}")
