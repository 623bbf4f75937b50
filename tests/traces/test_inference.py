"""Metropolis-Hastings on traces and SMC, against a Kalman filter and other closed forms."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint import _core

READINGS = np.array([0.3, 1.1, 0.4, -0.8, 0.2, 1.9])


def kalman(readings):
    """The log evidence and the smoothed means and sds of a unit random walk with unit noise."""
    mean, variance, evidence, filtered = 0.0, 0.0, 0.0, []
    for reading in readings:
        variance += 1
        if reading is not np.ma.masked:
            evidence += stats.norm.logpdf(reading, mean, np.sqrt(variance + 1))
            gain = variance / (variance + 1)
            mean, variance = mean + gain * (reading - mean), gain
        filtered.append((mean, variance))
    smoothed = [filtered.pop()]
    for mean, variance in reversed(filtered):
        gain = variance / (variance + 1)
        later, spread = smoothed[0]
        smoothed.insert(
            0, (mean + gain * (later - mean), variance + gain**2 * (spread - variance - 1))
        )
    means, variances = np.transpose(smoothed)
    return evidence, means, np.sqrt(variances)


@lj.model
def walk(readings, steps):
    def step(previous, reading):
        heading = lj.sample("heading", lj.Normal(previous, 1))
        lj.sample("reading", lj.Normal(heading, 1), obs=reading)
        return heading, heading

    return lj.scan(step, 0.0, readings[:steps], name="chain")[1]


@lj.model
def summed(readings, steps):
    def step(level, reading):
        level = level + lj.sample("heading", lj.Normal(0, 1))
        lj.sample("reading", lj.Normal(level, 1), obs=reading)
        return level, level

    return lj.scan(step, 0.0, readings[:steps], name="chain")[1]


@lj.model
def drift(trace, s, width):
    lj.sample(("chain", s, "heading"), lj.Normal(trace["chain", "heading"][s] + 0.2, width))


@lj.model
def latest(trace):
    lj.sample(("chain", trace["chain", "heading"].shape[0] - 1, "heading"), lj.Normal(0, 2))


@lj.model
def anywhere(trace, t):
    s = lj.sample("s", lj.DiscreteUniform(0, t))
    before = trace["chain", s - 1, "heading"] if s > 0 else 0.0
    lj.sample(("chain", s, "heading"), lj.Normal(0.5 * (before + trace["chain", s, "heading"]), 1))


@lj.model
def pair(trace, t):
    for s in (t - 1, t):
        lj.sample(("chain", s, "heading"), lj.Normal(trace["chain", "heading"][s], 0.5))


@lj.model
def everything(trace):
    lj.sample(("chain", "heading"), lj.Normal(0.9 * trace["chain", "heading"], 0.3))


MOVES = {
    "none": None,
    "lagged": lambda rng, trace, t: lj.mh(rng, trace, drift, max(t - 2, 0), 0.8)[0],
    "own step": lambda rng, trace, t: lj.mh(rng, trace, anywhere, t)[0],
    "given steps": lambda rng, trace, t: lj.mh(
        rng, trace, drift, rng.integers(t + 1, size=20_000), 0.8
    )[0],
    "two steps": lambda rng, trace, t: lj.mh(rng, trace, pair, t)[0] if t else trace,
    "all steps": lambda rng, trace, t: lj.mh(rng, trace, everything)[0] if t % 2 else trace,
    "by length": lambda rng, trace, t: lj.mh(rng, trace, latest)[0] if t == 3 else trace,
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
@pytest.mark.parametrize("model", [walk, summed])
def test_smc_matches_the_kalman_filter(model, move):
    result = lj.smc(model(READINGS, 6), along="chain", particles=20_000, rng=1, move=move)
    evidence, means, sds = kalman(READINGS)
    assert result.log_evidence == pytest.approx(evidence, abs=0.06)
    assert result.trace.retval.mean(axis=0) == pytest.approx(means, abs=0.05)
    assert result.trace.retval.std(axis=0) == pytest.approx(sds, abs=0.04)


def test_smc_with_missing_readings_and_sites_around_the_loop():
    readings = np.ma.array(READINGS, mask=[0, 0, 1, 0, 0, 1])

    @lj.model
    def framed():
        bias = lj.sample("bias", lj.Normal(0, 1))
        lj.sample("first", lj.Normal(bias, 1), obs=1.0)
        last = lj.submodel("track", walk(readings, 5))[-1]
        lj.sample("last", lj.Normal(lj.sample("final", lj.Normal(last, 1)), 1), obs=READINGS[5])

    result = lj.smc(framed(), along="track.chain", particles=40_000, rng=1)
    evidence, means, _ = kalman(np.ma.array(READINGS, mask=[0, 0, 1, 0, 0, 0]))
    assert result.log_evidence == pytest.approx(
        evidence + stats.norm.logpdf(1, 0, 2**0.5), abs=0.05
    )
    assert np.exp(result.log_weights) @ result.trace["final"] == pytest.approx(means[-1], abs=0.05)
    posterior = result.to_arviz()["posterior"]
    assert posterior["track.chain.heading"].shape == (1, 40_000, 5)
    assert float(posterior["bias"].mean()) == pytest.approx(0.5, abs=0.05)


def test_a_move_sees_the_steps_so_far_and_its_traces_stay_valid():
    seen = []

    def move(rng, trace, t):
        trace = lj.mh(rng, trace, drift, t, 1.0)[0]
        seen.append((trace, trace["chain", t, "heading"].copy()))
        return trace

    lj.smc(walk(READINGS, 3), along="chain", particles=50, rng=1, move=move)
    for t, (trace, last) in enumerate(seen):
        assert trace.retval.shape == (50, t + 1) and np.array_equal(trace.retval[:, -1], last)
        assert trace.score == pytest.approx(walk(READINGS, t + 1).assess(trace.choices)[0])


def test_integers_and_traces_are_inputs_of_one_compiled_move():
    traced = []

    @lj.model
    def as_in_the_source(trace, s, noise):
        traced.append(1)
        last = trace.args[1] - 1
        lj.sample(
            ("chain", last - s, "heading"), lj.Normal(trace["chain", "heading"][last - s], noise)
        )

    trace = walk(READINGS, 6).simulate(1, particles=50)
    for s in range(6):
        moved, accepted = lj.mh(s, trace, as_in_the_source, s, 0.1 * (s + 1))
        assert np.array_equal(
            moved.retval != trace.retval, np.outer(accepted, np.arange(6) == 5 - s)
        )
    assert len(traced) == 1
    proposed = as_in_the_source(trace, 1, 1e-9).simulate(1)
    assert proposed["chain", 4, "heading"] == pytest.approx(trace["chain", 4, "heading"], abs=1e-6)


@lj.model
def weather():
    wet = lj.sample("wet", lj.Bernoulli(probs=0.3))
    lj.sample("gauge", lj.Normal(lj.sample("rain", lj.Normal(2, 1)) if wet else 0.0, 1), obs=1.5)


@lj.model
def flip(trace):
    lj.sample("wet", lj.Bernoulli(probs=1 - trace["wet"]))


@lj.model
def jump(trace):
    if lj.sample("wet", lj.Bernoulli(probs=1 - trace["wet"])):
        lj.sample("rain", lj.Normal(1, 2))


@pytest.mark.parametrize("proposal", [flip, jump])
@pytest.mark.parametrize(("particles", "moves"), [(None, 1500), (2000, 20)])
def test_moves_between_structures(proposal, particles, moves):
    rng = np.random.default_rng(1)
    trace, wet = weather().simulate(rng, particles), []
    for _ in range(moves):
        trace = lj.mh(rng, trace, proposal)[0]
        wet.append(trace["wet"])
    odds = 0.3 * stats.norm.pdf(1.5, 2, 2**0.5) / (0.7 * stats.norm.pdf(1.5))
    assert np.mean(wet[10:]) == pytest.approx(odds / (1 + odds), abs=0.03)


def test_a_single_chain_finds_the_posterior():
    rng = np.random.default_rng(1)
    trace, draws = walk(READINGS, 2).simulate(rng), []
    for _ in range(1500):
        trace = lj.mh(rng, trace, anywhere, 1)[0]
        draws.append(trace.retval)
    assert np.mean(draws, axis=0) == pytest.approx(kalman(READINGS[:2])[1], abs=0.15)


@pytest.mark.parametrize("particles", [None, 50])
def test_a_proposal_outside_the_support_is_refused(particles):
    @lj.model
    def spread():
        lj.sample("y", lj.Normal(0, lj.sample("scale", lj.Exponential(1))), obs=1.0)

    @lj.model
    def negative(trace):
        lj.sample("scale", lj.Normal(-50, trace["scale"]))

    assert not np.any(lj.mh(1, spread().simulate(1, particles), negative)[1])


BAD_PROPOSALS = {
    "no latent.*did you mean 'chain.heading'": lambda trace: ("chain", 1, "haeding"),
    r"chain\[1\]\.reading.*observed": lambda trace: ("chain", 1, "reading"),
    r"chain\[6\]\.heading": lambda trace: ("chain", 6, "heading"),
    r"chain\[[01]\]\.heading.*reverse move": lambda trace: (
        "chain",
        (trace["chain[0].heading"] > 7) * 1,
        "heading",
    ),
}


@pytest.mark.parametrize(("named", "address"), BAD_PROPOSALS.items())
@pytest.mark.parametrize("particles", [None, 5])
def test_a_bad_proposal_is_named(named, address, particles):
    proposal = lj.model(lambda trace: lj.sample(address(trace), lj.Normal(9, 0.1)))
    with pytest.raises(lj.ModelError, match=named):
        lj.mh(1, walk(READINGS, 6).simulate(1, particles), proposal)


def test_a_step_with_no_weight_and_a_wrong_name_are_named():
    @lj.model
    def boxed():
        def step(_, y):
            lj.sample("y", lj.Uniform(lj.sample("x", lj.Uniform(0, 1)), 3 + _), obs=y)
            return _, None

        lj.scan(step, lj.sample("top", lj.Uniform(0, 1)), [2.0, 2.0, -1.0], name="chain")

    with pytest.raises(lj.ModelError, match="zero weight at step 2"):
        lj.smc(boxed(), along="chain", particles=100, rng=1)
    with pytest.raises(lj.ModelError, match="did you mean 'chain'"):
        lj.smc(boxed(), along="chian", particles=100, rng=1)


def test_the_progress_bar_is_drawn_on_request(capsys):
    lj.smc(walk(READINGS, 6), along="chain", particles=10, rng=1, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        (lj.Uniform(0, 1), stats.uniform),
        (lj.Exponential(1), stats.expon),
        (lj.Normal(0, 1), stats.norm),
    ],
)
def test_noise_has_its_distribution_and_no_pattern(family, truth):
    model = lj.model(lambda: (lj.sample("first", family), lj.sample("second", family)))()
    first, second = model.simulate(1, 200_001).retval
    assert stats.kstest(first, truth.cdf).pvalue > 0.001
    assert len(np.unique([first, second])) == 400_002
    few = [model.simulate(seed, 3).retval[0][2] for seed in range(1000)]
    assert stats.kstest(few, truth.cdf).pvalue > 0.001
    for other in (second, *(np.roll(first, lag) for lag in (1, 8, 128, 256))):
        assert max(abs(np.corrcoef(first**k, other**k)[0, 1]) for k in (1, 2)) < 0.01


@pytest.mark.parametrize("count", [1, 2, 7, 1001])
def test_systematic_resampling_gives_each_particle_its_share(count):
    rng = np.random.default_rng(count)
    log_weights = np.where(rng.random(count) < 0.3, -np.inf, rng.normal(700, 2, count))
    log_weights[count // 2] = 700
    weights = np.exp(log_weights - 700)
    log_weights[::2][weights[::2] == 0] = np.nan
    for offset in (0.0, 0.4, 1 - 2**-53):
        ancestors, log_mean, size = _core.resample(log_weights, offset)
        copies = np.bincount(ancestors, minlength=count)
        assert np.all(np.abs(copies - count * weights / weights.sum()) < 1 + 1e-9)
        assert not copies[weights == 0].any()
        assert log_mean == pytest.approx(700 + np.log(weights.mean()))
        assert size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
