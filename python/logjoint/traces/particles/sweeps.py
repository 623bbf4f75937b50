"""An edit that goes through a loop step by step, for as long as it changes the carry.

One step is compiled, so neither how far the edit reaches nor how long the loop is matters to that.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.traces import complaints
from logjoint.traces.choices import Choice
from logjoint.traces.particles.changes import Asked, output_outcome
from logjoint.traces.particles.checks import in_particle, with_keys
from logjoint.traces.particles.edits import cells_used
from logjoint.traces.particles.flags import NO, any_after, both, either
from logjoint.traces.particles.patches import Patch
from logjoint.traces.particles.plan import Call, Plan
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.sheet import Array, clipped
from logjoint.traces.particles.windows import Window, carries_into
from logjoint.traces.particles.worlds import surround_stored, the_trace

# The Python around one step takes about as long as a step of this many particles.
_PARTICLES_A_CALL = 1000
_ALWAYS_SWEPT = 32


def first_and_offsets(steps: Sequence[Any], length: int) -> tuple[Any, list[int]]:
    """The earliest of some steps, and how far after it, in any particle, each of them lies."""
    if all(type(step) is int for step in steps):
        start = clipped(min(steps), length)
        return start, sorted({clipped(step, length) - start for step in steps})
    table = clipped(np.array(np.broadcast_arrays(*steps), dtype=np.intp), length)
    start = table.min(axis=0)
    return start, [0] if len(steps) == 1 else np.unique(table - start).tolist()


def steps_from(start: Any, length: int) -> int:
    """The most steps that any particle has from its start to the end."""
    return length - (start if type(start) is int else int(start.min()))


def is_worth_sweeping(track: Track, addressed: int, room: int, particles: int) -> bool:
    """False where few particles and many steps make it quicker to evaluate the loop at once."""
    steps = min(addressed * (1 + track.reach), room)
    return steps <= _ALWAYS_SWEPT or steps * _PARTICLES_A_CALL <= track.loop.length * particles


class _Stepped(NamedTuple):
    patch: Patch
    is_settled: bool  # Whether every particle's carry is as it was.
    uses: list[tuple[Array, Array]]  # As `cells_used` gives them.


def _step_change(
    program: Program, track: Track, varies: bool, asked: Asked, is_reversed: bool
) -> Callable[[Call], _Stepped]:
    """The Call's rows are the old step before, the old step, and the new step before."""
    plan = Plan()
    window = Window(plan, track, 1, varies, surround_stored(program, plan, the_trace).definitions)
    request = asked.fed(plan)
    entering = carries_into(track, plan, window.start, 2)
    (edit,), (old,), differs = window.edit([request], entering), window.old, NO
    edit.check()
    for carry in track.loop.carries_out:
        if (now := edit.new.node(carry)) is not old.node(carry):
            differs = either(differs, any_after(g.apply("not_equal", now, old.node(carry)), 0))
    flag, changes = plan.output_flag(both(differs, old.gate)), window.output_changes([edit])
    uses = [tuple(map(plan.output, pair)) for pair in cells_used([edit], request.constraints)]
    weight, discard = output_outcome(plan, edit, is_reversed)
    run = plan.compile()

    def change(call: Call) -> _Stepped:
        results = run(call)
        patch = changes.patch(call.start, results, results[weight])
        patch.discard = discard(results)
        counts = [(results[taken], results[given]) for taken, given in uses]
        return _Stepped(patch, results[flag] is None, counts)

    return change


class Sweep:
    """Adds steps to a patch. The Call has `.trace`. For `is_reversed`, see `output_outcome`."""

    def __init__(
        self, call: Call, track: Track, start: Any, patch: Patch, is_reversed: bool
    ) -> None:
        self.call, self.track, self.start, self.patch = call, track, start, patch
        self._is_reversed, self._is_settled = is_reversed, True
        self._history = call.trace.history_from(track, start - 1)
        call.length = self._history.length
        self._room = steps_from(start, call.length)
        # The latest step as it was, and as it is now.
        self._old: Sequence[Array] = ()
        self._new: Sequence[Array] = ()

    def edit(self, offsets: Sequence[int], asked: Asked) -> None:
        """Do what is asked at these offsets from the start."""
        change = self._compiled(asked)
        taken: list[Any] = [0.0] * len(asked.constraints)
        for k, next_addressed in zip(offsets, [*offsets[1:], self._room], strict=True):
            if self._is_settled:
                self._old = self._new = self._history.read(self.start + (k - 1))
            uses = self._step(change, self.start + k)
            taken = [so_far + now for so_far, (now, _) in zip(taken, uses, strict=True)]
            self._follow(range(k + 1, next_addressed))
        for constraint, count, (_, given) in zip(asked.constraints, taken, uses, strict=True):
            if (unused := count < given).any():
                raise _unused(constraint, int(unused.argmax()))

    def carry_on(self, width: int) -> None:
        """Go on after a window, whose changes the patch has."""
        last, self._is_settled = self.start + (width - 1), False
        self._passed(last, self._history.read(last), self.patch)
        self._follow(range(width, self._room))

    def _compiled(self, asked: Asked) -> Callable[[Call], _Stepped]:
        program, varies = self.call.trace.program, type(self.start) is not int
        key = "step change", self.track.number, varies, asked.outline(), self._is_reversed
        return program.built(
            key, _step_change, program, self.track, varies, asked, self._is_reversed
        )

    def _follow(self, offsets: range) -> None:
        if offsets and not self._is_settled:
            change = self._compiled(Asked())
            for k in offsets:
                self._step(change, self.start + k)
                if self._is_settled:
                    break

    def _step(self, change: Callable[[Call], _Stepped], step: Any) -> list[tuple[Array, Array]]:
        row = self._history.read(step)
        self.call.start, self.call.rows = step, (self._old, row, self._new)
        patch, self._is_settled, uses = change(self.call)
        self._passed(step, row, patch)
        self.patch.include(patch)
        return uses

    def _passed(self, step: Any, row: Sequence[Array], patch: Patch) -> None:
        self._old, self._new = row, (changed := list(row))
        for (_, at, column), value in zip(patch.places, patch.values, strict=True):
            if at == step if type(step) is int else at[0] == step[0]:
                changed[column] = value


def _unused(constraint: Choice, particle: int) -> Exception:
    keys = [key if type(key) is int else int(key[particle].flat[0]) for key in constraint.indices]
    return in_particle(with_keys(constraint.address, keys), complaints.UNUSED, particle)
