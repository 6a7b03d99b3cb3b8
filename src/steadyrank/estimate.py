"""A fitted factor model, by position: plain arrays and numbers, and what follows from them."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from steadyrank.observations import Observations

Kind = Literal["table", "ratings"]
GAUSSIAN_DOF = 1000.0
_CHUNK = 1 << 16


class Surprise(NamedTuple):
    """One entry per observation, in the order given.

    `expected` is the prediction without that observation, `score` the signed distance from it in
    predictive scales, and `probability` the chance that a clean value lies at least that far away.
    """

    expected: NDArray
    score: NDArray
    probability: NDArray


def _optional() -> NDArray:
    return np.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """Cell (i, j) has mean `col_offsets[j] + col_units[j] * (row_offsets[i] + row_factors[i] @ col_factors[j])`.

    Clean noise is Student's t with `dof` degrees of freedom and squared scale
    `col_units[j]**2 * col_noise[j] * row_noise[i]`. Index -1 stands for a row or column never seen.

    Every field is an array, a float or a string, so a store can walk `dataclasses.fields`.
    An optional array left empty takes the neutral value.
    """

    kind: Kind
    row_factors: NDArray
    col_factors: NDArray
    row_offsets: NDArray
    col_offsets: NDArray
    col_units: NDArray
    col_noise: NDArray
    row_noise: NDArray = field(default_factory=_optional)
    dof: float = GAUSSIAN_DOF
    outlier_share: float = 0.0
    # Errors on observations left out, for the model and for the column centres alone; NaN if unknown.
    # They are root mean squares without gross outliers: in column units for a table, else in the data's.
    held_out_error: float = float("nan")
    baseline_error: float = float("nan")

    def __post_init__(self) -> None:
        if not self.row_noise.size:
            object.__setattr__(self, "row_noise", np.ones(self.shape[0]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_factors), len(self.col_factors)

    @property
    def rank(self) -> int:
        return self.row_factors.shape[1]

    def mean(self, rows: NDArray, cols: NDArray) -> NDArray:
        """The mean at cells, given as two 1-D index arrays."""
        inner = np.where(rows < 0, 0.0, self.row_offsets[rows])
        for start in range(0, len(rows), _CHUNK):
            i, j = rows[start : start + _CHUNK], cols[start : start + _CHUNK]
            products = np.einsum("nk,nk->n", self.row_factors[i], self.col_factors[j])
            inner[start : start + _CHUNK] += np.where((i < 0) | (j < 0), 0, products)
        return _pick(self.col_offsets, cols) + _pick(self.col_units, cols) * inner

    def dense(self, rows: slice | NDArray = slice(None)) -> NDArray:
        """The mean in whole rows: a slice, or an index array."""
        inner = self.row_factors[rows] @ self.col_factors.T + self.row_offsets[rows, None]
        if not isinstance(rows, slice):
            inner[rows < 0] = 0
        return inner * self.col_units + self.col_offsets

    def interval(self, rows: NDArray, cols: NDArray, level: float) -> tuple[NDArray, NDArray]:
        """Low and high ends that hold a new clean observation with probability `level`."""
        mean, half = self.mean(rows, cols), stdtrit(self.dof, (1 + level) / 2) * self._scale(rows, cols)
        return mean - half, mean + half

    def surprise(self, observations: Observations) -> Surprise:
        """How strange each observation is. Pass all those that these rows were fitted to, without NaN."""
        expected = self.mean(observations.rows, observations.cols)
        score = (observations.values - expected) / self._scale(observations.rows, observations.cols)
        return Surprise(expected, score, 2 * stdtr(self.dof, -np.abs(score)))

    def fold_in(self, observations: Observations) -> "Estimate":
        """The estimate for new rows over the same columns. Each row is fitted by itself, robustly."""
        factors = np.zeros((observations.shape[0], self.rank))
        prior = np.diag(1 / (np.mean(self.row_factors**2, axis=0) + 1e-12))
        for row in np.unique(observations.rows):
            own = observations.take(observations.rows == row)
            design, noise = self.col_factors[own.cols], self.col_noise[own.cols]
            target = (own.values - self.col_offsets[own.cols]) / self.col_units[own.cols]
            for _ in range(20):
                weighted = design.T / (noise + (target - design @ factors[row]) ** 2 / 4)
                factors[row] = np.linalg.solve(weighted @ design + prior, weighted @ target)
        return replace(self, row_factors=factors, row_offsets=np.zeros(len(factors)), row_noise=_optional())

    def _scale(self, rows: NDArray, cols: NDArray) -> NDArray:
        return _pick(self.col_units, cols) * np.sqrt(
            _pick(self.col_noise, cols) * _pick(self.row_noise, rows)
        )


def _pick(per_line: NDArray, index: NDArray) -> NDArray:
    """Entries of `per_line`, with its mean for the index -1."""
    return np.where(index < 0, per_line.mean(), per_line[index])
