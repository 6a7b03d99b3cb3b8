"""The prior over rows: a mixture of Gaussians, learned from the rows' posteriors."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.linalg import orthonormal
from steadyrank.factor.estimate.packing import Mixture
from steadyrank.factor.estimate.rows import RowSide

_TESTED = 8  # factors
_TELLING_ROWS = 1000  # with fewer, the test would miss groups that help
_CHANCE = 4.0  # standard errors


def updated_mixture(components: NDArray, size: int) -> Mixture:
    """From each component's count and packed moments. Covariances are drawn towards their average."""
    components = components[components[:, 0] >= min(2, components[:, 0].max())]
    counts, lower = components[:, 0], np.tril_indices(size)
    moments = np.zeros((len(counts), size, size))
    moments[:, lower[0], lower[1]] = moments[:, lower[1], lower[0]] = components[:, 1 : 1 + len(lower[0])]
    means = moments[:, -1] / moments[:, -1, -1:]
    scatter = moments - moments[:, -1, :, None] * means[:, None]
    strength = 20 + size + counts.mean() / 4
    covariances = (scatter + strength * scatter.sum(axis=0) / counts.sum()) / (counts + strength)[
        :, None, None
    ]
    covariances[:, -1] = covariances[:, :, -1] = 0
    covariances[:, :-1, :-1] += 1e-6 * np.eye(size - 1)
    return Mixture(counts / counts.sum(), means, covariances)


def looks_gaussian(side: RowSide) -> bool:
    """Whether chance explains all third and fourth moments of the rows' leading factors."""
    points = side.means[side.rows.counts > 0, : min(side.size - 2, _TESTED)].astype(float)
    total, count = side.block.total, side.block.total(len(points))
    if count < _TELLING_ROWS:
        return False
    points = orthonormal(points - total(points.sum(axis=0)) / count, total) * np.sqrt(count)
    first, second = np.triu_indices(points.shape[1])
    pairs = (points[:, first] * points[:, second] - (first == second)) / np.sqrt(1 + (first == second))
    skews, excesses = total(pairs.T @ points) / count, total(pairs.T @ pairs) / count - np.eye(len(first))
    # For Gaussian rows their variances are at most 3 / count and 6 / count.
    return count * max(np.max(skews**2, initial=0) / 3, np.max(excesses**2, initial=0) / 6) < _CHANCE**2


def split_mixture(
    whole: Mixture, side: RowSide, lengths: NDArray, parts: int, rng: np.random.Generator
) -> Mixture:
    """Components centred by k-means on the rows, whose coordinates count by `lengths`."""
    points, total = side.means[side.rows.counts > 0].astype(float), side.block.total
    means = whole.means + 0.3 * rng.standard_normal((parts, side.size)) * (lengths > 0)
    for _ in range(15):
        scaled = means * lengths**2
        members = np.eye(len(means))[
            np.argmin(np.sum(scaled * means, axis=1) - 2 * points @ scaled.T, axis=1)
        ]
        counts, sums = total(members.sum(axis=0)), total(members.T @ points)
        means = sums[counts > 0] / counts[counts > 0, None]
    gaps = points - members[:, counts > 0] @ means
    within = 0.8 * total(gaps.T @ gaps) / counts.sum() + 0.2 * whole.covariances
    return Mixture(counts[counts > 0] / counts.sum(), means, np.repeat(within, len(means), axis=0))
