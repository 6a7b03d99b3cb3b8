"""Sums of per-cell numbers by column or by bin, wherever the cells lie."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.core.devices import OnDevice


class BinSums(dict[str, NDArray]):
    """Named running sums, on the host."""

    def add(self, name: str, size: int, bins: NDArray, terms: NDArray) -> None:
        """Add each term to its bin, of `size` in all."""
        if name not in self:
            self[name] = np.zeros(size)
        if isinstance(terms, OnDevice):
            found = np.asarray(np.bincount(bins, terms))
            self[name][: len(found)] += found
        else:
            _add_at(self[name], bins, terms.astype(np.float32, copy=False))


@bare_kernel
def _add_at(sums: NDArray, bins: NDArray, terms: NDArray) -> None:
    for k in range(len(bins)):
        sums[bins[k]] += terms[k]
