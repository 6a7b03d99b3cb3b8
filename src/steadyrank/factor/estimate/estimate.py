"""The `Estimate`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from steadyrank.backends.cpu.entries import entries
from steadyrank.backends.cpu.kernels.records import Columns, Prior
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.factor.estimate.doubt import doubt_by_count, doubt_by_pattern
from steadyrank.factor.estimate.packing import (
    GAUSSIAN_DOF,
    LEAST_NOISE,
    SINGLE_NOISE,
    Mixture,
    Tails,
    pack_columns,
    pack_prior,
)
from steadyrank.factor.estimate.rows import RowSide, room_for_last_pass, row_ranges, standard_block

Kind = Literal["table", "ratings"]


class Surprise(NamedTuple):
    """One entry per observation, in the order given.

    `expected` is the prediction without that observation, and `score` the signed distance from it in
    predictive scales.
    """

    expected: NDArray
    score: NDArray


def _optional() -> NDArray:
    return np.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """The mean of cell (i, j) is

        col_offsets[j] + col_units[j] * (row_offsets[i] + row_factors[i] @ col_factors[j])

    Clean noise is Student's t with `dof` degrees of freedom and squared scale
    `col_units[j]**2 * col_noise[j] * row_noise[i]`. Index -1 stands for a row or column never seen.

    Every field is an array, a float or a string, so a store can walk `dataclasses.fields`.
    An optional array left empty takes the neutral value. Variances are in column units.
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
    row_dof: float = GAUSSIAN_DOF
    outlier_share: float = 0.0
    tolerance: float = 0.0  # see `Tails`
    # Errors on observations left out, for the model and for the column centres alone; NaN if unknown.
    # They are root mean squares without gross outliers: in column units for a table, else in the data's.
    held_out_error: float = float("nan")
    baseline_error: float = float("nan")
    # The prior over a row's (factors, offset): a mixture, shifted by the hints of the columns it has.
    prior_weights: NDArray = field(default_factory=_optional)
    prior_means: NDArray = field(default_factory=_optional)
    prior_covariances: NDArray = field(default_factory=_optional)
    col_hints: NDArray = field(default_factory=_optional)
    # Posterior variances of a column's (factors, offset), and the variance within which nothing is flagged.
    col_variances: NDArray = field(default_factory=_optional)
    col_floors: NDArray = field(default_factory=_optional)
    # The variance that the row's uncertainty adds in each column, for a row with the typical count
    # of clean observations, and each row's own count.
    col_doubt: NDArray = field(default_factory=_optional)
    typical_count: float = 1.0
    row_counts: NDArray = field(default_factory=_optional)
    # For a well-filled table, the columns in which each row has a clean observation, as packed bits.
    row_patterns: NDArray = field(default_factory=_optional)
    # Multipliers of the predictive scale, for intervals and for outlier scores.
    interval_factor: float = 1.0
    score_factor: float = 1.0
    # Straight after a fit: each observation's residual without it, and its predictive variance.
    last_pass: NDArray = field(default_factory=_optional)

    def __post_init__(self) -> None:
        (height, width), size = self.shape, self.rank + 1
        neutral = {
            "row_noise": lambda: np.ones(height),
            "row_counts": lambda: np.full(height, self.typical_count),
            "prior_weights": lambda: np.ones(1),
            "prior_means": lambda: np.zeros((1, size)),
            "prior_covariances": self._row_moments,
            "col_variances": lambda: np.zeros((width, size)),
            "col_floors": lambda: np.zeros(width),
            "col_doubt": lambda: np.zeros(width),
        }
        for name, make in neutral.items():
            if not getattr(self, name).size:
                object.__setattr__(self, name, make())

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches: loaded read-only or unaligned, they would not suit the compiled kernels."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_factors), len(self.col_factors)

    @property
    def rank(self) -> int:
        return self.row_factors.shape[1]

    def mean(self, rows: NDArray, cols: NDArray) -> NDArray:
        """The mean at cells, given as two 1-D index arrays."""
        products = entries(self.row_factors, self.col_factors, rows, cols)
        inner = np.where(rows < 0, 0.0, self.row_offsets[rows] + np.where(cols < 0, 0, products))
        return _pick(self.col_offsets, cols) + _pick(self.col_units, cols) * inner

    def dense(self, rows: slice | NDArray = slice(None)) -> NDArray:
        """The mean in whole rows: a slice, or an index array."""
        inner = self.row_factors[rows] @ self.col_factors.T + self.row_offsets[rows, None]
        if not isinstance(rows, slice):
            inner[rows < 0] = 0
        return inner * self.col_units + self.col_offsets

    def interval(self, rows: NDArray, cols: NDArray, level: float) -> tuple[NDArray, NDArray]:
        """Low and high ends that hold a new clean observation with probability `level`."""
        noise = _pick(self.col_noise, cols) + self._row_doubt(rows, cols)
        variance = np.where(rows < 0, 1, self.row_noise[rows]) * noise + self._col_doubt(rows, cols)
        quantile = stdtrit(self.dof, (1 + level) / 2) * self.interval_factor
        mean, half = self.mean(rows, cols), quantile * _pick(self.col_units, cols) * np.sqrt(variance)
        return mean - half, mean + half

    def surprise(self, observations: Observations) -> Surprise:
        """How strange each observation is. Give each row with all that it was fitted to, and no NaN."""
        judged = np.empty((len(observations), 2))
        for rows, places, side in self._sides(observations):
            side.means[:, :-2], side.means[:, -2] = self.row_factors[rows], self.row_offsets[rows]
            side.rows.scales[:] = self.row_noise[rows]
            judged[places] = side.judge(*self._packed)
        return self.scored(observations, judged)

    def scored(self, observations: Observations, judged: NDArray) -> Surprise:
        """`surprise`, from the observations' part of `last_pass`."""
        residual, variance = judged.T
        score = residual / np.sqrt(
            np.maximum(variance * self.score_factor**2, self.col_floors[observations.cols])
        )
        # Subtracting a far outlier's residual from its value would leave only rounding.
        expected = observations.values - residual * self.col_units[observations.cols]
        far = np.flatnonzero(np.abs(residual) > 1e3)
        expected[far] = self.mean(observations.rows[far], observations.cols[far])
        return Surprise(expected, score)

    def threshold(self, false_alarm: float) -> float:
        """The size that a clean observation's score exceeds with probability `false_alarm`."""
        return float(-stdtrit(self.dof, false_alarm / 2))

    def fold_in(
        self, observations: Observations, device: Device = None, keep_pass: bool = False
    ) -> "Estimate":
        """The estimate for new rows over the same columns. Each row is fitted by itself, robustly."""
        height = observations.shape[0]
        factors, offsets = np.zeros((height, self.rank)), np.zeros(height)
        noise, counts = np.ones(height), np.zeros(height)
        patterns = np.zeros((height * bool(self.row_patterns.size), -(-self.shape[1] // 8)), np.uint8)
        last_pass = room_for_last_pass(len(observations) * keep_pass)
        for rows, places, side in self._sides(observations, device):
            side.fit_afresh(*self._packed, last_pass[places])
            last_pass[places] = side.in_given_order(last_pass[places])
            factors[rows], offsets[rows] = side.means[:, :-2], side.means[:, -2] * (self.kind == "ratings")
            noise[rows], counts[rows] = side.rows.scales, side.rows.counts
            if patterns.size:
                patterns[rows] = side.patterns()
        fitted = replace(self, row_factors=factors, row_offsets=offsets, row_noise=noise, row_counts=counts)
        return replace(fitted, row_patterns=patterns, last_pass=last_pass)

    def _row_doubt(self, rows: NDArray, cols: NDArray) -> NDArray:
        values, vectors = np.linalg.eigh(self._prior().merged().covariances[0, :-1, :-1])
        loadings = self._columns()[:, :-1] @ vectors * np.sqrt(np.maximum(values, 0))
        unknown = _pick(np.sum(loadings**2, axis=1) + LEAST_NOISE, cols)
        support = np.where(rows < 0, 0, self.row_counts[rows] / self.typical_count)
        doubt = doubt_by_count(unknown, _pick(self.col_doubt, cols), support)
        if self.row_patterns.size:
            seen = (rows >= 0) & (cols >= 0)
            doubt[seen] = doubt_by_pattern(
                self.row_patterns, loadings, self.col_noise, rows[seen], cols[seen]
            )
        return doubt

    def _col_doubt(self, rows: NDArray, cols: NDArray) -> NDArray:
        """A column never seen could be any of those seen."""
        columns = np.column_stack([self.col_factors, self.col_offsets / self.col_units.mean()])
        variances = np.vstack([self.col_variances, columns.var(axis=0) + self.col_variances.mean(axis=0)])
        few = len(rows) < len(self.row_factors)
        squares = (self.row_factors[rows] if few else self.row_factors) ** 2
        factors = entries(squares, variances[:, :-1], np.arange(len(rows)) if few else rows, cols)
        return np.where(rows < 0, 0, factors) + variances[cols, -1]

    def _sides(
        self, observations: Observations, device: Device = None
    ) -> Iterator[tuple[slice, slice, RowSide]]:
        """Ranges of rows, with the places of their observations, ready to be solved."""
        for rows, places, part in row_ranges(observations):
            block = standard_block(part, self.col_offsets, self.col_units)
            side = RowSide(block, self.rank, self._packed[0].means.dtype, device)
            if self.col_hints.size:
                sums = side.block.times(np.ones_like(side.block.values), self.col_hints)
                side.shifts[:, :-1] = sums / np.sqrt(np.maximum(side.lengths, 1))[:, None]
            yield rows, places, side

    @cached_property
    def _packed(self) -> tuple[Columns, Prior]:
        variances = np.insert(self.col_variances, self.rank, 0, axis=1)
        noise = np.maximum(self.col_noise, LEAST_NOISE)
        tails = Tails(self.row_dof, self.dof, self.outlier_share, self.tolerance)
        dtype = np.float32 if self.kind == "ratings" and noise.min() > SINGLE_NOISE else np.float64
        columns = pack_columns(self._columns(), variances, noise, self.col_floors, dtype)
        return columns, pack_prior(self._prior(), tails, dtype)

    def _columns(self) -> NDArray:
        """Each column as (factors, whether rows have offsets, 0)."""
        ends = float(self.kind == "ratings"), 0.0
        return np.hstack([self.col_factors, np.broadcast_to(ends, (self.shape[1], 2))])

    def _prior(self) -> Mixture:
        means = np.pad(self.prior_means, ((0, 0), (0, 1)), constant_values=1)
        return Mixture(self.prior_weights, means, np.pad(self.prior_covariances, ((0, 0), (0, 1), (0, 1))))

    def _row_moments(self) -> NDArray:
        rows = np.column_stack([self.row_factors, self.row_offsets]).astype(float)
        moments = rows.T @ rows / len(rows)
        return (moments + np.diag(1e-6 * moments.diagonal() + LEAST_NOISE))[None]


def _pick(per_line: NDArray, index: NDArray) -> NDArray:
    """Entries of `per_line`, with its mean for the index -1."""
    return np.where(index < 0, per_line.mean(), per_line[index])
