"""Log densities written out by hand lose the functions that cancel, and keep their values."""

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import GROUP, HITS, N, X, Y, assert_matches, density_of, longest_loop

RNG = np.random.default_rng(1)
COUNTS, EXPOSURE, OTHER_GROUP = RNG.poisson(2, N), RNG.uniform(1, 3, N), RNG.integers(3, size=N)
POINT = RNG.normal(size=15) / 3


def share(x):
    return np.exp(x[3]) / (np.exp(x[3]) + np.exp(X @ x[:3]))


# Each with a function that its loop over the rows must not have.
TERMS = {
    "product_of_exponentials": (
        lambda x: COUNTS * np.log(EXPOSURE * np.exp(X @ x[:3]) * np.exp(x[3:])[GROUP]),
        "exp",
    ),
    "root_in_a_quotient": (lambda x: np.log(EXPOSURE / (3 * np.sqrt(np.exp(X @ x[:3])))), "sqrt"),
    "odds_of_a_share": (lambda x: np.sin((1 - share(x)) / share(x)), "1 - "),
    "one_plus_erf": (lambda x: np.log(1 + special.erf(X @ x[:3])), "abs"),
    "one_minus_erf": (lambda x: np.log(1 - special.erf(X @ x[:3])), "abs"),
    "cloglog": (
        lambda x: lj.Binomial(COUNTS + 1, probs=-np.expm1(-np.exp(X @ x[:3]))).logpdf(COUNTS),
        "log1p",
    ),
    "cloglog_from_one": (
        lambda x: lj.Binomial(COUNTS + 1, probs=1 - np.exp(-np.exp(X @ x[:3] / 2))).logpdf(COUNTS),
        "log1p",
    ),
    "hypot": (lambda x: stats.norm.logpdf(Y, x[0], np.hypot(np.exp(x[1]), EXPOSURE)), "sqrt"),
    "part_and_rest": (
        lambda x: np.sin(np.tanh(X @ x[:3]) + (Y - np.tanh(X @ x[:3]))) * x[0],
        "tanh",
    ),
    "one_trial": (lambda x: lj.Binomial(1, probs=stats.norm.cdf(X @ x[:3])).logpdf(HITS), "exp"),
    "weighted_sum": (
        lambda x: special.logsumexp(stats.norm.logpdf(X, x[:3]), b=x[3:6] ** 2 * [1, 0, 2], axis=1),
        "formula",
    ),
    "powers_of_chances": (
        lambda x: np.log((2 + np.sin(Y * x[0])) ** HITS * EXPOSURE ** (1 - HITS)),
        "formula",
    ),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_value_stays_and_the_function_goes(name, fallbacks):
    terms, absent = TERMS[name]
    density = density_of(lambda x: lj.factor("f", terms(x)), len(POINT))
    assert_matches(density, lambda x: terms(x).sum(), POINT)
    assert not fallbacks
    row_loops = [x.split("scalars")[0] for x in density.explain().split(f"loop [{N}]")[1:]]
    assert not any(absent in loop for loop in row_loops)


@pytest.mark.parametrize("weights", [[0.0, 1.0], [1e-300, 1.0], [1.0, -0.5]])
def test_a_weighted_sum_whose_largest_term_has_little_weight(weights):
    def total(x):
        return special.logsumexp(x[:2], b=x[2:])

    x = np.array([900.0, 1.0, *weights])
    assert density_of(lambda x: lj.factor("f", total(x)), 4)(x) == pytest.approx(total(x))


def test_a_product_with_a_negative_factor_has_no_logarithm():
    density = density_of(lambda x: lj.factor("f", np.log(x[0] * EXPOSURE * np.exp(x[1] * Y))), 2)
    assert density([-1.0, 0.3]) == -np.inf
    assert density([2.0, 0.3]) == pytest.approx(np.sum(np.log(2 * EXPOSURE) + 0.3 * Y))


def test_rows_that_a_mask_switches_off_are_left_out():
    def terms(x):
        return HITS * special.log_ndtr(X @ x[:3]) + (1 - HITS) * stats.norm.logpdf(Y, X @ x[:3])

    density = density_of(lambda x: lj.factor("f", terms(x)), 3)
    assert_matches(density, lambda x: terms(x).sum(), POINT[:3])
    assert "log_ndtr" in density.explain().split(f"loop [{HITS.sum()}]")[1]


def test_a_masked_row_that_is_nan_still_spoils_the_sum():
    density = density_of(lambda x: lj.factor("f", HITS * np.log(x[0] + HITS + Y**2)), 1)
    assert density([-0.5]) == -np.inf


def test_added_effects_collapse_to_one_row_for_each_cell():
    def mean(x):
        return x[:12][GROUP] + x[12:][OTHER_GROUP]

    density = density_of(lambda x: lj.sample("y", lj.Normal(mean(x), 2), obs=Y), 15)
    assert_matches(density, lambda x: stats.norm.logpdf(Y, mean(x), 2).sum(), POINT)
    assert longest_loop(density) <= 48


@pytest.mark.parametrize("order", [range(2, 8), [2, 3, 5, 4, 6, 7]])
def test_a_sum_of_columns_collapses_in_any_order(order):
    def mean(x):
        return sum(x[k] * (level == GROUP) for level, k in enumerate(order))

    density = density_of(lambda x: lj.sample("y", lj.Normal(mean(x), 2), obs=Y), 15)
    assert_matches(density, lambda x: stats.norm.logpdf(Y, mean(x), 2).sum(), POINT)


TABLE = RNG.multinomial(4, [0.2, 0.3, 0.5], N)
EFFORT = EXPOSURE * HITS
AMOUNTS = EXPOSURE * (1 - HITS)


def strength_ratio(x):
    own, other = np.exp(x[:12])[GROUP], np.exp(x[12:])[OTHER_GROUP]
    return own / (own + other)


# A distribution, its data, their log density by SciPy, and a function that it must not need.
FAMILIES = {
    "ratio": (
        lambda x: lj.Bernoulli(probs=strength_ratio(x)),
        HITS,
        lambda x: stats.bernoulli.logpmf(HITS, strength_ratio(x)),
        "nan",
    ),
    "softmax": (
        lambda x: lj.Multinomial(4, probs=special.softmax(X * x[:3], axis=1)),
        TABLE,
        lambda x: stats.multinomial.logpmf(TABLE, 4, special.softmax(X * x[:3], axis=1)),
        "quick_log",
    ),
    "no_effort": (
        lambda x: lj.Poisson(rate=EFFORT * np.exp(X @ x[:3])),
        COUNTS * HITS,
        lambda x: stats.poisson.logpmf(COUNTS * HITS, EFFORT * np.exp(X @ x[:3])),
        "log",
    ),
    "hurdle": (
        lambda x: lj.ZeroInflated(lj.Exponential(np.exp(x[3])), special.expit(X @ x[:3])),
        AMOUNTS,
        lambda x: (
            special.log_expit((2 * HITS - 1) * (X @ x[:3]))
            + (1 - HITS) * stats.expon.logpdf(AMOUNTS, scale=np.exp(-x[3]))
        ),
        "-inf",
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_takes_its_argument_apart(name, fallbacks):
    distribution, data, exact, absent = FAMILIES[name]
    density = density_of(lambda x: lj.sample("y", distribution(x), obs=data), len(POINT))
    assert_matches(density, lambda x: exact(x).sum(), POINT)
    assert not fallbacks
    loops = [x.split("scalars")[0] for x in density.explain().split("loop [")[1:]]
    assert not any(absent in loop for loop in loops if loop[:3].isdigit())


def test_a_count_where_there_was_no_effort_is_impossible():
    def likelihood(x):
        lj.factor("y", lj.Poisson(rate=EFFORT * np.exp(x[0] * Y)).logpdf(COUNTS))

    assert density_of(likelihood, 1)([0.1]) == -np.inf


@pytest.mark.parametrize("base", [0.7, -0.7, 0.0])
@pytest.mark.parametrize("where", ["term", "slope", "carry"])
def test_powers_by_counts_from_the_data_in_a_loop(where, base, fallbacks):
    counts = lj.asarray(COUNTS[:60])

    def total(x):
        state, terms = x[1], []
        for count, y in zip(counts, Y, strict=False):
            power = state**count if where == "carry" else x[0] ** count
            state = np.sin(power * (state if where == "slope" else x[0]) + y)
            terms.append(state * y)
        return sum(terms)

    assert_matches(density_of(lambda x: lj.factor("f", total(x)), 2), total, np.array([base, 0.3]))
    assert not fallbacks or base == 0


@pytest.mark.parametrize("odd_row", [[1, -1], [1, 1], [2, -1], [0, -1]])
def test_a_matrix_of_signs_picks_two_coefficients(odd_row):
    signs = np.eye(20)[GROUP] - np.eye(20)[12 + OTHER_GROUP]
    signs[-1] = np.pad(odd_row, (0, 18))

    def terms(x):
        return np.sin(signs @ x + Y)

    density = density_of(lambda x: lj.factor("f", terms(x)), 20)
    assert_matches(density, lambda x: terms(x).sum(), RNG.normal(size=20))
    assert odd_row != [1, -1] or "[row, 19]" not in density.explain()


DAYS = np.arange(21.0)
INCOMPLETE = {
    "gammainc": lambda a, b: special.gammainc(a, b * DAYS),
    "gammaincc": lambda a, b: special.gammaincc(a, b * DAYS),
    "betainc": lambda a, b: special.betainc(a, b, (DAYS / 20) ** b),
    "stdtr": lambda a, b: special.stdtr(a, b * (DAYS - 10)),
    "gamma": lambda a, b: special.gamma(a + b * DAYS / 4),
}


@pytest.mark.parametrize("x", [(0.7, -0.3), (-0.5, 0.2)])
@pytest.mark.parametrize("name", INCOMPLETE)
def test_gamma_and_beta_functions_up_to_their_ends(name, x, fallbacks):
    def total(x):
        return np.sum(np.cos(DAYS) * INCOMPLETE[name](*np.exp(x)))

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert_matches(density, total, np.array(x))
    assert not fallbacks
    assert f"formula {name}(" not in density.explain()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: special.gammainc(2, x),
        lambda x: special.gammaincc(x, 0.0),
        lambda x: special.betainc(2, 3, 1 - x),
    ],
)
def test_they_are_nan_past_their_ends(function):
    density = density_of(lambda x: lj.factor("f", function(x[0])), 1)
    assert np.isnan(function(-0.5))
    assert density(np.array([-0.5])) == -np.inf


def test_the_gamma_function_of_a_negative_number():
    density = density_of(lambda x: lj.factor("f", special.gamma(x[0])), 1)
    assert_matches(density, lambda x: special.gamma(x[0]), np.array([-1.5]))


@pytest.mark.parametrize("size", [0.0, 1e-320, 1e-200, 1e-155, 1.0, 1e160, 1e300])
@pytest.mark.parametrize("known", [None, 1e-170, 1.0])
def test_hypot_keeps_its_range(size, known):
    def logarithm(x):
        return np.log(np.hypot(x[0], x[1] if known is None else known) + (size == 0))

    x = np.array([3.0, 4.0]) * size
    density = density_of(lambda x: lj.factor("f", logarithm(x)), 2)
    assert density(x) == pytest.approx(logarithm(x), rel=1e-6 if 0 < size < 1e-308 else 1e-13)


WAVES = {
    "sine": lambda x: x[0] * np.sin(7 * EXPOSURE + x[1]),
    "cosine of a lag": lambda x: np.cos(2 * np.pi * (EXPOSURE - x[0]) / 3),
    "harmonics": lambda x: np.cos(np.outer(EXPOSURE, [1, 2, 3]) - x[:3]) @ x[3:6],
    "a phase for each group": lambda x: np.sin(x[3:][GROUP] - EXPOSURE),
}


@pytest.mark.parametrize("name", WAVES)
def test_a_phase_takes_no_sine_for_each_row(name, fallbacks):
    density = density_of(lambda x: lj.factor("f", np.tanh(WAVES[name](x) + Y)), len(POINT))
    assert_matches(density, lambda x: np.tanh(WAVES[name](x) + Y).sum(), POINT)
    assert not fallbacks
    row_loops = [x for x in density.explain().split("loop ") if "tanh" in x]
    assert not any("sin" in loop or "cos" in loop for loop in row_loops)


@pytest.mark.parametrize("function", [special.xlogy, special.xlog1py])
def test_a_weight_of_zero_hides_a_bad_logarithm_but_not_a_nan(function, fallbacks):
    weights = np.arange(N) % 3

    def total(x):
        return function(weights, np.where(weights, np.exp(x[0] * Y), -np.sqrt(x[1]))).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert_matches(density, total, np.array([0.3, 4.0]))
    assert not fallbacks
    assert density([0.3, -1.0]) == -np.inf


def test_a_softmax_in_a_loop_is_not_checked_or_taken_twice():
    def chances(x, value):
        return lj.softmax(np.cumsum(np.r_[0, x * value]))

    def likelihood(x):
        for n in range(40):
            lj.sample(("y", n), lj.Categorical(probs=chances(x, Y[n])), obs=n % 4)

    density = density_of(likelihood, 3)
    assert "1e-06" not in density.explain()
    assert_matches(
        density, lambda x: sum(np.log(chances(x, Y[n])[n % 4]) for n in range(40)), POINT[:3]
    )


@pytest.mark.parametrize(("others", "count"), [(1 - COUNTS % 2, 1), (COUNTS % 3, 2)])
def test_a_probit_by_hand_takes_one_tail_for_each_row(others, count):
    def total(x):
        return COUNTS % 2 @ special.log_ndtr(X @ x) + others @ special.log_ndtr(-(X @ x))

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert density.explain().count("log_ndtr(") == count
    assert_matches(density, total, POINT[:3])
