"""Where censored values lie: the prediction from the rest of the row, cut off at the limit.

Nothing was ever seen past a limit, and real columns trail further there than their other values suggest.
So a prediction grows less sure with its distance from the column's centre, and gains an exponential tail.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.observations import Observations
from steadyrank.factor.limits import Limits, draws_beyond
from steadyrank.factor.posterior.calibration import Prediction
from steadyrank.factor.posterior.folding import resume, runs
from steadyrank.factor.posterior.posterior import Posterior

_EXTRAPOLATION = 0.25  # deviations for each unit of distance from the centre
_TAIL_SHARE, _TAIL_SCALE = 0.35, 0.6  # of the chance; in deviations
_POOLING = 0.2  # towards the common deviation, among columns that share a unit
_WIDEST, _NODES = 2.0, 16


@dataclass(frozen=True, eq=False)
class Beyond:
    """A distribution for each of the `limits`. None goes past its `far_ends`, such as a concentration's 0."""

    limits: Limits
    means: NDArray
    deviations: NDArray
    tails: NDArray
    far_ends: NDArray

    @classmethod
    def of(cls, posterior: Posterior, seen: Observations, alike: NDArray, ranges: NDArray) -> "Beyond":
        """`alike` marks columns in one unit, as logarithms are. `ranges` holds each column's two ends."""
        limits = posterior.limits
        assert limits is not None
        cols, cells = limits.cols, _left_out(posterior, seen, limits)
        if calibration := posterior.calibration:
            low, middle, high = (calibration.quantile(cells, chance) for chance in (0.05, 0.5, 0.95))
            # A column that is nearly all censored has few errors to calibrate with.
            own = np.minimum((high - low) / (2 * ndtri(0.95)), _WIDEST * np.sqrt(cells.variances))
        else:
            middle, own = cells.means, np.sqrt(cells.variances)
        own = np.maximum(own, 1e-6)
        sizes = posterior.col_units[cols] * np.array([np.hypot(own, _EXTRAPOLATION * middle), own])
        typical = posterior.col_units * np.sqrt(posterior.likelihood.noise + posterior.typical_doubts)
        if alike.any():
            sizes *= np.where(alike, np.median(typical[alike]) / typical, 1)[cols] ** _POOLING
        far_ends = ranges[(limits.sides > 0).astype(int), cols]
        far_ends = np.where(limits.sides * (far_ends - limits.ends) > 0, far_ends, limits.sides * np.inf)
        means = posterior.col_centres[cols] + posterior.col_units[cols] * middle
        return cls(limits, means, sizes[0], _TAIL_SCALE * sizes[1], far_ends)

    def quantile(self, probability: NDArray | float, which: NDArray | slice = slice(None)) -> NDArray:
        sides, ends, softness = (
            each[which] for each in (self.limits.sides, self.limits.ends, self.limits.softness)
        )
        means, deviations, far_ends = self.means[which], self.deviations[which], self.far_ends[which]
        further = np.clip(np.where(sides < 0, probability, 1 - probability), 1e-12, 1)
        past, beyond = (log_ndtr(sides * (means - each) / deviations) for each in (far_ends, ends))
        further = further + (1 - further) * np.exp(past - beyond)
        values = means + draws_beyond(ends - means, deviations, sides, softness, further)
        values += sides * self.tails[which] * np.maximum(np.log(_TAIL_SHARE / further), 0)
        nearest = np.where(softness > 0, -np.inf, sides * ends)
        return sides * np.clip(sides * values, nearest, sides * far_ends)

    def mean(self, which: NDArray | slice = slice(None)) -> NDArray:
        return np.mean([self.quantile(node, which) for node in (np.arange(_NODES) + 0.5) / _NODES], axis=0)


def _left_out(posterior: Posterior, seen: Observations, limits: Limits) -> Prediction:
    """Equal observations of one cell share an entry."""
    found, model = np.ones((3, len(limits.rows))), posterior.row_model()
    with serial_blas():
        for run in runs(posterior, seen):
            resume(posterior, run)
            cells = run.side.look(model, np.arange(len(run.rows)))
            at = np.flatnonzero(run.which >= 0)
            found[:, run.which[at]] = cells.means[at], cells.variances[at], cells.scales[at]
    means, variances, scales = found[:, limits.find(limits.rows, limits.cols, limits.values)]
    return Prediction(limits.cols, means, variances, scales, np.zeros(len(means)))
