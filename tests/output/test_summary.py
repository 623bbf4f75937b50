"""The summary table and the report of problems."""

import html.parser

import numpy as np
import pytest
from scipy import signal

import logjoint as lj
from output_samples import SCHOOLS, varied_fit


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(4, 1000, *shape))


def kinds(fit):
    return {problem.kind: problem for problem in fit.diagnose().problems}


def test_rows_are_labelled_and_hold_the_moments():
    fit = varied_fit()
    frame = fit.summary(quantiles=[0.025, 0.975]).to_frame()
    assert list(frame) == ["mean", "sd", "2.5%", "97.5%", "mcse", "ess_bulk", "ess_tail", "r_hat"]
    assert frame.loc["theta[Choate]", "mean"] == pytest.approx(fit["theta"][..., 0].mean())
    assert frame.loc["ragged[1, 0]", "sd"] == pytest.approx(fit["ragged[1, 0]"].std(ddof=1))
    assert "walk[2020-01-02].step[0]" in frame.index
    assert list(fit.summary("mu", "theta[2]")) == ["mu", "theta[学校]"]
    with pytest.raises(ValueError, match="did you mean 'theta'"):
        fit.summary("thetaa")
    with pytest.raises(ValueError, match="out of range"):
        fit.summary("theta[3]")


@pytest.mark.parametrize(("loc", "scale"), [(0, 1), (1e6, 0.01), (0, 1e-12), (3e15, 1e13)])
def test_printed_numbers_resolve_the_spread(loc, scale):
    draws = loc + scale * normal()
    _, mean, sd, *_ = str(lj.VNChain({"x": draws}).summary()).splitlines()[1].split()
    assert float(mean) == pytest.approx(draws.mean(), abs=0.03 * scale, rel=0)
    assert float(sd) == pytest.approx(draws.std(), abs=0.03 * scale, rel=0)


def test_labels_stay_text():
    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data)

    tags, texts = set(), []
    Reader().feed(varied_fit().summary()._repr_html_())
    assert tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
    assert f"theta[{SCHOOLS[1]}]" in texts
    assert "a\\x1bb" in str(lj.VNChain({"a\x1bb": normal()}).summary())


def test_a_long_table_is_shortened_only_at_the_prompt():
    summary = lj.VNChain({"x": normal(150), "last": normal()}).summary()
    assert len(str(summary).splitlines()) == 152
    assert "100 of 151 rows" in repr(summary)
    assert "last" in repr(summary)
    assert "last" in summary._repr_html_()


def test_many_well_mixed_scalars_raise_no_alarm():
    fit = lj.VNChain({"x": signal.lfilter([1], [1, -0.6], normal(1000), axis=1)})
    assert fit.summary().columns["r_hat"].max() > 1.01
    assert not fit.diagnose()


def test_nor_do_chains_that_swing_from_side_to_side():
    """Their centres mix as independent draws do, and their spreads more slowly."""
    slow = signal.lfilter([1], [1, -0.85], normal(1000), axis=1)
    fit = lj.VNChain({"x": slow * np.sign(normal(1000, seed=1))})
    assert fit.summary().columns["r_hat"].max() > 1.01
    assert not fit.diagnose()


def test_chains_that_disagree_are_named():
    x = normal(3)
    x[0, :, 1] += 2
    fit = lj.VNChain({"fine": normal(seed=1), "x": x})
    assert kinds(fit)["r_hat"].variables == ("x",)
    assert "x[1]" in kinds(fit)["r_hat"].message
    with pytest.warns(lj.SamplingWarning, match="chains disagree") as caught:
        fit.diagnose().warn()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("factor", [2, 1.4])
def test_a_chain_with_another_spread_is_found(factor):
    x = normal()
    x[0] *= factor
    assert "r_hat" in kinds(lj.VNChain({"x": x}))


def test_slow_mixing_and_deep_trees_name_the_slow_variable():
    values = {"quick": normal(), "slow": signal.lfilter([1], [1, -0.97], normal(seed=1), axis=1)}
    found = kinds(lj.VNChain(values, {"tree_depth": np.full((4, 1000), 6)}, max_depth=6))
    assert found["ess"].variables == ("slow",)
    assert found["tree_depth"].variables[0] == "slow"
    assert "max_depth=8" in found["tree_depth"].message


def test_divergences_are_traced_to_where_they_happen():
    tau = np.exp(normal(seed=1))
    diverged = (tau < 0.3) & (normal(seed=2) > 1)
    found = kinds(lj.VNChain({"z": normal(50), "tau": tau}, {"numerical_error": diverged}))
    assert found["divergences"].variables == ("tau",)
    assert f"{diverged.sum()} of 4,000" in found["divergences"].message
    assert "tau is small" in found["divergences"].message


def test_constant_cells_are_fine_but_a_constant_parameter_is_not():
    factor = normal(2, 2) * np.tri(2)
    assert not lj.VNChain({"L": factor, "c": np.ones((4, 1000))}, sampled=["L"]).diagnose()
    assert "stuck" in kinds(lj.VNChain({"c": np.ones((4, 1000))}, sampled=["c"]))
    assert "stuck" in kinds(lj.VNChain({"k": np.ones((4, 1000), int)}, sampled=["k"]))


def test_short_and_incomplete_runs_say_so():
    assert set(kinds(lj.VNChain({"x": normal()[:, :3]}))) == {"too_short"}
    assert "incomplete" in kinds(lj.VNChain({"x": normal()[:, :0]}, incomplete=True))
