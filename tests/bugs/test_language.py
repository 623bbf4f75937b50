"""Each construct of the language, against the density written out with SciPy."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from logjoint.modeling.symbolic import trace_model

normal = stats.norm.logpdf


def check(text, data, values, expected, dialect=None):
    """Both the evaluator and the compiled density must give `expected`."""
    model = lj.bugs.compile(text, data, dialect)
    assert lj.log_joint(model, values) == pytest.approx(expected, rel=1e-11)
    density = lj.LogDensityFunction(model, jacobian=False)
    assert density(density.unconstrain(values)) == pytest.approx(expected, rel=1e-10)
    return model


def nodes(model, values=None):
    context = lj.InitContext(0, lj.InitFromParams(values or {}), lj.UnlinkAll())
    accumulator = lj.RawValueAccumulator(include_deterministic=True)
    return lj.evaluate(model, context, lj.VarInfo(accumulator))[1].raw_values


@pytest.mark.parametrize(
    "text",
    [
        "model { for (i in 1:N) { y[i] ~ dnorm(m[i], 4); m[i] <- a.b * x[i] }\na.b ~ dnorm(0, 1)}",
        "model;\n{\n a.b~dnorm(0,1.0E+0) for(i in 1 : N){y[i]~dnorm(m[i],4) m[i]<-a.b*\nx[i]}}",
        "a.b ~ dnorm(0, 1)\nfor i in 1:N\n  m[i] = a.b * x[i]\n  y[i] ~ dnorm(m[i], 4)\nend",
        "@bugs begin\na.b ~ dnorm(0, 1)\nfor i in 1:N\n y[i] ~ dnorm(a.b * x[i], 4)\nend\nend",
        "var m[N], y[N];\nmodel { /* whole\narrays */ m <- a.b * x; a.b ~ dnorm(0, 1)\n"
        "for (i in c(3, 1, 2)) { y[i] ~ dnorm(m[i], 2^2) } }",
        "\ufeffmodel {\r\n a.b \u223c dnorm(0, 1) # ü\r\n"
        "for (i in 1:length(y)) { y[i] ~ dnorm(\u2212a.b * \u2013x[i], 4) } }",
        "model { a.b ~ dnorm(0, 1); var <- 0.25; data <- 1 / var; end[1] <- 3; T <- 1; model <- 0\n"
        "for (for. in T:end[1]) { y[for.] ~ dnorm(model + a.b * x[for.], data) } }",
    ],
)
def test_spellings_of_one_model(text):
    x, y = np.array([1.0, 2, 3]), np.array([0.5, 1.5, 2])
    expected = normal(0.7) + normal(y, 0.7 * x, 0.5).sum()
    check(text, {"N": 3, "x": x, "y": y}, {"a.b": 0.7}, expected)


def test_link_functions_on_the_left():
    text = "u ~ dnorm(0, 1); log(a) <- u; logit(b) <- u; probit(c) <- u; cloglog(d) <- u"
    found = nodes(lj.bugs.compile(text), {"u": 0.3})
    expected = [np.exp(0.3), special.expit(0.3), special.ndtr(0.3), 1 - np.exp(-np.exp(0.3))]
    assert [found[name] for name in "abcd"] == pytest.approx(expected)


def test_ragged_loops_nested_indices_and_holes():
    text = """model {
      for (i in 1:3) {
        for (j in 1:n[i]) { y[i, j] ~ dnorm(a[g[h[i]]] + sum(x[1:n[i]]) * j, 1) }
      }
      for (k in 1:2) { a[k] ~ dnorm(0, 1) }
    }"""
    y = [[1, 2, None], [None] * 3, [3, 4, 5]]
    data = {"n": [2, 0, 3], "g": [2, 1], "h": [1, 1, 2], "x": [0.1, 0.2, 0.4], "y": y}
    expected = normal([0.5, -1]).sum() + normal([1, 2], -1 + 0.3 * np.array([1, 2])).sum()
    expected += normal([3, 4, 5], 0.5 + 0.7 * np.array([1, 2, 3])).sum()
    check(text, data, {"a": [0.5, -1]}, expected)


def test_loop_bounds_from_transformed_data():
    text = """model {
      for (k in first[2]:(first[3] - 1)) { y[k] ~ dnorm(m, 1) }
      for (i in 2:3) { first[i] <- first[i - 1] + n[i - 1] }
      first[1] <- 1; m ~ dnorm(0, 1)
    }"""
    check(text, {"n": [1, 2], "y": [9, 1, 2]}, {"m": 0.5}, normal([0.5, 0.5, 1.5]).sum())


def test_an_array_mixes_data_latents_and_logical_nodes():
    text = "x[1] <- 2 * x[3]; for (i in 2:4) { x[i] ~ dnorm(i, 1) }; y ~ dnorm(sum(x[]), 1)"
    values = {"x[3]": 1.5, "x[4]": 3.0}
    expected = normal([2.5, 1.5, 3], [2, 3, 4]).sum() + normal(9, 10)
    model = check(text, {"x": [None, 2.5, None, None], "y": 9}, values, expected)
    assert nodes(model, values)["x[1]"] == 3
    assert [str(name) for name in lj.LogDensityFunction(model).ranges] == ["x[3:4]"]


def test_loops_stay_whole_unless_they_recur():
    text = """model {
      for (i in 1:40) { for (j in 1:30) { y[i, j] ~ dnorm(m[i, j], 1); m[i, j] <- a[i] + j } }
      for (i in 1:40) { a[i] ~ dnorm(0, 1) }
      for (t in 2:40) { w[t] ~ dnorm(e[t], 1); e[t] <- a[1] * w[t - 1] }
      for (i in 1:40) { s[i, 1] ~ dnorm(0, 1); for (t in 2:3) { s[i, t] ~ dnorm(s[i, t - 1], 1) } }
    }"""
    model = lj.bugs.compile(text, {"y": np.ones((40, 30)), "w": np.ones(40)})
    addresses = {str(site.address) for site in trace_model(model).sites}
    assert addresses == {"y", "m", "a", "w[2:40]", "e[2:40]", *(f"s[1:40, {t}]" for t in (1, 2, 3))}


def test_recurrence_through_latent_and_missing_values():
    text = """x[1] ~ dnorm(0, 1); r ~ dnorm(0, 1)
      for (t in 2:6) { m[t] <- r * x[t - 1] + s[t - 1]; x[t] ~ dnorm(m[t], 1); s[t] <- m[t] / 2 }
      s[1] <- 0"""
    x = np.array([0.3, 1.0, -0.5, 0.8, 0.1, 2.0])
    expected, carried = normal([0.3, 0.6]).sum(), 0.0
    for t in range(1, 6):
        mean = 0.6 * x[t - 1] + carried
        expected, carried = expected + normal(x[t], mean), mean / 2
    missing = np.array([1, 0, 1, 1, 0, 0], bool)
    values = {"r": 0.6, "x": np.ma.masked_array(x, ~missing)}
    check(text, {"x": np.ma.masked_array(x, missing)}, values, expected)


def test_stochastic_indices_are_summed_out():
    text = """p ~ dunif(0, 1); w[1] <- p; w[2] <- 1 - p
      for (i in 1:3) {
        z[i] ~ dcat(w[]); k[i] ~ dcat(q[z[i], ])
        for (c in 1:2) { m[i, c] <- p * i * c }
        y[i] ~ dnorm(m[i, z[i]], 1)
      }"""
    q, y, k = (
        np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]),
        np.array([0.1, 1, 2]),
        np.array([1, 3, 2]),
    )
    model = lj.bugs.compile(text, {"q": q, "y": y, "k": k, "z": [None, 2, None]})
    joint = (
        np.log([0.3, 0.7])
        + np.log(q.T[k - 1])
        + normal(y[:, None], 0.3 * np.outer([1, 2, 3], [1, 2]))
    )
    assert lj.log_joint(model, {"p": 0.3, "z[1]": 2, "z[3]": 1}) == pytest.approx(
        joint[[0, 1, 2], [1, 1, 0]].sum()
    )
    density = lj.LogDensityFunction(model, jacobian=False)
    expected = special.logsumexp(joint[[0, 2]], axis=1).sum() + joint[1, 1]
    assert density(density.unconstrain({"p": 0.3})) == pytest.approx(expected)


def test_a_stochastic_index_out_of_range_does_not_reach_the_next_row():
    text = "for (i in 1:2) { z[i] ~ dpois(1); y[i] ~ dnorm(m[i, z[i]], 1) }"
    model = lj.bugs.compile(text, {"m": [[1, 2], [3, 4]], "y": [0, 0]})
    assert np.isfinite(lj.log_joint(model, {"z": [2, 1]}))
    assert lj.log_joint(model, {"z": [3, 1]}) == -np.inf


@pytest.mark.parametrize(
    "text",
    [
        "model { m ~ dnorm(0, 1); for (i in 1:2) { z[i] ~ dnorm(m, 1); z[i] <- sqrt(y[i]) } }",
        "data { z <- sqrt(y); D <- dim(y) } model { m ~ dnorm(0, 1)\n"
        "for (i in 1:D[1]) { z[i] ~ dnorm(m, 1) } }",
    ],
)
def test_transformed_data_can_be_observed(text):
    check(text, {"y": [4, 9]}, {"m": 1.0}, normal([1, 1, 2]).sum())


def test_a_data_block_can_simulate():
    text = "data { for (i in 1:500) { y[i] ~ dnorm(5, 1) } } model { m ~ dflat(); s <- mean(y) }"
    means = [nodes(lj.bugs.compile(text, rng=seed), {"m": 0.0})["s"] for seed in (1, 1, 2)]
    assert means[0] == means[1] != means[2]
    assert means[0] == pytest.approx(5, abs=0.2)


def test_zeros_and_ones_tricks():
    text = """m ~ dnorm(0, 1)
      for (i in 1:2) {
        zeros[i] <- 0; zeros[i] ~ dpois(phi[i]); phi[i] <- pow(y[i] - m, 2) + 10000
        ones[i] ~ dbern(exp(-abs(y[i] - m)) / 100)
      }"""
    expected = normal(0.5) - (0.25 + 2.25 + 20000) - 2 - 2 * np.log(100)
    check(text, {"y": [1, 2], "ones": [1, 1]}, {"m": 0.5}, expected)


def test_multivariate_nodes_in_rows_and_columns():
    text = """for (i in 1:2) { p[i, ] ~ ddirch(a[]); y[1:3, i] ~ dmulti(p[i, ], 4) }
      W ~ dwish(R, 3); S <- inverse(W); v[] ~ dmnorm(S[1, ], W[, ])"""
    p, y = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]), np.array([[1, 2], [1, 2], [2, 0]])
    R, W = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.2], [-0.2, 0.7]])
    S = np.linalg.inv(W)
    expected = (
        stats.dirichlet.logpdf(p.T, [1, 2, 3]).sum() + stats.multinomial.logpmf(y.T, 4, p).sum()
    )
    expected += stats.wishart.logpdf(W, 3, np.linalg.inv(R))
    expected += stats.multivariate_normal.logpdf([1, 2], S[0], S)
    check(text, {"a": [1, 2, 3], "y": y, "R": R, "v": [1, 2]}, {"p": p, "W": W}, expected)


@pytest.mark.parametrize("call", ["dmnorm(m[], P[, ])", "dmnorm.vcov(m, C)", "dmt(m[], P[, ], 4)"])
def test_partly_observed_vectors(call):
    text = (
        f"for (k in 1:3) {{ m[k] <- u * k }}; u ~ dnorm(0, 1); for (i in 1:4) {{ y[i, ] ~ {call} }}"
    )
    C = np.array([[2, 0.5, 0.3], [0.5, 1, -0.2], [0.3, -0.2, 1.5]])
    y = np.random.default_rng(0).normal(size=(4, 3))
    missing = np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0], [1, 1, 0]], bool)
    mean = 0.4 * np.arange(1, 4)
    truth = (
        stats.multivariate_t(mean, C, 4) if "dmt" in call else stats.multivariate_normal(mean, C)
    )
    data = {"y": np.ma.masked_array(y, missing), "C": C, "P": np.linalg.inv(C)}
    values = {"u": 0.4, "y": np.ma.masked_array(y, ~missing)}
    check(text, data, values, normal(0.4) + truth.logpdf(y).sum())


def test_dirichlet_with_structural_zeros():
    text = "p ~ ddirch(a); y ~ dcat(p)"
    values = {"p[1]": 0.25, "p[3]": 0.75}
    model = check(
        text, {"a": [2, 0, 3], "y": 3}, values, stats.beta.logpdf(0.25, 2, 3) + np.log(0.75)
    )
    assert nodes(model, values)["p"].tolist() == [0.25, 0, 0.75]


@pytest.mark.parametrize(
    ("statement", "normalised"),
    [
        ("t[i] ~ dexp(r) C(c[i], )", False),
        ("t[i] ~ dexp(r) I(c[i], )", False),
        ("t[i] ~ dexp(r); over[i] ~ dinterval(t[i], limit[i])", False),
        ("t[i] ~ dexp(r) T(c[i], )", True),
    ],
)
def test_censoring_keeps_the_density_and_truncation_scales_it(statement, normalised):
    text = f"r ~ dexp(1); for (i in 1:3) {{ {statement} }}"
    data = {"t": [1, None, None], "c": [0, 2, 3], "limit": [9, 2, 3], "over": [0, 1, 1]}
    expected = -0.5 + stats.expon.logpdf([1, 2.5, 4], scale=2).sum() + normalised * 0.5 * 5
    model = check(text, data, {"r": 0.5, "t[2]": 2.5, "t[3]": 4.0}, expected)
    anywhere = lj.LogDensityFunction(model).constrain([0.0, -20.0, -20.0])
    assert anywhere["t[2]"] >= 2 and anywhere["t[3]"] >= 3


def test_dinterval_with_several_cuts_and_dround():
    text = """for (i in 1:4) { x[i] ~ dnorm(0, 1); k[i] ~ dinterval(x[i], cuts) }
      w ~ dnorm(0, 1); r ~ dround(w, 1)"""
    x = np.array([-2, 0.5, 3, 0.2])
    data = {"cuts": [0, 1], "k": [0, 1, 2, None], "r": 1.2}
    model = check(text, data, {"x": x, "w": 1.23}, normal([*x, 1.23]).sum())
    assert nodes(model, {"x": x, "w": 1.23})["k[4]"] == 1
    density = lj.LogDensityFunction(model)
    for far in (-30.0, 30.0):
        found = density.constrain(np.full(5, far))
        assert found["x[1]"] <= 0 <= found["x[2]"] <= 1 <= found["x[3]"]
        assert abs(found["w"] - 1.2) <= 0.05 + 1e-12


def test_cuts_that_are_nodes_bound_the_latents():
    text = """for (i in 1:4) { k[i] ~ dinterval(x[i], c); x[i] ~ dnorm(0, 1) }
      c[1] ~ dnorm(0, 1); c[2] <- c[1] + 1"""
    x = [-2, 0.5, 3, 1.1]
    model = check(text, {"k": [0, 1, 2, 1]}, {"x": x, "c[1]": 0.2}, normal([*x, 0.2]).sum())
    assert "dimension 1" in str(model)
    found = lj.LogDensityFunction(model).constrain(np.full(5, 3.0))
    assert np.searchsorted([3, 4], found["x"]).tolist() == [0, 1, 2, 1]


def test_dinterval_of_an_expression_is_a_condition():
    model = lj.bugs.compile("c ~ dnorm(0, 1); x ~ dnorm(0, 1); k ~ dinterval(x - c, 0)", {"k": 1})
    assert lj.log_joint(model, {"c": 0.0, "x": 1.0}) == pytest.approx(normal([0, 1]).sum())
    assert lj.log_joint(model, {"c": 2.0, "x": 1.0}) == -np.inf


def test_dinterval_from_zero_needs_no_exact_formula():
    text = "r ~ dexp(1); for (i in 1:2) { t[i] ~ dweib(2, r); k[i] ~ dinterval(t[i], c[i, ]) }"
    expected = -0.5 + stats.weibull_min.logpdf([1, 2], 2, scale=0.5**-0.5).sum()
    model = check(text, {"k": [1, 1], "c": [[0, 3], [1, 4]]}, {"r": 0.5, "t": [1, 2]}, expected)
    assert "formula" not in lj.LogDensityFunction(model).explain()


def test_dinterval_of_a_count_is_open_below():
    model = lj.bugs.compile("n ~ dpois(2); k ~ dinterval(n, c(1, 3))", {"k": 1})
    assert {int(model.simulate(seed)["n"]) for seed in range(30)} == {2, 3}


@pytest.mark.parametrize("prior", ["dnorm(0, 1) I", "dflat() T"])
def test_ordered_nodes_may_bound_each_other(prior):
    text = f"a[1] ~ {prior}(-9, a[2]); a[2] ~ {prior}(a[1], a[3]); a[3] ~ {prior}(a[2], 9)"
    check(text, {}, {"a": [-1, 0.5, 2]}, normal([-1, 0.5, 2]).sum() if "dnorm" in prior else 0)


@pytest.mark.parametrize(
    ("statement", "in_bugs", "in_jags"),
    [("s <- sum(x[2:n - 1])", 2 + 4, 1 + 2 + 4), ("s <- trunc(u - 1)", -1, 0)],
)
@pytest.mark.filterwarnings("ignore:nothing is observed")
def test_the_dialect_is_needed_where_the_meanings_differ(statement, in_bugs, in_jags):
    text, data = f"u ~ dnorm(0, 1)\n{statement}", {"x": [1, 2, 4, 8], "n": 4}
    with pytest.raises(lj.ModelError, match=r"BUGS and JAGS read this differently.*line 2"):
        lj.bugs.compile(text, data)
    assert nodes(lj.bugs.compile(text, data, "bugs"), {"u": 0.5})["s"] == in_bugs
    assert nodes(lj.bugs.compile(text, data, "jags"), {"u": 0.5})["s"] == in_jags
    for marker, expected in (("r <- 2^u", in_jags), ("r <- ranked(x[], 1)", in_bugs)):
        assert nodes(lj.bugs.compile(f"{text}\n{marker}", data), {"u": 0.5})["s"] == expected


def test_the_dialect_is_not_needed_where_only_one_reading_is_valid():
    data = {"x": [1, 2, 4, 8], "n": 4}
    assert nodes(lj.bugs.compile("s <- sum(x[1:n - 1]) + trunc(n / 3)", data))["s"] == 7 + 1


def test_the_dialect_is_not_needed_to_truncate_what_cannot_be_negative():
    text = "u ~ dunif(1, 5); r ~ dnorm(0, 1) T(0, ); w <- u * exp(-r); k <- trunc(w + r / 2)"
    assert nodes(lj.bugs.compile(text), {"u": 2.5, "r": 0.1})["k"] == 2
    with pytest.raises(lj.ModelError, match="read this differently"):
        lj.bugs.compile(text.replace("dunif(1,", "dunif(low,"), {"low": -1})


def test_bounds_that_are_nodes_mean_different_things():
    text, values = "a ~ dnorm(0, 1); b ~ dnorm(0, 1) I(a, )", {"a": 0.5, "b": 1.0}
    check(text, {}, values, normal([0.5, 1]).sum(), "bugs")
    check(text, {}, values, normal([0.5, 1]).sum() - stats.norm.logsf(0.5), "jags")
    with pytest.raises(lj.ModelError, match="censors in BUGS but truncates in JAGS"):
        lj.bugs.compile(text)


def test_jags_takes_matrices_for_vectors():
    text = "r <- rank(B); s <- w %*% B[1:1, ]"
    found = nodes(lj.bugs.compile(text, {"B": [[5, 1], [2, 9]], "w": [1, 10]}))
    assert (found["r"].tolist(), found["s"]) == ([3, 2, 1, 4], 15)


def test_long_sums_are_not_nesting():
    assert nodes(lj.bugs.compile("s <- 0" + " + 2 - 1" * 1500))["s"] == 1500


def test_conditioning_uses_bugs_addresses():
    model = lj.bugs.compile(
        "a ~ dnorm(0, 1); a.c ~ dnorm(a, 1); for (i in 1:2) { b[i] ~ dnorm(a.c, 1) }"
    )
    changed = model.condition({"b[1]": 2.0}).fix({"a.c": 1.0})
    assert lj.log_joint(changed, {"a": 0.5, ("b", 1): 4.0}) == pytest.approx(
        normal([0.5, 1, 3]).sum()
    )
    assert lj.log_likelihood(changed, {"a": 0.5, "b[2]": 4.0}) == pytest.approx(normal(1))


def test_changing_observations_reaches_the_nodes_that_read_them():
    text = (
        "y[1] ~ dnorm(0, 1); for (t in 2:3) { y[t] ~ dnorm(y[t - 1], 1) }; w ~ dnorm(2 * y[3], 1)"
    )
    model = lj.bugs.compile(text, {"y": [1, 2, 4], "w": 0})
    expected = normal([1, 4, -1, 8]).sum()
    assert lj.log_joint(model.decondition("y[2]"), {"y[2]": 5.0}) == pytest.approx(expected)
    assert lj.log_joint(model.condition({"y[2]": 5.0}), {}) == pytest.approx(expected)
    assert lj.log_joint(model.decondition("y"), {"y": [1, 5, 4]}) == pytest.approx(expected)
    assert lj.log_joint(model, {}) == pytest.approx(normal([1, 1, 2, 8]).sum())


def test_a_model_pickles_and_keeps_its_own_data():
    y = np.array([1.0, 2.0])
    model = lj.bugs.compile("m ~ dnorm(0, 1); for (i in 1:2) { y[i] ~ dnorm(m, 1) }", {"y": y})
    y[:] = 0
    copy = pickle.loads(pickle.dumps(model))
    assert lj.log_joint(copy, {"m": 0.0}) == pytest.approx(normal([0, 1, 2]).sum())


def test_deviance_counts_observed_and_censored_nodes():
    text = "r ~ dexp(1); for (i in 1:2) { t[i] ~ dexp(r) C(3, ) }"
    model = lj.bugs.compile(text, {"t": [1, None]}, deviance=True)
    assert nodes(model, {"r": 0.5, "t[2]": 4.0})["deviance"] == pytest.approx(
        -2 * (np.log(0.5) - 2)
    )


def test_the_graph_from_compiling_serves_once_and_only_its_own_model():
    text = "m ~ dnorm(0, 1); y ~ dnorm(m, 1)"
    model = lj.bugs.compile(text, {"y": 1.0})
    graph = model.function.first_graph
    assert lj.LogDensityFunction(model).target.graph is graph
    assert lj.LogDensityFunction(model).target.graph is not graph
    changed = lj.bugs.compile(text, {"y": 1.0}).condition(y=3.0)
    assert lj.LogDensityFunction(changed).value_and_grad([0.0])[1] == pytest.approx([3.0])
