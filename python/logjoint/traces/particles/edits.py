"""A new world from constraints, an old world and fresh draws, and what that does to the density."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, dependents, topological
from logjoint.modeling.definitions import Place, define_sites
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.traces import complaints
from logjoint.traces.choices import MARKER
from logjoint.traces.particles.entries import Entry, Found, Table
from logjoint.traces.particles.flags import (
    NO,
    YES,
    all_after,
    any_after,
    both,
    choose,
    either,
    is_all,
    is_none,
    negate,
    spread,
)
from logjoint.traces.particles.plan import Plan
from logjoint.traces.particles.programs import is_steady
from logjoint.traces.particles.worlds import Definitions, World
from logjoint.values.indices import RunTimeIndex

_NOTHING = Table()


class Request(NamedTuple):
    """What is asked of an edit. `when_absent`, if given, is the error for having to draw."""

    constraints: Table = _NOTHING
    selection: Table = _NOTHING
    when_absent: str | None = None


class Removed(NamedTuple):
    """An old latent, the cells that a constraint overwrote, and those dropped or drawn anew."""

    world: World
    entry: Entry
    overwritten: Node
    gone: Node

    def terms(self, flag: Node = YES) -> Node:
        """The log density of drawing the old cells that are gone and flagged."""
        assert self.entry.site is not None
        flag = both(self.gone, flag)
        terms = NO if is_none(flag) else self.world.terms(self.entry.site, flag)
        return total([terms, *(-x for x in self.world.totals(self.entry.site, flag))])


class _Decision(NamedTuple):
    given: Found
    known: Node  # 1 for a batch element that needs no draw.
    value: Node


class Edit:
    """One pass over some sites. The old world, if any, may be of another program."""

    def __init__(
        self,
        plan: Plan,
        template: World,
        definitions: Definitions,
        request: Request,
        old: World | None = None,
    ) -> None:
        self.plan, self.request, self.old = plan, request, old
        self._own = {entry.site: entry for entry in old.latents} if old else {}
        latents = [site for site in template.sites if site.role is Role.LATENT]
        self._decisions = {
            site: self._decide(Entry(site.address, site.indices, site.value, YES, site))
            for site in latents
        }
        settled = {
            site.value: decision.value
            for site, decision in self._decisions.items()
            if is_all(decision.known)
            and not _is_dynamic_in_loop(site)
            and site.value not in template.free
        }
        open_sites = [site for site in latents if site.value not in settled]
        definitions = definitions | settled | define_sites(open_sites, self._value)
        self.new = World(template.sites, definitions, template.gate, template.free)
        self.fresh: dict[SiteGraph | None, Node] = {
            entry.site: both(entry.flag, negate(self.new.node(self._decisions[entry.site].known)))
            for entry in self.new.latents
            if entry.site is not None
        }

    def _decide(self, target: Entry) -> _Decision:
        site = target.site
        assert site is not None
        given, kept = self.request.constraints.find(target), Found(NO, NO, [])
        same = self._own.get(site)
        if same is not None and is_steady(site) and same.indices == target.indices:
            kept = Found(YES, same.value, [])
        elif self.old is not None:
            kept = self.old.latents.find(target)
        known = either(given.flag, both(kept.flag, negate(self.request.selection.selects(target))))
        batch_ndim = target.value.ndim - len(site.distribution.event_shape)
        value = given.value if is_none(kept.flag) else choose(given.flag, given.value, kept.value)
        return _Decision(given, all_after(known, batch_ndim), value)

    def _can_draw(self, site: SiteGraph) -> bool:
        return self.request.when_absent is None and site.distribution.can_sample

    def _value(self, site: SiteGraph, here: SiteGraph, place: Place) -> Node:
        if _is_dynamic_in_loop(site):
            _, known, value = self._decide(_in_step(site, here, place))
        else:
            _, known, value = self._decisions[site]
            if not is_none(known):
                value = place.of_site(site, value)
            if not is_none(known) and not is_all(known):
                known = place.of_site(site, spread(known, site.shape))
        if is_all(known) or not self._can_draw(site):
            return value if value.shape == here.shape else g.zeros(here.shape)
        draw = here.distribution.draw_node(place.token(self.plan.stream), here.shape)
        return choose(known, value, g.broadcast_to(draw, here.shape))

    def check(self) -> None:
        """Raise for a value that can neither be found nor drawn, or is given twice or in part."""
        new, plan = self.new, self.plan
        for entry in new.latents:
            assert entry.site is not None
            given, fresh = self._decisions[entry.site].given, both(new.gate, self.fresh[entry.site])
            if not self._can_draw(entry.site):
                plan.forbid(entry, fresh, self.request.when_absent or complaints.NO_DRAWS)
            elif entry.site.distribution.event_shape:
                some = any_after(
                    new.node(given.flag),
                    len(entry.site.shape) - len(entry.site.distribution.event_shape),
                )
                plan.forbid(entry, both(fresh, some), complaints.IN_PART)
            if len(given.hits) > 1:
                count = sum((spread(flag, entry.value.shape) for _, flag in given.hits), NO)
                twice = new.node(g.apply("less", 1.0, count))
                plan.forbid(entry, both(twice, entry.flag, new.gate), complaints.CONSTRAINED_TWICE)
        new.check(plan)

    def uses(self) -> list[tuple[Entry, Node]]:
        """Constraints, each with a number of its cells that sites have taken."""
        return [
            (constraint, _count(both(self.new.node(flag), entry.flag, self.new.gate), entry))
            for entry in self.new.latents
            if entry.site is not None
            for constraint, flag in self._decisions[entry.site].given.hits
        ]

    def log_weight(self) -> Node:
        """The new density, but for what was drawn, less the old."""
        if self.old is None or self.old.sites is not self.new.sites:
            sites, old = self.new.sites, [] if self.old is None else [self.old.score()]
        else:
            sites = self._affected(self.old)
            old = [self.old.terms(site) for site in sites]
        new = [self.new.terms(s, negate(self.fresh.get(s, NO))) for s in sites]
        new += [x for site, flag in self.fresh.items() for x in self.new.totals(site, flag)]
        return total(new) - total(old) if old else total(new)

    def _affected(self, old: World) -> list[SiteGraph]:
        """The sites whose density may differ between two worlds of the same sites."""
        order = topological([site.log_density for site in old.sites])
        defined = (node for node in order if node in old.resolve.definitions)
        changed = dependents(order, [x for x in defined if self.new.node(x) is not old.node(x)])
        return [
            site
            for site in old.sites
            if site.log_density in changed or not is_none(self.fresh.get(site, NO))
        ]

    def removed(self) -> list[Removed]:
        """What became of the old latents that were not simply kept."""
        if self.old is None:
            return []
        kept: dict[SiteGraph | None, Entry] = {
            entry.site: entry._replace(flag=both(entry.flag, negate(self.fresh[entry.site])))
            for entry in self.new.latents
            if entry.site is not None
        }
        table, found = Table(kept.values()), []
        for entry in self.old.latents:
            same = kept.get(entry.site)
            if same is not None and same.indices == entry.indices:
                stays = YES if _always_runs(same) and is_none(self.fresh[same.site]) else same.flag
            else:
                stays = table.find(entry).flag
            here = both(entry.flag, self.old.gate)
            overwritten = both(here, stays, self.request.constraints.find(entry).flag)
            gone = both(here, negate(stays))
            if not is_none(overwritten) or not is_none(gone):
                found.append(Removed(self.old, entry, overwritten, gone))
        return found


def _always_runs(entry: Entry) -> bool:
    return entry.site is not None and is_steady(entry.site)


def _is_dynamic_in_loop(site: SiteGraph) -> bool:
    return any(node.shape for node in site.indices)


def _in_step(site: SiteGraph, here: SiteGraph, place: Place) -> Entry:
    """The target for one step of a site whose address depends on the steps before."""
    steps = (place.of_steps(g.constant(grid)) for grid in np.indices(place.shape, dtype=float))
    stacked, own = iter(site.indices), iter(here.indices)
    index, nodes = [], []
    for entry in site.address.index:
        if type(entry) is RunTimeIndex:
            node = next(stacked)
            nodes.append(next(own) if node.shape else node)
        elif type(entry) is range and (step := next(steps, None)) is not None:
            entry = MARKER
            nodes.append(step)
        index.append(entry)
    return Entry(site.address.with_index(tuple(index)), tuple(nodes), here.value, YES, site)


def _count(flag: Node, entry: Entry) -> Node:
    spanned = entry.value.shape[: flag.ndim]
    rest = float(np.prod(entry.value.shape[flag.ndim :]))
    return total([spread(flag, spanned)]) * rest


def cells_used(edits: Sequence[Edit], constraints: Table) -> list[tuple[Node, Node]]:
    """For each constraint, how many of its cells the edits take, and how many it has."""
    counts: dict[int, list[Node]] = {}
    for edit in edits:
        for constraint, count in edit.uses():
            counts.setdefault(id(constraint), []).append(count)
    return [(total(counts.get(id(each), [])), _count(each.flag, each)) for each in constraints]


def check_edits(plan: Plan, edits: Sequence[Edit], constraints: Table) -> None:
    """All the checks of some edits, and that between them they take every constraint."""
    for edit in edits:
        edit.check()
    for constraint, (taken, given) in zip(constraints, cells_used(edits, constraints), strict=True):
        plan.forbid(constraint, g.apply("less", taken, given), complaints.UNUSED)


def discard_of(removed: Sequence[Removed]) -> list[Entry]:
    """The old values that an edit overwrote or dropped."""
    return [each.entry._replace(flag=either(each.overwritten, each.gone)) for each in removed]
