import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from steadyrank.tables import numeric_matrix, read_table

KINDS = pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, lambda frame: pa.Table.from_pandas(frame, preserve_index=False)],
    ids=["pandas", "polars", "arrow"],
)


def measurements(**others):
    numbers = np.random.default_rng(0).standard_normal((30, 3))
    return pd.DataFrame(others | dict(zip("abc", numbers.T, strict=True)))


@KINDS
@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("when", pd.date_range("2020", periods=30), "dates or times"),
        ("site", ["x", "y", "z"] * 10, "text"),
        ("code", ["007", "008", "x"] * 10, "text"),
        ("sample_id", [4, 9, 2] * 10, "an id"),
        ("MouseID", np.arange(30)[::-1] * 1.0, "an id"),
        ("year", [2001, 2000, 2002] * 10, "a time"),
        ("time", np.linspace(0, 1, 30), "a time"),
        ("n", np.arange(30), "counts the rows"),
        ("account", 2**60 + np.arange(30) ** 2, "whole numbers too long to be measurements"),
    ],
)
def test_label_columns_are_left_out_with_a_reason(convert, name, values, reason):
    table = read_table(convert(measurements(**{name: values})))
    assert table.layout.left_out == {name: reason}
    assert table.cols.values.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["NO", "T", "time", "acid", "lipid", "uv index", "visits_per_year", "humid"])
def test_measurements_with_misleading_names_are_modelled(name):
    assert not read_table(measurements(**{name: [3, 1, 2] * 10})).layout.left_out


@pytest.mark.parametrize("name", ["lipid_index", "NO"])
def test_distinct_whole_numbers_alone_make_no_id(name):
    assert not read_table(measurements(**{name: np.arange(30) * 37 % 101})).layout.left_out


def test_sparse_and_boxed_columns_are_measurements():
    frame = measurements(flag=[np.True_, pd.NA, np.False_] * 10, boxed=[1.5, pd.NA, 2] * 10)
    frame["thin"] = pd.arrays.SparseArray([0, np.nan, 3] * 10)
    expected = [[1, 1.5, 0], [np.nan] * 3, [0, 2, 3]]
    np.testing.assert_array_equal(read_table(frame).matrix[:3, [0, 1, -1]], expected)


def test_infinity_can_mark_a_gap():
    array = np.array([[1, -np.inf], [2, 3]])
    for data in (array, pd.DataFrame(array)):
        np.testing.assert_array_equal(read_table(data, missing=-np.inf).matrix, [[1, np.nan], [2, 3]])


def test_long_finds_a_rating_beyond_the_third_column():
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [5, 6, 5], "timestamp": [7, 8, 9], "rating": [3, 4, 5]})
    assert read_table(frame, long=True).values.tolist() == [3, 4, 5]


def test_the_choice_of_columns_can_be_told():
    frame = measurements(year=[2001, 2000, 2002] * 10)
    assert read_table(frame, labels="b").cols.values.tolist() == ["a", "c"]
    assert read_table(frame, columns=["year", "a"]).cols.values.tolist() == ["year", "a"]
    with pytest.raises(ValueError, match="labels names 'd', which is not a column"):
        read_table(frame, labels=["d"])


@KINDS
def test_a_number_column_with_a_few_words_is_an_error(convert):
    frame = convert(measurements(lead=["1.5"] * 17 + ["oops"] + ["2"] * 12))
    with pytest.raises(ValueError, match="column 'lead' holds numbers, but 'oops' in row 17"):
        read_table(frame)
    assert read_table(frame, labels=["lead"]).layout.left_out == {"lead": "listed in labels"}


@KINDS
def test_numbers_written_as_text_are_not_silently_dropped(convert):
    with pytest.raises(ValueError, match="column 'lead' holds numbers as text"):
        read_table(convert(measurements(lead=["1.5", "2.25", "3"] * 10)))


@KINDS
def test_every_number_type_is_read(convert):
    frame = measurements(
        flag=pd.array([True, None, False] * 10),
        count=pd.array([1, None, 3] * 10, "Int16"),
        price=[Decimal("1.50"), None, Decimal("2.25")] * 10,
    )
    expected = [[1, 1, 1.5], [np.nan] * 3, [0, 3, 2.25]]
    np.testing.assert_array_equal(read_table(convert(frame)).matrix[:3, :3], expected)


@KINDS
def test_infinity_is_named_by_its_labels(convert):
    frame = measurements()
    frame.loc[4, "b"] = -np.inf
    with pytest.raises(ValueError, match="infinity in row 4, column 'b'"):
        read_table(convert(frame))


def test_complex_columns_are_refused():
    with pytest.raises(TypeError, match="column 'z' must hold real numbers"):
        read_table(measurements(z=np.ones(30) * 1j))


@KINDS
def test_triples_need_long(convert):
    frame = convert(pd.DataFrame({"u": list("abcde") * 6, "i": np.repeat(range(6), 5), "r": np.ones(30)}))
    with pytest.raises(ValueError, match="pass long=True"):
        read_table(frame)
    assert read_table(frame, long=True).matrix.shape == (5, 6)
    assert read_table(frame, long=("i", "u", "r")).matrix.shape == (6, 5)
    assert read_table(frame, long=False).matrix.shape == (30, 2)


@KINDS
def test_a_line_without_an_id_is_named(convert):
    frame = convert(pd.DataFrame({"u": ["a", None], "i": [1, 2], "r": [1.0, 2.0]}))
    with pytest.raises(ValueError, match="column 'u' has no id in row 1"):
        read_table(frame, long=True)


def test_rows_go_by_the_index_or_by_a_column_that_tells_them_apart():
    frame = measurements(site=["x", "y"] * 15, name=[f"s{n}" for n in range(30)])
    assert read_table(frame.set_index("name")).rows.name(3) == "s3"
    assert read_table(frame).rows.name(3) == 3
    assert read_table(frame, index="name").rows.name(3) == "s3"
    assert read_table(pl.from_pandas(frame)).rows.name(3) == "s3"
    assert read_table(pl.from_pandas(frame).lazy().drop("name")).rows.name(3) == 3


@KINDS
def test_the_exact_level_gets_the_measurements_and_a_warning(convert):
    frame = measurements(site=["x", "y"] * 15)
    with pytest.warns(UserWarning, match=r"'site' \(text\)"):
        np.testing.assert_array_equal(numeric_matrix(convert(frame)), frame[["a", "b", "c"]])


def test_arrays_import_no_frame_library():
    code = (
        "import sys; from steadyrank.tables import numeric_matrix; numeric_matrix([[1.0]]);"
        "assert not {'narwhals', 'pandas', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@KINDS
@pytest.mark.parametrize("zone", ["Europe/Rome", "+01:00"])
def test_rows_can_go_by_zoned_times(convert, zone):
    times = pd.date_range("2021-10-30 12:00", periods=30, freq="h", tz=zone)  # Rome repeats an hour
    rows = read_table(convert(measurements(when=times)), index="when").rows
    assert [time.timestamp() for time in rows.values] == [time.timestamp() for time in times]
    assert rows.find(times, "rows").tolist() == rows.find(rows.values, "rows").tolist() == list(range(30))
