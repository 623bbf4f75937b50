"""A concrete run that takes each latent from constraints, from an old trace, or from its prior."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling import nests
from logjoint.modeling.conditioning import Usage
from logjoint.modeling.contexts import InitFromPrior, as_site_value, checked_numbers
from logjoint.modeling.evaluation import ConcreteRun
from logjoint.modeling.models import Model
from logjoint.modeling.run import Step, stack_steps
from logjoint.modeling.site import Origin, Role, Site
from logjoint.traces import complaints
from logjoint.traces.records import LoopRecord, Sites, StepRecord, touched_steps, tree_of
from logjoint.traces.selection import is_under
from logjoint.values import ValueTree, VarName, indices

_PRIOR = InitFromPrior()


class Impossible(BaseException):
    """Ends a run whose result is known to have density zero. The model's code cannot catch it."""


def selected_cells(site: Site, selection: Sequence[VarName]) -> Any:
    """Which elements of a site are selected: False, or an array."""
    cells: Any = False
    for top in selection:
        if is_under(site.address, top):
            cells = cells | indices.cells_under(site.address.index, site.shape, top.index)
    return cells


def _any(cells: Any) -> bool:
    return bool(cells.any() if isinstance(cells, np.ndarray) else cells)


def terms_where(site: Site, cells: Any) -> float:
    """The site's log density over the batch elements of which every cell is flagged."""
    if not _any(cells):
        return 0.0
    if not np.ndim(cells) or cells.all():
        return site.score
    terms = np.asarray(site.log_density)
    total = float(terms[cells.all(axis=tuple(range(terms.ndim, cells.ndim)))].sum())
    return total if total == total else -inf


def totals_where(site: Site, cells: Any) -> float:
    """How far the log density of those batch elements is above that of drawing them."""
    totals = site.distribution.log_total(site.shape) if _any(cells) else 0.0
    if not _any(totals):
        return 0.0
    events = tuple(range(-len(site.distribution.event_shape), 0))
    return float(np.where(np.broadcast_to(cells, site.shape).all(axis=events), totals, 0).sum())


def drawn_terms(site: Site, cells: Any) -> float:
    """The log density of drawing the flagged batch elements."""
    return terms_where(site, cells) - totals_where(site, cells)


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
        constraints: ValueTree,
        old: tuple[Model, Sites, Sequence[LoopRecord]] | None = None,
        selection: Sequence[VarName] = (),
    ) -> None:
        super().__init__(model)
        self.rng, self.usage, self.selection = rng, Usage(constraints), selection
        self.old_loops: Sequence[LoopRecord]
        old_model, self.old_top, self.old_loops = old or (None, {}, ())
        self.top: Sites = {}
        self.loops: list[LoopRecord] = []
        self.visited: Sites = {}
        self.replaced: Sites = dict(self.old_top)
        self.fresh: dict[VarName, Any] = {}  # Which cells of a site were drawn.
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
        if site.role is Role.LATENT:
            site.value = as_site_value(site, self._latent(site))
            if site.shape:
                site.value.flags.writeable = False
            if site.origin is not Origin.KEPT and self._sites is self.top:
                self._is_unchanged = False
        elif (
            self.usage.tree.has_variable(site.address)
            and self.usage.tree.cover(site.address, site.shape) is not None
        ):
            raise ModelError(f"'{site.address}' {complaints.OBSERVED}", site.line)
        self._sites[site.address] = self.visited[site.address] = site
        if site.is_scored and site.score == -inf:
            self.check_impossible(site)
            if self.stops_at_zero:
                raise Impossible

    def _latent(self, site: Site) -> Any:
        given = self.usage.take(site.address, site.shape)
        if given is not None and given[1] is None:
            return checked_numbers(site, given[0])
        value, known = self._kept(site)
        if given is not None:
            value, known = np.where(given[1], given[0], value), known | given[1]
        elif known is True:
            site.origin = Origin.KEPT
        if known is True or (known is not False and known.all()):
            return value
        events = tuple(range(-len(site.distribution.event_shape), 0))
        if events and known is not False:
            if given is not None and (given[1].any(axis=events) > known.all(axis=events)).any():
                raise ModelError(f"'{site.address}' {complaints.IN_PART}", site.line)
            known = np.broadcast_to(known.all(axis=events, keepdims=True), site.shape)
        if self.rng is None:
            cell = tuple(np.argwhere(~known)[0].tolist()) if np.ndim(known) else ()
            raise ModelError(f"'{site.address.at(cell)}' {self.when_absent}", site.line)
        drawn = _PRIOR.value(self.rng, site)
        self.fresh[site.address] = True if known is False else ~known
        return drawn if known is False else np.where(known, value, drawn)

    def _kept(self, site: Site) -> tuple[Any, Any]:
        """The old value, and where it holds: True, False or an array."""
        known: Any
        old = self.replaced.get(site.address)
        if old is None and not self._is_unchanged and self._opened < len(self.old_loops):
            self._open_remaining_loops()
            old = self.replaced.get(site.address)
        if old is not None and old.role is Role.LATENT and old.shape == site.shape:
            value, known = old.value, True
        elif self.replaced and (found := self._old_values.cover(site.address, site.shape)):
            value, known = found[0], True if found[1] is None else found[1]
            if np.ndim(value) != len(site.shape) or (
                site.distribution.event_shape and np.shape(value)[-1] != site.shape[-1]
            ):
                return 0.0, False
            if np.shape(value) != site.shape:
                spanned = site.address.with_index(indices.spanning(site.address.index, site.shape))
                value, known = self._old_values.cover(spanned, site.shape) or (0.0, False)
                known = True if known is None else known
        else:
            return 0.0, False
        chosen = selected_cells(site, self.selection) if self.selection else False
        return value, known if not _any(chosen) else known & ~chosen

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
        return nests.map_leaves(_copied, (loop[length - 1].carry if length else init, loop.ys))

    def _record(self, step: Step, carry: Any, xs: Any, t: int, name: VarName | None) -> StepRecord:
        self._sites = {}
        try:
            result = nests.map_leaves(_copied, self.run_step(step, carry, xs, t, name))
            return StepRecord(self._sites, *result)
        finally:
            self._sites = self.top

    def _edit(
        self, old: LoopRecord, step: Step, init: Any, xs: Any, name: VarName | None
    ) -> LoopRecord:
        """Run the steps that are addressed, and those after them until the carry is as it was."""
        changed: dict[int, StepRecord] = {}
        addressed = [*(address for address, _ in self.usage.tree.regions()), *self.selection]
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
            columns.append(column.astype(np.result_type(column, new)))
            columns[-1][list(changed)] = new
        return old.replaced(changed, nests.refill(old.ys, columns))

    def log_weight(self) -> float:
        """The new sites' density, but for what was drawn, less that of the sites they replace."""
        new = sum(
            terms_where(site, np.logical_not(self.fresh[address]))
            if address in self.fresh
            else site.score
            for address, site in self.visited.items()
            if site.is_scored
        )
        new += sum(totals_where(self.visited[name], cells) for name, cells in self.fresh.items())
        weight = new - total_score(self.replaced.values())
        return weight if weight == weight else -inf

    def removed(self) -> Iterator[tuple[Site, Any, Any]]:
        """Each old latent that is not kept whole, with its overwritten cells and those gone."""
        kept = None
        for address, old in self.replaced.items():
            new = self.visited.get(address)
            if old.role is not Role.LATENT:
                continue
            is_same_site = new is not None and new.role is Role.LATENT and new.shape == old.shape
            if is_same_site and new is not None and new.origin is Origin.KEPT:
                continue
            if is_same_site:
                gone = self.fresh.get(address, False)
            else:
                kept = self._not_drawn() if kept is None else kept
                gone = ~cells_in(kept, old, is_flag=True)
            given = cells_in(self.usage.tree, old) & ~np.asarray(gone)
            if _any(gone) or _any(given):
                yield old, given, np.broadcast_to(gone, old.shape)

    def _not_drawn(self) -> ValueTree:
        tree = ValueTree()
        for address, site in self.visited.items():
            if site.role is Role.LATENT:
                tree.put(
                    address,
                    np.broadcast_to(np.logical_not(self.fresh.get(address, False)), site.shape),
                )
        return tree


def cells_in(tree: ValueTree, site: Site, is_flag: bool = False) -> Any:
    """Which of a site's cells a tree has a value for, or a true value if it holds flags."""
    spanned = site.address.with_index(indices.spanning(site.address.index, site.shape))
    found = tree.cover(spanned if site.shape else site.address, site.shape)
    if found is None or np.shape(found[0]) != site.shape:
        return np.zeros(site.shape, dtype=bool)
    present = np.ones(site.shape, dtype=bool) if found[1] is None else found[1]
    return present & np.asarray(found[0], dtype=bool) if is_flag else present


def total_score(sites: Iterable[Site]) -> float:
    """The sum of the scored sites' log densities."""
    return sum((site.score for site in sites if site.is_scored), 0.0)


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_same(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, nests.leaves(first), nests.leaves(second)))
