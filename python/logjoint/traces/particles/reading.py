"""What is read from a trace of particles, worked out from the latents that it stores."""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.node import Node
from logjoint.graph.tracing import Traced, as_traced
from logjoint.modeling import nests
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.traces.choice_maps import ChoiceMap, as_map
from logjoint.traces.choices import Choice
from logjoint.traces.masks import AbsentError
from logjoint.traces.particles.plan import Call, Plan, Results, as_type, possible_or_not
from logjoint.traces.particles.programs import Track
from logjoint.traces.particles.requests import feed, outline, selection_for
from logjoint.traces.particles.worlds import World, stored, the_trace
from logjoint.traces.selection import is_under
from logjoint.values import ValueTree, VarName, indices
from logjoint.values.varname import suggestion

if TYPE_CHECKING:
    from logjoint.traces.particles.trace import ParticleTrace

_NUMERIC = Traced | int | float | np.number | np.ndarray


def _read(
    trace: "ParticleTrace",
    key: Hashable,
    output: Callable[[Plan, World], Callable[[Results], Any]],
    **fields: Any,
) -> Any:
    """`output` adds results to a plan and says how to read them. The key tells it from others."""

    def build() -> Callable[[Call], Any]:
        plan = Plan()
        finish, run = output(plan, stored(trace.present, plan, the_trace)), plan.compile()
        return lambda call: finish(run(call))

    call = Call(trace=trace, particles=trace.particles, rng=None, **fields)
    return trace.present.built(key, build)(call)


def compute(trace: "ParticleTrace", key: Hashable, nodes: Sequence[Node]) -> list[Any]:
    """Nodes of the trace's program, for every particle. The key tells one list from another."""

    def output(plan: Plan, world: World) -> Callable[[Results], Any]:
        places = list(map(plan.output, world.resolve(nodes)))
        return lambda results: [results[at] for at in places]

    return _read(trace, key, output)


def score(trace: "ParticleTrace") -> Any:
    """The log joint."""
    terms = _read(trace, "score", lambda plan, world: itemgetter(plan.output(world.score())))
    return as_type(possible_or_not(terms), float)


def project(trace: "ParticleTrace", selection: Any) -> Any:
    """The log density of the selected sites."""
    chosen = selection_for(trace.present, selection, trace.particles, latent_only=False)

    def output(plan: Plan, world: World) -> Callable[[Results], Any]:
        table = feed(plan, chosen, "selection")
        terms = [world.terms(each.site, table.selects(each)) for each in world.entries if each.site]
        return itemgetter(plan.output(total(terms)))

    return possible_or_not(_read(trace, ("project", outline(chosen)), output, selection=chosen))


def retval(trace: "ParticleTrace") -> Any:
    """What the model returned, with the particles first in each number or array."""
    if isinstance(returned := trace.present.retval, ModelError):
        raise returned
    leaves = nests.leaves(returned)
    traced = [as_traced(leaf) for leaf in leaves if isinstance(leaf, _NUMERIC)]
    arrays = compute(trace, "retval", [x.node for x in traced])
    if trace.unfinished is not None:
        arrays = [array[:, : trace.histories[-1].length] for array in arrays]
    values = (as_type(array, x.dtype) for array, x in zip(arrays, traced, strict=True))
    traces = {id(view): trace.arguments[name] for name, view in trace.present.views.items()}
    return nests.refill(
        returned,
        [next(values) if isinstance(x, _NUMERIC) else traces.get(id(x), x) for x in leaves],
    )


def choices(trace: "ParticleTrace") -> Any:
    """The latents by address."""
    return as_choice_map(trace, _values(trace, None, lambda site: site.role is Role.LATENT))


def as_choice_map(trace: "ParticleTrace", found: Sequence[Choice]) -> Any:
    """The simplest container for some of a trace's values."""
    return as_map(found, trace.particles, VarName(spelling=trace.model.spelling))


def value_at(trace: "ParticleTrace", name: VarName) -> Any:
    """What lies at or under an address."""
    if (row := _stored_step(trace, name)) is not None:
        return row
    found, container = trace.scattered.get(name.names) or _variables_under(trace, name)
    if isinstance(container, ValueTree) and indices.Cells in map(type, name.index):
        container = ChoiceMap(found, trace.particles, VarName(spelling=trace.model.spelling))
    try:
        return container[name]
    except KeyError as error:
        raise error if isinstance(error, AbsentError) else AbsentError(error.args[0]) from None


def _variables_under(trace: "ParticleTrace", name: VarName) -> tuple[list[Choice], Any]:
    found = _values(trace, name.names, lambda site: is_under(site.address, name))
    if not found:
        near = suggestion(name, (site.address for site in trace.present.sites))
        raise AbsentError(f"the trace has no site '{name}'{near}")
    container = as_choice_map(trace, found)
    if len(trace.present.by_names.get(name.names, ())) > 1:
        trace.scattered[name.names] = found, container
    return found, container


def _stored_step(trace: "ParticleTrace", name: VarName) -> Any:
    """One step of a loop's latent, if the history has it as it stands."""
    track = trace.program.track_of(name)
    if track is None or track.number >= len(trace.histories):
        return None
    history, (site, *others) = trace.histories[track.number], trace.program.by_names[name.names]
    step = track.step_entry(name)
    if type(step) is not int or step >= history.length or others or site.step is None:
        return None
    is_whole_step = len(name.index) == len(site.step.address.index) == len(track.prefix.index) + 1
    if site.role is not Role.LATENT or site.active or not is_whole_step:
        return None
    return as_type(history.read(step)[track.columns.index(site.step.value)], site.dtype)


def _values(
    trace: "ParticleTrace", key: Hashable, is_chosen: Callable[[SiteGraph], bool]
) -> list[Choice]:
    def output(plan: Plan, world: World) -> Callable[[Results], Any]:
        return plan.emit(
            [world.entry(s) for s in world.sites if s.failure is None and is_chosen(s)]
        )

    found = _read(trace, ("values", key), output)
    if (track := trace.unfinished) is None:
        return found
    return [_so_far(choice, track, trace.histories[-1].length) for choice in found]


def _so_far(choice: Choice, track: Track, length: int) -> Choice:
    """A choice as it would be if its loop ended at the step that a filter has reached."""
    index, at = choice.address.index, len(track.prefix.index)
    if choice.address.names not in track.names:
        return choice
    if choice.flag is not None and index[at:][:1] in ((), (range(track.loop.length),)):
        choice = choice._replace(
            indices=tuple(keys[:, :length] if keys.ndim > 1 else keys for keys in choice.indices),
            value=choice.value[:, :length],
            flag=choice.flag[:, :length],
        )
    elif index[at:][:1] != (indices.Cells(np.arange(length)),) or indices.Cells in map(
        type, index[at + 1 :]
    ):
        return choice
    index = (*index[:at], range(length), *index[at + 1 :]) if len(index) > 1 else ()
    return choice._replace(address=choice.address.with_index(index))
