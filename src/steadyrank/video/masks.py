"""From residuals to a mask: each pixel against its noise, then its neighbours in space and time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.kernels.projection import CLEAR_SHARE, MEDIANS_PER_CLEAR, size_at
from steadyrank.backends.cpu.kernels.video import (
    Mask,
    cover,
    discount_light,
    learn_noise,
    occupancy,
    vote,
    weigh_evidence,
    window_means,
)
from steadyrank.video.regression import SIGMAS_PER_MEDIAN

# A pixel's threshold is the largest of three sizes.
_NOISE_MULTIPLE = 3.5  # standard deviations of its own noise
_LEAST_MULTIPLE = 2.0  # those of the whole frame's misfit, and of its noise at any sensitivity
_CONTRAST_SHARE = 0.1  # a share of the objects' contrast, which drops their halos

_CONTRAST_QUANTILE = 0.8  # high, since changes of light are among the residuals too
_LIGHT_SHARE = 0.15  # of the contrast may be soft light; so faint objects do not pass for shadows
_SAME_TEXTURE, _IN_OTHER_LIGHT = (
    0.7,
    0.1,
)  # a likeness of slopes, and the share of the evidence that it leaves
_CONTEXT_RADIUS = 3  # cells
_ALONE, _INSIDE = 0.5, 12.0  # gains of the evidence
_MAJORITY = 0.6
_VICINITY = 0.15  # of the nine cells around


class Evidence(NamedTuple):
    """Over 1 where a pixel departs from the background, and the same in coarse cells."""

    pixels: Floats
    cells: Floats

    @classmethod
    def of(cls, pixels: Floats) -> "Evidence":
        return cls(pixels, occupancy(pixels))

    def mask(self, neighbours: Sequence["Evidence"] = ()) -> Mask:
        """Faint evidence counts inside an object, here or in the `neighbours`. Alone it must be strong."""
        cells, mask = self.cells, np.empty(self.pixels.shape, bool)
        for other in neighbours:
            cells = cells + np.float32(0.5 / len(neighbours)) * (other.cells - self.cells)
        vote(self.pixels, window_means(cells, _CONTEXT_RADIUS), _ALONE, _INSIDE, _MAJORITY, mask)
        return mask

    def covered(self, mask: Mask) -> Floats:
        """1 in and around objects, whose fringes and faint parts must not be learned as noise; else 0."""
        cover(mask, window_means(self.cells, 1), _VICINITY, out := np.empty_like(self.pixels))
        return out


class Thresholds:
    """What a residual must exceed, given the variances of the pixels and each channel's `contrasts`."""

    def __init__(self, least_noise: float, contrasts: NDArray, sensitivity: float) -> None:
        self._sensitivity = sensitivity
        self._floors = np.maximum(_NOISE_MULTIPLE * least_noise, _CONTRAST_SHARE * contrasts).astype(
            np.float32
        )
        self._light = (_LIGHT_SHARE * contrasts / sensitivity).astype(np.float32)

    def weigh(self, frame: Floats, background: Floats, variances: Floats, residuals: Floats) -> Floats:
        """The evidence of each pixel, given the `residuals` at the probes."""
        out, gain = np.empty(frame.shape[1:], np.float32), 1 / self._sensitivity
        spread = max(_NOISE_MULTIPLE * gain, _LEAST_MULTIPLE) ** 2
        floors = np.maximum(gain * self._floors, _LEAST_MULTIPLE * _unrest(residuals)) ** 2
        weigh_evidence(*map(flat, (frame, background, variances)), spread, floors, self._light, out.ravel())
        if len(frame) == 3:  # in measurements, objects often add to a background that shows through them
            discount_light(frame[1], background[1], _SAME_TEXTURE, _IN_OTHER_LIGHT, out)
        return out

    def are_swamped(self, residuals: Floats) -> bool:
        """Whether a frame fits so badly all over that its objects cannot be told."""
        return _unrest(residuals) > 2 * float(self._floors.max())

    def learn(self, frame: Floats, background: Floats, rates: Floats, variances: Floats) -> None:
        """Move `variances` towards this frame's squared residuals."""
        learn_noise(flat(frame), flat(background), rates.ravel(), self._floors**2, flat(variances))


def _unrest(residuals: Floats) -> float:
    """The deviation of a frame's misfit, judged where no object is."""
    return SIGMAS_PER_MEDIAN * MEDIANS_PER_CLEAR * size_at(residuals, CLEAR_SHARE)


def squared_residuals(frame: Floats, background: Floats) -> Floats:
    """Along the axes in which noise is reckoned."""
    out, uncapped = np.zeros_like(frame), np.full(len(frame), np.inf, np.float32)
    learn_noise(flat(frame), flat(background), np.ones(frame[0].size, np.float32), uncapped, flat(out))
    return out


def contrasts(residuals: Floats, least: Floats, channels: NDArray, count: int) -> NDArray:
    """How far objects lie from their background in each of `count` channels; 0 if there are next to none.

    `residuals` is frames x probes. Each probe has its channel, and a `least` size that is an object's.
    Colours share one figure.
    """

    def contrast(own: NDArray | slice) -> float:
        sizes = np.abs(residuals[:, own])
        clear = sizes[sizes > least[own]]
        return float(np.quantile(clear, _CONTRAST_QUANTILE)) if clear.size > 1e-3 * sizes.size else 0.0

    return (
        np.full(3, contrast(slice(None)))
        if count == 3
        else np.array([contrast(channels == c) for c in range(count)])
    )


def flat(planes: Floats) -> Floats:
    return planes.reshape(len(planes), -1)
