"""Tables and arrays, written atomically in the format that their suffix names."""

import io
import os
import re
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.files.spelling import FORMULA

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_SHEET_TIMES = {
    pl.Date: "yyyy-mm-dd",
    pl.Time: "hh:mm:ss",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}
_TEXT = cs.string(include_categorical=True) | cs.enum()
_BYTES_A_CELL = 300
_DATETIME = "%Y-%m-%d %H:%M:%S%.f"


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str], *, header: bool = True) -> None:
    """Write a .csv, .parquet or .xlsx file. Text never becomes a formula.

    In CSV, text that a spreadsheet would run gets a leading apostrophe, which `read` takes off.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet", ".xlsx"):
        raise InputError(f"cannot write {path}: the name must end in .csv, .parquet or .xlsx")
    require_writable(frame, suffix)
    with atomic_path(path) as partial:
        if suffix == ".csv":
            write_csv(frame, partial, header)
            return
        content = io.BytesIO()  # so that a full disk raises OSError, and not each library's own error
        if suffix == ".parquet":
            frame.write_parquet(content)
        else:
            _write_workbook(frame, content, header)
        partial.write_bytes(content.getbuffer())


def write_array(array: NDArray, path: str | os.PathLike[str]) -> None:
    """Write a .npy file, or any format of `write_table` without a header."""
    if Path(path).suffix.lower() != ".npy":
        write_table(pl.from_numpy(array, orient="row"), path, header=False)
        return
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.save(file, array, allow_pickle=False)


def require_writable(table: pl.DataFrame | NDArray, suffix: str) -> None:
    """Refuse a table that a file with this suffix cannot hold."""
    if suffix != ".parquet" and isinstance(table, pl.DataFrame):
        for column in table.select(cs.nested() | cs.binary()):
            raise InputError(
                f"{suffix} cannot hold column {column.name!r} of {column.dtype}; write Parquet instead"
            )
    height, width = table.shape
    if suffix == ".xlsx":
        for column in table.select(_TEXT.cast(pl.String)) if isinstance(table, pl.DataFrame) else ():
            if (column.str.len_chars() > _CELL_CHARACTERS).any():
                raise InputError(
                    f"column {column.name!r} has text too long for a sheet; write CSV or Parquet"
                )
        if height > _SHEET_ROWS or width > _SHEET_COLUMNS:
            raise InputError(f"{height:,} x {width:,} cells do not fit on a sheet; write CSV or Parquet")
        require_memory(_BYTES_A_CELL * height * width, "a workbook of this size", "write CSV or Parquet")


def write_csv(frame: pl.DataFrame, target: Path | IO[bytes], header: bool = True) -> None:
    frame = frame.with_columns(_TEXT.cast(pl.String), cs.duration().dt.to_string("iso"))
    frame = frame.with_columns(cs.string().str.replace(FORMULA, "'$1"))
    frame.columns = [re.sub(FORMULA, r"'\1", name) for name in frame.columns]
    zoned = frame.select(cs.datetime(time_zone="*")).width
    # Without labels, a row or a column of empty cells would read back as padding.
    frame.write_csv(
        target,
        include_header=header,
        null_value="" if header else "NaN",
        time_format="%H:%M:%S%.f",
        datetime_format=None if zoned else _DATETIME,
    )


def _write_workbook(frame: pl.DataFrame, file: IO[bytes], header: bool) -> None:
    import xlsxwriter

    # A workbook's numbers are doubles, and its times have no zone.
    long_ids = [column.name for column in frame.select(cs.integer()) if (column.abs() >= 10**15).any()]
    frame = frame.cast({cs.by_name(long_ids) | cs.datetime(time_zone="*"): pl.String}).fill_nan(None)
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)  # never a formula or a link
        styles: dict = {dtype: book.add_format({"num_format": code}) for dtype, code in _SHEET_TIMES.items()}
        column_styles = [styles.get(dtype.base_type()) for dtype in frame.dtypes]
        for place, style in enumerate(column_styles):
            if style:
                sheet.set_column(place, place, 19)
        if header:
            sheet.write_row(0, 0, frame.columns)
        for line, row in enumerate(frame.iter_rows(), header):
            for place, cell in enumerate(row):
                if cell is not None:
                    sheet.write(line, place, cell, column_styles[place])
