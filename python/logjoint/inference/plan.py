"""Everything about a run that is worked out once and shared by its chains."""

from typing import Any

import numpy as np

from logjoint.density import LogDensityFunction
from logjoint.errors import ModelError
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import topological
from logjoint.inference import gibbs
from logjoint.inference.checkpoint import digest
from logjoint.inference.coordinates import Coordinates
from logjoint.inference.generated import Completion, split_model
from logjoint.inference.given import given_by_chain
from logjoint.inference.hierarchies import find_groups
from logjoint.inference.once import made_once
from logjoint.inference.samplers import NUTS, is_built_in
from logjoint.inference.segments import Schedule, Segment, Walker
from logjoint.inference.space import RowFunction, Space
from logjoint.inference.walkers import KernelWalker, UserWalker
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role
from logjoint.modeling.symbolic import trace_model

_CHAINS_COMPARED = 8


class Plan:
    def __init__(
        self,
        model: Model,
        sampler: Any,
        schedule: Schedule,
        chains: int,
        init: Any,
        entropy: list[int],
    ) -> None:
        self.model, self.sampler, self.schedule = model, sampler, schedule
        self.chains, self._init, self.entropy = chains, init, entropy
        self.is_built_in = is_built_in(sampler)
        self.unpacks = self.is_built_in or hasattr(sampler, "transition_params_and_stats")
        graph = trace_model(model)
        if not any(site.role in (Role.LATENT, Role.DETERMINISTIC) for site in graph.sites):
            raise ModelError(
                f"{model.name} has nothing to sample: every site is observed or fixed. A parameter "
                "is an lj.sample without obs="
            )
        sites, _ = split_model(graph)
        groups = gibbs.named_groups(sampler, graph)
        discrete = [site for site in sites if site.role is Role.LATENT and site.is_discrete]
        unsummed = gibbs.sites_under([name for names, _ in groups for name in names], discrete)
        reparametrises = isinstance(sampler, NUTS) and sampler.reparametrise
        hierarchies = find_groups(sites) if reparametrises else []
        self.space = space = Space(graph, sites, hierarchies, unsummed)
        self.given = given_by_chain(init, chains, space)
        self._turns = gibbs.assign(sampler, groups, space) if self.is_built_in else []
        if not self.is_built_in:
            self._prepare_user_sampler()
        self.coordinates = Coordinates(space, self._turns, reparametrises)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (
            self.model,
            self.sampler,
            self.schedule,
            self.chains,
            self._init,
            self.entropy,
        )

    def _prepare_user_sampler(self) -> None:
        name = type(self.sampler).__name__
        for site in self.space.discrete:
            raise site.error(
                f"this discrete latent cannot be summed out, so {name} has no density to sample. "
                "Use the default sampler or Gibbs, or fix it"
            )
        if self._init is not None and not hasattr(self.sampler, "initial_state"):
            raise TypeError(
                f"init: {name} needs initial_state(rng, density, x) to be given a start"
            )
        self.density = LogDensityFunction.from_target(self.space.target)

    def walker(self, chain: int) -> Walker:
        return KernelWalker(self, chain) if self.is_built_in else UserWalker(self, chain)

    @property
    def max_depth(self) -> int | None:
        return max((k.max_depth for k, _ in self._turns if isinstance(k, NUTS)), default=None)

    @made_once
    def calls_python(self) -> bool:
        """Then threads would only wait for each other, and the code may not expect them."""
        nodes = topological(site.log_density for site in self.space.sites)
        return not self.is_built_in or any(node.op == "callback" for node in nodes)

    @made_once
    def lp_part(self) -> Any:
        """The part of `lp` that is not in the statistic `log_density`."""
        if self.is_built_in:
            return -self.space.log_jacobian
        return self.space.log_density - self.space.log_jacobian

    def completion(self, keep: Any) -> Completion:
        space, marginal = self.space, self.space.target.marginal
        draws = marginal.posterior_draws() if marginal else {}
        summed = dict(zip(draws, space.resolve(list(draws.values())), strict=True))
        return Completion(space.graph, space.x, space.values, summed, keep, self.lp_part)

    def identity(self) -> dict[str, str]:
        """What a checkpoint must share with this run."""
        sites = self.space.graph.sites
        parts: list[Any] = [(str(s.address), str(s.role), s.value, s.log_density) for s in sites]
        if self.calls_python:
            parts.append(self._probe())
        kind = type(self.sampler)
        identity = {
            "model or data": digest(parts),
            "sampler": kind.__name__ if " at 0x" in repr(self.sampler) else repr(self.sampler),
            "number of chains": str(self.chains),
            "warmup": str(self.schedule.warmup),
            "number of draws": str(self.schedule.draws),
            "thin": str(self.schedule.thin),
            "init": digest([[(str(s.address), v) for s, v in g.items()] for g in self.given]),
        }
        return identity if self.is_built_in else identity | {"sampler class": kind.__qualname__}

    def reproduces(self, segments: list[Segment]) -> bool:
        """Whether this model gives the log densities that were recorded with some of the draws."""
        pairs = [
            (segment.draws[row], segment.stats["log_density"][row])
            for segment in segments[:_CHAINS_COMPARED]
            if isinstance(segment.stats, dict) and len(segment.draws)
            for row in (0, -1)
        ]
        if not pairs or any(draw.size != self.space.dimension for draw, _ in pairs):
            return False
        draws, recorded = map(np.array, zip(*pairs, strict=True))
        (found,) = RowFunction([self.space.x], [self.space.log_density])(draws)
        return np.allclose(found, recorded, rtol=1e-11, atol=1e-10)

    def _probe(self) -> str:
        """What a black box does cannot be read from the graph, so it is tried at one point."""
        point = 0.1 + 0.3 * np.cos(np.arange(self.space.dimension)) ** 2
        try:
            return f"{evaluate([self.space.log_density], {self.space.x: point})[0]:.9g}"
        except Exception as error:
            return type(error).__name__
