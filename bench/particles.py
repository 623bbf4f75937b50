"""Particle filters and trace operations, beside hand-vectorised NumPy, jitted JAX and GenJAX.

The models are described in particle_peers.py. Every filter resamples systematically at each step
and ends with each particle's whole path. The move is a drift on the latest position.
JAX and GenJAX are timed if they are installed, or in the Pythons that `--jax` and `--genjax` name.
"""

import argparse
import json
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import logjoint as lj
from bench.particle_peers import CASES, DRIFT, SIZES, numpy_filter, readings_for
from bench.timing import best_seconds, duration, print_table


@lj.model
def walk(readings):
    def step(previous, reading):
        position = lj.sample("position", lj.Normal(previous, 1))
        lj.sample("reading", lj.Normal(position, 1), obs=reading)
        return position, position

    return lj.scan(step, 0.0, readings, name="chain")[1]


@lj.model
def manoeuvres(readings):
    def step(before, reading):
        swerving = lj.sample("swerving", lj.Bernoulli(probs=np.where(before[0], 0.9, 0.2)))
        speed = lj.sample("speed", lj.Normal(0.5 * before[1], np.where(swerving, 1.0, 0.2)))
        position = lj.sample("position", lj.Normal(before[2] + speed, 0.5))
        lj.sample("reading", lj.StudentT(4, position, 1), obs=reading)
        return (swerving, speed, position), position

    return lj.scan(step, (0, 0.0, 0.0), readings, name="chain")[1]


@lj.model
def drift(trace, s):
    lj.sample(("chain", s, "position"), lj.Normal(trace["chain", s, "position"], DRIFT))


def move(rng, trace, t):
    return lj.mh(rng, trace, drift, t)[0]


def logjoint_filter(rng, model, particles, moves):
    result = lj.smc(model, "chain", particles, rng, move if moves else None, progress=False)
    return result.log_evidence, result.trace.choices


def timed_elsewhere(python, peer, name):
    """The evidence and the seconds of each case; nothing if the peer is not installed there."""
    command = [python, "-m", "bench.particle_peers", peer, name]
    done = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=False
    )
    if done.returncode and "ModuleNotFoundError" not in done.stderr:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout or "{}")


def filters(rng, name, pythons):
    rows, elsewhere = [], [timed_elsewhere(python, peer, name) for peer, python in pythons.items()]
    for particles, steps in SIZES:
        readings = readings_for(steps)
        model = {"walk": walk, "manoeuvres": manoeuvres}[name](readings)
        for moves in (False, True):
            ours = partial(logjoint_filter, rng, model, particles, moves)
            theirs = partial(numpy_filter, rng, CASES[name], readings, particles, moves)
            results = [(run()[0], best_seconds(run, 0.3)) for run in (ours, theirs)]
            results += [peer.get(f"{particles} {moves}") for peer in elsewhere]
            assert np.ptp([result[0] for result in results if result]) < 150 / particles**0.5
            each = [result and 1e9 * result[1] / (particles * steps) for result in results]
            kind = "resample-move" if moves else "bootstrap"
            rows.append([kind, particles, *each, min(filter(None, each[1:])) / each[0]])
    header = [
        "filter",
        "particles",
        "logjoint",
        "NumPy",
        "JAX",
        "GenJAX",
        "fastest peer / logjoint",
    ]
    print_table(f"Nanoseconds a particle and step: {name}", header, rows)


def scaling(rng):
    rows = []
    for steps in (100, 1000, 10_000):
        model = walk(readings_for(steps))
        state = {"one": model.simulate(rng), "many": model.simulate(rng, particles=1000)}
        anywhere = rng.integers(steps, size=1000)

        def moved(kind, s, state=state):
            state[kind] = lj.mh(rng, state[kind], drift, s)[0]

        seconds = [
            best_seconds(partial(moved, "one", steps // 2)),
            best_seconds(partial(moved, "many", steps // 2)),
            best_seconds(partial(moved, "many", anywhere)),
            best_seconds(partial(logjoint_filter, rng, model, 1000, False)) / steps,
        ]
        rows.append([steps, *map(duration, seconds)])
    header = ["steps", "mh, single", "mh, 1,000 particles", "mh, a step each", "filter, a step"]
    print_table("One step of a longer and longer scan", header, rows)
    model = walk(readings_for(1000))
    tracemalloc.start()
    lj.smc(model, "chain", 10_000, rng, move, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\nPeak memory of a filter: {peak / (8 * 10_000 * 1000):.2f} times the stored choices")


def operations(rng):
    model, address, rows = walk(readings_for(100)), ("chain", 50, "position"), []
    traces = [model.simulate(rng, particles) for particles in (None, 1, 1000)]
    for name, operation in {
        "simulate": lambda trace, _: model.simulate(rng, trace.particles),
        "assess": lambda _, choices: model.assess(choices),
        "importance": lambda trace, _: model.importance(rng, {address: 0.5}, trace.particles),
        "update one step": lambda trace, _: trace.update(rng, {address: 0.5}),
        "regenerate one step": lambda trace, _: trace.regenerate(rng, lj.select(address)),
        "mh on one step": lambda trace, _: lj.mh(rng, trace, drift, 50),
        "project": lambda trace, _: trace.project(lj.select(address)),
    }.items():
        calls = (lambda f=operation, t=trace, c=trace.choices: f(t, c) for trace in traces)
        rows.append([name, *(duration(best_seconds(call, 0.05)) for call in calls)])
    print_table(
        "Operations on a scan of 100 steps",
        ["operation", "single", "1 particle", "1,000 particles"],
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--genjax", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--only", choices=[*CASES, "scaling", "operations"])
    options, generator = parser.parse_args(), np.random.default_rng(0)
    for case in CASES:
        if options.only in (None, case):
            filters(generator, case, {"jax": options.jax, "genjax": options.genjax})
    if options.only in (None, "scaling"):
        scaling(generator)
    if options.only in (None, "operations"):
        operations(generator)
