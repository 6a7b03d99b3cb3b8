"""The `Posterior`."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.entries import entries
from steadyrank.backends.gaussians import Mixture, RowSystem
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.factor.likelihoods import Likelihood
from steadyrank.factor.limits import Limits
from steadyrank.factor.posterior.calibration import Calibration, Prediction
from steadyrank.factor.posterior.doubt import doubt_by_count, doubt_by_pattern
from steadyrank.factor.priors.columns import free_entries
from steadyrank.factor.priors.scales import RowScales
from steadyrank.factor.rows import RowModel, Surprise
from steadyrank.factor.scaling import Kind
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import working_precision

ROW_FIELDS = ("row_factors", "row_offsets", "row_scales", "row_counts", "row_patterns")
"""The arrays with an entry for each row."""


class HeldOutErrors(NamedTuple):
    """Root mean squares without gross outliers: in column units for a table, else in the data's.

    NaN if unknown.
    """

    model: float = float("nan")
    baseline: float = float("nan")
    """Of each column's mean."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """Cell (i, j) is col_centres[j] + col_units[j] * (signal + noise), where

        signal = row_factors[i] @ col_factors[j] + row_offsets[i] + col_offsets[j]

    up to the `calibration`. Index -1 stands for a row or column never seen.
    """

    kind: Kind
    col_centres: NDArray
    col_units: NDArray
    col_factors: NDArray
    col_offsets: NDArray
    col_covariances: NDArray
    """Of each column's z, as in `backends.gaussians`: a matrix, or just its diagonal."""
    likelihood: Likelihood
    prior: Mixture
    scale_prior: RowScales = field(default_factory=RowScales)
    col_hints: NDArray = field(default_factory=lambda: np.empty(0))
    """A row's prior is shifted by the sum of its columns' hints, over the root of their count."""

    empty_row: NDArray
    """The factors of a row with no observation."""
    row_factors: NDArray
    row_offsets: NDArray
    row_scales: NDArray
    row_counts: NDArray
    """Of clean observations."""
    row_patterns: NDArray = field(default_factory=lambda: np.empty(0))
    """For a well-filled table, the columns of each row's clean observations, as packed bits."""
    learned_from: int = 0
    """The number of observations that taught the columns."""
    typical_count: float = 1.0
    typical_doubts: NDArray
    """The variance that a row with the typical count adds in each column."""

    calibration: Calibration | None = None
    interval_factor: float = 1.0
    """Without a calibration, intervals are the likelihood's, this much wider."""
    held_out: HeldOutErrors = field(default_factory=HeldOutErrors)
    rank_limited: bool = False
    """Whether more factors were still helping when the rank reached its limit."""
    copies_count_once: bool = False
    limits: Limits | None = None
    """Those of its rows' observations that are censored."""

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches: loaded read-only or unaligned, they would not suit the compiled kernels."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_factors), len(self.col_factors)

    @property
    def rank(self) -> int:
        return self.row_factors.shape[1]

    @cached_property
    def loadings(self) -> NDArray:
        """What a unit of each row factor adds to each column's mean, in column units."""
        return (
            self.col_factors * (1 + self.calibration.slopes[:, None])
            if self.calibration
            else self.col_factors
        )

    @cached_property
    def levels(self) -> NDArray:
        """Each column's mean in a row whose factors are 0, in the data's units."""
        return self.in_data_units(self.col_offsets, slice(None))

    @cached_property
    def col_variances(self) -> NDArray:
        """Of each column's (factors, offset)."""
        given = self.col_covariances
        return (np.diagonal(given, axis1=1, axis2=2) if given.ndim == 3 else given)[
            :, free_entries(self.rank + 2)
        ]

    @cached_property
    def system(self) -> RowSystem:
        noise, alike = self.likelihood.noise, self.kind == "ratings"
        means = np.column_stack([self.col_factors, np.full(len(noise), float(alike)), self.col_offsets])
        precision = working_precision(means, noise, alike, self.learned_from, SETTINGS.single_precision_noise)
        return RowSystem(means, self.col_covariances, noise, self.prior, self.scale_prior.dof, precision)

    def row_model(self, device: Device = None) -> RowModel:
        if device is None:
            return self._row_model
        return RowModel(self.system, self.likelihood, self.scale_prior.largest, device)

    def by_row_alone(self) -> "Posterior":
        """Without what a subclass knows of particular cells from other rows."""
        return self

    def amend(self, seen: Observations, surprise: Surprise) -> None:
        """Put such knowledge into a pass over the observations."""

    def in_data_units(self, signals: NDArray, cols: NDArray | slice) -> NDArray:
        """The means that go with signals in known columns."""
        signals = self.calibration.corrected(signals, cols) if self.calibration else signals
        return self.col_centres[cols] + self.col_units[cols] * signals

    def mean(self, rows: NDArray, cols: NDArray) -> NDArray:
        """The mean at cells, given as two 1-D index arrays."""
        return self.in_data_units(self._signals(rows, cols), cols) + self._unseen_levels(cols)

    def dense(self, rows: slice | NDArray = slice(None)) -> NDArray:
        """The mean in whole rows: a slice, or an index array."""
        inner = self.row_factors[rows] @ self.loadings.T + self.row_offsets[rows, None]
        if not isinstance(rows, slice):
            inner[rows < 0] = self.loadings @ self.empty_row
        return inner * self.col_units + self.levels

    def quantiles(self, rows: NDArray, cols: NDArray, *probabilities: NDArray | float) -> list[NDArray]:
        """Of a new clean observation in each cell."""
        cells = self.prediction(rows, cols)
        if self.calibration:
            found = [self.calibration.quantile(cells, probability) for probability in probabilities]
        else:
            scales = self.interval_factor * np.sqrt(cells.variances)
            found = [
                cells.means + scales * self.likelihood.quantile(probability) for probability in probabilities
            ]
        return [
            self.col_centres[cols] + self._unseen_levels(cols) + self.col_units[cols] * each for each in found
        ]

    def interval(self, rows: NDArray, cols: NDArray, level: float) -> tuple[NDArray, NDArray]:
        """Low and high ends that hold a new clean observation with probability `level`."""
        low, high = self.quantiles(rows, cols, (1 - level) / 2, (1 + level) / 2)
        return low, high

    def prediction(self, rows: NDArray, cols: NDArray) -> Prediction:
        noise, typical, unknown = (
            _pick(each, cols) for each in (self.likelihood.noise, self.typical_doubts, self.prior_doubts)
        )
        counts, scales = (
            np.where(rows < 0, 0, self.row_counts[rows]),
            np.where(rows < 0, 1, self.row_scales[rows]),
        )
        doubts = doubt_by_count(unknown, typical, counts / self.typical_count)
        if self.row_patterns.size:
            seen = (rows >= 0) & (cols >= 0)
            doubts[seen] = doubt_by_pattern(self.system, self.row_patterns, rows[seen], cols[seen])
        ignorance = np.clip((doubts - typical) / (np.maximum(unknown - typical, 0) + 0.05 * noise), 0, 1) ** 2
        variances = scales * (noise + doubts) + self._col_doubts(rows, cols)
        return Prediction(
            cols, self._signals(rows, cols), variances, scales, np.where(counts > 0, ignorance, 1)
        )

    @cached_property
    def _row_model(self) -> RowModel:
        return RowModel(self.system, self.likelihood, self.scale_prior.largest, None)

    @cached_property
    def prior_doubts(self) -> NDArray:
        """The variance of each column's signal in a row of which nothing is known."""
        columns = self.system.means
        return np.sum(columns @ self.prior.merged().covariances[0] * columns, axis=1) + SETTINGS.least_noise

    def _signals(self, rows: NDArray, cols: NDArray) -> NDArray:
        """In a column never seen, only the row's offset."""
        products = entries(self.row_factors, self.col_factors, rows, cols)
        products[rows < 0] = self.col_factors[cols[rows < 0]] @ self.empty_row
        return np.where(rows < 0, 0, self.row_offsets[rows]) + np.where(
            cols < 0, 0, products + self.col_offsets[cols]
        )

    def _unseen_levels(self, cols: NDArray) -> NDArray | float:
        """What index -1 needs, beside the last column's centre, to stand for the average column."""
        return (cols < 0) * (self.levels.mean() - self.col_centres[-1]) if (cols < 0).any() else 0.0

    def _col_doubts(self, rows: NDArray, cols: NDArray) -> NDArray:
        """A column never seen could be any of those seen."""
        variances = self.col_variances
        if (cols < 0).any():
            columns = np.column_stack([self.col_factors, self.levels / self.col_units.mean()])
            variances = np.vstack([variances, columns.var(axis=0) + variances.mean(axis=0)])
        few = len(rows) < len(self.row_factors)
        squares = (self.row_factors[rows] if few else self.row_factors) ** 2
        factors = entries(squares, variances[:, :-1], np.arange(len(rows)) if few else rows, cols)
        return np.where(rows < 0, 0, factors) + variances[cols, -1]


def _pick(per_line: NDArray, index: NDArray) -> NDArray:
    """Entries of `per_line`, with its mean for the index -1."""
    return np.where(index < 0, per_line.mean(), per_line[index])
