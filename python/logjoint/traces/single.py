"""A trace of one run, made by the concrete evaluator, so the model may be any Python at all."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling import nests
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role, Site
from logjoint.modeling.symbolic import trace_model
from logjoint.traces import complaints
from logjoint.traces.choice_maps import as_choices
from logjoint.traces.masks import AbsentError, along_leading
from logjoint.traces.records import LoopRecord, Sites, tree_of
from logjoint.traces.rerun import (
    Impossible,
    Rerun,
    cells_in,
    drawn_terms,
    selected_cells,
    terms_where,
    total_score,
)
from logjoint.traces.selection import is_under, nothing_selected, selected_names
from logjoint.traces.trace import Trace
from logjoint.values import ValueTree, VarName
from logjoint.values.varname import suggestion


class SingleTrace(Trace):
    """See `Trace`."""

    particles = None

    def __init__(self, run: Rerun, retval: Any, old: "SingleTrace | None") -> None:
        self.model = run.model
        self._top: Sites = run.top
        self._loops: Sequence[LoopRecord] = run.loops
        self._retval = nests.map_leaves(_read_only, retval)
        self._score = total_score(run.visited.values())
        if old is not None and run.has_skipped:
            self._score += old.score - total_score(run.replaced.values())
            # A huge term that has gone would have taken the others' digits with it.
            if not isfinite(self._score) or abs(old.score) > 1e3 * (abs(self._score) + 1):
                self._score = total_score(self._sites())

    def _sites(self) -> Iterator[Site]:
        yield from self._top.values()
        for loop in self._loops:
            for step in loop:
                yield from step.sites.values()

    @property
    def choices(self) -> ValueTree:
        return self._choices.copy()

    @cached_property
    def _choices(self) -> ValueTree:
        return tree_of(self._sites(), self.model.spelling)

    @cached_property
    def _values(self) -> ValueTree:
        return tree_of(self._sites(), self.model.spelling, latent_only=False)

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

    def _rerun(
        self, model: Model, rng: Any, constraints: ValueTree, selection: Sequence[VarName] = ()
    ) -> Rerun:
        old = self.model, self._top, self._loops
        return Rerun(model, np.random.default_rng(rng), constraints, old, selection)

    def update(
        self, rng: Any, constraints: Any, args: Any = None
    ) -> tuple["SingleTrace", float, ValueTree]:
        model = self._model_for(args)
        run = self._rerun(model, rng, _as_tree(constraints, model))
        trace = SingleTrace(run, run.execute(), self)
        trace._refuse_unused(run)
        return trace, run.log_weight(), _discard(list(run.removed()), model)

    def _refuse_unused(self, run: Rerun) -> None:
        for name in run.usage.unused():
            near = suggestion(name, (site.address for site in self._sites()))
            raise ModelError(f"'{name}' {complaints.UNUSED}{near}")

    def regenerate(self, rng: Any, selection: Any) -> tuple["SingleTrace", float]:
        names = selected_names(selection, self.model.spelling)
        run = self._rerun(self.model, rng, ValueTree(), names)
        trace = SingleTrace(run, run.execute(), self)
        latents = [site for site in run.replaced.values() if site.role is Role.LATENT]
        self._refuse_empty(names, latents, "a latent")
        weight = run.log_weight() + sum(drawn_terms(old, gone) for old, _, gone in run.removed())
        return trace, weight if weight == weight else -inf

    def project(self, selection: Any) -> float:
        names = selected_names(selection, self.model.spelling)
        scored = [site for site in self._sites() if site.is_scored]
        self._refuse_empty(names, scored, "a scored")
        return sum((terms_where(site, selected_cells(site, names)) for site in scored), 0.0)

    def _refuse_empty(self, names: Sequence[VarName], sites: Sequence[Site], kind: str) -> None:
        """A site that this run lacks may be selected, so long as some run of the model has it."""
        for top in names:
            is_here = any(np.any(selected_cells(site, [top])) for site in sites)
            if not is_here and not _may_have(self.model, top):
                raise nothing_selected(top, (site.address for site in self._sites()), kind)

    def move(self, rng: Any, proposal: Any, args: tuple[Any, ...]) -> tuple["SingleTrace", bool]:
        forward = Rerun(proposal(self, *args), rng, ValueTree())
        forward.execute()
        proposed = tree_of(forward.visited.values(), self.model.spelling)
        run = self._rerun(self.model, rng, proposed)
        run.stops_at_zero = True
        try:
            new = SingleTrace(run, run.execute(), self)
        except Impossible:
            return self, False
        auxiliary = ValueTree(None, self.model.spelling)
        for name in run.usage.unused():
            if run.usage.has_taken(name) or new._has_variable(name):
                raise ModelError(f"'{name}' {complaints.UNUSED}")
            auxiliary.put(name, proposed[name])
        if auxiliary.size == proposed.size:
            names = (site.address for site in self._sites())
            near = suggestion(next(iter(proposed)), names) if proposed else ""
            raise ModelError(complaints.NO_LATENT + near)
        removed = list(run.removed())
        reverse = Rerun(proposal(new, *args), None, _discard(removed, self.model) | auxiliary)
        reverse.when_absent = complaints.NOT_CHANGED
        reverse.execute()
        log_ratio = run.log_weight() + _latent_score(reverse) - _latent_score(forward)
        left = reverse.usage.unused()
        for old, given, gone in removed if left else ():
            unproposed = cells_in(left, old)
            if (unproposed & given).any():
                raise ModelError(f"'{old.address}' {complaints.NOT_UNDONE}")
            log_ratio += drawn_terms(old, unproposed & gone)  # The way back draws these afresh.
        for name in auxiliary:
            if name in left:
                raise ModelError(f"'{name}' {complaints.NOT_UNDONE}")
        accepted = bool(-rng.standard_exponential() < log_ratio)
        return new if accepted else self, accepted

    def _has_variable(self, name: VarName) -> bool:
        """Whether any site has these names. Loops that they cannot be in are not searched."""
        loops = (loop for loop in self._loops if loop.step_of(name) is not None and name.index)
        blocks = (self._top, *(step.sites for loop in loops for step in loop))
        return any(address.names == name.names for sites in blocks for address in sites)


def generate(
    model: Model, rng: np.random.Generator | None, constraints: Any
) -> tuple[SingleTrace, float]:
    """A trace and the density of what was not drawn. With no `rng`, nothing may be."""
    run = Rerun(model, rng, _as_tree(constraints, model))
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


def _latent_score(run: Rerun) -> float:
    return sum(drawn_terms(s, True) for s in run.visited.values() if s.role is Role.LATENT)


def _as_tree(constraints: Any, model: Model) -> ValueTree:
    if isinstance(constraints, ValueTree) and not constraints.batch_shape:
        return constraints
    tree = ValueTree(None, model.spelling)
    for choice in as_choices(constraints, None, model.spelling):
        value = choice.value
        if choice.flag is not None:
            flags = np.broadcast_to(along_leading(choice.flag, np.ndim(value)), np.shape(value))
            value = np.ma.array(value, mask=~flags)
        tree[choice.address] = value
    return tree


def _discard(removed: Sequence[tuple[Site, Any, Any]], model: Model) -> ValueTree:
    tree = ValueTree(None, model.spelling)
    for old, given, gone in removed:
        lost = given | gone
        tree[old.address] = old.value if lost.all() else np.ma.array(old.value, mask=~lost)
    return tree


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        value = value.view(np.ndarray)
        value.flags.writeable = False
    return value
