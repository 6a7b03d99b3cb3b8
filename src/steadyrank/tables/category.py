"""A column of classes, and the columns of numbers that stand for it in the matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Category:
    """Ordered levels have one column, their rank. Others have an indicator for each level but the first.

    `position` is that of the frame's own column, and `start` that of the first in the matrix.
    """

    name: Any
    levels: list[Any]
    ordered: bool
    position: int = 0
    start: int = 0

    @property
    def names(self) -> list[str]:
        if self.ordered or len(self.levels) == 1:
            return [f"{self.name} (rank)"]
        return [f"{self.name}={level}" for level in self.levels[1:]]

    @property
    def cols(self) -> slice:
        return slice(self.start, self.start + len(self.names))

    @property
    def codes(self) -> dict[Any, int]:
        """In a file, 7 and "7" are one level."""
        levels = list(enumerate(self.levels))
        return {str(level): code for code, level in levels} | {level: code for code, level in levels}

    def encoded(self, codes: NDArray) -> NDArray:
        """The matrix's columns for positions among the levels, where -1 is a gap."""
        ranked = self.ordered or len(self.levels) == 1
        columns = codes[:, None] if ranked else codes[:, None] == np.arange(1, len(self.levels))
        return np.where(codes[:, None] < 0, np.nan, columns)

    def decoded(self, matrix: NDArray) -> NDArray:
        """The nearest level for each row, or -1."""
        own = matrix[:, self.cols]
        if self.ordered or len(self.levels) == 1:
            codes = np.clip(np.rint(np.nan_to_num(own[:, 0])), 0, len(self.levels) - 1).astype(int)
        else:
            codes = np.column_stack([1 - own.sum(axis=1), own]).argmax(axis=1)
        return np.where(np.isnan(own[:, 0]), -1, codes)
