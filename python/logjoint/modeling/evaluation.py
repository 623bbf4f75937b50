"""Concrete runs: `evaluate`, and the log densities at given values."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing import explained
from logjoint.modeling import nests
from logjoint.modeling.accumulators import (
    Accumulator,
    LogLikelihoodAccumulator,
    LogPriorAccumulator,
    VarInfo,
)
from logjoint.modeling.checks import check_parameters, check_value
from logjoint.modeling.contexts import InitContext, InitFromParams, LinkSome
from logjoint.modeling.language import scan
from logjoint.modeling.models import Model, ModelFunction, as_model
from logjoint.modeling.run import Run, Step
from logjoint.modeling.site import DRAWN, FIXED, LATENT, OBSERVED, DataError, Site
from logjoint.modeling.symbolic import trace_model
from logjoint.values import ValueTree, VarName
from logjoint.values.varname import suggestion


class ConcreteRun(Run):
    """A run on numbers."""

    def execute(self) -> Any:
        try:
            result = super().execute()
        except Exception as error:
            if (clearer := explained(error)) is error:
                raise
            raise clearer from error
        self.check_conditioning()
        return result

    def scan(self, step: Step, init: Any, xs: Any, length: int, name: VarName | None) -> Any:
        if not length:  # No step runs, so only tracing one shows the form of its outputs.
            with suppress(ModelError):
                loop = ModelFunction(lambda: scan(step, init, xs, length=0))
                if isinstance(traced := trace_model(loop()).retval, tuple):
                    return init, nests.map_leaves(lambda y: np.zeros(y.shape), traced[1])
        return super().scan(step, init, xs, length, name)

    def check_conditioning(self) -> None:
        """Each conditioned address must be a site, if only on a branch that this run left out."""
        try:
            for conditioning in self.conditionings.values():
                conditioning.check_all_used()
        except ModelError:
            if not self._traces():
                raise

    def check_impossible(self, site: Site) -> None:
        """Raise if the site's density is zero through a fault in the data, not the parameters.

        Numbers do not say where they came from, so the symbolic run decides.
        """
        if self._traces():
            return
        if site.role is OBSERVED and np.isnan(site.value).any():
            check_value(site, site.value)

    def _traces(self) -> bool:
        cache = self.model.cache
        if "traces" not in cache:
            try:
                trace_model(self.model, dynamic=True)
                cache["traces"] = True
            except DataError:
                raise
            except Exception:  # Plenty of code runs on numbers that cannot be traced.
                cache["traces"] = False
        return cache["traces"]


class _ContextRun(ConcreteRun):
    def __init__(self, model: Model, context: InitContext, info: VarInfo) -> None:
        super().__init__(model)
        self.context = context
        self.accumulators = list(info.accumulators.values())
        self.latents: dict[tuple[str, ...], Site] = {}

    def visit(self, site: Site) -> None:
        role = site.role
        if role is LATENT:
            context = self.context
            site.value = context.init.value(context.rng, site)
            site.is_linked = context.link.links(site.address) and not site.distribution.is_discrete
            self.latents[site.address.names] = site
        elif role is FIXED:
            check_parameters(site)
            check_value(site, site.value)
        for accumulator in self.accumulators:
            accumulator.value = accumulator.accumulate(accumulator.value, site)
        if (role is OBSERVED or site.terms is not None) and site.score == -inf:
            self.check_impossible(site)

    def check_spelling(self) -> None:
        """A misspelt name must not quietly leave a site to the fallback, or unlinked."""
        init, link, spelling = self.context.init, self.context.link, self.model.spelling
        if isinstance(link, LinkSome):
            stems = {names[:depth] for names in self.latents for depth in range(len(names) + 1)}
            for top in (VarName.of(address, spelling) for address in link.addresses):
                if top.names not in stems:
                    near = suggestion(top, (site.address for site in self.latents.values()))
                    raise ModelError(f"'{top}' is to be linked, but is not a latent site{near}")
        if isinstance(init, InitFromParams) and init.fallback is not None:
            drawn = [site.address for site in self.latents.values() if site.origin is DRAWN]
            for name, _ in init.tree(spelling).variables():
                if not self.claims.has_variable(name) and (near := suggestion(name, drawn, 0.75)):
                    raise ModelError(f"a value is given for '{name}', which is not a site{near}")


def evaluate(
    model: Model, context: InitContext | None = None, info: VarInfo | None = None
) -> tuple[Any, VarInfo]:
    """Run a model once. Returns its result, and a new VarInfo with the accumulators' results."""
    model, context = as_model(model), InitContext() if context is None else context
    if not isinstance(context, InitContext) or not isinstance(info, VarInfo | None):
        raise TypeError("expected evaluate(model, InitContext(...), VarInfo(...))")
    info = (VarInfo() if info is None else info).started()
    for accumulator in info.accumulators.values():
        if isinstance(accumulator.value, ValueTree):
            accumulator.value.spelling = model.spelling
    run = _ContextRun(model, context, info)
    retval = run.execute()
    run.check_spelling()
    return retval, info


def _total(model: Model, values: Any, *accumulators: Callable[[], Accumulator]) -> float:
    context = InitContext(0, InitFromParams(values))
    info = evaluate(model, context, VarInfo(*(make() for make in accumulators)))[1]
    total = sum(accumulator.value for accumulator in info.accumulators.values())
    return total if total == total else -inf


def log_prior(model: Model, values: Any) -> float:
    """The log density of the latents at these values, with all constants and no Jacobian."""
    return _total(model, values, LogPriorAccumulator)


def log_likelihood(model: Model, values: Any) -> float:
    """The log density of the observations, and the factors, at these values of the latents."""
    return _total(model, values, LogLikelihoodAccumulator)


def log_joint(model: Model, values: Any) -> float:
    """The log prior plus the log likelihood."""
    return _total(model, values, LogPriorAccumulator, LogLikelihoodAccumulator)
