"""Harmless rewrites of a model, each timed against the best spelling of the same posterior."""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import logjoint as lj

from . import (
    density_spellings,
    loop_spellings,
    matrix_spellings,
    ported_spellings,
    product_spellings,
    spellings,
    table_spellings,
)
from .native import gradient_seconds
from .spellings import Spellings
from .timing import duration, print_table

GOAL, SECONDS_IN_TURN = 1.5, 0.01
TURNS, TURNS_WHEN_DRAWN = 20, 4
_MODULES = (
    spellings,
    loop_spellings,
    ported_spellings,
    product_spellings,
    matrix_spellings,
    density_spellings,
    table_spellings,
)
GROUPS = {name: group for module in _MODULES for name, group in module.GROUPS.items()}


def measure(group: str, ways: Spellings, turns: int = TURNS) -> list[list[object]]:
    """One row for each spelling, after checking that all have the same log density."""
    results, points, expected = [], [], None
    for name, bind in ways.items():
        start = perf_counter()
        density = lj.LogDensityFunction(bind())
        density.value_and_grad(np.zeros(density.dimension))
        set_up = perf_counter() - start
        # Every spelling declares its parameters in the same order, so one flat vector serves all.
        if expected is None:
            points = np.random.default_rng(0).normal(0, 0.3, (3, density.dimension))
            expected = np.diff(density(points))
        message = f"{group}: {name} is another posterior"
        np.testing.assert_allclose(np.diff(density(points)), expected, rtol=1e-8, err_msg=message)
        results.append((name, density, set_up))
    # In turns, so that a slow spell of the machine does not fall on one spelling alone.
    seconds = [
        [gradient_seconds(density, points[0], SECONDS_IN_TURN) for _, density, _ in results]
        for _ in range(turns)
    ]
    times = np.min(seconds, axis=0).tolist()
    return [
        [f"{group}: {name}", duration(set_up), duration(own), own / min(times)]
        for (name, _, set_up), own in zip(results, times, strict=True)
    ]


def compare_drawn(
    name: str, about: str, draw: Callable[[int], Any], spell: Callable[[Any], Spellings]
) -> None:
    """The command of a module that draws a model for each number."""
    parser = argparse.ArgumentParser(prog=f"python -m bench.{name}", description=about)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    options, rows = parser.parse_args(), []
    for number in range(options.start, options.start + options.count):
        case = draw(number)
        rows += measure(f"{number}. {case}", spell(case), TURNS_WHEN_DRAWN)
    slow = [row for row in rows if row[-1] > GOAL]
    print_table("The slow spellings, from C", ["spelling", "set-up", "gradient", "x best"], slow)
    print(f"\n{len(rows) - len(slow)} of {len(rows)} spellings are within {GOAL}x of the best")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.rewrites", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=GROUPS, default=list(GROUPS))
    models = parser.parse_args().models
    rows = [row for group in models for row in measure(group, GROUPS[group]())]
    print_table("One value and gradient from C", ["spelling", "set-up", "gradient", "x best"], rows)
    within = sum(ratio <= GOAL for *_, ratio in rows)
    print(f"\n{within} of {len(rows)} spellings are within {GOAL}x of the best")
    for group in ported_spellings.SLOW:
        if group.__name__ in models:
            print(f"{group.__name__}: {group.__doc__}")


if __name__ == "__main__":
    main()
