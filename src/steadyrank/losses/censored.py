"""The cost of outliers where some observations are censored: for those, one side of the loss is flat."""

from dataclasses import dataclass, field
from zlib import crc32

from numpy.typing import NDArray

from steadyrank.backends.block import Block, Field, Panel
from steadyrank.losses.outliers import CellCost, Split


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoredCost(CellCost):
    """`sides` follows the block's values: -1 where the truth is at most the value, 1 at least, else 0.

    A residual on the side that a cell allows is an outlier that costs nothing.
    """

    sides: NDArray
    checksum: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "checksum", f"{crc32(self.sides.data)}")  # tells checkpoints apart

    def are_free(self, panel: Panel, residuals: NDArray) -> NDArray:
        return self.sides[panel.index] * residuals < 0

    def split(self, block: Block, field: Field, variance: float) -> Split:
        both = super().split(block, field, variance)
        return both._replace(
            noise=lambda panel, cells: both.noise(panel, cells) * ~self.are_free(panel, cells),
            slope=lambda panel, outliers: both.slope(panel, outliers) * ~self.are_free(panel, outliers),
        )

    def conjugate(self, block: Block, dual: Field) -> tuple[float, float]:
        """No scaling mends a slope on a flat side."""
        if any(block.map(lambda panel: bool(self.are_free(panel, dual(panel)).any()))):
            return 1e300, 0.0
        return super().conjugate(block, dual)
