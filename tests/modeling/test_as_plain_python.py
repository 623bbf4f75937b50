"""Code in the idioms of NumPy, SciPy and pandas gives what it gives when run without logjoint."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from scipy import stats
from scipy.spatial.distance import cdist

import logjoint as lj

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=6),
        "w": RNG.normal(size=6),
        "gappy": [1.0, np.nan, 3, 4, 8, 2],
        "g": [2, 0, 2, 1, 2, 1],
        "name": list("abcabb"),
        "dose": pd.Categorical(["low", "high", "mid"] * 2, ["low", "mid", "high"], True),
        "date": pd.date_range("2020-01-01", periods=6, freq="MS"),
    },
    index=[50, 40, 30, 20, 10, 0],
)


def filled_in_a_loop(d, b):
    level = np.ones(6)
    for t in range(1, 6):
        level[t] = b[0] * level[t - 1] + d.x.values[t]
    return level


def filled_through_views(d, b):
    matrix, other = 2 * np.eye(3), np.empty((2, 3))
    row, flat = matrix[1], np.reshape(other, 6)
    row[0], flat[:3], other[1] = b[0], b, b**2
    return np.append(matrix, other)


def updated_under_another_name(d, b):
    total = alias = np.zeros(3)
    total += b
    alias[1:] *= b[0]
    np.add.at(counts := np.zeros(3), d.g, b[d.g])
    return alias + counts


def changed_through_aliases(d, b):
    vector, matrix = 2 * b, np.outer(b, b**2).T
    np.asarray(vector)[1] = 5
    matrix.flat[1::4] += 1
    return np.append(vector, matrix)


def filled_on_a_branch(d, b):
    out = np.full(2, 5.0)
    if b[0] > b[1]:
        out[0] = b[2]
    return out


def numbers_stay_an_ndarray(d, b):
    design = np.zeros((6, 2))
    design[:, 0] = d.x
    assert isinstance(design, np.ndarray)
    return pd.DataFrame(design).rolling(2, min_periods=1).mean().to_numpy() @ b[:2]


def filled_after_arithmetic(d, b):
    doubled, whole, matrix = 2 * d.x.values, d.g.values.astype(float), np.eye(3)
    doubled[0], whole[1:4] = b[0], b
    np.fill_diagonal(matrix, b[2])
    return np.append(doubled + whole, matrix)


def changed_copy_of_a_series(d, b):
    x = d.x.copy()
    x[x > 0] = 0
    x *= 2
    return b[0] * (x.abs() + x.clip(lower=-0.5) + (x - x.mean()).std() + x.std())


def standardised_frame(d, b):
    part = d[["x", "w"]]
    return ((part - part.mean()[::-1]) / part.std())[["x", "w"]] @ b[:2]


IDIOMS = [
    *(filled_in_a_loop, filled_through_views, updated_under_another_name, filled_on_a_branch),
    *(changed_through_aliases, numbers_stay_an_ndarray, standardised_frame),
    *(filled_after_arithmetic, changed_copy_of_a_series),
    lambda d, b: b[0] * (d.x - d.x.mean()) / d.x.std(),
    lambda d, b: b * [np.exp(d.x).var(), d.x[d.g > 0].std(), np.std(d.x)],
    lambda d, b: b * [d.x.values.std(), d.x.median(), d.g.nunique()],
    lambda d, b: b[0] * d.gappy.fillna(d.gappy.mean()),
    lambda d, b: b[d.dose.cat.codes] + b[d.name.astype("category").cat.codes],
    lambda d, b: b[pd.Categorical(d.dose).codes] + b[d.name.factorize()[0]],
    lambda d, b: pd.get_dummies(d.dose, drop_first=True, dtype=float) @ b[:2],
    lambda d, b: d[["x", "w"]].dot(b[:2]) + b[2] * d.date.dt.month,
    lambda d, b: b[0] * d.groupby("name").x.transform("mean") + b[1] * d.loc[40, "w"],
    lambda d, b: b[0] * d[d.name.isin(["a", "b"])].x.shift(1).iloc[1:],
    lambda d, b: b * [d.gappy.argmax(), d.gappy.sum(), (d.x / d.x.max()).std()],
    lambda d, b: b[0] * d.gappy.cumsum().fillna(0) + b[1] * np.sort(d.x).std(),
    lambda d, b: b[0] * (d.dose > "low") + b[1] * (d.dose == d.dose.max()),
    lambda d, b: b[pd.factorize(d.dose, sort=True)[0]] + b[pd.cut(d.x, 3).cat.codes],
    lambda d, b: b * d.x.groupby(d.dose).mean() + b @ pd.crosstab(d.dose, d.name).values,
    lambda d, b: b * pd.DataFrame({"x": d.x, "dose": d.dose}).groupby("dose").x.sum(),
    lambda d, b: b[0] * (d.date == "2020-02-01") + b[1] * (d.date > "2020-03-15"),
    lambda d, b: (d.date - d.date.min()) / np.timedelta64(1, "D") * b[0] + d.date.max().month,
    lambda d, b: b[0] * d.sort_values("x").assign(z=d.g).z + b[1] * d.x.corr(d.w),
    lambda d, b: b[0] * d.x.sort_values().where(d.g > 0, 0) + d.x[d.index[d.g > 1]].sum(),
    lambda d, b: ((z := np.exp(d[["x", "w"]])) - z.mean()) / z.std() @ b[:2],
    lambda d, b: (d[["x", "w"]] - 2 * d[["w", "x"]])[["x", "w"]] @ b[:2],
    lambda d, b: d[np.array(["x", "w"])] @ b[:2] + d[d.columns[:2]] @ b[1:],
    lambda d, b: lj.vmap(lambda x: b[0] if pd.isnull(x) else b[1] * x, d.gappy.values),
    lambda d, b: lj.vmap(lambda x: b[0] if math.isnan(x) else b[1] * x, d.gappy.values),
    lambda d, b: lj.scan(lambda total, x: (total.__iadd__(x * b),) * 2, np.zeros(3), d.x.values)[1],
    lambda d, b: [b[row.g] * row.x for row in d.itertuples()],
    lambda d, b: b[np.arange(3) - 1] + np.arange(5.0)[np.argmax(b)],
    lambda d, b: [math.exp(b[0]), math.log(b[1], 3), math.lgamma(b[2]), math.atan2(b[0], 2)],
    lambda d, b: [math.erf(b[0]), math.pow(b[1], b[2]), math.sqrt(b[2]) + math.sqrt(2)],
    lambda d, b: cdist(d[["x", "w"]].values / b[:2], d[["x", "w"]].values[:3] / b[:2]),
    lambda d, b: scipy.signal.lfilter([1, b[0]], [2, b[1], -b[2]], d.x),
    lambda d, b: stats.norm.ppf(b, 1, b[0]) + stats.norm(loc=b[1]).cdf(b),
    lambda d, b: stats.multivariate_normal.logpdf(d[["x", "w"]].values, b[:2], np.diag(b[1:])),
]
SHAPES = {
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "gumbel_r", "halfnorm"], ()),
    **dict.fromkeys(["halfcauchy", "expon", "uniform"], ()),
    **dict.fromkeys(["t", "skewnorm", "lognorm", "gamma", "invgamma", "chi2"], (2,)),
    "weibull_min": (2,),
    "beta": (2, 3),
    "truncnorm": (-1, 3),
    "pareto": (2,),
}
COUNTS = {"bernoulli": (), "binom": (5,), "betabinom": (5, 2), "poisson": (), "nbinom": (3,)}
POINT = np.array([0.7, 0.4, 0.2])


def check(idiom, pickled=False):
    def total(frame, b):
        result = np.ravel(np.asarray(idiom(frame, b)))
        return result @ np.cos(np.arange(len(result)))

    model = lj.model(lambda d: lj.factor("f", total(d, lj.sample("b", lj.Flat(), shape=3))))(FRAME)
    model = pickle.loads(pickle.dumps(model)) if pickled else model
    value, gradient = lj.LogDensityFunction(model).value_and_grad(POINT)
    assert value == pytest.approx(total(FRAME, POINT), rel=1e-10)
    assert lj.log_joint(model, {"b": POINT}) == pytest.approx(value, rel=1e-10)
    steps = [total(FRAME, POINT + h) - total(FRAME, POINT - h) for h in 1e-6 * np.eye(3)]
    assert gradient == pytest.approx(np.array(steps) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("idiom", IDIOMS, ids=range(len(IDIOMS)))
def test_an_idiom(idiom, pickled):
    check(idiom, pickled)


@pytest.mark.parametrize("name", SHAPES)
def test_a_continuous_family_of_scipy(name):
    family, x = getattr(stats, name), 2.0 if name == "pareto" else 0.8

    def idiom(d, b):
        frozen = family(*(k * b[0] for k in SHAPES[name]), b[2], scale=1 + b[1])
        return [frozen.logpdf(x), frozen.pdf(x), frozen.cdf(x), frozen.logsf(x)]

    check(idiom)


@pytest.mark.parametrize(("name", "counts"), (COUNTS | {"geom": ()}).items())
def test_a_discrete_family_of_scipy(name, counts):
    family = getattr(stats, name)
    check(lambda d, b: [family.logpmf(1, *counts, b[0]), family.sf(1, *counts, b[1])])


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda d, b: d.fillna(0, inplace=True), "in place"),
        (lambda d, b: d.loc.__setitem__((40, "x"), 0), "in place"),
        (lambda d, b: d.__setitem__("z", d.x), "in place"),
        (lambda d, b: d.x + d.w.sort_values(), "indexes.*differ"),
        (lambda d, b: d.w.sort_values() * d.x, "indexes.*differ"),
        (lambda d, b: d["gapy"], "did you mean 'gappy'"),
        (lambda d, b: stats.rice.logpdf(1, b), r"scipy\.stats\.rice\.logpdf"),
    ],
)
def test_what_cannot_be_done_is_refused(slip, words):
    with pytest.raises(lj.ModelError, match=words):
        check(slip)


def test_a_series_is_not_read_by_position_where_labels_may_be_meant():
    looked_up = lj.model(lambda sizes, keys: sizes[keys])
    assert list(lj.evaluate(looked_up(FRAME.name.value_counts(), ["c", "b"]))[0]) == [1, 3]
    with pytest.raises(lj.ModelError, match=r"\.loc\[labels\]"):
        lj.evaluate(looked_up(FRAME.g.value_counts(), FRAME.g))


def weighted_by_row(spelling):
    def total(d, b):
        return sum(spelling(d, b * d.x, i) for i in range(len(d)))

    return lj.model(lambda d: lj.factor("f", total(d, lj.sample("b", lj.Flat()))))


@pytest.mark.parametrize(
    "spelling",
    [
        lambda d, mean, i: d.dose.cat.codes[i] * d.x[i],
        lambda d, mean, i: d.name.astype("category").cat.codes[i] * mean[i],
        lambda d, mean, i: d.date.dt.month[i] * mean[i],
        lambda d, mean, i: d.assign(z=2 * d.w).z[i] * mean[i],
        lambda d, mean, i: d.groupby("g").w.transform("mean")[i] * mean[i],
        lambda d, mean, i: pd.isna(d.gappy)[i] * mean[i],
        lambda d, mean, i: d.w[d.x.idxmax()] * mean[i],
    ],
)
def test_labels_and_positions_are_not_mixed_on_sorted_rows(spelling):
    frame = FRAME.reset_index(drop=True)
    expected = sum(spelling(frame, frame.x, i) for i in range(6))
    model = weighted_by_row(spelling)
    assert lj.LogDensityFunction(model(frame))([1.0]) == pytest.approx(expected)
    with pytest.raises(lj.ModelError, match=r"labels.*or positions.*test_as_plain_python"):
        lj.LogDensityFunction(model(frame.sort_values("x")))


BY_LABEL = [
    lambda d, mean: sum(mean[i] * row.w for i, row in d.iterrows()),
    lambda d, mean: sum(d.x[i] * row.w for i, row in d.iterrows()) * mean.sum(),
    lambda d, mean: sum(np.exp(mean - d.w)[row.Index] * row.w for row in d.itertuples()),
    lambda d, mean: sum(mean[i] * d.loc[i, "w"] for i in d.index),
    lambda d, mean: sum(mean[i] * d.at[i, "w"] for i in d.index.tolist()),
    lambda d, mean: sum(mean[i] * w for i, w in d.w.items()),
    lambda d, mean: sum(mean[part.index].sum() * g for g, part in d.groupby("g")),
    lambda d, mean: sum(mean[i] * g for g, part in d.groupby("g") for i in part.index),
    lambda d, mean: mean[d.index[0]] * d.w.iloc[0],
    lambda d, mean: mean[d.w.idxmax()],
    lambda d, mean: mean[d.g].sum(),
]


@pytest.mark.parametrize("spelling", BY_LABEL)
@pytest.mark.parametrize("sorts_inside", [False, True])
def test_what_depends_on_a_parameter_is_not_read_by_the_labels_of_sorted_rows(
    spelling, sorts_inside
):
    @lj.model
    def model(d, order):
        d = d.sort_values(order) if sorts_inside else d
        lj.factor("f", spelling(d, lj.sample("b", lj.Flat()) * d.x))

    frame = FRAME.reset_index(drop=True).assign(row=range(6))
    assert lj.LogDensityFunction(model(frame, "row"))([1.0]) == pytest.approx(
        spelling(frame, frame.x)
    )
    with pytest.raises(lj.ModelError, match=r"labels.*or positions.*test_as_plain_python"):
        lj.LogDensityFunction(model(frame if sorts_inside else frame.sort_values("x"), "x"))


@pytest.mark.parametrize(
    "spelling",
    [
        lambda d, z: sum((z * d.x).values[k] * row.w for k, row in enumerate(d.itertuples())),
        lambda d, z: sum(z[i] * row.w for i, row in d.iterrows()),
        lambda d, z: (z * d.x).values[d.g].sum() + (z * d.x).to_numpy()[d.g].sum(),
        lambda d, z: (z * d.x.values)[d.g].sum() + (z * lj.asarray(d.x))[d.g].sum(),
        lambda d, z: np.where(d.w > 0, z * d.x, 0)[d.g].sum(),
        lambda d, z: (z[d.g] * d.x)[d.w > 0].sum(),
    ],
)
def test_plain_arrays_beside_sorted_rows_go_by_position(spelling):
    frame, z = FRAME.reset_index(drop=True).sort_values("x"), np.arange(1.0, 7)
    model = lj.model(lambda d: lj.factor("f", spelling(d, lj.sample("z", lj.Flat(), shape=6))))
    assert lj.LogDensityFunction(model(frame))(z) == pytest.approx(spelling(frame, z))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("run", [lj.LogDensityFunction, lambda m: lj.log_joint(m, {"b": POINT})])
@pytest.mark.parametrize(
    "spelling",
    [
        lambda a, b: a * b[:, None],
        lambda a, b: b * a,
        lambda a, b: (2 * a.T - 1) * np.outer(b, b),
        lambda a, b: a**2 @ b,
    ],
)
def test_the_operators_of_a_matrix_are_not_taken_by_element(spelling, run):
    def model(code):
        def total(a):
            lj.factor("f", code(a, lj.sample("b", lj.Flat(), shape=3)).sum())

        return lj.model(total)(np.matrix(np.arange(9).reshape(3, 3)))

    with pytest.raises(lj.ModelError, match=r"np\.matrix.*test_as_plain_python"):
        run(model(spelling))
    scaled = lj.LogDensityFunction(model(lambda a, b: (b[0] * a * 2) @ b))
    assert scaled(POINT) == pytest.approx(2 * POINT[0] * np.dot([9, 12, 15], POINT))


def test_long_identifiers_are_not_rounded_into_one():
    @lj.model
    def same_owner(ids):
        k = lj.sample("k", lj.Categorical(probs=np.ones(3) / 3))
        lj.factor("f", lj.sample("b", lj.Flat()) * (ids[k] == ids).sum())

    with pytest.raises(lj.ModelError, match="100000000000000000 and 100000000000000001"):
        lj.LogDensityFunction(same_owner(10**17 + np.arange(3)))
    assert lj.LogDensityFunction(same_owner(10**17 * np.arange(3)))([2.0]) == pytest.approx(2)


def test_sorted_rows_may_be_read_by_position_and_counts_by_label():
    frame = FRAME.reset_index(drop=True).sort_values("x")
    model = weighted_by_row(lambda d, mean, i: d.g.value_counts()[d.g[i]] * d.w[i] * mean[i])
    expected = (frame.g.map(frame.g.value_counts()) * frame.w * frame.x).sum()
    assert lj.LogDensityFunction(model(frame))([1.0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (lambda b, pairs: sum(np.outer(b, b**2)[pair] for pair in pairs), [(0, 1), (1, 2)]),
        (lambda b, pairs: b[0] * np.arange(9).reshape(3, 3)[pairs[1]], [(0, 1), (1, 2)]),
        (lambda b, pairs: b[0] * ((0, 2) in pairs) + b[1] * ((1, 2) in pairs), [(0, 1), (1, 2)]),
        (lambda b, years: b[0] * years[0] ** 6 + b[1] * 10 ** years[1], [2020, 20]),
        (lambda b, counts: b[0] * counts[0] * (counts[0] * counts[0] * counts[0]), [10**7]),
        (lambda b, dose: b @ (dose == 0.1) + b[1:] @ (dose[1:] <= 0.3), np.float32([0.1, 0.3, 1])),
        (lambda b, dose: b @ (dose == 0.1), pd.Series([0.1, 0.3, 1], dtype="float32")),
        (lambda b, dose: b[0] * (dose[0] == 0.1) + b[1] * (dose[1] > 0.3), np.float32([0.1, 0.3])),
        (lambda b, dose: b[0] * sum(x in (0.1, 0.3) for x in dose), np.float32([0.1, 0.3, 1])),
        (lambda b, dose: b[0] * (dose[0] == 0.1) * dose[1], pd.Series([0.1, 2], dtype="float32")),
        (lambda b, powers: b[0] * 2 ** (powers[0] - 3), [1]),
    ],
)
def test_data_means_what_it_meant_before_it_was_bound(code, data):
    model = lj.model(lambda data: lj.factor("f", code(lj.sample("b", lj.Flat(), shape=3), data)))
    assert lj.LogDensityFunction(model(data))(POINT) == pytest.approx(code(POINT, data))
    copied = pickle.loads(pickle.dumps(model(data)))
    assert lj.log_joint(copied, {"b": POINT}) == pytest.approx(code(POINT, data))


def test_joining_a_list_to_what_was_a_list_is_refused():
    with pytest.raises(lj.ModelError, match="does not join"):
        lj.evaluate(lj.model(lambda edges: [0] + edges)([1, 2]))  # noqa: RUF005


def test_the_spread_of_what_depends_on_a_parameter_is_the_same_in_every_run():
    @lj.model
    def spread(x):
        filled, b = x.copy(), lj.sample("b", lj.Flat())
        filled[0] = b
        lj.factor("f", (b * x).std() + filled.var() + (x - b)[1:].var())

    x = FRAME.x.values
    expected = np.std(2 * x) + np.var([2, *x[1:]]) + np.var(x[1:])
    assert lj.LogDensityFunction(spread(FRAME.x))([2.0]) == pytest.approx(expected)
    assert lj.log_joint(spread(FRAME.x), {"b": 2.0}) == pytest.approx(expected)
    assert spread(FRAME.x).assess({"b": 2.0})[0] == pytest.approx(expected)


def in_a_loop(read):
    return lambda u, group: sum(read(u, group, i) for i in range(len(group)))


@pytest.mark.parametrize("run", [lj.LogDensityFunction, lambda m: lj.log_joint(m, {"u": POINT})])
@pytest.mark.parametrize(
    ("spelling", "group"),
    [
        (lambda u, group: np.array([1.0, 2, 3])[group], [0, -1]),
        (lambda u, group: np.exp(np.arange(3))[group] * 2, [0, -1]),
        (lambda u, group: (2 * np.eye(3))[group, 0], [0, -1]),
        (lambda u, group: u[np.asarray(group)], [0, -1]),
        (lambda u, group: u[np.concatenate([[0], group])], [0, -1]),
        (lambda u, group: u[[j - 1 for j in group]], [1, 0]),
        (lambda u, group: lj.vmap(lambda j: u[j - 1], group), [1, 0]),
        (in_a_loop(lambda u, group, i: u[group[i] - 1]), [1, 0]),
        (in_a_loop(lambda u, group, i: u[1 + group[i] - 3]), [2, 1]),
        (in_a_loop(lambda u, group, i: list(u)[group[i]]), [0, -1]),
    ],
)
def test_a_negative_index_from_the_data_is_refused(run, spelling, group):
    model = lj.model(lambda g: lj.factor("f", spelling(lj.sample("u", lj.Flat(), shape=3), g)))
    with pytest.raises(lj.ModelError, match=r"negative \(-1\).*test_as_plain_python"):
        run(model(group))
    run(model(np.array(group) + 1))


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        (lambda u, g: lj.vmap(lambda j: u[j] if j >= 0 else 0.0, g), 0.4),
        (lambda u, g: lj.vmap(lambda j: u[j - 1] if j > 0 else 0.0, g), 0.7),
        (lambda u, g: lj.vmap(lambda t: u[t - 1], np.arange(2)), 0.9),
        (lambda u, g: sum(u[t - 1] for t in np.arange(2)), 0.9),
        (lambda u, g: np.roll(u, g[1])[0] + u[-g[0]] + len(range(g[1], 0)), 1.6),
    ],
)
def test_counting_from_the_end_on_purpose_is_no_error(spelling, expected):
    model = lj.model(lambda g: lj.factor("f", spelling(lj.sample("u", lj.Flat(), shape=3), g)))
    assert lj.LogDensityFunction(model([1, -1]))(POINT) == pytest.approx(expected)
    assert lj.log_joint(model([1, -1]), {"u": POINT}) == pytest.approx(expected)


@pytest.mark.parametrize("how", ["condition", "fix"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_a_given_value_has_the_type_of_the_latent_that_it_replaces(how, dtype):
    @lj.model
    def model():
        k, x = lj.sample("k", lj.Poisson(rate=1), shape=2), lj.sample("x", lj.Flat(), shape=2)
        return (np.array([1, 10])[k] + (k + k - 3) + (x + x) ** -1).tolist()

    ones = np.ones(2, dtype)
    assert lj.evaluate(getattr(model(), how)(k=ones, x=ones))[0] == [9.5, 9.5]


def test_a_frame_in_another_order_than_the_labels_is_refused():
    @lj.model
    def model(y):
        lj.sample("y", lj.Normal(np.eye(2), 1), obs=y, dims=("row", "column"))

    frame = pd.DataFrame(np.eye(2), index=["a", "b"], columns=["u", "v"])
    labels = {"row": dict.fromkeys("ab").keys(), "column": ["u", "v"]}
    expected = 4 * stats.norm.logpdf(0)
    assert lj.log_joint(model(frame).with_coords(labels), {}) == pytest.approx(expected)
    with pytest.raises(lj.ModelError, match="'column' in another order"):
        lj.log_joint(model(frame[["v", "u"]]).with_coords(labels), {})
    with pytest.raises(lj.ModelError, match="'row' in another order"):
        model(None).with_coords(labels).condition(y=frame[::-1])


def test_xarray_arrays_in_different_orders_are_refused():
    xarray = pytest.importorskip("xarray")

    @lj.model
    def model(mean, y):
        lj.sample("y", lj.Normal(mean, 1), obs=y)

    labels = {"row": ["a", "b"], "column": ["u", "v"]}
    mean = xarray.DataArray([[1.0, 2], [3, 4]], labels, ("row", "column"))
    expected = 4 * stats.norm.logpdf(0)
    for y in (mean, mean.assign_coords(row=["c", "d"]), mean.drop_vars("row")):
        assert lj.log_joint(model(mean, y), {}) == pytest.approx(expected)
    with pytest.raises(lj.ModelError, match="mean and y have the dims"):
        model(mean, mean.T)
    with pytest.raises(lj.ModelError, match="labels of 'row' in different orders"):
        model(mean, mean[::-1])
