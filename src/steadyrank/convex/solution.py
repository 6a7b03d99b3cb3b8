"""What every exact call returns."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from steadyrank.backends.cpu.entries import entries
from steadyrank.convex.solvers.stopping import Record
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import as_indices
from steadyrank.core.team import Traffic


class Outlying(Protocol):
    """The sparse part, wherever it is held."""

    @property
    def dtype(self) -> np.dtype:
        """The precision of the data."""

    def matrix(self) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The matrix `U * s @ Vt`, with its objective and a proof of how near that is to the optimum."""

    U: NDArray
    s: NDArray
    Vt: NDArray
    objective: float
    """The formula's value at the returned matrix."""
    gap: float
    """An upper bound on (objective - optimum) / objective."""
    converged: bool
    """Whether `gap <= tol`."""
    history: list[Record]
    penalty: float | None
    """The weight of the nuclear norm; None with a radius."""
    traffic: list[Traffic] = field(default_factory=list)
    """On a cluster, what each worker exchanged with the others during the call."""
    _outlying: Outlying = field(kw_only=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.U.shape[0], self.Vt.shape[1]

    @property
    def rank(self) -> int:
        return len(self.s)

    @property
    def n_iter(self) -> int:
        return len(self.history)

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> NDArray:
        """The entries in the given cells, by position. `rows` and `cols` broadcast against each other."""
        rows, cols = np.broadcast_arrays(
            as_indices(rows, self.shape[0], "rows"), as_indices(cols, self.shape[1], "cols")
        )
        return entries(self.U, self.Vt.T * self.s, rows.ravel(), cols.ravel()).reshape(rows.shape)[()]

    def low_rank(self) -> NDArray:
        """The whole matrix, in float32 if the data was."""
        (height, width), dtype = self.shape, self._outlying.dtype
        what = f"the dense {height:,} x {width:,} matrix"
        require_memory(
            height * width * dtype.itemsize, what, "use predict(rows, cols) or the factors U, s and Vt"
        )
        return (self.U * self.s).astype(dtype, copy=False) @ self.Vt.astype(dtype, copy=False)

    def sparse(self) -> NDArray | scipy.sparse.coo_array:
        """The outliers, with true zeros elsewhere. For Dask data they come as a lazy Dask collection."""
        return self._outlying.matrix()

    def __repr__(self) -> str:
        return (
            f"Solution(shape={self.shape}, rank={self.rank}, objective={self.objective:.6g}, "
            f"gap={self.gap:.2g}, converged={self.converged}, n_iter={self.n_iter})"
        )
