"""The cells of a text file or a sheet, before it is known where the table is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.files.spelling import SIGNED_NUMBER, TRUTHS, as_floats
from steadyrank.tables.censored import NOT_DETECTED

ROWS_GLANCED, _COLUMNS_GLANCED = 200, 100


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # stripped text, with null for a blank
    lines: NDArray  # where each row starts in the file
    lengths: NDArray  # how many cells each row has, blank ones too
    separator: str | None = None  # " " for aligned columns
    stored: NDArray | None = None  # a sheet's cells as objects of their own type

    @cached_property
    def filled(self) -> NDArray:
        return self.cells.select(pl.all().is_not_null()).to_numpy()


class Glance:
    """The first columns of some rows. A cell that is no number and no word is blank, or marks a gap."""

    def __init__(self, grid: Grid, rows: NDArray, gaps: list[str]) -> None:
        part = grid.cells[:, :_COLUMNS_GLANCED][rows]
        text = pl.concat(part.get_columns())
        values = as_floats(text, ".").fill_null(as_floats(text, ",")).fill_nan(None).clip(-1e300, 1e300)
        is_number = values.is_not_null() | text.is_in(list(TRUTHS)).fill_null(False)
        is_number |= (text.str.contains(NOT_DETECTED) | text.str.contains(SIGNED_NUMBER)).fill_null(False)
        is_word = ~is_number & ~text.is_in(gaps).fill_null(True)
        self.text, self.values, self.is_number, self.is_word = (
            each.to_numpy().reshape(part.width, len(rows)).T
            for each in (text.fill_null(""), values, is_number, is_word)
        )
        self.lines, self.lengths = grid.lines[rows], grid.lengths[rows]
        self.counts, self.spans = grid.filled[rows].sum(axis=1), span(grid.filled[rows])

    def kinds(self, columns: NDArray) -> tuple[NDArray, NDArray]:
        """How many numbers and how many words each row has in these columns."""
        return self.is_number[:, columns].sum(axis=1), self.is_word[:, columns].sum(axis=1)


class Body(Glance):
    """Rows from far enough down to be data. They show what a row of the table looks like."""

    def __init__(self, grid: Grid, rows: NDArray, gaps: list[str]) -> None:
        lower = rows[len(rows) // 2 :]
        super().__init__(grid, lower[:: len(lower) // ROWS_GLANCED + 1], gaps)
        numbers, used = self.is_number.sum(axis=0), np.flatnonzero((self.text != "").any(axis=0))
        self.numeric = np.flatnonzero((numbers > 0) & (numbers >= self.is_word.sum(axis=0)))
        self.first, self.used = int(min(used, default=0)), len(used)  # of the columns that hold anything
        self.length = int(np.bincount(self.lengths).argmax())
        self.span = min(int(self.spans.max()), self.length)


def positions(width: int) -> list[str]:
    """The names of columns without a header."""
    return [str(place) for place in range(width)]


def span(filled: NDArray) -> NDArray:
    """For each row, how many cells there are up to the last one that holds anything."""
    return filled.shape[-1] - np.argmax(filled[..., ::-1], axis=-1)


def distinct_names(names: list[str]) -> list[str]:
    """A repeated name gets a number."""
    found, repeats = dict[str, None](), dict.fromkeys(names, 1)
    for name in names:
        candidate = name
        while candidate in found or (candidate != name and candidate in repeats):
            repeats[name] += 1
            candidate = f"{name}_{repeats[name]}"
        found[candidate] = None
    return list(found)
