"""Masks of large footage are decided on the means over small squares of pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import bin_bytes, enlarge
from steadyrank.backends.cpu.kernels.video import Mask

MAX_BINNING = 16
_LARGE = 720 * 576  # pixels
_MOST_SQUARES = 480 * 360


def binning_for(shape: tuple[int, ...], dtype: np.dtype, wanted: int | None) -> int:
    """The side of the squares. Unasked, only colour bytes are binned: other frames are often measurements."""
    height, width = shape[:2]
    if wanted is None:
        footage = dtype == np.uint8 and shape[2:] == (3,) and height * width > _LARGE
        wanted = math.ceil(math.sqrt(height * width / _MOST_SQUARES)) if footage else 1
    return min(wanted, MAX_BINNING, height, width)


def binned(frame: NDArray, side: int) -> NDArray:
    """In the frame's type. Rows and columns that do not fill a square are left off."""
    if side == 1:
        return frame
    height, width = frame.shape[0] // side, frame.shape[1] // side
    out = np.empty((height, width, *frame.shape[2:]), frame.dtype)
    if frame.dtype == np.uint8:
        bin_bytes(np.ascontiguousarray(frame).reshape(len(frame), -1), side, out.reshape(height, width, -1))
        return out
    means = frame[: height * side, : width * side].reshape(height, side, width, side, -1).mean((1, 3), float)
    out[:] = (means if frame.dtype.kind == "f" else np.rint(means)).reshape(out.shape)
    return out


def unbinned(mask: Mask, side: int, shape: tuple[int, ...]) -> Mask:
    if side == 1:
        return mask
    enlarge(mask, side, out := np.zeros(shape[:2], bool))
    return out
