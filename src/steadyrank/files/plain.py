"""Columns whose numbers are written in the plainest way, which are most, converted many at a time."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.files.grid import ReadOptions
from steadyrank.files.spelling import PLAIN_DECIMAL

_CELLS_AT_ONCE = 1 << 20


def plain_numbers(
    frame: pl.DataFrame, names: list[str], options: ReadOptions
) -> tuple[pl.DataFrame, list[str], set[str]]:
    """Convert those of the named columns that hold only gaps and plain numbers.

    Returns the frame, the names of the other columns, and the decimal marks that were met.
    """
    marks = {"."} if pl.Float64 in frame.dtypes else set()
    for mark in (None, *(options.decimal or ".,")):
        if not names:
            break
        # One long column, as a test for each of 20,000 short ones is slow.
        group = max(_CELLS_AT_ONCE // frame.height, 1)
        done = [
            column
            for start in range(0, len(names), group)
            for column in _converted(
                [frame[name] for name in names[start : start + group]], mark, options.gaps
            )
        ]
        frame, converted = frame.with_columns(done), {column.name for column in done}
        names = [name for name in names if name not in converted]
        marks |= {mark} if mark and done else set()
    return frame, names, marks


def _converted(columns: list[pl.Series], mark: str | None, gaps: list[str]) -> list[pl.Series]:
    """Those of the columns that hold whole numbers, or decimals with this `mark`."""
    text, height = pl.concat(columns, rechunk=True), len(columns[0])

    def by_column(test: pl.Series) -> NDArray:
        return test.fill_null(False).to_numpy().reshape(-1, height)

    if mark == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    numbers = text.cast(pl.Float64 if mark else pl.Int64, strict=False)
    is_read = numbers.is_not_null() if mark else text.str.contains(r"^-?(0|[1-9][0-9]{0,14})$")
    passed = by_column(is_read | text.is_null() | text.is_in(gaps)).all(axis=1)
    if mark and passed.any():
        passed &= by_column(text.str.contains(PLAIN_DECIMAL)).any(axis=1)
    return [numbers.slice(k * height, height).alias(columns[k].name) for k in np.flatnonzero(passed).tolist()]
