"""Leading singular directions of per-cell numbers: first guesses at factors, and features of the pattern."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.backends.cpu.sparse import SparseBlock


def leading(
    block: SparseBlock, cells: NDArray, count: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Roughly the largest singular values of the matrix that holds `cells`, and their right vectors."""
    basis = rng.standard_normal((block.shape[1], min(count, block.shape[1])))
    for _ in range(3):
        basis = np.linalg.qr(block.transposed_times(cells, block.times(cells, basis)))[0]
    image = block.times(cells, basis).astype(float)
    squares, rotation = np.linalg.eigh(block.total(product(image.T, image)))
    return np.sqrt(np.maximum(squares[::-1], 0)), basis @ rotation[:, ::-1]


def shrunk(coefficients: NDArray, covariance: NDArray) -> tuple[NDArray, float]:
    """James-Stein estimates for coefficients of orthonormal features, and how many features are in use."""
    strength = np.sum(coefficients @ np.linalg.inv(covariance) * coefficients, axis=1) / len(covariance)
    factors = 1 - 1 / np.maximum(strength, 1)
    return coefficients * factors[:, None], factors.sum()
