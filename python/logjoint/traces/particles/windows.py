"""A few neighbouring steps of a loop as a graph, for edits that leave the other steps alone."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from logjoint.graph import build as g
from logjoint.graph.node import Node, is_elementwise
from logjoint.modeling.definitions import resolve
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces.choices import MARKER
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.flags import YES
from logjoint.traces.particles.kernel import Cell
from logjoint.traces.particles.patches import Patch, Place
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


def step_definitions(track: Track, outside: Definitions, step: Node) -> Definitions:
    """Everything in one step but its carries and latents."""
    rows, latents = track.loop.rows, {site.value for site in track.latents}
    return outside | {row: row_at(array, step) for row, array in rows.items() if row not in latents}


def carries_into(track: Track, plan: Plan, step: Node, row_before: int) -> Definitions:
    """The carries at the start of a step, from the Call's row for the step before."""
    loop, is_first = track.loop, g.apply("less", step, 0.5)
    before = row_inputs(track, plan, row_before)
    return {
        carry: g.apply("where", is_first, init, before[track.columns.index(result)])
        for carry, init, result in zip(loop.carries_in, loop.inits, loop.carries_out, strict=True)
    }


def _carries_after(track: Track, world: World) -> Definitions:
    return dict(zip(track.loop.carries_in, world.resolve(track.loop.carries_out), strict=True))


def row_inputs(track: Track, plan: Plan, row: int) -> list[Node]:
    """An input for each column of one of the Call's `.rows`."""
    cells: list[Any] = [Cell(row, number) for number in range(len(track.columns))]
    return [plan.input(node.shape, cell) for node, cell in zip(track.columns, cells, strict=True)]


class WindowChanges(NamedTuple):
    """Each value that an edit may change, by step in the window, column and place in results."""

    track: int
    cells: list[tuple[int, int, int]]

    def patch(self, start: Any, results: Results, weight: Any) -> Patch:
        """The changes of one call."""
        places: list[Place] = [(self.track, start + k, column) for k, column, _ in self.cells]
        return Patch(places, [results[at] for _, _, at in self.cells], weight)


class Window:
    """The old world of each step. Its Call has `.length`, `.start` and `.rows`.

    The rows begin a step early. The start is each particle's own if it `varies`. Steps past the
    end count for nothing.
    """

    def __init__(
        self, plan: Plan, track: Track, width: int, varies: bool, outside: Definitions
    ) -> None:
        self.plan, self.track = plan, track
        self.start = start = plan.input((), attrgetter("start"), varies)
        self.length = plan.input((), attrgetter("length"), False)
        carries = carries_into(track, plan, start, 0)
        self._first_carries = carries = dict(
            zip(carries, resolve(list(carries.values()), outside), strict=True)
        )
        self._around: list[Definitions] = []
        self.old: list[World] = []
        for k in range(width):
            step, exists = start + float(k) if k else start, not k and not varies
            nearest = step if exists else g.apply("minimum", step, self.length - 1.0)
            around = step_definitions(track, outside, nearest)
            # Resolved once, so that both worlds have the very same nodes for what they share.
            shared = [node for node in around if node in track.loop.rows]
            around |= dict(zip(shared, resolve(shared, around), strict=True))
            values = zip(track.latents, row_inputs(track, plan, k + 1), strict=False)
            definitions = around | carries | {site.value: node for site, node in values}
            gate = YES if exists else g.apply("less", step, self.length)
            self._around.append(around)
            self.old.append(World(sites_at(track, step), definitions, gate, track.free))
            carries = _carries_after(track, self.old[k])

    def edit(self, requests: Sequence[Request], carries: Definitions | None = None) -> list[Edit]:
        """The edit of each step, entered with the old carries unless others are given."""
        edits, carries = [], carries or self._first_carries
        for old, around, request in zip(self.old, self._around, requests, strict=True):
            edits.append(Edit(self.plan, old, around | carries, request, old))
            carries = _carries_after(self.track, edits[-1].new)
        return edits

    def output_changes(self, edits: Sequence[Edit]) -> WindowChanges:
        """Output each value that may have changed."""
        cells = []
        for k, (old, edit) in enumerate(zip(self.old, edits, strict=True)):
            for column, node in enumerate(self.track.columns):
                if (now := edit.new.node(node)) is not old.node(node):
                    cells.append((k, column, self.plan.output(now)))
        return WindowChanges(self.track.number, cells)
