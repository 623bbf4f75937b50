"""Finds the program for a model and its arguments, tracing it only if none fits.

Integers, and a proposal's real numbers, are inputs of the program wherever the code allows that.
"""

import weakref
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.tracing import symbol
from logjoint.modeling.models import Model
from logjoint.modeling.symbolic import trace_model
from logjoint.traces.particles.fingerprints import Fingerprint, settings
from logjoint.traces.particles.programs import Argument, Program, placeholders
from logjoint.traces.particles.views import NeedsAllSteps, TraceView
from logjoint.traces.trace import Trace

if TYPE_CHECKING:
    from logjoint.traces.particles.trace import ParticleTrace

_REMEMBERED = 32
# A program with more data than this lives only as long as a model or trace that uses it.
_MOST_BYTES_KEPT = 1 << 20


class _Known(NamedTuple):
    program: Callable[[], Program | None]
    code: Any
    names: list[str]
    kinds: dict[str, Any]  # Of the arguments that are inputs of the program.
    rest: Fingerprint  # Of everything else.


_known: list[_Known] = []


def _is_particles(value: Any) -> bool:
    return isinstance(value, Trace) and value.particles is not None


def _kind(value: Any, particles: int) -> Any:
    """What sort of input an argument could be; None if it must be a constant."""
    kind = type(value)
    if kind is int or kind is np.int64:
        return "integer" if value >= 0 else None  # A negative index counts from the end.
    if kind is float or kind is np.float64:
        return "real"
    if isinstance(value, np.ndarray) and value.shape == (particles,) and value.dtype.kind in "iu":
        return "indices"
    return None


def _fits(kinds: dict[str, Any], arguments: dict[str, Any], particles: int) -> bool:
    for name, kind in kinds.items():
        value = arguments[name]
        if type(kind) is str:
            if _kind(value, particles) != kind:
                return False
        elif not _is_particles(value) or kind.program is not (
            value.present if kind.by_step else value.exact
        ):
            return False
    return True


def recall(
    setting: list[Any],
    arguments: dict[str, Any],
    particles: int,
    make_model: Callable[[], Model],
    trace: Any,
) -> Program:
    """The program for these arguments and this `setting`: the function, then all else it needs.

    `trace` is the first of the arguments that is a trace of particles, if any is.
    """
    shelf: list[_Known] = _known if trace is None else trace.program.dependents
    code, names = getattr(setting[0], "__code__", None), list(arguments)

    def rest(kinds: Container[str]) -> list[Any]:
        return [*setting, *[arguments[name] for name in names if name not in kinds]]

    for known in reversed(shelf):
        if known.code is code and known.names == names and _fits(known.kinds, arguments, particles):
            program = known.program()
            if program is not None and known.rest.matches(rest(known.kinds)):
                return program
    made, kinds = _trace(make_model(), particles)
    # Taken after tracing, which may itself have changed something that the code can see.
    fingerprint = Fingerprint(rest(kinds)).keep()
    size = sum(item.nbytes for item in fingerprint.found if isinstance(item, np.ndarray))
    is_held = trace is not None or size <= _MOST_BYTES_KEPT
    if not is_held:
        weakref.finalize(made, fingerprint.found.clear)
    known = _Known(
        (lambda: made) if is_held else weakref.ref(made), code, names, kinds, fingerprint
    )
    shelf[:] = [*shelf[1 - _REMEMBERED :], known]
    return made


def program_for(model: Model, particles: int) -> Program:
    """The program of a bound model."""
    if (key := f"program for {particles}") not in model.cache:
        trace = next(filter(_is_particles, model.arguments.values()), None)
        model.cache[key] = recall(settings(model), model.arguments, particles, lambda: model, trace)
    return model.cache[key]


def _trace(model: Model, particles: int) -> tuple[Program, dict[str, Any]]:
    arguments = model.arguments
    is_proposal = any(map(_is_particles, arguments.values()))
    kinds = {name: _kind(value, particles) for name, value in arguments.items()}
    wanted = [name for name, kind in kinds.items() if kind and (is_proposal or kind != "real")]

    def attempt(names: list[str]) -> Program | None:
        try:
            program = _trace_with(model, {name: kinds[name] for name in names})
        except Exception:  # The code needs one of them as a number.
            return None
        return program if _is_sound(program, is_proposal) else None

    program = attempt(wanted) if wanted else None
    if program is None and len(wanted) > 1:
        usable = [name for name in wanted if attempt([name])]
        program = attempt(usable) if 0 < len(usable) < len(wanted) else None
    program = program or _trace_with(model, {})
    return program, {name: kinds[name] for name in program.arguments} | dict(program.views)


def _is_sound(program: Program, is_proposal: bool) -> bool:
    """An array of one index a particle must be used as such, and inputs must add no branches."""
    varying = {argument.node for argument in program.arguments.values() if argument.varies}
    if varying:
        addressed: list[Any] = [
            *program.sites,
            *(read for view in program.views.values() for read in view.reads),
        ]
        if not varying <= placeholders([node for each in addressed for node in each.indices]):
            return False
    inputs = {argument.node for argument in program.arguments.values() if not argument.varies}
    conditions = [site.active for site in program.sites if site.active is not None]
    conditions += [condition for site in program.sites for condition, _ in site.branches]
    return is_proposal or inputs.isdisjoint(placeholders(conditions))


def _trace_with(model: Model, kinds: dict[str, Any], by_step: bool = True) -> Program:
    given: dict[str, Any] = model.arguments
    arguments = {
        name: Argument(g.placeholder((), name), kind == "indices") for name, kind in kinds.items()
    }
    traces: dict[str, ParticleTrace] = {name: x for name, x in given.items() if _is_particles(x)}
    views = {
        name: TraceView(trace.present if by_step else trace.exact, by_step)
        for name, trace in traces.items()
    }
    for name, argument in arguments.items():
        given[name] = symbol(argument.node, float if kinds[name] == "real" else int)
    values, count = list((given | views).values()), len(model.args)
    symbolic = model.replace(
        args=tuple(values[:count]), kwargs=dict(zip(model.kwargs, values[count:], strict=True))
    )
    try:
        graph = trace_model(symbolic, dynamic=True)
    except NeedsAllSteps:
        return _trace_with(model, kinds, by_step=False)
    return Program(symbolic, arguments, views, graph.sites, graph.retval)
