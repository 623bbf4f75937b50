"""Runs an update or a new draw on as little of a trace as it can change."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint.traces.particles.aftermath import add_aftermath
from logjoint.traces.particles.changes import Asked, whole_change
from logjoint.traces.particles.patches import Patch
from logjoint.traces.particles.requests import steps_of
from logjoint.traces.particles.sweeps import Sweep, first_and_offsets, is_worth_sweeping, steps_from

if TYPE_CHECKING:
    from logjoint.traces.particles.trace import ParticleTrace


def change(trace: "ParticleTrace", rng: Any, asked: Asked) -> Patch:
    """With a selection, its weight is the ratio for accepting it."""
    call = asked.call(trace.particles, np.random.default_rng(rng), trace=trace)
    track, steps = steps_of(trace.program, [*asked.constraints, *asked.selection])
    if track is not None and (length := trace.histories[track.number].length):
        start, offsets = first_and_offsets(steps, length)
        if is_worth_sweeping(track, len(offsets), steps_from(start, length), trace.particles):
            patch, is_reversed = Patch([], [], 0.0), bool(asked.selection)
            Sweep(call, track, start, patch, is_reversed).edit(offsets, asked)
            add_aftermath(call, track.number, patch, is_reversed)
            return patch
    return trace.present.built(asked.outline(), whole_change, trace.present, asked)(call)
