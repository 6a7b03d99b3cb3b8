"""From a grid of text to a frame with numbers where the file means numbers, and all else as written."""

import re
import warnings

import polars as pl
import polars.selectors as cs

from steadyrank.core.errors import DataWarning, InputError
from steadyrank.files.grid import Grid, ReadOptions, column_names, positions
from steadyrank.files.long import ROLES, long_columns
from steadyrank.files.numbers import Column, parse_numbers
from steadyrank.files.plain import plain_numbers
from steadyrank.files.spelling import ESCAPED_FORMULA, GAPS, is_blank

_WHOLE_ID = r"^(0|[1-9][0-9]{0,14})(\.0)?$"
_EXPONENT_ID = r"^[0-9]\.[0-9]{15,}e\+[0-9]+$"  # as NumPy's savetxt writes every number
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum)\b")


def typed_frame(grid: Grid, options: ReadOptions) -> tuple[pl.DataFrame, list[str] | None]:
    """The table, and the names of its row, column and value columns if it is long."""
    frame, lines = _without_blanks(grid)
    long = long_columns(frame, options)
    if long and grid.names is None:
        frame, long = frame.rename(dict(zip(long, ROLES, strict=False))), ROLES[: len(long)]
    required = set(long[2:] if long else options.columns)
    as_text = set(frame.columns) - required if long or required else set(options.labels)
    candidates = [name for name, dtype in frame.schema.items() if dtype == pl.String and name not in as_text]
    frame, unread, marks = plain_numbers(frame, candidates, options)
    columns = [Column(frame[name], lines, required=name in required) for name in unread]
    frame = frame.with_columns(parse_numbers(columns, options, marks, grid.usual_mark))
    frame = frame.with_columns(_ids(frame[name], lines) for name in (long or [])[:2])
    _refuse_infinity(frame, lines)
    text = cs.string().as_expr()
    frame = frame.with_columns(text.str.replace(ESCAPED_FORMULA, "$1"), cs.float().fill_nan(None))
    return (frame if long else _without_footer(frame, lines)), long


def _without_blanks(grid: Grid) -> tuple[pl.DataFrame, pl.Series]:
    """Strip cells, name the columns, and drop empty rows and the empty columns that have no name."""
    stripped = cs.string().str.strip_chars()
    unpadded = pl.when(stripped.str.strip_chars(",;") != "").then(stripped).name.keep()
    cells = grid.cells if grid.bare else grid.cells.with_columns(unpadded)
    written = [*(grid.names or []), *[""] * cells.width][: cells.width]
    written = ["" if is_blank(name) else re.sub(ESCAPED_FORMULA, r"\1", name) for name in written]
    nulls = cells.null_count().row(0)
    kept = [place for place, name in enumerate(written) if name or nulls[place] < cells.height]
    cells = cells[:, kept]
    cells.columns = column_names([written[place] for place in kept]) if grid.names else positions(len(kept))
    if min(nulls) == cells.height:
        raise InputError("the file has a header and no data")
    if grid.names is None and len(kept) <= kept[-1] - kept[0]:
        warnings.warn(
            "empty columns inside the table are left out; write NaN to keep one", DataWarning, stacklevel=5
        )
    if min(nulls) == 0:
        return cells, grid.lines
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if grid.names is None and not filled.head(int(filled.sum())).all():
        warnings.warn(
            "empty rows inside the table are left out; write NaN to keep one", DataWarning, stacklevel=5
        )
    return cells.filter(filled), grid.lines.filter(filled)


def _ids(column: pl.Series, lines: pl.Series) -> pl.Series:
    """Whole numbers if all ids are, also as "7.0"; else text, so that "007" stays as written."""
    is_gap = column.is_null()
    if column.dtype == pl.String and not is_gap.any():
        is_whole = column.str.contains(_WHOLE_ID)
        if is_whole.all():
            return column.cast(pl.Float64).cast(pl.Int64)
        if (is_whole | column.is_in(GAPS)).all():
            is_gap = ~is_whole
        elif column.str.contains(_WHOLE_ID + "|" + _EXPONENT_ID).all():
            numbers = column.cast(pl.Float64)
            column = numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers < 1e15)).all() else column
    if is_gap.any():
        raise InputError(f"line {lines[is_gap.arg_true()[0]]}, column {column.name!r}: the id is missing")
    return column


def _refuse_infinity(frame: pl.DataFrame, lines: pl.Series) -> None:
    for found in frame.select(cs.float().is_infinite().any()):
        if found[0]:
            line = lines[frame[found.name].is_infinite().arg_true()[0]]
            raise InputError(f"line {line}, column {found.name!r}: infinity; leave the cell empty for a gap")


def _without_footer(frame: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """Leave out a last row that is a note below a blank line, or says that it is the total and is."""
    first, *others = last = frame.row(-1)
    if isinstance(first, str) and set(others) == {None} and frame.height > 1 and lines[-1] > lines[-2] + 1:
        warnings.warn(f"line {lines[-1]} holds a note, and is left out", DataWarning, stacklevel=5)
        return _without_footer(frame.head(-1), lines.head(-1))
    if not any(isinstance(cell, str) and _TOTAL.match(cell) for cell in last):
        return frame
    numbers = cs.numeric().as_expr()
    agree = frame.select((numbers.sum() - 2 * numbers.last()).abs() <= 0.01 * numbers.last().abs())
    verdicts = [column[0] for column in agree if column[0] is not None]
    if 2 * sum(verdicts) <= len(verdicts):
        return frame
    warnings.warn(f"line {lines[-1]} holds the totals, and is left out", DataWarning, stacklevel=5)
    return frame.head(-1)
