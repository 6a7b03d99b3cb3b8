"""Workbooks, Parquet, NumPy, MAT and Matrix Market."""

import datetime as dt
import gzip

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter

from steadyrank.core import memory
from steadyrank.files import read, write_table

MATRIX = np.array([[1.5, np.nan, 0], [1e-12, 1 / 3, -7]])
SPARSE = scipy.sparse.coo_array(([0.0, 2, 3], ([0, 1, 1], [2, 0, 0])), shape=(3, 4))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_full_precision_dates_and_ids(tmp_path):
    table = [
        ["Report"],
        [],
        [None, "day", "time", "code", "x", "y"],
        [None, dt.date(2024, 3, 1), dt.time(18, 0), "007", 1e-12, "NA"],
        [None, dt.date(2024, 3, 2), dt.time(19, 30), "120", 1 / 3, 2.5e-11],
        [None, dt.date(2024, 3, 3), dt.time(20, 0), "121", "#N/A", "4.5"],
    ]
    frame = read(workbook(tmp_path / "book.XLSX", notes=[["Read me"], ["Made in", 2024]], data=table)).data
    assert frame.columns == ["day", "time", "code", "x", "y"]
    assert frame.rows() == [
        (dt.date(2024, 3, 1), dt.time(18, 0), "007", 1e-12, None),
        (dt.date(2024, 3, 2), dt.time(19, 30), "120", 1 / 3, 2.5e-11),
        (dt.date(2024, 3, 3), dt.time(20, 0), "121", None, 4.5),
    ]


def test_a_word_in_a_workbook_is_refused_with_its_place(tmp_path):
    path = workbook(tmp_path / "book.xlsx", data=[[], ["x", "y"], [1, 2], [3, "broken"], [5, 6]])
    with pytest.raises(ValueError, match="line 4, column 'y': 'broken'"):
        read(path)


def test_a_workbooks_cells_keep_their_types_whatever_the_decimal_mark(tmp_path):
    rows = [
        ["x", "huge", "mixed", "on", "lasted", "when"],
        [1.025, 1e16, 1.025, True, dt.timedelta(hours=30), dt.datetime(2024, 3, 1, 23)],
        [1.031, 2e16, "2,5", False, dt.timedelta(minutes=5), dt.datetime(2024, 3, 2)],
        [1.047, 3e16, 3, True, dt.timedelta(hours=1), dt.datetime(2024, 3, 2, 1)],
    ]
    source = read(workbook(tmp_path / "book.xlsx", data=rows), decimal=",")
    rows[2][2] = 2.5
    assert source.data.rows() == [tuple(row) for row in rows[1:]]
    assert source.table().cols.values.tolist() == ["x", "huge", "mixed", "on"]
    write_table(source.data, tmp_path / "again.xlsx")
    assert read(tmp_path / "again.xlsx").data.equals(source.data)


def test_an_error_cell_is_a_gap(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "book.xlsx", data=[["x", "y"], [1, 2], [3, 4], [5, 6]]))
    book.active["B3"], book.active["B3"].data_type = "#SPILL!", "e"
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx").data["y"].to_list() == [2, None, 6]


def test_a_formula_without_its_value_is_never_a_gap_or_a_zero(tmp_path):
    rows = [["x", "y", "sum"], [1, 2, "=A2+B2"], [3, 4, "=A3+B3"], [5, 6, "=A4+B4"]]
    workbook(tmp_path / "blank.xlsx", notes=[["=1+1"]], data=rows)
    for name, value in {"zero": 0, "saved": 7}.items():
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row[:2])
                sheet.write(line, 2, row[2], None, value) if line else sheet.write(0, 2, row[2])
    for name in ("blank", "zero"):
        with pytest.raises(ValueError, match=r"line 2, column 'sum'.*formula"):
            read(tmp_path / f"{name}.xlsx")
    assert read(tmp_path / "blank.xlsx", missing="#UNCALCULATED").data["sum"].null_count() == 3
    assert read(tmp_path / "saved.xlsx").data["sum"].to_list() == [7, 7, 7]


def test_text_too_long_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(ValueError, match="column 'note' has text too long"):
        write_table(pl.DataFrame({"note": ["x" * 40_000]}), tmp_path / "book.xlsx")


@pytest.mark.parametrize("keys", [["subject"], ["subject", "visit"]])
def test_a_pandas_index_in_parquet_labels_the_rows(tmp_path, keys):
    frame = pd.DataFrame({"subject": [37, 5, 12], "visit": [1.5, 1.5, 2], "a": [1.0, 2, 4], "b": [3.0, 1, 2]})
    frame[[*keys, "a", "b"]].set_index(keys).to_parquet(tmp_path / "table.parquet")
    table = read(tmp_path / "table.parquet").table()
    assert table.layout.left_out == dict.fromkeys(keys, "the index")
    assert table.rows.values.tolist() == [37, 5, 12]


def test_a_partitioned_table_keeps_its_keys_as_labels(tmp_path):
    frame = pd.DataFrame(
        {"plot": [3, 3, 8], "lot": ["007", "a/b", "007"], "a": [1.0, 2, 4], "b": [3.0, 1, 2]}
    )
    frame.to_parquet(folder := tmp_path / "run=1", partition_cols=["plot", "lot"])
    source = read(folder)
    assert source.data.rows() == list(frame.itertuples(index=False, name=None))
    assert source.table().cols.values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.mtx", b"%%MatrixMarket matrix coordinate real general\n100000000 100000000 1\n1 1 1.5\n"),
        ("m.mtx", b"%%MatrixMarket matrix array real general\n100000 100000\n1.5\n"),
        ("m.csv.gz", gzip.compress(b"1,2,3,4\n" * 1_000_000)),
    ],
    ids=["sparse", "dense", "gzip"],
)
def test_a_small_file_that_would_fill_the_memory_is_refused_with_the_size(
    tmp_path, monkeypatch, name, content
):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(MemoryError, match=r"needs [\d.]+ [GM]B"):
        read(tmp_path / name)


def test_several_tables_need_a_choice(tmp_path):
    path = workbook(tmp_path / "book.xlsx", march=[[1, 2], [3, 4]], april=[[5, 6], [7, 9]])
    with pytest.raises(ValueError, match=r"2 sheets.*'march', 'april'"):
        read(path)
    with pytest.raises(ValueError, match="no sheet 'may'"):
        read(path, part="may")
    assert read(path, part="april").data.rows() == [(5, 6), (7, 9)]
    scipy.io.savemat(tmp_path / "two.mat", {"A": MATRIX, "B": 2 * MATRIX})
    with pytest.raises(ValueError, match=r"2 variables.*'A', 'B'"):
        read(tmp_path / "two.mat")
    np.testing.assert_array_equal(read(tmp_path / "two.mat", part="B").data, 2 * MATRIX)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("m.npy", np.save),
        ("m.npy", lambda path, matrix: np.save(path, matrix.astype(">f8"))),
        ("m.npz", lambda path, matrix: np.savez(path, X=matrix, y=np.ones(2))),
        ("m.mat", lambda path, matrix: scipy.io.savemat(path, {"X": matrix, "y": [1, 2], "about": "text"})),
        ("m.mtx", scipy.io.mmwrite),
        ("m[1].parquet", lambda path, matrix: pl.from_numpy(matrix).write_parquet(path)),
    ],
)
def test_a_dense_matrix_reads_back(tmp_path, name, save):
    save(tmp_path / name, MATRIX)
    source = read(tmp_path / name)
    assert not source.long
    np.testing.assert_array_equal(source.table().matrix, MATRIX)


@pytest.mark.parametrize(
    ("name", "save", "first"), [("m.mtx", scipy.io.mmwrite, 1), ("m.npz", scipy.sparse.save_npz, 0)]
)
def test_a_sparse_matrix_keeps_its_shape_zeros_and_repeats(tmp_path, name, save, first):
    save(tmp_path / name, SPARSE)
    source = read(tmp_path / name)
    assert source.long and source.data.shape == (3, 4)
    assert source.frame().rows() == [(first, first + 2, 0), (first + 1, first, 2), (first + 1, first, 3)]


def test_an_array_can_be_long(tmp_path):
    np.save(tmp_path / "triples.npy", [[10, 20, 1.5], [11, 20, 2.5]])
    assert read(tmp_path / "triples.npy", long=True).frame().rows() == [(10, 20, 1.5), (11, 20, 2.5)]


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, 1]], object))
    with pytest.raises(ValueError, match=r"objects\.npy.*Object arrays"):
        read(tmp_path / "objects.npy")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "parquet", "xlsx", "mtx"])
@pytest.mark.parametrize("damage", ["cut off", "foreign", "empty"])
def test_a_damaged_file_is_refused_by_name(tmp_path, suffix, damage):
    path, matrix = tmp_path / f"data.{suffix}", np.random.default_rng(0).normal(size=(20, 20))
    savers = {
        "npy": np.save,
        "npz": np.savez,
        "mtx": scipy.io.mmwrite,
        "mat": lambda path, matrix: scipy.io.savemat(path, {"X": matrix}),
        "parquet": lambda path, matrix: pl.from_numpy(matrix).write_parquet(path),
        "xlsx": lambda path, matrix: workbook(path, data=matrix.tolist()),
    }
    savers[suffix](path, matrix)
    path.write_bytes(
        {"cut off": path.read_bytes()[:900], "foreign": b"\x89PNG\xff" * 50, "empty": b""}[damage]
    )
    with pytest.raises(ValueError, match=f"data.{suffix}: "):
        read(path)
