"""Triples in a Parquet file or folder, read a piece at a time into 32-bit positions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations, infinite_cell
from steadyrank.files.codes import point_out_codes
from steadyrank.files.grid import ReadOptions
from steadyrank.files.long import long_columns
from steadyrank.files.reader import PARQUET_SUFFIXES
from steadyrank.files.source import Source
from steadyrank.tables import Labels, Table
from steadyrank.tables.table import Layout, blank_codes

PIECE_LINES = 1 << 21
_HEAD_LINES = 100_000
Ids = tuple[pl.Series, pl.Series]
"""The distinct ids of the rows and of the columns, sorted."""


class LineRange(NamedTuple):
    file: Path
    start: int
    lines: int


@dataclass(frozen=True)
class TripleColumns:
    """The names of the row, column and value columns, and the numbers that mark a gap."""

    names: list[str]
    dtype: type
    missing: list[float]

    def ids(self, piece: LineRange) -> Ids:
        rows, cols = _read(piece, self.names[:2])
        for column in (rows, cols):
            if (gaps := (column.fill_nan(None) if column.dtype.is_float() else column).is_null()).any():
                line = piece.start + gaps.arg_true()[0]
                raise InputError(f"{piece.file.name}: column {column.name!r} has no id in row {line}")
        return rows.unique().sort(), cols.unique().sort()

    def coded(self, piece: LineRange, ids: Ids) -> list[NDArray]:
        """The positions of the piece's ids among `ids`, and its values."""
        *sides, column = _read(piece, self.names)
        if not column.dtype.is_numeric() and column.dtype != pl.Boolean:
            raise InputError(
                f"{piece.file.name}: column {column.name!r} must hold numbers, not {column.dtype}"
            )
        values = np.array(column.cast(pl.Float32 if column.dtype == pl.Float32 else pl.Float64).to_numpy())
        blank_codes(values, self.missing)
        if (infinite := np.isinf(values)).any():
            raise infinite_cell(*(repr(side[int(infinite.argmax())]) for side in sides))
        positions = [
            side.replace_strict(known, pl.int_range(len(known), dtype=pl.Int32, eager=True)).to_numpy()
            for side, known in zip(sides, ids, strict=True)
        ]
        return [*positions, values.astype(self.dtype, copy=False)]


@dataclass(frozen=True)
class Triples:
    pieces: list[LineRange]
    columns: TripleColumns
    head: Source
    """The first lines alone."""

    def read(self) -> Table:
        """All the triples, in 12 bytes each if the values are float32, else 16."""
        count, dtype = sum(piece.lines for piece in self.pieces), np.dtype(self.columns.dtype)
        require_memory(count * (8 + dtype.itemsize), f"reading {count:,} triples", "use a cluster")
        ids = self.columns.ids(self.pieces[0])
        for piece in self.pieces[1:]:
            ids = merged([ids, self.columns.ids(piece)])
        rows, cols, values = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, dtype)
        end = 0
        for piece in self.pieces:
            place, end = slice(end, end + piece.lines), end + piece.lines
            rows[place], cols[place], values[place] = self.columns.coded(piece, ids)
        return self.labelled(Observations(rows, cols, values), ids)

    def labelled(self, matrix: Any, ids: Ids) -> Table:
        rows, cols = (Labels.of(side) for side in ids)
        return Table(matrix, rows, cols, Layout(long=self.columns.names))


def open_triples(
    path: str | os.PathLike[str], long: bool | None = None, missing: Any = (), columns: Any = (), **_: Any
) -> Triples | None:
    """Open a file or folder, with the options of `read`. None unless it holds Parquet triples."""
    files = _files(Path(path).absolute())
    if not files:
        return None
    options = ReadOptions.of(long, missing, columns=columns)
    try:
        lengths = {file: _scan(file).select(pl.len()).collect().item() for file in files}
        head = _scan(max(files, key=lengths.__getitem__)).head(_HEAD_LINES).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{Path(path).name}: not Parquet, or damaged ({error})") from None
    names = long_columns(head, options)
    if not names or len(set(names)) != 3 or head.is_empty():
        return None
    single = all(_scan(file).collect_schema().get(names[2]) == pl.Float32 for file in files)
    pieces = [
        LineRange(file, start, min(PIECE_LINES, length - start))
        for file, length in lengths.items()
        for start in range(0, length, PIECE_LINES)
    ]
    source = Source(head, {"long": names, "missing": options.codes}, has_header=True)
    point_out_codes(source)
    return Triples(pieces, TripleColumns(names, np.float32 if single else np.float64, options.codes), source)


def merged(parts: Iterable[Ids]) -> Ids:
    rows, cols = (_union(side) for side in zip(*parts, strict=True))
    return rows, cols


def _union(parts: Sequence[pl.Series]) -> pl.Series:
    if len({part.dtype for part in parts}) > 1:
        raise InputError(f"column {parts[0].name!r} has different types in different files")
    return pl.concat(parts).unique().sort()


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in PARQUET_SUFFIXES and path.exists() else []
    found = (file for file in path.rglob("*") if file.suffix.lower() in PARQUET_SUFFIXES and file.is_file())
    # Writers mark their bookkeeping and their unfinished parts with a leading dot or underscore.
    return sorted(file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts))


def _scan(file: Path) -> pl.LazyFrame:
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def _read(piece: LineRange, names: list[str]) -> list[pl.Series]:
    try:
        frame = _scan(piece.file).select(names).slice(piece.start, piece.lines).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{piece.file.name}: {str(error).splitlines()[0]}") from None
    return [_plain(column) for column in frame]


def _plain(column: pl.Series) -> pl.Series:
    """In a type that does not vary with the file's own categories or integer width."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return column.cast(pl.String)
    return column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column
