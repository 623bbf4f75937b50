import numpy as np
import pandas as pd
import pytest

import logjoint as lj

NA = None
MATRIX = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture
def read(tmp_path):
    def read(*texts, encoding="utf-8"):
        paths = [tmp_path / f"data{number + 1}.txt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode(encoding))
        return {k: np.ma.asarray(v).tolist() for k, v in lj.bugs.read_data(*paths).items()}

    return read


@pytest.mark.parametrize(
    "text",
    [
        "list(Y = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3)))",
        "list(Y = structure(c(1,2,3,4,5,6), .Dim = c(2,3)))",
        "Data\nlist(Y=structure(.Data=c(1.0E+00, 2, 3, # first row\n 4, 5, 6), .Dim=c(2, 3)))",
        '"Y" <- structure(c(1,4,2,5,3,6), .Dim = 2:3)',
        "`Y` <-\nstructure(c(1L,4L,2L,5L,3L,6L), .Dim = as.integer(c(2,3)))",
        "Y <- structure(.Data = c(1,4,2,5,3,6), .Dim = c(2,3))",
        'Y <- structure(c(1,4,2,5,3,6), dim = 2:3, dimnames = list(c("a", "b"), NULL))',
        "list(Y = structure(c(1,4,2,5,3,6), .Dim = c(2L, 3L)))",
        "list(Y = structure(c(1,4,2,5,3,6), dim = 2:3))",
        "Y = matrix(1:6, nrow = 2, byrow = TRUE)",
        "Y <- array(c(1,4,2,5,3,6), c(2, 3));",
        "Y[,1] Y[,2] Y[,3]\n1 2 3\n4 5 6\nEND\n",
        "Y[ , 3]\tY[,1]  Y[,2]\n\n3\t\t1 2 # Smith 1999\n6 4 5",
        'Y[,1],Y[,2],"Y[,3]"\n1,2,3\n4,5,6\n',
        '{"Y": [[1, 2, 3], [4, 5, 6.0]]}',
    ],
)
def test_each_format_fills_a_matrix_in_its_own_order(read, text):
    assert read(text) == {"Y": MATRIX}


def test_three_dimensions(read):
    values = ", ".join(map(str, range(12)))
    by_rows = np.arange(12).reshape(2, 3, 2).tolist()
    assert read(f"list(a = structure(.Data = c({values}), .Dim = c(2, 3, 2)))")["a"] == by_rows
    by_columns = np.arange(12).reshape((2, 3, 2), order="F").tolist()
    assert read(f"a <- structure(c({values}), .Dim = c(2, 3, 2))")["a"] == by_columns
    assert read("a[,1,2] a[,2,1]\n1 2\nEND")["a"] == [[[NA, 1], [2, NA]]]


@pytest.mark.parametrize(
    "text",
    [
        "list(x = c(-1.5, NA, 3), y = c(1, 0, 1))",
        "list(x = c(\u22121.5, na, 3), y = c(TRUE, F, T))",
        "x <- c(- 1.5, NA_real_, 3e0)\ny <- c(1L, 0L, 1L)\n.RNG.name <- 'base::Super-Duper'",
        "“x” <- c(\u20131.5,\u00a0NaN, +3)\ry <- c(a = 1, b = 0, c = 1)",
        'd <- structure(list(x = c(-1.5, NA, 3), y = c(1, 0, 1)), class = "data.frame")',
        "x[] y[]\r\n-1.5 1\r\nNa 0\r\n3 1\r\nEND\r\n",
        "x y\n-1.5 1\nNA 0\n3 1\n",
        "x,y\n-1.5,1\n,0\n3,1\n",
        '"","x","y"\n"1",-1.5,1\n"2",NA,0\n"3",3,1\n',
        "Trial results, 2019\n\nx;y\n-1,5;1\n;\nn/a;0\n\n3;1\n",
        "Results,,\nx,y,\n-1.5,1,\n#N/A,0,\n3,1,\n,,\n",
        "sep=;\nx;y\n-1,5;1\nNA;0\n3;1",
        "# a note\nx\ty\n-1,5\t1\n\t0\n3\t1\n",
        '{"x": [-1.5, null, 3], "y": [true, false, true]}',
        '```json\n// a note\n{"x": [-1.5, NaN, 3],\n"y": [1, 0, 1]}\n```',
        '{"x": [-1.5, "NA", 3], "y": [1, 0, 1]}',
        '[{"x": -1.5, "y": 1}, {"y": 0}, {"x": 3, "y": 1}]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(read, text, encoding):
    assert read(text, encoding=encoding) == {"x": [-1.5, NA, 3], "y": [1, 0, 1]}


def test_comments_need_not_be_utf8(read):
    assert read("# Müller\nlist(N = 3)", encoding="cp1252") == {"N": 3}


def test_types_suit_python_models(tmp_path):
    (tmp_path / "d.json").write_text('{"N": 3, "g": [0, 1], "x": [0.5, 1], "y": [1, null]}')
    data = lj.bugs.read_data(tmp_path / "d.json")
    assert type(data["N"]) is int
    assert (data["g"].dtype, data["x"].dtype) == (np.int64, np.float64)
    assert data["y"].mask.tolist() == [False, True]


def test_a_list_and_tables_share_a_file(read):
    text = "list(ns = 2)\nt[,1] t[,2]\n1 2\n1 NA\nEND\n\nna[]\n2\n1\nEND\n"
    assert read(text) == {"ns": 2, "t": [[1, 2], [1, NA]], "na": [2, 1]}


def test_ragged_rows_are_padded(read):
    assert read('{"a": [[1, 2], [3], 4]}') == {"a": [[1, 2], [3, NA], [4, NA]]}


def test_text_columns_are_kept_as_text(read):
    assert read("site,y\nnorth,1\nsouth east,2\n") == {"site": ["north", "south east"], "y": [1, 2]}


def test_files_merge_cell_by_cell(read):
    assert read("Y[,1]\n1\n2\nEND", "Y[,2]\n3\n4\nEND", "N <- 2", "N <- 2") == {
        "Y": [[1, 3], [2, 4]],
        "N": 2,
    }
    with pytest.raises(lj.ModelError, match=r"y\[2\] is given as 3 here, but as 2 at .*data1"):
        read("y <- c(1, 2)", "y <- c(1, 3)")


@pytest.mark.parametrize(
    ("text", "cause", "line", "column"),
    [
        ("list(x = c(1, 2,\n 3 4))", "'3 4' .is a comma missing", 2, 2),
        ("list(x = c(1,, 2))", "nothing between", 1, 14),
        ("list(x = c(1, 2)\n y = 3)", "syntax error", 2, 2),
        ("list(x = c(1, 2),\n y = 3", "'\\(' on line 1 is still open", 2, 7),
        ("list(Y = structure(.Data = c(1,2,3), .Dim = c(2,2)))", "need 4 values, but there", 1, 10),
        ("d <- list(Y = structure(.Data = c(1,2,3,4), .Dim = c(2,2)))", "by rows and R by", 1, 15),
        ("x <- system('ls')", "never run", 1, 6),
        ("x <- __import__('os')", "never run", 1, 6),
        ("x <- 1:1000000000000", "limit", 1, 6),
        ("x <- rep(1, 1e12)", "limit", 1, 6),
        ("x <- matrix(0, 1e9, 1e9)", "limit", 1, 6),
        ("x <- " + "c(" * 5000, "nested more than 100", 1, 207),
        ('{"x": ' + "[" * 5000, "nested more than 100", 1, 106),
        ("x[] y[]\n1 2\n3\nEND", "1 values, but the header names 2", 3, 1),
        ("x[] y[]\n1 2\n3 4O\nEND", "found '4O'", 3, 3),
        ("x[]\n1\nEND\n2\n", "belong to no", 4, 1),
        ("x[,0]\n1\nEND", "count the others from 1", 1, 1),
        ("x[,999999999999]\n1\nEND", "limit", 1, 1),
        ("x,x\n1,2", "appears twice", 1, 1),
        ("x,y\n1,2\n3,4x\n5,6", "found '4x'", 3, 3),
        ('x,y\n"1,234",2\n', "group thousands", 2, 2),
        ("x;y\n1,5;1.234\n", "group thousands", 2, 1),
        ("y\n1\n\n3\n", "could be a missing value", 3, 1),
        ("x,y\nmg,kg\n1,2\n", "could each be the header", 1, 1),
        ("g,y\na,1\nb,2\nTotal,3\n", "row of totals", 4, 1),
        ("1,2\n3,4\n", "under a row of names", 1, 1),
        ('{"x": [1, 2,]}', "not valid JSON", 1, None),
        ('{"x": 1, "x": 2}', "given twice", 1, 2),
        ("# nothing\n", "no data", 1, 1),
        ("PK\3\4\0\0\0\0\0", "not a text file", 1, 5),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_name_the_place_and_the_cause(read, text, cause, line, column):
    with pytest.raises(lj.ModelError, match=cause) as caught:
        read(text)
    assert f"data1.txt, line {line}, column {column or ''}" in caught.value.where


def test_points_between_semicolons_that_may_group_thousands_are_refused(read):
    with pytest.raises(lj.ModelError, match=r"point in '1\.200'.*line 3"):
        read("x;n\n1;40\n2;1.200\n")
    assert read("x;n\n1;0.125\n2;1.200\n")["n"] == [0.125, 1.2]
    assert read("x,n\n1,40\n2,1.200\n")["n"] == [40, 1.2]


def test_tables_whose_rows_are_in_different_orders_are_refused(read):
    first = "id,x\na,1\nb,2\n"
    with pytest.raises(lj.ModelError, match="same labels in another order"):
        read(first, "id,y\nb,4\na,3\n")
    assert read(first, "id,y\na,3\nb,4\n")["y"] == [3, 4]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n', {"x": [1.5, 2.5], "y": [2, 3]}),
        ("g,y\na,\nb,\nc,3\n", {"g": ["a", "b", "c"], "y": [None, None, 3]}),
    ],
)
def test_tables_as_r_and_pandas_write_them(tmp_path, text, expected):
    (path := tmp_path / "table.txt").write_text(text)
    assert {name: x.tolist() for name, x in lj.bugs.read_data(path).items()} == expected


def test_series_whose_rows_are_in_different_orders_are_refused():
    y = pd.Series([3.0, 0.0])
    with pytest.raises(lj.ModelError, match="indexes of y and x differ"):
        lj.bugs.compile("for (i in 1:2) { y[i] ~ dnorm(x[i], 1) }", {"y": y, "x": y[::-1]})
