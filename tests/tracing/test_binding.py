"""What a model's arguments become when they are bound."""

import array
import dataclasses
import pickle
from collections import Counter, deque, namedtuple

import numpy as np
import pandas as pd
import pytest
import xarray

import logjoint as lj
from logjoint.graph.tracing import Data, as_node, bind_data

Pair = namedtuple("Pair", "x n")


@dataclasses.dataclass(frozen=True)
class Record:
    x: object


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1, 2], [1, 2]),
        ([[1, 2.5]], [[1.0, 2.5]]),
        ([1, None], [1, np.nan]),
        ([True, False], [True, False]),
        ([np.ones(2), np.zeros(2)], [[1.0, 1.0], [0.0, 0.0]]),
        (np.array([255], np.uint8), [255]),
        (np.array([0.5], np.float32), [0.5]),
        (np.array([1, 2], object), [1, 2]),
        (np.array([1.0, 2.0], ">f8"), [1.0, 2.0]),
        (pd.Series([3, 4], index=[9, 2]), [3, 4]),
        (pd.Series([3, 4], dtype="Int32"), [3, 4]),
        (pd.Series([3, None], dtype="Int64"), [3, np.nan]),
        (pd.Series([True, None], dtype="boolean"), [1, np.nan]),
        (pd.Series([30, 10], dtype="category"), [30, 10]),
        (pd.Categorical(["b", None, "a"]).codes, [1, -1, 0]),
        (pd.Index([5, 6]), [5, 6]),
        (xarray.DataArray([1.5]), [1.5]),
    ],
)
def test_numbers_become_read_only_data_in_64_bits(given, expected):
    bound = bind_data(given)
    assert isinstance(bound, Data)
    assert not bound.flags.writeable
    np.testing.assert_array_equal(bound, np.array(expected), strict=True)


def test_containers_keep_their_form_and_own_their_arrays():
    x = np.ones(2)
    given = {"pair": Pair(x, 3), "record": Record(x), "ragged": [x, [1]], "other": (print, "a")}
    bound = bind_data(given)
    x[:] = 9
    assert bound["pair"].x[0] == bound["record"].x[0] == bound["ragged"][0][0] == 1
    assert (bound["pair"].n, bound["other"]) == (3, (print, "a"))


def test_bound_data_is_not_copied_again():
    bound = bind_data(np.ones(5))
    assert bind_data(bound) is bound
    assert np.shares_memory(as_node(bound[1:]).attr, bound)


def test_data_behaves_as_an_array():
    bound = bind_data([[1, 2], [3, 4]])
    assert type(bound.sum()) is np.int64
    assert type(bound[0] - 1) is type(pickle.loads(pickle.dumps(bound))) is Data
    assert [row.tolist() for row in bound] == [[1, 2], [3, 4]]
    assert (np.median(bound), np.unique(bound).size, repr(bound[0])) == (2.5, 4, "array([1, 2])")


def test_series_whose_indexes_differ_are_refused():
    x, y = pd.Series([1, 2, 3]), pd.Series([4, 5, 6])
    assert bind_data({"x": x, "y": y, "by_group": pd.Series([1], index=["a"])})["y"][0] == 4
    with pytest.raises(lj.ModelError, match=r"of x and extra\['y'\] differ"):
        bind_data({"x": x, "extra": {"y": y.sort_values(ascending=False)}})
    with pytest.raises(lj.ModelError, match="of X and y differ"):
        bind_data({"X": x.to_frame(), "y": y[::-1]})


def test_a_data_frame_gives_columns_and_a_matrix():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5], "sex": ["f", "m"]}, index=[7, 3])
    table = pickle.loads(pickle.dumps(bind_data(frame)))
    assert (len(table), table.shape, table.a[0], table["b"].values[1]) == (2, (2, 3), 1, 1.5)
    assert (table[["a", "b"]] @ np.array([1, 2])).tolist() == [2, 5]
    assert table[table.sex == "m"].b.tolist() == [1.5]
    with pytest.raises(lj.ModelError, match="no column 'c'"):
        table["c"]


def test_what_lies_under_a_mask_is_gone():
    bound = bind_data(np.ma.masked_equal([1.0, 99.0], 99))
    assert bound[1] is np.ma.masked
    assert np.isnan(bound.data[1])
    assert as_node(bound[:1]).value.tolist() == [1]


@pytest.mark.parametrize("values", [[2.0, 9.0, 4.0], [2, 9, 4]])
@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        (lambda y: np.concatenate([y, [1]]), [2, None, 4, 1]),
        (lambda y: np.stack([y, y > 3]), [[2, None, 4], [0, None, 1]]),
        (lambda y: np.column_stack([np.log2(y)]), [[1], [None], [2]]),
        (lambda y: np.where(y > 3, 1, 0), [0, None, 1]),
        (lambda y: np.where(y.mask, 0, 8 / y), [4, 0, 2]),
    ],
)
def test_missing_cells_stay_missing(values, spelling, expected):
    with np.errstate(invalid="ignore"):
        assert spelling(bind_data(np.ma.masked_equal(values, 9))).tolist() == expected


@pytest.mark.parametrize("spelling", [np.log, lambda y: 1 / y, lambda y: (y - 1) ** 0.5])
def test_data_does_not_go_missing_where_a_function_has_no_value(spelling):
    with np.errstate(all="ignore"):
        result = spelling(bind_data(np.ma.masked_equal([1.0, 9.0, 0.0], 9)))
        np.testing.assert_array_equal(result.compressed(), spelling(np.array([1.0, 0.0])))


def test_the_containers_of_other_libraries_are_copied():
    table, queue, packed = {"a": 1.0}, deque([1.0]), array.array("d", [1.0])
    dataset = xarray.Dataset({"y": ("t", [1.0])})
    model = lj.model(lambda *given: [*map(sum, given[:3]), given[3].y.item(), given[4]["z"] + 1])
    bound = model(table.values(), queue, packed, dataset, Counter("a"))
    table["a"] = queue[0] = packed[0] = dataset["y"][0] = 5.0
    assert lj.evaluate(bound)[0] == [1] * 5
