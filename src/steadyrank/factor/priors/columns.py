"""The Gaussian prior on a column's (factors, offset)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.factor.directions import leading, shrunk

_VAGUE, _FIRST_OFFSET_VARIANCE = 100.0, 0.2


def free_entries(size: int) -> NDArray:
    """The places of (factors, offset) in a column's z = (factors, 1, offset)."""
    return np.delete(np.arange(size), size - 2)


@dataclass(frozen=True, eq=False)
class ColumnPrior:
    """For a table. Each factor has a variance of its own, which fades if the factor is not needed."""

    alike: ClassVar[bool] = False
    """Whether the columns share one scale, so that rows have offsets."""

    def gaussian(self, means: NDArray, covariance: NDArray) -> tuple[NDArray, NDArray]:
        """Each column's prior mean, and the covariance, from the posterior means and their
        mean covariance.
        """
        variances = np.mean(means**2, axis=0) + covariance.diagonal() + 1e-12
        return np.zeros_like(means), np.diag(np.append(variances[:-1], _VAGUE))

    def updated(self, means: NDArray, covariance: NDArray) -> Self:
        """From the new posterior means, and the prior covariance that gave them."""
        return self

    def transformed(self, change: NDArray) -> Self:
        """The prior of `change @ (factors, offset)`, up to a constant."""
        return self


@dataclass(frozen=True, eq=False)
class RatedColumnPrior(ColumnPrior):
    """For ratings. The mean is a common one plus `features @ weights`; the features are orthonormal."""

    alike: ClassVar[bool] = True
    features: NDArray
    weights: NDArray
    features_used: float = 0.0

    @classmethod
    def of(
        cls, block: SparseBlock, counts: NDArray, count: int, rng: np.random.Generator
    ) -> "RatedColumnPrior":
        """With `count` features of who rated each column, beside its popularity; or none."""
        features = np.empty((len(counts), 0))
        if count:
            cells = (1 / np.sqrt(np.maximum(counts, 1), dtype=np.float32))[block.cols]
            features = np.column_stack([np.log1p(counts), leading(block, cells, count, rng)[1]])
            features = np.linalg.qr(features - features.mean(axis=0))[0]
        return cls(features, np.zeros((features.shape[1], 1)))

    def gaussian(self, means: NDArray, covariance: NDArray) -> tuple[NDArray, NDArray]:
        (width, size), first = means.shape, not covariance[-1, -1]
        centres = self.features @ self.weights + means.mean(axis=0)
        gaps = means - centres
        covariance = (gaps.T @ gaps / width + covariance) * (1 + self.features_used / width)
        if first:
            covariance[-1, -1] = _FIRST_OFFSET_VARIANCE
        few = min((size + 1) / width, 1)  # few columns say little about correlations
        return centres, (1 - few) * covariance + np.diag(few * covariance.diagonal() + 1e-12)

    def updated(self, means: NDArray, covariance: NDArray) -> Self:
        weights, used = shrunk(self.features.T @ means, covariance)
        return replace(self, weights=weights, features_used=used)

    def transformed(self, change: NDArray) -> Self:
        return replace(self, weights=self.weights @ change.T)
