"""The prior on a row's factors: one Gaussian, or a mixture of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from steadyrank.backends.gaussians import Mixture, lower_triangle
from steadyrank.backends.linalg import orthonormal
from steadyrank.factor.rows import RowSide

_TESTED = 8  # factors
_TELLING_ROWS = 1000  # with fewer, the test would miss groups that help
_CHANCE = 4.0  # standard errors
_K_MEANS_STEPS, _PRIOR_ROWS = 10, 20


@dataclass(frozen=True, eq=False)
class RowPrior:
    """Row i is drawn from `mixture`, moved by `shifts()[i]`. Here all rows are alike, and have no shifts."""

    mixture: Mixture

    def shifts(self) -> NDArray:
        return np.empty((0, self.mixture.means.shape[1]))

    def col_hints(self) -> NDArray:
        """What each column adds to the shift of a new row that has it; empty if nothing."""
        return np.empty(0)

    def updated(self, components: NDArray, side: RowSide) -> Self:
        """From each component's count and packed moments. Covariances are drawn towards their average."""
        size = self.mixture.means.shape[1]
        components = components[components[:, 0] >= min(2, components[:, 0].max())]
        counts, lower = components[:, 0], lower_triangle(size)
        moments = np.zeros((len(counts), size, size))
        moments[:, lower[0], lower[1]] = moments[:, lower[1], lower[0]] = components[:, 1 : 1 + len(lower[0])]
        means = moments[:, -1] / moments[:, -1, -1:]
        scatter = moments - moments[:, -1, :, None] * means[:, None]
        strength = _PRIOR_ROWS + size
        covariances = (scatter + strength * scatter.sum(axis=0) / counts.sum()) / (counts + strength)[
            :, None, None
        ]
        covariances[:, -1] = covariances[:, :, -1] = 0
        covariances[:, :-1, :-1] += 1e-6 * np.eye(size - 1)
        return replace(self, mixture=Mixture(counts / counts.sum(), means, covariances))

    def transformed(self, change: NDArray) -> Self:
        """The prior of `change @ x`."""
        return replace(self, mixture=self.mixture.transformed(change))

    def with_covariances(self, covariances: NDArray) -> Self:
        return replace(self, mixture=self.mixture._replace(covariances=covariances))

    def moments(self) -> tuple[NDArray, NDArray]:
        """The mean and covariance of a row picked at random."""
        whole = self.mixture.merged()
        return whole.means[0], whole.covariances[0]

    def log_density(self, points: NDArray) -> NDArray:
        """Of one x for each row, at a scale of 1."""
        shifts, (log_weights, precisions) = self.shifts(), self.mixture.natural()
        gaps = (points - shifts if len(shifts) else points) - self.mixture.means[:, None]
        logs = log_weights[:, None] - np.sum(gaps @ precisions * gaps, axis=2) / 2
        return logsumexp(logs, axis=0) - (points.shape[1] - 1) * np.log(2 * np.pi) / 2


def looks_gaussian(side: RowSide) -> bool:
    """Whether chance explains all third and fourth moments of the rows' leading factors."""
    points = side.means[side.counts > 0, : min(side.means.shape[1] - 2, _TESTED)].astype(float)
    total, count = side.block.total, side.block.total(len(points))
    if count < _TELLING_ROWS:
        return False
    points = orthonormal(points - total(points.sum(axis=0)) / count, total) * np.sqrt(count)
    first, second = np.triu_indices(points.shape[1])
    pairs = (points[:, first] * points[:, second] - (first == second)) / np.sqrt(1 + (first == second))
    skews, excesses = total(pairs.T @ points) / count, total(pairs.T @ pairs) / count - np.eye(len(first))
    # For Gaussian rows their variances are at most 3 / count and 6 / count.
    return count * max(np.max(skews**2, initial=0) / 3, np.max(excesses**2, initial=0) / 6) < _CHANCE**2


def split(
    whole: Mixture, side: RowSide, scales: NDArray, lengths: NDArray, parts: int, rng: np.random.Generator
) -> RowPrior:
    """Components centred by k-means on the rows, whose coordinates count by `lengths`."""
    used, total = side.counts > 0, side.block.total
    points, weights = side.means[used].astype(float), 1 / scales[used]
    means = whole.means + 0.3 * rng.standard_normal((parts, points.shape[1])) * (lengths > 0)
    for _ in range(_K_MEANS_STEPS):
        scaled = means * lengths**2
        members = np.eye(len(means))[
            np.argmin(np.sum(scaled * means, axis=1) - 2 * points @ scaled.T, axis=1)
        ]
        counts, masses = total(members.sum(axis=0)), total(weights @ members)
        means = total(members.T * weights @ points)[counts > 0] / masses[counts > 0, None]
    gaps = points - members[:, counts > 0] @ means
    within = 0.8 * total(gaps.T * weights @ gaps) / counts.sum() + 0.2 * whole.covariances
    return RowPrior(Mixture(counts[counts > 0] / counts.sum(), means, np.repeat(within, len(means), axis=0)))
