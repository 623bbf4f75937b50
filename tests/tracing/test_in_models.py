"""Models as users of other libraries write them: compiled and concrete runs must agree."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from scipy.special import expit, gammaln, logsumexp, softmax

import logjoint as lj

RNG = np.random.default_rng(0)
N = 12
X = RNG.normal(size=N)
COUNTS = RNG.poisson(3, size=N)
GROUP = np.arange(N) % 3
INCOMPLETE, PAIRS = np.where(GROUP == 0, np.nan, X), X.reshape(-1, 2)
FRAME = pd.DataFrame({"x": X, "w": X**2, "g": GROUP, "y": COUNTS}, index=np.arange(N)[::-1])


def normal(name, *shape):
    return lj.sample(name, lj.Normal(0, 1), shape=shape)


def positive(name, *shape):
    return lj.sample(name, lj.LogNormal(0, 0.5), shape=shape)


def kalman_filter(y=X):
    a, q, r = normal("a"), positive("q"), positive("r")
    F, H = np.array([[1, 1], [0, np.tanh(a)]]), np.array([[1.0, 0]])
    mean, cov = np.zeros(2), np.eye(2)
    for t in range(len(y)):
        mean, cov = F @ mean, F @ cov @ F.T + np.diag([q, q])
        spread = H @ cov @ H.T + r
        lj.sample(("y", t), lj.Normal((H @ mean)[0], np.sqrt(spread[0, 0])), obs=y[t])
        gain = cov @ H.T @ np.linalg.inv(spread)
        mean = mean + gain @ (y[t] - H @ mean)
        cov = cov - gain @ H @ cov


def gaussian_process(x=X, y=COUNTS):
    r = np.abs(np.subtract.outer(x, x)) * np.sqrt(3) / positive("length")
    cov = (1 + r) * np.exp(-r)
    cov[np.diag_indices(len(x))] += positive("noise")
    factor = scipy.linalg.cho_factor(cov, lower=True)
    lj.factor("y", -0.5 * y @ scipy.linalg.cho_solve(factor, y) - np.log(np.diag(factor[0])).sum())


def spatial(y=COUNTS):
    neighbours = scipy.sparse.csr_array(np.eye(N, k=1) + np.eye(N, k=-1))
    rho, u = lj.sample("rho", lj.Beta(2, 2)), lj.sample("u", lj.Flat(), shape=N)
    precision = np.diag(neighbours.sum(1)) - rho * neighbours.toarray()
    energy = (neighbours.sum(1) * u) @ u - rho * u @ (neighbours @ u)
    lj.factor("car", 0.5 * (np.linalg.slogdet(precision)[1] - energy))
    lj.factor("y", np.sum(y * u - np.exp(u) - gammaln(y + 1)))


def disease_states(times=X[:4] ** 2, seen=GROUP[:4]):
    rates = lj.zeros((3, 3))
    rates[~np.eye(3, dtype=bool)] = positive("rates", 6)
    rates -= np.diag(rates.sum(axis=1))
    for t in range(1, len(times)):
        chances = scipy.linalg.expm(rates * times[t])[seen[t - 1]]
        lj.sample(("seen", t), lj.Categorical(probs=chances), obs=seen[t])


def advertising(spend=COUNTS, y=X):
    weights = lj.sample("decay", lj.Beta(2, 2)) ** np.arange(4)
    carried = np.convolve(spend, weights / weights.sum())[: len(spend)]
    slope = positive("slope")
    effect = (spend / positive("half")) ** slope + carried**slope
    lj.sample("y", lj.Normal(effect / (1 + effect), 1), obs=y)


def stick_breaking(y=X):
    v = lj.sample("v", lj.Beta(1, 2), shape=3)
    weights = np.append(v, 1) * np.r_[1, np.cumprod(1 - v)]
    terms = np.log(weights) + lj.Normal(np.sort(normal("mu", 4)), 1).logpdf(y[:, None])
    lj.factor("y", logsumexp(terms, axis=1).sum())


def joined(y=X):
    level, slopes = np.r_[0, normal("steps", N - 4), 1:3, [normal("last")]], normal("slopes", 3, 2)
    table = np.c_[level, y, level**2] @ np.c_[np.ones(3), slopes]
    lj.sample("y", lj.Normal(table.sum(1) + np.r_[slopes, slopes].ravel(), 1), obs=y)


def choices(frame=FRAME):
    logits = np.column_stack([np.zeros(N), frame[["x", "w"]].values @ normal("beta", 2, 2)])
    lj.sample("g", lj.Categorical(probs=softmax(logits, axis=-1)), obs=frame["g"])


def regression_on_a_frame(frame=FRAME):
    mean = np.zeros(len(frame))
    mean += frame[["x", "w"]] @ normal("beta", 2)
    mean += normal("u", 3)[frame.g] - frame.x.mean()
    lj.sample("y", lj.Poisson(log_rate=mean), obs=frame.y)


def epidemic(cases=COUNTS):
    beta, gamma = positive("beta"), expit(normal("gamma"))
    state = lj.zeros((len(cases) + 1, 2))
    state[0] = [0.99, 0.01]
    for t in range(len(cases)):
        s, i = state[t]
        infected = s * -np.expm1(-beta * i)
        state[t + 1] = state[t] + np.array([-infected, infected - gamma * i])
    lj.sample("cases", lj.Poisson(rate=-100 * np.diff(state[:, 0])), obs=cases)


def imputation(x=INCOMPLETE, y=X):
    missing = np.isnan(x)
    filled = x.copy()
    filled[missing] = normal("imputed", missing.sum())
    lj.sample("y", lj.Normal(normal("slope") * filled, 1), obs=y)


def change_point(y=X):
    tau, means = lj.sample("tau", lj.DiscreteUniform(0, N - 1)), normal("means", 2)
    lj.sample("y", lj.Normal(means[(np.arange(N) >= tau).astype(int)], 1), obs=y)


def threshold(y=X[:3]):
    cut, level = normal("cut"), 0.0
    for t, value in enumerate(y):
        level = max(level, cut) if value > cut else level / 2
        lj.sample(("y", t), lj.Normal(level, 1), obs=value)


def correlated_pairs(y=PAIRS):
    rho, sd = lj.sample("rho", lj.Uniform(-1, 1)), positive("sd", 2)
    factor = np.linalg.cholesky(np.outer(sd, sd) * np.array([[1, rho], [rho, 1]]))
    lj.sample("y", lj.Normal(np.einsum("ij,nj->ni", factor, normal("z", 6, 2)), 1), obs=y)


MODELS = [
    *(kalman_filter, gaussian_process, spatial, disease_states, advertising, stick_breaking),
    *(joined, choices, regression_on_a_frame, epidemic, imputation, threshold, correlated_pairs),
]


def bound(function):
    return lj.model(function)(*function.__defaults__)


@pytest.mark.parametrize("function", MODELS)
def test_compiled_density_matches_a_concrete_run(function):
    model = bound(function)
    density = lj.LogDensityFunction(model, jacobian=False)
    points = np.random.default_rng(1).normal(0, 0.5, size=(5, density.dimension))
    expected = [lj.log_joint(model, density.constrain(x)) for x in points]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(density(points), expected, rtol=1e-10)
    x, step = points[0], 1e-6 * points[1]
    difference = (density(x + step) - density(x - step)) / 2
    assert density.value_and_grad(x)[1] @ step == pytest.approx(difference, rel=1e-5)
    assert lj.log_joint(pickle.loads(pickle.dumps(model)), density.constrain(x)) == expected[0]


def test_an_index_may_depend_on_a_summed_out_latent():
    model, means = bound(change_point), np.array([0.3, -0.4])
    each = [lj.log_joint(model, {"tau": tau, "means": means}) for tau in range(N)]
    assert lj.LogDensityFunction(model)(means) == pytest.approx(logsumexp(each))


def test_a_matrix_that_is_not_positive_definite_is_an_invalid_point():
    @lj.model
    def model():
        rho = normal("rho")
        lj.factor("f", np.linalg.cholesky(rho + (1 - rho) * np.eye(3))[0, 0])

    assert lj.LogDensityFunction(model())([2.0]) == -np.inf


@pytest.mark.parametrize("run", [lj.LogDensityFunction, lambda m: lj.log_joint(m, {"u": X[:3]})])
@pytest.mark.parametrize("group", [[0, -1], [1, 3], ["a", "b"], [0.0, 1.0]])
@pytest.mark.parametrize("spelling", ["array", "loop", "vmap"])
def test_a_bad_index_is_named_however_it_is_used(run, group, spelling):
    @lj.model
    def model(group):
        u = normal("u", 3)
        if spelling == "vmap":
            lj.factor("f", lj.vmap(lambda j: u[j], group).sum())
        else:
            lj.factor("f", u[group].sum() if spelling == "array" else sum(u[j] for j in group))

    with pytest.raises(lj.ModelError, match=r"(index|text).*test_in_models\.py"):
        run(model(group))
