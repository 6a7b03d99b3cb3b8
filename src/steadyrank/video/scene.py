"""The low-rank model of one stretch of a clip, learned from a sample of its frames."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.video import Floats, cast_votes, combine, count_votes
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.video.courses import Courses, time_courses
from steadyrank.video.regression import SIGMAS_PER_MEDIAN, Regression, RegressionFit, typical_size

_PROBES = 3000  # pixel values that stand for a whole frame
_CHUNK_CELLS = 100_000  # keeps a regression's three arrays in the cache
_FAR = 1e3  # outliers are clipped at this many times the brightest steady value
_BRIGHTEST = 1e6  # in units; squares of more would overflow
_NOISE_MULTIPLE = 3.0  # thresholds are at least this many standard deviations of a pixel's noise
_CONTRAST_SHARE = 0.2  # and this share of the foreground's contrast, which drops halos and faint shadows
_MAJORITY, _SUPPORT = 0.5, 0.34  # a corner of an object fills 9 of its window's 25 pixels


class Scene:
    """A few images whose combinations are the backgrounds, and each pixel's threshold for foreground."""

    def __init__(self, sample: NDArray) -> None:
        """Learn from `sample`: frames x height x width, with or without a last axis of three colours."""
        count, height, width = sample.shape[:3]
        values = sample.reshape(count, -1)
        size = values.shape[1]
        self._probes = np.sort(np.random.default_rng(0).choice(size, min(size, _PROBES), replace=False))
        probed = values[:, self._probes].astype(float)
        self._unit = float(np.quantile(np.abs(probed), 0.9) or np.abs(probed).max() or 1)
        steady = np.abs(values[:: max(count // 3, 1)]).min(axis=0).max()
        self._far = _FAR * min(max(1.0, float(steady) / self._unit), _BRIGHTEST)
        probed = self._in_units(probed)
        # Noise is taken to be at least one level of an integer type, and a sliver of the picture's range.
        level = 0 if sample.dtype.kind == "f" else 1 / self._unit
        least_noise = max(level, 1e-3 * float(np.ptp(np.quantile(probed, [0.02, 0.98]))), 1e-6)

        courses = time_courses(np.ascontiguousarray(probed.T), least_noise)
        self.rank = len(courses.rows)
        self._images, noise = self._fit_pixels(values, courses, least_noise)
        # A flat image lets a frame be brighter all over than any in the sample.
        self._projection = Regression(np.vstack([self._images[:, self._probes], np.ones(len(self._probes))]))

        channels = size // (height * width)
        noise = scipy.ndimage.uniform_filter(noise.reshape(height, width, channels).mean(axis=2), 3).ravel()
        noise = np.maximum(noise, max(least_noise, float(np.median(noise))))
        contrast = _contrast(self._projection.fit(probed).residuals, noise[self._probes // channels])
        self._thresholds = np.maximum(_NOISE_MULTIPLE * noise, np.float32(_CONTRAST_SHARE * contrast))
        self._probe_thresholds = self._thresholds[self._probes // channels]

    def backgrounds(self, frames: Sequence[NDArray]) -> list[NDArray]:
        """For each frame, the combination of the images that best fits most of it, in its own type."""
        weights, dtype = self._project(frames).coefficients, frames[0].dtype
        unit = np.result_type(dtype, np.float32).type(self._unit)
        backgrounds = [np.empty(frame.shape, dtype) for frame in frames]
        for first, last in ranges(frames[0].size, 2):
            for own, background in zip(weights, backgrounds, strict=True):
                combine(own, self._images, first, levels := np.empty(last - first, np.float32))
                levels = levels * unit
                if dtype.kind != "f":
                    np.rint(levels, out=levels).clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=levels)
                background.ravel()[first:last] = levels
        return backgrounds

    def masks(self, frames: Sequence[NDArray]) -> list[NDArray[np.bool_]]:
        """Where each frame departs from its background. Several at once share each read of the images."""
        weights, misfits, _ = self._project(frames)
        # A frame that is noisier all over than the sample was gets higher thresholds.
        noises = SIGMAS_PER_MEDIAN * typical_size(misfits / self._probe_thresholds)
        stretches = np.maximum(_NOISE_MULTIPLE * noises, 1).tolist()
        # The kernel is compiled for bytes as they are, and for all else in units.
        gain = 1 / self._unit if frames[0].dtype == np.uint8 else 1.0
        flat = [(frame if frame.dtype == np.uint8 else self._in_units(frame)).ravel() for frame in frames]
        votes = np.empty((len(frames), *frames[0].shape[:2]), np.uint8)
        for span in ranges(votes[0].size, len(self._images)):
            for own, values, stretch, out in zip(weights, flat, stretches, votes, strict=True):
                cast_votes(*span, own, self._images, values, gain, self._thresholds, stretch, out.ravel())
        masks = [np.empty(cast.shape, bool) for cast in votes]
        for cast, mask in zip(votes, masks, strict=True):
            count_votes(cast, _MAJORITY, _SUPPORT, mask)
        return masks

    def _project(self, frames: Sequence[NDArray]) -> RegressionFit:
        """The weights of the images in each frame, and its residuals at the probes."""
        fit = self._projection.fit(self._in_units(np.stack([frame.take(self._probes) for frame in frames])))
        return fit._replace(coefficients=fit.coefficients.copy())

    def _fit_pixels(self, values: NDArray, courses: Courses, least_noise: float) -> tuple[Floats, Floats]:
        """Regress every pixel on the time courses: the images, and the noise that is left."""
        (rank, count), size = courses.rows.shape, values.shape[1]
        images, noise = np.empty((rank, size), np.float32), np.empty(size, np.float32)
        regression, step = Regression(*courses), _CHUNK_CELLS // count
        typical = float(
            np.median(np.abs(regression.fit(self._in_units(values[:, self._probes].T)).residuals))
        )
        close = _NOISE_MULTIPLE * max(least_noise, SIGMAS_PER_MEDIAN * typical)

        def fit(start: int) -> None:
            part = slice(start, start + step)
            coefficients, _, sizes = regression.fit(self._in_units(values[:, part].T), close)
            images[:, part], noise[part] = coefficients.T, sizes

        parallel_map(fit, range(0, size, step))
        # A frame outside the sample is fitted less closely than those in it.
        noise *= SIGMAS_PER_MEDIAN * np.sqrt((count + rank) / max(count - rank, 1))
        return images, noise

    def _in_units(self, values: NDArray) -> Floats:
        if values.dtype.itemsize == 1:
            return np.multiply(values, np.float32(1 / self._unit))
        scaled = values / np.result_type(values.dtype, np.float32).type(self._unit)
        return np.clip(scaled, -self._far, self._far, out=scaled).astype(np.float32, copy=False)


def _contrast(residuals: Floats, noise: Floats) -> float:
    """How far the typical foreground value lies from its background; 0 if there is next to none."""
    sizes = np.abs(residuals)
    clear = sizes[sizes > 2 * _NOISE_MULTIPLE * noise]
    return float(np.median(clear)) if clear.size > 1e-3 * sizes.size else 0.0
