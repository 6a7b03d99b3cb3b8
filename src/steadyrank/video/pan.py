"""Notice a camera that pans, by following the picture from frame to frame."""

import warnings
from functools import lru_cache

import numpy as np
import scipy.fft

from steadyrank.backends.cpu.kernels.pictures import Floats, grey, halve
from steadyrank.backends.cpu.kernels.projection import size_at
from steadyrank.core.errors import DataWarning

_THUMBNAIL_PIXELS = 100 * 100
_LEAST_SIDE = 16
_CLEARLY_BETTER = 0.6  # a true shift leaves at most this share of the median difference
_HURRIED_LOOKS = 12
_PAN = 0.25  # of the frame; shake stays well within that


class MovingCameraWarning(DataWarning):
    """The camera pans, so no fixed background fits and the masks mean little."""


class PanWatch:
    """Adds up the shifts between the frames that it is shown, found by phase correlation."""

    def __init__(self) -> None:
        self._last: tuple[Floats, np.ndarray] | None = None
        self._at, self._low, self._high = np.zeros((3, 2))
        self.lost = 0  # how many frames resembled the one before at no shift
        self.hurried = 0  # for how many more frames it asks to be shown them closer together

    @property
    def pans(self) -> bool:
        return bool((self._high - self._low).max() > _PAN)

    def see(self, planes: Floats) -> None:
        picture, self.hurried = grey(planes, planes[0].size > _THUMBNAIL_PIXELS), max(self.hurried - 1, 0)
        while picture.size > _THUMBNAIL_PIXELS and min(picture.shape) >= 2 * _LEAST_SIDE:
            picture = halve(picture)
        if min(picture.shape) < _LEAST_SIDE:
            return
        picture -= picture.mean()
        picture /= np.abs(picture).mean() + 1e-12
        spectrum = scipy.fft.rfft2(picture * _window(*picture.shape))
        if self._last is not None:
            earlier, sides = self._last[0], np.array(picture.shape)
            cross = spectrum * self._last[1].conj()
            peak = scipy.fft.irfft2(cross / (np.abs(cross) + 1e-12), picture.shape).argmax()
            shift = (np.unravel_index(peak, picture.shape) + sides // 2) % sides - sides // 2
            here, there = (
                tuple(slice(max(n, 0), n if n < 0 else None) for n in way) for way in (shift, -shift)
            )
            still, moved = (size_at((picture[here] - earlier[part]).ravel(), 0.5) for part in (here, there))
            # An object on a plain ground gives a peak too, but most of the picture fits as well unmoved.
            if moved < _CLEARLY_BETTER * min(still, 1):
                self._at = self._at + shift / sides
                self._low, self._high = np.minimum(self._low, self._at), np.maximum(self._high, self._at)
            elif still < _CLEARLY_BETTER:
                return  # keep the earlier frame, so that a slow pan adds up
            else:
                self.lost, self.hurried = self.lost + 1, _HURRIED_LOOKS
        self._last = picture, spectrum


@lru_cache(4)
def _window(height: int, width: int) -> Floats:
    return np.outer(np.hanning(height), np.hanning(width)).astype(np.float32)


def warn_of_pan(where: str) -> None:
    warnings.warn(
        f"the camera pans {where}: the view moves by over a quarter of the frame. The background is that "
        "of a fixed camera, so these masks mean little; use a part where the camera stands still",
        MovingCameraWarning,
        stacklevel=2,
    )
