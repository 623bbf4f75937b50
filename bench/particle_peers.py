"""Filters in NumPy, JAX and GenJAX. As a program, prints one's seconds for bench.particles."""

import json
import math
import os
import sys

import numpy as np

from bench.timing import best_seconds

SIZES = ((1000, 200), (100_000, 20))  # particles and steps
DRIFT = 0.7


def readings_for(steps):
    rng = np.random.default_rng(1)
    return np.cumsum(rng.normal(size=steps)) + rng.normal(size=steps)


class Walk:
    """A random walk with normal readings. A state is a tuple, and the move drifts its last item."""

    first, noises = (0.0,), ("normal",)
    log_constant = -0.5 * math.log(2 * math.pi)  # of a reading's density

    @staticmethod
    def advance(xp, before, noise):
        return (before[0] + noise[0],)

    @staticmethod
    def log_reading(xp, value, reading):
        return -0.5 * (reading - value) ** 2

    @staticmethod
    def log_step(value, before, state):
        return -0.5 * (value - before) ** 2


class Manoeuvres:
    """A target whose speed changes fast or slowly by a hidden switch, with Student t readings."""

    first, noises = (False, 0.0, 0.0), ("uniform", "normal", "normal")
    log_constant = math.lgamma(2.5) - math.lgamma(2) - 0.5 * math.log(4 * math.pi)

    @staticmethod
    def advance(xp, before, noise):
        swerving = noise[0] < xp.where(before[0], 0.9, 0.2)
        speed = 0.5 * before[1] + xp.where(swerving, 1.0, 0.2) * noise[1]
        return swerving, speed, before[2] + speed + 0.5 * noise[2]

    @staticmethod
    def log_reading(xp, value, reading):
        return -2.5 * xp.log(1 + 0.25 * (reading - value) ** 2)

    @staticmethod
    def log_step(value, before, state):
        return -2.0 * (value - before - state[1]) ** 2


CASES = {"walk": Walk, "manoeuvres": Manoeuvres}


def drifted(xp, case, before, state, reading, normal, exponential):
    """The state after a Metropolis step, for which only the terms that change are worked out."""

    def log_target(value):
        return case.log_step(value, before, state) + case.log_reading(xp, value, reading)

    proposed = state[-1] + DRIFT * normal
    accepted = -exponential < log_target(proposed) - log_target(state[-1])
    return (*state[:-1], xp.where(accepted, proposed, state[-1]))


def numpy_filter(rng, case, readings, particles, moves):
    paths = [np.empty((len(readings), particles), type(first)) for first in case.first]
    parents = np.empty((len(readings), particles), dtype=np.intp)
    state = [np.full(particles, first) for first in case.first]
    draw = {"normal": rng.standard_normal, "uniform": rng.random}
    evidence, everyone = 0.0, np.arange(particles)
    for t, reading in enumerate(readings):
        before = state[-1]
        state = case.advance(np, state, [draw[kind](particles) for kind in case.noises])
        log_weights = case.log_reading(np, state[-1], reading)
        top = log_weights.max()
        running = np.cumsum(np.exp(log_weights - top))
        evidence += top + np.log(running[-1] / particles) + case.log_constant
        # Counting offspring is quicker than searching the running sum.
        ends = (running * (particles / running[-1]) + rng.random()).astype(np.intp)
        parents[t] = chosen = np.cumsum(np.bincount(ends, minlength=particles + 1)[:particles])
        state = [column[chosen] for column in state]
        if moves:
            noise = rng.standard_normal(particles), rng.standard_exponential(particles)
            state = drifted(np, case, before[chosen], state, reading, *noise)
        for path, column in zip(paths, state, strict=True):
            path[t] = column
    for t in reversed(range(len(readings))):
        for path in paths:
            path[t] = path[t][everyone]
        everyone = parents[t][everyone]
    return evidence, [path.T for path in paths]


def by_hand(case, particles):
    """A filter's two model-specific parts in JAX: a step with its log weights, and a move."""
    import jax
    import jax.numpy as jnp

    def extend(key, before, reading):
        keys = jax.random.split(key, len(case.noises))
        pairs = zip(case.noises, keys, strict=True)
        noise = [getattr(jax.random, kind)(own, (particles,)) for kind, own in pairs]
        state = case.advance(jnp, before, noise)
        return state, case.log_reading(jnp, state[-1], reading) + case.log_constant

    def move(key, before, state, reading):
        first, second = jax.random.split(key)
        noise = jax.random.normal(first, (particles,)), jax.random.exponential(second, (particles,))
        return drifted(jnp, case, before[-1], state, reading, *noise)

    return extend, move


def by_genjax(case, particles):
    """The same parts through GenJAX's `generate` and `update`, on a model of one step."""
    import genjax
    import jax
    import jax.numpy as jnp

    @genjax.gen
    def walk(before):
        position = genjax.normal(before[0], 1.0) @ "position"
        genjax.normal(position, 1.0) @ "reading"
        return (position,)

    @genjax.gen
    def manoeuvres(before):
        swerving = genjax.flip(jnp.where(before[0], 0.9, 0.2)) @ "swerving"
        speed = genjax.normal(0.5 * before[1], jnp.where(swerving, 1.0, 0.2)) @ "speed"
        position = genjax.normal(before[2] + speed, 0.5) @ "position"
        genjax.student_t(4.0, position, 1.0) @ "reading"
        return swerving, speed, position

    model = walk if case is Walk else manoeuvres
    names = ("swerving", "speed", "position")[-len(case.first) :]

    def extend(before, reading):
        trace, weight = model.generate({"reading": reading}, before)
        return trace.get_retval(), weight

    def move(before, state, reading):
        choices = dict(zip(names, state, strict=True), reading=reading)
        trace, _ = model.generate(choices, before)
        proposed = {"position": genjax.normal.sample(state[-1], jnp.float64(DRIFT))}
        moved, weight, _ = model.update(trace, proposed, before)
        accepted = -genjax.exponential.sample(jnp.float64(1)) < weight
        return jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old), moved.get_retval(), state
        )

    def for_all(function, *axes):
        return genjax.seed(genjax.modular_vmap(function, in_axes=axes, axis_size=particles))

    return for_all(extend, 0, None), for_all(move, 0, 0, None)


def jax_filter(parts, case, particles, moves):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    extend, move = parts(case, particles)

    def step(before, given):
        key, reading = given
        keys = jax.random.split(key, 3)
        state, log_weights = extend(keys[0], before, reading)
        top = log_weights.max()
        running = jnp.cumsum(jnp.exp(log_weights - top))
        ends = (running * (particles / running[-1]) + jax.random.uniform(keys[1])).astype(jnp.int32)
        chosen = jnp.cumsum(jnp.zeros(particles, jnp.int32).at[ends].add(1, mode="drop"))
        state = tuple(column[chosen] for column in state)
        if moves:
            state = move(keys[2], tuple(column[chosen] for column in before), state, reading)
        return state, (state, chosen, top + jnp.log(running[-1] / particles))

    def back(everyone, row):
        return row[1][everyone], tuple(column[everyone] for column in row[0])

    @jax.jit
    def run(key, readings):
        keys = jax.random.split(key, len(readings))
        first = tuple(jnp.full(particles, each) for each in case.first)
        _, (paths, parents, terms) = jax.lax.scan(step, first, (keys, readings))
        everyone = jnp.arange(particles, dtype=jnp.int32)
        return terms.sum(), jax.lax.scan(back, everyone, (paths, parents), reverse=True)[1]

    return lambda readings: jax.block_until_ready(run(jax.random.key(0), readings))


def main(peer, name):
    if hasattr(os, "sched_setaffinity"):  # One core, as the others have.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    results, parts = {}, {"jax": by_hand, "genjax": by_genjax}[peer]
    for particles, steps in SIZES:
        for moves in (False, True):
            run, readings = jax_filter(parts, CASES[name], particles, moves), readings_for(steps)
            evidence = float(run(readings)[0])
            seconds = best_seconds(lambda: run(readings), 0.3)  # noqa: B023
            results[f"{particles} {moves}"] = evidence, seconds
    json.dump(results, sys.stdout)


if sys.argv[0] == __file__:
    main(*sys.argv[1:])
