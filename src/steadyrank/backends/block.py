"""The seam between solvers and data.

A block holds some rows of the matrix, with all their columns. Solvers keep whatever has one entry per
row or per observation beside the block, and pass every sum over rows through `total`. So the same
solver runs on one block that holds everything, or at once on several that each hold a share.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.core.team import Summable, Team, current_team, team_property

Result = TypeVar("Result")
Line = Literal["rows", "columns"]


@dataclass(eq=False)
class Panel(ABC):
    """Some whole rows of a block: few enough for arithmetic on them to stay in cache.

    `index` picks the panel out of any array laid out like the block's `values`, and `rows` out of any
    with one entry per row. `weights` multiply the quadratic part of a loss and `prices` its linear part.
    """

    index: slice
    rows: slice
    weights: NDArray | None = None
    prices: NDArray | None = None

    @abstractmethod
    def sample(self, left: NDArray, right: NDArray) -> NDArray:
        """The entries of `left @ right.T` in this panel, for factors from `Block.prepare`."""

    @abstractmethod
    def line_sums(self, cells: NDArray, line: Line) -> NDArray:
        """Sums of per-cell numbers over each of the panel's rows, or over each column."""

    @abstractmethod
    def spread(self, per_line: NDArray, line: Line) -> NDArray:
        """One number for each row of the block, or for each column, as an array over the panel's cells."""


Field = Callable[[Panel], NDArray]
"""One number per cell, worked out panel by panel."""


class Block(ABC):
    """`shape` counts this block's rows, and `values` holds its data in the working precision."""

    shape: tuple[int, int]
    values: NDArray
    panels: list[Panel]
    weights: NDArray | None = None
    prices: NDArray | None = None
    team: Team
    kernels: Any
    """The fused passes over dense cells."""
    slab_cells: int
    """How many cells of a factored matrix to work out at a time."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        block = super().__new__(cls)
        block.team = current_team()
        return block

    @property
    @abstractmethod
    def part_size(self) -> int:
        """How many entries of a long vector to work on at a time."""

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @team_property
    def height(self) -> int:
        """The rows of the whole matrix."""
        return int(self.total(self.shape[0]))

    @team_property
    def count(self) -> int:
        """The observations of the whole matrix."""
        return int(self.sum_over_cells(lambda panel: np.count_nonzero(~np.isnan(self.values[panel.index]))))

    @team_property
    def extent(self) -> float:
        """The largest size of a value."""
        sizes = self.map(lambda panel: np.fmax.reduce(np.abs(self.values[panel.index]), axis=None, initial=0))
        return self.largest(float(max(sizes)))

    def cells_per(self, line: Line) -> float:
        return self.count / (self.height if line == "rows" else self.shape[1])

    def total(self, share: Summable) -> Summable:
        """The sum of a number or an array over all blocks of the matrix."""
        return self.team.total(share)

    def largest(self, share: float) -> float:
        """The maximum of a number over all blocks of the matrix."""
        return self.team.largest(share)

    @abstractmethod
    def sum_over_cells(self, function: Callable[[Panel], Any]) -> Any:
        """The sum of `function` over all panels of all blocks. It must return a number or a new array."""

    def line_sums(self, field: Field, line: Line) -> NDArray:
        """Sums of a field over each of this block's rows, or over each whole column."""
        if line == "rows":
            return np.concatenate(self.map(lambda panel: panel.line_sums(field(panel), line)))
        return self.sum_over_cells(lambda panel: panel.line_sums(field(panel), line))

    def map(self, function: Callable[[Panel], Result]) -> list[Result]:
        """`function` of every panel, on all cores."""
        return self.map_over(function, self.panels)

    @abstractmethod
    def map_over(self, function: Callable[[Any], Result], parts: Sequence[Any]) -> list[Result]:
        """`function` of each part, in order."""

    def parts(self, start: int, stop: int) -> list[slice]:
        """A range of a long vector, cut for `map_over`."""
        return [slice(at, min(at + self.part_size, stop)) for at in range(start, stop, self.part_size)]

    @abstractmethod
    def hold(self, array: NDArray) -> NDArray:
        """The array in the memory that holds the data, where `empty` and `zeros` also make theirs."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray: ...

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray: ...

    @abstractmethod
    def astype(self, dtype: DTypeLike) -> Self:
        """The block in a working precision. It shares the data if it can."""

    @abstractmethod
    def residual(self, panel: Panel, estimate: NDArray) -> NDArray:
        """The panel's data minus `estimate`, in the latter's precision, with 0 in the gaps."""

    @abstractmethod
    def prepare(self, factor: NDArray, dtype: np.dtype | None = None) -> NDArray:
        """A thin matrix in the form that `Panel.sample` takes; it may gain columns of zeros."""

    @abstractmethod
    def times(self, cells: NDArray, right: NDArray) -> NDArray:
        """`Z @ right`, where Z holds `cells`, an array laid out like `values`."""

    @abstractmethod
    def transposed_times(self, cells: NDArray, left: NDArray) -> NDArray:
        """`Z.T @ left`, summed over all blocks."""
