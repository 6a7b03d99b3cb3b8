"""A dense block over a memory-mapped file, which is read panel by panel and never copied whole."""

import copy
import mmap
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.cpu.dense import DenseBlock


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


class MappedBlock(DenseBlock):
    def astype(self, dtype: DTypeLike) -> Self:
        block: Any = copy.copy(self)
        block.values, block.unit = _Converted(self.values, 1 / self.unit, np.dtype(dtype)), 1.0
        return block


class _Converted:
    """Stands in for `(array * factor).astype(dtype)`, for callers that take one slice at a time."""

    def __init__(self, array: NDArray, factor: float, dtype: np.dtype) -> None:
        self.array, self.factor, self.dtype, self.shape = array, factor, dtype, array.shape

    def __getitem__(self, index: slice) -> NDArray:
        part = self.array[index]
        return np.ascontiguousarray(part if self.factor == 1 else part * np.float64(self.factor), self.dtype)
