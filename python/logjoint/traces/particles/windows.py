"""A few neighbouring steps of a loop as a graph, for edits that leave the other steps alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from logjoint.graph import build as g
from logjoint.graph.node import Node, is_elementwise
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces.choices import MARKER
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.flags import YES
from logjoint.traces.particles.kernel import Getter
from logjoint.traces.particles.patches import Patch
from logjoint.traces.particles.plan import Plan, Results
from logjoint.traces.particles.programs import Track
from logjoint.traces.particles.worlds import Definitions, World


def row_at(array: Node, step: Node, depth: int = 12) -> Node:
    """`array[step]`, computing that row alone where the array is made element by element."""
    if depth == 0 or not array.args or not is_elementwise(array):
        return g.gather(array, step)
    rows = [
        arg
        if arg.ndim < array.ndim
        else row_at(arg, step, depth - 1)
        if arg.shape[0] > 1
        else g.reshape(arg, arg.shape[1:])
        for arg in array.args
    ]
    return g.broadcast_to(g.apply(array.op, *rows, attr=array.attr), array.shape[1:])


def sites_at(track: Track, step: Node) -> list[SiteGraph]:
    """The sites of a loop's step, with this node for the step in their addresses."""
    at, sites = len(track.prefix.index), []
    for site in track.loop.sites:
        index, slot = site.address.index, track.step_slot(site.address)
        address = site.address.with_index((*index[:at], MARKER, *index[at + 1 :]))
        nodes = (*site.indices[:slot], step, *site.indices[slot:])
        sites.append(replace(site, address=address, indices=nodes))
    return sites


def step_definitions(
    track: Track, outside: Definitions, step: Node, carries: Sequence[Node]
) -> Definitions:
    """Everything in one step but its latents."""
    loop, latents = track.loop, {site.value for site in track.latents}
    rows = {row: row_at(array, step) for row, array in loop.rows.items() if row not in latents}
    return outside | rows | dict(zip(loop.carries_in, carries, strict=True))


def carries_into(track: Track, plan: Plan, step: Node, get_row_before: Getter) -> list[Node]:
    """The carries at the start of a step, from the history's row for the step before."""
    loop, is_first = track.loop, g.apply("less", step, 0.5)
    before = row_inputs(track, plan, get_row_before)
    return [
        g.apply("where", is_first, init, before[track.columns.index(carry)])
        for init, carry in zip(loop.inits, loop.carries_out, strict=True)
    ]


def row_inputs(track: Track, plan: Plan, get_row: Getter) -> list[Node]:
    """An input for each column of a row of the history."""

    def column(number: int) -> Getter:
        return lambda call: get_row(call)[number]

    return [plan.input(node.shape, column(number)) for number, node in enumerate(track.columns)]


class Window:
    """The old world of each step. Its Call has `.history`, `.start` and `.rows`.

    The rows begin a step early. The start is each particle's own if it `varies`. Steps past the
    end count for nothing.
    """

    def __init__(
        self, plan: Plan, track: Track, width: int, varies: bool, outside: Definitions
    ) -> None:
        self.plan, self.track, self.outside = plan, track, outside
        self.start = start = plan.input((), attrgetter("start"), varies)
        self.length = plan.input((), attrgetter("history.length"), False)
        self._first_carries = carries = carries_into(track, plan, start, self._row(0))
        self._steps: list[Node] = []
        self.old: list[World] = []
        for k in range(width):
            step, exists = start + float(k) if k else start, not k and not varies
            self._steps.append(step if exists else g.apply("minimum", step, self.length - 1.0))
            values = zip(track.latents, row_inputs(track, plan, self._row(k + 1)), strict=False)
            definitions = step_definitions(track, outside, self._steps[k], carries)
            definitions |= {site.value: node for site, node in values}
            gate = YES if exists else g.apply("less", step, self.length)
            self.old.append(World(sites_at(track, step), definitions, gate, track.free))
            carries = self.old[k].resolve(track.loop.carries_out)

    @staticmethod
    def _row(number: int) -> Getter:
        return lambda call: call.rows[number]

    def edit(self, requests: Sequence[Request], carries: list[Node] | None = None) -> list[Edit]:
        """The edit of each step, entered with the old carries unless others are given."""
        edits, carries = [], carries or self._first_carries
        for old, step, request in zip(self.old, self._steps, requests, strict=True):
            definitions = step_definitions(self.track, self.outside, step, carries)
            edits.append(Edit(self.plan, old, definitions, request, old))
            carries = edits[-1].new.resolve(self.track.loop.carries_out)
        return edits

    def output_changes(self, edits: Sequence[Edit]) -> Callable[[Any, Results, Any], Patch]:
        """Output each value that may have changed. The function takes the window's start."""
        track, cells = self.track.number, []
        for k, (old, edit) in enumerate(zip(self.old, edits, strict=True)):
            for column, node in enumerate(self.track.columns):
                if (now := edit.new.node(node)) is not old.node(node):
                    cells.append((k, column, self.plan.output(now)))

        def patch(start: Any, results: Results, weight: Any) -> Patch:
            made = Patch([], [], weight)
            for k, column, at in cells:
                made.places.append((track, start + k if k else start, column))
                made.values.append(results[at])
            return made

        return patch
