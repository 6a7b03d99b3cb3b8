"""What the blocks in this process's memory share: NumPy's arrays, Numba's kernels and the thread pool."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.block import Block, Panel, Result
from steadyrank.backends.cpu.kernels import dense
from steadyrank.backends.cpu.threads import coarseness, parallel_map, parallel_sum


class HostBlock(Block):
    kernels: Any = dense
    slab_cells = 1 << 18  # to stay in a core's own cache

    @property
    def part_size(self) -> int:
        return coarseness() << 16

    def sum_over_cells(self, function: Callable[[Panel], Any]) -> Any:
        return self.total(parallel_sum(function, self.panels))

    def map_over(self, function: Callable[[Any], Result], parts: Sequence[Any]) -> list[Result]:
        return parallel_map(function, parts)

    def hold(self, array: NDArray) -> NDArray:
        return array

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return np.zeros(shape, dtype)
