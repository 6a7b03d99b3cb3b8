"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from steadyrank.core.errors import InputError
from steadyrank.files.grid import Grid, ReadOptions
from steadyrank.files.heading import SAMPLE_ROWS, find_heading
from steadyrank.files.source import choose_part
from steadyrank.files.spelling import is_number


def read_workbook(path: Path, sheet: str | None, options: ReadOptions) -> Grid:
    try:
        book = fastexcel.read_excel(path.read_bytes())
        names = book.sheet_names
        tables = names if sheet or len(names) == 1 else [name for name in names if _holds_table(book, name)]
        cells = _cells(book, choose_part(sheet, names, tables, "sheet"))
    except fastexcel.FastExcelError as error:
        raise InputError(f"not a workbook, or a damaged one ({str(error).splitlines()[0]})") from None
    sample = [list(row) for row in cells.head(SAMPLE_ROWS).fill_null("").iter_rows()]
    header, start = find_heading(sample, options)
    cells = cells.slice(start).select(_without_filler(pl.all()))
    return Grid(cells, header, pl.int_range(start + 1, start + 1 + cells.height, eager=True), ".")


def _load(book: Any, sheet: str, dtype: str, rows: int | None = None) -> pl.DataFrame:
    frame = pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype))
    return frame.rename({name: str(place) for place, name in enumerate(frame.columns)})


def _holds_table(book: Any, sheet: str) -> bool:
    rows = _load(book, sheet, "string", SAMPLE_ROWS).fill_null("").rows()
    return sum(sum(map(bool, row)) > 1 and any(map(is_number, row)) for row in rows) > 1


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. The library's text keeps nine decimals, so numbers are read apart."""
    text, numbers = _load(book, sheet, "string"), _load(book, sheet, "float")
    return text.select(
        pl.when(pl.col(number.name).cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(pl.col(number.name))
        .alias(number.name)
        for number in numbers
    )


def _without_filler(column: pl.Expr) -> pl.Expr:
    """A workbook stores a time on a day in 1899, and a date at midnight."""
    column = column.str.replace(r"^1899-12-3[01] (\d\d:\d\d:\d\d)", "$1")
    dates = column.str.contains(r"^\d{4}-\d\d-\d\d 00:00:00$").all()
    return pl.when(dates).then(column.str.head(10)).otherwise(column).name.keep()
