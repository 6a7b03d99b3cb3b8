"""The box on every cell of a factored matrix: find the cells outside it, and move the matrix inside."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block
from steadyrank.convex.factors import Factors, add_constant

Result = TypeVar("Result")


def cells_outside(factors: Factors, low: float, high: float, block: Block) -> tuple[NDArray, NDArray]:
    """The cells below `low` or above `high`, numbered row by row in rising order, and their entries."""
    width = len(factors.right)

    def find(rows: NDArray, cols: NDArray, slab: NDArray) -> tuple[NDArray, NDArray]:
        found = np.flatnonzero((slab < low) | (slab > high))
        return rows[found // len(cols)] * width + cols[found % len(cols)], slab.ravel()[found]

    found = [
        (block.zeros((0,), np.int64), block.zeros((0,), float)),
        *_scan(block, factors, min(-low, high), find),
    ]
    return np.concatenate([cells for cells, _ in found]), np.concatenate([entries for _, entries in found])


def move_inside(factors: Factors, bounds: tuple[float, float], block: Block) -> Factors:
    """The matrix, shrunk and shifted just enough to lie in the box. Clipping would make it full rank."""
    low, high = bounds
    ranges = _scan(block, factors, min(-low, high), lambda rows, cols, slab: (slab.min(), slab.max()))
    least = -block.largest(-min((pair[0] for pair in ranges), default=0.0))
    most = block.largest(max((pair[1] for pair in ranges), default=0.0))
    if low < 0 < high:  # screened cells are inside, and so is zero
        least, most = min(least, 0.0), max(most, 0.0)
    if low <= least and most <= high:
        return factors
    size = max(-least, most)
    rounding = min(1e-13 * max(size, low, -high), (high - low) / 2)
    low, high = low + rounding, high - rounding
    if low < 0 < high:
        scale = min(high / most if most > high else 1.0, low / least if least < low else 1.0)
        if (1 - scale) * size <= 4 * max(most - high, low - least):  # shrinking alone adds no rank
            return add_constant(factors, scale, 0.0, block.total)
    scale = min((high - low) / (most - least), 1.0) if most > least else 1.0
    shift = low - scale * least if scale * least < low else min(high - scale * most, 0.0)
    return add_constant(factors, scale, shift, block.total)


def _scan(
    block: Block, factors: Factors, safe: float, function: Callable[[NDArray, NDArray, NDArray], Result]
) -> list[Result]:
    """`function` of slabs of the matrix, leaving out rows and columns that provably stay within +-`safe`."""
    root = np.sqrt(factors.values).astype(factors.left.dtype)
    left, right = factors.left * root, factors.right * root
    left_norms, right_norms = np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)
    rows = np.flatnonzero(left_norms * right_norms.max() >= safe)
    cols = np.flatnonzero(right_norms * left_norms.max() >= safe)
    if not len(cols):
        return []
    right, step = right[cols].T, max(block.slab_cells // len(cols), 8)
    slabs = [rows[start : start + step] for start in range(0, len(rows), step)]
    return block.map_over(lambda rows: function(rows, cols, left[rows] @ right), slabs)


def least_product(push: NDArray, bounds: tuple[float, float]) -> float:
    """The least product of `push` with a matrix in the box. It never pushes away from an open side."""
    upward, downward = (push.clip(*side).sum(dtype=float) for side in ((0, None), (None, 0)))
    return (bounds[0] * upward if upward else 0.0) + (bounds[1] * downward if downward else 0.0)
