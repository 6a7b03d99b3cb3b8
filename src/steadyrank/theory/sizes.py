"""The paper's convention for a matrix's sides."""

from steadyrank.core.arguments import require_count
from steadyrank.core.errors import InputError

Shape = tuple[int, int]


def sides(shape: Shape) -> Shape:
    """p and q with q <= p, as every result of the paper assumes."""
    if len(shape) != 2:
        raise InputError(f"shape must be two sizes, not {shape!r}")
    height, width = (require_count(side, "each side of shape") for side in shape)
    return max(height, width), min(height, width)
