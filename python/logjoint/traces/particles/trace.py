"""A trace of many particles. It stores their latents, and works out the rest when asked."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.node import Node
from logjoint.graph.tracing import Traced, as_traced
from logjoint.modeling import nests
from logjoint.modeling.models import Model, ModelFunction
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.modeling.symbolic import trace_model
from logjoint.traces import complaints
from logjoint.traces.choice_maps import ChoiceMap, as_map
from logjoint.traces.choices import Choice
from logjoint.traces.masks import AbsentError
from logjoint.traces.particles.aftermath import add_aftermath
from logjoint.traces.particles.changes import Asked, new_trace, whole_change
from logjoint.traces.particles.metropolis import Metropolis
from logjoint.traces.particles.patches import Patch, State
from logjoint.traces.particles.plan import Call, Plan, as_type, possible_or_not
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.recall import program_for, recall
from logjoint.traces.particles.requests import (
    constraints_for,
    feed,
    outline,
    selection_for,
    steps_of,
)
from logjoint.traces.particles.shortcuts import Shortcut
from logjoint.traces.particles.sweeps import Sweep, first_and_offsets, is_worth_sweeping, steps_from
from logjoint.traces.particles.worlds import World, stored, the_trace
from logjoint.traces.selection import is_under
from logjoint.traces.trace import Trace
from logjoint.values import ValueTree, VarName, indices
from logjoint.values.varname import suggestion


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

    def _call(self, rng: Any = None, **fields: Any) -> Call:
        return Call(trace=self, particles=self.particles, rng=rng, **fields)

    def _compute(
        self, key: Any, nodes: Callable[[Plan, World], Sequence[Node]], **fields: Any
    ) -> list[Any]:
        def build() -> Callable[[Call], list[Any]]:
            plan = Plan()
            places = list(map(plan.output, nodes(plan, stored(self.present, plan, the_trace))))
            run = plan.compile()
            return lambda call: [results[at] for results in [run(call)] for at in places]

        return self.present.built(key, build)(self._call(**fields))

    def compute(self, key: Any, nodes: Sequence[Node]) -> list[Any]:
        """Nodes of the program, for every particle. The key tells one list from another."""
        return self._compute(key, lambda _, world: world.resolve(nodes))

    @cached_property
    def score(self) -> Any:
        (score,) = self._compute("score", lambda _, world: [world.score()])
        return as_type(possible_or_not(score), float)

    @cached_property
    def retval(self) -> Any:
        if isinstance(retval := self.present.retval, ModelError):
            raise retval
        leaves = nests.leaves(retval)
        traced = [
            as_traced(x)
            for x in leaves
            if isinstance(x, Traced | int | float | np.number | np.ndarray)
        ]
        arrays = self.compute("retval", [x.node for x in traced])
        if self.unfinished is not None:
            arrays = [array[:, : self.histories[-1].length] for array in arrays]
        values = (as_type(array, x.dtype) for array, x in zip(arrays, traced, strict=True))
        traces = {id(view): self.arguments[name] for name, view in self.present.views.items()}
        return nests.refill(
            retval,
            [
                next(values)
                if isinstance(x, Traced | int | float | np.number | np.ndarray)
                else traces.get(id(x), x)
                for x in leaves
            ],
        )

    def values_of(self, key: Any, chosen: Callable[[SiteGraph], bool]) -> list[Choice]:
        """The values of the chosen sites. The key tells one choice of sites from another."""

        def build() -> Callable[[Call], list[Choice]]:
            plan = Plan()
            world = stored(self.present, plan, the_trace)
            sites = [site for site in world.sites if site.failure is None and chosen(site)]
            fill, run = plan.emit(list(map(world.entry, sites))), plan.compile()
            return lambda call: fill(run(call))

        choices = self.present.built(("values", key), build)(self._call())
        if (track := self.unfinished) is None:
            return choices
        return [_first_steps(choice, track, self.histories[-1].length) for choice in choices]

    def _as_map(self, choices: Sequence[Choice]) -> Any:
        return as_map(choices, self.particles, VarName(spelling=self.model.spelling))

    @property
    def choices(self) -> Any:
        return self._as_map(self.values_of(None, lambda site: site.role is Role.LATENT))

    def __getitem__(self, address: Any) -> Any:
        name = VarName.of(address, self.model.spelling)
        if (row := self._stored_step(name)) is not None:
            return row
        choices = self.values_of(name.names, lambda site: is_under(site.address, name))
        if not choices:
            near = suggestion(name, (site.address for site in self.present.sites))
            raise AbsentError(f"the trace has no site '{name}'{near}")
        found = self._as_map(choices)
        if isinstance(found, ValueTree) and indices.Cells in map(type, name.index):
            found = ChoiceMap(choices, self.particles, VarName(spelling=self.model.spelling))
        try:
            return found[name]
        except KeyError as error:
            raise error if isinstance(error, AbsentError) else AbsentError(error.args[0]) from None

    def __contains__(self, address: Any) -> bool:
        try:
            self[address]
        except AbsentError:
            return False
        return True

    def _stored_step(self, name: VarName) -> Any:
        """One step of a loop's latent, if the history has it as it stands."""
        track = self.program.track_of(name)
        step = None if track is None else track.step_entry(name)
        if track is None or type(step) is not int or track.number >= len(self.histories):
            return None
        history, (site, *others) = self.histories[track.number], self.program.by_names[name.names]
        if (
            others
            or site.role is not Role.LATENT
            or site.active
            or site.step is None
            or step >= history.length
        ):
            return None
        if len(name.index) != len(track.prefix.index) + 1 or len(site.step.address.index) != len(
            name.index
        ):
            return None
        return as_type(history.read(step)[track.columns.index(site.step.value)], site.dtype)

    def _swept(self, call: Call, asked: Asked, key: Hashable) -> Patch | None:
        """The change, if it lies in some steps of a loop and is best made step by step."""
        track, steps = steps_of(self.program, [*asked.constraints, *asked.selection])
        if track is None or not (length := self.histories[track.number].length):
            return None
        start, offsets = first_and_offsets(steps, length)
        if not is_worth_sweeping(track, len(offsets), steps_from(start, length), self.particles):
            return None
        patch = Patch([], [], 0.0)
        Sweep(call, track, patch, bool(asked.selection)).edit(start, offsets, asked, key)
        add_aftermath(call, track.number, patch, bool(asked.selection))
        return patch

    def _change(
        self, rng: Any, asked: Asked, model: Model
    ) -> tuple["ParticleTrace", Any, list[Choice]]:
        call = self._call(np.random.default_rng(rng), **asked._asdict())
        key, present = (outline(asked.constraints), outline(asked.selection)), self.present
        if model is self.model:
            patch = self._swept(call, asked, key)
            patch = patch or present.built(key, whole_change, present, asked)(call)
            return (
                self.with_state(patch.applied(self)),
                possible_or_not(patch.weight),
                patch.discard,
            )
        program, call.arguments = program_for(model, self.particles), model.arguments
        make = program.built((key, present), new_trace, program, present, asked)
        state, weight, discard = make(call)
        return (
            ParticleTrace(model, program, self.particles, state),
            possible_or_not(weight),
            discard,
        )

    def update(
        self, rng: Any, constraints: Any, args: Any = None
    ) -> tuple["ParticleTrace", Any, Any]:
        model = self._model_for(args)
        program = self.present if model is self.model else program_for(model, self.particles)
        asked = Asked(constraints_for(program, constraints, self.particles))
        trace, weight, discard = self._change(rng, asked, model)
        return trace, weight, self._as_map(discard)

    def regenerate(self, rng: Any, selection: Any) -> tuple["ParticleTrace", Any]:
        chosen = selection_for(self.present, selection, self.particles, latent_only=True)
        return self._change(rng, Asked((), chosen), self.model)[:2]

    def project(self, selection: Any) -> Any:
        chosen = selection_for(self.present, selection, self.particles, latent_only=False)

        def nodes(plan: Plan, world: World) -> list[Node]:
            table = feed(plan, chosen, "selection")
            terms = [
                world.terms(entry.site, table.selects(entry))
                for entry in world.entries
                if entry.site
            ]
            return [total(terms)]

        (terms,) = self._compute(("project", outline(chosen)), nodes, selection=chosen)
        return possible_or_not(terms)

    def move(
        self, rng: Any, proposal: ModelFunction, args: tuple[Any, ...]
    ) -> tuple["ParticleTrace", Any]:
        shortcut = self.unfinished and self.unfinished.shortcuts.get(proposal)
        state, accepted = (shortcut and shortcut.step(self, rng, args)) or self._move(
            rng, proposal, args
        )
        return ParticleTrace(
            self.model, self.program, self.particles, state, self.unfinished
        ), accepted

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


def _first_steps(choice: Choice, track: Track, length: int) -> Choice:
    """A choice without the steps, all flagged as absent, that a filter has yet to reach."""
    index, at = choice.address.index, len(track.prefix.index)
    has_all_steps = index[at:][:1] in ((), (range(track.loop.length),))
    if choice.flag is None or choice.address.names not in track.names or not has_all_steps:
        return choice
    return choice._replace(
        address=choice.address.with_index(index and (*index[:at], range(length), *index[at + 1 :])),
        indices=tuple(keys[:, :length] if keys.ndim > 1 else keys for keys in choice.indices),
        value=choice.value[:, :length],
        flag=choice.flag[:, :length],
    )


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
    choices = constraints_for(program, constraints, particles)
    asked = Asked(choices, (), complaints.ABSENT if rng is None else None)
    key = ("generate", outline(choices), rng is None)
    call = Call(particles=particles, rng=rng, arguments=model.arguments, **asked._asdict())
    state, weight, _ = program.built(key, new_trace, program, None, asked)(call)
    if program.arguments and not program.views and not np.isfinite(weight).any():
        trace_model(model, dynamic=True)  # Data that was an input has not been checked.
    return ParticleTrace(model, program, particles, state), possible_or_not(weight)
