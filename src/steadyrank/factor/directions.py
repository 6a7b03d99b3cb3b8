"""Leading singular directions of per-cell numbers: first guesses at factors, and features of the pattern."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.linalg import orthonormal

_TRACE = 1e-5  # of the last basis, which keeps its size where the matrix has a lower rank


def leading(
    block: SparseBlock, cells: NDArray, count: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Roughly the largest singular values of the matrix that holds `cells`, and their right vectors."""
    basis = orthonormal(rng.standard_normal((block.shape[1], min(count, block.shape[1]))))
    for _ in range(3):
        image = block.transposed_times(cells, block.times(cells, basis)).astype(float)
        basis = orthonormal(image / (np.linalg.norm(image) or 1) + _TRACE * basis)
    image = block.times(cells, basis).astype(float)
    squares, rotation = np.linalg.eigh(block.total(product(image.T, image)))
    return np.sqrt(np.maximum(squares[::-1], 0)), basis @ rotation[:, ::-1]


def shrunk(coefficients: NDArray, covariance: NDArray) -> tuple[NDArray, float]:
    """James-Stein estimates for coefficients of orthonormal features, and how many features are in use."""
    strength = np.sum(coefficients @ np.linalg.inv(covariance) * coefficients, axis=1) / len(covariance)
    factors = 1 - 1 / np.maximum(strength, 1)
    return coefficients * factors[:, None], factors.sum()
