"""The sparse part of a solution, worked out from the residual when it is asked for."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.backends.block import Panel
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.convex.duality.certificate import Certificate, fields
from steadyrank.convex.pipeline.scaled_data import ScaledData
from steadyrank.core.matrices import cell_numbers
from steadyrank.core.observations import Observations
from steadyrank.losses.censored import CensoredCost
from steadyrank.losses.outliers import OutlierCost, Split


@dataclass(frozen=True)
class OutlyingPart:
    scaled: ScaledData
    cost: OutlierCost
    certificate: Certificate
    norm_weights: tuple[NDArray, NDArray] | None
    split: Split | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.scaled.block.dtype

    def settled(self) -> "OutlyingPart":
        """With all that takes the whole team worked out, so that `matrix` needs this block alone."""
        block, certificate = self.scaled.block, self.certificate
        with serial_blas():
            _, residuals = fields(block, certificate.factors)
            return replace(self, split=self.split or self.cost.split(block, residuals, certificate.variance))

    def matrix(self) -> NDArray | scipy.sparse.coo_array:
        """An array if the data was one, else a sparse array. A repeated cell holds its observations' mean."""
        scaled, cells = self.scaled, self.per_observation()
        if not isinstance(scaled.block, SparseBlock):
            cells = cells.T if scaled.transposed else cells
            return cells if scaled.from_array else scipy.sparse.coo_array(cells)
        seen = Observations(scaled.block.row_of_each(), scaled.block.cols, cells, scaled.block.shape)
        _, cell, repeats = np.unique(cell_numbers(seen), return_inverse=True, return_counts=True)
        outliers = scipy.sparse.coo_array(
            (cells / repeats[cell], (seen.rows, seen.cols)), seen.shape, cells.dtype
        )
        outliers.sum_duplicates()
        outliers.eliminate_zeros()
        outliers = outliers.T if scaled.transposed else outliers
        if self.norm_weights is not None:
            outliers.data /= self.norm_weights[0][outliers.row] * self.norm_weights[1][outliers.col]
        return outliers.toarray() if scaled.from_array else outliers

    def per_observation(self) -> NDArray:
        block, certificate = self.scaled.block, self.certificate
        cells = block.empty(block.values.shape, block.dtype)
        split = self.settled().split
        assert split is not None
        with serial_blas():
            _, residuals = fields(block, certificate.factors)

            def fill(panel: Panel) -> None:
                residual = residuals(panel)
                if support := certificate.support:
                    outlying = support.candidates[panel.index] & (np.abs(residual) > support.resolution)
                    outliers = np.where(outlying, residual, 0.0)
                else:
                    outliers = residual - split.noise(panel, residual)
                if isinstance(self.cost, CensoredCost):
                    outliers = outliers * ~self.cost.are_free(panel, residual)
                cells[panel.index] = outliers * self.scaled.unit

            block.map(fill)
        return cells
