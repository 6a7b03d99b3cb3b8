"""Fill a series' gaps from its cycles and its dynamics."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray

from steadyrank.series.cycles import like_other_turns, mean_shape
from steadyrank.series.dynamics import Dynamics
from steadyrank.series.grid import Gaps

_SHORT_LAGS, _TURN_LAGS = [1, 2, 3], [1, 2, 3, 4, 5, 6]
_EM_STEPS = 3
_DRAW_TOLERANCE, _TOLERANCE = 0.05, 0.002
_DOF, _VOLATILITY_STEPS = 20.0, 3
_SKEWED, _ABOVE_LOWEST = 0.3, 0.1  # in column deviations


class Design(NamedTuple):
    """`periods` are in steps. With `by_turns`, each turn of the first has a shape of its own.

    That design takes the values as they are, and the other their roots, so that their errors differ.
    """

    periods: list[int]
    by_turns: bool = False


class Warp(NamedTuple):
    """Square roots for the columns that are skewed upwards, whose changes grow with their level."""

    origins: NDArray
    rooted: NDArray

    @classmethod
    def of(cls, series: NDArray, wanted: bool) -> "Warp":
        sample = series[:: len(series) // 20_000 + 1]
        centred, deviations = sample - sample.mean(axis=0), sample.std(axis=0) + 1e-9
        rooted = (np.mean((centred / deviations) ** 3, axis=0) > _SKEWED) & wanted
        return cls((series.min(axis=0) - _ABOVE_LOWEST * deviations) * rooted, rooted)

    def apply(self, series: NDArray) -> NDArray:
        out = series - self.origins
        return np.sqrt(np.maximum(out, 0), out=out, where=self.rooted)

    def undo(self, warped: NDArray, variances: NDArray) -> NDArray:
        """Means, not medians: a square gains the variance."""
        return np.where(self.rooted, np.maximum(warped, 0) ** 2 + variances, warped) + self.origins


class Smoother:
    """Learns from `series`, which has first guesses in its `gaps`, by stochastic expectation-maximisation."""

    def __init__(
        self, series: NDArray, gaps: Gaps, ticks: NDArray, design: Design, rng: np.random.Generator
    ) -> None:
        self.ticks, self.design, self.warp = ticks, design, Warp.of(series, not design.by_turns)
        self.cycles: NDArray
        self.weights = np.ones(len(series), np.float32)
        seasonal = [
            period + shift for period in design.periods[:1] for shift in ((0,) if design.by_turns else (0, 1))
        ]
        lags = np.unique(
            [
                lag
                for lag in (_TURN_LAGS if design.by_turns else _SHORT_LAGS) + seasonal
                if lag <= max(len(series) // 10, 1)
            ]
        )
        residuals = self._without_cycles(self.warp.apply(series), gaps)
        for step in range(_EM_STEPS + 1):
            self.dynamics = Dynamics.of(residuals, lags, self.weights)
            self.weights[: len(_SHORT_LAGS)] = 0.05  # nothing is known of the steps before these
            if step < _EM_STEPS:
                self.dynamics.fill(residuals, gaps, self.weights, rng, _DRAW_TOLERANCE)
                self.weights = self._calm(residuals)
                if not design.by_turns:
                    residuals += self.cycles
                    residuals = self._without_cycles(residuals, gaps)
        self.places = gaps.places
        self.drawn = residuals.flat[gaps.places] + self.cycles.flat[gaps.places]

    def filled(self, series: NDArray, gaps: Gaps) -> NDArray:
        """The means in the `gaps`, which are among those that it has learned from."""
        residuals, drawn = self.warp.apply(series), self.drawn[np.searchsorted(self.places, gaps.places)]
        if self.design.by_turns:
            residuals.flat[gaps.places] = drawn
            self.cycles = like_other_turns(residuals, gaps.mask, self.ticks, self.design.periods[0])
        residuals -= self.cycles
        residuals.flat[gaps.places] = gaps.bridged(residuals)
        self.dynamics.fill(residuals, gaps, self.weights, None, _TOLERANCE)
        cols, means = gaps.cols, residuals.flat[gaps.places] + self.cycles.flat[gaps.places]
        variances = np.bincount(cols, (means - drawn) ** 2) / np.maximum(np.bincount(cols), 1)
        variances = (variances / 2).astype(means.dtype)
        return Warp(self.warp.origins[cols], self.warp.rooted[cols]).undo(means, variances[cols])

    def _without_cycles(self, warped: NDArray, gaps: Gaps) -> NDArray:
        periods = self.design.periods or [1]
        if self.design.by_turns:
            self.cycles = like_other_turns(warped, gaps.mask, self.ticks, periods[0])
            warped.flat[gaps.places] = self.cycles.flat[gaps.places]
        else:
            self.cycles = mean_shape(warped, self.ticks, periods[-1])
        return np.subtract(warped, self.cycles, out=warped)

    def _calm(self, residuals: NDArray) -> NDArray:
        """Each step's weight, as under Student's t: stormy stretches tie their neighbours less."""
        energies, width = self.dynamics.energies(residuals), residuals.shape[1]
        weights = (_DOF + width) / (
            _DOF + np.maximum(scipy.ndimage.uniform_filter1d(energies, _VOLATILITY_STEPS), 0)
        )
        return weights / weights.mean()
