"""What a trace stores, and changes to it that have been worked out but not yet made."""

from collections.abc import Callable, Sequence
from typing import Any

from logjoint import _core
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces.choices import Choice
from logjoint.traces.particles.plan import Call, Plan, Results
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.sheet import Array, History, Sheet, Write
from logjoint.traces.particles.worlds import World

# An array for each latent outside loops, and a history for each loop.
State = tuple[Sequence[Array], Sequence[History]]
# A loop's number, a step (None for all) and a column; or two Nones and the number of an array.
Place = tuple[int | None, Any, int]


class Patch:
    """New values for some places of a trace, with the log weight and the discard of the change."""

    __slots__ = ("discard", "places", "values", "weight")

    def __init__(self, places: list[Place], values: list[Array], weight: Any) -> None:
        self.places, self.values, self.weight = places, values, weight
        self.discard: list[Choice] = []

    def include(self, other: "Patch") -> None:
        """Take in a change to other places."""
        self.places += other.places
        self.values += other.values
        self.discard += other.discard
        self.weight = self.weight + other.weight

    def applied(self, trace: Any) -> State:
        """The trace's state with the change made."""
        arrays, histories = list(trace.arrays), list(trace.histories)
        by_track: dict[int, list[Write]] = {}
        for (track, step, number), value in zip(self.places, self.values, strict=True):
            if track is None:
                arrays[number] = value
            else:
                by_track.setdefault(track, []).append((step, number, value))
        for track, writes in by_track.items():
            if writes[0][0] is None:
                histories[track] = Sheet([write[2] for write in writes], histories[track].length)
            else:
                histories[track] = histories[track].edited(writes)
        return arrays, histories

    def keep_where_positive(self, trace: Any) -> Any:
        """Give up the change in each particle whose weight is not positive; say which keep it."""
        old = []
        for track, step, number in self.places:
            if track is None:
                old.append(trace.arrays[number])
            elif step is None:
                old.append(trace.history_from(trace.program.tracks[track], 0).column(number))
            else:
                old.append(trace.histories[track].read(step)[number])
        self.values = [
            _core.choose_rows(self.weight, *pair) for pair in zip(self.values, old, strict=True)
        ]
        return self.weight > 0


def output_state(
    plan: Plan, top: Sequence[SiteGraph], tracks: Sequence[Track], world: World
) -> Callable[[Results], State]:
    """Output all that a trace stores of these latents and loops."""
    arrays = [plan.output(world.node(site.value)) for site in top]
    loops = [
        (track.loop.length, list(map(plan.output, world.resolve(track.stacked_columns))))
        for track in tracks
    ]
    return lambda results: (
        [results[at] for at in arrays],
        [Sheet([results[at] for at in columns], length) for length, columns in loops],
    )


def output_changes(
    plan: Plan, program: Program, tracks: Sequence[Track], old: World, new: World
) -> Callable[[Call, Results, Any], Patch]:
    """Output the arrays, and the whole loops among `tracks`, in which two worlds may differ."""
    places: dict[Place, int] = {}
    for number, site in enumerate(program.top):
        if new.node(site.value) is not old.node(site.value):
            places[None, None, number] = plan.output(new.node(site.value))
    for track in tracks:
        columns = new.resolve(track.stacked_columns)
        if columns != old.resolve(track.stacked_columns):
            places |= {(track.number, None, k): plan.output(x) for k, x in enumerate(columns)}

    def patch(call: Call, results: Results, weight: Any) -> Patch:
        histories = call.trace.histories
        values = [
            results[at] if track is None else results[at][:, : histories[track].length]
            for (track, _, _), at in places.items()
        ]
        return Patch(list(places), values, weight)

    return patch
