"""The ways to make and move a trace, each for one run or for particles."""

import operator
from typing import Any

from logjoint.distributions.base import as_generator
from logjoint.modeling.models import Model, ModelFunction
from logjoint.traces.choice_maps import particles_of
from logjoint.traces.single import trace as single
from logjoint.traces.trace import Trace


def particle_count(particles: Any) -> int:
    """The number of particles, checked."""
    try:
        count = operator.index(particles)
    except TypeError:
        raise TypeError(f"expected particles to be a whole number, got {particles!r}") from None
    if not 1 <= count < 2**31:
        raise ValueError(f"expected from 1 to {2**31 - 1} particles, got {count}")
    return count


def _implied_particles(model: Model, choices: Any) -> int | None:
    counts = (each.particles for each in model.arguments.values() if isinstance(each, Trace))
    return particles_of(choices) or next(filter(None, counts), None)


def importance(model: Model, rng: Any, constraints: Any, particles: Any) -> tuple[Trace, Any]:
    """See `Model.importance`."""
    rng = as_generator(rng)
    count = (
        _implied_particles(model, constraints) if particles is None else particle_count(particles)
    )
    if count is None:
        return single.generate(model, rng, constraints)
    from logjoint.traces.particles import trace

    return trace.generate(model, rng, constraints, count)


def assess(model: Model, choices: Any) -> tuple[Any, Any]:
    """See `Model.assess`."""
    made: Trace
    if (count := _implied_particles(model, choices)) is None:
        made, score = single.generate(model, None, choices)
    else:
        from logjoint.traces.particles import trace

        made, score = trace.generate(model, None, choices, count)
    return score, made.retval


def mh(rng: Any, trace: Trace, proposal: Any, *args: Any) -> tuple[Trace, Any]:
    """One Metropolis-Hastings step. Returns the next trace, and whether the move was accepted.

    `proposal(trace, *args)` is a model. Its sites that the trace's model lacks are auxiliary: the
    reverse move scores the proposal, on the new trace, at the old values and the same auxiliaries.
    """
    if not isinstance(trace, Trace):
        raise TypeError(
            f"expected mh(rng, trace, proposal, *args), got {type(trace).__name__} for the trace"
        )
    if not isinstance(proposal, ModelFunction):
        got = (
            "a Model: pass it uncalled, with its arguments after it"
            if isinstance(proposal, Model)
            else repr(proposal)
        )
        raise TypeError(f"expected the proposal to be a function under @lj.model, got {got}")
    return trace.move(as_generator(rng), proposal, args)
