"""Folds of cells, and fits that are judged on the cells they did not see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.automatic.convex.offsets import deviation, fit_offsets, quantile_level
from steadyrank.estimate import Kind
from steadyrank.exact.completion import solve
from steadyrank.exact.solution import Solution
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Squared
from steadyrank.observations import Observations

SEARCH_TOL = 1e-2
_HELD_SHARE, _MOST_HELD, _WANTED_HELD, _MOST_FOLDS = 0.1, 50_000, 600, 3
_CAP = 4.0  # robust deviations, beyond which a held cell counts the same for every fit
_POWER_STEPS = 15


class Trial(NamedTuple):
    """A fit on each fold, and the residuals in the held cells. Without solutions it is B = 0."""

    loss: CellLoss
    penalty: float
    solutions: list[Solution]
    residuals: NDArray

    @property
    def rank(self) -> int:
        return max((solution.rank for solution in self.solutions), default=0)


@dataclass
class Folds:
    """Both parts of each fold have the training part's offsets removed."""

    training: list[Observations]
    held: list[Observations]
    held_places: NDArray
    norm_weights: tuple[NDArray, NDArray]
    floors: NDArray  # for each held cell, a deviation below which its column's ties make a scale meaningless
    least: float
    work: float = 0.0

    @classmethod
    def of(
        cls, cells: Observations, kind: Kind, loss: CellLoss | None, floors: NDArray, least: float, seed: int
    ) -> "Folds":
        size = int(np.clip(_HELD_SHARE * len(cells), 1, _MOST_HELD))
        count = min(-(-_WANTED_HELD // size), _MOST_FOLDS, len(cells))
        places = np.random.default_rng(seed).choice(len(cells), (count, size), replace=False)
        training, held = [], []
        for fold in places:
            part = cells.take(np.delete(np.arange(len(cells)), fold))
            offsets = fit_offsets(part, kind, loss, least)
            training.append(offsets.removed(part))
            held.append(offsets.removed(cells.take(fold)))
        return cls(
            training, held, places.ravel(), count_weights(cells), floors[cells.cols[places.ravel()]], least
        )

    @property
    def offset_residuals(self) -> NDArray:
        return np.concatenate([held.values for held in self.held])

    def deviation(self, trial: Trial) -> float:
        return deviation(trial.residuals, self.least)

    def trial(self, loss: CellLoss, penalty: float, start: Trial) -> Trial:
        solutions = [
            solve(
                part,
                loss,
                penalty,
                norm_weights=self.norm_weights,
                tol=SEARCH_TOL,
                warm_start=warm,
                progress=False,
            )
            for part, warm in zip(self.training, start.solutions or [None] * len(self.held), strict=True)
        ]
        self.work += sum(map(work, solutions))
        fitted = [
            solution.predict(held.rows, held.cols)
            for solution, held in zip(solutions, self.held, strict=True)
        ]
        return Trial(loss, penalty, solutions, self.offset_residuals - np.concatenate(fitted))

    def errors(self, best: Trial, *others: Trial) -> list[float]:
        """The held-out error of `others` over that of `best`, on one scale that outliers do not move."""
        cap = _CAP * np.maximum(self.deviation(best), self.floors)
        level = quantile_level(best.loss)

        def error(trial: Trial) -> float:
            residuals = (
                trial.residuals if isinstance(best.loss, Squared) else np.clip(trial.residuals, -cap, cap)
            )
            costs = residuals**2 if level is None else np.maximum(level * residuals, (level - 1) * residuals)
            return float(costs.mean()) + 1e-300

        return [error(trial) / error(best) for trial in others]

    def largest_penalty(self, loss: CellLoss) -> float:
        """About the penalty from which B = 0: the spectral norm of the slopes there, by power iteration."""
        part, (row_weights, col_weights) = self.training[0], self.norm_weights
        values = slopes(loss, part.values) / (row_weights[part.rows] * col_weights[part.cols])
        largest = np.abs(values).max() or 1.0
        matrix = scipy.sparse.csr_array((values / largest, (part.rows, part.cols)), part.shape)
        vector = np.random.default_rng(0).standard_normal(part.shape[1])
        for _ in range(_POWER_STEPS):
            vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
        return float(np.sqrt(np.linalg.norm(vector)) or 1) * largest / len(part)


def slopes(loss: CellLoss, residuals: NDArray) -> NDArray:
    if (level := quantile_level(loss)) is None:
        return 2 * (np.clip(residuals, -loss.kappa, loss.kappa) if isinstance(loss, Huber) else residuals)
    return (level - (residuals < 0)) * (2 if isinstance(loss, Absolute) else 1)


def work(solution: Solution) -> float:
    """Solver iterations times rank."""
    return float(sum(max(record.rank, 1) for record in solution.history))


def count_weights(cells: Observations) -> tuple[NDArray, NDArray]:
    """The fourth root of each line's count: rarely seen lines are shrunk less than by the plain norm."""
    rows = np.maximum(np.bincount(cells.rows, minlength=cells.shape[0]), 1)
    cols = np.maximum(np.bincount(cells.cols, minlength=cells.shape[1]), 1)
    return (rows / rows.mean()) ** 0.25, (cols / cols.mean()) ** 0.25
