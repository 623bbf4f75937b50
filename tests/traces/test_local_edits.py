"""Edits to a few steps of a long scan: what they weigh, evaluate and compile."""

import gc
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint.traces.particles import kernel

STEPS, COUNT = 50, 1000
READINGS = np.random.default_rng(0).normal(size=STEPS)


def levels(readings, memory, watch=lambda level: level):
    def step(level, reading):
        level = memory(level) + lj.sample("x", lj.Normal(0, 1))
        lj.sample("reading", lj.Normal(watch(level), 3), obs=reading)
        return level, level

    return lj.scan(step, 0.0, readings, name="chain")


@lj.model
def summed(steps=STEPS):
    return levels(np.resize(READINGS, steps), lambda level: level)[1]


@lj.model
def last_carry_read(steps=STEPS):
    def step(state, _):
        state = np.tanh(state) + lj.sample("x", lj.Normal(0, 1)) * np.array([1.0, 2.0])
        return state, None

    end = lj.scan(step, np.zeros(2), length=steps, name="chain")[0]
    lj.sample("end", lj.Normal(end[1], 1), obs=0.5)


@lj.model
def one_step_read():
    xs = lj.scan(lambda x, _: (lj.sample("x", lj.Normal(x, 1)),) * 2, 0.0, READINGS, name="chain")[
        1
    ]
    lj.sample("seen", lj.Normal(xs[7] + xs[-1], 1), obs=0.5)


@lj.model
def second_loop():
    every = levels(READINGS, lambda level: 0.9 * level)[1]

    def step(total, level):
        return total + lj.sample("z", lj.Normal(level + 0.1 * total, 1)) * level, None

    lj.factor("sum", -np.tanh(lj.scan(step, every[-1], every[:9], name="later")[0]))


@lj.model
def sites_come_and_go():
    def step(level, _):
        level = level + lj.sample("x", lj.Normal(0, 1))
        if level > 0:
            lj.sample("extra", lj.Normal(level, 1))
        return level, None

    if lj.scan(step, 0.0, length=STEPS, name="chain")[0] > 1:
        lj.sample("prize", lj.Normal(0, 1))


MODELS = [summed, last_carry_read, one_step_read, second_loop, sites_come_and_go]
OWN_STEPS = np.random.default_rng(1).integers(STEPS, size=COUNT)
EDITS = {
    "one step": [7],
    "far apart": [2, STEPS - 1],
    "many": list(range(30, 40)),
    "a step each": [OWN_STEPS],
}


@pytest.mark.parametrize("steps", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("model", MODELS)
def test_an_update_weighs_what_it_changes_and_its_discard_undoes_it(model, steps):
    old = model().simulate(1, COUNT)
    values = np.random.default_rng(2).normal(size=(len(steps), COUNT))
    new, weight, discard = old.update(
        3, [(("chain", s, "x"), x) for s, x in zip(steps, values, strict=True)]
    )
    expected = old["chain", "x"].copy()
    for s, x in zip(steps, values, strict=True):
        expected[np.arange(COUNT), s] = x
    assert np.array_equal(new["chain", "x"], expected)
    drawn = 0.0
    if model is sites_come_and_go:
        extra, prize, before = new["chain", "extra"], new["prize"], old["chain", "extra"].flag
        terms = stats.norm.logpdf(extra.value, expected.cumsum(axis=1))
        drawn = np.where(extra.flag & ~before, terms, 0).sum(axis=1)
        drawn += np.where(prize.flag & ~old["prize"].flag, stats.norm.logpdf(prize.value), 0)
    assert np.allclose(weight, new.score - old.score - drawn)
    restored, back, _ = new.update(4, discard)
    assert np.allclose(restored.score, old.score) and np.allclose(back, old.score - new.score)


@lj.model
def drift(trace, s):
    lj.sample(("chain", s, "x"), lj.Normal(trace["chain", s, "x"] + 0.3, 1))


@pytest.mark.parametrize("step", [7, STEPS - 1, OWN_STEPS], ids=["early", "last", "own"])
@pytest.mark.parametrize("model", MODELS[:-1])
def test_a_move_is_accepted_as_often_as_the_whole_density_says(model, step):
    @lj.model
    def mirror(trace, s):
        lj.sample(("chain", s, "x"), lj.Normal(-trace["chain", s, "x"], 1e-9))

    old, own = model().simulate(1, COUNT), (np.arange(COUNT), step)
    mirrored = old["chain", "x"].copy()
    mirrored[own] *= -1
    ratio = old.update(2, {("chain", "x"): mirrored})[1]
    new, accepted = lj.mh(3, old, mirror, step)
    chance = np.exp(np.minimum(ratio, 0))
    assert accepted[ratio > 1e-6].all() and not accepted[ratio < -20].any()
    assert abs((accepted - chance).sum()) < 4 * np.sqrt((chance * (1 - chance)).sum()) + 1
    assert np.allclose(new.score, old.score + accepted * ratio, atol=1e-5)
    # A later edit starts from the stored carries, so this shows that they were kept right.
    later, weight, _ = new.update(4, {("chain", 20, "x"): 0.0})
    assert np.allclose(weight, later.score - new.score)


def test_moves_that_add_and_drop_sites_keep_the_prior():
    rng = np.random.default_rng(1)
    trace = sites_come_and_go().simulate(rng, 4000)
    for _ in range(12):
        trace = lj.mh(rng, trace, drift, STEPS - 4)[0]
    xs, extra = trace["chain", "x"], trace["chain", "extra"]
    assert stats.kstest(xs[:, -4], "norm").pvalue > 0.001
    assert (
        stats.kstest((extra.value - xs.cumsum(axis=1))[:, -1][extra.flag[:, -1]], "norm").pvalue
        > 0.001
    )


def test_only_the_steps_whose_carry_changes_are_evaluated():
    seen = []

    @lj.model
    def resetting():
        def step(level, t):
            level = np.where(t % 40 == 0, 0.0, level) + lj.sample("x", lj.Normal(0, 1))
            watched = lj.external(lambda x, t: seen.append(int(t)) or x, level, t)
            lj.sample("reading", lj.Normal(watched, 1), obs=0.0)
            return level, None

        end = lj.scan(step, 0.0, np.arange(4000), name="chain")[0]
        lj.sample("end", lj.Normal(end, 1), obs=0.0)

    trace = resetting().simulate(1, 2)
    for edit in (
        lambda: trace.update(2, {"chain[3973].x": 0.5}),
        lambda: lj.mh(2, trace, drift, 3973),
    ):
        seen.clear()
        edit()
        assert set(seen) == set(range(3973, 4000))


@lj.model
def biased(readings):
    bias = lj.sample("bias", lj.Normal(0, 2))
    return levels(readings, lambda level: level, lambda level: level + bias)[1]


@lj.model
def shift(trace, width):
    lj.sample("bias", lj.Normal(trace["bias"] + 0.1, width))


def test_a_filter_compiles_its_moves_once_and_finds_the_posterior(monkeypatch):
    compiled, counts, readings = [], [], READINGS[:12] + 3
    original = kernel.BatchedFunction
    monkeypatch.setattr(
        kernel, "BatchedFunction", lambda *graph: compiled.append(1) or original(*graph)
    )

    def move(rng, trace, t):
        trace = lj.mh(rng, trace, shift, trace["bias"].std())[0]
        trace = lj.mh(rng, trace, drift, t // 2)[0]
        assert trace.retval.shape == trace["chain", "x"].shape == (20_000, t + 1)
        again, weight = trace.regenerate(rng, lj.select("bias"))
        rest = [each.score - each.project(lj.select("bias")) for each in (again, trace)]
        assert np.allclose(weight, rest[0] - rest[1])
        counts.append(len(compiled))
        return trace

    result = lj.smc(biased(readings), "chain", 20_000, 1, move)
    assert counts[1] == counts[-1]
    steps = np.arange(1, 13)
    covariance = np.minimum.outer(steps, steps) + 4 + 9 * np.eye(12)
    evidence = stats.multivariate_normal(cov=covariance).logpdf(readings)
    assert result.log_evidence == pytest.approx(evidence, abs=0.05)
    mean = 4 * np.linalg.solve(covariance, readings).sum()
    assert result.trace["bias"].mean() == pytest.approx(mean, abs=0.05)


def test_steps_that_a_filter_has_not_reached_are_not_there():
    def move(rng, trace, t):
        with pytest.raises(lj.ModelError, match=rf"chain\[{t + 1}\]\.x"):
            trace.update(rng, {"bias": 0.0, ("chain", t + 1, "x"): 0.0})
        with pytest.raises(lj.ModelError, match=rf"chain\[{t + 1}\]\.x"):
            lj.mh(rng, trace, drift, t + 1)
        assert ("chain", t + 1, "x") not in trace
        return trace

    lj.smc(biased(READINGS[:3]), "chain", 10, 1, move)


@pytest.mark.parametrize("holder", [types.ModuleType("settings"), type("Settings", (), {})])
def test_a_proposal_sees_a_changed_setting(holder):
    @lj.model
    def near(trace, s):
        lj.sample(("chain", s, "x"), lj.Normal(trace["chain", s, "x"], holder.width))

    def move(rng, trace, t):
        holder.width = 1e-9 if t < 2 else 1.0
        moved = lj.mh(rng, trace, near, t)[0]
        assert np.allclose(moved["chain", t, "x"], trace["chain", t, "x"], atol=1e-7) == (t < 2)
        return moved

    lj.smc(biased(READINGS[:3]), "chain", 20, 1, move)


@pytest.mark.parametrize("lag", [None, 0, 15, 16, 30, "own", "bias"])
def test_carries_that_a_filter_has_dropped_come_back_for_an_edit(lag):
    def check(trace, s):
        new, weight, _ = trace.update(1, [(("chain", s, "x"), 0.5)])
        assert np.allclose(weight, new.score - trace.score)

    def move(rng, trace, t):
        if t in (20, 21, 40):
            if lag == "bias":
                return lj.mh(rng, trace, shift, 0.5)[0]
            s = rng.integers(t + 1, size=COUNT) if lag == "own" else max(t - lag, 0)
            trace = lj.mh(rng, trace, drift, s)[0]
            check(trace, s)
        return trace

    result = lj.smc(biased(READINGS), "chain", COUNT, 1, None if lag is None else move)
    for s in (STEPS - 2, STEPS - 17, 3):
        check(result.trace, s)


@pytest.mark.parametrize("model", [summed, last_carry_read])
def test_a_filter_needs_less_than_twice_the_memory_of_its_choices(model):
    long = lj.model(lambda: lj.submodel("inner", model(400)))()
    lj.smc(long, "inner.chain", 2000, 1)
    tracemalloc.start()
    lj.smc(long, "inner.chain", 2000, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * 2000 * 400


@pytest.mark.parametrize("step", [1.5, np.nan])
def test_a_step_must_be_a_whole_number(step):
    with pytest.raises(lj.ModelError, match=f"whole number, got {step}"):
        lj.mh(1, summed().simulate(1, 3), drift, step)


def test_a_filter_of_no_steps_weighs_the_rest():
    result = lj.smc(last_carry_read(0), "chain", 3, 1)
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(0.5))
    assert result.trace["chain", "x"].shape == (3, 0)


def test_a_large_model_is_freed_with_all_that_was_compiled_for_it():
    @lj.model
    def wide(table):
        return levels(table[:4, 0], lambda level: level)[1]

    @lj.model
    def before(trace, s):
        lj.sample(("chain", s, "x"), lj.Normal(trace["chain", s - 1, "x"], 1))

    def move(rng, trace, t):
        return lj.mh(rng, trace, before, t)[0] if t else trace

    program = weakref.ref(lj.smc(wide(np.zeros((500, 500))), "chain", 4, 1, move).trace.program)
    gc.collect()
    assert program() is None
