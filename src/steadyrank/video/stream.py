"""Masks of a live camera, by online robust subspace tracking."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.video import Mask
from steadyrank.core.errors import InputError, option
from steadyrank.video.binning import binned, binning_for, unbinned
from steadyrank.video.frames import as_frame, require_usable
from steadyrank.video.pan import PanWatch, warn_of_pan
from steadyrank.video.settings import MaskSettings, Region, watched_squares
from steadyrank.video.tracker import Tracker
from steadyrank.video.units import Units

_PAN_STEP = 16  # frames between looks


class Stream:
    """Gives the mask of each frame from it and the earlier ones alone, in constant memory.

    `sensitivity`, `region` and `binning` are those of `separate`. What stays in place for `memory` frames,
    or for longer than the background behind it was seen, becomes background.
    """

    def __init__(
        self,
        *,
        sensitivity: float = 1.0,
        region: Region = None,
        binning: int | None = None,
        memory: int = 500,
    ) -> None:
        if not (np.issubdtype(type(memory), np.integer) and memory >= 2):
            raise InputError(f"{option('memory')} takes a whole number of frames from 2 up, not {memory!r}")
        self._settings, self._memory = MaskSettings(sensitivity, region, binning), int(memory)
        self._tracker: Tracker
        self._watch: PanWatch | None = PanWatch()
        self._blank = False
        self.count = 0  # of the frames so far

    def apply(self, frame: Any) -> Mask:
        """The boolean mask of the next frame: height x width, with or without a last axis of channels."""
        frame = as_frame(frame, name := f"frame {self.count}")
        if not self.count:
            self._inside = self._settings.inside(frame.shape)
            self._shape, self._dtype = frame.shape, frame.dtype
            self._side = binning_for(frame.shape, frame.dtype, self._settings.binning)
        require_usable(frame, name, self._shape, self._dtype, "frame 0")
        small = binned(frame, self._side)
        if not self.count or self._tracker.outdated or self._blank:
            self._start(small)
        planes = self._units.planes(small)
        if self._watch and self.count % (_PAN_STEP // 4 if self._watch.hurried else _PAN_STEP) == 0:
            self._watch.see(planes)
        mask = unbinned(self._tracker.step(planes), self._side, self._shape)
        self.count += 1
        if self._watch and self._watch.pans:
            self._watch = None
            warn_of_pan(f"before frame {self.count:,}")
        return mask if self._inside is None else mask & self._inside

    def _start(self, frame: NDArray) -> None:
        """Frames of zeros show no unit, so that is taken from the first with something in it."""
        self._units = Units([frame])
        first = self._units.planes(frame)
        self._blank, watched = not frame.any(), watched_squares(self._inside, self._side)
        self._tracker = Tracker(
            first, self._units.least_noise, self._settings.sensitivity, watched, self._memory
        )

    @property
    def background(self) -> NDArray:
        """That of the latest frame, in its type and size."""
        if not self.count:
            raise InputError("a stream has no background before its first frame")
        small = self._units.frame(self._tracker.background())
        rows, columns = (
            np.minimum(np.arange(self._shape[n]) // self._side, small.shape[n] - 1) for n in (0, 1)
        )
        return small[rows][:, columns]
