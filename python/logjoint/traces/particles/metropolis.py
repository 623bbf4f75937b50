"""Runs a proposal's Metropolis-Hastings step on as little of a trace as it can change."""

from typing import Any

from logjoint.traces.particles.aftermath import add_aftermath
from logjoint.traces.particles.locality import Locality, find_locality
from logjoint.traces.particles.moves import (
    Extent,
    WindowMove,
    check_proposal,
    whole_move,
    window_move,
)
from logjoint.traces.particles.patches import Patch, State
from logjoint.traces.particles.plan import Call
from logjoint.traces.particles.programs import Program
from logjoint.traces.particles.sweeps import (
    Sweep,
    first_and_offsets,
    is_worth_sweeping,
    steps_from,
)

# The proposed steps are one graph, and so are up to this many steps after them.
_MOST_PROPOSED, MOST_FOLLOWING = 32, 3


class Metropolis:
    """A proposal's moves on the traces of one program."""

    def __init__(self, proposal: Program, program: Program) -> None:
        self.proposal, self.program = proposal, program
        self.seen = next(iter(proposal.views.values())).program  # The sites that the trace has.
        check_proposal(proposal, self.seen)
        self.locality = find_locality(proposal, program)

    def step(self, trace: Any, rng: Any, arguments: dict[str, Any]) -> tuple[State, Any]:
        """The new state, and which particles moved."""
        call = Call(trace=trace, particles=trace.particles, rng=rng, arguments=arguments)
        patch = None if self.locality is None else self._in_window(call, self.locality)
        if patch is None:
            patch = self.proposal.built("whole move", whole_move, self.proposal, self.seen)(call)
        accepted = patch.keep_where_positive(trace)
        return patch.applied(trace), accepted

    def window(self, extent: Extent) -> WindowMove:
        """The move on a window of this size."""
        return self.proposal.built(
            extent, window_move, self.proposal, self.program, self.locality, extent
        )

    def _in_window(self, call: Call, locality: Locality) -> Patch | None:
        trace, track, count = call.trace, locality.track, locality.edited_count
        call.length = trace.histories[track.number].length
        if not call.length:
            return None
        steps = locality.find_steps(call)
        start, offsets = first_and_offsets(steps[:count], call.length)
        edited = 1 << offsets[-1].bit_length()  # Few sizes, so that little is compiled.
        room, is_short = steps_from(start, call.length), track.reach <= MOST_FOLLOWING
        width = edited + int(track.reach) if is_short and room > edited else edited
        goes_on = not is_short and room > edited
        if edited > _MOST_PROPOSED or (
            goes_on and not is_worth_sweeping(track, edited, room, call.particles)
        ):
            return None
        rows = [*(start + k for k in range(-1, width)), *steps[count:]]
        call.start, call.rows = start, [trace.history_from(track, t).read(t) for t in rows]
        is_anchored = locality.is_one_shared_step and start == steps[0]
        extent = Extent(edited, width, type(start) is not int, is_anchored)
        kernel, changes, margin = self.window(extent)
        results = kernel(call)
        patch = changes.patch(start, results, results[margin])
        if goes_on:
            Sweep(call, track, start, patch, is_reversed=True).carry_on(width)
        if track is not trace.unfinished:
            add_aftermath(call, track.number, patch, is_reversed=True)
        return patch
