"""Concrete evaluation a site beside NumPyro's trace handler, and how it grows.

NumPyro is timed if it is installed, or in the Python that `--numpyro PYTHON` names.
"""

import argparse
import subprocess
import sys
import tracemalloc
from time import perf_counter

import numpy as np

import logjoint as lj

from .timing import best_seconds, duration, print_table

PEER = """
import timeit, jax, numpyro, numpyro.distributions as dist
from numpyro.handlers import seed, substitute, trace
numpyro.enable_x64()
def model():
    for n in range(100):
        rate = numpyro.sample(f"rate[{n}]", dist.Gamma(2.0, 1.0))
        numpyro.sample(f"y[{n}]", dist.Normal(rate, 1.0), obs=0.5)
given = {f"rate[{n}]": 1.0 for n in range(100)}
for run in (seed(model, 0), substitute(model, given)):
    print(min(timeit.repeat(lambda: trace(run).get_trace(), number=1, repeat=5)) / 200)
"""


@lj.model
def looped(count):
    for n in range(count // 2):
        rate = lj.sample(f"rate[{n}]", lj.Gamma(2.0, 1.0))
        lj.sample(f"y[{n}]", lj.Normal(rate, 1.0), obs=0.5)


def run(model, init):
    info = lj.VarInfo(lj.RawValueAccumulator())
    return lj.evaluate(model, lj.InitContext(0, init), info)[1].raw_values


def per_site(python):
    done = subprocess.run([python, "-c", PEER], capture_output=True, text=True, check=False)
    peers = list(map(float, done.stdout.split())) if done.returncode == 0 else [None, None]
    model, given = looped(200), lj.InitFromParams({"rate": np.ones(100)})
    rows = []
    for (name, init), peer in zip(
        [("prior draw", lj.InitFromPrior()), ("given values", given)], peers, strict=True
    ):
        ours = best_seconds(lambda init=init: run(model, init)) / 200
        rows.append([name, duration(ours), peer and duration(peer), peer and peer / ours])
    print_table("Time a scalar site", ["run", "logjoint", "NumPyro", "NumPyro / logjoint"], rows)


def growth():
    rows = []
    for count in (10_000, 100_000):
        start = perf_counter()
        run(looped(count), lj.InitFromPrior())
        seconds = perf_counter() - start
        tracemalloc.start()
        run(looped(count), lj.InitFromPrior())
        rows.append([count, duration(seconds), tracemalloc.get_traced_memory()[1] / 1e6])
        tracemalloc.stop()
    print_table("A prior draw of many scalar sites", ["sites", "time", "peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numpyro", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--only", choices=["sites", "growth"])
    options = parser.parse_args()
    if options.only != "growth":
        per_site(options.numpyro)
    if options.only != "sites":
        growth()
