"""A centre, a unit and a rough shape for each column, which outliers do not move."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.per_column import PerColumn
from steadyrank.factor.settings import SETTINGS

Kind = Literal["table", "ratings"]
SAMPLE = 2_000_000  # observations that are enough for medians over the whole matrix
_LEAST_SAMPLE = 500  # of a column's observations, when a team pools them
_PULLED_IN = 6.0  # typical distances
_LEAST_SKEW, _NEAREST_WALL = 1e-2, 0.05  # the wall's distance, as a share of the other side's reach
_LEAST_COMPANY, _CHANCE = 0.5, 5.0  # other far cells in a row; standard errors


class Description(NamedTuple):
    """Of one column, in its own units."""

    centre: float = 0.0
    unit: float = 0.0
    typical_distance: float = 0.0
    """From the centre, among the values that differ from it."""
    tied_share: float = 0.0
    step: float = 0.0
    """The smallest difference between two values."""
    skew: float = 0.0
    """A shifted lognormal with the same deciles would end at centre - 1 / skew."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnScales(PerColumn):
    """A unit of 0 marks a constant or empty column. All after `units` is in those units."""

    centres: NDArray
    units: NDArray
    cores: NDArray
    """The unit before agreeing values widened it."""
    floors: NDArray
    """Where most values are the same, as in a binary column, the others are ordinary within this variance."""
    tied_shares: NDArray
    steps: NDArray
    skews: NDArray

    @property
    def least_noise(self) -> NDArray:
        return SETTINGS.least_noise * self.cores**2

    @property
    def divisors(self) -> NDArray:
        """The units, with a stand-in where there is none."""
        return np.where(self.units > 0, self.units, np.where(self.centres == 0, 1, np.abs(self.centres)))


def measure(observations: Observations, kind: Kind) -> ColumnScales:
    if kind == "ratings":
        found = np.tile(describe(common_sample(observations.values)), (observations.shape[1], 1))
    else:
        found = describe_columns(observations)
    centres, cores, distances, tied, steps, skews = found.T
    units = cores * _widening(observations, centres, cores) if kind == "table" else cores
    divisors = np.where(units > 0, units, 1)
    scales = ColumnScales(
        centres=centres,
        units=units,
        cores=np.where(units > 0, cores / divisors, 1),
        floors=(tied * distances / divisors) ** 2,
        tied_shares=tied,
        steps=steps / divisors,
        skews=skews * units,
    )
    return replace(scales, skews=np.where(np.abs(scales.skews) < _LEAST_SKEW, _LEAST_SKEW, scales.skews))


def describe(values: NDArray) -> Description:
    """Ties at the centre are left out of the unit, so it is 0 only for a constant."""
    if not (count := len(values)):
        return Description()
    ordered = np.sort(values).astype(float)
    centre = ordered[count // 2]
    distances = np.sort(np.abs(ordered[ordered != centre] - centre))
    if len(distances) <= (count >= 20):  # a lone exception is an outlier, and gives no unit
        return Description(centre)
    typical = distances[(len(distances) - 1) // 2]
    # The spread with far values pulled in: close to the deviation of clean data, whatever its shape.
    unit = typical * np.sqrt(np.sum(np.minimum(distances / typical, _PULLED_IN) ** 2) / count)
    steps = np.diff(ordered)
    edges = np.concatenate(([-1], steps.nonzero()[0], [count - 1]))
    tied = (np.diff(edges).max() - 1) / count
    below, above = centre - ordered[count // 10], ordered[-1 - count // 10] - centre
    short, long = sorted((below, above))
    skew = (
        min((1 - short / long) / max(short, _NEAREST_WALL * long), 1 / (_NEAREST_WALL * unit))
        if long
        else 0.0
    )
    return Description(centre, unit, typical, tied, steps[steps > 0].min(), skew if above > below else -skew)


def describe_columns(observations: Observations) -> NDArray:
    """A `Description` in each line, the same for every member of a team."""
    return np.array([describe(column) for column in _columns(_column_samples(observations))])


def common_sample(values: NDArray) -> NDArray:
    team = current_team()
    if (count := team.total(len(values))) > SAMPLE and len(values):
        values = values[np.random.default_rng(0).integers(len(values), size=SAMPLE * len(values) // count)]
    return team.concatenate(values)


def _widening(seen: Observations, centres: NDArray, units: NDArray) -> NDArray:
    """Errors strike cells one by one.

    Far values that come with others in their rows are part of the spread.
    """
    (height, width), total = seen.shape, current_team().total
    if len(seen) > SAMPLE:
        seen = seen.take(np.random.default_rng(0).random(height)[seen.rows] < SAMPLE / len(seen))
    reach = np.where(units > 0, SETTINGS.far * units, np.inf)
    far = seen.take(np.abs(seen.values - centres[seen.cols]) > reach[seen.cols])
    lengths, far_lengths = (np.bincount(part.rows, minlength=height) for part in (seen, far))
    counts, far_counts = (total(np.bincount(part.cols, minlength=width)) for part in (seen, far))
    company = far_lengths[far.rows] - 1
    rates = (far_counts.sum() - far_counts) / np.maximum(counts.sum() - counts, 1)
    with np.errstate(over="ignore"):
        sizes = np.minimum(np.abs(far.values - centres[far.cols]) / units[far.cols], SETTINGS.widest_unit)
    found, by_chance, joined, logs = (
        total(np.bincount(far.cols, terms, width).astype(float))  # it is of integers if empty
        for terms in (
            company,
            (lengths[far.rows] - 1) * rates[far.cols],
            company > 0,
            (company > 0) * np.log(sizes),
        )
    )
    agreeing = found - by_chance > np.maximum(_LEAST_COMPANY * far_counts, _CHANCE * np.sqrt(by_chance + 1))
    return np.maximum(
        agreeing * np.sqrt(joined / np.maximum(counts, 1)) * np.exp(logs / np.maximum(joined, 1)), 1
    )


def _column_samples(own: Observations) -> Observations:
    """Enough of each column to describe it, the same for every member. A team of one has it all."""
    team, width = current_team(), own.shape[1]
    if team.size == 1:
        return own

    def pooled(which: NDArray) -> Observations:
        cols = team.concatenate(own.cols[which].astype(np.int32))
        return Observations(np.zeros_like(cols), cols, team.concatenate(own.values[which]), (1, width))

    counts = team.total(np.bincount(own.cols, minlength=width))
    shares = max(SAMPLE // max(int(np.count_nonzero(counts)), 1), _LEAST_SAMPLE) / np.maximum(counts, 1)
    chosen = np.random.default_rng(team.index).random(len(own), np.float32) < shares[own.cols]
    sample = pooled(chosen)
    if shares.min() >= 1:
        return sample
    # A column whose exceptions are rare must not pass for a constant.
    centres, units = np.array([describe(column)[:2] for column in _columns(sample)]).T
    suspects = np.flatnonzero((units == 0)[own.cols] & ~chosen)
    missed = suspects[own.values[suspects] != centres[own.cols[suspects]]]
    return pooled(np.append(np.flatnonzero(chosen), missed))


def _columns(observations: Observations) -> Iterator[NDArray]:
    return by_column(observations.values, observations.cols, observations.shape[1])
