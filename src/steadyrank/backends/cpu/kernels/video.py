"""A video's backgrounds and masks. Each inner loop runs along the last axis, so that it vectorises."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel

Floats = NDArray[np.float32]
_PIXELS = 1024  # at a time, so that their values stay in the nearest cache


@kernel
def combine(weights: Floats, images: Floats, first: int, out: Floats) -> None:
    """The values from `first` of the weighted sum of the images. The last weight is that of a flat one."""
    for n in range(len(out)):
        out[n] = weights[-1]
    for k in range(len(images)):
        weight, image = weights[k], images[k, first : first + len(out)]
        for n in range(len(out)):
            out[n] += weight * image[n]


@kernel
def cast_votes(
    first: int,
    last: int,
    weights: Floats,
    images: Floats,
    values: NDArray,
    gain: float,
    thresholds: Floats,
    stretch: float,
    votes: NDArray[np.uint8],
) -> None:
    """Some pixels' votes for foreground, from the residual between `gain * values` and the background.

    A vote is 0 at no residual, and rises with its square to 255 at `stretch` times the threshold.
    """
    channels, scale = len(values) // len(votes), np.float32(gain)
    full, slope = np.float32(255), np.float32(255 / stretch**2 / channels)
    room = np.empty(channels * _PIXELS, np.float32)
    for start in range(first, last, _PIXELS):
        stop = min(start + _PIXELS, last)
        squares, own = room[: channels * (stop - start)], values[channels * start : channels * stop]
        combine(weights, images, channels * start, squares)
        for n in range(len(squares)):
            miss = squares[n] - scale * np.float32(own[n])
            squares[n] = miss * miss
        out, limits = votes[start:stop], thresholds[start:stop]
        if channels == 1:
            for n in range(len(out)):
                out[n] = np.int32(min(full, slope * squares[n] / (limits[n] * limits[n])))
        else:
            for n in range(len(out)):
                square = np.float32(0)
                for channel in range(channels):
                    square += squares[channels * n + channel]
                out[n] = np.int32(min(full, slope * square / (limits[n] * limits[n])))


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
