"""A table's gaps, faults and errors, with its rows laid out in time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.core.matrices import as_observations
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.posterior.folding import fold_in
from steadyrank.series import trials
from steadyrank.series.blending import Blend, Surroundings
from steadyrank.series.clock import Clock
from steadyrank.series.cycles import explained, find_periods
from steadyrank.series.grid import Gaps
from steadyrank.series.smoothing import Design, Smoother

_STRONG_CYCLE = 0.5  # of the variance
_LEAST_GAIN, _CHANCE = 0.02, 2.0  # of the squared error; standard errors
_FEWEST_TRIED = 20
_VOLATILITY_STEPS, _DRIFT_BLOCKS = 25, 8
_FAR = 10  # steps from a reading, at which the row is a better first guess than a straight line
_BATCH = 1 << 20  # cells


@dataclass(frozen=True, eq=False)
class Recipe:
    """What was chosen on hidden readings, and serves for later rows too."""

    periods: list[int]
    by_turns: bool
    blend: Blend


class Fills(NamedTuple):
    """For the gaps of a grid, in their order and in column units."""

    means: NDArray
    sizes: NDArray


class GridFiller:
    """`values` has a line for each step, in column units, with NaN for gaps and outliers. It is filled.

    `residuals` are the readings' differences from what the other columns say. `rows` has for each step the
    row of the `posterior` that was fitted to these very readings, or -1.
    """

    def __init__(
        self,
        values: NDArray,
        residuals: NDArray,
        clock: Clock,
        posterior: Posterior,
        rows: NDArray,
        rng: np.random.Generator,
    ) -> None:
        self.series, self.gaps, self.clock, self.rng = values, Gaps.of(np.isnan(values)), clock, rng
        self.columns = replace(
            posterior, col_centres=np.zeros(values.shape[1]), col_units=np.ones(values.shape[1])
        )
        self.drifts = _drifts(residuals)
        self.by_row = self._from_rows(self.gaps, rows)
        self.smoothers: list[Smoother] = []

    def learn(self, wanted: NDArray, periods: list[int] | None) -> tuple[Recipe, HeldOutErrors] | None:
        """None if time does not help. The errors are those in gaps like the `wanted` ones."""
        series, ticks = self.series, self.clock.ticks
        self._guess(self.gaps, self.by_row[0])
        periods = find_periods(series, self.clock) if periods is None else periods
        by_turns = bool(periods) and explained(series[:50_000], ticks[:50_000], periods[0]) > _STRONG_CYCLE
        hidden, copied = trials.hide(self.gaps, wanted, periods[0] if periods else 1, self.rng)
        if len(copied) < _FEWEST_TRIED:
            return None
        more = Gaps.of(self.gaps.mask | hidden)
        asked = hidden.flat[more.places]
        cells = more.take(asked)
        values, own = series.flat[cells.places], self._from_rows(cells, np.full(len(series), -1))
        guesses = np.empty(len(asked), np.float32)
        guesses[asked], guesses[~asked] = own[0], self.by_row[0]
        self._guess(more, guesses)
        tried = self._surroundings(more, asked, own, periods, by_turns)
        series.flat[cells.places] = values
        blend = Blend.of(tried, values, series.shape[1])
        errors = values - blend.means(tried)
        ours, theirs = np.minimum(errors**2, 9), np.minimum((values - own[0]) ** 2, 9)
        chance = _CHANCE * np.std(theirs - ours) / np.sqrt(len(ours))
        if np.mean(theirs - ours) <= _LEAST_GAIN * theirs.mean() + chance:
            return None
        like = copied if copied.sum() >= _FEWEST_TRIED else slice(None)
        plain = values - series.mean(axis=0, dtype=float)[tried.cols]
        held_out = HeldOutErrors(*(float(np.sqrt(np.mean(each[like] ** 2))) for each in (errors, plain)))
        return Recipe(periods, by_turns, blend), held_out

    def fills(self, recipe: Recipe) -> Fills:
        if not len(self.gaps.places):
            return Fills(np.empty(0), np.empty(0))
        if not self.smoothers:
            self._guess(self.gaps, self.by_row[0])
        gaps = self._surroundings(self.gaps, slice(None), self.by_row, recipe.periods, recipe.by_turns)
        self.smoothers.clear()
        blend, fills = recipe.blend, Fills(*np.empty((2, len(gaps.cols)), np.float32))

        def fill(span: tuple[int, int]) -> None:
            part = Surroundings(*(each[..., slice(*span)] for each in gaps))
            # Far from its own readings, a sensor is known no better than from its row, and may have drifted.
            beyond = np.maximum(part.distances - blend.reach, 0)
            sizes = np.maximum(blend.sizes(part), part.row_spreads * beyond / (beyond + blend.reach))
            rates, spans = (each[part.cols] for each in self.drifts)
            fills.means[slice(*span)] = blend.means(part)
            fills.sizes[slice(*span)] = np.sqrt(sizes**2 + rates * beyond * (1 + beyond / spans))

        parallel_map(fill, ranges(len(gaps.cols), 2))
        return fills

    def _guess(self, gaps: Gaps, by_row: NDArray) -> None:
        """Put first guesses into the gaps: straight lines near the readings, and the row's word far off."""
        lines = gaps.bridged(self.series)
        trust = np.minimum(gaps.distances.min(axis=0) / _FAR, 1) * ~gaps.blank
        self.series.flat[gaps.places] = lines + (by_row - lines) * trust

    def _surroundings(
        self, gaps: Gaps, asked: NDArray | slice, by_row: NDArray, periods: list[int], by_turns: bool
    ) -> Surroundings:
        """Of the `asked` ones among the gaps."""
        series, cells, predictions = self.series, gaps.take(asked), [by_row[0]]
        designs = [Design(periods), Design(periods, True)][: 1 + by_turns]
        self.smoothers = self.smoothers or [
            Smoother(series, gaps, self.clock.ticks, design, self.rng) for design in designs
        ]
        for smoother in self.smoothers:
            series.flat[gaps.places] = means = smoother.filled(series, gaps)
            predictions.append(means[asked])
        distances, cols = cells.distances, cells.cols
        return Surroundings(
            cols,
            np.array(predictions, np.float32),
            by_row[1],
            distances.min(axis=0),
            distances.max(axis=0),
            cells.blank,
            _volatilities(series, gaps.mask).flat[cells.places],
            np.maximum(predictions[1] - series.min(axis=0)[cols], 0) + 0.1,
        )

    def _from_rows(self, cells: Gaps, fitted_rows: NDArray) -> NDArray:
        """The factor model's predictions, and their mean errors."""
        found, steps, cols = np.zeros((2, len(cells.places)), np.float32), cells.steps, cells.cols

        def store(posterior: Posterior, places: NDArray, rows: NDArray) -> None:
            low, high = posterior.quantiles(rows, cols[places], 0.1, 0.9)
            found[:, places] = posterior.mean(rows, cols[places]), (high - low) / 3.2

        edges = np.searchsorted(steps, np.arange(0, len(self.series), max(_BATCH // self.series.shape[1], 1)))
        for places in np.split(np.arange(len(steps)), np.unique(edges)[1:]):
            rows = fitted_rows[steps[places]]
            if (rows >= 0).any():
                store(self.columns, places[rows >= 0], rows[rows >= 0])
            if len(places := places[rows < 0]):
                chosen, rows = np.unique(steps[places], return_inverse=True)
                seen = as_observations(np.where(cells.mask[chosen], np.nan, self.series[chosen]))
                store(fold_in(self.columns, seen).posterior, places, rows)
        return found


def _volatilities(series: NDArray, gaps: NDArray) -> NDArray:
    """The mean size of the changes between readings nearby, or in the whole column where there are none."""
    known, changes = ~gaps, np.zeros_like(series)
    known[1:] &= ~gaps[:-1]
    np.abs(np.subtract(series[1:], series[:-1], out=changes[1:]), out=changes[1:])
    changes *= known
    usual = changes.sum(axis=0, dtype=float) / np.maximum(known.sum(axis=0), 1)
    counts = scipy.ndimage.uniform_filter1d(known.view(np.uint8), _VOLATILITY_STEPS, 0, np.float32)
    np.maximum(scipy.ndimage.uniform_filter1d(changes, _VOLATILITY_STEPS, 0, changes), 0, out=changes)
    changes += 0.1 * usual
    counts += 0.1
    return np.divide(changes, counts, out=changes)


def _drifts(residuals: NDArray) -> tuple[NDArray, NDArray]:
    """How each column's mean residual has moved between stretches: a variance a step, and their length.

    Ahead, it may wander as a random walk does, and may as well keep its direction.
    """
    rates, spans = np.zeros(residuals.shape[1]), np.ones(residuals.shape[1])
    for col, line in enumerate(residuals.T):
        if len(seen := line[~np.isnan(line)]) >= 4 * _DRIFT_BLOCKS:
            means = [block.mean() for block in np.array_split(np.clip(seen, -3, 3), _DRIFT_BLOCKS)]
            spans[col] = len(seen) / _DRIFT_BLOCKS
            rates[col] = np.mean(np.diff(means) ** 2) / spans[col]
    return rates, spans
