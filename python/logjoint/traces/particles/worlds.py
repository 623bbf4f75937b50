"""A program's sites with a node for each latent: one state of a trace, inside a graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.modeling.definitions import Resolver
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.traces import complaints
from logjoint.traces.particles.entries import Entry, Found, Table, locate
from logjoint.traces.particles.flags import (
    NO,
    YES,
    all_after,
    any_after,
    both,
    choose,
    is_none,
    negate,
)
from logjoint.traces.particles.kernel import Getter
from logjoint.traces.particles.plan import Call, Plan
from logjoint.traces.particles.programs import STEPS_SO_FAR, Program, Track

Definitions = dict[Node, Node]

# The trace that an operation starts from, and the arguments of the model that it runs.
the_trace, the_arguments = attrgetter("trace"), attrgetter("arguments")


class World:
    """`gate` is 0 if all of it is beyond the end of a loop. `free` is as in a Track."""

    def __init__(
        self,
        sites: Sequence[SiteGraph],
        definitions: Definitions,
        gate: Node = YES,
        free: Mapping[Node, Node] | None = None,
    ) -> None:
        self.sites, self.gate, self.free = sites, gate, free or {}
        self.resolve = Resolver(definitions)

    def node(self, node: Node) -> Node:
        """A node of the program's graph as it is in this world."""
        return self.resolve([node])[0]

    def entry(self, site: SiteGraph) -> Entry:
        """A site's value, flagged where it runs and has its role."""
        flag = both(self.node(site.active or YES), self.node(self.free.get(site.value, YES)))
        indices = tuple(self.resolve(site.indices))
        return Entry(site.address, indices, self.node(site.value), flag, site)

    @cached_property
    def entries(self) -> Table:
        return Table(self.entry(site) for site in self.sites if site.failure is None)

    @cached_property
    def latents(self) -> Table:
        return Table(e for e in self.entries if e.site and e.site.role is Role.LATENT)

    def terms(self, site: SiteGraph, flag: Node = YES) -> Node:
        """A site's log density, over the batch elements of which every cell is flagged."""
        if not site.is_scored or site.failure is not None:
            return NO
        terms = self.node(site.log_density)
        return total([choose(both(self.gate, all_after(flag, terms.ndim)), terms, NO)])

    def totals(self, site: SiteGraph | None, flag: Node) -> list[Node]:
        """How far those terms are above the log density of drawing them, if at all."""
        if (
            site is None
            or is_none(flag)
            or not np.any(totals := site.distribution.log_total(site.shape))
        ):
            return []
        shape = site.log_density.shape
        runs = self.entry(site).flag
        flag = both(self.gate, all_after(flag, len(shape)), all_after(runs, len(shape)))
        return [total([choose(flag, g.constant(np.broadcast_to(totals, shape)), NO)])]

    def score(self) -> Node:
        """The log joint."""
        return total([self.terms(site) for site in self.sites])

    def check(self, plan: Plan) -> None:
        """Raise for a branch that failed, or for two sites at one address."""
        for site in self.sites:
            if site.failure is not None:
                entry = Entry(site.address, (), g.zeros(site.shape), self.node(site.active or YES))
                plan.forbid(entry, both(self.gate, entry.flag), site.failure)
        for entry in self.entries:
            if not entry.indices:
                continue
            for other in self.entries.named_like(entry):
                is_pair = other is not entry and not (other.indices and id(other) > id(entry))
                if is_pair:
                    depth = min(len(entry.address.index), len(other.span))
                    ndim = len(entry.address.with_index(entry.address.index[:depth]).shape)
                    clash = any_after(both(locate(entry, other)[0], entry.flag), ndim)
                    plan.forbid(entry, both(self.gate, clash), complaints.TWICE)


class Source(NamedTuple):
    """A trace that a model reads: its sites' values, nodes of its graph, and its loops' lengths."""

    find: Callable[[Entry], Found]
    node: Callable[[Node], Node]
    length: Callable[[int], Node]


class Surroundings(NamedTuple):
    """A program's inputs other than latents, and each read of a trace with where it has a value."""

    definitions: Definitions
    reads: list[tuple[Entry, Node]]

    def check(self, plan: Plan, world: World) -> None:
        """Raise for a read of a value that is not there."""
        for read, is_there in self.reads:
            entry = read._replace(indices=tuple(world.resolve(read.indices)))
            plan.forbid(entry, world.node(both(read.flag, negate(is_there))), complaints.UNREAD)


def feed_arguments(program: Program, plan: Plan, get_arguments: Getter) -> Definitions:
    """Inputs for the arguments that are not constants of the program."""
    return {
        argument.node: plan.input((), _item(get_arguments, name), argument.varies)
        for name, argument in program.arguments.items()
    }


def _item(get: Getter, key: Any) -> Getter:
    return lambda call: get(call)[key]


def surround(
    program: Program,
    plan: Plan,
    get_arguments: Getter,
    sources: Mapping[str, Source] | None = None,
    arguments: Definitions | None = None,
) -> Surroundings:
    """Connect a program to its arguments.

    A trace among them is read from `sources`, or else as it is stored.
    """
    definitions = (
        feed_arguments(program, plan, get_arguments) if arguments is None else dict(arguments)
    )
    reads = []
    for name, view in program.views.items():
        source = (sources or {}).get(name)
        if source is None:
            world = stored(view.program, plan, _item(get_arguments, name))
            source = source_of(world, view.program)
        for read in view.reads:
            found = source.find(read)
            definitions[read.value] = found.value
            reads.append((read, found.flag))
        definitions |= {own: source.node(node) for own, node in view.borrowed.items()}
        definitions |= {own: source.length(number) for number, own in view.lengths.items()}
    return Surroundings(definitions, reads)


def source_of(world: World, program: Program) -> Source:
    """A whole world as something to read."""
    return Source(world.entries.find, world.node, lambda k: world.node(program.length_of(k)))


def surround_stored(program: Program, plan: Plan, get_trace: Getter) -> Surroundings:
    """Inputs for everything that a trace holds. Those that go unused are never fetched."""
    around = surround(program, plan, lambda call: get_trace(call).arguments)
    definitions = around.definitions
    definitions[STEPS_SO_FAR] = stored_length(plan, get_trace, -1)
    for number, site in enumerate(program.top):
        definitions[site.value] = plan.input(
            site.shape, _item(lambda call: get_trace(call).arrays, number)
        )
    for track in program.tracks:
        definitions |= stored_steps(track, plan, get_trace)
    return around


def stored_length(plan: Plan, get_trace: Getter, number: int) -> Node:
    """An input for how many steps of a loop the trace has."""
    return plan.input((), lambda call: get_trace(call).histories[number].length, False)


def stored_steps(track: Track, plan: Plan, get_trace: Getter) -> Definitions:
    """Inputs for a loop's latents in all its steps."""
    definitions = {}
    for site in track.sites:
        if site.role is Role.LATENT and site.step is not None:
            get = _column(get_trace, track, track.columns.index(site.step.value))
            node = plan.input((track.loop.length, *site.step.shape), get)
            if site.mask is not None:
                cells = g.reshape(node, (site.mask.size, *site.shape[1:]))
                node = g.gather(cells, np.flatnonzero(site.mask))
            definitions[site.value] = node
    return definitions


def _column(get_trace: Getter, track: Track, number: int) -> Getter:
    def get(call: Call) -> Any:
        column = get_trace(call).histories[track.number].column(number)
        count, length, *shape = column.shape
        if length == track.loop.length:
            return column
        # Steps that a filter has not reached count for nothing, but should hold likely values.
        padded = np.empty((count, track.loop.length, *shape))
        padded[:, :length], padded[:, length:] = column, column[:, -1:]
        return padded

    return get


def stored(program: Program, plan: Plan, get_trace: Getter) -> World:
    """The world of a trace as it is stored."""
    return World(program.sites, surround_stored(program, plan, get_trace).definitions)
