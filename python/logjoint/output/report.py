"""What went wrong in a run, in plain words: with the variables concerned, and what to try."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import levels_to_user
from logjoint.output.statistics import Statistics
from logjoint.output.text import printable

# From Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
_MOST_R_HAT = 1.01
_BAD_R_HAT = 1.05
_LEAST_ESS_PER_CHAIN = 100
_ENOUGH_ESS = 400

_LEAST_SATURATED_SHARE = 0.01
_MOST_NAMED = 5
_DRAWS_COMPARED = 200


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


@dataclass(frozen=True)
class Problem:
    """`kind` is incomplete, too_short, stuck, divergences, r_hat, ess or tree_depth."""

    kind: str
    message: str
    variables: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Report:
    """The problems found in a run. It is false if there are none."""

    problems: tuple[Problem, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.problems)

    def __repr__(self) -> str:
        paragraphs = [
            textwrap.fill(printable(p.message), 96, initial_indent="- ", subsequent_indent="  ")
            for p in self.problems
        ]
        return "\n".join(paragraphs) or "The diagnostics found no problem."

    def warn(self) -> None:
        """Issues a SamplingWarning, at the user's line, if there is a problem."""
        if self:
            text = f"these draws need a closer look:\n{self}"
            warnings.warn(text, SamplingWarning, stacklevel=levels_to_user())


@dataclass(frozen=True)
class Run:
    """What the report needs to know of a run, apart from its variables."""

    chains: int
    draws: int
    stats: Mapping[str, NDArray[Any]]
    max_depth: int | None
    incomplete: bool
    sampled: frozenset[str] | None

    def flags(self, name: str) -> NDArray[np.bool_] | None:
        """For each draw, whether it diverged or reached the greatest tree depth, if recorded."""
        values = self.stats.get(name)
        least = self.max_depth if name == "tree_depth" else 1
        if values is None or least is None or values.dtype.kind not in "biuf":
            return None
        flags = values >= least
        flags = np.ma.filled(flags, False) if hasattr(flags, "mask") else flags
        return np.asarray(flags.any(axis=tuple(range(2, values.ndim))))


def make_report(table: Statistics, run: Run) -> Report:
    """`table` has the diagnostics of the variables to check."""
    problems = []
    if run.incomplete:
        message = f"The run stopped early: these are the first {run.draws:,} draws of each chain."
        problems.append(Problem("incomplete", message))
    if run.sampled == frozenset():
        return Report(tuple(problems))
    problems += _divergences(table, run)
    if run.draws < 4:
        message = "The chains are too short to check. Ask for more draws."
        return Report((*problems, Problem("too_short", message)))
    for check in (_stuck, _disagreement, _few_effective_draws, _saturation):
        problems += check(table, run)
    return Report(tuple(problems))


def _stuck(table: Statistics, run: Run) -> Iterator[Problem]:
    # Single cells can be constant by design, as in a triangular matrix.
    moving = set(table.owners(np.flatnonzero(~np.isnan(table.columns["r_hat"]))).tolist())
    names = [
        variable.name
        for number, variable in enumerate(table.variables)
        if number not in moving and variable.name in (run.sampled or ()) and variable.draws.size
    ]
    if names:
        yield Problem(
            "stuck",
            f"The sampler never moved {_in_words(names)}. Try other starting values (init=) or "
            "another sampler, and look for a jump in the density, a very small scale, or discrete "
            "values that can only change together.",
            tuple(names),
        )


def _divergences(table: Statistics, run: Run) -> Iterator[Problem]:
    diverged = run.flags("numerical_error")
    if diverged is None or not diverged.any():
        return
    count = int(diverged.sum())
    # Where the middle divergent draw lies among the others, from -1 (lowest) to 1 (highest).
    inside, outside = _some_draws(diverged), _some_draws(~diverged)
    sides = np.zeros(table.starts[-1])
    for variable, start in zip(table.variables, table.starts, strict=False):
        if count < diverged.size and (run.sampled is None or variable.name in run.sampled):
            middle = np.median(variable.columns(inside)[:, variable.cells], axis=0)
            others = variable.columns(outside)[:, variable.cells]
            side = np.mean(others < middle, axis=0) - np.mean(others > middle, axis=0)
            sides[start : start + len(side)] = side
    by_chance = _rare_normal_score(sides.size) / math.sqrt(count + 2)
    rows = _worst(table, np.abs(sides), np.abs(sides) > max(0.5, by_chance))
    places = [f"{table.label(row)} is {'small' if sides[row] < 0 else 'large'}" for row in rows[:3]]
    yield Problem(
        "divergences",
        f"{count:,} of {diverged.size:,} draws ({_percent(count / diverged.size)}) diverged"
        + (f", mostly where {_in_words(places)}" if places else ", in no one variable's tail")
        + ". The sampler could not follow the posterior there, so estimates may be biased. Try "
        "lj.NUTS(target_accept=0.95), tighter priors on scales, or writing a group effect as "
        "mu + tau * z with z standard normal.",
        _names(table, rows),
    )


def _disagreement(table: Statistics, run: Run) -> Iterator[Problem]:
    r_hat, sizes = table.columns["r_hat"], _least_sizes(table)
    # Among thousands of well-mixed scalars some pass 1.01 by chance: the half chains' means scatter
    # like a chi-squared, whose quantile is Wilson and Hilferty's.
    halves = 2 * run.chains
    spread = 2 / (9 * (halves - 1))
    scatter = (1 - spread + _rare_normal_score(r_hat.size) * math.sqrt(spread)) ** 3

    def is_high(r_hat: NDArray[np.float64], sizes: NDArray[np.float64]) -> NDArray[np.bool_]:
        by_chance = np.minimum(np.sqrt(1 + scatter * halves / sizes), _BAD_R_HAT)
        return (r_hat > _MOST_R_HAT) & ((sizes < _least_ess(run)) | (r_hat > by_chance))

    high = is_high(r_hat, sizes)
    # R-hat also compares the chains' spreads, which NUTS mixes more slowly than their centres.
    close = np.flatnonzero(high & (sizes >= _least_ess(run)) & (r_hat <= _BAD_R_HAT))
    high[close] = is_high(r_hat[close], table.sizes_of_spreads(close))
    if not len(rows := _worst(table, r_hat, high)):
        return
    who = "chains disagree" if run.chains > 1 else "two halves of the chain disagree"
    advice = "Run longer (more warmup and draws)."
    if r_hat[rows[0]] > _BAD_R_HAT:
        advice = (
            "Do not use these estimates. If a longer run does not help, look in fit.plot() for "
            "separate modes, and in the model for parameters that the data cannot tell apart or "
            "whose flat prior leaves the posterior improper."
        )
    yield Problem(
        "r_hat",
        f"The {who} about {_with_values(table, rows, r_hat, '.3f')}. That figure, R-hat, should be "
        f"at most {_MOST_R_HAT}. {advice}",
        _names(table, rows),
    )


def _few_effective_draws(table: Statistics, run: Run) -> Iterator[Problem]:
    sizes, least = _least_sizes(table), _least_ess(run)
    if not len(rows := _worst(table, -sizes, sizes < least)):
        return
    # The ESS of chains that disagree does not grow in step with their length.
    wanted = 1000 * math.ceil(1.5 * run.draws * least / sizes[rows[0]] / 1000)
    longer = "a longer run" if table.columns["r_hat"][rows[0]] > _BAD_R_HAT else f"draws={wanted}"
    yield Problem(
        "ess",
        f"There are few effective draws of {_with_values(table, rows, sizes, '.0f')}. Means and "
        f"intervals need an effective sample size (ESS) of {least} or more. Try {longer}, or "
        "centre and scale the predictors.",
        _names(table, rows),
    )


def _saturation(table: Statistics, run: Run) -> Iterator[Problem]:
    saturated = run.flags("tree_depth")
    if saturated is None or run.max_depth is None or saturated.mean() < _LEAST_SATURATED_SHARE:
        return
    sizes = _least_sizes(table)
    rows = _worst(table, -sizes, ~np.isnan(sizes))[:3]
    slowest = _in_words([table.label(row) for row in rows])
    yield Problem(
        "tree_depth",
        f"{_percent(saturated.mean())} of the draws reached the greatest tree depth, "
        f"{run.max_depth}, so the sampler explores slowly"
        + (f", most slowly {slowest}" if slowest else "")
        + ". Centre and scale the predictors, tighten flat priors, or try "
        f"lj.NUTS(max_depth={run.max_depth + 2}).",
        _names(table, rows),
    )


def _least_ess(run: Run) -> int:
    return min(_LEAST_ESS_PER_CHAIN * run.chains, _ENOUGH_ESS)


def _least_sizes(table: Statistics) -> NDArray[np.float64]:
    return np.fmin(table.columns["ess_bulk"], table.columns["ess_tail"])


def _rare_normal_score(count: int) -> float:
    """A score that the largest of `count` standard normals seldom passes."""
    return math.sqrt(2 * math.log(20 * max(count, 1)))


def _some_draws(chosen: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    step = max(1, int(chosen.sum()) // _DRAWS_COMPARED)
    return tuple(index[::step] for index in np.nonzero(chosen))


def _worst(
    table: Statistics, badness: NDArray[np.float64], flagged: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """The worst flagged row of each variable, worst first."""
    rows = np.flatnonzero(flagged)
    rows = rows[np.argsort(-badness[rows], kind="stable")]
    return rows[np.sort(np.unique(table.owners(rows), return_index=True)[1])]


def _names(table: Statistics, rows: NDArray[np.intp]) -> tuple[str, ...]:
    return tuple(table.variables[owner].name for owner in table.owners(rows))


def _with_values(
    table: Statistics, rows: NDArray[np.intp], values: NDArray[np.float64], style: str
) -> str:
    shown = [f"{table.label(row)} ({min(values[row], 1e3):{style}})" for row in rows[:_MOST_NAMED]]
    return _in_words(shown, len(rows))


def _in_words(items: list[str], count: int | None = None) -> str:
    more = (count or len(items)) - _MOST_NAMED
    shown = [*items[:_MOST_NAMED], f"{more:,} more"] if more > 0 else items
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"
