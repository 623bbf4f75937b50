"""Whether a proposal stays within a few steps of one loop, and how to learn which."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.entries import Entry
from logjoint.traces.particles.plan import Call, Plan
from logjoint.traces.particles.programs import Program, Track, placeholders
from logjoint.traces.particles.worlds import (
    World,
    feed_arguments,
    stored_length,
    the_arguments,
    the_trace,
)
from logjoint.values.indices import RunTimeIndex


class Locality:
    """The steps may depend on the proposal's arguments, and on `drawn_first` of its latents."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.row_reads: list[Entry] = []  # The reads of the loop's latents.
        self.drawn_first: list[SiteGraph] = []
        self.edited_count = 0
        self.is_one_shared_step = False  # Whether one is edited, and no step differs by particle.
        self.edited_step: Node  # The first, in the proposal's graph.
        # Sets a Call's `.drawn`, and gives the steps that are edited and then those that are read.
        self.find_steps: Callable[[Call], list[Any]]

    def names_one_step(self, addressed: Entry | SiteGraph) -> bool:
        """Whether an address lies within one step of the loop."""
        entry = self.track.step_entry(addressed.address)
        return type(entry) is int or (
            type(entry) is RunTimeIndex and not addressed.indices[0].shape
        )

    def step_node(self, addressed: Entry | SiteGraph) -> Node:
        """That step."""
        entry = self.track.step_entry(addressed.address)
        return g.constant(float(entry)) if type(entry) is int else addressed.indices[0]


def find_locality(proposal: Program, program: Program) -> Locality | None:
    """None if the move needs the whole trace."""
    latents = [site for site in proposal.sites if site.role is Role.LATENT]
    touched = [site for site in latents if site.address.names in program.by_names]
    tracks = {program.track_of(site.address) for site in touched}
    track = tracks.pop() if len(tracks) == 1 else None
    view = next(iter(proposal.views.values()))
    if track is None or not view.by_step:
        return None
    locality = Locality(track)
    if not all(map(locality.names_one_step, touched)) or not _sort_reads(
        locality, view.reads, program
    ):
        return None
    if not track.inputs.isdisjoint(placeholders(list(view.borrowed.values()))):
        return None
    steps = [*map(locality.step_node, touched), *map(locality.step_node, locality.row_reads)]
    needed, known = placeholders(steps), {*view.lengths.values(), *view.borrowed}
    known |= {argument.node for argument in proposal.arguments.values()}
    for site in reversed(latents):
        if site.value in needed and not site.indices and site not in touched:
            locality.drawn_first.insert(0, site)
            needed |= placeholders([site.log_density])
            known.add(site.value)
    if not needed <= known:
        return None
    locality.edited_count, locality.edited_step = len(touched), steps[0]
    varying = {argument.node for argument in proposal.arguments.values() if argument.varies}
    is_shared = not locality.drawn_first and needed.isdisjoint(varying)
    locality.is_one_shared_step = is_shared and len(touched) == 1
    locality.find_steps = _step_finder(proposal, program, locality.drawn_first, steps)
    return locality


def _sort_reads(locality: Locality, reads: Sequence[Entry], program: Program) -> bool:
    """Note the reads that need a row of the history. False if one needs more than that."""
    track = locality.track
    later = set(program.sites_after(track))
    for read in reads:
        sites = program.by_names[read.address.names]
        in_loop = read.address.names in track.names
        if in_loop and (
            program.track_of(read.address) is None or not locality.names_one_step(read)
        ):
            return False
        steps = [site.step for site in sites if in_loop and site.step is not None]
        if steps and all(
            s.role is Role.LATENT and s.active is None and not s.indices for s in steps
        ):
            locality.row_reads.append(read)
            continue
        nodes = [
            node for s in sites for node in (s.value, s.active, *s.indices) if node is not None
        ]
        if not later.isdisjoint(sites) or not track.inputs.isdisjoint(placeholders(nodes)):
            return False
    return True


def _step_finder(
    proposal: Program, program: Program, sites: Sequence[SiteGraph], steps: Sequence[Node]
) -> Callable[[Call], list[Any]]:
    names = {argument.node: name for name, argument in proposal.arguments.items()}
    if all(node.is_constant or node in names for node in steps):
        keys = [names.get(node) or int(node.value) for node in steps]

        def from_arguments(call: Call) -> list[Any]:
            steps = []
            for key in keys:
                step = call.arguments.get(key, key)
                steps.append(step if type(step) is int else _as_step(step))
            return steps

        return from_arguments
    plan, view = Plan(), next(iter(proposal.views.values()))
    definitions = feed_arguments(proposal, plan, the_arguments)
    definitions |= feed_arguments(program, plan, lambda call: call.trace.arguments) | view.borrowed
    for number, node in view.lengths.items():
        definitions[node] = stored_length(plan, the_trace, number)
    world = Edit(plan, World(sites, {}), definitions, Request()).new
    drawn = [plan.output(world.node(site.value)) for site in sites]
    places = [(plan.output(node), plan.varies(node)) for node in world.resolve(steps)]
    is_shared, run = not any(varies for _, varies in places), plan.compile()

    def find(call: Call) -> list[Any]:
        results = run(Call(**vars(call) | {"particles": 1}) if is_shared and not drawn else call)
        call.drawn = [results[at] for at in drawn]
        return [_as_step(results[at] if varies else results[at][0]) for at, varies in places]

    return find


def _as_step(value: Any) -> Any:
    if getattr(value, "ndim", 0):  # The graph itself checks these.
        return np.nan_to_num(value, posinf=-1, neginf=-1).astype(np.intp)
    if not float(value).is_integer():
        raise ModelError(
            f"expected the step in a proposal's address to be a whole number, got {value}"
        )
    return int(value)
