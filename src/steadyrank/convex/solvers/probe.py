"""Find the gradient's leading singular directions outside the span of the current matrix."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block
from steadyrank.backends.cpu.products import product
from steadyrank.backends.linalg import Total, orthonormal, unshared, whitener
from steadyrank.convex.duality.dual import Dual
from steadyrank.convex.factors import Factors

_MAX_DEGREE = 16
_MAX_GAIN = 100.0  # beyond this, single precision loses the weaker directions
_FRESH_SHARE = 0.2  # of randomness in the start, so that a direction missed before can still be found
_CROWD_WIDTHS = 0.005, 0.03  # how far below the last value found the cutoff lies, at least and at most
_GROWING_CUTOFF = 0.8  # of that value, while every direction is taken
_NEAR_EDGE, _EDGE = 0.85, 0.99  # in penalties: a cutoff above the first is put at the second


class Probe:
    """Subspace iteration that starts from `vectors`, and looks for singular values above `cutoff`.

    Near the optimum many singular values crowd just under the penalty, and plain power steps would
    take hundreds of products to tell them apart. A Chebyshev filter takes a few.
    """

    def __init__(self, block: Block) -> None:
        self.block, self.rng = block, np.random.default_rng(0)
        self.vectors = np.zeros((block.shape[1], 0), block.dtype)
        self.cutoff, self.at_edge = 0.0, False

    def directions(self, dual: Dual, factors: Factors, size: int) -> Factors:
        """Up to `size` directions: orthonormal bases beside those of `factors`, and their singular values."""
        (left, _, right), total = factors, self.block.total
        size = min(size, min(self.block.height, len(right)) - factors.rank)

        def squared(matrix: NDArray) -> NDArray:
            return _beside(right, dual.transposed_times(dual.times(matrix)), unshared)

        fresh = self.rng.standard_normal((len(right), size), np.float32)  # the same in either precision
        start = self.block.hold(fresh.astype(right.dtype, copy=False)) * len(right) ** -0.5
        known = min(size, self.vectors.shape[1])
        start[:, :known] = self.vectors[:, :known] + _FRESH_SHARE * start[:, :known]
        filtered = orthonormal(self._filtered(squared, _beside(right, start, unshared)))
        new_left = _extension(left, _beside(left, dual.times(filtered), total), total)
        image = _beside(right, dual.transposed_times(new_left), unshared)
        values = np.sqrt(np.linalg.eigvalsh(image.T @ image)[::-1].clip(0), dtype=float)
        return Factors(new_left, values, _extension(right, image, unshared))

    def aim_below(self, values: NDArray, all_taken: bool, penalty: float) -> None:
        """Set the cutoff for the next call, from the singular values that this one found."""
        self.cutoff = 0.0
        if len(values):
            spread = float(np.clip(1 - values[-1] / (values[0] + 1e-30), *_CROWD_WIDTHS))
            self.cutoff = float(values[-1]) * (_GROWING_CUTOFF if all_taken else 1 - spread)
        # In a crowd the values found are far too low, and all that counts is whether any exceed the penalty.
        self.at_edge = not all_taken and _NEAR_EDGE * penalty < self.cutoff < penalty
        if self.at_edge:
            self.cutoff = _EDGE * penalty

    def _filtered(self, operator: Callable[[NDArray], NDArray], start: NDArray) -> NDArray:
        """Amplify what lies above the cutoff, until the weaker directions are in danger of being lost."""
        image = operator(start)
        sizes = [np.square(matrix, dtype=float).sum(axis=0) for matrix in (image, start)]
        top = float(np.sqrt(np.max(sizes[0] / (sizes[1] + 1e-20), initial=0)))
        if top < 1e-20:
            return start
        if self.cutoff**2 < top / _MAX_GAIN:
            return operator(orthonormal(image / top)) / top
        edge = self.cutoff**2 if self.at_edge else min(self.cutoff**2, 0.95 * top)
        previous, current = start, 2 / edge * image - start
        for _ in range(_MAX_DEGREE - 1):
            if np.vdot(current, current) > _MAX_GAIN**2:
                break
            previous, current = current, 4 / edge * operator(current) - 2 * current - previous
        return current


def _beside(basis: NDArray, matrix: NDArray, total: Total) -> NDArray:
    return matrix - product(basis, total(product(basis.T, matrix)))


def _extension(basis: NDArray, matrix: NDArray, total: Total) -> NDArray:
    """An orthonormal basis of `matrix`, which is orthogonal to `basis` but for rounding."""
    matrix = _beside(basis, orthonormal(matrix, total), total)
    gram = total(matrix.T @ matrix)
    if np.trace(gram) > len(gram) - 0.5:
        return matrix @ whitener(gram).astype(matrix.dtype)
    values, vectors = np.linalg.eigh(gram)  # some directions were only rounding, and lay within `basis`
    return matrix @ (vectors[:, values > 0.25] / np.sqrt(values[values > 0.25]))
