"""A prior on rows whose mean follows who rated what: people who rate the same films have similar tastes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.factor.directions import leading, shrunk
from steadyrank.factor.priors.rows import RowPrior
from steadyrank.factor.rows import RowSide


@dataclass(frozen=True, eq=False)
class PatternPrior(RowPrior):
    """The shifts are `features @ weights`, where features = (pattern / sqrt(row counts)) @ `projection`.

    The features are orthonormal over all blocks, which have `height` rows and the mean `centre`.
    """

    projection: NDArray
    features: NDArray
    weights: NDArray
    centre: NDArray
    height: int

    @classmethod
    def of(cls, prior: RowPrior, block: SparseBlock, count: int, rng: np.random.Generator) -> "PatternPrior":
        lengths = np.diff(block.indptr)
        cells = np.repeat(1 / np.sqrt(np.maximum(lengths, 1), dtype=np.float32), lengths)
        values, vectors = leading(block, cells, count, rng)
        kept = values > 1e-3 * values[0]
        projection, height = vectors[:, kept] / values[kept], int(block.total(np.count_nonzero(lengths)))
        features = block.times(cells, projection)
        weights = np.zeros((len(projection.T), prior.mixture.means.shape[1]))
        centre = block.total(features.sum(axis=0, dtype=float)) / height
        return cls(prior.mixture, projection, features, weights, centre, height)

    def shifts(self) -> NDArray:
        return product(self.features, self.weights.astype(np.float32))

    def col_hints(self) -> NDArray:
        return self.projection @ self.weights[:, :-1]

    def updated(self, components: NDArray, side: RowSide) -> Self:
        prior, weights = super().updated(components, side), np.zeros_like(self.weights)
        gaps = (side.means - prior.mixture.means.astype(side.means.dtype))[:, :-1]
        coefficients = side.block.total(product(self.features.T, gaps))
        weights[:, :-1], used = shrunk(coefficients, prior.mixture.covariances[0, :-1, :-1])
        return replace(prior, weights=weights).with_covariances(
            prior.mixture.covariances * (1 + used / self.height)
        )

    def transformed(self, change: NDArray) -> Self:
        return replace(super().transformed(change), weights=self.weights @ change.T)

    def moments(self) -> tuple[NDArray, NDArray]:
        (mean, covariance), drift = super().moments(), self.centre @ self.weights
        return mean + drift, covariance + self.weights.T @ self.weights / self.height - np.outer(drift, drift)
