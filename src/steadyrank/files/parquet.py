"""A Parquet file or folder: whole, or as triples that are read a piece at a time into 32-bit positions."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.exceptions import PolarsError

from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations, infinite_cell
from steadyrank.files.codes import point_out_codes
from steadyrank.files.damage import damage_named
from steadyrank.files.options import ReadOptions
from steadyrank.files.source import Source
from steadyrank.files.triples import long_columns
from steadyrank.tables import Labels, Table
from steadyrank.tables.table import Layout, as_list, blank_codes

PARQUET_SUFFIXES = (".parquet", ".pq")
PIECE_LINES = 1 << 21
_PARTITION = re.compile(r"([^/=]+)=([^/]*)")
_HEAD_LINES, _HEAD_FILES = 100_000, 20
Ids = tuple[pl.Series, pl.Series]
"""The distinct ids of the rows and of the columns, sorted."""


class LineRange(NamedTuple):
    file: Path
    partition: dict[str, pl.Series]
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


def read_parquet(path: Path) -> tuple[pl.DataFrame, dict[str, str]]:
    """The whole table, and its columns that are keys and no measurements, each with the reason."""
    if not (files := _files(path)):
        path.stat()
        raise InputError("this directory holds no Parquet file")
    with damage_named("not Parquet, or damaged", PolarsError):
        scans = [_scan(file, partition) for file, partition in files.items()]
        lines = sum(scan.select(pl.len()).collect().item() for scan in scans)
        require_memory(8 * lines * len(scans[0].collect_schema()), f"reading {lines:,} lines", "read a part")
        frame = pl.concat(scans, how="vertical_relaxed").collect()
    file, partition = next(iter(files.items()))
    index, _ = _as_pandas_had_it(file)
    return frame, dict.fromkeys(partition, "names the partitions") | dict.fromkeys(index, "the index")


def open_triples(
    path: str | os.PathLike[str],
    long: bool | None = None,
    missing: Any = (),
    labels: Any = (),
    columns: Any = (),
    nondetect: Any = (),
    transpose: bool = False,
    **_: Any,
) -> Triples | None:
    """Open a file or folder, with the options of `read`. None unless it holds Parquet triples."""
    files = _files(Path(path).absolute())
    if not files or nondetect or transpose:
        return None
    options = ReadOptions(long, [str(code) for code in as_list(missing)], as_list(labels), as_list(columns))
    with damage_named(f"{Path(path).name}: not Parquet, or damaged", PolarsError):
        scans = {file: _scan(file, partition) for file, partition in files.items()}
        lengths = {file: scan.select(pl.len()).collect().item() for file, scan in scans.items()}
        # A partition's column varies only from file to file.
        sampled = sorted(files, key=lengths.__getitem__, reverse=True)[
            : _HEAD_FILES if any(files.values()) else 1
        ]
        head = pl.concat(
            [scans[file].head(_HEAD_LINES // len(sampled)) for file in sampled], how="vertical_relaxed"
        ).collect()
    names = long_columns(head.to_dict(), options)
    if not names or len(set(names)) != 3 or head.is_empty():
        return None
    single = all(scan.collect_schema().get(names[2]) == pl.Float32 for scan in scans.values())
    pieces = [
        LineRange(file, files[file], start, min(PIECE_LINES, length - start))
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


def _files(path: Path) -> dict[Path, dict[str, pl.Series]]:
    """Each file, with the values that folders named key=value give all its lines."""
    if not path.is_dir():
        return {path: {}} if path.suffix.lower() in PARQUET_SUFFIXES and path.exists() else {}
    found = (
        file for file in sorted(path.rglob("*")) if file.suffix.lower() in PARQUET_SUFFIXES and file.is_file()
    )
    # Writers mark their bookkeeping and their unfinished parts with a leading dot or underscore.
    files = [file for file in found if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    folders = [file.parent.relative_to(path).as_posix() for file in files]
    pairs = [{unquote(key): unquote(value) for key, value in _PARTITION.findall(name)} for name in folders]
    # Polars would take 007 for 7, and also read the folders above `path`.
    keys = [
        key.cast(pl.Int64) if key.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all() else key
        for key in pl.DataFrame(pairs).select(pl.all().replace("__HIVE_DEFAULT_PARTITION__", None))
    ]
    return {file: {key.name: key[place : place + 1] for key in keys} for place, file in enumerate(files)}


def _as_pandas_had_it(file: Path) -> tuple[list[str], list[str]]:
    """The columns of the index, which a mere range does not get, and all columns in their order."""
    with file.open("rb") as content:
        described = json.loads(pl.read_parquet_metadata(content).get("pandas", "{}"))
    index = [name for name in described.get("index_columns", []) if isinstance(name, str)]
    return index, index + [column.get("field_name") for column in described.get("columns", [])]


def _scan(file: Path, partition: dict[str, pl.Series]) -> pl.LazyFrame:
    """In the order that pandas had, else with the partition's keys first."""
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    scan = scan.with_columns(pl.lit(key[0], key.dtype).alias(name) for name, key in partition.items())
    places = {name: place for place, name in enumerate(scan.collect_schema())}
    order = dict.fromkeys([*_as_pandas_had_it(file)[1], *partition, *places])
    return scan.select(pl.nth([places[name] for name in order if name in places]))


def _read(piece: LineRange, names: list[str]) -> list[pl.Series]:
    with damage_named(f"{piece.file.name}: cannot be read as the others", PolarsError):
        frame = _scan(piece.file, piece.partition).select(names).slice(piece.start, piece.lines).collect()
    return [_plain(column) for column in frame]


def _plain(column: pl.Series) -> pl.Series:
    """In a type that does not vary with the file's own categories or integer width."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return column.cast(pl.String)
    return column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column
