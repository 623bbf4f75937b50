"""Random models of subjects by occasions, each in spellings that are timed against the best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import logjoint as lj

from .regressions import BY_HAND, FAMILIES
from .rewrites import compare_drawn
from .spellings import Spellings, spellings

MOST_IN_A_LOOP = 1500
ALL = slice(None)


class Cells(NamedTuple):
    """How a spelling reads its cells from an array by subject, by occasion, or by both."""

    subject: Callable[[Any], Any]
    occasion: Callable[[Any], Any]
    both: Callable[[Any], Any]
    product: Callable[[Any, Any], Any]  # of a subject's row and an occasion's


def table() -> Cells:
    return Cells(lambda x: x[:, None], lambda x: x, lambda x: x, lambda a, b: a @ b.T)


def turned_table() -> Cells:
    return Cells(
        lambda x: x, lambda x: x[:, None], lambda x: x.swapaxes(0, 1), lambda a, b: b @ a.T
    )


def listed(i: np.ndarray, t: np.ndarray) -> Cells:
    return Cells(
        lambda x: x[i], lambda x: x[t], lambda x: x[i, t], lambda a, b: (a[i] * b[t]).sum(1)
    )


def sliced(i: Any, t: Any) -> Cells:
    return Cells(lambda x: x[i], lambda x: x[t], lambda x: x[i, t], lambda a, b: a[i] @ b[t].T)


def normals(name: str, *shape: int) -> Any:
    return lj.sample(name, lj.Normal(0, 1), shape=shape)


def positives(name: str, *shape: int) -> Any:
    return lj.sample(name, lj.Exponential(1), shape=shape)


def effects(name: str, count: int) -> Any:
    return positives(f"{name}_scale") * normals(name, count)


@dataclass
class Panel:
    family: str
    terms: list[str]
    scales: str  # one, or one for each subject or occasion
    X: np.ndarray  # by subject and occasion
    W: np.ndarray  # by subject
    site: np.ndarray  # of each subject
    is_seen: np.ndarray
    trials: np.ndarray
    y: np.ndarray

    def __str__(self) -> str:
        holes = "" if self.is_seen.all() else ", holes"
        return f"{self.family}, {self.y.shape}, {'+'.join(self.terms)}, {self.scales} scale{holes}"


def term(name: str, case: Panel) -> Callable[[Cells], Any]:
    """Samples the parameters of one term of the predictor, and gives its value at some cells."""
    (subjects, occasions), width = case.y.shape, case.W.shape[1]
    time = np.linspace(0, 1, occasions)
    match name:
        case "subjects":
            level = effects(name, subjects)
            return lambda at: at.subject(level)
        case "sites":
            level = effects(name, case.site.max() + 1)
            return lambda at: level[at.subject(case.site)]
        case "occasions" | "walk":
            level = effects(name, occasions)
            level = np.cumsum(level) if name == "walk" else level
            return lambda at: at.occasion(level)
        case "slopes":
            slope = normals("trend") + effects(name, subjects)
            return lambda at: at.subject(slope) * at.occasion(time)
        case "decay":
            start, rate = normals("start", subjects), positives(name)
            return lambda at: at.subject(start) * np.exp(-rate * at.occasion(time))
        case "predictors":
            b = normals(name, case.X.shape[-1])
            return lambda at: at.both(case.X) @ b
        case "traits":
            b = normals(name, width)
            return lambda at: at.subject(case.W) @ b
        case "responses":
            by_occasion = normals(name, occasions, width)
            return lambda at: at.product(case.W, by_occasion)
        case "factors":
            scores, loadings = normals(name, subjects, width), normals("loadings", occasions, width)
            return lambda at: at.product(scores, loadings)
        case "items":
            ability, weight = normals("ability", subjects), positives(name, occasions)
            return lambda at: at.occasion(weight) * at.subject(ability)
    noise = normals(name, subjects, occasions) * positives("noise_scale")
    return lambda at: at.both(noise)


TERMS = "subjects sites occasions walk slopes decay predictors traits responses factors items noise"


def random_panel(number: int) -> Panel:
    rng = np.random.default_rng(number)
    shape = int(rng.choice([12, 30, 100, 400])), int(rng.choice([3, 5, 8, 12, 30, 100]))
    family = str(rng.choice([*FAMILIES, "normal", "normal"]))
    is_real, trials = family in ("normal", "student"), rng.integers(1, 9, shape)
    most = {"bernoulli": 1, "binomial": trials}.get(family, 6)
    return Panel(
        family,
        terms=rng.choice(TERMS.split(), rng.integers(1, 5), replace=False).tolist(),
        scales=str(rng.choice(["one", "one", "subject", "occasion"])) if is_real else "one",
        X=rng.normal(size=(*shape, rng.choice([1, 3, 8]))),
        W=rng.normal(size=(shape[0], rng.choice([2, 3, 6]))),
        site=rng.integers(max(shape[0] // 10, 2), size=shape[0]),
        is_seen=rng.random(shape) < rng.choice([1, 1, 1, 0.85]),
        trials=trials,
        y=rng.normal(size=shape) if is_real else rng.integers(most + 1, size=shape),
    )


def spell(case: Panel) -> Spellings:
    (subjects, occasions), has_holes = case.y.shape, not case.is_seen.all()

    def priors() -> Callable[[Cells], tuple[Any, Any, Any]]:
        """Gives the arguments of the family at some cells."""
        a, terms = normals("a"), [term(name, case) for name in case.terms]
        counts = {"one": (), "subject": (subjects,), "occasion": (occasions,)}
        s = positives("s", *counts[case.scales])

        def arguments(at: Cells) -> tuple[Any, Any, Any]:
            scale = s if case.scales == "one" else getattr(at, case.scales)(s)
            return sum((each(at) for each in terms), a), scale, at.both(case.trials)

        return arguments

    def observe(name: Any, arguments: Callable[[Cells], Any], at: Cells) -> None:
        lj.sample(name, FAMILIES[case.family](*arguments(at)), obs=at.both(case.y))

    def wide():
        given, y = priors()(table()), case.y
        if has_holes:
            given = [np.broadcast_to(x, y.shape)[case.is_seen] if np.ndim(x) else x for x in given]
        lj.sample("y", FAMILIES[case.family](*given), obs=y[case.is_seen] if has_holes else y)

    def turned():
        terms = FAMILIES[case.family](*priors()(turned_table())).logpdf(case.y.T)
        lj.factor("y", np.sum(terms[case.is_seen.T] if has_holes else terms))

    def long():
        observe("y", priors(), listed(*np.nonzero(case.is_seen)))

    def own_log_density():
        terms = BY_HAND[case.family](case.y, *priors()(table()))
        lj.factor("y", np.sum(terms * case.is_seen if has_holes else terms))

    def loop_over_subjects():
        arguments = priors()
        for i in range(subjects):
            observe(
                f"y{i}", arguments, sliced(i, np.flatnonzero(case.is_seen[i]) if has_holes else ALL)
            )

    def loop_over_occasions():
        arguments = priors()
        for t in range(occasions):
            observe(
                f"y{t}",
                arguments,
                sliced(np.flatnonzero(case.is_seen[:, t]) if has_holes else ALL, t),
            )

    def loop_over_cells():
        arguments = priors()
        for i, t in np.argwhere(case.is_seen).tolist():
            observe(("y", i, t), arguments, sliced(i, t))

    ways = [wide, turned, long, loop_over_subjects, loop_over_occasions]
    ways += [own_log_density] * (case.family in BY_HAND)
    return spellings(ways + [loop_over_cells] * (case.y.size <= MOST_IN_A_LOOP))


if __name__ == "__main__":
    compare_drawn("panels", __doc__, random_panel, spell)
