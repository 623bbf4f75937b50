"""Evaluates one random model in every way that logjoint can, and reports any disagreement."""

import faulthandler
import itertools
import math
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

import logjoint as lj
from logjoint.graph.compile import ALL_PASSES, BatchedFunction, CompiledDensity, compile_function
from logjoint.graph.derivative import pull_back
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import constant

from .program import Program

TOLERANCE = 1e-9
LONGEST_SECONDS = 120  # After this, a model has hung: the stack is printed and the process ends.
FAR = 8
POINTS = 9  # More than the widest lane holds, so that a batch has a tail.
MANY_TIMES = 30


@dataclass(frozen=True)
class Failure:
    check: str  # Shrinking keeps this the same.
    detail: str


class DisagreementError(Exception):
    pass


def agree(check: str, got, expected, tolerance: float = TOLERANCE) -> None:
    """Compares relative to the largest expected element, as sums may be taken in any order."""
    got, expected = np.asarray(got, dtype=float), np.asarray(expected, dtype=float)
    if got.shape != expected.shape:
        raise DisagreementError(check, f"shape {got.shape}, expected {expected.shape}")
    scale = 1 + np.abs(expected[np.isfinite(expected)]).max(initial=0)
    close = np.isclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    if not close.all():
        where = tuple(np.argwhere(~close)[0].tolist())
        detail = f"got {got[where]!r}, expected {expected[where]!r} at {where} of {got.shape}"
        raise DisagreementError(check, detail)


def concrete_log_joint(program: Program, model: lj.Model, values: dict) -> float:
    """The model's Python run on numbers, once for each setting of its discrete latents."""
    settings = []
    for shape, count in program.discrete.values():
        lengths = program.lengths(shape)
        flat = itertools.product(range(count), repeat=math.prod(lengths))
        settings.append([np.reshape(each, lengths)[()] for each in flat])
    return logsumexp(
        [
            lj.log_joint(model, values | dict(zip(program.discrete, setting, strict=True)))
            for setting in itertools.product(*settings)
        ]
    )


def check_concretely(program: Program, model: lj.Model, density, x: np.ndarray) -> None:
    target = density.target
    tree = density.constrain(x)
    values = {address: tree[address] for address in density.ranges}
    log_jacobian, *expected = evaluate(
        [target.log_jacobian, *target.values.values()], {target.x: x}
    )
    agree("concrete value", density(x), concrete_log_joint(program, model, values) + log_jacobian)
    for address, value in zip(target.values, expected, strict=True):
        if address in values:
            agree("constrained value", values[address], value)


def check_by_differences(density, x: np.ndarray, gradient: np.ndarray) -> None:
    """Steps that straddle a kink or a jump disagree with each other, and then say nothing."""
    direction = np.random.default_rng(0).normal(size=len(x))
    steps = np.array([1e-5, 2.3e-6, 4e-7])[:, None]
    up, down = density(x + steps * direction), density(x - steps * direction)
    slopes = (up - down) / (2 * steps[:, 0])
    scale = 1 + np.abs(gradient * direction).sum() + 1e-3 * abs(up[0])
    if np.ptp(slopes) < 1e-6 * scale and abs(slopes[1] - gradient @ direction) > 1e-5 * scale:
        raise DisagreementError("differences", f"{gradient @ direction!r}, expected {slopes}")


def check_functions(density, xs: np.ndarray) -> None:
    """Every site's value and terms as outputs, which is how draws are completed after a run."""
    target = density.target
    if target.marginal is None:
        nodes = [node for site in target.graph.sites for node in (site.value, site.log_density)]
        outputs = target.resolve(nodes)
        expected = evaluate(outputs, {target.x: xs[-1]})
        one = compile_function([target.x], outputs)(xs[-1])
        many = BatchedFunction([target.x], outputs, [target.x])(xs)
        for single, rows, truth in zip(one, many, expected, strict=True):
            agree("function", single, truth)
            agree("batched function", rows[-1], truth)


def reference(target, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The value and gradient with no compiler, unless rounding errors would show in them."""
    slopes = pull_back([target.log_density], [constant(1.0)], [target.x], careful=True)
    roots = [target.log_density, *slopes]
    nudged = x * (1 + 1e-13 * np.random.default_rng(2).normal(size=len(x)))
    results = [evaluate(roots, {target.x: point}) for point in (x, nudged)]
    try:
        for first, second in zip(*results, strict=True):
            agree("conditioning", second, first)
    except DisagreementError:
        return None
    return results[0][0], results[0][1]


def compare(program: Program, passes_off: Iterable[str]) -> None:
    model = program.bind()
    density = lj.LogDensityFunction(model)
    target = density.target
    xs = np.random.default_rng(1).normal(0, 0.6, (POINTS, density.dimension))
    # Far from the origin, guards fail and the careful program takes over.
    points = {"": xs[0], " far out": FAR * xs[1]}
    truths = {where: truth for where, x in points.items() if (truth := reference(target, x))}
    variants = {"all passes": ALL_PASSES, "no passes": frozenset()}
    variants |= {f"without {name}": ALL_PASSES - {name} for name in passes_off}
    for name, passes in variants.items():
        whole = passes == ALL_PASSES
        compiled = density if whole else CompiledDensity(target.x, target.log_density, passes)
        for where, (value, gradient) in truths.items():
            got, slack = compiled.value_and_grad(points[where]), 100 if where else 1
            if np.isfinite(value) and np.isfinite(gradient).all():
                agree(f"{name}: value{where}", got[0], value, slack * TOLERANCE)
                agree(f"{name}: gradient{where}", got[1], gradient, 10 * slack * TOLERANCE)
            elif not where:
                raise DisagreementError("reference", f"not finite: {value}, {gradient}")
            elif not np.isfinite(value) and np.isnan(got[0]):
                raise DisagreementError(f"{name}: invalid point", "got NaN, expected -inf")
    if "" not in truths:
        return

    # Nothing may be left over from one call to the next, or leak between points of a batch.
    values, slopes = zip(*map(density.value_and_grad, xs), strict=True)
    agree("batch: value", density.value_and_grad(xs)[0], values)
    agree("batch: gradient", density.value_and_grad(xs)[1], slopes, 10 * TOLERANCE)
    agree("value alone", [density(x) for x in xs], values)
    agree("batch: value alone", density(xs), values)
    if (
        density.dimension < 100 and density.compiled.cost < 2e4
    ):  # Enough points for lanes across them.
        many = np.tile(xs, (MANY_TIMES, 1))
        agree("many: value alone", density(many), values * MANY_TIMES)
        agree(
            "many: gradient", density.value_and_grad(many)[1], slopes * MANY_TIMES, 10 * TOLERANCE
        )
    agree("repeated call", density.value_and_grad(xs[0])[1], slopes[0], 0)
    check_concretely(program, model, density, xs[0])
    check_functions(density, xs)
    check_by_differences(density, xs[0], slopes[0])


def find_failure(program: Program, passes_off: Iterable[str] = ()) -> Failure | None:
    """Every generated model is valid, so an exception is a failure too."""
    faulthandler.dump_traceback_later(LONGEST_SECONDS, exit=True, file=sys.__stderr__)
    try:
        with np.errstate(all="ignore"):
            compare(program, passes_off)
    except DisagreementError as error:
        return Failure(*error.args)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        detail = "".join(traceback.format_exception(error, limit=-4))
        return Failure(f"{type(error).__name__} in {frame.name}", detail)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None
