"""What every source of frames offers, and the source for arrays."""

from collections.abc import Sequence
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.video.binning import binned

_BATCH_VALUES = 50e6
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MAX_CHANNELS = 8  # of an array; a longer last axis is more likely a width


class Playback(NamedTuple):
    """How a clip is shown, so that the clips made from it are shown alike."""

    rate: Fraction = Fraction(25)
    times: Sequence[int] = ()  # of the frames, in ticks; empty for an even pace
    tick: Fraction = Fraction(1)
    pixel_aspect: Fraction = Fraction(1)
    colour_tags: tuple[int, int, int] = (
        6,
        2,
        2,
    )  # ITU-T H.273's matrix, primaries and transfer; 2 is unknown


class Frames:
    """A clip: `count` frames of one `dtype` and one `shape`, (height, width) or (height, width, channels)."""

    playback = Playback()
    rate: float | None = None  # frames a second, where the source says
    path: Path | None = None
    batch = 2  # how many frames to work on at once
    in_order = False  # whether reading out of order is costly

    def __init__(self, count: int) -> None:
        self.count = count
        first = self._read(0)
        self.shape, self.dtype = first.shape, first.dtype
        self.batch = int(np.clip(_BATCH_VALUES // first.size, 2, 32))

    def read(self, index: int) -> NDArray:
        """One frame. Several threads may call this at once."""
        return self.checked(self._read(index), index)

    def read_binned(self, index: int, side: int) -> NDArray:
        """One frame as the means over squares of this side. The caller must not change it."""
        return binned(self.read(index), side)

    def checked(self, frame: NDArray, index: int) -> NDArray:
        require_usable(frame, self.name(index), self.shape, self.dtype, self.name(0))
        return frame

    def name(self, index: int) -> str:
        """What to call a frame in a message."""
        return f"frame {index}"

    def _read(self, index: int) -> NDArray:
        raise NotImplementedError


class ArrayFrames(Frames):
    """Anything indexed by frame: an array, a memory map, an HDF5 data set, a list of images."""

    def __init__(self, frames: Any, path: Path | None = None) -> None:
        if np.ma.is_masked(frames):
            raise InputError("source has masked values; every pixel of every frame needs a value")
        if getattr(frames, "ndim", 1) == 0 or not len(frames):
            raise InputError("source has no frames")
        self._frames, self.path = frames, path
        super().__init__(len(frames))

    def _read(self, index: int) -> NDArray:
        return as_frame(self._frames[index], f"frame {index}")


def sampling_order(index: int) -> float:
    """The frames that come first by this key spread evenly over any stretch, and keep pace with no period."""
    return index * _GOLDEN_RATIO % 1


def require_usable(frame: NDArray, name: str, shape: tuple[int, ...], dtype: np.dtype, first: str) -> None:
    """Refuse a frame with gaps, or one unlike the `first`."""
    if (frame.shape, frame.dtype) != (shape, dtype):
        raise InputError(
            f"all frames must be alike, but {first} is {_describe(shape, dtype)} "
            f"and {name} is {_describe(frame.shape, frame.dtype)}"
        )
    if frame.dtype.kind == "f" and not np.isfinite(frame).all():
        row, column = np.argwhere(~np.isfinite(frame))[0][:2]
        raise InputError(f"{name} has NaN or infinity at row {row}, column {column}")


def as_frame(picture: Any, name: str) -> NDArray:
    """A user's array as a frame. The last of four channels is alpha, and is dropped."""
    frame = np.asarray(picture)
    if not frame.size or frame.ndim not in (2, 3) or frame.shape[2:] > (_MAX_CHANNELS,):
        raise InputError(
            f"a clip is frames x height x width, and may have a last axis of up to {_MAX_CHANNELS} channels; "
            f"{name} has shape {frame.shape}"
        )
    return real_pixels(frame[..., :3] if frame.shape[2:] == (4,) else frame)


def real_pixels(frame: NDArray) -> NDArray:
    """In a type that the kernels know, and without an axis for a single channel."""
    if frame.dtype.kind not in "buif":
        raise InputTypeError(f"frames must hold real numbers, not {frame.dtype}")
    if frame.shape[2:] == (1,):
        frame = frame[..., 0]
    if frame.dtype == bool:
        return frame * np.uint8(255)
    return frame.astype(np.float32 if frame.dtype.char == "e" else frame.dtype.newbyteorder("="), copy=False)


def video_extra(module: str) -> Any:
    """Import a library of the `video` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            "video and image files need the video extra: pip install '.[video]' in a clone"
        ) from error


def _describe(shape: tuple[int, ...], dtype: np.dtype) -> str:
    kind = {(): "grey", (3,): "colour"}.get(shape[2:], f"{shape[-1]}-channel")
    return f"{shape[1]} x {shape[0]} {kind} {dtype}"
