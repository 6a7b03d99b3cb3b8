"""TIFF stacks, read by tifffile: ImageJ's, OME's and plain pages."""

import logging
import math
import os
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.video.frames import Frames, real_pixels, video_extra

SUFFIXES = (".tif", ".tiff")
_ALPHA = (1, 2)  # of the ExtraSamples tag
_UPRIGHT = {  # by the Orientation tag: whether to swap the sides, then the steps down and across
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class StackFrames(Frames):
    """A TIFF file. Its channels and colour samples make up a frame, and its one other axis is time."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        with _explained(path):
            self._open()
            first = self._file.pages.first
            self._axes = first.axes
            self._orientation = _UPRIGHT.get(first.tags.valueof("Orientation"), (False, 1, 1))
            self._colours = first.samplesperpixel - sum(extra in _ALPHA for extra in first.extrasamples)
            # ImageJ's palettes only tint measurements.
            self._palette = None if self._file.is_imagej or first.photometric != 3 else first.colormap
            self._planes = self._planes_by_frame()
        super().__init__(len(self._planes))

    def as_one_frame(self) -> NDArray:
        """The file as an image in a folder, where a lone axis named C does mean channels."""
        if self.count > 1 and (self._series is None or self._series.axes != "CYX"):
            raise InputError(f"{self.path} is a stack of {self.count} frames; separate it by itself")
        return real_pixels(np.dstack([self._read(index) for index in range(self.count)]))

    def _open(self) -> None:
        self._file, self._process = video_extra("tifffile").TiffFile(self.path), os.getpid()
        weakref.finalize(self, self._file.close)
        self._series, first = self._file.series[0], self._file.pages.first
        self._pages: Any = self._series
        if len(self._file.series) > 1 and all(each.shape == first.shape for each in self._file.series):
            self._series, self._pages = None, [each[0] for each in self._file.series]  # saved one at a time
        elif self._series.is_truncated:  # one directory entry, and all planes in a row behind it
            shape = self._series.size // first.size, *first.shape
            dtype = self._file.byteorder + first.dtype.char
            self._pages = np.memmap(self.path, dtype, "r", self._series.dataoffset, shape)

    def _planes_by_frame(self) -> NDArray[np.intp]:
        """The numbers of the pages, as frames x channels."""
        numbers = np.arange(len(self._pages))
        if self._series is None:
            return numbers[:, None]
        if others := [each.shape for each in self._file.series[1:] if each.size >= self._series.size]:
            raise InputError(
                f"{self.path} holds several series, of shapes {self._series.shape} and {others[0]}; "
                "save the one to separate by itself"
            )
        outer: list[tuple[str, int]] = []
        for axis, size in zip(self._series.axes, self._series.shape, strict=True):
            if size > 1 and math.prod(size for _, size in outer) < len(numbers):
                outer.append((axis, size))
        numbers = numbers.reshape([size for _, size in outer] or 1)
        # A lone axis is time, whatever its name: writers call it C or Z when they were not told.
        times = [place for place, (axis, _) in enumerate(outer) if axis != "C"] if len(outer) > 1 else [0]
        if len(times) > 1:
            found = " x ".join(f"{outer[place][1]} ({outer[place][0]})" for place in times)
            raise InputError(
                f"{self.path} has {found} pictures, and a clip has one axis of time; "
                "save one plane or a projection, or name the channels' axis C"
            )
        return np.moveaxis(numbers, times[0], 0).reshape(numbers.shape[times[0]], -1)

    def _read(self, index: int) -> NDArray:
        with self._lock, _explained(self.path):
            if self._process != os.getpid():  # a forked child shares its parent's place in the file
                self._open()
            pages = [self._pages[int(number)] for number in self._planes[index]]
            if any(page is None for page in pages):
                raise InputError(f"{self.path} lacks frame {index}")
            frame = np.dstack([self._pixels(page) for page in pages])
        swapped, down, across = self._orientation
        return real_pixels((frame.swapaxes(0, 1) if swapped else frame)[::down, ::across])

    def _pixels(self, page: Any) -> NDArray:
        pixels = page if isinstance(page, np.ndarray) else page.asarray(maxworkers=1)
        if self._palette is not None:
            return (self._palette.T >> 8).astype(np.uint8)[pixels]
        if "S" not in self._axes:
            return pixels
        return np.moveaxis(pixels, self._axes.index("S"), -1)[..., : self._colours]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """tifffile logs the damage that it meets and goes on with fewer frames. Here that is an error."""
    logged, logger = BufferingHandler(1000), logging.getLogger("tifffile")
    thread = threading.get_ident()
    logged.addFilter(lambda record: record.thread == thread and record.levelno >= logging.ERROR)
    logger.addHandler(logged)
    try:
        yield
        if logged.buffer:
            raise ValueError(logged.buffer[0].getMessage())
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, LookupError, struct.error) as error:
        raise InputError(
            f"{path} cannot be read as TIFF; it is of another kind, damaged or cut off ({error})"
        ) from error
    finally:
        logger.removeHandler(logged)
