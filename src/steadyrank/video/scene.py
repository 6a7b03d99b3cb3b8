"""The low-rank model of one stretch of a clip, learned from a sample of its frames."""

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from steadyrank.kernels.threads import parallel_map
from steadyrank.kernels.video import Floats, cast_votes, count_votes
from steadyrank.video.courses import Courses, time_courses
from steadyrank.video.regression import SIGMAS_PER_MEDIAN, Regression, typical_size

_PROBES = 3000  # pixel values that stand for a whole frame
_CHUNK_CELLS = 100_000  # keeps a regression's three arrays in the cache
_FAR = 1e3  # outliers are clipped at this many times the brightest steady value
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
        self._far = _FAR * max(1.0, float(steady) / self._unit)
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
        contrast = _contrast(self._projection.fit(probed)[1], noise[self._probes // channels])
        self._thresholds = np.maximum(_NOISE_MULTIPLE * noise, np.float32(_CONTRAST_SHARE * contrast))
        self._probe_thresholds = self._thresholds[self._probes // channels]

    def background(self, frame: NDArray) -> NDArray:
        """The combination of the images that best fits most of `frame`, in the frame's own type."""
        background = self._project(frame)[0].reshape(frame.shape)
        if frame.dtype.kind == "f":
            return background.astype(frame.dtype, copy=False) * self._unit
        limits = np.iinfo(frame.dtype)
        levels = np.rint(background * np.result_type(frame.dtype, np.float32).type(self._unit))
        return np.clip(levels, limits.min, limits.max, out=levels).astype(frame.dtype)

    def mask(self, frame: NDArray) -> NDArray[np.bool_]:
        """Where `frame` departs from its background."""
        residual, misfit = self._project(frame)
        residual -= self._in_units(frame).ravel()
        # A frame that is noisier all over than the sample was gets higher thresholds.
        noise = SIGMAS_PER_MEDIAN * float(typical_size(misfit / self._probe_thresholds))
        votes, mask = np.empty(frame.shape[:2], np.uint8), np.empty(frame.shape[:2], bool)
        cast_votes(residual, self._thresholds, max(1.0, _NOISE_MULTIPLE * noise), votes.ravel())
        count_votes(votes, _MAJORITY, _SUPPORT, mask)
        return mask

    def _project(self, frame: NDArray) -> tuple[Floats, Floats]:
        """The flat background of `frame` in units, and its residual at the probes."""
        (weights,), (misfit,) = self._projection.fit(self._in_units(frame.reshape(1, -1)[:, self._probes]))
        background = np.dot(weights[:-1], self._images)
        background += weights[-1]
        return background, misfit

    def _fit_pixels(self, values: NDArray, courses: Courses, least_noise: float) -> tuple[Floats, Floats]:
        """Regress every pixel on the time courses: the images, and the noise that is left."""
        (rank, count), size = courses.rows.shape, values.shape[1]
        images, noise = np.empty((rank, size), np.float32), np.empty(size, np.float32)
        regression, step = Regression(*courses), _CHUNK_CELLS // count
        typical = float(np.median(np.abs(regression.fit(self._in_units(values[:, self._probes].T))[1])))
        close = _NOISE_MULTIPLE * max(least_noise, SIGMAS_PER_MEDIAN * typical)

        def fit(start: int) -> None:
            part = slice(start, start + step)
            coefficients, residuals = regression.fit(self._in_units(values[:, part].T), close)
            images[:, part], noise[part] = coefficients.T, typical_size(residuals)

        parallel_map(fit, range(0, size, step))
        # A frame outside the sample is fitted less closely than those in it.
        noise *= SIGMAS_PER_MEDIAN * np.sqrt((count + rank) / max(count - rank, 1))
        return images, noise

    def _in_units(self, values: NDArray) -> Floats:
        if values.dtype.itemsize == 1:
            return np.multiply(values, np.float32(1 / self._unit), order="C")
        scaled = values / np.result_type(values.dtype, np.float32).type(self._unit)
        return np.clip(scaled, -self._far, self._far, out=scaled).astype(np.float32, order="C", copy=False)


def _contrast(residuals: Floats, noise: Floats) -> float:
    """How far the typical foreground value lies from its background; 0 if there is next to none."""
    sizes = np.abs(residuals)
    clear = sizes[sizes > 2 * _NOISE_MULTIPLE * noise]
    return float(np.median(clear)) if clear.size > 1e-3 * sizes.size else 0.0
