"""Fit one frame to a few images, and find how the camera moved, from some of its values: the probes."""

import math

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel
from steadyrank.backends.cpu.kernels.pictures import Floats, halve

CLEAR_SHARE = 0.2  # of a frame must show background for the fit to find it
MEDIANS_PER_CLEAR = 2.66  # for Gaussian noise: the median size over the size at that share
_WIDTHS = (0.7, 0.7, 0.7, 0.7, 1.0, 2.0, 3.0)  # of the weights, in median sizes; wide is efficient
_TINY = 1e-7
_STEPS = 10
_SHARP = 0.1  # a miss of this many pixels leaves nothing to search for
_FOUND = 0.7  # and one of more means that the frame shows something else
_LEAST_SHIFT = 0.1
_MOST_TURN = 0.08  # radians, or the same in zoom and shear


@kernel
def size_at(values: Floats, share: float) -> float:
    """The absolute value that `share` of the values stay under, to about 2%."""
    low, high = _TINY, _TINY * 2.0**48
    for _ in range(10):
        middle, under = np.float32(math.sqrt(low * high)), np.int32(0)
        for n in range(len(values)):
            under = np.int32(under + np.int32(abs(values[n]) < middle))
        low, high = (float(middle), high) if under < share * len(values) else (low, float(middle))
    return math.sqrt(low * high)


@kernel
def project(values: Floats, design: Floats, starts: Floats, noise: float, misses: Floats) -> Floats:
    """The weights of the rows of `design` that fit `values` best where they fit at all. Fills `misses`.

    The descent begins at the row of `starts` that agrees most with the values, and takes its scale from the
    best-fitting fifth of them. So it stays with a known background even when most of that is hidden.
    """
    weights = _robust_step(design, values, 1e6, 1e-4)  # least squares, for a light that is new
    _subtract(values, design, weights, misses)
    most = _agreement(misses, 3 * noise)
    for start in range(len(starts)):
        _subtract(values, design, starts[start], misses)
        agreement = _agreement(misses, 3 * noise)
        if agreement > most:
            weights[:], most = starts[start], agreement
    _subtract(values, design, weights, misses)
    for width in _WIDTHS:
        scale = max(MEDIANS_PER_CLEAR * size_at(misses, CLEAR_SHARE), noise / 2)
        weights += _robust_step(design, misses, width * scale, 1e-4)
        _subtract(values, design, weights, misses)
    return weights


@kernel
def find_motion(
    picture: Floats, places: Floats, images: Floats, guess: NDArray, shakes: bool, motion: NDArray
) -> bool:
    """Fill `motion`, coarse to fine, and say whether it makes the fit clearly better than none.

    `places` and `images` have an entry for each level of a pyramid. `motion` starts at zero, and a search at
    the `guess`. Once a camera is known to shake, any improvement will do.
    """
    still, distance = _follow(picture, places[0], images[0], motion, 1, 1, 1.0)
    pyramid = [picture]
    if distance > _SHARP:
        motion[:] = guess
        for _ in range(len(places) - 1):
            pyramid.append(halve(pyramid[-1]))
    elif np.abs(motion).max() < _LEAST_SHIFT:
        return False
    miss = still
    for depth in range(len(pyramid) - 1, -1, -1):
        free = (
            3 if depth == 0 or depth < len(places) - 2 else 1
        )  # small pictures cannot tell a turn from an object
        miss, distance = _follow(
            pyramid[depth], places[depth], images[depth], motion, free, _STEPS, 2.0**depth
        )
    height, width = picture.shape
    for axis in range(2):
        turn = 2 * max(abs(motion[axis, 1]) / width, abs(motion[axis, 2]) / height)
        if not (turn < _MOST_TURN and abs(motion[axis, 0]) < min(height, width) / 2):
            return False
    better = miss < still and distance < 2 * _FOUND if shakes else miss < still / 2 and distance < _FOUND
    return better and np.abs(motion).max() > _LEAST_SHIFT


@kernel
def _follow(
    picture: Floats, places: Floats, images: Floats, motion: NDArray, free: int, steps: int, zoom: float
) -> tuple[float, float]:
    """Gauss-Newton steps on `motion`, jointly with the weights of the images, on one level of a pyramid.

    `places` is 2 x probes. `images` holds their values there, then their slopes across, then down, and the
    last image is flat. The first `free` columns of `motion` move. Returns the lower quartile of the misses
    before the last step, and that as a distance in this level's pixels.
    """
    (height, width), (_, rank, count) = picture.shape, images.shape
    terms = np.ones((3, count), np.float32)
    terms[1], terms[2] = (2 * places[0] + 1) / width - 1, (2 * places[1] + 1) / height - 1
    design, slopes = np.empty((rank + 2 * free, count), np.float32), np.empty((2, count), np.float32)
    values, misses, nothing = np.empty_like(terms[0]), np.empty_like(terms[0]), np.zeros_like(terms[0])
    weights, miss = np.zeros(rank, np.float32), 0.0
    design[:rank] = images[0]
    for step in range(steps):
        _look_up(picture, places, terms, (motion / zoom).astype(np.float32), values)
        _subtract(values, images[0], weights, misses)
        if step == 0:
            for wide in (1e4, 2.0, 2.0):  # the first is least squares
                weights += _robust_step(images[0], misses, wide * size_at(misses, 0.5), 1e-4)
                _subtract(values, images[0], weights, misses)
        miss = size_at(misses, 0.25)
        for axis in range(2):
            _subtract(nothing, images[1 + axis], weights, slopes[axis])
            for term in range(free):
                row = design[rank + axis * free + term]
                for n in range(count):
                    row[n] = slopes[axis, n] * terms[term, n]
        change = _robust_step(design, misses, 7 * miss, 1e-4)
        weights += change[:rank]
        motion[:, :free] += zoom * change[rank:].reshape(2, free)
        if np.abs(change[rank:]).max() < (0.05 if zoom == 1 else 0.15):
            break
    return miss, miss / size_at(np.abs(slopes[0]) + np.abs(slopes[1]), 0.5)


@kernel
def _look_up(picture: Floats, places: Floats, terms: Floats, motion: Floats, out: Floats) -> None:
    """Bilinear values at the displaced places, or at the nearest edge."""
    height, width = picture.shape
    zero, rightmost, lowest = np.float32(0), np.float32(width - 1.01), np.float32(height - 1.01)
    for n in range(len(out)):
        x = places[0, n] + motion[0, 0] + motion[0, 1] * terms[1, n] + motion[0, 2] * terms[2, n]
        y = places[1, n] + motion[1, 0] + motion[1, 1] * terms[1, n] + motion[1, 2] * terms[2, n]
        x, y = min(x, rightmost) if x > zero else zero, min(y, lowest) if y > zero else zero
        left, top = np.uint32(x), np.uint32(y)
        right, below = x - np.float32(left), y - np.float32(top)
        upper = picture[top, left] + right * (picture[top, left + 1] - picture[top, left])
        lower = picture[top + 1, left] + right * (picture[top + 1, left + 1] - picture[top + 1, left])
        out[n] = upper + below * (lower - upper)


@kernel
def _subtract(values: Floats, design: Floats, weights: Floats, misses: Floats) -> None:
    for n in range(len(misses)):
        misses[n] = values[n]
    for k in range(len(design)):
        row, weight = design[k], weights[k]
        for n in range(len(misses)):
            misses[n] -= weight * row[n]


@kernel
def _agreement(misses: Floats, width: float) -> float:
    total, square = np.float32(0), np.float32(width * width)
    for n in range(len(misses)):
        total += square / (square + misses[n] * misses[n])
    return float(total)


@kernel
def _robust_step(design: Floats, misses: Floats, width: float, damping: float) -> Floats:
    """One step of least squares with Geman and McClure's weights. Damping holds what is undetermined."""
    rank, count = design.shape
    weights, weighted, square = np.empty_like(misses), np.empty_like(misses), np.float32(width * width)
    for n in range(count):
        root = square / (square + misses[n] * misses[n])
        weights[n] = root * root
    system = np.empty((rank, rank + 1))
    for a in range(rank):
        for n in range(count):
            weighted[n] = weights[n] * design[a, n]
        for b in range(a, rank + 1):
            other, total = design[b] if b < rank else misses, np.float32(0)
            for n in range(count):
                total += weighted[n] * other[n]
            system[a, b] = total
            if b < rank:
                system[b, a] = total
        system[a, a] = system[a, a] * (1 + damping) + 1e-20
    for a in range(rank):  # Gauss-Jordan needs no pivoting on a positive definite matrix
        for b in range(rank):
            factor = 0.0 if a == b else system[b, a] / system[a, a]
            for c in range(a, rank + 1):
                system[b, c] -= factor * system[a, c]
    step = np.empty(rank, np.float32)
    for a in range(rank):
        step[a] = system[a, rank] / system[a, a]
    return step
