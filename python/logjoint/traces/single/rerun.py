"""A concrete run that takes each latent from constraints, from an old trace, or from its prior."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling import nests
from logjoint.modeling.contexts import InitFromPrior, as_site_value, checked_numbers
from logjoint.modeling.evaluation import ConcreteRun
from logjoint.modeling.models import Model
from logjoint.modeling.run import Step, stack_steps
from logjoint.modeling.site import LATENT, Origin, Site
from logjoint.traces import complaints
from logjoint.traces.single.cells import (
    ALL,
    NONE,
    cells_in,
    has_all,
    has_any,
    selected_cells,
    terms_where,
    total_score,
    totals_where,
)
from logjoint.traces.single.constraints import Constraints
from logjoint.traces.single.records import LoopRecord, Sites, StepRecord, touched_steps, tree_of
from logjoint.values import ValueTree, VarName, indices
from logjoint.values.nearby import nearby

_PRIOR = InitFromPrior()
_KEPT = Origin.KEPT


class Impossible(BaseException):
    """Ends a run whose result is known to have density zero. The model's code cannot catch it."""


class Rerun(ConcreteRun):
    """After `execute`, `visited` has the sites that ran and `replaced` the old ones they stand for.

    With no `rng`, a latent that has no value is an error, in the words of `when_absent`.
    """

    when_absent = complaints.ABSENT
    stops_at_zero = False

    def __init__(
        self,
        model: Model,
        rng: np.random.Generator | None,
        constraints: Constraints,
        old: tuple[Model, Sites, Sequence[LoopRecord]] | None = None,
        selection: Sequence[VarName] = (),
    ) -> None:
        super().__init__(model)
        self.rng, self.constraints, self.selection = rng, constraints, selection
        self._has_constraints = not constraints.is_empty
        self._near = nearby(selection).near if selection else None
        self.old_loops: Sequence[LoopRecord]
        old_model, self.old_top, self.old_loops = old or (None, {}, ())
        self.top: Sites = {}
        self.loops: list[LoopRecord] = []
        self.visited: list[Site] = []
        self.replaced: Sites = dict(self.old_top)
        self.fresh: dict[Site, Any] = {}  # Which cells of a site were drawn.
        self.score = 0.0  # Of the visited sites.
        self._sites = self.top
        self._is_unchanged = old_model is model  # Whether all that ran so far is as it was.
        self.has_skipped = False
        self._opened = 0  # How many of the old loops `replaced` has been given steps of.

    def execute(self) -> Any:
        retval = super().execute()
        self._open_remaining_loops()
        return retval

    def check_conditioning(self) -> None:
        if not self.has_skipped:
            super().check_conditioning()

    def _open_remaining_loops(self) -> None:
        for loop in self.old_loops[self._opened :]:
            for step in loop:
                self.replaced.update(step.sites)
        self._opened = len(self.old_loops)
        vars(self).pop("_old_values", None)

    def visit(self, site: Site) -> None:
        if site.role is LATENT:
            site.value = self._latent(site)
            if site.shape:
                site.value.flags.writeable = False
            if site.origin is not _KEPT and self._sites is self.top:
                self._is_unchanged = False
        elif self._has_constraints and self.constraints.touch(site):
            raise ModelError(f"'{site.address}' {complaints.OBSERVED}", site.line)
        self._sites[site.address] = site
        self.visited.append(site)
        if site.is_scored:
            self.score += (score := site.score)
            if score == -inf:
                self.check_impossible(site)
                if self.stops_at_zero:
                    raise Impossible

    def _latent(self, site: Site) -> Any:
        given = self.constraints.take(site) if self._has_constraints else None
        if given is not None and given[1] is None:
            return as_site_value(site, checked_numbers(site, given[0]))
        value, known = self._kept(site) if self.replaced or self.old_loops else (0.0, NONE)
        if given is not None:
            value, known = np.where(given[1], given[0], value), known | given[1]
        elif known is ALL:
            site.origin = _KEPT
        if known is not NONE and has_all(known):
            return as_site_value(site, value)
        if known is not NONE and (ndim := len(site.distribution.event_shape)):
            events = tuple(range(-ndim, 0))
            if given is not None and (given[1].any(axis=events) > known.all(axis=events)).any():
                raise ModelError(f"'{site.address}' {complaints.IN_PART}", site.line)
            known = np.broadcast_to(known.all(axis=events, keepdims=True), site.shape)
        if self.rng is None:
            cell = tuple(np.argwhere(~known)[0].tolist()) if np.ndim(known) else ()
            raise ModelError(f"'{site.address.at(cell)}' {self.when_absent}", site.line)
        drawn = _PRIOR.value(self.rng, site)
        self.fresh[site] = ALL if known is NONE else ~known
        return drawn if known is NONE else as_site_value(site, np.where(known, value, drawn))

    def _kept(self, site: Site) -> tuple[Any, Any]:
        """The old value, and the cells where it holds."""
        old = self.replaced.get(site.address)
        if old is None and not self._is_unchanged and self._opened < len(self.old_loops):
            self._open_remaining_loops()
            old = self.replaced.get(site.address)
        if old is not None and old.role is LATENT and old.shape == site.shape:
            value, known = old.value, ALL
        else:
            value, known = self._from_other_sites(site)
        chosen = selected_cells(site, self._near(site.address)) if self._near else NONE
        return value, known & ~chosen if has_any(chosen) else known

    def _from_other_sites(self, site: Site) -> tuple[Any, Any]:
        """The same from old sites of other shapes or addresses that had some of its cells."""
        found = self._old_values.cover(site.address, site.shape) if self.replaced else None
        if found is None or np.ndim(found[0]) != len(site.shape):
            return 0.0, NONE
        if np.shape(found[0]) != site.shape:
            spanned = site.address.with_index(indices.spanning(site.address.index, site.shape))
            is_other_event = (
                np.shape(found[0])[-1] != site.shape[-1] and site.distribution.event_shape
            )
            found = None if is_other_event else self._old_values.cover(spanned, site.shape)
        return (0.0, NONE) if found is None else (found[0], ALL if found[1] is None else found[1])

    @cached_property
    def _old_values(self) -> ValueTree:
        return tree_of(self.replaced.values(), self.model.spelling)

    def scan(self, step: Step, init: Any, xs: Any, length: int, name: VarName | None) -> Any:
        if self._sites is not self.top:
            return super().scan(step, init, xs, length, name)
        number = len(self.loops)
        if self._is_unchanged and number == self._opened < len(self.old_loops):
            self._opened += 1
            loop = self._edit(self.old_loops[number], step, init, xs, name)
        else:
            self._is_unchanged = False
            self._open_remaining_loops()
            steps, carry = [], init
            for t in range(length):
                steps.append(self._record(step, carry, xs, t, name))
                carry = steps[-1].carry
            loop = LoopRecord.of(name or VarName(), steps, stack_steps([each.y for each in steps]))
        self.loops.append(loop)
        return _copied(loop[length - 1].carry if length else init), _copied(loop.ys)

    def _record(self, step: Step, carry: Any, xs: Any, t: int, name: VarName | None) -> StepRecord:
        self._sites = {}
        try:
            carry, y = self.run_step(step, carry, xs, t, name)
            return StepRecord(self._sites, _copied(carry), _copied(y))
        finally:
            self._sites = self.top

    def _edit(
        self, old: LoopRecord, step: Step, init: Any, xs: Any, name: VarName | None
    ) -> LoopRecord:
        """Run the steps that are addressed, and those after them until the carry is as it was."""
        changed: dict[int, StepRecord] = {}
        addressed = [*self.constraints.addresses(), *self.selection]
        for t in touched_steps(old, addressed):
            while t < old.length and t not in changed:
                carry = (changed.get(t - 1) or old[t - 1]).carry if t else init
                self.replaced.update(old[t].sites)
                vars(self).pop("_old_values", None)
                changed[t] = self._record(step, carry, xs, t, name)
                if _is_same(changed[t].carry, old[t].carry):
                    break
                t += 1
        self.has_skipped |= len(changed) < old.length
        if not changed:
            return old
        self._is_unchanged = False
        rows = zip(*(nests.leaves(record.y) for record in changed.values()), strict=True)
        columns = []
        for column, new in zip(nests.leaves(old.ys), map(np.array, rows), strict=True):
            edited = np.array(column, np.result_type(column, new))
            edited[list(changed)] = new
            columns.append(edited.view(type(column)))
        return old.replaced(changed, nests.refill(old.ys, columns))

    def log_weight(self) -> float:
        """The new sites' density, but for what was drawn, less that of the sites they replace."""
        weight, fresh = self.score, self.fresh
        if fresh:
            weight = total_score([site for site in self.visited if site not in fresh])
            for site, cells in fresh.items():
                weight += totals_where(site, cells)
                if cells is not ALL:
                    weight += terms_where(site, ~cells)
        weight -= total_score(self.replaced.values())
        return weight if weight == weight else -inf

    def removed(self) -> Iterator[tuple[Site, Any, Any]]:
        """Each old latent that is not kept whole, with its overwritten cells and those gone."""
        kept, latents = None, {site.address: site for site in self.visited if site.role is LATENT}
        for address, old in self.replaced.items():
            if old.role is not LATENT:
                continue
            if (new := latents.get(address)) is not None and new.shape == old.shape:
                if new.origin is _KEPT:
                    continue
                gone = self.fresh.get(new, NONE)
            else:
                kept = self._not_drawn(latents.values()) if kept is None else kept
                gone = ~cells_in(kept, old, is_flag=True)
            given = self.constraints.cells_of(old) & ~gone
            if has_any(gone) or has_any(given):
                yield old, given, gone

    def discard(self) -> list[tuple[VarName, Any]]:
        """The old values that were overwritten or are gone."""
        pairs = []
        for old, given, gone in self.removed():
            lost = given | gone
            value = old.value if has_all(lost) else np.ma.array(old.value, mask=~lost)
            pairs.append((old.address, value))
        return pairs

    def _not_drawn(self, latents: Iterable[Site]) -> ValueTree:
        tree = ValueTree()
        for site in latents:
            tree.put(site.address, np.broadcast_to(~self.fresh.get(site, NONE), site.shape))
        return tree


def _copied(nest: Any) -> Any:
    if isinstance(nest, float):
        return nest
    return nests.map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, nest)


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return first == second
    pairs = zip(nests.leaves(first), nests.leaves(second), strict=True)
    return all(
        a == b if isinstance(a, float) and isinstance(b, float) else np.array_equal(a, b)
        for a, b in pairs
    )
