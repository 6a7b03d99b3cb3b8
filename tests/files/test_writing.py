import csv
import datetime as dt
import errno
import os
import signal
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

from steadyrank.core.atomic import atomic_path
from steadyrank.files import read, write_array, write_table

LABELS = [
    "=1+1",
    "{=1+1}",
    "@SUM(A1)",
    "+cmd|x!y",
    "-2+3",
    "+A1",
    "<script>",
    "http://a.example",
    "-80",
    "007",
]
FRAME = pl.DataFrame({"=name": LABELS, "x": [0.5, None, *np.arange(8.0)], "n": range(10)})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_table_reads_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"table.{suffix}")
    assert read(tmp_path / f"table.{suffix}").data.equals(FRAME)


@pytest.mark.parametrize("suffix", ["csv", "npy", "parquet"])
def test_an_array_reads_back_with_its_empty_rows_and_columns(tmp_path, suffix):
    array = np.array([[1 / 3, np.nan, 2], [np.nan] * 3, [4, np.nan, 1e-30]])
    write_array(array, tmp_path / f"array.{suffix}")
    np.testing.assert_array_equal(read(tmp_path / f"array.{suffix}").frame().to_numpy(), array)


def test_text_stays_text_in_a_workbook(tmp_path):
    frame = FRAME.with_columns(id=2**53 + 1, day=dt.date(2024, 3, 1))
    write_table(frame, tmp_path / "table.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]]
    assert cells == [(label, "s", None) for label in ["=name", *LABELS]]
    assert (sheet["D2"].value, sheet["E2"].value) == (str(2**53 + 1), dt.datetime(2024, 3, 1))


def test_only_formulas_are_disarmed_in_csv(tmp_path):
    write_table(FRAME, tmp_path / "table.csv")
    written = [row[0] for row in csv.reader((tmp_path / "table.csv").read_text().splitlines())]
    assert written == ["'=name", "'=1+1", "{=1+1}", "'@SUM(A1)", "'+cmd|x!y", "'-2+3", "'+A1", *LABELS[6:]]


def test_a_table_too_long_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(ValueError, match="do not fit on a sheet"):
        write_table(pl.DataFrame({"x": np.zeros(1_048_576)}), tmp_path / "table.xlsx")
    assert not list(tmp_path.iterdir())


def test_nested_columns_need_parquet(tmp_path):
    with pytest.raises(ValueError, match=r"'tags'.*Parquet"):
        write_table(pl.DataFrame({"tags": [[1, 2]]}), tmp_path / "table.csv")


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "result.csv.gz"
    path.write_text("earlier")
    with pytest.raises(OSError, match="No space"), atomic_path(path) as partial:
        assert partial.suffixes == [".csv", ".gz"]
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_write_that_runs_out_of_room_raises_oserror(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    path.write_text("earlier")
    script = f"""
import resource, numpy, polars
from steadyrank.files import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    write_table(polars.DataFrame({{"x": numpy.random.default_rng(0).random(1000)}}), {str(path)!r})
except OSError:
    print("refused")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"refused\n"
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_in_the_middle_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("earlier")
    script = f"""
import os, signal
from steadyrank.core.atomic import atomic_path
with atomic_path({str(path)!r}) as partial:
    partial.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert path.read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_permissions_are_the_usual_ones_or_those_of_the_replaced_file(tmp_path):
    usual, new, private = (tmp_path / name for name in ("usual", "new.csv", "private.csv"))
    usual.touch()
    private.touch(0o600)
    write_table(FRAME, new)
    write_table(FRAME, private)
    assert new.stat().st_mode == usual.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600
