"""A table's gaps, faults and errors, with its rows laid out in time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter, uniform_filter1d

from steadyrank.core.matrices import as_observations
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.posterior.folding import fold_in
from steadyrank.series import trials
from steadyrank.series.blending import Blend, Surroundings
from steadyrank.series.clock import Clock
from steadyrank.series.cycles import explained, find_periods
from steadyrank.series.smoothing import Design, Smoother, interpolated, neighbours

_STRONG_CYCLE = 0.5  # of the variance
_LEAST_GAIN, _CHANCE = 0.02, 2.0  # of the squared error; standard errors
_FEWEST_TRIED = 20
_VOLATILITY_STEPS, _DRIFT_BLOCKS = 25, 8
_BORNE_OUT, _MODERATE = 0.3, 4.0  # of an outlier's residual, in a neighbour; in column units
_SPIKE, _SPIKE_CHANGES, _SMOOTH = 2.5, 12.0, 0.3  # in column units; in local changes; a usual change


@dataclass(frozen=True, eq=False)
class Recipe:
    """What was chosen on hidden readings, and serves for later rows too."""

    periods: list[int]
    by_turns: bool
    blend: Blend

    @property
    def designs(self) -> list[Design]:
        return _designs(self.periods, self.by_turns)


class Fills(NamedTuple):
    """For the gaps of a grid, in their order and in column units."""

    means: NDArray
    sizes: NDArray


class GridFiller:
    """`values` has a line for each step, in column units, with NaN for gaps and outliers.

    `columns` is a posterior that takes values in those units.
    """

    def __init__(self, values: NDArray, clock: Clock, columns: Posterior, rng: np.random.Generator) -> None:
        self.values, self.gaps, self.clock, self.columns, self.rng = (
            values,
            np.isnan(values),
            clock,
            columns,
            rng,
        )
        self.smoothers: list[Smoother] = []

    def learn(self, wanted: NDArray, periods: list[int] | None) -> tuple[Recipe, HeldOutErrors] | None:
        """None if time does not help. The errors are those in gaps like the `wanted` ones."""
        lines = interpolated(self.values, self.gaps)
        periods = find_periods(lines, self.clock) if periods is None else periods
        by_turns = (
            bool(periods) and explained(lines[:50_000], self.clock.ticks[:50_000], periods[0]) > _STRONG_CYCLE
        )
        del lines
        hidden, copied = trials.hide(self.gaps, wanted, periods[0] if periods else 1, self.rng)
        if hidden.sum() < _FEWEST_TRIED:
            return None
        tried, values = (
            self._surroundings(self.gaps | hidden, hidden, _designs(periods, by_turns)),
            self.values[hidden],
        )
        blend = Blend.of(tried, values, hidden.shape[1])
        errors = values - blend.means(tried)
        ours, theirs = np.minimum(errors**2, 9), np.minimum((values - tried.predictions[0]) ** 2, 9)
        if np.mean(theirs - ours) <= _LEAST_GAIN * theirs.mean() + _CHANCE * np.std(theirs - ours) / np.sqrt(
            len(ours)
        ):
            return None
        like = copied[hidden] if copied.sum() >= _FEWEST_TRIED else slice(None)
        plain = (
            values - (np.nansum(self.values, axis=0) / np.maximum((~self.gaps).sum(axis=0), 1))[tried.cols]
        )
        held_out = HeldOutErrors(*(float(np.sqrt(np.mean(each[like] ** 2))) for each in (errors, plain)))
        return Recipe(periods, by_turns, blend), held_out

    def fills(self, recipe: Recipe, residuals: NDArray) -> Fills:
        """`residuals` are the readings' differences from what the other columns say, NaN in the gaps."""
        if not self.gaps.any():
            return Fills(np.empty(0), np.empty(0))
        gaps = self._surroundings(self.gaps, self.gaps, recipe.designs)
        sizes = recipe.blend.sizes(gaps)
        # Far from any reading of its own, a sensor is known no better than from its row, and may have
        # drifted.
        beyond = np.maximum(gaps.distances - recipe.blend.reach, 0)
        sizes = np.maximum(sizes, gaps.row_spreads * beyond / (beyond + recipe.blend.reach))
        rates, spans = (each[gaps.cols] for each in _drifts(residuals))
        return Fills(recipe.blend.means(gaps), np.sqrt(sizes**2 + rates * beyond * (1 + beyond / spans)))

    def _surroundings(self, gaps: NDArray, asked: NDArray, designs: list[Design]) -> Surroundings:
        """Of the `asked` cells, were all `gaps` unknown."""
        steps, cols = np.nonzero(asked)
        blank = np.count_nonzero(gaps, axis=1)[steps] == gaps.shape[1]
        by_row, row_spreads = self._from_rows(gaps, steps, cols)
        series = interpolated(self.values, gaps)
        before, after = (each[asked] for each in neighbours(gaps))
        distances = np.stack(
            [
                np.where(before < 0, len(gaps), steps - before),
                np.where(after == len(gaps), len(gaps), after - steps),
            ]
        )
        series[asked] += (by_row - series[asked]) * np.minimum(distances.min(axis=0) / 10, 1) * ~blank
        if not self.smoothers:
            self.smoothers = [
                Smoother(series, gaps, self.clock.ticks, design, self.rng) for design in designs
            ]
        predictions = [by_row]
        for smoother in self.smoothers:
            series[gaps] = smoother.filled(series, gaps)
            predictions.append(series[asked])
        levels = np.maximum(predictions[1] - series.min(axis=0)[cols], 0) + 0.1
        return Surroundings(
            cols,
            np.array(predictions),
            row_spreads,
            distances.min(axis=0),
            distances.max(axis=0),
            blank,
            _volatilities(series, gaps)[asked],
            levels,
        )

    def _from_rows(self, gaps: NDArray, steps: NDArray, cols: NDArray) -> tuple[NDArray, NDArray]:
        """The factor model's predictions, and their mean errors."""
        means, spreads = np.zeros((2, len(steps)))
        wanted, rows = np.unique(steps, return_inverse=True)
        batch = max((1 << 21) // gaps.shape[1], 1)
        for first in range(0, len(wanted), batch):
            part, chosen = (
                slice(*np.searchsorted(rows, [first, first + batch])),
                wanted[first : first + batch],
            )
            posterior = fold_in(
                self.columns, as_observations(np.where(gaps[chosen], np.nan, self.values[chosen]))
            ).posterior
            low, high = posterior.quantiles(rows[part] - first, cols[part], 0.1, 0.9)
            means[part], spreads[part] = posterior.mean(rows[part] - first, cols[part]), (high - low) / 3.2
        return means, spreads


def in_column_units(posterior: Posterior) -> Posterior:
    return replace(posterior, col_centres=0 * posterior.col_centres, col_units=np.ones(posterior.shape[1]))


def borne_out(residuals: NDArray, outliers: NDArray) -> tuple[NDArray, NDArray]:
    """The steps and columns of the moderate outliers that a neighbour in time shares, as in a local event."""
    steps, cols = np.nonzero(outliers & (np.abs(residuals) < _MODERATE))
    own = residuals[steps, cols]
    around = residuals[np.abs(len(residuals) - 1 - np.abs(len(residuals) - 1 - steps + [[-1], [1]])), cols]
    shared = (around * own > _BORNE_OUT * own**2).any(axis=0)
    return steps[shared], cols[shared]


def lone_spikes(values: NDArray, residuals: NDArray) -> NDArray:
    """In smooth columns, readings far from both their neighbours in time and the rest of their row."""
    spikes = np.zeros(values.shape, bool)
    for col in range(values.shape[1]):
        steps = np.flatnonzero(~np.isnan(values[:, col]))
        if (
            len(steps) > _VOLATILITY_STEPS
            and 0 < np.median(changes := np.abs(np.diff(own := values[steps, col], prepend=0))) < _SMOOTH
        ):
            jumps = own - median_filter(own, 5, mode="mirror")
            far = np.flatnonzero((np.abs(jumps) > _SPIKE) & (residuals[steps, col] * jumps > jumps**2 / 2))
            around = changes[np.clip(far[:, None] + np.arange(-10, 11), 0, len(own) - 1)]
            spikes[steps[far], col] = np.abs(jumps[far]) > _SPIKE_CHANGES * np.median(around, axis=1)
    return spikes


def _designs(periods: list[int], by_turns: bool) -> list[Design]:
    return [Design(periods), Design(periods, True)][: 1 + by_turns]


def _volatilities(series: NDArray, gaps: NDArray) -> NDArray:
    """The mean size of the changes between readings nearby, or in the whole column where there are none."""
    known = ~gaps
    known[1:] &= ~gaps[:-1]
    changes = np.abs(np.diff(series, axis=0, prepend=series[:1])) * known
    usual = changes.sum(axis=0) / np.maximum(known.sum(axis=0), 1).astype(np.float32)
    changes, counts = (
        uniform_filter1d(each, _VOLATILITY_STEPS, 0, np.float32) for each in (changes, known.view(np.uint8))
    )
    return (np.maximum(changes, 0) + 0.1 * usual) / (np.maximum(counts, 0) + 0.1)


def _drifts(residuals: NDArray) -> tuple[NDArray, NDArray]:
    """How each column's mean residual has moved from one stretch to the next: a variance a step, and their
    length.

    Ahead, it may wander as a random walk does, and may as well keep its direction.
    """
    rates, spans = np.zeros(residuals.shape[1]), np.ones(residuals.shape[1])
    for col, line in enumerate(residuals.T):
        if len(seen := line[~np.isnan(line)]) >= 4 * _DRIFT_BLOCKS:
            means = [block.mean() for block in np.array_split(np.clip(seen, -3, 3), _DRIFT_BLOCKS)]
            spans[col] = len(seen) / _DRIFT_BLOCKS
            rates[col] = np.mean(np.diff(means) ** 2) / spans[col]
    return rates, spans
