"""How far a table's row lies from the rows around it.

It is measured twice: to the nearest twelfth of the rows, which finds lone rows and small groups, and to the
row a quarter of the way down the list, for which no smaller group can vouch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from steadyrank.backends.cpu.threads import parallel_map, ranges, serial_blas
from steadyrank.factor.posterior import Posterior

_REFERENCE_ROWS, _SIMULATED_ROWS, _FEWEST_ROWS = 1000, 3000, 12
_NEAREST, _FARTHEST, _FEWEST_NEIGHBOURS = 0.08, 0.25, 5
_FAR_HANDICAP = 2.0  # so that the edge of an ordinary group is not strange for lying far from the others
_KNOTS = np.array([-1.0, 0, 1, 2, 2.6])  # normal scores
_FAR, _MANY_COLUMNS, _TESTED_COLUMNS = 5.0, 0.15, 1000
_LEAST_SPREAD = 1e-3
_LEAST_UNIT = 0.1  # of a column's own
_SAME = 1e-8  # of the farthest squared distance


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Factors times `metric` are points among the `reference` rows. `knots` are distances at `_KNOTS`."""

    metric: NDArray
    reference: NDArray
    knots: NDArray

    @classmethod
    def of(cls, posterior: Posterior, sample: NDArray) -> "Neighbourhood | None":
        """Far rows widen the columns' units and so hide in them. So the units shrink to suit the others."""
        if not posterior.rank or len(sample) < _FEWEST_ROWS:
            return None
        rng = np.random.default_rng(0)
        factors = posterior.row_factors[rng.permutation(sample)[:_REFERENCE_ROWS]].astype(np.float64)
        with serial_blas():
            chosen = ~_set_apart(posterior, factors, rng)
            among_chosen, among_all = _deviations(posterior, factors[chosen]), _deviations(posterior, factors)
            shrunk = np.clip(among_chosen / np.minimum(among_all, 1), _LEAST_UNIT, 1)
            metric = _metric(posterior, np.maximum(shrunk, among_chosen))
            return cls(metric, points := factors @ metric, _knots(points, chosen, rng))

    def isolations(self, factors: NDArray) -> NDArray:
        """About standard normal for Gaussian rows."""
        near, far = map(_normal_scores, _distances(factors @ self.metric, self.reference), self.knots)
        return np.logaddexp(near, far - _FAR_HANDICAP)


def _normal_scores(distances: NDArray, knots: NDArray) -> NDArray:
    """Interpolated between the knots, and extrapolated beyond them."""
    below = np.minimum(distances - knots[0], 0) / (knots[1] - knots[0])
    above = np.maximum(distances - knots[-1], 0) * (_KNOTS[-1] - _KNOTS[-3]) / (knots[-1] - knots[-3])
    return np.interp(distances, knots, _KNOTS) + below + above


def _set_apart(posterior: Posterior, factors: NDArray, rng: np.random.Generator) -> NDArray:
    """The rows that lie far from the least isolated ones in many columns at once."""
    points = factors @ _metric(posterior, np.ones(posterior.shape[1]))
    distances = _distances(points, points)[1]
    core = distances <= np.quantile(distances, 1 - _FARTHEST)
    cols = rng.permutation(posterior.shape[1])[:_TESTED_COLUMNS]
    gaps = (factors - factors[core].mean(axis=0)) @ posterior.loadings[cols].T
    far = np.abs(gaps) > _FAR * _deviations(posterior, factors[core])[cols]
    return ~core & (far.mean(axis=1) > _MANY_COLUMNS)


def _deviations(posterior: Posterior, factors: NDArray) -> NDArray:
    """Each column's deviation among these rows."""
    signal = np.sum(posterior.loadings @ np.atleast_2d(np.cov(factors.T)) * posterior.loadings, axis=1)
    return np.sqrt(np.maximum(signal, 0) + posterior.likelihood.noise + _LEAST_UNIT**2)


def _metric(posterior: Posterior, units: NDArray) -> NDArray:
    """For distances between rows' estimates, with the columns in these shares of their own units."""
    return np.transpose(np.linalg.qr(posterior.loadings / units[:, None], mode="r"))


def _knots(points: NDArray, chosen: NDArray, rng: np.random.Generator) -> NDArray:
    """With the shape of simulated Gaussian rows like the `chosen`, and the median and spread of those."""
    ordinary = points[chosen] - points[chosen].mean(axis=0)
    root = np.linalg.qr(ordinary, mode="r") / np.sqrt(len(ordinary))
    simulated = rng.standard_normal((_SIMULATED_ROWS, len(root))) @ root
    ideal, real = _distances(simulated, simulated[: len(points)]), _distances(points[chosen], points)
    (median, spread), (ideal_median, ideal_spread) = map(_medians_and_spreads, (real, ideal))
    stretch = np.maximum(spread / ideal_spread, median / ideal_median)
    quantiles = np.quantile(ideal, ndtr(_KNOTS), axis=1).T
    return median + stretch * (quantiles - ideal_median) + _LEAST_SPREAD * _KNOTS


def _distances(points: NDArray, reference: NDArray) -> NDArray:
    """Two lines, the near and the far. A point that is one of the reference is not its own neighbour."""
    count, centre, out = len(reference), np.median(reference, axis=0), np.empty((2, len(points)))
    near, far = max(int(_NEAREST * count), _FEWEST_NEIGHBOURS), int(_FARTHEST * count) + 1
    reference = reference - centre
    lengths, doubled = np.sum(reference**2, axis=1), -2 * reference.T

    def fill(span: tuple[int, int]) -> None:
        own = points[part := slice(*span)] - centre
        squares = own @ doubled
        squares += lengths
        squares.sort(axis=1)
        squares = squares[:, np.r_[: near + 1, far, far + 1]] + np.sum(own**2, axis=1)[:, None]
        itself = squares[:, 0] < _SAME * squares[:, -1]
        out[0, part] = (squares[:, :near].sum(axis=1) + itself * squares[:, near]) / near
        out[1, part] = np.where(itself, squares[:, -1], squares[:, -2])

    with serial_blas():
        parallel_map(fill, ranges(len(points), count))
    return np.sqrt(np.maximum(out, 0))


def _medians_and_spreads(lines: NDArray) -> tuple[NDArray, NDArray]:
    medians = np.median(lines, axis=1, keepdims=True)
    return medians + 1e-12, np.median(np.abs(lines - medians), axis=1, keepdims=True) + 1e-12
