"""Fill a series' gaps from its cycles and its dynamics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from steadyrank.series.cycles import like_other_turns, mean_shape
from steadyrank.series.dynamics import Dynamics

_SHORT_LAGS = [1, 2, 3]
_EM_STEPS = 3
_DRAW_TOLERANCE, _TOLERANCE = 0.05, 0.002
_DOF, _VOLATILITY_STEPS = 20.0, 9
_SKEWED, _ABOVE_LOWEST = 0.3, 0.1  # in column deviations


class Design(NamedTuple):
    """`periods` are in steps. With `by_turns`, each turn of the first has a shape of its own."""

    periods: list[int]
    by_turns: bool = False


class Warp(NamedTuple):
    """Square roots for the columns that are skewed upwards, whose changes grow with their level."""

    origins: NDArray
    rooted: NDArray

    @classmethod
    def of(cls, series: NDArray) -> "Warp":
        sample = series[:: len(series) // 20_000 + 1]
        centred, deviations = sample - sample.mean(axis=0), sample.std(axis=0) + 1e-9
        rooted = np.mean((centred / deviations) ** 3, axis=0) > _SKEWED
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
        self, series: NDArray, gaps: NDArray, ticks: NDArray, design: Design, rng: np.random.Generator
    ) -> None:
        self.ticks, self.design, self.warp = ticks, design, Warp.of(series)
        self.cycles: NDArray
        self.weights = np.ones(len(series), np.float32)
        seasonal = [
            period + shift for period in design.periods[:1] for shift in ((0,) if design.by_turns else (0, 1))
        ]
        lags = np.unique([lag for lag in _SHORT_LAGS + seasonal if lag <= max(len(series) // 10, 1)])
        residuals = self._without_cycles(self.warp.apply(series), gaps)
        for step in range(_EM_STEPS + 1):
            self.dynamics = Dynamics.of(residuals, lags, self.weights)
            self.weights[: len(_SHORT_LAGS)] = 0.05  # nothing is known of the steps before these
            if step < _EM_STEPS:
                noise = self.dynamics.draw(self.weights, rng)
                self.dynamics.fill(residuals, gaps, self.weights, noise, _DRAW_TOLERANCE)
                self.weights = self._calm(residuals)
                if not design.by_turns:
                    residuals += self.cycles
                    residuals = self._without_cycles(residuals, gaps)
        self.drawn = np.add(residuals, self.cycles, out=residuals)

    def filled(self, series: NDArray, gaps: NDArray) -> NDArray:
        """The means in the `gaps`, in their order. These are among the gaps that it has learned from."""
        residuals = np.where(gaps, self.drawn, self.warp.apply(series))
        if self.design.by_turns:
            self.cycles = like_other_turns(residuals, gaps, self.ticks, self.design.periods[0])
        residuals -= self.cycles
        residuals[gaps] = interpolated(residuals, gaps)[gaps]
        self.dynamics.fill(residuals, gaps, self.weights, None, _TOLERANCE)
        cols, means = np.nonzero(gaps)[1], residuals[gaps] + self.cycles[gaps]
        variances = np.bincount(cols, (means - self.drawn[gaps]) ** 2, gaps.shape[1]) / np.maximum(
            gaps.sum(axis=0), 1
        )
        return Warp(self.warp.origins[cols], self.warp.rooted[cols]).undo(means, variances[cols] / 2)

    def _without_cycles(self, warped: NDArray, gaps: NDArray) -> NDArray:
        periods = self.design.periods or [1]
        if self.design.by_turns:
            self.cycles = like_other_turns(warped, gaps, self.ticks, periods[0])
            warped[gaps] = self.cycles[gaps]
        else:
            self.cycles = mean_shape(warped, self.ticks, periods[-1])
        return np.subtract(warped, self.cycles, out=warped)

    def _calm(self, residuals: NDArray) -> NDArray:
        """Each step's weight, as under Student's t: stormy stretches tie their neighbours less."""
        innovations, width = self.dynamics.innovations(residuals), residuals.shape[1]
        energies = np.einsum("tj,tj->t", innovations, self.dynamics.precision_times(innovations))
        weights = (_DOF + width) / (_DOF + np.maximum(uniform_filter1d(energies, _VOLATILITY_STEPS), 0))
        return weights / weights.mean()


def neighbours(gaps: NDArray) -> tuple[NDArray, NDArray]:
    """For each cell, the last step up to it at which its column was seen, and the next; -1 and the length if
    none.
    """
    steps = np.arange(len(gaps), dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(gaps, -1, steps), axis=0)
    return before, np.minimum.accumulate(np.where(gaps, len(gaps), steps)[::-1], axis=0)[::-1]


def interpolated(series: NDArray, gaps: NDArray) -> NDArray:
    """Straight lines across the gaps; 0 in a column that was never seen."""
    out, steps = np.zeros_like(series), np.arange(len(series))
    for col in np.flatnonzero(~gaps.all(axis=0)):
        seen = np.flatnonzero(~gaps[:, col])
        out[:, col] = np.interp(steps, seen, series[seen, col])
    return out
