"""Generated code for the shapes of loop that it treats apart."""

import mpmath
import numpy as np
import pytest

from logjoint.graph import build as g
from logjoint.graph.compile import compile_function

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("rows", [2, 3, 8, 9, 17, 70])
@pytest.mark.parametrize("width", [2, 3, 5, 8, 11, 16, 21])
@pytest.mark.parametrize("function", ["neg", "tanh"])
def test_short_rows_are_summed_along_each_axis(rows, width, function):
    a, b, c = (g.placeholder(shape) for shape in ((3, rows, width), (width,), (rows, 1)))
    index = RNG.integers(rows, size=rows)
    axes = [(2,), (1,), (0,), (1, 2), (0, 1), (0, 1, 2)]
    cells = g.apply(function, a * b + c)
    plane = g.apply(function, g.gather(g.reshape(g.rows(a, 0, 1), (rows, width)), index) * b)
    outputs = [
        *(g.reduce_sum(cells, x) for x in axes),
        g.reduce_sum(plane, 1),
        g.scatter(plane, index, rows),
    ]
    given = [RNG.normal(size=x.shape) for x in (a, b, c)]
    results = compile_function([a, b, c], outputs, frozenset(["machine_code"]))(*given)

    on_numbers = {"neg": np.negative, "tanh": np.tanh}[function]
    cells, plane = (
        on_numbers(given[0] * given[1] + given[2]),
        on_numbers(given[0][0][index] * given[1]),
    )
    expected = [*map(cells.sum, axes), plane.sum(1), np.eye(rows)[index].T @ plane]
    for result, exact in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, exact, atol=1e-12)


@pytest.mark.parametrize("shape", [(), (400,)])
@pytest.mark.parametrize(
    ("op", "exact", "points"),
    [
        ("quick_exp", mpmath.exp, RNG.uniform(-1, 1, 400)),
        ("tanh", mpmath.tanh, RNG.normal(size=400) * np.geomspace(1e-3, 3, 400)),
        ("log", mpmath.log, np.exp(RNG.normal(size=400))),
        ("quick_log", mpmath.log, np.exp(RNG.normal(size=400) * np.geomspace(1e-3, 100, 400))),
    ],
)
def test_functions_keep_their_last_places_alone_and_on_lanes(op, exact, points, shape):
    x = g.placeholder(shape)
    function = compile_function([x], [g.apply(op, x)])
    results = np.ravel([function(each) for each in points.reshape(-1, *shape)])
    with mpmath.workdps(30):
        errors = [
            abs(y - exact(x)) / np.spacing(abs(y)) for x, y in zip(points, results, strict=True)
        ]
    assert max(errors) < (3 if op == "tanh" else 2.1)


@pytest.mark.parametrize("rows", [1, 5, 19])
@pytest.mark.parametrize("width", [3, 8, 13, 16, 17, 25, 41])
def test_the_maximum_of_a_row_is_found_wherever_it_lies(rows, width):
    x = g.placeholder((rows, width))
    function = compile_function([x], [g.reduce_max(x, 1)], frozenset())
    for column in range(width):
        given = RNG.normal(size=x.shape) - 9
        given[:, column] += 5
        given[-1, column] = np.nan if column % 2 else given[-1, column]
        np.testing.assert_array_equal(function(given)[0], given.max(axis=1))


@pytest.mark.parametrize("bad", [None, -1.0, 5.0, 1.5, np.nan, np.inf, -1e300])
@pytest.mark.parametrize("place", [0, 11, 18])
def test_an_index_that_names_no_row_is_found_among_many(bad, place):
    table, index, items = g.placeholder((5,)), g.placeholder((19,)), g.placeholder((19,))
    function = compile_function(
        [table, index, items], [g.gather(table, index), g.scatter(items, index, 5)]
    )
    values, rows, added = RNG.normal(size=5), RNG.integers(5, size=19), RNG.normal(size=19)
    is_bad = (np.arange(19) == place) & (bad is not None)
    picked, sums = function(values, np.where(is_bad, bad or 0, rows), added)
    np.testing.assert_array_equal(picked, np.where(is_bad, np.nan, values[rows]))
    np.testing.assert_allclose(sums, np.bincount(rows, added * ~is_bad, 5), atol=1e-14)
