"""What kind of data this is, and a robust centre and unit for each column."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.estimate import Kind

_SAMPLE = 2_000_000  # observations that are enough for medians over the whole matrix
_COLUMN_SAMPLE = 200
_LEAST_SAMPLE = 500  # of a column's observations, when a team pools them


class Units(NamedTuple):
    """A unit of 0 marks a constant or empty column. `floors` are variances, in these units."""

    centres: NDArray
    units: NDArray
    floors: NDArray


def measure(observations: Observations, kind: Kind) -> Units:
    if kind == "ratings":
        common = _describe(_common_sample(observations.values))
        return Units(*(np.full(observations.shape[1], value) for value in common))
    return Units(*np.array([_describe(column) for column in _columns(_column_samples(observations))]).T)


def choose_kind(observations: Observations) -> Kind:
    """Whether the columns each have their own unit ("table") or share one scale ("ratings").

    Data with at least half of its cells observed, none twice, is a table in whatever units.
    Other data is a table only if its columns plainly differ in spread or in level.
    """
    (height, width), rows, cols = observations.shape, observations.rows, observations.cols
    total = current_team().total
    counts = total(np.bincount(cols, minlength=width))
    used = int(total(np.count_nonzero(np.bincount(rows)))) * np.count_nonzero(counts)
    if counts.sum() >= used / 2:
        early = rows <= rows.min(initial=height) + _SAMPLE // width
        cells = np.sort(rows[early].astype(np.int64) * width + cols[early])
        if total(np.count_nonzero(cells[1:] == cells[:-1])) <= 0.05 * total(len(cells)):
            return "table"
    chosen = np.flatnonzero(counts >= 20)
    chosen = chosen[:: len(chosen) // _COLUMN_SAMPLE + 1]
    wanted = np.zeros(width, bool)
    wanted[chosen] = True
    columns = [column for column in _columns(_column_samples(observations.take(wanted[cols]))) if len(column)]
    centres, units, _ = np.array([_describe(column) for column in columns]).reshape(-1, 3).T
    centres, units = centres[units > 0], units[units > 0]
    if len(units) < 2:
        return "ratings"
    low, typical, high = np.quantile(units, [0.05, 0.5, 0.95])
    return "table" if high > 10 * low or np.ptp(centres) > 20 * typical else "ratings"


def _common_sample(values: NDArray) -> NDArray:
    team = current_team()
    if (count := team.total(len(values))) > _SAMPLE and len(values):
        values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE * len(values) // count)]
    return team.concatenate(values)


def _column_samples(own: Observations) -> Observations:
    """Enough of each column to describe it, the same for every member. A team of one has it all."""
    team, width = current_team(), own.shape[1]
    if team.size == 1:
        return own

    def pooled(which: NDArray) -> Observations:
        cols = team.concatenate(own.cols[which].astype(np.int32))
        return Observations(np.zeros_like(cols), cols, team.concatenate(own.values[which]), (1, width))

    counts = team.total(np.bincount(own.cols, minlength=width))
    shares = max(_SAMPLE // max(int(np.count_nonzero(counts)), 1), _LEAST_SAMPLE) / np.maximum(counts, 1)
    chosen = np.random.default_rng(team.index).random(len(own), np.float32) < shares[own.cols]
    sample = pooled(chosen)
    if shares.min() >= 1:
        return sample
    # A column whose exceptions are rare must not pass for a constant.
    centres, units, _ = np.array([_describe(column) for column in _columns(sample)]).T
    suspects = np.flatnonzero((units == 0)[own.cols] & ~chosen)
    missed = suspects[own.values[suspects] != centres[own.cols[suspects]]]
    return pooled(np.append(np.flatnonzero(chosen), missed))


def _columns(observations: Observations) -> Iterator[NDArray]:
    return by_column(observations.values, observations.cols, observations.shape[1])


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
    edges = np.concatenate(([-1], (ordered[1:] != ordered[:-1]).nonzero()[0], [len(ordered) - 1]))
    tied = ((edges[1:] - edges[:-1]).max() - 1) / len(ordered)
    return centre, unit, (tied * middle / unit) ** 2
