"""Which rows of a grid are the table, and whether they are one whole table."""

import warnings
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.footing import notes_below, totals
from steadyrank.files.grid import ROWS_GLANCED, Body, Glance, Grid, span
from steadyrank.files.heading import Heading
from steadyrank.files.number_names import header_points
from steadyrank.files.options import ReadOptions
from steadyrank.files.spelling import COMMENT, as_floats


class Extent(NamedTuple):
    names: list[str] | None
    rows: NDArray
    skipped: list[str]  # in words, for the summary


def find_table(grid: Grid, options: ReadOptions) -> Extent:
    rows, gaps = _chosen_rows(grid, *options.lines), options.gaps
    is_marked = grid.cells.to_series().str.contains(COMMENT).fill_null(False).to_numpy()
    comments = int(is_marked[rows].argmin())
    body = Body(grid, rows[comments:], gaps)
    first = max(comments - 2, 0)  # the last two comments may be names and units
    top = Glance(grid, rows[first : comments + ROWS_GLANCED], gaps)
    is_comment = np.arange(len(top.lines)) < comments - first
    header, start = Heading(top, body, is_comment, grid.separator == " ", options).find()
    above, heading, data = np.split(rows, [first + (start if header is None else header), first + start])
    names = [name or "" for name in grid.cells.row(int(heading[0]))] if len(heading) else None

    marked = data[is_marked[data] & (len(body.numeric) > 0)]
    remarks = marked[Glance(grid, marked, gaps).kinds(body.numeric)[0] == 0]
    if not len(data := _without(data, remarks)):
        raise InputError("the file has a header and no data")
    data = _without(data, notes := notes_below(grid, data, body, gaps))
    lines = _later_headers(grid, data, names, body, gaps)
    if lines or _has_table(top.is_number[:start][~is_comment[:start]]):
        line, last = min(lines, default=top.lines[start - 1]), grid.lines[data[-1]]
        advice = f"choose one by its lines, as with {option('lines', f'{line}-{last}')}"
        raise InputError(f"the file holds several tables, and one starts on line {line}; {advice}")
    data = _without(data, sums := totals(grid, data, body, gaps))
    names = _matched_header(grid, data, names, int(grid.lengths[heading[0]]) if names else 0, body.length)

    for part, what in ((notes, "a note"), (sums, "the totals")):
        if len(part):
            warnings.warn(
                f"line {grid.lines[part[0]]} holds {what}, and is left out", DataWarning, stacklevel=2
            )
    parts = {"titles or metadata": above, "units or codes": heading[1:], "comments": remarks}
    parts |= {"totals": sums, "notes": notes}
    return Extent(
        names, data, [_skipped(grid.lines[part], what) for what, part in parts.items() if len(part)]
    )


def _chosen_rows(grid: Grid, first: int, last: float) -> NDArray:
    rows = np.flatnonzero((grid.lines >= first) & (grid.lines <= last) & grid.filled.any(axis=1))
    if not len(rows):
        raise InputError("the file is empty" + f" on the lines from {first}" * (first > 1))
    return rows


def _without(rows: NDArray, others: NDArray) -> NDArray:
    return np.delete(rows, rows.searchsorted(others)) if len(others) else rows


def _skipped(lines: NDArray, what: str) -> str:
    where = f"line {lines[0]}" if len(lines) == 1 else f"{len(lines):,} lines from {lines[0]} to {lines[-1]}"
    return f"skipped {where} ({what})"


def _has_table(is_number: NDArray) -> bool:
    """Three rows in a run, with several numbers in the same places, are more than metadata."""
    return any(sum(kind) > 1 and len(list(run)) > 2 for kind, run in groupby(map(tuple, is_number)))


def _later_headers(
    grid: Grid, data: NDArray, names: list[str] | None, body: Body, gaps: list[str]
) -> list[int]:
    """The lines on which the header comes again, or a new one soon after a blank line."""
    after_blank = np.flatnonzero(np.diff(grid.lines[data]) > 1)[:ROWS_GLANCED] + 1
    near = Glance(grid, data.take(np.add.outer(after_blank, range(3)).ravel(), mode="clip"), gaps)
    lines = near.lines[(near.kinds(body.numeric)[1] > 1) & ~near.is_number.any(axis=1)].tolist()
    for start in after_blank[:3]:
        below = Glance(grid, data[start : start + ROWS_GLANCED], gaps)
        lines += [line for row, line in enumerate(below.lines[:3]) if header_points(below, row, body) > 3]
    if not names:
        return lines
    named = np.flatnonzero(names).tolist()
    if beside := [place for place in named[1:] if names[place] == names[named[0]] and not names[place - 1]]:
        raise InputError(
            f"tables stand side by side, the second from column {beside[0] + 1}; save each alone"
        )
    is_header = pl.all_horizontal(pl.nth(place).eq_missing(names[place]) for place in named[:9])
    return lines + grid.lines[data[grid.cells.select(is_header).to_series().to_numpy()[data]]].tolist()


def _matched_header(
    grid: Grid, data: NDArray, names: list[str] | None, named: int, length: int
) -> list[str] | None:
    """A line with cells too few or too many may have slipped sideways. `named` is the header's length."""
    used = min(int(span(np.array([column[data].any() for column in grid.filled.T]))), length)
    advice = f"or say where the table is with {option('lines')}"
    if names and named < used:
        first = grid.cells.to_series().gather(data)
        are_row_names = first.is_unique().all() and (first[0] == "1" or as_floats(first[:1], ".")[0] is None)
        if named < used - 1 or not are_row_names:
            raise InputError(
                f"the header has {named} cells and the lines below {used}; mend the separators, {advice}"
            )
        names = ["", *names[:-1]]  # as R writes it
    used = max(used, int(span(np.array(names) != ""))) if names else used
    is_odd = (grid.lengths < used) | grid.filled[:, max(used, length) :].any(axis=1)
    for row in data[is_odd[data]][:1]:
        cause = "a quotation mark left open, or a stray or lost separator"
        cause = "a cut-off file" if row == data[-1] else cause
        cause = "an empty cell, or a space within one" if grid.separator == " " else cause
        cause = "several tables" if row > data[0] and not grid.filled[row - 1].any() else cause
        cells = f"{grid.lengths[row]} cells where the table has {used}"
        raise InputError(f"line {grid.lines[row]} has {cells}; look for {cause}, {advice}")
    return names
