"""Singular value decompositions of factored matrices.

Row factors are only ever multiplied by small matrices or summed into Gram matrices through `total`,
so they can stay with their block.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

Total = Callable[[NDArray], NDArray]


class Factors(NamedTuple):
    """The matrix `left * values @ right.T`, with orthonormal columns and falling, positive values."""

    left: NDArray
    values: NDArray
    right: NDArray

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> "Factors":
        return cls(np.zeros((shape[0], 0)), np.zeros(0), np.zeros((shape[1], 0)))

    @property
    def rank(self) -> int:
        return len(self.values)

    def scaled_left(self) -> NDArray:
        return self.left * self.values.astype(self.left.dtype)

    def transposed(self) -> "Factors":
        return Factors(self.right, self.values, self.left)

    def truncated(self, rank: int) -> "Factors":
        return Factors(self.left[:, :rank], self.values[:rank], self.right[:, :rank])


def unshared(matrix: NDArray) -> NDArray:
    """The `total` of column factors, which every block holds whole."""
    return matrix


def svd(matrix: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The thin SVD of a dense matrix, by the slower LAPACK driver if the quick one does not converge."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def whitener(gram: NDArray) -> NDArray:
    """W such that X @ W is an orthonormal basis, given X.T @ X. Directions lost to rounding are dropped."""
    floor = 300 * np.finfo(gram.dtype).eps
    norms = np.sqrt(gram.diagonal(), dtype=float)
    scale = 1 / np.where(norms > 0, norms, np.inf)
    correlation = scale[:, None] * gram * scale
    upper, failed = scipy.linalg.lapack.dpotrf(correlation)
    if len(gram) and not failed and upper.diagonal().min() ** 2 > 30 * floor:
        return scale[:, None] * scipy.linalg.lapack.dtrtri(upper)[0]
    values, vectors = np.linalg.eigh(correlation)
    return scale[:, None] * vectors[:, values > floor] / np.sqrt(values[values > floor])


def orthonormal(matrix: NDArray, total: Total = unshared) -> NDArray:
    return matrix @ whitener(total(matrix.T @ matrix)).astype(matrix.dtype)


def factor_svd(left: NDArray, right: NDArray, total: Total) -> Factors:
    """The SVD of `left @ right.T`, without forming it."""
    left_gram, right_gram = total(left.T @ left), right.T @ right
    to_left, to_right = whitener(left_gram), whitener(right_gram)
    rotate_left, values, rotate_right = svd((to_left.T @ left_gram) @ (right_gram @ to_right))
    rank = np.count_nonzero(values > 1e-14 * values.max(initial=0))
    return Factors(
        left @ (to_left @ rotate_left[:, :rank]).astype(left.dtype),
        values[:rank],
        right @ (to_right @ rotate_right[:rank].T).astype(right.dtype),
    )


def add_constant(factors: Factors, scale: float, shift: float, total: Total) -> Factors:
    """`scale` times the matrix, plus `shift` in every cell."""
    if not shift:
        return factors._replace(values=scale * factors.values).truncated(factors.rank if scale else 0)
    left = np.column_stack([scale * factors.scaled_left(), np.full(len(factors.left), shift)])
    factors = factor_svd(left, np.column_stack([factors.right, np.ones(len(factors.right))]), total)
    # The constant may lie almost within the old span, and then one pass leaves the bases a little skew.
    return factor_svd(factors.scaled_left(), factors.right, total)
