"""The one way that data files are read."""

import gzip
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import scipy.sparse

from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_matrix
from steadyrank.files.cells import typed_frame
from steadyrank.files.codes import point_out_codes
from steadyrank.files.delimited import read_delimited
from steadyrank.files.grid import Grid, ReadOptions
from steadyrank.files.long import MOVIELENS_NAME, ROLES, long_columns
from steadyrank.files.source import Source

PARQUET_SUFFIXES = (".parquet", ".pq")
_NOT_READ = (".json", ".jsonl", ".xml", ".html", ".zip", ".h5", ".h5ad", ".feather", ".pkl", ".rds")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(
    path: str | os.PathLike[str],
    *,
    long: bool | None = None,
    missing: Sequence[str | float] | str | float | None = (),
    labels: Sequence[str] | str | None = (),
    columns: Sequence[str] | None = (),
    part: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Source:
    """Read CSV or a relative (also gzipped), Parquet, a workbook, NumPy, MAT or Matrix Market.

    long: whether the lines are row, column, value. By default only MovieLens and sparse files are.
    missing: numbers or words that mark a gap, beside the usual ones.
    labels: columns to keep as written, and not to model.
    columns: exactly the columns to model; for a long file, its row, column and value.
    part: the sheet or variable, if several hold a table.
    header, decimal, encoding: for a file that does not show them: whether its first line names the
        columns; "." or ","; and a codec other than Unicode's, such as "cp1252".
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if long is None and MOVIELENS_NAME.fullmatch(path.name):
        long = True
    try:
        source = _read(path, ReadOptions.of(long, missing, labels, columns, header, decimal), part, encoding)
    except ValueError as error:
        raise InputError(f"{path.name}: {error}") from None
    point_out_codes(source)
    return source


def _read(path: Path, options: ReadOptions, part: str | None, encoding: str | None) -> Source:
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read; save the table as CSV, Parquet or a workbook")
    if suffix in _WORKBOOKS:
        from steadyrank.files.workbook import read_workbook

        return _from_grid(read_workbook(path, part, options), options)
    if suffix in PARQUET_SUFFIXES:
        return _from_parquet(path, options)
    if suffix in (".npy", ".npz"):
        from steadyrank.files.arrays import read_numpy

        return _from_array(read_numpy(path, part), options, first_index=0)
    if suffix == ".mat":
        from steadyrank.files.arrays import read_mat

        return _from_array(read_mat(path, part), options, first_index=1)
    text = _text(path, encoding)
    if text[:14].lower() == b"%%matrixmarket":
        from steadyrank.files.arrays import read_matrix_market

        return _from_array(read_matrix_market(text), options, first_index=1)
    return _from_grid(read_delimited(text, options), options)


def _text(path: Path, encoding: str | None) -> bytes:
    """The file's content in UTF-8, with lines that end in LF."""
    raw = path.read_bytes()
    try:
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
        text = raw.decode(encoding or json.detect_encoding(raw)).encode()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"the compressed file is cut off or damaged ({error})") from None
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = len(raw[: error.start + 1].splitlines())
        raise InputError(
            f"line {line} is not {error.encoding} text; if this is a CSV file, save it as UTF-8 or name "
            f"its encoding, such as {option('encoding', 'cp1252')} for Excel on Western Windows"
        ) from None
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _from_grid(grid: Grid, options: ReadOptions) -> Source:
    frame, long = typed_frame(grid, options)
    # Codes such as 007 and 120 were kept as text on purpose, and must not pass for misread numbers.
    text = () if long else frame.select(cs.string() - cs.by_name(options.labels))
    codes = [
        column.name for column in text if column.cast(pl.Float64, strict=False).count() > column.count() / 2
    ]
    options = replace(options, labels=[*options.labels, *codes])
    return Source(frame, _arguments(options, long), has_header=grid.names is not None)


def _from_parquet(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        try:
            frame = pl.read_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"not a Parquet file, or a damaged one ({error})") from None
    return Source(frame, _arguments(options, long_columns(frame, options)), has_header=True)


def _from_array(array: Any, options: ReadOptions, first_index: int) -> Source:
    if array.ndim != 2:
        raise InputError(f"the array has {array.ndim} dimensions, and a matrix has 2")
    if options.labels or options.columns:
        raise InputError("an array's columns have no names to choose by")
    if scipy.sparse.issparse(array):
        return Source(as_matrix(array), {"missing": options.codes}, first_index=first_index)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the array must hold real numbers, not {array.dtype}")
    if not options.long:
        return Source(array.astype(array.dtype.newbyteorder("="), copy=False), {"missing": options.codes})
    ids = array[:, :2]
    if array.shape[1] < 2 or (ids != np.floor(ids)).any():
        raise InputError("the first two columns of a long array must be whole numbers")
    frame = pl.from_numpy(array[:, :3], ROLES[: array.shape[1]], orient="row")
    return Source(frame.cast({cs.by_name("row", "col"): pl.Int64}), _arguments(options, frame.columns))


def _arguments(options: ReadOptions, long: list[str] | None) -> dict[str, Any]:
    chosen = {"columns": options.columns} if options.columns and not long else {}
    return {"long": long or options.long, "labels": options.labels, "missing": options.codes} | chosen
