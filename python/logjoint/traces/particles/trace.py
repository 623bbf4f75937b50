"""A trace of many particles. It stores their latents, and works out the rest when asked."""

from functools import cached_property
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling.models import Model, ModelFunction
from logjoint.modeling.symbolic import trace_model
from logjoint.traces import complaints
from logjoint.traces.masks import AbsentError
from logjoint.traces.particles import reading
from logjoint.traces.particles.changes import Asked, new_trace
from logjoint.traces.particles.metropolis import Metropolis
from logjoint.traces.particles.patches import State
from logjoint.traces.particles.plan import possible_or_not
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.recall import program_for, recall
from logjoint.traces.particles.requests import constraints_for, selection_for
from logjoint.traces.particles.sheet import History, Sheet
from logjoint.traces.particles.shortcuts import Shortcut
from logjoint.traces.particles.updating import change
from logjoint.traces.trace import Trace
from logjoint.values import VarName


class ParticleTrace(Trace):
    """See `Trace`. During a filter, the trace ends inside the loop `unfinished`."""

    particles: int

    def __init__(
        self,
        model: Model,
        program: Program,
        particles: int,
        state: State,
        unfinished: Track | None = None,
    ) -> None:
        self.model, self.program, self.particles = model, program, particles
        self.arrays, self.histories = state
        self.unfinished = unfinished

    def with_state(self, state: State) -> "ParticleTrace":
        """The same model's trace at other values."""
        return ParticleTrace(self.model, self.program, self.particles, state, self.unfinished)

    @property
    def arguments(self) -> dict[str, Any]:
        """The model's arguments by name."""
        return self.model.arguments

    @property
    def present(self) -> Program:
        """The program of the sites that the trace has, which is one for all of a filter's steps."""
        return self.program if self.unfinished is None else self.program.so_far(self.unfinished)

    @property
    def exact(self) -> Program:
        """The same with arrays as long as the steps so far, for code that depends on that."""
        if self.unfinished is None:
            return self.program
        return self.program.through(self.unfinished, self.histories[-1].length)

    def history_from(self, track: Track, step: Any) -> History:
        """A loop's history, with its carries from this step on, even if a filter dropped them."""
        history = self.histories[track.number]
        # Once a filter is over, its history is worth the form that is quickest to edit.
        is_left_over = self.unfinished is None and type(history) is not Sheet
        if is_left_over or not history.is_whole(step if type(step) is int else int(step.min())):
            nodes = self.present.tracks[track.number].stacked_columns
            columns = reading.compute(self, ("columns", track.number), nodes)
            history = Sheet([column[:, : history.length] for column in columns], history.length)
            self.histories = [
                history if k == track.number else h for k, h in enumerate(self.histories)
            ]
        return history

    @cached_property
    def score(self) -> Any:
        return reading.score(self)

    @cached_property
    def scattered(self) -> dict[tuple[str, ...], Any]:
        """Variables of several sites that have been read, since a loop will read them again."""
        return {}

    @cached_property
    def retval(self) -> Any:
        return reading.retval(self)

    @property
    def choices(self) -> Any:
        return reading.choices(self)

    def __getitem__(self, address: Any) -> Any:
        return reading.value_at(self, VarName.of(address, self.model.spelling))

    def __contains__(self, address: Any) -> bool:
        try:
            self[address]
        except AbsentError:
            return False
        return True

    def project(self, selection: Any) -> Any:
        return reading.project(self, selection)

    def update(
        self, rng: Any, constraints: Any, args: Any = None
    ) -> tuple["ParticleTrace", Any, Any]:
        model, count = self._model_for(args), self.particles
        program = self.present if model is self.model else program_for(model, count)
        asked = Asked(constraints_for(program, constraints, count))
        if model is self.model:
            patch = change(self, rng, asked)
            trace = self.with_state(patch.applied(self))
            weight, discard = patch.weight, patch.discard
        else:
            key, rng = (asked.outline(), self.present), np.random.default_rng(rng)
            make = program.built(key, new_trace, program, self.present, asked)
            state, weight, discard = make(
                asked.call(count, rng, trace=self, arguments=model.arguments)
            )
            trace = ParticleTrace(model, program, count, state)
        return trace, possible_or_not(weight), reading.as_choice_map(self, discard)

    def regenerate(self, rng: Any, selection: Any) -> tuple["ParticleTrace", Any]:
        chosen = selection_for(self.present, selection, self.particles, latent_only=True)
        patch = change(self, rng, Asked((), chosen))
        return self.with_state(patch.applied(self)), possible_or_not(patch.weight)

    def move(
        self, rng: Any, proposal: ModelFunction, args: tuple[Any, ...]
    ) -> tuple["ParticleTrace", Any]:
        shortcut = self.unfinished and self.unfinished.shortcuts.get(proposal)
        outcome = shortcut and shortcut.step(self, rng, args)
        state, accepted = outcome or self._move(rng, proposal, args)
        moved = ParticleTrace(self.model, self.program, self.particles, state, self.unfinished)
        return moved, accepted

    def _move(self, rng: Any, proposal: ModelFunction, args: tuple[Any, ...]) -> tuple[State, Any]:
        function, arguments = proposal.function, proposal.arguments(self, *args)
        moving = recall([function], arguments, self.particles, lambda: proposal(self, *args), self)
        moves = moving.built("move", Metropolis, moving, self.program)
        if self.unfinished is not None:
            Shortcut.offer(self.unfinished.shortcuts, proposal, moves, arguments)
        return moves.step(self, rng, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.unfinished is not None:
            raise TypeError(
                "a trace from the middle of a filter cannot be pickled; its choices can"
            )
        return _restored, (self.model, self.choices, self.particles)


def _restored(model: Model, choices: Any, particles: int) -> ParticleTrace:
    return generate(model, None, choices, particles)[0]


def generate(
    model: Model, rng: Any, constraints: Any, particles: int, program: Program | None = None
) -> tuple[ParticleTrace, Any]:
    """A trace and the density of what was not drawn. With no `rng`, nothing may be."""
    for name, given in model.arguments.items():
        if isinstance(given, ParticleTrace) and given.particles != particles:
            raise ModelError(f"{name} has {given.particles} particles, expected {particles}")
    program = program or program_for(model, particles)
    when_absent = complaints.ABSENT if rng is None else None
    asked = Asked(constraints_for(program, constraints, particles), (), when_absent)
    key, call = ("generate", asked.outline()), asked.call(particles, rng, arguments=model.arguments)
    state, weight, _ = program.built(key, new_trace, program, None, asked)(call)
    if program.arguments and not program.views and not np.isfinite(weight).any():
        trace_model(model, dynamic=True)  # Data that was an input has not been checked.
    return ParticleTrace(model, program, particles, state), possible_or_not(weight)
