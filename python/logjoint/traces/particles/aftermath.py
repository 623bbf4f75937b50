"""The sites after a loop: what an edit to its steps does to them, and their first draw."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, topological
from logjoint.graph.strides import positions
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces.particles.changes import compile_change
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.kernel import Getter
from logjoint.traces.particles.patches import Patch, State, output_state
from logjoint.traces.particles.plan import Call, Plan
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.worlds import (
    Definitions,
    World,
    stored_steps,
    surround_stored,
    the_trace,
)


def add_aftermath(call: Call, number: int, patch: Patch, is_reversed: bool) -> None:
    """Complete a patch to the steps of this loop of the Call's trace."""
    trace, program = call.trace, call.trace.present
    change = program.built(("aftermath", number, is_reversed), _build, program, number, is_reversed)
    if change is not None:
        call.edited = trace.with_state(patch.applied(trace))
        patch.include(change(call))


def _edited(call: Call) -> Any:
    return call.edited


def _sites_after(program: Program, track: Track) -> tuple[list[SiteGraph], list[Node]]:
    """The sites after a loop, and all the nodes of what they score and store.

    Earlier sites of the same variables come with them, for dynamic addresses to meet.
    """
    names = {site.address.names for site in program.sites_after(track)}
    sites = [site for site in program.sites if site.address.names in names]
    roots = [node for s in sites for node in (s.log_density, s.active, *s.indices) if node]
    later = program.tracks[track.number + 1 :]
    return sites, topological(
        [*roots, *(node for other in later for node in other.stacked_columns)]
    )


def _build(program: Program, number: int, is_reversed: bool) -> Callable[[Call], Patch] | None:
    """None if nothing after the loop depends on it."""
    sites, order = _sites_after(program, track := program.tracks[number])
    if track.inputs.isdisjoint(order):
        return None
    plan = Plan()
    outside = surround_stored(program, plan, the_trace).definitions
    old = World(sites, outside | _single_steps(order, track, plan, the_trace))
    new = outside | stored_steps(track, plan, _edited) | _single_steps(order, track, plan, _edited)
    edit = Edit(plan, old, new, Request(), old)
    edit.check()
    return compile_change(plan, program, program.tracks[number + 1 :], edit, is_reversed)


def completion(program: Program, track: Track) -> Callable[[Call], tuple[State, Any]]:
    """Draws all that comes after a filter's loop. Gives the state and the log weight."""
    plan, through = Plan(), program.through(track, track.loop.length)
    sites, order = _sites_after(program, track)
    known = surround_stored(through, plan, the_trace).definitions
    known |= _single_steps(order, track, plan, the_trace)
    earlier = set(through.sites)
    old = World([site for site in sites if site in earlier], known)
    edit = Edit(plan, World(sites, {}), known, Request(), old)
    edit.check()
    added = output_state(
        plan, program.top[len(through.top) :], program.tracks[track.number + 1 :], edit.new
    )
    weight = plan.output(edit.log_weight())
    run = plan.compile()

    def complete(call: Call) -> tuple[State, Any]:
        results = run(call)
        (arrays, histories), trace = added(results), call.trace
        return ([*trace.arrays, *arrays], [*trace.histories, *histories]), results[weight]

    return complete


def _single_steps(nodes: Sequence[Node], track: Track, plan: Plan, get: Getter) -> Definitions:
    """Inputs for the nodes that lie in the last carry or in one step of a latent.

    A site that reads no more than that then costs the same however long the loop is.
    """

    def stored(step: int, value: Node) -> Node:
        column = track.columns.index(value)
        return plan.input(
            value.shape, lambda call: get(call).histories[track.number].read(step)[column]
        )

    loop = track.loop
    carries = {
        final: stored(loop.length - 1, carry)
        for final, carry in zip(loop.finals, loop.carries_out, strict=True)
        if final.op == "view" and loop.length
    }
    latents = {
        site.value: site.step.value
        for site in track.sites
        if site.role is Role.LATENT and site.step is not None and site.mask is None
    }
    found = {}
    for node in (node for node in nodes if node.op == "view"):
        (source,), cells = node.args, positions(node.attr, node.shape)
        if source in latents:
            steps, within = np.divmod(cells, latents[source].size)
            if steps.min() == steps.max():
                found[node] = g.pick(stored(int(steps.min()), latents[source]), np.asarray(within))
        for final, carry in carries.items():
            if final.args == node.args and node.size <= final.size:
                matches = cells[..., None] == positions(final.attr, final.shape).ravel()
                if matches.any(axis=-1).all():
                    found[node] = g.pick(carry, np.asarray(matches.argmax(axis=-1)))
    return found
