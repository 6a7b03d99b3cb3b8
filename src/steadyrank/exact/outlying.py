"""The sparse part of a solution, worked out from the residual when it is asked for."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.blocks.base import Piece
from steadyrank.blocks.sparse import SparseBlock
from steadyrank.certificate import Certificate, split_residual
from steadyrank.exact.layout import Layout
from steadyrank.kernels.threads import serial_blas
from steadyrank.matrices import cell_numbers
from steadyrank.observations import Observations
from steadyrank.problem import Problem


@dataclass(frozen=True)
class OutlyingPart:
    problem: Problem
    layout: Layout
    certificate: Certificate
    norm_weights: tuple[NDArray, NDArray] | None

    def matrix(self) -> NDArray | scipy.sparse.coo_array:
        """An array if the data was one, else a sparse array. A repeated cell holds its observations' mean."""
        block, cells = self.problem.block, self._per_observation()
        if isinstance(block, SparseBlock):
            rows, cols = block.row_of_each(), block.cols.astype(np.int32)
            _, cell, repeats = np.unique(cell_numbers(Observations(rows, cols, cells, block.shape)), return_inverse=True, return_counts=True)
            found = cells != 0
            outliers = scipy.sparse.coo_array((cells[found] / repeats[cell[found]], (rows[found], cols[found])), block.shape)
            outliers.sum_duplicates()
        else:
            outliers = cells
        outliers = outliers.T if self.layout.transposed else outliers
        if not isinstance(block, SparseBlock):
            return outliers if self.layout.from_array else scipy.sparse.coo_array(outliers)
        if self.norm_weights is not None:
            outliers.data /= self.norm_weights[0][outliers.row] * self.norm_weights[1][outliers.col]
        return outliers.toarray() if self.layout.from_array else outliers

    def _per_observation(self) -> NDArray:
        block, certificate = self.problem.block, self.certificate
        cells = np.empty(block.values.shape, block.dtype)
        with serial_blas():
            fitted, split, _ = split_residual(self.problem, certificate.factors, certificate.softness)

            def fill(piece: Piece) -> None:
                residual = block.residual(piece, fitted(piece))
                outliers = residual - split.noise(piece, residual)
                if False:  # with no room for noise, the solver's leftover misfit would count as outliers
                    outliers *= self.outlying[piece.index]
                cells[piece.index] = outliers * self.layout.unit

            block.map(fill)
        return cells
