"""The smooth part of the factored solver's objective: the loss, and the box on the cells that need it.

Corners are smoothed by the method of multipliers, so each term is a shifted Huber-like function.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.blocks.base import Piece
from steadyrank.blocks.sparse import SparseBlock
from steadyrank.box import cells_outside, least_product
from steadyrank.certificate import OUTLIER_LIMIT
from steadyrank.observations import Observations
from steadyrank.problem import Problem
from steadyrank.spectral import Factors


class Tally(NamedTuple):
    """Sums over the observations, from which the gap is estimated."""

    noise_cost: float
    outlier_cost: float
    slack: float
    """What smoothing adds to the gap."""
    inliers: float
    inlier_misfit: float


class DataTerm:
    def __init__(self, problem: Problem, dtype: DTypeLike, smoothing: float) -> None:
        self.problem, self.block, self.smoothing = problem, problem.block.astype(dtype), smoothing
        self.softness = smoothing + problem.natural_softness()
        self.targets = self.block.values
        self.shifted, self.slopes = np.zeros_like(self.targets), np.zeros_like(self.targets)

    def evaluate(self, left: NDArray, right: NDArray) -> None:
        """Set `slopes` to minus the gradient at `left @ right.T`."""
        left, right, done = self.block.prepare(left), self.block.prepare(right), set()

        def shifted(piece: Piece) -> NDArray:
            if piece not in done:
                np.subtract(self.targets[piece.index], piece.sample(left, right), out=self.shifted[piece.index])
                done.add(piece)
            return self.shifted[piece.index]

        def slopes(piece: Piece) -> None:
            out = np.multiply(self.split.noise(piece, shifted(piece)), 1 / self.softness, out=self.slopes[piece.index])
            if piece.weights is not None:
                out *= piece.weights

        self.split, self.softness = self.problem.loss.split(self.block, shifted, self.smoothing, self.softness, 1e-4)
        self.block.map(slopes)

    def curvatures(self) -> NDArray:
        """Each observation's stiffness, which fades as it becomes an outlier."""
        out = np.empty_like(self.slopes)

        def fill(piece: Piece) -> None:
            shifted = self.shifted[piece.index]
            kept = (np.abs(self.split.noise(piece, shifted)) + 1e-30) / (np.abs(shifted) + 1e-30)
            out[piece.index] = kept * kept * ((1.0 if piece.weights is None else piece.weights) / self.softness)

        self.block.map(fill)
        return out

    def tally(self) -> Tally:
        def sums(piece: Piece) -> NDArray:
            shifted, slopes = self.shifted[piece.index], self.slopes[piece.index]
            noise = self.split.noise(piece, shifted)
            limit = OUTLIER_LIMIT * self.problem.scale
            costs = [slopes @ noise * (1 - self.smoothing / self.softness) / 2, slopes @ (shifted - noise).clip(-limit, limit)]
            if not self.smoothing:
                return np.array([*costs, 0, 0, 0], float)
            misfit = np.abs(noise * (self.smoothing / self.softness) - self.shift[piece.index])
            slack = misfit.sum() if piece.prices is None else misfit @ piece.prices
            inlying = shifted == noise
            return np.array([*costs, price * slack, np.count_nonzero(inlying), (misfit * inlying) @ misfit], float)

        price = self.problem.loss.outliers.cell_price(self.block)
        return Tally(*self.block.sum_over_cells(sums).tolist())

    @property
    def shift(self) -> NDArray:
        return self.__dict__.setdefault("_shift", np.zeros_like(self.slopes))

    def update_multipliers(self, smoothing: float) -> None:
        self.softness += smoothing - self.smoothing
        self.smoothing = smoothing
        self._shift = self.slopes * (smoothing if self.block.weights is None else (smoothing / self.block.weights).astype(self.block.dtype))
        self.targets = self.block.values + self._shift


class BoxTerm:
    """Holds only the cells that are near or past a bound, or that still have a multiplier."""

    def __init__(self, bounds: tuple[float, float], data: DataTerm, smoothing: float) -> None:
        self.bounds, self.data, self.smoothing = bounds, data, smoothing
        self.cells, self.slopes = np.zeros(0, np.int64), np.zeros(0, data.block.dtype)
        self.multipliers, self.violation = self.slopes, 0.0

    def rescan(self, factors: Factors, update: bool) -> None:
        """Choose the cells anew. With `update`, the current slopes become the multipliers."""
        (low, high), block = self.bounds, self.data.block
        margin = min(self.violation, 0.05 * self.data.problem.scale)
        near, entries = cells_outside(factors, low + margin, high - margin)
        self.violation = block.largest(float(np.abs(entries - entries.clip(low, high)).max(initial=0)))
        multipliers = self.slopes if update else self.multipliers
        held = multipliers != 0
        cells = np.union1d(near, self.cells[held])
        self.multipliers = np.zeros(len(cells), block.dtype)
        self.multipliers[np.searchsorted(cells, self.cells[held])] = multipliers[held]
        self.cells = cells
        self.block = SparseBlock(Observations(*np.divmod(cells, block.shape[1]), self.multipliers, block.shape), block.dtype)

    def evaluate(self, left: NDArray, right: NDArray) -> None:
        shifted = self.block.sample(left, right) - self.smoothing * self.multipliers
        self.slopes = (shifted.clip(*self.bounds) - shifted) / self.smoothing

    def curvatures(self) -> NDArray:
        return ((self.slopes != 0) / self.smoothing).astype(self.slopes.dtype)

    def value(self) -> float:
        return self.data.block.total(least_product(self.slopes, self.bounds))
