"""The one way that data files are read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
import scipy.sparse

from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_matrix
from steadyrank.files.cells import typed_frame
from steadyrank.files.codes import point_out_codes
from steadyrank.files.delimited import read_delimited
from steadyrank.files.extent import find_table
from steadyrank.files.grid import Grid
from steadyrank.files.options import ReadOptions
from steadyrank.files.parquet import PARQUET_SUFFIXES, read_parquet
from steadyrank.files.source import Source
from steadyrank.files.text import read_text
from steadyrank.files.triples import MOVIELENS_NAME, ROLES, long_columns
from steadyrank.files.turning import transposed
from steadyrank.tables.read import require_room_for_factors
from steadyrank.tables.table import as_list

_NOT_READ = (".json", ".jsonl", ".xml", ".html", ".zip", ".h5", ".h5ad", ".feather", ".pkl", ".rds")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(
    path: str | os.PathLike[str],
    *,
    long: bool | None = None,
    missing: Sequence[str | float] | str | float | None = (),
    nondetect: Sequence[str | float] | str | float | None = (),
    transpose: bool = False,
    labels: Sequence[str] | str | None = (),
    columns: Sequence[str] | None = (),
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    lines: str | None = None,
    expected: Sequence[str] = (),
) -> Source:
    """Read CSV or a relative, a Parquet file or folder, a workbook, NumPy, MAT or Matrix Market.

    long: whether the lines are row, column, value. By default only MovieLens and sparse files are.
    missing: numbers or words that mark a gap, beside the usual ones.
    nondetect: numbers or words that mean "under the limit", beside <0.05, <LOD, ND and BDL.
    transpose: the samples are columns; the first column of labels names what was measured.
    labels: columns to keep as written, and not to model.
    columns: exactly the columns to model; for a long file, its row, column and value.
    part: the sheet or variable, if several hold a table.
    header, decimal, encoding: for a file that does not show them: whether its first line names the
        columns; "." or ","; and a codec other than Unicode or Windows-1252, such as "cp1251".
    lines: the first and last line of the table, as "12-80" or "12-", if the file holds several.
    expected: the names that the columns had when a model was fitted, to find them by in any order.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if not (ends := re.fullmatch(r"(\d*)-(\d*)", str(lines or "-"))):
        raise InputError(f"{option('lines')} takes a first and a last line, as 12-80 or 12-, not {lines!r}")
    if long is None and MOVIELENS_NAME.fullmatch(path.name):
        long = True
    chosen = max(int(ends[1] or 1), 1), float(ends[2] or "inf")
    words = [str(code).strip() for code in as_list(missing)]
    options = ReadOptions(
        long,
        words,
        as_list(labels),
        as_list(columns),
        [] if transpose else list(expected),
        header,
        decimal,
        chosen,
        [str(code).strip() for code in as_list(nondetect)],
    )
    try:
        source = _read(path, options, part, encoding)
        if options.nondetect:
            source.arguments["nondetect"] = options.nondetect_codes
        source = transposed(source) if transpose else source
    except InputError as error:
        raise InputError(f"{path.name or path}: {error}") from None
    point_out_codes(source)
    return source


def _read(path: Path, options: ReadOptions, part: str | None, encoding: str | None) -> Source:
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read; save the table as CSV, Parquet or a workbook")
    if suffix in _WORKBOOKS:
        from steadyrank.files.workbook import read_workbook

        return _from_grid(read_workbook(path, part), options, [])
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        frame, keys = read_parquet(path)
        long = long_columns(frame.to_dict(), options)
        return Source(frame, _arguments(options, long, {} if long else keys), has_header=True)
    if suffix in (".npy", ".npz"):
        from steadyrank.files.arrays import read_numpy

        return _from_array(read_numpy(path, part), options, first_index=0)
    if suffix == ".mat":
        from steadyrank.files.arrays import read_mat

        return _from_array(read_mat(path, part), options, first_index=1)
    text, notes = read_text(path, encoding)
    if text[:14].lower() == b"%%matrixmarket":
        from steadyrank.files.arrays import read_matrix_market

        return _from_array(read_matrix_market(text), options, first_index=1)
    return _from_grid(read_delimited(text, options.lines[0]), options, notes)


def _from_grid(grid: Grid, options: ReadOptions, notes: list[str]) -> Source:
    extent = find_table(grid, options)
    frame, long = typed_frame(grid, extent, options)
    return Source(
        frame, _arguments(options, long, {}), extent.names is not None, notes=notes + extent.skipped
    )


def _from_array(array: Any, options: ReadOptions, first_index: int) -> Source:
    if array.ndim != 2:
        raise InputError(f"the array has {array.ndim} dimensions, and a matrix has 2")
    if options.labels or options.columns:
        raise InputError("an array's columns have no names to choose by")
    if scipy.sparse.issparse(array):
        require_room_for_factors(array.shape)
        return Source(as_matrix(array), {"missing": options.codes}, first_index=first_index)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the array must hold real numbers, not {array.dtype}")
    if not options.long:
        return Source(array.astype(array.dtype.newbyteorder("="), copy=False), {"missing": options.codes})
    ids = array[:, :2]
    if array.shape[1] < 2 or (ids % 1 != 0).any():
        raise InputError("the first two columns of a long array must be whole numbers")
    frame = pl.from_numpy(array[:, :3], ROLES[: array.shape[1]], orient="row")
    return Source(frame.cast({cs.by_name("row", "col"): pl.Int64}), _arguments(options, frame.columns, {}))


def _arguments(options: ReadOptions, long: list[str] | None, keys: dict[str, str]) -> dict[str, Any]:
    """`keys` are the columns that the file itself marks as labels, each with the reason."""
    chosen = {"columns": options.columns} if options.columns and not long else {}
    labels = {name: keys[name] for name in keys if name not in options.columns} | dict.fromkeys(
        options.labels
    )
    return {"long": long or options.long, "labels": labels, "missing": options.codes} | chosen
