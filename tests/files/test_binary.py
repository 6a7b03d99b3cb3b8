"""Workbooks, Parquet, NumPy, MAT and Matrix Market."""

import datetime as dt

import numpy as np
import openpyxl
import polars as pl
import pytest
import scipy.io
import scipy.sparse

from steadyrank.files import read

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
        ("2024-03-01", "18:00:00", "007", 1e-12, None),
        ("2024-03-02", "19:30:00", "120", 1 / 3, 2.5e-11),
        ("2024-03-03", "20:00:00", "121", None, 4.5),
    ]


def test_a_word_in_a_workbook_is_refused_with_its_place(tmp_path):
    path = workbook(tmp_path / "book.xlsx", data=[[], ["x", "y"], [1, 2], [3, "broken"], [5, 6]])
    with pytest.raises(ValueError, match="line 4, column 'y': 'broken'"):
        read(path)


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
