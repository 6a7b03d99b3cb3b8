"""The tangent space T at a low-rank matrix, as some cells see it. Only those cells are ever formed."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.linalg import whitener
from steadyrank.core.observations import Observations

_MAX_STEPS = 1000
_ENTRIES_A_CELL = 8  # that the preconditioner may hold
_ACCURACY, _UNSEEN = 1e-3, 1e-9


class Tangent:
    """A point of T is B V' + U A' with U' B = 0. It is held as B stacked on A, which keeps its norm."""

    def __init__(self, left: NDArray, right: NDArray, cells: coo_array) -> None:
        self.left, self.right = left, right
        self.block = SparseBlock(Observations(cells.row, cells.col, cells.data, cells.shape), np.float64)

    def entries(self, point: NDArray) -> NDArray:
        """The point's values in the block's cells."""
        rows, cols = np.split(point, [len(self.left)])
        return self.block.sample(np.hstack([rows, self.left]), np.hstack([self.right, cols]))

    def project(self, values: NDArray) -> NDArray:
        """P_T of the matrix that holds `values` in the block's cells."""
        block = self.block
        return self.tidy(
            np.vstack([block.times(values, self.right), block.transposed_times(values, self.left)])
        )

    def tidy(self, point: NDArray) -> NDArray:
        """`point` with U' B = 0."""
        rows, cols = np.split(point, [len(self.left)])
        return np.vstack([rows - self.left @ (self.left.T @ rows), cols])

    def overlap(self) -> float:
        """||P_Omega P_T||, for Omega all other cells: sqrt(1 - the least eigenvalue of P_T P_cells P_T).

        By Knyazev's locally optimal preconditioned conjugate gradients, whose values come from below. It is
        exactly 1 if some point of T all but vanishes in the cells.
        """
        shape = len(self.left) + len(self.right), self.left.shape[1]
        start = self.tidy(np.random.default_rng(0).standard_normal(shape))
        # The point, the new direction and the last step; and what P_T P_cells makes of them.
        points, images = np.zeros((2, 3, start.size))
        points[1] = start.ravel() / np.linalg.norm(start)
        typical = np.square(self.entries(points[1].reshape(shape))).sum()
        precondition = self._by_line(_UNSEEN * typical)
        for _ in range(_MAX_STEPS):
            images[1] = self.project(self.entries(points[1].reshape(shape))).ravel()
            basis = whitener(points @ points.T)
            values, vectors = np.linalg.eigh(basis.T @ (points @ images.T) @ basis)
            least, mix = values[0], basis @ vectors[:, 0]
            if least <= _UNSEEN * typical:
                return 1.0
            for lines in points, images:
                lines[::2] = np.array([mix, mix * [0, 1, 1]]) @ lines
            residual = images[0] - least * points[0]
            if np.linalg.norm(residual) <= max(_ACCURACY * min(least, 1 - least), _UNSEEN * typical):
                break
            # Rounding leads out of T, where an eigenvalue of 0 would pass for the least.
            direction = precondition(residual.reshape(shape)).ravel()
            direction -= (direction @ points[0]) * points[0]
            points[1] = self.tidy(self.tidy(direction.reshape(shape))).ravel()
        return sqrt(max(1 - least, 0.0))

    def _by_line(self, ridge: float) -> Callable[[NDArray], NDArray]:
        """The inverse of each row's and column's own part of the operator; of its diagonal, at high ranks."""
        block, rank, ones = self.block, self.left.shape[1], np.ones_like(self.block.values)
        size = rank if sum(block.shape) * rank**2 <= _ENTRIES_A_CELL * len(ones) else 1
        left, right = (side.reshape(-1, size) for side in (self.left, self.right))
        left, right = (np.einsum("na,nb->nab", side, side).reshape(-1, rank * size) for side in (left, right))
        grams = np.vstack([block.times(ones, right), block.transposed_times(ones, left)])
        inverses = np.linalg.inv(grams.reshape(-1, size, size) + ridge * np.eye(size))
        return lambda point: np.einsum("nab,nb->na", inverses, point.reshape(-1, size))
