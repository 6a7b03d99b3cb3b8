"""Folds of cells, and fits that are judged on the cells they did not see."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.convex.completion import solve
from steadyrank.convex.solution import Solution
from steadyrank.convex.tuning.offsets import Offsets, deviation, fit_offsets, quantile_level
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.losses.cellwise import CellLoss, Huber, Squared

_SEARCH_TOL = 1e-2
_HELD_SHARE, _MOST_HELD, _WANTED_HELD, _MOST_FOLDS = 0.1, 50_000, 600, 3
_CAP = 6.0  # robust deviations, beyond which a held cell counts the same for every fit
_GROSS = 100.0  # units
_POWER_STEPS = 15


class Fit(NamedTuple):
    """Offsets, and the low-rank matrix on top of them; None is B = 0."""

    offsets: Offsets
    solution: Solution | None = None

    @property
    def rank(self) -> int:
        return self.solution.rank if self.solution else 0

    def residuals(self, cells: Observations) -> NDArray:
        low_rank = self.solution.predict(cells.rows, cells.cols) if self.solution else 0
        return self.offsets.removed(cells).values - low_rank


class Trial(NamedTuple):
    """A fit on each fold, and the residuals in the held cells."""

    loss: CellLoss
    penalty: float
    fits: list[Fit]
    residuals: NDArray

    @property
    def rank(self) -> int:
        return max(fit.rank for fit in self.fits)


class Folds:
    """A tenth of the cells is held out; of small data, up to three tenths in turn.

    `alike` says that the columns share one scale, so that rows have offsets too.
    `floors` has a deviation for each column, below which its ties make a robust scale meaningless.
    """

    def __init__(
        self,
        cells: Observations,
        alike: bool,
        unit: float,
        floors: NDArray,
        least: float,
        seed: int,
        device: Device,
    ) -> None:
        size = int(np.clip(_HELD_SHARE * len(cells), 1, _MOST_HELD))
        count = min(-(-_WANTED_HELD // size), _MOST_FOLDS, len(cells))
        places = np.random.default_rng(seed).choice(len(cells), (count, size), replace=False)
        self.training = [cells.take(np.delete(np.arange(len(cells)), fold)) for fold in places]
        self.held = [cells.take(fold) for fold in places]
        self.cells, self.all_held = cells, cells.take(places.ravel())
        self.alike, self.floors, self.least = alike, floors[self.all_held.cols], least
        self.norm_weights = count_weights(cells)
        self.gross = cells.take(np.abs(cells.values) > _GROSS * unit)
        self.device = device

    def deviation(self, trial: Trial) -> float:
        return deviation(trial.residuals, self.least)

    def offsets_alone(self, alike: bool, loss: CellLoss | None) -> Trial:
        fits = [Fit(fit_offsets(part, alike, loss, self.least)) for part in self.training]
        return self._judged(loss or Huber(1.0), np.inf, fits)

    def trial(self, loss: CellLoss, penalty: float, start: Trial) -> Trial:
        fits = [
            self.refit(part, loss, penalty, fit, tol=_SEARCH_TOL, progress=False)
            for part, fit in zip(self.training, start.fits, strict=True)
        ]
        return self._judged(loss, penalty, fits)

    def refit(self, cells: Observations, loss: CellLoss, penalty: float, start: Fit, **options: Any) -> Fit:
        """The offsets given the earlier matrix, and then the matrix given those."""
        offsets = fit_offsets(cells, self.alike, loss, self.least, start.offsets, start.solution)
        options |= {"norm_weights": self.norm_weights, "warm_start": start.solution, "device": self.device}
        solution = solve(offsets.removed(cells), loss, penalty, **options)
        return Fit(offsets, solution)

    def _judged(self, loss: CellLoss, penalty: float, fits: list[Fit]) -> Trial:
        residuals = [fit.residuals(held) for fit, held in zip(fits, self.held, strict=True)]
        return Trial(loss, penalty, fits, np.concatenate(residuals))

    def errors(self, best: Trial, *others: Trial) -> list[float]:
        """The held-out error of `others` over that of `best`, on one scale that outliers do not move."""
        cap = _CAP * np.maximum(self.deviation(best), self.floors)
        pinball = quantile_level(best.loss) is not None

        def error(trial: Trial) -> float:
            residuals = (
                trial.residuals if isinstance(best.loss, Squared) else np.clip(trial.residuals, -cap, cap)
            )
            costs = residuals * (best.loss.derivative(residuals) if pinball else residuals)
            return float(costs.mean()) + 1e-300

        return [error(trial) / error(best) for trial in others]

    def largest_penalty(self, start: Trial) -> float:
        """About the penalty from which B = 0: the norm of the slopes there."""
        part = self.training[0]
        return (self._dual_norm(part, start.loss.derivative(start.fits[0].residuals(part))) or 1.0) / len(
            part
        )

    def noise_penalty(self, start: Trial) -> float:
        """About the norm of the slopes with random signs. Below it, the rank soars."""
        part = self.training[0]
        sample = part.take(np.arange(0, len(part), len(part) // _MOST_HELD + 1))
        slopes = start.loss.derivative(start.fits[0].residuals(sample))
        return float(np.sqrt(np.mean(slopes**2))) * self._norm_of_signs / len(part)

    @cached_property
    def _norm_of_signs(self) -> float:
        part = self.training[0]
        return self._dual_norm(part, np.random.default_rng(0).choice([-1, 1], len(part)))

    def least_penalty(self, loss: CellLoss) -> float:
        """Below this, gross errors could outweigh the penalty, and the optimum follow them however far."""
        if isinstance(loss, Squared) or not len(self.gross):
            return 0.0
        return 1.1 * self._dual_norm(self.gross, loss.derivative(self.gross.values)) / len(self.training[0])

    def _dual_norm(self, cells: Observations, values: NDArray) -> float:
        """By power iteration."""
        values = values / (self.norm_weights[0][cells.rows] * self.norm_weights[1][cells.cols])
        largest = np.abs(values).max() or 1.0
        matrix = scipy.sparse.csr_array((values / largest, (cells.rows, cells.cols)), cells.shape)
        vector = np.random.default_rng(0).standard_normal(cells.shape[1])
        for _ in range(_POWER_STEPS):
            vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
        return float(np.sqrt(np.linalg.norm(vector)) * largest)


def count_weights(cells: Observations) -> tuple[NDArray, NDArray]:
    """The fourth root of each line's count: rarely seen lines are shrunk less than by the plain norm."""
    rows = np.maximum(np.bincount(cells.rows, minlength=cells.shape[0]), 1)
    cols = np.maximum(np.bincount(cells.cols, minlength=cells.shape[1]), 1)
    return (rows / rows.mean()) ** 0.25, (cols / cols.mean()) ** 0.25
