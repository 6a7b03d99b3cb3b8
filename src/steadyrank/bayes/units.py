"""What kind of data this is, and a robust centre and unit for each column."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.estimate import Kind
from steadyrank.kernels.sparse import sort_by_row
from steadyrank.observations import Observations

_SAMPLE = 2_000_000  # observations that are enough for medians over the whole matrix
_COLUMN_SAMPLE = 200


class Units(NamedTuple):
    """A unit of 0 marks a constant or empty column. `floors` are variances, in these units."""

    centres: NDArray
    units: NDArray
    floors: NDArray


def measure(observations: Observations, kind: Kind) -> Units:
    if kind == "ratings":
        common = _describe(_thinned(observations.values))
        return Units(*(np.full(observations.shape[1], value) for value in common))
    return Units(*np.array([_describe(column) for column in _columns(observations)]).T)


def choose_kind(observations: Observations) -> Kind:
    """Whether the columns each have their own unit ("table") or share one scale ("ratings").

    Data with at least half of its cells observed, none twice, is a table in whatever units.
    Other data is a table only if its columns plainly differ in spread or in level.
    """
    (height, width), rows, cols = observations.shape, observations.rows, observations.cols
    used = np.count_nonzero(np.bincount(rows)) * np.count_nonzero(np.bincount(cols))
    if len(observations) >= used / 2:
        early = rows <= rows.min(initial=height) + _SAMPLE // width
        cells = np.sort(rows[early].astype(np.int64) * width + cols[early])
        if np.count_nonzero(cells[1:] == cells[:-1]) <= 0.05 * len(cells):
            return "table"
    counts = np.bincount(cols, minlength=width)
    chosen = np.flatnonzero(counts >= 20)
    chosen = chosen[:: len(chosen) // _COLUMN_SAMPLE + 1]
    wanted = np.zeros(width, bool)
    wanted[chosen] = True
    columns = [column for column in _columns(observations.take(wanted[cols])) if len(column)]
    centres, units, _ = np.array([_describe(column) for column in columns]).reshape(-1, 3).T
    centres, units = centres[units > 0], units[units > 0]
    if len(units) < 2:
        return "ratings"
    low, typical, high = np.quantile(units, [0.05, 0.5, 0.95])
    return "table" if high > 10 * low or np.ptp(centres) > 20 * typical else "ratings"


def _thinned(values: NDArray) -> NDArray:
    if len(values) <= _SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]


def _columns(observations: Observations) -> Iterator[NDArray]:
    edges, order = sort_by_row(np.ascontiguousarray(observations.cols), observations.shape[1])
    return (observations.values[order[start:end]] for start, end in pairwise(edges))


def _describe(values: NDArray) -> tuple[float, float, float]:
    """Centre, unit and floor. Ties at the centre are left out of the unit, so it is 0 only for a constant."""
    if not len(values):
        return 0.0, 0.0, 0.0
    ordered = np.sort(values).astype(float)
    centre = ordered[len(ordered) // 2]
    distances = np.sort(np.abs(ordered[ordered != centre] - centre))
    if len(distances) <= (len(ordered) >= 20):  # a lone exception is an outlier, and gives no unit
        return centre, 0.0, 0.0
    middle = distances[(len(distances) - 1) // 2]
    # The spread with far values pulled in: close to the deviation of clean data, whatever its shape.
    unit = middle * np.sqrt(np.sum(np.minimum(distances / middle, 6) ** 2) / len(ordered))
    # Where most values are the same, as in a binary column, the others are ordinary however rare.
    edges = np.flatnonzero(np.diff(ordered, prepend=-np.inf, append=np.inf))
    tied = (np.diff(edges).max() - 1) / len(ordered)
    return centre, unit, (tied * middle / unit) ** 2
