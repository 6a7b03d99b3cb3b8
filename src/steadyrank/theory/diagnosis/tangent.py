"""The tangent space T at a low-rank matrix, as some cells see it. Only those cells are ever formed."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import coo_array

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.core.observations import Observations

_MAX_STEPS, _CHECK_EVERY = 2000, 10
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

        Lanczos values come from below. It is exactly 1 if some point of T all but vanishes in the cells.
        """
        shape = len(self.left) + len(self.right), self.left.shape[1]
        vector = self.tidy(np.random.default_rng(0).standard_normal(shape))
        vector /= np.linalg.norm(vector)
        typical = np.square(self.entries(vector)).sum()
        previous, diagonal, beside = 0 * vector, [], [0.0]
        for step in range(1, _MAX_STEPS + 1):
            # Rounding leads out of T, where an eigenvalue of 0 would pass for the least.
            inside = self.tidy(vector)
            image = self.project(self.entries(inside)) + typical * (vector - inside) - beside[-1] * previous
            diagonal.append(np.vdot(vector, image))
            image -= diagonal[-1] * vector
            beside.append(float(np.linalg.norm(image)))
            if step % _CHECK_EVERY == 0 or beside[-1] <= _UNSEEN * typical:
                (least,), ritz = eigh_tridiagonal(diagonal, beside[1:-1], select="i", select_range=(0, 0))
                if least <= _UNSEEN * typical:
                    return 1.0
                if beside[-1] * abs(ritz[-1, 0]) <= max(_ACCURACY * min(least, 1 - least), _UNSEEN * typical):
                    break
            previous, vector = vector, image / beside[-1]
        return sqrt(max(1 - least, 0.0))
