"""A centre, a unit and a rough shape for each column, which outliers do not move."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import sort_by_row
from steadyrank.backends.cpu.threads import parallel_map
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.per_column import PerColumn
from steadyrank.factor.settings import SETTINGS

Kind = Literal["table", "ratings"]
SAMPLE = 2_000_000  # observations that are enough for medians over the whole matrix
_LEAST_SAMPLE = 500  # of a column's observations, when a team pools them
_BATCH = 1 << 16  # observations
_PULLED_IN = 6.0  # typical distances
_LEAST_SKEW, _NEAREST_WALL = 1e-2, 0.05  # the wall's distance, as a share of the other side's reach
_LEAST_COMPANY, _CHANCE = 0.5, 5.0  # other far cells in a row; standard errors


class Description(NamedTuple):
    """An entry for each column, in its own units."""

    centres: NDArray
    units: NDArray
    typical_distances: NDArray
    """From the centre, among the values that differ from it."""
    tied_shares: NDArray
    steps: NDArray
    """The smallest difference between two values."""
    skews: NDArray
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
        values = common_sample(observations.values)
        found = Description(*np.tile(_describe(values[None], np.array([len(values)])), observations.shape[1]))
    else:
        found = describe_columns(observations)
    centres, cores, distances, tied, steps, skews = found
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


def describe_columns(observations: Observations) -> Description:
    """The same for every member of a team."""
    return _describe_all(_column_samples(observations))


def _describe_all(seen: Observations) -> Description:
    """Columns of like counts are described together, as lines of one array."""
    edges, order = sort_by_row(seen.cols, seen.shape[1])
    counts, found = np.diff(edges), np.zeros((len(Description._fields), seen.shape[1]))
    classes, batches = np.ceil(np.log2(counts + 0.5)), []
    for size in np.unique(classes[counts > 0]):
        cols = np.flatnonzero(classes == size)
        batches += np.array_split(cols, min(len(cols), int(counts[cols].sum() / _BATCH) + 1))

    def describe(cols: NDArray) -> None:
        places = np.minimum(edges[cols, None] + np.arange(counts[cols].max()), edges[cols + 1, None] - 1)
        found[:, cols] = _describe(seen.values[order[places]], counts[cols])

    parallel_map(describe, batches)
    return Description(*found)


@np.errstate(all="ignore")  # a constant has no distances, and is set right at the end
def _describe(lines: NDArray, counts: NDArray) -> NDArray:
    """The fields of `Description`, for the first `counts` entries of each line.

    Ties at the centre are left out of the unit, so it is 0 only for a constant.
    """
    each, places = np.arange(len(lines)), np.arange(lines.shape[1])
    present = places < counts[:, None]
    ordered = np.sort(np.where(present, lines, np.inf), axis=1).astype(float, copy=False)
    centres = ordered[each, counts // 2]
    distances = np.abs(ordered - centres[:, None])
    differing = np.count_nonzero(present & (distances > 0), axis=1)
    typical = np.sort(distances, axis=1)[
        each, np.minimum(counts - differing + (differing - 1) // 2, counts - 1)
    ]
    # The spread with far values pulled in: close to the deviation of clean data, whatever its shape.
    units = typical * np.sqrt(
        np.sum(np.minimum(distances / typical[:, None], _PULLED_IN) ** 2, axis=1, where=present) / counts
    )
    steps = np.diff(ordered, axis=1, prepend=-np.inf)
    runs = places - np.maximum.accumulate(np.where(steps == 0, 0, places), axis=1)
    near = distances <= _PULLED_IN * typical[:, None]  # a code for a fault is tied too
    tied = runs.max(axis=1, where=near, initial=0) / counts
    below, above = centres - ordered[each, counts // 10], ordered[each, counts - 1 - counts // 10] - centres
    short, long = np.minimum(below, above), np.maximum(below, above)
    skews = np.minimum(
        (1 - short / long) / np.maximum(short, _NEAREST_WALL * long), 1 / (_NEAREST_WALL * units)
    )
    skews = np.where(long > 0, np.copysign(skews, above - below), 0)
    found = units, typical, tied, steps.min(axis=1, where=steps > 0, initial=np.inf), skews
    # A lone exception is an outlier, and gives no unit.
    return np.vstack([centres, np.where(differing > (counts >= 20), found, 0)])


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
    centres, units = _describe_all(sample)[:2]
    suspects = np.flatnonzero((units == 0)[own.cols] & ~chosen)
    missed = suspects[own.values[suspects] != centres[own.cols[suspects]]]
    return pooled(np.append(np.flatnonzero(chosen), missed))
