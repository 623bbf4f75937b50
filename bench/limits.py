"""Censored and truncated regressions, as in survival and count models, beside NumPyro.

NumPyro is timed if it is installed, or in the Python that `--numpyro` names.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from time import perf_counter

import numpy as np

import logjoint as lj
from bench import limits_peer
from bench.limits_peer import CASES, POINT, ROWS, data
from bench.timing import best_seconds, duration, print_table

FAMILIES = {
    "Gamma": lambda eta, shape: lj.Gamma(shape, shape * np.exp(-eta)),
    "LogNormal": lj.LogNormal,
    "Weibull": lambda eta, shape: lj.Weibull(shape, np.exp(eta)),
    "Poisson": lambda eta, _: lj.Poisson(log_rate=eta),
    "NegativeBinomial": lambda eta, shape: lj.NegativeBinomial(np.exp(eta), shape),
}


@lj.model
def regression(family, limit, x, y, bound):
    point = lj.sample("point", lj.Normal(0, 1), shape=len(POINT))
    base = FAMILIES[family](x @ point[:-1], np.exp(point[-1]))
    limited = lj.Censored(base, upper=bound) if limit == "censored" else lj.Truncated(base, bound)
    lj.sample("y", limited, obs=y)


def density(case):
    return lj.LogDensityFunction(regression(*case.split(":")[:2], *data(case)))


def main(cases, python):
    command = [python, limits_peer.__file__, *cases]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    peers, rows = json.loads(done.stdout) if done.returncode == 0 else {}, []
    density(cases[0])
    for case in cases:
        start = perf_counter()
        gradient = partial(density(case).value_and_grad, POINT)
        set_up, ours = perf_counter() - start, best_seconds(gradient, 0.05)
        rows.append([case, duration(set_up), ours / ROWS * 1e9, None, None])
        if case in peers:
            theirs, expected = peers[case]
            np.testing.assert_allclose(gradient()[1], expected, rtol=1e-7)
            rows[-1][-2:] = theirs / ROWS * 1e9, theirs / ours
    header = ["Case", "Set-up", "logjoint", "NumPyro", "Ratio"]
    print_table(f"Nanoseconds a row, with the gradient, at {ROWS:,} rows", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numpyro", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    main(options.cases, options.numpyro)
