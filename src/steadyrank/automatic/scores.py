"""How strange a row or a column is, from its distance to the subspace and its distance within it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyrank.automatic.review import FALSE_ALARM, Review
from steadyrank.estimate import Estimate
from steadyrank.matrices import Matrix
from steadyrank.observations import Observations

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2_000_000
_CORE_SHARE = 0.75
_CORE_STEPS = 10
# The cube root of a chi-squared variable is nearly Gaussian (Wilson and Hilferty).
_POWER = 2 / 3
_LEAST_SPREAD = 0.02


@dataclass(frozen=True, eq=False)
class Typical:
    """What ordinary lines look like: the centre and whitening of their factors, and their two distances."""

    centre: NDArray
    whitening: NDArray
    medians: NDArray
    spreads: NDArray

    @classmethod
    def of(cls, factors: NDArray, distances: NDArray) -> "Typical":
        centre, whitening = _core(factors)
        both = np.stack([distances, np.linalg.norm((factors - centre) @ whitening, axis=1)]) ** _POWER
        medians = np.median(both, axis=1)
        spreads = 1.4826 * np.median(np.abs(both - medians[:, None]), axis=1)
        return cls(centre, whitening, medians, np.maximum(spreads, _LEAST_SPREAD * np.maximum(medians, 1)))

    def scores(self, factors: NDArray, distances: NDArray) -> dict[str, NDArray]:
        """The score is the larger of the two distances, each in robust deviations above its median."""
        within = np.linalg.norm((factors - self.centre) @ self.whitening, axis=1)
        deviations = (np.column_stack([distances, within]) ** _POWER - self.medians) / self.spreads
        return {"score": deviations.max(axis=1), "distance_to": distances, "distance_within": within}


def row_positions(estimate: Estimate) -> NDArray:
    return np.column_stack([estimate.row_factors, estimate.row_offsets])


def col_positions(estimate: Estimate) -> NDArray:
    """A table's column offsets are in different units, and say nothing."""
    if estimate.kind == "table":
        return estimate.col_factors.astype(np.float64)
    return np.column_stack([estimate.col_factors, estimate.col_offsets / estimate.col_units])


def typical_rows(estimate: Estimate, matrix: Matrix, counts: NDArray) -> Typical:
    """Judged from a sample of the rows, so that scoring new rows costs no pass over the old."""
    known = np.flatnonzero(counts)
    size = min(len(known), _SAMPLE_ROWS, max(int(_SAMPLE_CELLS / counts[known].mean()), 100))
    sample = np.sort(np.random.default_rng(0).choice(known, size, replace=False))
    if isinstance(matrix, Observations):
        part = matrix.take(np.isin(matrix.rows, sample))
    else:
        rows, cols = np.nonzero(~np.isnan(matrix[sample]))
        part = Observations(sample[rows], cols, matrix[sample[rows], cols], estimate.shape)
    distances = Review.of(estimate, part, FALSE_ALARM).row_distances
    return Typical.of(row_positions(estimate)[sample], distances[sample])


def _core(points: NDArray) -> tuple[NDArray, NDArray]:
    """The centre and whitening of the tightest three quarters: concentration steps from the median."""
    size, width = points.shape
    centre, spread = np.median(points, axis=0), points.std(axis=0)
    whitening = np.diag(
        np.divide(1, spread, out=np.zeros(width), where=spread > 1e-9 * spread.max(initial=0))
    )
    scaled = points @ whitening
    # With few points a dimension, the sample covariance would make every point look alike.
    ridge = min(width / size, 1.0) ** 2 + 1e-6
    base = whitening
    for _ in range(_CORE_STEPS):
        distances = np.linalg.norm((points - centre) @ whitening, axis=1)
        core = distances <= np.quantile(distances, _CORE_SHARE)
        centre, centred = points[core].mean(axis=0), scaled[core] - scaled[core].mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred / core.sum())
        whitening = base @ axes / np.sqrt(np.maximum(variances, 0) + ridge)
    return centre, whitening
