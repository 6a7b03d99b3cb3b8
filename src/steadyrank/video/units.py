"""Frames of any type and unit, as float32 planes with values of about 1."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import Floats, split_channels

_PIXELS = 20_000  # enough for quantiles
_FAR = 1e3  # outliers are clipped at this many times the brightest steady value
_BRIGHTEST = 1e6  # in units; squares of more would overflow


class Units:
    """The scale of a clip, from a few of its frames. `least_noise` is in these units."""

    def __init__(self, frames: list[NDArray]) -> None:
        pixels = frames[0].shape[0] * frames[0].shape[1]
        places = np.random.default_rng(0).integers(0, pixels, _PIXELS // len(frames))
        values = np.concatenate([frame.reshape(pixels, -1)[places] for frame in frames], dtype=float)
        self._dtype = frames[0].dtype
        unit = (
            255 if self._dtype == np.uint8 else np.quantile(np.abs(values), 0.9) or np.abs(values).max() or 1
        )
        self._unit = np.result_type(self._dtype, np.float32).type(unit)
        steady = 1.0 if self._dtype == np.uint8 else np.abs(frames).min(axis=0).max() / float(unit)
        self._far = _FAR * min(max(1.0, float(steady)), _BRIGHTEST)
        # Noise is taken to be at least one level of an integer type, and a sliver of the channels' ranges.
        low, high = np.clip(np.quantile(values, [0.02, 0.98], axis=0) / unit, -self._far, self._far)
        self.least_noise = float(
            max(0 if self._dtype.kind == "f" else 1 / unit, 1e-3 * (high - low).min(), 1e-6)
        )

    def scaled(self, values: NDArray) -> Floats:
        if values.dtype == np.uint8:
            return np.multiply(values, 1 / self._unit)
        scaled = values / self._unit
        return np.clip(scaled, -self._far, self._far, out=scaled).astype(np.float32, copy=False)

    def planes(self, frame: NDArray) -> Floats:
        """Channels x height x width."""
        planes = np.empty((frame.shape[2] if frame.ndim == 3 else 1, *frame.shape[:2]), np.float32)
        # The kernel is compiled for bytes as they are, and for all else in units.
        values, gain = (frame, 1 / self._unit) if frame.dtype == np.uint8 else (self.scaled(frame), 1)
        split_channels(values.ravel(), float(gain), planes.reshape(len(planes), -1))
        return planes

    def frame(self, planes: Floats) -> NDArray:
        """The reverse of `planes`."""
        levels = planes * self._unit
        if self._dtype.kind != "f":
            np.rint(levels, out=levels).clip(np.iinfo(self._dtype).min, np.iinfo(self._dtype).max, out=levels)
        frame = np.empty((*planes.shape[1:], len(planes)), self._dtype)
        for channel, plane in enumerate(levels):
            frame[..., channel] = plane
        return frame if len(planes) > 1 else frame[..., 0]
