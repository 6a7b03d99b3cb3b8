"""Detection limits that belong to the samples, as in mass spectrometry.

Cell (i, j) goes undetected with probability Phi((limit_i - value) / softness), whatever its column.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.observations import Observations
from steadyrank.factor.limits import Limits, column_gaussians, hazard

_ROUNDS, _NEWTON_STEPS, _MOST_CELLS = 6, 12, 300_000
_FEWEST_COLUMNS, _LEAST_CORRELATION = 30, 0.3
_SOFTNESS_RANGE = 0.1, 3.0  # in natural logarithms


@dataclass(frozen=True, eq=False)
class SoftLimits:
    """Each column's mean and deviation, against which any row's limit is found. NaN if it has none."""

    levels: NDArray
    deviations: NDArray
    typical: float
    softness: float

    @classmethod
    def of(cls, exact: Observations, rows: NDArray, cols: NDArray) -> "SoftLimits":
        """By turns, the columns given the limits and the limits given the columns."""
        none = np.zeros(exact.shape[1])
        soft = cls(none, none, float(np.quantile(exact.values, 0.05)), 0.5)
        ends = np.full(exact.shape[0], soft.typical)
        for _ in range(_ROUNDS):
            sides, softness = np.full(len(rows), -1), np.full(len(rows), soft.softness)
            levels, deviations = column_gaussians(
                exact, Limits(rows, cols, ends[rows], ends[rows], sides, softness), steps=8
            )
            soft = replace(soft, levels=levels, deviations=deviations)
            ends = soft.row_limits(exact, rows, cols)
            soft = replace(soft, typical=float(np.median(ends[np.unique(rows)])))
            soft = replace(soft, softness=soft._likeliest_softness(exact, rows, cols, ends))
        return soft

    def row_limits(self, exact: Observations, rows: NDArray, cols: NDArray) -> NDArray:
        """A probit regression for each row by itself, with a weak pull to the typical limit."""
        owners, levels, sides, deviations = self._cells(exact, rows, cols)
        spreads, ends = np.hypot(deviations, self.softness), np.full(exact.shape[0], self.typical)
        for _ in range(_NEWTON_STEPS):
            scores = sides * (ends[owners] - levels) / spreads
            pulls = hazard(scores)
            slopes = np.bincount(owners, -sides * pulls / spreads, len(ends)) + self.typical - ends
            curvatures = np.bincount(owners, pulls * np.maximum(pulls - scores, 0) / spreads**2, len(ends))
            ends += slopes / (curvatures + 1)
        return ends

    def _likeliest_softness(self, exact: Observations, rows: NDArray, cols: NDArray, ends: NDArray) -> float:
        from scipy.optimize import minimize_scalar
        from scipy.special import log_ndtr

        step = (len(exact) + len(rows)) // _MOST_CELLS + 1
        owners, levels, sides, deviations = (each[::step] for each in self._cells(exact, rows, cols))
        gaps = sides * (levels - ends[owners])
        found = minimize_scalar(
            lambda softness: -log_ndtr(gaps / np.hypot(deviations, softness)).sum(),
            bounds=_SOFTNESS_RANGE,
            options={"xatol": 0.01},
        )
        return float(found.x)

    def _cells(self, exact: Observations, rows: NDArray, cols: NDArray) -> tuple[NDArray, ...]:
        """Rows, levels, sides of the limit and deviations: of the detected cells, then of the others."""
        return (
            np.append(exact.rows, rows),
            np.append(exact.values, self.levels[cols]),
            np.repeat([1, -1], [len(exact), len(rows)]),
            np.append(np.zeros(len(exact)), self.deviations[cols]),
        )


def faint_columns_lack_more(exact: Observations, lacking: NDArray) -> bool:
    """Whether the share of a column's cells that are `lacking` falls with the level of its others."""
    counts = np.bincount(exact.cols, minlength=exact.shape[1])
    seen = counts > 0
    shares = lacking[seen] / (lacking + counts)[seen]
    levels = np.bincount(exact.cols, exact.values, len(counts))[seen] / counts[seen]
    if np.count_nonzero(shares) < _FEWEST_COLUMNS or not (np.ptp(shares) and np.ptp(levels)):
        return False
    # Mid-ranks. Importing scipy.stats would take longer than a small fit.
    ranks: list = [
        sum(np.sort(each).searchsorted(each, side) for side in ("left", "right")) for each in (shares, levels)
    ]
    correlation = np.corrcoef(ranks)[0, 1]
    return bool(correlation < -max(_LEAST_CORRELATION, 3 / np.sqrt(len(shares))))
