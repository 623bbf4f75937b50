"""The outputs of a concrete run: accumulators fold its sites, and a VarInfo holds accumulators."""

import copy
from typing import Any

import numpy as np

from logjoint.modeling.site import DETERMINISTIC, LATENT, Site
from logjoint.values import (
    ArrayLikeBlock,
    DynamicLink,
    NoTransform,
    TransformedValue,
    ValueTree,
    indices,
)

_LINKED, _UNLINKED = DynamicLink(), NoTransform()


class Accumulator:
    """Folds the sites of a run into one value, which `info.<name>` gives afterwards."""

    name: str
    value: Any = None

    def initial(self) -> Any:
        """The value before the first site."""
        raise TypeError(f"{type(self).__name__} must define initial()")

    def accumulate(self, value: Any, site: Site) -> Any:
        """The value after one more site. It may be the same object, changed."""
        raise TypeError(f"{type(self).__name__} must define accumulate(value, site)")


class _Sum(Accumulator):
    def initial(self) -> float:
        return 0.0


class _Tree(Accumulator):
    def initial(self) -> ValueTree:
        return ValueTree()


class LogPriorAccumulator(_Sum):
    """The log density of the latents, and the factors that are marked as prior."""

    name = "log_prior"

    def accumulate(self, value: float, site: Site) -> float:
        return value + site.score if site.is_prior else value


class LogLikelihoodAccumulator(_Sum):
    """The log density of the observations, and the other factors."""

    name = "log_likelihood"

    def accumulate(self, value: float, site: Site) -> float:
        return value + site.score if site.is_scored and not site.is_prior else value


class LogJacobianAccumulator(_Sum):
    """log |dx/du| of the linked sites: what the linked density adds to the log joint."""

    name = "log_jacobian"

    def accumulate(self, value: float, site: Site) -> float:
        if not site.is_linked:
            return value
        transform = site.distribution.support.transform
        return value + float(transform.forward(site.linked(), site.shape)[1])


class RawValueAccumulator(_Tree):
    """Latents as the model sees them. An indexed site is split into its elements."""

    name = "raw_values"

    def __init__(self, include_deterministic: bool = False) -> None:
        self.include_deterministic = include_deterministic

    def accumulate(self, value: ValueTree, site: Site) -> ValueTree:
        if site.role is LATENT or (self.include_deterministic and site.role is DETERMINISTIC):
            value.put(site.address, site.value)
        return value


class VectorValueAccumulator(_Tree):
    """One TransformedValue for each latent site, linked if the context says so."""

    name = "vector_values"

    def accumulate(self, value: ValueTree, site: Site) -> ValueTree:
        if site.role is LATENT:
            whole, transform = (
                (site.linked(), _LINKED) if site.is_linked else (site.value, _UNLINKED)
            )
            for address, position in site.units():
                value.put(
                    address, TransformedValue(whole[position] if position else whole, transform)
                )
        return value


class PointwiseAccumulator(_Tree):
    """The log density of each observation and likelihood factor, and of each latent if asked."""

    name = "pointwise"

    def __init__(self, include_prior: bool = False) -> None:
        self.include_prior = include_prior

    def accumulate(self, value: ValueTree, site: Site) -> ValueTree:
        if site.is_scored and (self.include_prior or not site.is_prior):
            terms = site.log_density
            is_joint = np.ndim(terms) < len(indices.selection_shape(site.address.index))
            value.put(site.address, ArrayLikeBlock(terms) if is_joint else terms)
        return value


class VarInfo:
    """Accumulators, and nothing else. With none given: the log prior, likelihood and Jacobian."""

    __slots__ = ("accumulators",)

    def __init__(self, *accumulators: Accumulator) -> None:
        chosen = accumulators or (
            LogPriorAccumulator(),
            LogLikelihoodAccumulator(),
            LogJacobianAccumulator(),
        )
        self.accumulators: dict[str, Accumulator] = {}
        for accumulator in chosen:
            name = getattr(accumulator, "name", None)
            if not isinstance(accumulator, Accumulator) or not isinstance(name, str):
                raise TypeError(f"expected an Accumulator with a name, got {accumulator!r}")
            if self.accumulators.setdefault(name, accumulator) is not accumulator:
                raise ValueError(f"two accumulators are named {name!r}")

    def started(self) -> "VarInfo":
        """A copy whose accumulators are at their initial values."""
        fresh = [copy.copy(accumulator) for accumulator in self.accumulators.values()]
        for accumulator in fresh:
            accumulator.value = accumulator.initial()
        return VarInfo(*fresh)

    @property
    def log_joint(self) -> float:
        """The log prior plus the log likelihood."""
        return self.log_prior + self.log_likelihood

    def __getattr__(self, name: str) -> Any:
        if name != "accumulators" and name in self.accumulators:
            return self.accumulators[name].value
        held = "" if name == "accumulators" else ", ".join(self.accumulators)
        raise AttributeError(f"this VarInfo has no accumulator for {name!r}, only for {held}")

    def __repr__(self) -> str:
        lines = (f"{name}: {each.value!r}" for name, each in self.accumulators.items())
        return "\n  ".join(["VarInfo", *(line.replace("\n", "\n  ") for line in lines)])
