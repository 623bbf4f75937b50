"""Random mixtures and choices among classes, each in spellings that are timed against the best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import logjoint as lj

from .panels import normals, positives
from .regressions import BY_HAND, FAMILIES
from .rewrites import compare_drawn
from .spellings import Spellings, spellings

MOST_IN_A_LOOP = 400


@dataclass
class Classes:
    family: str  # or "labelled", if the class of each row is what is observed
    count: int
    weights: str  # shared, by group or by predictors
    means: str  # levels, lines, or levels with an effect of the group
    X: np.ndarray
    group: np.ndarray
    trials: np.ndarray
    y: np.ndarray  # by row and measure

    def __str__(self) -> str:
        about = f"{self.count} classes, weights {self.weights}, {self.means}"
        return f"{self.family}, {self.y.shape}, {about}"


def random_classes(number: int) -> Classes:
    rng = np.random.default_rng(number)
    rows, count = int(rng.choice([100, 400, 2000])), int(rng.choice([2, 2, 3, 4, 6, 10, 16]))
    family = str(rng.choice([*FAMILIES, "normal", "normal", "labelled", "labelled"]))
    shape = rows, 1 if family == "labelled" else int(rng.choice([1, 1, 2, 4, 10]))
    trials = rng.integers(1, 9, shape)
    most = {"bernoulli": 1, "binomial": trials, "labelled": count - 1}.get(family, 6)
    is_real = family in ("normal", "student")
    return Classes(
        family,
        count,
        weights=str(rng.choice(["by predictors", "by group", *["shared"] * 2 * (shape[1] > 1)])),
        means=str(rng.choice(["levels", "levels", "lines", "levels and groups"])),
        X=rng.normal(size=(rows, rng.choice([2, 5, 20]))),
        group=rng.integers(rng.choice([5, 30]), size=rows),
        trials=trials,
        y=rng.normal(size=shape) if is_real else rng.integers(most + 1, size=shape),
    )


def spell(case: Classes) -> Spellings:
    (rows, measures), count, X, group = case.y.shape, case.count, case.X, case.group
    groups = group.max() + 1

    def scores_at() -> Callable[[Any], Any]:
        """Gives the logits of the classes at some rows."""
        intercept = normals("intercept", count)
        if case.weights == "by predictors":
            slopes = normals("slopes", X.shape[1], count)
            return lambda i: intercept + X[i] @ slopes
        if case.weights == "by group":
            effects = positives("tau") * normals("effects", groups, count)
            return lambda i: intercept + effects[group[i]]
        return lambda i: intercept

    def arguments_at() -> Callable[[Any], tuple[Any, Any]]:
        """Gives the predictor by row, class and measure, and the scale."""
        levels, scales = normals("levels", count, measures), positives("s", count, 1)
        if case.means == "lines":
            lines = normals("lines", X.shape[1], count)
            return lambda i: (levels + (X[i] @ lines)[..., None], scales)
        if case.means == "levels and groups":
            shifts = normals("shifts", groups)
            return lambda i: (levels + shifts[group[i]][..., None, None], scales)
        return lambda i: (levels, scales)

    def family(eta: Any, s: Any, trials: Any) -> Any:
        return FAMILIES[case.family](eta, s, trials)

    def table():
        scores, (eta, s) = scores_at()(...), arguments_at()(...)
        terms = family(eta, s, case.trials[:, None]).logpdf(case.y[:, None]).sum(axis=2)
        lj.factor("y", lj.logsumexp(lj.log_softmax(scores, axis=-1) + terms, axis=1).sum())

    def probabilities():
        scores, (eta, s) = scores_at()(...), arguments_at()(...)
        terms = family(eta, s, case.trials[:, None]).logpdf(case.y[:, None]).sum(axis=2)
        lj.factor("y", np.log((lj.softmax(scores, axis=-1) * np.exp(terms)).sum(axis=1)).sum())

    def own_log_density():
        scores, (eta, s) = scores_at()(...), arguments_at()(...)
        terms = BY_HAND[case.family](case.y[:, None], eta, s, case.trials[:, None]).sum(axis=2)
        totals = lj.logsumexp(scores + terms, axis=1) - lj.logsumexp(scores, axis=-1)
        lj.factor("y", totals.sum())

    def loop_over_classes():
        weights, (eta, s) = lj.log_softmax(scores_at()(...), axis=-1), arguments_at()(...)
        parts = [
            weights[..., k] + family(eta[..., k, :], s[k], case.trials).logpdf(case.y).sum(axis=1)
            for k in range(count)
        ]
        lj.factor("y", lj.logsumexp(np.stack(parts), axis=0).sum())

    def latent_labels():
        scores, (eta, s) = scores_at()(...), arguments_at()(...)
        z = lj.sample("z", lj.Categorical(logits=scores), shape=rows)
        own = eta[z] if eta.ndim == 2 else eta[np.arange(rows), z]
        lj.sample("y", family(own, s[z], case.trials), obs=case.y)

    def mixture_family():
        scores, (eta, s) = scores_at()(...), arguments_at()(...)
        components = family(eta[..., 0], s[:, 0], case.trials)
        lj.sample("y", lj.Mixture(lj.softmax(scores, axis=-1), components), obs=case.y[:, 0])

    def loop_over_rows():
        scores, arguments = scores_at(), arguments_at()
        for i in range(rows):
            terms = family(*arguments(i), case.trials[i]).logpdf(case.y[i]).sum(axis=1)
            lj.factor(("y", i), lj.logsumexp(lj.log_softmax(scores(i)) + terms))

    if case.family == "labelled":
        return _of_labels(scores_at, case.y[:, 0], count)
    applies = {
        table: True,
        probabilities: True,
        own_log_density: case.family in BY_HAND,
        loop_over_classes: True,
        latent_labels: True,
        mixture_family: measures == 1,
        loop_over_rows: rows <= MOST_IN_A_LOOP,
    }
    return spellings([way for way, holds in applies.items() if holds])


def _of_labels(
    scores_at: Callable[[], Callable[[Any], Any]], y: np.ndarray, count: int
) -> Spellings:
    def logits():
        lj.sample("y", lj.Categorical(logits=scores_at()(...)), obs=y)

    def probabilities():
        odds = np.exp(scores_at()(...))
        lj.sample("y", lj.Categorical(probs=odds / odds.sum(axis=1, keepdims=True)), obs=y)

    def picked():
        scores = scores_at()(...)
        lj.factor("y", (scores[np.arange(len(y)), y] - lj.logsumexp(scores, axis=1)).sum())

    def indicators():
        lj.factor("y", (np.eye(count)[y] * lj.log_softmax(scores_at()(...), axis=1)).sum())

    def multinomial():
        chances = lj.softmax(scores_at()(...), axis=1)
        lj.sample("y", lj.Multinomial(1, probs=chances), obs=np.eye(count, dtype=int)[y])

    def loop_over_rows():
        scores = scores_at()
        for i, label in enumerate(y):
            lj.sample(("y", i), lj.Categorical(logits=scores(i)), obs=label)

    ways = [logits, probabilities, picked, indicators, multinomial]
    return spellings(ways + [loop_over_rows] * (len(y) <= MOST_IN_A_LOOP))


if __name__ == "__main__":
    compare_drawn("mixtures", __doc__, random_classes, spell)
