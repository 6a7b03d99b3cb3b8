"""The formulas that a pass over the rows applies to every cell, whatever the likelihood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.formulas import Formula

FARTHEST = 1e12  # so that squares over the least noise stay finite in float32
TALLIED = "misfit", "freedom", "clean", "row_variance"


class Noise(NamedTuple):
    variances: NDArray
    largest_scale: float
    """No row's scale excuses its cells beyond this."""


class Renewal(NamedTuple):
    """What new sites make of some cells."""

    fitted: NDArray
    """0 for a cell that is held out."""
    weights: NDArray
    """As they are stored: `HELD_OUT` for such a cell."""
    clean: NDArray
    falls: NDArray
    """Of the leverages."""
    sizes: NDArray
    """Of the residuals, in predictive deviations."""
    moves: NDArray
    """How far each cell moves its row."""


@Formula
def cavity(noise: Noise, residuals: NDArray, by_row: NDArray, by_column: NDArray, scales: NDArray) -> tuple:
    """The residuals, variances, noise and scales of a `Cavity`."""
    scales = np.minimum(scales, noise.largest_scale)
    variances = scales * (noise.variances + by_row) + by_column
    return np.clip(residuals, -FARTHEST, FARTHEST), variances, noise.variances, scales


@Formula
def renewal(_: Noise, old: NDArray, weights: NDArray, clean: NDArray, *cavity: NDArray) -> Renewal:
    residuals, variances, noise, row_variances = cavity
    fitted, ratios = 1 - (old < 0), row_variances / noise
    before, after = old * fitted * ratios, weights * fitted * ratios
    falls, sizes = (before - after) / ((1 + before) * (1 + after)), np.abs(residuals) / np.sqrt(variances)
    moves = np.abs(falls) * sizes + (after > 1 + 2 * before)  # or it doubles the row's precision
    return Renewal(fitted, weights * fitted + (fitted - 1), clean * fitted, falls, sizes, moves)


@Formula
def tallied(
    _: Noise, weights: NDArray, clean: NDArray, misfits: NDArray, retained: NDArray, row_variances: NDArray
) -> tuple:
    """The terms of the `TALLIED` sums."""
    return np.maximum(weights, 0) * misfits, clean * retained, clean, clean * row_variances
