"""The graphs that make a trace or change one with every site evaluated."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from logjoint.modeling.site_graph import total
from logjoint.traces.choices import Choice
from logjoint.traces.particles.edits import Edit, Request, check_edits, discard_of
from logjoint.traces.particles.patches import Patch, State, output_changes, output_state
from logjoint.traces.particles.plan import Call, Plan, Results
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.particles.requests import feed, outline
from logjoint.traces.particles.worlds import (
    World,
    stored,
    surround,
    surround_stored,
    the_arguments,
    the_trace,
)


class Asked(NamedTuple):
    """Examples of the `.constraints` and `.selection` of the calls to come."""

    constraints: Sequence[Choice] = ()
    selection: Sequence[Choice] = ()
    when_absent: str | None = None

    def outline(self) -> Hashable:
        """All that the graph depends on."""
        return outline(self.constraints), outline(self.selection), self.when_absent

    def call(self, particles: int, rng: Any, **fields: Any) -> Call:
        """A Call that asks for just this."""
        return Call(
            particles=particles,
            rng=rng,
            constraints=self.constraints,
            selection=self.selection,
            **fields,
        )

    def fed(self, plan: Plan) -> Request:
        """The same as inputs of a graph."""
        constraints = feed(plan, self.constraints, "constraints")
        return Request(constraints, feed(plan, self.selection, "selection"), self.when_absent)


def output_outcome(
    plan: Plan, edit: Edit, is_reversed: bool
) -> tuple[int, Callable[[Results], list[Choice]]]:
    """Output an edit's log weight and its discard.

    If it `is_reversed`, the weight is instead a ratio to a way back that draws again what is gone.
    """
    removed = edit.removed()
    terms = [edit.log_weight(), *(each.terms() for each in removed if is_reversed)]
    return plan.output(total(terms)), plan.emit([] if is_reversed else discard_of(removed))


def new_trace(
    program: Program, old_program: Program | None, asked: Asked
) -> Callable[[Call], tuple[State, Any, list[Choice]]]:
    """Gives the state, log weight and discard. The Call has `.arguments`, and any old `.trace`."""
    plan = Plan()
    old = None if old_program is None else stored(old_program, plan, the_trace)
    around, request = surround(program, plan, the_arguments), asked.fed(plan)
    edit = Edit(plan, World(program.sites, {}), around.definitions, request, old)
    around.check(plan, edit.new)
    check_edits(plan, [edit], request.constraints)
    state = output_state(plan, program.top, program.tracks, edit.new)
    weight, discard = output_outcome(plan, edit, is_reversed=False)
    run = plan.compile()

    def make(call: Call) -> tuple[State, Any, list[Choice]]:
        results = run(call)
        return state(results), results[weight], discard(results)

    return make


def whole_change(program: Program, asked: Asked) -> Callable[[Call], Patch]:
    """A change to the Call's `.trace`, which keeps its model."""
    plan = Plan()
    around, request = surround_stored(program, plan, the_trace), asked.fed(plan)
    old = World(program.sites, around.definitions)
    edit = Edit(plan, old, around.definitions, request, old)
    around.check(plan, edit.new)
    check_edits(plan, [edit], request.constraints)
    return compile_change(plan, program, program.tracks, edit, bool(asked.selection))


def compile_change(
    plan: Plan, program: Program, tracks: Sequence[Track], edit: Edit, is_reversed: bool
) -> Callable[[Call], Patch]:
    """An edit that may change the arrays of a program, and these loops as wholes."""
    assert edit.old is not None
    changes = output_changes(plan, program, tracks, edit.old, edit.new)
    weight, discard = output_outcome(plan, edit, is_reversed)
    run = plan.compile()

    def change(call: Call) -> Patch:
        results = run(call)
        patch = changes(call, results, results[weight])
        patch.discard = discard(results)
        return patch

    return change
