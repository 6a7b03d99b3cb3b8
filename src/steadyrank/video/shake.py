"""Where a shaking camera points, found together with the weights of the background's images."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import Floats, grey, halve, warp
from steadyrank.backends.cpu.kernels.projection import find_motion

Motion = NDArray[np.float64]
"""The displacements across and down, each an affine function of (1, x, y) with x and y from -1 to 1."""

_COARSEST_SIDE = 24
_PROBES = 400  # a level
_FINE_SIDE = 200  # a picture with more is aligned as well at half its size
_STILL = np.zeros((2, 3))
_EDGES = np.empty((0, 0, 0), np.float32)


class Aligner:
    """Aligns frames to the span of some images, coarse to fine, at their steepest places."""

    def __init__(self, images: Floats) -> None:
        """`images` is rank x channels x height x width, the strongest first."""
        self._zoom = 2 if min(images.shape[2:]) > _FINE_SIDE else 1
        level, probes = [grey(image, self._zoom == 2) for image in images], []
        while min(level[0].shape) >= _COARSEST_SIDE:
            probes.append(_probes(np.array(level)))
            level = [halve(picture) for picture in level]
        self._probes = [np.array(part) for part in zip(*probes, strict=True)]

    def motion(self, planes: Floats, shakes: bool, guess: Motion = _STILL) -> Motion | None:
        """Where the images' pixels are in a frame; None if at rest. `shakes` if the camera is known to."""
        if not self._probes:
            return None
        picture, motion = grey(planes, self._zoom == 2), np.zeros((2, 3))
        moved = find_motion(picture, *self._probes, guess / self._zoom, shakes, motion)
        return self._zoom * motion if moved else None


def reach(motion: Motion) -> float:
    """The larger displacement of the middle, in pixels."""
    return max(abs(motion[0, 0]), abs(motion[1, 0]))


def steadied(planes: Floats, motion: Motion | None, unseen: Floats = _EDGES) -> Floats:
    """A frame as the camera at rest would have seen it, with `unseen` where it looked elsewhere."""
    if motion is None:
        return planes
    out, width = np.empty_like(planes), planes.shape[2]
    warp(planes.reshape(-1, width), len(planes), motion, unseen.reshape(-1, width), out.reshape(-1, width))
    return out


def shaken(planes: Floats, motion: Motion | None) -> Floats:
    """The reverse of `steadied`."""
    if motion is None:
        return planes
    # The motion's linear part is small, so the first order of its inverse will do.
    return steadied(planes, (2 * motion[:, 1:] / planes.shape[:0:-1]) @ motion - motion)


def _probes(images: Floats) -> tuple[Floats, Floats]:
    """The steepest place in each square of a grid, and the images' values and slopes there."""
    _, height, width = images.shape
    side = max(int(((height - 2) * (width - 2) / (2 * _PROBES)) ** 0.5), 1)
    side = min(side, height - 2, width - 2)
    rows, columns = (height - 2) // side, (width - 2) // side
    main = images[0]
    steepness = np.abs(main[1:-1, 2:] - main[1:-1, :-2]) + np.abs(main[2:, 1:-1] - main[:-2, 1:-1])
    squares = steepness[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    within = np.divmod(squares.reshape(rows, columns, -1).argmax(axis=2), side)
    y, x = (1 + side * np.indices((rows, columns)) + within).reshape(2, -1)
    # Plain ground fits at any shift, so the flatter half of the squares is left out.
    steep = np.sort(np.argsort(-steepness[y - 1, x - 1], kind="stable")[: max(len(x) // 2, 1)])
    chosen = steep[np.arange(_PROBES) * len(steep) // _PROBES]  # as many on every level
    y, x = y[chosen], x[chosen]
    table = np.zeros((3, len(images) + 1, len(x)), np.float32)
    table[0, :-1], table[0, -1] = images[:, y, x], 1
    table[1, :-1] = (images[:, y, x + 1] - images[:, y, x - 1]) / 2
    table[2, :-1] = (images[:, y + 1, x] - images[:, y - 1, x]) / 2
    return np.array([x, y], np.float32), table
