"""Timing and table printing, shared by every benchmark."""

from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean
from time import perf_counter

__all__ = ["best_seconds", "duration", "geometric_mean", "print_table", "seconds_per_repeat"]

BATCH_SECONDS, BUDGET = 0.005, 0.1


def seconds_per_repeat(run: Callable[[int], object], budget: float = BUDGET) -> float:
    """Seconds per repeat in the fastest batch, where `run(n)` does n repeats.

    Batches grow until the clock can resolve them, then repeat for about `budget` seconds. The
    first call warms up, and counts only if it outlasts ten budgets.
    """

    def timed(count: int) -> float:
        start = perf_counter()
        run(count)
        return perf_counter() - start

    if (first := timed(1)) > 10 * budget:
        return first
    count = 1
    while (best := timed(count)) < BATCH_SECONDS:
        count *= 4 if best < BATCH_SECONDS / 4 else 2
    deadline = perf_counter() + budget - best
    while perf_counter() < deadline:
        best = min(best, timed(count))
    return best / count


def best_seconds(function: Callable[[], object], budget: float = BUDGET) -> float:
    """Seconds per call of `function()` in the fastest of several batches."""

    def run(count: int) -> None:
        for _ in range(count):
            function()

    return seconds_per_repeat(run, budget)


def duration(seconds: float) -> str:
    """Three significant digits in the nearest unit, such as `1.25 µs`."""
    for unit, size in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{_cell(seconds)} s"


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return str(value)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table. Floats get three significant digits, and None a dash."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print("|", " | ".join(cells), "|", flush=True)
