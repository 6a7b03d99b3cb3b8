"""The principal axes of a fitted model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyrank.factor.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Subspace:
    """Row factors u have the coordinates `(u - centre) @ rotation` along the orthonormal `axes`.

    Everything is in column units, so that no column leads by its size alone.
    """

    centre: NDArray
    rotation: NDArray
    axes: NDArray
    variances: NDArray
    total_variance: float

    @classmethod
    def of(cls, posterior: Posterior, known_rows: NDArray, known_cols: NDArray) -> "Subspace":
        factors = posterior.row_factors[known_rows].astype(np.float64)
        centre = factors.mean(axis=0)
        factors -= centre
        basis, triangle = np.linalg.qr(posterior.loadings.astype(np.float64))
        covariance = triangle @ (factors.T @ factors) @ triangle.T / max(len(factors) - 1, 1)
        variances, turn = np.linalg.eigh(covariance)
        variances, turn = np.maximum(variances[::-1], 0), turn[:, ::-1]
        axes = basis @ turn
        signs = np.where(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])] < 0, -1, 1)
        noise = posterior.likelihood.variances()[known_cols].sum() * np.median(posterior.row_scales)
        return cls(centre, triangle.T @ turn * signs, axes * signs, variances, float(variances.sum() + noise))

    @property
    def names(self) -> list[str]:
        return [f"pc{number}" for number in range(1, len(self.variances) + 1)]

    def coordinates(self, factors: NDArray) -> NDArray:
        return (factors - self.centre) @ self.rotation
