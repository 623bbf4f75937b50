"""The usual mistakes: each names its line and what to do."""

import math
import operator

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import logjoint as lj
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.tracing import Data, bind_data, explained, explore, symbol

TABLE = np.arange(3.0)
DATA = bind_data(
    {
        "x": [0.5, 1.5, 2.5],
        "from_one": [1, 2, 3],
        "missing": [0, -1, 2],
        "floats": [0.0, 1.0, 2.0],
        "text": pd.Series(["a", "b", "a"]),
        "category": pd.Series(["a", "b", "a"], dtype="category"),
        "masked": np.ma.masked_equal([0, 1, 2], 1),
        "frame": pd.DataFrame({"x": TABLE, "name": list("abc")}),
    }
)

# What each slip is given: a traced scalar, vector and integer.
SLIPS = [
    (lambda a, v, k: math.exp(a), r"math\.exp.*np\.exp"),
    (lambda a, v, k: math.lgamma(a), r"scipy\.special\.gammaln"),
    (lambda a, v, k: float(a), "plain float"),
    (lambda a, v, k: np.array([a, a], dtype=float), r"lj\.asarray"),
    (lambda a, v, k: operator.setitem(np.zeros(3), 0, a), r"lj\.zeros"),
    (lambda a, v, k: operator.setitem(np.zeros(3), slice(None), v), r"lj\.zeros"),
    (lambda a, v, k: operator.setitem(DATA["x"], 0, a), r"lj\.asarray"),
    (lambda a, v, k: operator.isub(DATA["x"], 1), "in place"),
    (lambda a, v, k: operator.isub(DATA["x"], a), "in place"),
    (lambda a, v, k: operator.setitem(lj.asarray([1, 2]), 0, a), "integers"),
    (lambda a, v, k: operator.setitem(lj.zeros(2), slice(None), v), r"\(3,\).*\(2,\)"),
    (lambda a, v, k: np.add.at(np.zeros(3), [0, 0, 1], v), r"lj\.zeros"),
    (lambda a, v, k: TABLE[k], r"lj\.asarray\(table\)"),
    (lambda a, v, k: TABLE[v > 0], r"lj\.asarray\(table\)"),
    (lambda a, v, k: np.take(TABLE, k), r"lj\.asarray\(table\)"),
    (lambda a, v, k: [1, 2][k], r"lj\.asarray\(table\)"),
    (lambda a, v, k: k in {1, 2}, r"np\.isin"),
    (lambda a, v, k: v[:k], "mask"),
    (lambda a, v, k: DATA["x"][k:], "mask"),
    (lambda a, v, k: range(k), "mask"),
    (lambda a, v, k: v[v > 0], r"np\.where"),
    (lambda a, v, k: 1 if v > 0 else 0, r"np\.where"),
    (lambda a, v, k: v > 0 & v, "brackets"),
    (lambda a, v, k: np.log([a, 1.0]), r"lj\.asarray"),
    (lambda a, v, k: scipy.special.expit([a, a]), r"lj\.asarray"),
    (lambda a, v, k: np.linalg.cholesky(np.array([[1, a], [a, 1]])), r"lj\.asarray"),
    (lambda a, v, k: np.fft.fft(v), r"np\.fft\.fft.*lj\.external"),
    (lambda a, v, k: np.unique(v), r"np\.unique"),
    (lambda a, v, k: np.sum(v, out=TABLE), r"np\.sum.*out"),
    (lambda a, v, k: scipy.special.kv(1.5, v), r"scipy\.special\.kv"),
    (lambda a, v, k: scipy.special.logsumexp(v), r"lj\.logsumexp"),
    (lambda a, v, k: scipy.special.softmax(v), r"lj\.softmax"),
    (lambda a, v, k: scipy.linalg.solve_triangular(np.eye(3), v), r"lj\.solve_triangular"),
    (lambda a, v, k: scipy.linalg.cholesky(np.diag(v)), r"np\.linalg\.cholesky"),
    (lambda a, v, k: scipy.stats.norm.logpdf(1.0, a), r"lj\.Normal"),
    (lambda a, v, k: v + np.ones(4), r"\(3,\) and \(4,\)"),
    (lambda a, v, k: np.ones((2, 4)) @ v, r"\(2, 4\) and \(3,\)"),
    (lambda a, v, k: np.concatenate([a, v]), "scalars"),
    (lambda a, v, k: v[3], "index 3"),
    (lambda a, v, k: v[0, 0], "index 2 axes"),
    (lambda a, v, k: v[[True, False]], "boolean index"),
    (lambda a, v, k: v[DATA["from_one"]], "index 3.*subtract 1"),
    (lambda a, v, k: DATA["x"][DATA["from_one"]], "index 3.*subtract 1"),
    (lambda a, v, k: TABLE[DATA["from_one"]], "index 3.*count from 0"),
    (lambda a, v, k: v[DATA["missing"]], "index.*negative"),
    (lambda a, v, k: v[DATA["missing"][1]], "index.*negative"),
    (lambda a, v, k: list(map(v.__getitem__, DATA["missing"])), "index.*negative"),
    (lambda a, v, k: DATA["x"][DATA["missing"]], "index.*negative"),
    (lambda a, v, k: np.take(v, DATA["missing"]), "index.*negative"),
    (lambda a, v, k: v[pd.Series([0, -1])], "index.*negative"),
    (lambda a, v, k: v[symbol(k.node, int, values=DATA["missing"])], "index.*negative"),
    (lambda a, v, k: v[DATA["floats"]], r"index.*astype\(int\)"),
    (lambda a, v, k: v[DATA["text"]], "index.*text such as 'a'.*codes"),
    (lambda a, v, k: v[DATA["category"]], "index.*text such as 'a'.*codes"),
    (lambda a, v, k: v[DATA["text"][0]], "index.*text such as 'a'.*codes"),
    (lambda a, v, k: DATA["text"] * a, "text such as 'a'"),
    (lambda a, v, k: DATA["frame"] @ v[:2], "column 'name'"),
    (lambda a, v, k: DATA["masked"] * a, "masked"),
    (lambda a, v, k: a + DATA["masked"][1], "masked"),
    (lambda a, v, k: v[DATA["masked"]], "masked"),
    (lambda a, v, k: np.where(v > 0, DATA["masked"], 0), "masked"),
    (lambda a, v, k: np.stack([v, DATA["masked"]]), "masked"),
]


@pytest.mark.parametrize(("slip", "words"), SLIPS, ids=range(len(SLIPS)))
def test_a_slip_names_its_line_and_mend(slip, words):
    a, v, k = symbol(g.placeholder(())), symbol(g.placeholder((3,))), symbol(g.placeholder(()), int)
    with pytest.raises(lj.ModelError, match=words) as caught:
        explore(lambda: slip(a, v, k))
    assert caught.value.where == f"{__file__}:{slip.__code__.co_firstlineno}"


def test_other_errors_are_left_alone():
    error = KeyError("name")
    assert explained(error) is error


def test_literal_negative_indices_count_from_the_end():
    v = symbol(g.constant(TABLE) + g.placeholder(()))
    assert v[np.arange(3) - 1].shape == (3,)
    assert DATA["x"][-1] == DATA["x"][[-1]][0] == 2.5
    assert DATA["missing"][1] * 2 == -2


def test_a_global_array_may_change_after_it_was_traced():
    weights, index, node = np.ones(3), np.array([0, 0, 1]), g.placeholder((3,))
    result = symbol(node)[index] * weights + np.bincount(index, symbol(node), 3)
    weights[:], index[:] = 9, 2
    assert evaluate([result.node], {node: TABLE + 1})[0].tolist() == [4, 4, 2]


def test_another_name_for_an_updated_ndarray_is_not_silently_stale():
    total = alias = np.zeros(3)
    total += symbol(g.placeholder((3,)))
    assert np.isnan(alias).all()


def test_a_traced_index_out_of_range_gives_nan():
    node = g.placeholder(())
    k, grid = symbol(node, int), bind_data(np.ones((2, 3)))

    def read_and_write():
        written = lj.zeros(3)
        written[k] = 1
        return [grid[0, k].node, grid[[0, 1], k].node, written.node]

    for index in (3, -4):
        values = evaluate(explore(read_and_write)[0].result, {node: index})
        assert all(np.isnan(value).all() for value in values)


def test_concrete_arrays_refuse_to_truncate():
    counts = lj.asarray([1, 2])
    assert isinstance(counts, Data)
    counts[0] = 3.0
    with pytest.raises(lj.ModelError, match="integers"):
        counts[1] = 0.5


@pytest.mark.parametrize("use", [lambda a: a.T, lambda a: a * 2.0, lambda a: a[0], np.sum])
def test_assigning_to_the_shape_is_refused(use):
    @lj.model
    def reshaped():
        a = lj.sample("b", lj.Normal(0, 1), shape=4) * 1.0
        a.shape = (2, 2)
        lj.factor("f", use(a))

    with pytest.raises(lj.ModelError, match=r"x\.reshape\(\(2, 2\)\)"):
        lj.LogDensityFunction(reshaped())
