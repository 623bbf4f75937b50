"""The pieces of a particle filter along one loop of a model."""

from operator import attrgetter
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.errors import ModelError
from logjoint.modeling.definitions import check_can_draw
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role
from logjoint.traces.particles.aftermath import completion
from logjoint.traces.particles.edits import Edit, Request
from logjoint.traces.particles.kernel import Kernel
from logjoint.traces.particles.plan import Call, Plan, possible_or_not
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.recall import program_for
from logjoint.traces.particles.sheet import Sheet, as_lineage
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
        latents = len(track.latents)
        row_bytes = 4 + sum(8 * node.size for node in track.columns[:latents])
        self.bytes_needed = size = self.length * particles * row_bytes
        kernel, columns, weight = program.built(("step", track.number), _step, program, track)
        # The first step reads no row, but its graph has inputs for one.
        no_row = tuple(np.zeros((particles, *node.shape)) for node in track.columns)
        native = kernel.native(particles)
        self._step = _core.FilterStep(native, columns, latents, weight, no_row, size).run
        self._call = Call()

    def start(self, rng: np.random.Generator) -> tuple[ParticleTrace, Any]:
        """Everything before the loop, and its log weight."""
        first, weight = generate(
            self.model, rng, None, self.particles, self.program.before(self.track)
        )
        columns = [np.zeros((self.particles, 0, *node.shape)) for node in self.track.columns]
        state = first.arrays, [*first.histories, Sheet(columns, 0)]
        return ParticleTrace(self.model, self.program, self.particles, state, self.track), weight

    def advance(
        self, rng: np.random.Generator, trace: ParticleTrace, t: int, pending: Any
    ) -> tuple[ParticleTrace, float, float]:
        """Draw step t and resample. Also gives the log mean weight and the effective size.

        `pending` is None or log weights so far.
        """
        call, arrays, (*others, history) = self._call, trace.arrays, trace.histories
        call.trace, call.t = trace, t
        if type(history) is Sheet:
            history = as_lineage(history, len(self.track.columns))
        history, ancestors, log_mean, size = self._step(call, rng, history, pending)
        if history is None:
            raise degenerate(f"at step {t} of '{self.track.prefix}'", log_mean)
        if arrays:
            arrays = _core.take_rows(tuple(arrays), ancestors)
        if others:
            others = [
                as_lineage(other, len(track.columns)).resampled(ancestors)
                for other, track in zip(others, self.program.tracks, strict=False)
            ]
        state = arrays, [*others, history]
        trace = ParticleTrace(self.model, self.program, self.particles, state, self.track)
        return trace, log_mean, size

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
        complete = program.built(("finish", track.number), completion, program, track)
        state, weight = complete(Call(trace=trace, particles=self.particles, rng=rng))
        return ParticleTrace(self.model, program, self.particles, state), possible_or_not(weight)


def degenerate(when: str, log_mean: float) -> ModelError:
    """The error for weights that cannot be normalised."""
    if log_mean == -np.inf:
        return ModelError(
            f"every particle has zero weight {when}. Use more particles, or an observation "
            "distribution that gives the data there some probability"
        )
    return ModelError(f"a particle has infinite weight {when}")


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


def _step(program: Program, track: Track) -> tuple[Kernel, list[int], int]:
    """One step drawn from its prior, with the places of its columns and its log weight."""
    plan = Plan()
    step = plan.input((), attrgetter("t"), False)
    carries = carries_into(track, plan, step, 0)
    outside = surround_stored(program, plan, the_trace).definitions
    definitions = step_definitions(track, outside, step) | carries
    edit = Edit(plan, World(sites_at(track, step), {}, free=track.free), definitions, Request())
    edit.check()
    columns = [plan.output(edit.new.node(node)) for node in track.columns]
    weight = plan.output(edit.log_weight())
    return plan.compile(), columns, weight
