"""Singular value decompositions of factored matrices.

Row factors are only ever multiplied by small matrices or summed into Gram matrices through `total`,
so they can stay with their block.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.backends.linalg import Total, svd, unshared, whitener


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


def factor_svd(left: NDArray, right: NDArray, total: Total) -> Factors:
    """The SVD of `left @ right.T`, without forming it."""
    left_gram, right_gram = total(product(left.T, left)), product(right.T, right)
    to_left, to_right = whitener(left_gram), whitener(right_gram)
    if left.dtype == np.float32 and (_collinear(left_gram, to_left) or _collinear(right_gram, to_right)):
        exact = factor_svd(left.astype(float), right.astype(float), total)
        return Factors(exact.left.astype(left.dtype), exact.values, exact.right.astype(right.dtype))
    small = _rotated(to_left, product(product(to_left.T, left_gram), product(right_gram, to_right)), to_right)
    return Factors(
        product(left, small.left.astype(left.dtype)),
        small.values,
        product(right, small.right.astype(right.dtype)),
    )


def _collinear(gram: NDArray, to_orthonormal: NDArray) -> bool:
    """Whether single precision would lose a part of columns with this Gram matrix."""
    gains = np.abs(to_orthonormal) * np.sqrt(np.asarray(gram).diagonal())[:, None]
    return to_orthonormal.shape[1] < len(gains) or bool(gains.max(initial=0) > 30)


def add_constant(factors: Factors, scale: float, shift: float, total: Total) -> Factors:
    """`scale` times the matrix, plus `shift` in every cell."""
    if not shift:
        return factors._replace(values=scale * factors.values).truncated(factors.rank if scale else 0)
    (left, in_left), (right, in_right) = _with_ones(factors.left, total), _with_ones(factors.right, unshared)
    core = shift * np.outer(in_left, in_right)
    core[range(factors.rank), range(factors.rank)] += scale * factors.values
    return _rotated(left, core, right)


def _with_ones(basis: NDArray, total: Total) -> tuple[NDArray, NDArray]:
    """An orthonormal basis extended to span the vector of ones, and that vector's coordinates in it."""
    rest, coordinates = np.ones(len(basis), like=basis), np.zeros(basis.shape[1])
    for _ in range(3):  # it may lie almost within the span, and then one pass leaves mostly rounding
        along = np.asarray(total(basis.T @ rest))
        rest, coordinates = rest - basis @ along, coordinates + along
    length = float(np.sqrt(total(rest @ rest)))
    if length <= 1e-15 * np.linalg.norm(coordinates):
        return basis, coordinates
    return np.column_stack([basis, rest / length]), np.append(coordinates, length)


def _rotated(left: NDArray, core: NDArray, right: NDArray) -> Factors:
    """`left @ core @ right.T` with the core made diagonal: an SVD, if `left` and `right` are orthonormal."""
    rotate_left, values, rotate_right = svd(core)
    rank = np.count_nonzero(values > 1e-15 * values.max(initial=0))
    return Factors(product(left, rotate_left[:, :rank]), values[:rank], product(right, rotate_right[:rank].T))
