"""One gradient from 100,000 rows to ten million, on one core and on all; and a batch of points."""

import argparse
import os
import resource
import subprocess
import sys
import time

import numpy as np

import logjoint as lj

from .native import gradient_seconds
from .timing import best_seconds, duration, print_table


@lj.model
def multilevel(X, group, y):
    beta = lj.sample("beta", lj.Normal(0, 1), shape=X.shape[1])
    effect = lj.sample("effect", lj.Normal(0, 1), shape=200)
    lj.sample("y", lj.Bernoulli(logits=X @ beta + effect[group]), obs=y)


@lj.model
def meta_analysis(y, se):
    mu = lj.sample("mu", lj.Normal(0, 5))
    tau = lj.sample("tau", lj.HalfCauchy(5))
    lj.sample("y", lj.Normal(mu + tau * lj.sample("z", lj.Normal(0, 1), shape=8), se), obs=y)


def measure(rows: int) -> list[float]:
    """For each row: seconds of set-up, seconds of a gradient, and bytes at the peak."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(rows, 4)), rng.integers(0, 200, rows), rng.integers(0, 2, rows)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    density = lj.LogDensityFunction(multilevel(*data))
    set_up, x = time.perf_counter() - start, rng.normal(size=density.dimension)
    peak = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return [each / rows for each in (set_up, best_seconds(lambda: density.value_and_grad(x)), peak)]


def in_own_process(rows: int, threads: int) -> list[float]:
    command = [sys.executable, "-m", "bench.scale", "--rows", str(rows)]
    environment = os.environ | {"LOGJOINT_THREADS": str(threads)}
    return [float(word) for word in subprocess.check_output(command, env=environment).split()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--rows", type=int, help="measure one size and print the bare figures")
    if rows := parser.parse_args().rows:
        print(*measure(rows))
        return
    table = []
    for rows in (10**5, 10**6, 10**7):
        set_up, alone, peak = in_own_process(rows, 1)
        shared = in_own_process(rows, os.cpu_count() or 1)[1]
        table.append([f"{rows:,}", duration(set_up), duration(alone), alone / shared, round(peak)])
    header = ["rows", "set-up", "gradient", "gain from all cores", "peak bytes"]
    print_table("A multilevel logistic regression, for each row", header, table)

    rng = np.random.default_rng(0)
    density = lj.LogDensityFunction(meta_analysis(rng.normal(size=8), rng.uniform(1, 2, 8)))
    points = rng.normal(size=(1024, density.dimension))
    point = points[0]
    each = [
        best_seconds(lambda: density.value_and_grad(point)),
        gradient_seconds(density, point),
        best_seconds(lambda: density.value_and_grad(points)) / len(points),
    ]
    header = ["single calls from Python", "single calls from C", "a batch of 1,024"]
    print_table("A small model, for each point", header, [list(map(duration, each))])


if __name__ == "__main__":
    main()
