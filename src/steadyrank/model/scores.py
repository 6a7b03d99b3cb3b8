"""How strange a row or a column is, from its distances to the subspace, within it and from its like."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from steadyrank.core.arguments import require_chance
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.model.blocks import observed_blocks
from steadyrank.model.isolation import Neighbourhood
from steadyrank.model.review import FALSE_ALARM, PRIOR_CELLS, Review

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2_000_000
_CORE_SHARE = 0.75
_CORE_STEPS = 10
# The cube root of a chi-squared variable is nearly Gaussian (Wilson and Hilferty).
_POWER = 2 / 3
_LEAST_SPREAD = 0.02
_WITHIN_HANDICAP = 2.0  # one ellipsoid fits groups of rows badly, so their neighbours count for more
_SOFTNESS = 0.3  # what the soft maximum adds to a high part
ROW_FALSE_ALARM = 1e-3
_DROPPED = 1e-4  # as a false-alarm rate: clean data should keep its ordinary components
_FEWEST_TO_DROP = 30  # among fewer rows, a few alike are more often a treatment than a fault
_MOST_JUDGED = 200_000  # rows, which fix the components well enough


@dataclass(frozen=True, eq=False)
class RowFacts:
    """What the workers of a cluster found in each row's observations."""

    counts: NDArray
    rarity: NDArray | None


@dataclass(frozen=True, eq=False)
class Typical:
    """What ordinary lines look like: the centre and whitening of their factors, and the score's parts."""

    centre: NDArray
    whitening: NDArray
    medians: NDArray
    spreads: NDArray
    neighbourhood: Neighbourhood | None = None  # of a table's rows
    off_share: float = 1.0  # of a row's dimensions, that lie off the subspace
    size: int = _SAMPLE_ROWS  # how many lines these figures come from

    @classmethod
    def of(cls, factors: NDArray, distances: NDArray, rarity: NDArray | None = None) -> "Typical":
        unscaled = cls(*_core(factors), np.zeros(0), np.zeros(0))
        parts = np.column_stack(list(unscaled._parts(factors, distances, rarity).values())) ** _POWER
        medians, spreads = _medians_and_spreads(parts)
        # Factors often come in clusters, and those outside the core are not all strange.
        spreads[1] = max(spreads[1], (np.quantile(parts[:, 1], 0.9) - medians[1]) / 1.2816)
        return replace(unscaled, medians=medians, spreads=spreads)

    def scores(
        self, factors: NDArray, distances: NDArray, rarity: NDArray | None = None
    ) -> dict[str, NDArray]:
        """The score is the largest of the parts, each in robust deviations above its median.

        For a table's rows it is a soft maximum, so that parts which agree add up.
        """
        parts = self._parts(factors, distances, rarity)
        deviations = (np.column_stack(list(parts.values())) ** _POWER - self.medians) / self.spreads
        if self.neighbourhood is None:
            return {"score": deviations.max(axis=1)} | parts
        isolations = self.neighbourhood.isolations(factors[:, :-1])
        # The distance to the subspace says little if few dimensions are left to it.
        off = deviations[:, 0] + 2 * np.log(self.off_share)
        placed = np.logaddexp(isolations, deviations[:, 1] - _WITHIN_HANDICAP)
        return {"score": np.logaddexp(off, placed)} | parts | {"isolation": isolations}

    def threshold(self, false_alarm: float) -> float:
        """The score that a Gaussian row of a table exceeds at most this often."""
        require_chance(false_alarm, "false_alarm")
        # Medians and their deviations are themselves in doubt, about as the variance of a third as many.
        return float(-stdtrit(max(self.size / 3, 1), false_alarm / 3)) + _SOFTNESS

    def _parts(self, factors: NDArray, distances: NDArray, rarity: NDArray | None) -> dict[str, NDArray]:
        within = np.linalg.norm((factors - self.centre) @ self.whitening, axis=1)
        return {"distance_to": distances, "distance_within": within} | (
            {} if rarity is None else {"rarity": rarity}
        )


def deviations(part: NDArray, known: NDArray) -> NDArray:
    """One part by itself, as `Typical.scores` measures it."""
    median, spread = _medians_and_spreads(part[known, None] ** _POWER)
    return (part**_POWER - median) / spread


def _medians_and_spreads(parts: NDArray) -> tuple[NDArray, NDArray]:
    medians = np.median(parts, axis=0)
    spreads = 1.4826 * np.median(np.abs(parts - medians), axis=0)
    return medians, np.maximum(spreads, _LEAST_SPREAD * medians.clip(1))


def row_rarity(posterior: Posterior, matrix: Matrix, col_counts: NDArray) -> NDArray | None:
    """In ratings, how little rated a row's columns are: the mean log of the top count over their own."""
    if posterior.kind == "table":
        return None
    rarity = np.log((col_counts.max() + 1) / (col_counts + 1))
    counts = np.full(posterior.shape[0], PRIOR_CELLS)
    sums = counts * np.average(rarity, weights=col_counts)
    for seen, _ in observed_blocks(matrix):
        np.add.at(sums, seen.rows, rarity[seen.cols])
        np.add.at(counts, seen.rows, 1.0)
    return sums / counts


def row_positions(posterior: Posterior) -> NDArray:
    return np.column_stack([posterior.row_factors, posterior.row_offsets])


def col_positions(posterior: Posterior) -> NDArray:
    """A table's column offsets are in different units, and say nothing."""
    if posterior.kind == "table":
        return posterior.col_factors.astype(np.float64)
    return np.column_stack([posterior.col_factors, posterior.levels / posterior.col_units])


def typical_rows(
    posterior: Posterior, matrix: Matrix, counts: NDArray, col_counts: NDArray, review: Review | None
) -> Typical:
    """Judged from a sample of the rows, so that scoring new rows costs no pass over the old."""
    sample = _sample_of_rows(counts)
    if isinstance(matrix, Observations):
        part = matrix.take(np.isin(matrix.rows, sample))
    else:
        rows, cols = np.nonzero(~np.isnan(matrix[sample]))
        part = Observations(sample[rows], cols, matrix[sample[rows], cols], posterior.shape)
    distances = (review or Review.of(posterior, part, FALSE_ALARM)).row_distances
    return typical_of(posterior, counts, distances, row_rarity(posterior, part, col_counts))


def typical_of(posterior: Posterior, counts: NDArray, distances: NDArray, rarity: NDArray | None) -> Typical:
    """`typical_rows` from figures that are known for every row."""
    sample = _sample_of_rows(counts)
    typical = Typical.of(
        row_positions(posterior)[sample], distances[sample], None if rarity is None else rarity[sample]
    )
    if posterior.kind != "table":
        return typical
    noise = posterior.likelihood.noise
    leverages = posterior.typical_doubts / (noise + posterior.typical_doubts)
    return replace(
        typical,
        neighbourhood=Neighbourhood.of(posterior, sample),
        off_share=max(1 - float(leverages.mean()), 1 / len(noise)),
        size=len(sample),
    )


def without_far_rows(posterior: Posterior, rows: NDArray) -> NDArray:
    """Those of a table's `rows` that its components are taken from.

    Only a row's place can turn a component, so its distance to the subspace is not asked for.
    """
    if posterior.kind != "table" or len(rows) < _FEWEST_TO_DROP or not posterior.rank:
        return rows
    rng, positions = np.random.default_rng(0), row_positions(posterior)
    sample = rng.permutation(rows)[:_SAMPLE_ROWS]
    typical = Typical.of(positions[sample], np.ones(len(sample)))
    typical = replace(typical, neighbourhood=Neighbourhood.of(posterior, sample), size=len(sample))
    if len(rows) > _MOST_JUDGED:
        rows = np.sort(rng.choice(rows, _MOST_JUDGED, replace=False))
    found = typical.scores(positions[rows], np.zeros(len(rows)))["score"]
    return rows[found <= max(typical.threshold(_DROPPED), np.median(found))]


def _sample_of_rows(counts: NDArray) -> NDArray:
    known = np.flatnonzero(counts)
    size = min(len(known), _SAMPLE_ROWS, max(int(_SAMPLE_CELLS / counts[known].mean()), 100))
    return np.sort(np.random.default_rng(0).choice(known, size, replace=False))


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
