"""From a grid to a frame with numbers where the file means numbers, and all else as written."""

import re
import warnings

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.extent import Extent
from steadyrank.files.grid import Grid, distinct_names, positions
from steadyrank.files.numbers import ByName, NumberReader
from steadyrank.files.options import ReadOptions
from steadyrank.files.spelling import ESCAPED_FORMULA, GAPS, UNCALCULATED
from steadyrank.files.triples import ROLES, long_columns

_WHOLE_ID = (
    r"^((0|[1-9][0-9]{0,14})(\.0)?|[0-9]\.[0-9]{15,}e\+(0[0-9]|1[0-4]))$"  # or as NumPy's savetxt has it
)
_LEAST = np.array([0, 0, *10 ** np.arange(1, 15)])  # by their digits, of numbers with no padding or sign


def typed_frame(grid: Grid, extent: Extent, options: ReadOptions) -> tuple[pl.DataFrame, list[str] | None]:
    """The table, and the names of its row, column and value columns if it is long."""
    columns, places = _named_columns(grid, extent)
    lines, long = grid.lines[extent.rows], long_columns(columns, options)
    if long and extent.names is None:
        roles = dict(zip(long, ROLES, strict=False))
        columns, long = {roles.get(name, name): cells for name, cells in columns.items()}, ROLES[: len(long)]
    required = set(long[2:] if long else options.columns)
    as_text = columns.keys() - required if long or required else set(options.labels)
    reader = NumberReader(lines, options, grid.separator, required)
    if grid.stored is not None:
        columns |= _typed_columns(columns, grid.stored[extent.rows].T[places], as_text, reader)
    text = {
        name: cells for name, cells in columns.items() if cells.dtype == pl.String and name not in as_text
    }
    columns |= reader.read(text) | {name: _ids(name, columns[name], lines) for name in (long or [])[:2]}
    frame = pl.DataFrame(columns)
    for name in [found.name for found in frame.select(cs.float().is_infinite().any()) if found[0]]:
        if (where := columns[name].is_infinite() & ~columns[name].is_in(options.codes)).any():
            remedy = f"{option('missing', str(columns[name].filter(where)[0]))} if it marks a gap"
            reader.fault(name, columns[name], where, "is infinity", remedy)
    reader.raise_faults()
    escaped = [found.name for found in frame.select(cs.string().str.starts_with("'").any()) if found[0]]
    return frame.with_columns(
        cs.by_name(escaped).str.replace(ESCAPED_FORMULA, "$1"), cs.float().fill_nan(None)
    ), long


def _named_columns(grid: Grid, extent: Extent) -> tuple[ByName, list[int]]:
    """The columns that have a name or a value, and their places. A repeated name gets a number."""
    rows, written = extent.rows, extent.names or [""] * grid.cells.width
    is_unbroken = rows[-1] - rows[0] < len(rows)
    cells = grid.cells.slice(int(rows[0]), len(rows)) if is_unbroken else grid.cells[rows]
    places = [
        place for place, nulls in enumerate(cells.null_count().row(0)) if written[place] or nulls < len(rows)
    ]
    for what, are_dropped in (("columns", len(places) <= places[-1] - places[0]), ("rows", not is_unbroken)):
        if are_dropped and extent.names is None:
            message = f"empty {what} inside the table are left out; write NaN to keep one"
            warnings.warn(message, DataWarning, stacklevel=2)
    names = (
        [re.sub(ESCAPED_FORMULA, r"\1", written[place]) for place in places]
        if extent.names
        else positions(len(places))
    )
    columns = {
        name: cells.to_series(place) for name, place in zip(distinct_names(names), places, strict=True)
    }
    return columns, places


def _typed_columns(columns: ByName, stored: NDArray, as_text: set[str], reader: NumberReader) -> ByName:
    """A sheet's columns of one type other than text. The reader gets the numbers of the mixed ones."""
    typed, gaps = {}, reader.options.gaps
    for (name, text), cells in zip(columns.items(), stored, strict=True):
        is_gap = text.is_in(gaps).fill_null(True)
        values = [None if gap else cell for cell, gap in zip(cells, is_gap.to_list(), strict=True)]
        types = {float if kind is int else kind for kind in set(map(type, values))} - {type(None)}
        if UNCALCULATED in values:
            problem = "is a formula without its value, which opening and saving the workbook would store"
            reader.fault(
                name, text, text == UNCALCULATED, problem, f"{option('missing', UNCALCULATED)} for a gap"
            )
            as_text.add(name)
        elif float in types:
            numbers = pl.Series(
                [cell if type(cell) in (int, float) else None for cell in values], dtype=pl.Float64
            )
            if len(types) == 1:
                typed[name] = (
                    numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 1e15)).all() else numbers
                )
            elif name not in as_text:
                reader.stored[name] = numbers
        elif {kind.__name__ for kind in types} == {"date", "datetime"}:  # midnight comes as a date
            typed[name] = pl.Series(values, dtype=pl.Datetime, strict=False)
        elif len(types) == 1 and str not in types:
            typed[name] = pl.Series(values)
    return typed


def _one_spelling(ids: pl.Series) -> pl.Series:
    """Ids that look the same are the same, however their accents and spaces are stored."""
    distinct = ids.unique().sort()
    looks = distinct.str.normalize("NFC").str.replace_all(r"\s", " ")
    if looks.n_unique() == len(looks):
        return ids
    twice = looks.is_duplicated()
    return ids.replace(distinct.filter(twice), looks.filter(twice))


def _ids(name: str, column: pl.Series, lines: NDArray) -> pl.Series:
    """Whole numbers if all ids are, also as "7.0"; else text, so that "007" stays as written."""
    is_gap = column.is_null()
    if column.dtype == pl.String and not is_gap.any():
        numbers, digits = column.cast(pl.Int64, strict=False), column.str.len_bytes().to_numpy()
        if not numbers.null_count() and digits.max() < 16 and (numbers.to_numpy() >= _LEAST[digits]).all():
            return numbers
        is_whole = column.str.contains(_WHOLE_ID)
        if is_whole.all() and (numbers := column.cast(pl.Float64)).equals(numbers.floor()):
            return numbers.cast(pl.Int64)
        if (is_whole | column.is_in(GAPS)).all():
            is_gap = ~is_whole
        column = _one_spelling(column)
    if is_gap.any():
        raise InputError(f"line {lines[is_gap.arg_true()[0]]}, column {name!r}: the id is missing")
    return column
