"""Rows below the header that are no data: notes and totals."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from steadyrank.files.grid import ROWS_GLANCED, Body, Glance, Grid
from steadyrank.files.spelling import UNCALCULATED, as_floats

_SUM = re.compile(r"(?i)((grand |sub)?totals?|sum(me)?|gesamt|all)\b")
_MEAN = re.compile(r"(?i)(mean|average):?")
_NOTE = re.compile(r"(?i)[*©]|end of |(notes?|sources?)\b.*:")


def notes_below(grid: Grid, data: NDArray, body: Body, gaps: list[str]) -> NDArray:
    """The last rows, if they are prose that a blank line or its first word sets apart."""
    tail = Glance(grid, rows := data[-ROWS_GLANCED:], gaps)
    numbers, words = tail.kinds(body.numeric)
    is_pair = (tail.lengths == 2) & (body.span > 3)
    is_prose = tail.is_word[:, : body.first + 1].any(axis=1) & (
        (tail.counts == 1) | is_pair | (words > numbers)
    )
    for place in range(max(np.flatnonzero(~is_prose | (tail.counts == body.used)) + 1, default=1), len(rows)):
        if tail.lines[place] > tail.lines[place - 1] + 1 or _NOTE.match("".join(tail.text[place])):
            return rows[place:]
    return rows[:0]


def totals(grid: Grid, data: NDArray, body: Body, gaps: list[str]) -> NDArray:
    """The rows at either end whose label says that they are the sum or the mean of the others, and are."""
    ends = Glance(grid, rows := np.union1d(data[:1], data[-3:]), gaps)
    claims: dict[int, Callable] = {}
    for row, cells in zip(rows, ends.text, strict=True):
        if any(map(_SUM.match, cells)) or (row == data[-1] and not cells[body.first]):
            claims[row] = np.sum
        elif _MEAN.fullmatch(label := cells[body.first]) and (body.text == label).sum() < 2:
            claims[row] = np.mean
    others = data[~np.isin(data, list(claims))] if claims else data

    def agrees(row: int, place: int, mark: str) -> bool:
        values = as_floats(grid.cells.to_series(place), mark).to_numpy()
        known = values[others][np.isfinite(values[others])]
        return len(known) > 1 and np.isclose(values[row], claims[row](known), rtol=0.01)

    def holds(row: int) -> bool:
        place = int(rows.searchsorted(row))
        stated = body.numeric[np.abs(ends.values[place, body.numeric]) > 0][-9:].tolist()
        agreed = sum(agrees(row, column, ".") or agrees(row, column, ",") for column in stated)
        is_unchecked = UNCALCULATED in ends.text[place] and _SUM.match(ends.text[place, body.first])
        return 2 * agreed > len(stated) or bool(is_unchecked)

    return np.array(list(filter(holds, claims)), int)
