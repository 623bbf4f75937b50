"""A Metropolis-Hastings step as one graph: propose, edit, and score the way back.

It gives what is proposed, with a margin that is positive where that is accepted. The choice is made
outside the graph, where a comparison would slow every density. Its Call has `.trace` and
`.arguments`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import total
from logjoint.traces import complaints
from logjoint.traces.particles.edits import Edit, Request, check_edits, discard_of
from logjoint.traces.particles.entries import Entry, Found, Table
from logjoint.traces.particles.flags import YES, both, choose, either, negate, within
from logjoint.traces.particles.kernel import Kernel
from logjoint.traces.particles.locality import Locality
from logjoint.traces.particles.patches import Patch, output_changes
from logjoint.traces.particles.plan import Call, Plan
from logjoint.traces.particles.programs import Program
from logjoint.traces.particles.requests import check_constrainable
from logjoint.traces.particles.windows import Window, WindowChanges, row_inputs, sites_at
from logjoint.traces.particles.worlds import (
    Definitions,
    Source,
    World,
    feed_arguments,
    source_of,
    stored,
    stored_length,
    surround,
    the_arguments,
    the_trace,
)
from logjoint.values.varname import suggestion


class Extent(NamedTuple):
    """The size of a window: how many steps may be edited, and how many are evaluated."""

    edited: int
    width: int
    varies: bool = False  # Whether each particle has its own start.
    # Whether the start is known to be the one proposed step, so that its addresses need no checks.
    is_anchored: bool = False


class WindowMove(NamedTuple):
    """A compiled move on a window, with the places of what it gives."""

    kernel: Kernel
    changes: WindowChanges
    margin: int


def check_proposal(proposal: Program, program: Program) -> None:
    """It must touch a latent of the model, and nothing else that the model has."""
    addresses = [site.address for site in proposal.sites if site.role is Role.LATENT]
    touched = [address for address in addresses if address.names in program.by_names]
    for address in touched:
        check_constrainable(program, address)
    if not touched:
        sites = [site.address for site in program.sites]
        near = next(filter(None, (suggestion(address, sites) for address in addresses)), "")
        raise ModelError(complaints.NO_LATENT + near)


def _latent_score(world: World) -> Node:
    """The log density of drawing the latents."""
    sites = [site for site in world.sites if site.role is Role.LATENT]
    return total([*map(world.terms, sites), *(-x for s in sites for x in world.totals(s, YES))])


class _Mover:
    """The parts of a move that are the same for a whole trace and for a window."""

    def __init__(
        self,
        plan: Plan,
        proposal: Program,
        program: Program,
        old: Source,
        drawn: Definitions,
        known: Definitions,
    ) -> None:
        """`drawn` has latents of the forward move, and `known` other nodes of the proposal."""
        self.plan, self.proposal = plan, proposal
        self._arguments = feed_arguments(proposal, plan, the_arguments) | known
        self._sites = [
            replace(site, indices=tuple(known.get(node, node) for node in site.indices))
            for site in proposal.sites
        ]
        self.forward = self._run(old, Request(), drawn)
        entries = list(self.forward.new.latents)
        self.auxiliary = [entry for entry in entries if entry.address.names not in program.by_names]
        self.request = Request(Table(e for e in entries if e.address.names in program.by_names))

    def _run(self, source: Source, request: Request, drawn: Definitions) -> Edit:
        proposal, plan = self.proposal, self.plan
        sources = {next(iter(proposal.views)): source}
        around = surround(proposal, plan, the_arguments, sources, self._arguments)
        given = [
            Entry(s.address, s.indices, drawn[s.value]) for s in self._sites if s.value in drawn
        ]
        request = request._replace(constraints=Table([*request.constraints, *given]))
        edit = Edit(plan, World(self._sites, {}), around.definitions, request)
        around.check(plan, edit.new)
        edit.check()
        return edit

    def margin(self, edits: Sequence[Edit], new: Source) -> Node:
        """Positive where the move is taken."""
        plan = self.plan
        weight = total([edit.log_weight() for edit in edits])
        check_edits(plan, edits, self.request.constraints)
        # Where the move is sure to be refused, the way back need not make sense.
        plan.excuse = weight
        removed = [each for edit in edits for each in edit.removed()]
        undo = Table([*discard_of(removed), *self.auxiliary])
        reverse = self._run(new, Request(undo, when_absent=complaints.NOT_CHANGED), {}).new
        terms = [weight, _latent_score(reverse), -_latent_score(self.forward.new)]
        for each in removed:
            unproposed = negate(reverse.latents.find(each.entry).flag)
            plan.forbid(each.entry, both(each.overwritten, unproposed), complaints.NOT_UNDONE)
            terms.append(each.terms(unproposed))  # The way back draws these afresh.
        for entry in self.auxiliary:
            unproposed = negate(reverse.latents.find(entry).flag)
            plan.forbid(entry, both(entry.flag, unproposed), complaints.NOT_UNDONE)
        exponential = g.random_draw(np.random.Generator.standard_exponential, plan.stream, [], ())
        return exponential + total(terms)


def whole_move(proposal: Program, program: Program) -> Callable[[Call], Patch]:
    """Every site of the model is evaluated."""
    plan = Plan()
    old = stored(program, plan, the_trace)
    mover = _Mover(plan, proposal, program, source_of(old, program), {}, {})
    edit = Edit(plan, old, dict(old.resolve.definitions), mover.request, old)
    margin = plan.output(mover.margin([edit], source_of(edit.new, program)))
    changes, run = output_changes(plan, program, program.tracks, old, edit.new), plan.compile()

    def move(call: Call) -> Patch:
        results = run(call)
        return changes(call, results, results[margin])

    return move


def window_move(
    proposal: Program, program: Program, locality: Locality, extent: Extent
) -> WindowMove:
    """Only a window is evaluated. The Call also has `.drawn`, and more rows for the reads."""
    plan, track, (edited, width, varies, is_anchored) = Plan(), locality.track, extent
    outside = stored(program, plan, the_trace)
    window = Window(plan, track, width, varies, dict(outside.resolve.definitions))
    anchor = {locality.edited_step: window.start} if is_anchored else {}
    rows = {
        id(read): row_inputs(track, plan, 1 if locality.step_node(read) in anchor else number)
        for number, read in enumerate(locality.row_reads, width + 1)
    }

    def find_old(read: Entry) -> Found:
        if id(read) in rows:
            values = dict(zip(track.columns, rows[id(read)], strict=True))
            sites = sites_at(track, locality.step_node(read))
            table = Table(
                Entry(s.address, s.indices, values[s.value])
                for s in sites
                if s.value in values and s.role is Role.LATENT
            )
        else:
            table = Table(map(outside.entry, program.by_names[read.address.names]))
        found = table.find(read)
        if read.address.names not in track.names or locality.step_node(read) in anchor:
            return found
        return found._replace(
            flag=both(found.flag, within(locality.step_node(read), window.length))
        )

    length = partial(stored_length, plan, the_trace)

    def drawn_input(number: int, shape: tuple[int, ...]) -> Node:
        return plan.input(shape, lambda call: call.drawn[number])

    drawn = {site.value: drawn_input(k, site.shape) for k, site in enumerate(locality.drawn_first)}
    mover = _Mover(plan, proposal, program, Source(find_old, outside.node, length), drawn, anchor)
    edits = window.edit([mover.request] * edited + [Request()] * (width - edited))
    changed = Table(
        entry._replace(flag=both(entry.flag, edit.new.gate))
        for edit in edits[:edited]
        for entry in edit.new.latents
    )

    def find_new(read: Entry) -> Found:
        indices = tuple(anchor.get(node, node) for node in read.indices)
        was, now = find_old(read), changed.find(read._replace(indices=indices))
        return Found(either(was.flag, now.flag), choose(now.flag, now.value, was.value), [])

    margin = plan.output(mover.margin(edits, Source(find_new, outside.node, length)))
    changes = window.output_changes(edits)
    return WindowMove(plan.compile(), changes, margin)
