"""Random multilevel regressions, each in several spellings that are timed against the best."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import logjoint as lj

from .rewrites import compare_drawn
from .spellings import Spellings, in_bugs, spellings

MOST_IN_A_LOOP = 700
# Each takes the linear predictor, a positive parameter and the numbers of trials.
FAMILIES = {
    "normal": lambda eta, s, _: lj.Normal(eta, s),
    "student": lambda eta, s, _: lj.StudentT(4, eta, s),
    "bernoulli": lambda eta, *_: lj.Bernoulli(logits=eta),
    "binomial": lambda eta, _, n: lj.Binomial(n, logits=eta),
    "poisson": lambda eta, *_: lj.Poisson(log_rate=eta),
    "dispersed": lambda eta, s, _: lj.NegativeBinomial(mean=np.exp(eta), dispersion=s),
}
WITH_LINKS = FAMILIES | {
    "bernoulli": lambda eta, *_: lj.Bernoulli(probs=1 / (1 + np.exp(-eta))),
    "binomial": lambda eta, _, n: lj.Binomial(n, probs=np.exp(eta) / (1 + np.exp(eta))),
    "poisson": lambda eta, *_: lj.Poisson(rate=np.exp(eta)),
}
# These take the outcomes first.
BY_HAND = {
    "normal": lambda y, eta, s, _: -((y - eta) ** 2) / (2 * s**2) - np.log(s),
    "student": lambda y, eta, s, _: -2.5 * np.log(1 + ((y - eta) / s) ** 2 / 4) - np.log(s),
    "bernoulli": lambda y, eta, *_: y * eta - np.log1p(np.exp(eta)),
    "binomial": lambda y, eta, _, n: y * eta - n * np.logaddexp(0, eta),
    "poisson": lambda y, eta, *_: y * eta - np.exp(eta),
}
IN_BUGS = {
    "normal": "y[i] ~ dnorm(eta[i], 1 / (s * s))",
    "student": "y[i] ~ dt(eta[i], pow(s, -2), 4)",
    "bernoulli": "logit(p[i]) <- eta[i]\n y[i] ~ dbern(p[i])",
    "binomial": "y[i] ~ dbin(ilogit(eta[i]), trials[i])",
    "poisson": "log(rate[i]) <- eta[i]\n y[i] ~ dpois(rate[i])",
    "dispersed": "y[i] ~ dnegbin(s / (s + exp(eta[i])), s)",
}


@dataclass
class Regression:
    family: str
    X: np.ndarray
    levels: list[int]
    groups: list[np.ndarray]  # for each factor
    has_slopes: bool  # of the first predictor, by the first factor
    offset: np.ndarray | None
    trials: np.ndarray
    y: np.ndarray

    def __str__(self) -> str:
        extras = ", slopes" * self.has_slopes + ", offset" * (self.offset is not None)
        return f"{self.family}, {self.X.shape}, factors {self.levels}{extras}"


def random_regression(number: int) -> Regression:
    rng = np.random.default_rng(number)
    rows, family = int(rng.choice([60, 200, 700, 3000, 12000])), str(rng.choice(list(FAMILIES)))
    sizes = rng.choice([2, 3, 4, 6, 10, 20, 50, 150], rng.choice([0, 1, 1, 2, 2, 3]))
    levels = [int(size) for size in sizes if 4 * size <= rows]
    reals = int(rng.choice([0, 0, 1, 2, 5, 12] if levels else [1, 2, 5, 12]))
    flags = rng.integers(2, size=(rows, rng.choice([0, 0, 1, 3])))
    groups = [rng.integers(size, size=rows) for size in levels]
    if groups and rng.random() < 0.4:
        groups[0].sort()
    trials = rng.integers(1, 9, rows)
    most = {"bernoulli": 1, "binomial": trials}.get(family, 6)
    is_real = family in ("normal", "student")
    return Regression(
        family,
        np.c_[rng.normal(size=(rows, reals)), flags],
        levels,
        groups,
        has_slopes=bool(levels and reals and rng.random() < 0.3),
        offset=rng.normal(0, 0.3, rows) if rng.random() < 0.25 else None,
        trials=trials,
        y=rng.normal(size=rows) if is_real else rng.integers(most + 1, size=rows),
    )


def in_python(case: Regression) -> Spellings:
    X, groups, (rows, width) = case.X, case.groups, case.X.shape
    dummies = [np.eye(size)[group] for size, group in zip(case.levels, groups, strict=True)]
    blocks = dummies + ([dummies[0] * X[:, :1]] if case.has_slopes else [])

    def normals(name: str, shape: Any = ()) -> Any:
        return lj.sample(name, lj.Normal(0, 1), shape=shape)

    def priors() -> tuple[Any, Any, list[Any], Any]:
        a, b = normals("a"), normals("b", width) if width else np.zeros(0)
        effects = [
            normals(f"z{k}", block.shape[1]) * lj.sample(f"tau{k}", lj.Exponential(1))
            for k, block in enumerate(blocks)
        ]
        return a, b, effects, lj.sample("s", lj.Exponential(1))

    def predictor(a: Any, b: Any, effects: list[Any], i: Any = ...) -> Any:
        eta = a + X[i] @ b if width else a
        for effect, group in zip(effects, groups, strict=False):
            eta = eta + effect[group[i]]
        return eta + effects[-1][groups[0][i]] * X[i, 0] if case.has_slopes else eta

    def shifted(eta: Any, i: Any = ...) -> Any:
        return eta if case.offset is None else eta + case.offset[i]

    def observe(eta: Any, s: Any, i: Any = ..., name: Any = "y", families: Any = FAMILIES) -> None:
        lj.sample(name, families[case.family](shifted(eta, i), s, case.trials[i]), obs=case.y[i])

    def indices():
        *parameters, s = priors()
        observe(predictor(*parameters), s)

    def columns_and_links():
        a, b, effects, s = priors()
        slopes = [b[k] for k in range(width)]
        if case.has_slopes:
            slopes[0] = slopes[0] + effects[-1][groups[0]]
        eta = sum(effect[group] for effect, group in zip(effects, groups, strict=False))
        observe(sum((X[:, k] * slopes[k] for k in range(width)), eta) + a, s, families=WITH_LINKS)

    def one_matrix():
        a, b, effects, s = priors()
        observe(np.column_stack([np.ones(rows), X, *blocks]) @ np.r_[a, b, *effects], s)

    def matrix_for_each_factor():
        a, b, effects, s = priors()
        observe(sum(map(np.dot, blocks, effects), a + X @ b if width else a), s)

    def own_log_density():
        *parameters, s = priors()
        eta = shifted(predictor(*parameters))
        lj.factor("y", np.sum(BY_HAND[case.family](case.y, eta, s, case.trials)))

    def loop():
        *parameters, s = priors()
        for i in range(rows):
            observe(predictor(*parameters, i), s, i, ("y", i))

    def site_for_each_group():
        *parameters, s = priors()
        for level in np.unique(groups[0]):
            own = np.flatnonzero(groups[0] == level)
            observe(predictor(*parameters, own), s, own, f"y{level}")

    applies = {
        indices: True,
        columns_and_links: True,
        one_matrix: True,
        matrix_for_each_factor: groups,
        own_log_density: case.family in BY_HAND,
        loop: rows <= MOST_IN_A_LOOP,
        site_for_each_group: groups,
    }
    return spellings([way for way, holds in applies.items() if holds])


def as_bugs(case: Regression) -> Spellings:
    rows, width = case.X.shape
    data: dict[str, Any] = {"y": case.y, **({"X": case.X} if width else {})}
    lines, terms = ["a ~ dnorm(0, 1)"], ["a"]
    if width:
        lines.append(f"for (k in 1:{width}) {{ b[k] ~ dnorm(0, 1) }}")
        terms.append("inprod(X[i, ], b[])")
    for k, factor in enumerate([*range(len(case.levels)), *[0] * case.has_slopes]):
        data[f"g{factor}"] = case.groups[factor] + 1
        lines.append(f"for (j in 1:{case.levels[factor]}) {{ z{k}[j] ~ dnorm(0, 1) }}")
        lines.append(f"tau{k} ~ dexp(1)")
        terms.append(f"tau{k} * z{k}[g{factor}[i]]" + " * X[i, 1]" * (k != factor))
    if case.offset is not None:
        data["offset"] = case.offset
        terms.append("offset[i]")
    if case.family == "binomial":
        data["trials"] = case.trials
    lines.append("s ~ dexp(1)")
    lines.append(f"for (i in 1:{rows}) {{ eta[i] <- {' + '.join(terms)}\n{IN_BUGS[case.family]} }}")
    return in_bugs("model {\n" + "\n".join(lines) + "\n}", **data)


if __name__ == "__main__":
    compare_drawn("regressions", __doc__, random_regression, lambda x: in_python(x) | as_bugs(x))
