"""Robust row and column offsets, which the low-rank part is fitted on top of."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.solution import Solution
from steadyrank.core.observations import Observations
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Quantile, Squared

_ROUNDS, _WARM_ROUNDS = 8, 3
_KAPPA = 2.5  # in robust deviations
_SETTLED = 1e-3  # a mean squared move of the offsets, over the noise
_SAMPLE = 100_000


class Offsets(NamedTuple):
    """`shrinkage` is the prior's weight for rows and for columns, in observations."""

    level: float
    rows: NDArray
    cols: NDArray
    shrinkage: tuple[float, float]

    def removed(self, cells: Observations) -> Observations:
        values = cells.values - self.level - self.rows[cells.rows] - self.cols[cells.cols]
        return Observations(cells.rows, cells.cols, values, cells.shape)


def deviation(residuals: NDArray, least: float) -> float:
    """The median absolute residual, scaled to a Gaussian's deviation."""
    return max(1.4826 * float(np.median(np.abs(residuals[:: len(residuals) // _SAMPLE + 1]))), least)


def quantile_level(loss: CellLoss | None) -> float | None:
    return loss.level if isinstance(loss, Quantile) else 0.5 if isinstance(loss, Absolute) else None


def fit_offsets(
    cells: Observations,
    alike: bool,
    loss: CellLoss | None,
    least: float,
    start: Offsets | None = None,
    low_rank: Solution | None = None,
) -> Offsets:
    """Huber estimates of what `low_rank` leaves, shrunk by a learned prior. A table's rows have none."""
    rounds = _ROUNDS if start is None else _WARM_ROUNDS
    rows, cols = map(np.zeros, cells.shape)
    start = start or Offsets(0.0, rows, cols, (5.0, 5.0 if alike else 1e-3))
    level, offsets, shrinkage = start.level, [start.rows, start.cols], list(start.shrinkage)
    lines, residuals = (cells.rows, cells.cols), start.removed(cells).values
    if low_rank is not None:
        residuals -= low_rank.predict(*lines)
    for _ in range(rounds):
        if isinstance(loss, Squared):
            weights = np.ones_like(residuals)
        else:
            weights = Huber(_KAPPA * deviation(residuals, least)).irls_weights(residuals)
        noise = np.mean((weights * residuals) ** 2)
        level += (shift := weights @ residuals / weights.sum())
        residuals -= shift
        moved = shift**2
        for axis in (1, 0) if alike else (1,):
            support = np.bincount(lines[axis], weights, cells.shape[axis])
            sums = np.bincount(lines[axis], weights * residuals, cells.shape[axis]) + support * offsets[axis]
            updated = sums / (support + shrinkage[axis])
            residuals -= (updated - offsets[axis])[lines[axis]]
            moved += support @ (updated - offsets[axis]) ** 2 / support.sum()
            offsets[axis] = updated
            if alike and noise and low_rank is None:
                variance = np.mean((updated**2 + noise / (support + shrinkage[axis]))[support > 0])
                shrinkage[axis] = noise / variance
        if low_rank is not None and moved < _SETTLED * noise:
            break
    if (quantile := quantile_level(loss)) is not None:
        level += np.quantile(residuals, quantile)
    return Offsets(level, offsets[0], offsets[1], (shrinkage[0], shrinkage[1]))
