"""Leading singular directions of per-cell numbers: first guesses at factors, and hints from the pattern."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock


def leading(
    block: SparseBlock, cells: NDArray, count: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Roughly the largest singular values of the matrix that holds `cells`, and their right vectors."""
    basis = rng.standard_normal((block.shape[1], min(count, block.shape[1])))
    for _ in range(3):
        basis = np.linalg.qr(block.transposed_times(cells, block.times(cells, basis)))[0]
    image = block.times(cells, basis).astype(float)
    squares, rotation = np.linalg.eigh(block.total(image.T @ image))
    return np.sqrt(np.maximum(squares[::-1], 0)), basis @ rotation[:, ::-1]


class Hints:
    """Orthonormal features of rows and of columns, from which cells are observed and not from their values.

    People who rate the same films have similar tastes, so the features move the prior means.
    `row_features` is `(pattern / sqrt(row counts)) @ projection`.
    """

    def __init__(self, block: SparseBlock, col_counts: NDArray, count: int, rng: np.random.Generator) -> None:
        row_counts = np.diff(block.indptr)
        cells = np.repeat(1 / np.sqrt(np.maximum(row_counts, 1), dtype=np.float32), row_counts)
        values, vectors = leading(block, cells, count, rng)
        kept = values > 1e-3 * values[0]
        self.projection = vectors[:, kept] / values[kept]
        self.row_features = block.times(cells, self.projection)
        cells = (1 / np.sqrt(np.maximum(col_counts, 1), dtype=np.float32))[block.cols]
        features = np.column_stack([np.log1p(col_counts), leading(block, cells, count, rng)[1]])
        self.col_features = np.linalg.qr(features - features.mean(axis=0))[0]


def shrunk(coefficients: NDArray, covariance: NDArray) -> tuple[NDArray, float]:
    """James-Stein estimates for coefficients of orthonormal features, and how many features are in use."""
    strength = np.sum(coefficients @ np.linalg.inv(covariance) * coefficients, axis=1) / len(covariance)
    factors = 1 - 1 / np.maximum(strength, 1)
    return coefficients * factors[:, None], factors.sum()
