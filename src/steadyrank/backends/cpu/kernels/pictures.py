"""Change a picture's layout, size or position."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import steadyrank.backends.cpu.kernels.lane_math  # noqa: F401  (gives lanes their operators)
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, kernel
from steadyrank.backends.cpu.kernels.lanes import LANES, load, store

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
_SLIP = 0.2  # pixels, by which the ends of a span may be off in a warp


@kernel
def split_channels(pixels: NDArray, gain: float, planes: NDArray) -> None:
    """From interleaved values to channels x pixels, times `gain`."""
    scale = np.float32(gain)
    if len(planes) == 3:  # a known stride vectorises
        red, green, blue = planes[0], planes[1], planes[2]
        for n in range(len(red)):
            red[n], green[n] = scale * pixels[3 * n], scale * pixels[3 * n + 1]
            blue[n] = scale * pixels[3 * n + 2]
    elif len(planes) == 1:
        for n in range(len(pixels)):
            planes[0, n] = scale * pixels[n]
    else:
        for channel in range(len(planes)):
            for n in range(planes.shape[1]):
                planes[channel, n] = scale * pixels[len(planes) * n + channel]


@kernel
def bin_bytes(rows: Bytes, side: int, out: Bytes) -> None:
    """The means over squares of up to 16 x 16 pixels. `rows` is height x interleaved values."""
    height, width, channels = out.shape
    length, share = width * side * channels, np.float32(1 / side**2)
    columns, squares = np.zeros(length + side * channels, np.uint16), np.empty(length, np.uint16)
    picked = np.empty(width * channels, np.uint16)
    for y in range(height):
        columns[:] = 0
        for near in range(side):
            _add(columns[:length], rows[side * y + near])
        squares[:] = 0
        for near in range(side):
            _add(squares, columns[near * channels :])
        row = out[y].reshape(-1)
        for channel in range(np.uint64(channels)):
            for x in range(np.uint64(width)):  # unsigned indices skip the test for negative ones
                picked[x * np.uint64(channels) + channel] = squares[x * np.uint64(side * channels) + channel]
        for n in range(len(row)):
            row[n] = np.int32(share * np.float32(picked[n]) + np.float32(0.5))


@kernel
def enlarge(mask: NDArray[np.bool_], side: int, out: NDArray[np.bool_]) -> None:
    """Make each pixel a square in `out`, which is clear. The last ones reach to its edges."""
    height, width = mask.shape
    for y in range(height):
        row, first, marked = mask[y], out[side * y], False
        for x in range(width):
            marked |= row[x]
        if not marked:
            continue
        for x in range(width):
            if row[x]:
                for n in range(side * x, side * (x + 1) if x < width - 1 else len(first)):
                    first[n] = True
        for near in range(side * y + 1, side * (y + 1) if y < height - 1 else len(out)):
            other = out[near]
            for x in range(len(first)):
                other[x] = first[x]


@kernel
def grey(planes: Floats, halved: bool) -> Floats:
    """The sum over the channels, at full or half size."""
    side = 2 if halved else 1
    out = np.empty((planes.shape[1] // side, planes.shape[2] // side), np.float32)
    columns = np.empty(planes.shape[2], np.float32)
    for y in range(len(out)):
        columns[:] = 0
        for channel in range(len(planes)):
            for near in range(side):
                _add(columns, planes[channel, side * y + near])
        if halved:
            for x in range(out.shape[1]):
                out[y, x] = np.float32(0.25) * (columns[2 * x] + columns[2 * x + 1])
        else:
            for x in range(out.shape[1]):
                out[y, x] = columns[x]
    return out


@kernel
def halve(picture: Floats) -> Floats:
    """The means over squares of 2 x 2 pixels."""
    out = np.empty((picture.shape[0] // 2, picture.shape[1] // 2), np.float32)
    for y in range(len(out)):
        upper, lower, row = picture[2 * y], picture[2 * y + 1], out[y]
        for x in range(len(row)):
            row[x] = np.float32(0.25) * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
    return out


@bare_kernel
def warp(rows: Floats, channels: int, motion: NDArray, outside: Floats, out: Floats) -> None:
    """At each place, the value from that place plus `motion`'s displacement, or else that of `outside`.

    The pictures are their channels' rows, one under another. `motion` is 2 x 3: the displacements across and
    down, as affine functions of (1, x, y), where x and y run from -1 to 1. If `outside` is empty, the edges
    are continued. Spans of a row move as one, the longer the less the picture turns.
    """
    height, width = len(rows) // channels, rows.shape[1]
    # The place in `rows` is linear in x: `origin + x * stretch` across, and `level + x * tilt` down.
    stretch, tilt = 1 + 2 * motion[0, 1] / width, 2 * motion[1, 1] / width
    span = LANES * min(
        max(int(_SLIP * 2 / LANES / (abs(stretch - 1) + abs(tilt) + 1e-6)), 1), max(width // (4 * LANES), 1)
    )
    for y in range(height):
        down, leftmost = (2 * y + 1) / height - 1, 1 / width - 1
        origin = motion[0, 0] + motion[0, 1] * leftmost + motion[0, 2] * down
        level = y + motion[1, 0] + motion[1, 1] * leftmost + motion[1, 2] * down
        first = min(max(math.ceil((-0.5 - origin) / stretch), 0), width)
        last = max(min(math.floor((width - 0.5 - origin) / stretch) + 1, width), first)
        last = last if last - first > span and width > span else first
        for unclipped in range(first, last, span):
            start = min(unclipped, last - span)
            middle = start + (span - 1) / 2
            place = min(max(origin + middle * stretch - (span - 1) / 2, 0.0), width - span - 1e-3)
            depth = level + middle * tilt
            gone = len(outside) > 0 and not -0.5 <= depth <= height - 0.5
            depth = min(max(depth, 0.0), height - 1.001)
            left, top = int(place), int(depth)
            right, below = np.float32(place - left), np.float32(depth - top)
            for channel in range(channels):
                upper, row = channel * height + top, channel * height + y
                for n in range(0, span, LANES):
                    near = _between(load(rows, upper, left + n), load(rows, upper + 1, left + n), below)
                    far = _between(
                        load(rows, upper, left + n + 1), load(rows, upper + 1, left + n + 1), below
                    )
                    store(
                        out,
                        row,
                        start + n,
                        load(outside, row, start + n) if gone else _between(near, far, right),
                    )
        for channel in range(channels):
            row = channel * height + y
            for begin, end, edge in ((0, first, 0), (last, width, width - 1)):
                nearest = rows[channel * height + min(max(round(level + begin * tilt), 0), height - 1), edge]
                for x in range(np.uint64(begin), np.uint64(end)):
                    out[row, x] = outside[row, x] if len(outside) else nearest


@inlined
def _between(first: Any, second: Any, share: Any) -> Any:
    return first + share * (second - first)


@inlined
def _add(total: NDArray, values: NDArray) -> None:
    for n in range(len(total)):
        total[n] += values[n]
