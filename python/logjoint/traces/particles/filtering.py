"""The pieces of a particle filter along one loop of a model."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.errors import ModelError
from logjoint.modeling.definitions import check_can_draw
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role
from logjoint.traces.particles.changes import Asked, new_trace
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.history import Archive, Lineage
from logjoint.traces.particles.plan import Call, Plan, possible_or_not
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.recall import program_for
from logjoint.traces.particles.trace import ParticleTrace, generate
from logjoint.traces.particles.windows import carries_into, sites_at, step_definitions
from logjoint.traces.particles.worlds import World, surround_stored, the_trace
from logjoint.values import VarName
from logjoint.values.varname import suggestion


class Filter:
    """Extends traces step by step, drawing each step's latents from their priors."""

    def __init__(self, model: Model, along: Any, particles: int) -> None:
        self.model, self.particles = model, particles
        self.program = program = program_for(model, particles)
        self.track = track = _find_track(program, VarName.of(along, model.spelling))
        self.length = track.loop.length
        for site in program.sites:
            if site.role is Role.LATENT:
                check_can_draw(site)
        self._step = program.built(("step", track.number), _step_function, program, track)
        # The first step reads no row, but its graph has inputs for one.
        self._no_row = [np.zeros((particles, *node.shape)) for node in track.columns]
        row_bytes = particles * (4 + sum(8 * node.size for node in track.columns))
        self._archive = Archive(self.length * row_bytes)

    def start(self, rng: np.random.Generator) -> tuple[ParticleTrace, Any]:
        """Everything before the loop, and its log weight."""
        first, weight = generate(
            self.model, rng, None, self.particles, self.program.before(self.track)
        )
        state = first.arrays, [*first.histories, Lineage([], None, None, 0)]
        return ParticleTrace(self.model, self.program, self.particles, state, self.track), weight

    def extend(self, rng: np.random.Generator, trace: ParticleTrace) -> tuple[list[Any], Any]:
        """The next step's row, and the log density of what it observes, NaN where invalid."""
        history = trace.histories[-1]
        t = history.length
        before = history.read(t - 1) if t else self._no_row
        return self._step(Call(trace=trace, particles=self.particles, rng=rng, t=t, before=before))

    def resample(self, trace: ParticleTrace, row: list[Any], ancestors: Any) -> ParticleTrace:
        """The trace with one more step, and then each particle replaced by its ancestor."""
        histories = []
        for history, track in zip(trace.histories, self.program.tracks):  # noqa: B905
            lineage = Lineage.of(history, len(track.columns))
            histories.append(lineage.resampled(ancestors, row if track is self.track else None))
        if self._archive.has_room:
            histories[-1].stow(self._archive)
        arrays = trace.arrays and _core.take_rows(list(trace.arrays), ancestors)
        return trace.with_state((arrays, histories))

    def checked(self, moved: Any, t: int) -> ParticleTrace:
        """What a move returned, which must be a trace of the same steps and particles."""
        if not isinstance(moved, ParticleTrace):
            mend = "; mh returns (trace, accepted)" if isinstance(moved, tuple) else ""
            raise TypeError(f"expected move to return a trace, got {type(moved).__name__}{mend}")
        is_same = moved.unfinished is self.track and moved.particles == self.particles
        if not is_same or moved.histories[-1].length != t + 1:
            raise ModelError(
                f"at step {t}, move returned a trace of other steps, particles or data"
            )
        return moved

    def finish(self, rng: np.random.Generator, trace: ParticleTrace) -> tuple[ParticleTrace, Any]:
        """Everything after the loop, and its log weight."""
        program, track = self.program, self.track
        state, weight = (trace.arrays, trace.histories), np.zeros(self.particles)
        if any(site.is_scored or site.loop or site.indices for site in program.sites_after(track)):
            through = program.through(track, self.length)
            make = program.built(("finish", track.number), new_trace, program, through, Asked())
            state, weight, _ = make(
                Call(trace=trace, particles=self.particles, rng=rng, arguments=trace.arguments)
            )
        return ParticleTrace(self.model, program, self.particles, state), possible_or_not(weight)


def _find_track(program: Program, name: VarName) -> Track:
    for track in program.tracks:
        if track.loop.name == name:
            return track
    loops = [site.loop for site in program.sites if site.loop and site.loop.name]
    if any(loop.name == name for loop in loops):
        raise ModelError(
            f"the scan '{name}' comes after an `if` on a sampled value, so it cannot be filtered "
            "along. Use np.where, or move the `if` into the step"
        )
    near = suggestion(name, (loop.name for loop in loops if loop.name))
    raise ModelError(f"the model has no outermost scan named '{name}' with sites in it{near}")


def _step_function(program: Program, track: Track) -> Callable[[Call], tuple[list[Any], Any]]:
    plan = Plan()
    step = plan.input((), attrgetter("t"), False)
    carries = carries_into(track, plan, step, attrgetter("before"))
    definitions = step_definitions(
        track, surround_stored(program, plan, the_trace).definitions, step, carries
    )
    edit = Edit(plan, World(sites_at(track, step), {}, free=track.free), definitions, Request())
    edit.check()
    columns = [plan.output(edit.new.node(node)) for node in track.columns]
    weight, run = plan.output(edit.log_weight()), plan.compile()

    def extend(call: Call) -> tuple[list[Any], Any]:
        results = run(call)
        return [results[at] for at in columns], results[weight]

    return extend
