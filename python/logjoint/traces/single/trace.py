"""The operations on a single trace."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling import nests
from logjoint.modeling.models import Model
from logjoint.modeling.site import LATENT, Site
from logjoint.modeling.symbolic import trace_model
from logjoint.traces import complaints
from logjoint.traces.masks import AbsentError
from logjoint.traces.selection import is_under, nothing_selected, selected_names
from logjoint.traces.single import metropolis
from logjoint.traces.single.cells import (
    drawn_terms,
    has_any,
    selected_cells,
    terms_where,
    total_score,
)
from logjoint.traces.single.constraints import Constraints
from logjoint.traces.single.records import LoopRecord, Sites, touched_steps, tree_of
from logjoint.traces.single.rerun import Rerun
from logjoint.traces.trace import Trace
from logjoint.values import ValueTree, VarName
from logjoint.values.nearby import Nearby, nearby
from logjoint.values.varname import suggestion


class SingleTrace(Trace):
    """See `Trace`."""

    particles = None

    def __init__(self, run: Rerun, retval: Any, old: "SingleTrace | None") -> None:
        self.model = run.model
        self._top: Sites = run.top
        self._loops: Sequence[LoopRecord] = run.loops
        self._retval = nests.map_leaves(_read_only, retval)
        self._score = run.score
        if old is not None and run.has_skipped:
            self._score += old.score - total_score(run.replaced.values())
            # A huge term that has gone would have taken the others' digits with it.
            if not isfinite(self._score) or abs(old.score) > 1e3 * (abs(self._score) + 1):
                self._score = total_score(self.sites())

    def sites(self) -> Iterator[Site]:
        """Those outside loops, and then each loop's."""
        yield from self._top.values()
        for loop in self._loops:
            for step in loop:
                yield from step.sites.values()

    @property
    def choices(self) -> ValueTree:
        return self._choices.copy()

    @cached_property
    def _choices(self) -> ValueTree:
        return tree_of(self.sites(), self.model.spelling)

    @cached_property
    def _values(self) -> ValueTree:
        return tree_of(self.sites(), self.model.spelling, latent_only=False)

    @property
    def score(self) -> float:
        return self._score

    @property
    def retval(self) -> Any:
        return self._retval

    def __getitem__(self, address: Any) -> Any:
        name = VarName.of(address, self.model.spelling)
        site = self._top.get(name)
        for loop in self._loops if site is None else ():
            t = loop.step_of(name)
            if type(t) is int and 0 <= t < loop.length and name in loop[t].sites:
                site = loop[t].sites[name]
            elif t == -1 and name.index == loop.name.index:
                column = loop.column(name.names)
                if column is not None and all(other.names != name.names for other in self._top):
                    return column
        try:
            return _read_only(self._values[name] if site is None else site.value)
        except KeyError as error:
            raise AbsentError(error.args[0]) from None

    def __contains__(self, address: Any) -> bool:
        return address in self._values

    def rerun(
        self, model: Model, rng: Any, constraints: Constraints, selection: Sequence[VarName] = ()
    ) -> Rerun:
        """A run, yet to be executed, that keeps whatever is neither constrained nor selected."""
        old = self.model, self._top, self._loops
        return Rerun(model, np.random.default_rng(rng), constraints, old, selection)

    def after(self, run: Rerun) -> "SingleTrace":
        """The trace that such a run gives."""
        return SingleTrace(run, run.execute(), self)

    def update(
        self, rng: Any, constraints: Any, args: Any = None
    ) -> tuple["SingleTrace", float, ValueTree]:
        model = self._model_for(args)
        run = self.rerun(model, rng, Constraints.of(constraints, model.spelling))
        trace = self.after(run)
        trace._refuse_unused(run)
        return trace, run.log_weight(), ValueTree(run.discard(), model.spelling)

    def _refuse_unused(self, run: Rerun) -> None:
        for name, _ in run.constraints.unused():
            near = suggestion(name, (site.address for site in self.sites()))
            raise ModelError(f"'{name}' {complaints.UNUSED}{near}")

    def regenerate(self, rng: Any, selection: Any) -> tuple["SingleTrace", float]:
        names = selected_names(selection, self.model.spelling)
        run = self.rerun(self.model, rng, Constraints([], self.model.spelling), names)
        trace = self.after(run)
        latents = [site for site in run.replaced.values() if site.role is LATENT]
        self._refuse_empty(names, latents, "a latent")
        weight = run.log_weight() + sum(drawn_terms(old, gone) for old, _, gone in run.removed())
        return trace, weight if weight == weight else -inf

    def project(self, selection: Any) -> float:
        names = selected_names(selection, self.model.spelling)
        steps = (loop[t].sites for loop in self._loops for t in touched_steps(loop, names))
        scored = [s for sites in (self._top, *steps) for s in sites.values() if s.is_scored]
        self._refuse_empty(names, scored, "a scored")
        near = nearby(names).near
        return sum((terms_where(s, selected_cells(s, near(s.address))) for s in scored), 0.0)

    def _refuse_empty(self, names: Sequence[VarName], sites: Sequence[Site], kind: str) -> None:
        """A site that this run lacks may be selected, so long as some run of the model has it."""
        near = Nearby([(site.address, site) for site in sites]).near
        for top in names:
            is_here = any(has_any(selected_cells(site, [top])) for site in near(top))
            if not is_here and not _may_have(self.model, top):
                raise nothing_selected(top, (site.address for site in self.sites()), kind)

    def move(self, rng: Any, proposal: Any, args: tuple[Any, ...]) -> tuple["SingleTrace", bool]:
        return metropolis.move(self, rng, proposal, args)

    def has_variable(self, name: VarName) -> bool:
        """Whether any site has these names. Loops that they cannot be in are not searched."""
        loops = (
            loop
            for loop in self._loops
            if loop.step_of(name.whole) is not None and (name.index or loop.name.names)
        )
        blocks = (self._top, *(step.sites for loop in loops for step in loop))
        return any(address.names == name.names for sites in blocks for address in sites)


def generate(
    model: Model, rng: np.random.Generator | None, constraints: Any
) -> tuple[SingleTrace, float]:
    """A trace and the density of what was not drawn. With no `rng`, nothing may be."""
    run = Rerun(model, rng, Constraints.of(constraints, model.spelling))
    trace = SingleTrace(run, run.execute(), None)
    trace._refuse_unused(run)
    return trace, run.log_weight()


def _may_have(model: Model, top: VarName) -> bool:
    if "optional sites" not in model.cache:
        try:
            sites = trace_model(model, dynamic=True).sites
            model.cache["optional sites"] = [s.address for s in sites if s.active or s.indices]
        except Exception:  # With no graph, any site may exist on another run.
            model.cache["optional sites"] = None
    optional = model.cache["optional sites"]
    return optional is None or any(is_under(address, top) for address in optional)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        value = value.view(np.ndarray)
        value.flags.writeable = False
    return value
