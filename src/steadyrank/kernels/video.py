"""The inner loops of video separation. Each runs along its last axis, so that it vectorises."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.jit import kernel

Floats = NDArray[np.float32]


@kernel
def cauchy_weights(residuals: Floats, widths: Floats, weights: Floats) -> None:
    """Fill `weights` with 1 / (1 + (residual / its row's width)^2), and multiply `residuals` by them."""
    one = np.float32(1)
    for i in range(len(residuals)):
        row, out, inverse = residuals[i], weights[i], one / widths[i]
        for j in range(len(row)):
            ratio = row[j] * inverse
            out[j] = one / (one + ratio * ratio)
            row[j] *= out[j]


@kernel
def solve_each(grams: Floats, ridges: Floats, sides: Floats) -> None:
    """Overwrite each column of `sides` with the solution of its own positive semidefinite system.

    The same column of `grams` holds that system's upper triangle, row by row, and is destroyed.
    That of `ridges` is added to its diagonal.
    """
    rank, count = sides.shape
    diagonal = [i * rank - i * (i - 1) // 2 for i in range(rank)]
    for i, at in enumerate(diagonal):  # also damp directions that the weighted data does not determine
        grams[at] = grams[at] * np.float32(1.0001) + ridges[i] + np.float32(1e-20)
    for i in range(rank):
        for j in range(i + 1, rank):
            factor = grams[diagonal[i] + j - i] / grams[diagonal[i]]
            for k in range(j, rank):
                _subtract_product(grams[diagonal[j] + k - j], factor, grams[diagonal[i] + k - i])
            _subtract_product(sides[j], factor, sides[i])
    for i in range(rank - 1, -1, -1):
        for j in range(i + 1, rank):
            _subtract_product(sides[i], grams[diagonal[i] + j - i], sides[j])
        for n in range(count):
            sides[i, n] /= grams[diagonal[i], n]


@kernel
def _subtract_product(target: Floats, first: Floats, second: Floats) -> None:
    for n in range(len(target)):
        target[n] -= first[n] * second[n]


@kernel
def cast_votes(residual: Floats, thresholds: Floats, stretch: float, votes: NDArray[np.uint8]) -> None:
    """Each pixel's vote for foreground: 0 at no residual, rising with its square to 255 at the threshold."""
    full, gain = np.float32(255), np.float32(255 / stretch**2)
    if len(residual) == len(votes):
        for n in range(len(votes)):
            votes[n] = np.int32(min(full, gain * (residual[n] / thresholds[n]) ** 2))
    else:
        gain /= np.float32(3)
        for n in range(len(votes)):
            square = residual[3 * n] ** 2 + residual[3 * n + 1] ** 2 + residual[3 * n + 2] ** 2
            votes[n] = np.int32(min(full, gain * square / thresholds[n] ** 2))


@kernel
def count_votes(votes: NDArray[np.uint8], majority: float, support: float, mask: NDArray[np.bool_]) -> None:
    """Mark pixels whose 5 x 5 window has a `majority` of the votes, or `support` for their own full vote."""
    height, width = votes.shape
    columns = np.empty(width + 4, np.uint16)
    inner = columns[2:-2]
    enough, seconded = int(25 * 255 * majority), int(25 * 255 * support)
    for y in range(height):
        inner[:] = 0
        for near in range(y - 2, y + 3):
            row = votes[min(max(near, 0), height - 1)]
            for x in range(width):
                inner[x] += row[x]
        columns[:2], columns[-2:] = inner[0], inner[-1]
        own, out = votes[y], mask[y]
        for x in range(width):
            total = np.uint16(columns[x] + columns[x + 1] + columns[x + 2] + columns[x + 3] + columns[x + 4])
            out[x] = (total > enough) | ((total > seconded) & (own[x] == 255))
