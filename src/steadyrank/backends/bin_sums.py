"""Sums of per-cell numbers by column or by bin, wherever the cells lie."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.core.devices import OnDevice


class BinSums(dict[str, NDArray]):
    """Named running sums, on the host."""

    def add(self, names: Sequence[str], size: int, bins: NDArray, terms: NDArray) -> None:
        """Add each term to its bin, of `size` in all. `terms` has a line for each name."""
        for name, line in zip(names, terms, strict=True):
            if name not in self:
                self[name] = np.zeros(size)
            if isinstance(terms, OnDevice):
                found = np.asarray(np.bincount(bins, line))
                self[name][: len(found)] += found
            else:
                _add_at(self[name], bins.view(np.uint32), line)


@bare_kernel
def _add_at(sums: NDArray, bins: NDArray, terms: NDArray) -> None:
    for k in range(len(bins)):
        sums[bins[k]] += terms[k]
