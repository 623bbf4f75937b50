"""Damages valid programs and hands them to the executor, which must refuse them or run them safely.

For a long run, best with the sanitizers: python tests/fuzz_programs.py ROUNDS [SEED]
"""

import math
import random
import sys

import numpy as np

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.lowering.explain import cost_of
from logjoint.graph.pipeline import ALL_PASSES, density_program
from logjoint.graph.tracing import as_node, symbol

ODD_NUMBERS = [0, 1, -1, 2, 7, 8, 33, -33, 2**31 - 1, 2**31, 2**44, 2**62, 2**63 - 1, -(2**63)]
WORDS = [
    "load",
    "literal",
    "add",
    "store",
    "log_product",
    "where",
    "input",
    "output",
    "window",
    "constant",
    "matmul",
    "cholesky",
    "recurrence",
    "gather",
    "max",
    "formula",
    "routine",
    "coupled_recurrence",
    "parallel",
    "until_settled",
]


def valid_programs():
    rng = np.random.default_rng(0)
    x = g.placeholder((12,))
    v, matrix = symbol(x), symbol(x).reshape(3, 4)
    carry, step = g.placeholder((2,)), g.placeholder(())
    grown = g.apply("tanh", carry * step)

    def last_of(change, length):
        (last,), _ = g.scan([carry], [change(carry)], [g.rows(x, 0, 2)], [], [], [], length)
        return g.reduce_sum(last)

    densities = [
        np.logaddexp(0, rng.normal(size=(70, 12)) @ v + v[rng.integers(0, 12, 70)]).sum(),
        np.linalg.cholesky(matrix @ matrix.T + np.eye(3)).sum()
        + np.cumsum(v).max()
        + np.sort(v)[3],
        g.reduce_sum(g.scan([carry], [grown], [g.rows(x, 0, 2)], [step], [x], [grown], 12)[1][0]),
        last_of(lambda h: g.apply("tanh", g.flip(h)), 70),
        last_of(lambda h: g.flip(h) * g.rows(x, 2, 4), 21),
        np.exp(np.sin(rng.normal(size=(40_000, 2)) @ v[:2] + v[rng.integers(0, 12, 40_000)])).sum(),
    ]
    return [
        density_program(x, 12, as_node(y), ALL_PASSES, careful)
        for y in densities
        for careful in (False, True)
    ]


def damaged(item, choose):
    if isinstance(item, list | tuple) and item:
        items, k = list(item), choose.randrange(len(item))
        if choose.random() < 0.04 and not hasattr(item, "_make"):
            items[k : k + 1] = [items[k]] * choose.choice([0, 2])
        else:
            items[k] = damaged(items[k], choose)
        return item._make(items) if hasattr(item, "_make") else type(item)(items)
    if isinstance(item, np.ndarray) and item.size:
        changed = item.ravel()[choose.choice([0, 0, 2]) :].copy()
        changed[-1:] = choose.choice(ODD_NUMBERS[:9])
        return changed
    if isinstance(item, str):
        return choose.choice(WORDS)
    if isinstance(item, int):
        return choose.choice([item + 1, item - 1, -item, 2 * item, choose.choice(ODD_NUMBERS)])
    return choose.choice([None, math.nan, 3])


def fuzz(rounds, seed):
    """How many damaged programs were refused, and how many ran."""
    choose, programs = random.Random(seed), valid_programs()
    refused = ran = 0
    for _ in range(rounds):
        program = choose.choice(programs)
        for _ in range(choose.choice([1, 1, 2])):
            program = damaged(program, choose)
        try:
            function = _core.Function(
                program, lambda program=program: program, choose.random() < 0.5, 0
            )
            # A valid program may still be too large to be worth waiting for.
            if (
                cost_of(program.steps) < 1e7
                and sum(x.size for x in program.buffers if x.data is None) < 1e7
            ):
                arrays = {
                    kind: [np.full(x.size, 0.5) for x in program.buffers if x.kind == kind]
                    for kind in ("input", "output")
                }
                function.run(arrays["input"], arrays["output"], 1, None)
                ran += 1
        except (ValueError, TypeError, RuntimeError, IndexError):
            refused += 1
    return refused, ran


if __name__ == "__main__":
    print("refused {}, ran {}".format(*fuzz(int(sys.argv[1]), int([*sys.argv, 0][2]))))
