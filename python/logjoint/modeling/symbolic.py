"""The evaluator on symbolic values: a model becomes a graph, with a placeholder for each latent."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logjoint.distributions.family import Family
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.collector import collector_paused
from logjoint.graph.node import Node
from logjoint.graph.tracing import Path, explore, symbol
from logjoint.modeling import stacking
from logjoint.modeling.branching import merge_results, merge_sites
from logjoint.modeling.graph_checks import check_coords, check_graph
from logjoint.modeling.models import Model, as_model
from logjoint.modeling.operands import as_operand
from logjoint.modeling.parts import Part
from logjoint.modeling.randomness import without_own_draws
from logjoint.modeling.site import Role, Site
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.modeling.symbolic_loops import SymbolicRun
from logjoint.modeling.variables import Variable, assemble_variables
from logjoint.values import VarName
from logjoint.values.indices import Shape, is_single

_NUMBERS = (float, int, np.number, np.bool_)


@dataclass(eq=False, repr=False)
class ModelGraph:
    """A model's sites in the order in which they ran.

    The numeric leaves of `retval` are concrete or traced. It is a ModelError, to be raised by
    whoever needs it, if branches return values of different forms.
    """

    model: Model
    sites: list[SiteGraph]
    retval: Any
    coords: dict[str, Any]
    freed: Sequence[VarName] = ()  # Observed cells that `free` has made latent.

    @property
    def latents(self) -> list[SiteGraph]:
        """The latent sites, discrete ones included."""
        return [site for site in self.sites if site.role is Role.LATENT]

    def log_joint(self) -> Node:
        """The sum of all scored sites."""
        return total([site.log_density for site in self.sites if site.is_scored])

    def variables(self, sites: Iterable[SiteGraph] | None = None) -> list[Variable]:
        """These sites, or the latent ones, gathered into whole arrays by name, in tree order."""
        return assemble_variables(self.latents if sites is None else sites)


@collector_paused()
def trace_model(
    model: Model,
    *,
    free: Callable[[VarName], bool] | None = None,
    dynamic: bool = False,
    until: tuple[int, int] | None = None,
) -> ModelGraph:
    """Run a model on symbolic values, checking its data on the way.

    An observed site that `free` picks has a placeholder for its value, as a latent has, so that
    it can be drawn afresh. Addresses that depend on sampled values are an error unless `dynamic`.
    With `until=(n, length)`, the run ends after that many steps of its n-th outermost loop.
    """
    is_plain = free is None and not dynamic and until is None
    if is_plain and (graph := as_model(model).take_graph()):
        return graph

    def trace() -> tuple[SymbolicRun, list[Path]]:
        run, scout = SymbolicRun(model, free, dynamic, until), _Scout(model, None, dynamic, until)
        return run, explore(*(partial(x.recorded, x.scope, None, x.execute) for x in (run, scout)))

    run, paths = without_own_draws(as_model(model), trace, lambda traced: _nodes_of(traced[1]))
    check_coords(run.coords, run.dim_lengths)
    sites = merge_sites(paths, run.failure_address)
    if run.loop_count:
        stacking.spell_out_shared(sites)
    for conditioning in run.conditionings.values() if until is None else ():
        conditioning.check_all_used()
    try:
        retval = merge_results(paths)
    except ModelError as error:
        retval = error
    check_graph(model, sites, dynamic)
    return ModelGraph(model, sites, retval, run.coords, run.freed)


def _nodes_of(paths: list[Path]) -> list[Node]:
    sites = [visit.site for path in paths if path.error is None for visit in path.result[0]]
    return [node for site in sites for node in (site.value, site.log_density)]


class _Scout(SymbolicRun):
    """Takes a model's branches. Outside scans, it neither checks sites nor records them."""

    def sample(
        self, address: Any, distribution: Any, obs: Any, shape: Any, dims: Any, line: str | None
    ) -> Any:
        if self.loop is None and not self.scope.conditionings:
            if isinstance(obs, _NUMBERS):
                return as_operand(obs)
            is_one = obs is shape is dims is None and isinstance(distribution, Family)
            if is_one and not distribution.batch_shape and is_single(self.qualify(address).index):
                return _unknown(distribution, ())
        return super().sample(address, distribution, obs, shape, dims, line)

    def visit(self, site: Site) -> None:
        if self.loop is not None:
            super().visit(site)
        elif site.value is None:
            site.value = _unknown(site.distribution, site.shape)

    def visit_part(self, whole: Site, part: Part) -> None:
        self.visit(part.site)


def _unknown(distribution: Any, shape: Shape) -> Any:
    return symbol(g.placeholder(shape), int if distribution.is_discrete else float)
