"""A fault in a model or its data is named in BUGS terms, with its line and column."""

import pytest

import logjoint as lj

DATA = {
    "N": 3,
    "x": [1, 2, 3],
    "g": [1, 0, 2],
    "y": [1, None, 3],
    "M": [[1, 2], [3, 4]],
    "label": ["a", "b"],
}

# The place that must be named is marked with §.
FAULTS = [
    ("model { a ~ dnorm(0, 1 §}", r"expected '\)' or ',', but found '}'"),
    ("model { a ~ dnorm(0, 1)§", "the '{' on line 1 is still open"),
    ("a ~ dnorm(0, 1\n§b ~ dnorm(0, 1)", r"the '\(' on line 1 is still open"),
    ("a <- 1 +\nb §<- 2", "syntax error"),
    ("a <- §2b", "found '2b'"),
    ("a <- §__import__('os')", "syntax error"),
    ("a <- §eval(1)", "there is no function eval"),
    ("a <- 5 §%% 2", "there is no operator %%"),
    ("a <- 1 < 2 §< 3", "cannot be chained"),
    ("§if (N > 1) { a <- 1 }", "no if or while"),
    ("model { a <- 1 }\n§list(N = 3)", "files of their own"),
    ("a <- 1 §/* b", "never closed"),
    ("§# nothing", "no statements"),
    ("§sqrt(a) <- 2", "not a link function"),
    ("a ~ §dnrom(0, 1)", "no distribution dnrom; did you mean dnorm"),
    ("a ~ §dnorm(0)", r"dnorm takes 2 arguments \(mu, tau\), but has 1"),
    ("a <- §x(1)", r"written x\[...\]"),
    ("a <- §cut(N)", r"cut\(\) is not supported: it defines no joint density"),
    ("a[1:3] ~ §car.normal(x[], x[], x[], 1)", "car.normal is not supported"),
    ("a ~ dpois(1); b ~ dpois(1); N ~ §dsum(a, b)", "observed dsum is not supported"),
    ("a ~ §dloglik(1)", "needs an observed node"),
    ("a <- §n + 1", "n is neither defined in the model nor given in the data; did you mean N"),
    ("a <- §label[1]", "label must hold numbers"),
    ("a[1] <- 1; a[3] <- 1\nb <- sum(§a[])", r"a\[2\] is used here, but is never defined"),
    ("for (i in 1:N) { a[i] ~ dnorm(§y[i], 1) }", r"y\[2\] is NA in the data and has no"),
    ("a[2] <- 1\nfor (i in 1:N) { §a[i] <- 2 }", r"a\[2\] is defined twice: here and on line 1"),
    ("for (i in 1:N) { §a ~ dnorm(0, 1) }", "a is defined twice by this statement"),
    ("b ~ dnorm(0, 1); a <- b\n§a ~ dnorm(0, 1)", "with <- and with ~.*depends on unknown"),
    ("§x[2] <- 1", r"x\[2\] is defined here with <-, and is also given in the data"),
    ("for (i in 1:2) { §i <- 2 }", "counter of a loop"),
    ("a <- b\nb <- §a", "cycle: a depends on b depends on a"),
    ("§a ~ dnorm(a, 1)", "cycle: a depends on a"),
    (
        "for (i in 1:3) { §a[i] ~ dnorm(a[4 - i], 1) }",
        r"a\[1\] depends on a\[3\] depends on a\[1\]",
    ),
    ("for (i in 1:4) { a[i] <- x[§i] }", r"x\[4\] is out of range when i = 4: the data makes it"),
    ("for (i in 1:N) { a[i] <- x[§g[i]] }", r"x\[0\] is out of range when i = 2: indices count"),
    ("for (i in 1:4) { x[§i] ~ dpois(1) }", r"x\[4\] is out of range.*vector of length 3"),
    ("a <- M[1, §3]", r"M\[,3\] is out of range"),
    ("a <- §M[1]", "M has 1 index here, but the data makes it a matrix of 2 x 2"),
    ("a <- x[§1.5]", "must be whole, but is 1.5"),
    ("a <- sum(x[3§:2])", "range is empty"),
    ("n ~ dpois(1); for (i in 1:§n) { a[i] <- 1 }", "must follow from the data, but n is not"),
    ("k ~ dcat(x[]); a[§k] <- 1", "an index on the left must follow from the data"),
    ("for (i in §M) { a[i] <- 1 }", "a loop needs a range"),
    ("§a[1:2] <- x[]", "left side is a vector of length 2, but the right side is a vector of"),
    ("§a[1:2] ~ dnorm(0, 1)", "but a draw from dnorm is a scalar"),
    ("a ~ dnorm(§x[], 1)", "argument 1 of dnorm must be a scalar"),
    ("a <- §inprod(x[], M[1, ])", "sizes do not match in inprod"),
    ("a[1] <- 1\n§a[1, 1] <- 1", "as a matrix of 1 x 1 here, but as a vector"),
    ("var §x[4]; model { a <- x[1] }", "declared as a vector of length 4"),
    (
        "for (i in 1:N) { a[i] ~ dnorm(0, §g[i]) }",
        r"tau of dnorm must be positive, but it is 0 for a\[2\]",
    ),
    ("a[1:2] ~ dmnorm(x[1:2], §M[, ])", "symmetric and positive definite"),
    ("p ~ dunif(0, 1); for (i in 1:N) { §x[i] ~ dbin(p, 2) }", r"x\[3\] is 3, outside"),
    ("for (i in 1:N) { §g[i] ~ dcat(x[]) }", r"g\[2\] is 0, outside.*from 1 to 3"),
    ("§y[] ~ dmulti(x[], 9)", "partly observed"),
    ("a[1:3] ~ ddirch(x[]) §T(0, )", "cannot be truncated"),
    (
        "for (i in 1:N) { §g[i] ~ dinterval(x[i], M[1, ]) }",
        r"g\[1\] is 1 in the data, but.*gives 0",
    ),
]
LIMITS = [
    (
        "for (i in 1§:1000000000000) { a[i] ~ dnorm(0, 1) }",
        "1,000,000,000,000 nodes, past the limit",
    ),
    ("for (i in 1:1000000) { for (j in 1§:1000000) { a[i, j] <- 1 } }", "past the limit"),
    ("for (i in 1:§1e300) { a[i] <- 1 }", "too large"),
    ("§a[1000000000000] <- 1", "past the limit of 100,000,000 cells"),
    ("var a[1e9, 1e9]; model { §a[1, 1] <- 1 }", "past the limit"),
    ("a <- sum(1§:1000000000000)", "limit"),
    ("a <- rep(1, §1e12)", "limit"),
    ("for (i in 1:100000) { a[i] <- sum(1§:i) }", "limit"),
    ("a[1] ~ dnorm(0, 1); for (t in 2:200000) { §a[t] ~ dnorm(a[t - 1], 1) }", "100,000 steps"),
    (
        "for (t in 2:1e6) { for (j in 1:19) { §a[t, j] ~ dnorm(a[t - 1, j], 1) } }"
        "for (j in 1:19) { a[1, j] <- 0 }",
        "100,000 steps",
    ),
    ("a <- " + "(" * 100 + "§" + "(" * 100_000, "nested more than 100"),
    ("a <- " + "-" * 100 + "§" + "-" * 1_000_000 + "1", "nested more than 100"),
    ("a <- 1" + "*1" * 100 + "§" + "*1" * 500_000, "nested more than 100"),
    ("a <- 1" + "*-x[1]/exp(1)" * 50 + "§" + "*1/(1)" * 300_000, "nested more than 100"),
    ("a <- 1" + "&& 1 < 2 + 3" * 100 + "§" + "&& 1 < 2" * 200_000, "nested more than 100"),
    ("a <- 1§" + "*(1)" * 60 + "||1" * 41, "nested more than 100"),
    ("§" + "for i in 1:2\n" * 50_000, "nested more than 100"),
    ("a <- 1" + " " * (2_000_000 - 6) + "§ ", "longer than the limit"),
]


@pytest.mark.parametrize(("text", "cause"), FAULTS + LIMITS, ids=lambda text: ascii(text[:40]))
def test_fault_is_named_with_its_place(text, cause):
    before = text.partition("§")[0].split("\n")
    with pytest.raises(lj.ModelError, match=cause) as caught:
        lj.bugs.compile(text.replace("§", ""), DATA)
    assert caught.value.where == f"line {len(before)}, column {len(before[-1]) + 1}"


def test_a_long_difference_is_not_nesting():
    model = lj.bugs.compile("b ~ dflat(); y ~ dnorm(b" + " - 1e-3*b" * 250 + ", 1)", {"y": 0})
    assert lj.LogDensityFunction(model).value_and_grad([2.0])[1] == pytest.approx([-2 * 0.75**2])


def test_faults_name_both_files(tmp_path):
    (tmp_path / "m.bug").write_text("model {\n  for (i in 1:3) { y[i] ~ dnorm(0, 1) }\n}")
    (tmp_path / "d.R").write_text("N <- 3\ny <- c(1, 2)")
    with pytest.raises(lj.ModelError, match=r"d.R, line 2, column 6.*m.bug, line 2, column 22"):
        lj.bugs.load(tmp_path / "m.bug", tmp_path / "d.R")


def test_wrong_arguments():
    with pytest.raises(ValueError, match="'bugs', 'jags' or None"):
        lj.bugs.compile("a <- 1", {}, "stan")
    with pytest.raises(lj.ModelError, match=r"use bugs\.load"):
        lj.bugs.compile("a <- 1", "data.txt")


def test_observations_under_another_name_do_not_pass_unnoticed():
    text = "m ~ dnorm(0, 1); for (i in 1:2) { y[i] ~ dnorm(m, 1) }"
    with pytest.raises(lj.ModelError, match=r"the data give Y.*no values for y"):
        lj.bugs.compile(text, {"Y": [1, 2]})
    with pytest.warns(UserWarning, match=r"nothing is observed.*: counts"):
        lj.bugs.compile(text, {"counts": [1, 2]})
