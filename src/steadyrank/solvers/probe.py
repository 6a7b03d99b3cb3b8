"""Find the gradient's leading singular directions outside the span of the current matrix."""

from math import acosh

import numpy as np
from numpy.typing import NDArray

from steadyrank.blocks.base import Block
from steadyrank.dual import Dual
from steadyrank.spectral import Factors, orthonormal, whitener

import os
_MAX_DEGREE = int(os.environ.get("DEG", 8))
_MAX_GAIN = 300.0  # beyond this, single precision loses the weaker directions


class Probe:
    """Subspace iteration that starts from the last call's vectors.

    Near the optimum many singular values crowd just under the penalty, and plain power steps would
    take hundreds of products to tell them apart. A Chebyshev filter takes a few.
    """

    def __init__(self, block: Block) -> None:
        self.block, self.rng = block, np.random.default_rng(0)
        self.vectors = np.zeros((block.shape[1], 0), block.dtype)
        self.cutoff = 0.0

    def directions(self, dual: Dual, factors: Factors, size: int) -> Factors:
        """About `size` directions: orthonormal bases beside those of `factors`, and their singular values."""
        (left, _, right), total = factors, self.block.total
        size = min(size, min(self.block.height, len(right)) - factors.rank)

        def beside_left(matrix: NDArray) -> NDArray:
            return matrix - left @ total(left.T @ matrix)

        def beside_right(matrix: NDArray) -> NDArray:
            return matrix - right @ (right.T @ matrix)

        def squared(matrix: NDArray) -> NDArray:
            return beside_right(dual.transposed_times(dual.times(matrix)))

        fresh = self.rng.standard_normal((len(right), size), right.dtype) * len(right) ** -0.5
        known = min(size, self.vectors.shape[1])
        fresh[:, :known] = self.vectors[:, :known] + 0.2 * fresh[:, :known]
        previous = beside_right(fresh)
        current = squared(previous)
        top = float(np.max(np.linalg.norm(current, axis=0) / (np.linalg.norm(previous, axis=0) + 1e-30), initial=1e-30))
        if self.cutoff:
            edge = min(self.cutoff**2, 0.95 * top)
            degree = min(int(acosh(_MAX_GAIN) / acosh(2 * max(top, 1.1 * edge) / edge - 1)), _MAX_DEGREE)
            current = 2 / edge * current - previous
            for _ in range(degree - 1):
                previous, current = current, 4 / edge * squared(current) - 2 * current - previous
        else:
            current = squared(orthonormal(current / top)) / top
        new_left = orthonormal(beside_left(dual.times(orthonormal(beside_right(current)))), total)
        new_left = orthonormal(beside_left(new_left), total)
        image = beside_right(dual.transposed_times(new_left))
        gram = image.T @ image
        new_right = orthonormal(beside_right(image @ whitener(gram).astype(image.dtype)))
        return Factors(new_left, np.sqrt(np.linalg.eigvalsh(gram)[::-1].clip(0), dtype=float), new_right)
