"""The low-rank model of one stretch of a clip, learned from a sample of its frames."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.kernels.projection import project
from steadyrank.backends.cpu.kernels.video import Mask, combine, window_means
from steadyrank.backends.cpu.threads import parallel_map, thread_count
from steadyrank.video.courses import time_courses, typical_weights
from steadyrank.video.masks import Evidence, Thresholds, contrasts, flat, squared_residuals
from steadyrank.video.regression import SIGMAS_PER_MEDIAN
from steadyrank.video.sample import Sample, few, median_picture
from steadyrank.video.shake import Aligner, Motion, shaken, steadied

_UNMISTAKABLE = 7.0  # standard deviations
_NOISE_FRAMES, _HUE_FRAMES = 48, 9


class Scene:
    """A few images whose combinations are the backgrounds, and each pixel's noise."""

    def __init__(self, sample: Sample, sensitivity: float, watched: Mask | None) -> None:
        """`watched` is the region whose objects set the scale of the thresholds."""
        self._units, self._probes = sample.units, sample.probes
        least_noise = self._units.least_noise
        shakes = sample.align(sample.medoid()[None])  # the median of a shaken clip is blurred, or doubled
        for _ in range(2 * shakes):
            sample.align(sample.median()[None])
        self._courses = courses = time_courses(np.ascontiguousarray(sample.probed().T), least_noise)
        self._images, noise = sample.regress(courses)
        self._motions, self.rank = sample.motions, len(courses.rows)
        self._aligner = Aligner(self._images[: courses.broad]) if shakes else None
        self._sharp: Floats | None = None

        noise = np.maximum(
            noise, np.maximum(least_noise, np.median(flat(noise)[:, ::7], axis=1))[:, None, None]
        )
        self._prepare_projection(noise.take(self._probes))
        probed = sample.probed()
        residuals = np.array([self._project(values)[1] for values in probed])
        channels, pixels = np.divmod(self._probes, noise[0].size)
        own = slice(None) if watched is None else watched.ravel()[pixels]
        found = contrasts(
            residuals[:, own], _UNMISTAKABLE * self._probe_noise[own], channels[own], len(noise)
        )
        self._variances, self._thresholds = noise**2, Thresholds(least_noise, found, 1.0)
        self._learn_noise(sample)
        self._thresholds = Thresholds(least_noise, found, sensitivity)

    def evidence(self, frame: NDArray) -> Evidence:
        """How far each pixel of a binned frame departs from its background."""
        planes = self._units.planes(frame)
        motion = self._motion(planes)
        planes = steadied(planes, motion, planes)
        weights, misses = self._project(planes.take(self._probes))
        pixels = self._thresholds.weigh(planes, combined(weights, self._images), self._variances, misses)
        return Evidence.of(shaken(pixels[None], motion)[0])

    def background(self, frame: NDArray, binning: int) -> NDArray:
        """The combination of the images that best fits most of a binned frame, at full size."""
        planes = self._units.planes(frame)
        motion = self._motion(planes)
        weights, _ = self._project(steadied(planes, motion, planes).take(self._probes))
        images = self._images if self._sharp is None else self._sharp
        return self._units.frame(
            shaken(combined(weights, images), None if motion is None else binning * motion)
        )

    def sharpen(self, frames: Callable[[], Sequence[NDArray]], binning: int) -> None:
        """Learn the images again from the sample's `frames` at full size, unless they have that size."""
        if binning > 1 and self._sharp is None:
            sample = Sample(frames(), self._units)
            if self._aligner:
                sample.move([None if motion is None else binning * motion for motion in self._motions])
            self._sharp, _ = sample.regress(self._courses)

    def _motion(self, planes: Floats) -> Motion | None:
        return self._aligner.motion(planes, True) if self._aligner else None

    def _prepare_projection(self, noise: Floats) -> None:
        # A flat image lets a frame be brighter all over than any in the sample.
        self._probe_noise = noise
        self._design = np.vstack([flat(self._images)[:, self._probes], np.ones_like(noise)]) / noise
        self._design = np.ascontiguousarray(self._design)
        self._starts = typical_weights(np.pad(self._courses.rows.T, ((0, 0), (0, 1))))

    def _project(self, values: Floats) -> tuple[Floats, Floats]:
        """The weights of the images in a frame, and its residuals at the probes."""
        scores = np.empty_like(values)
        weights = project(values / self._probe_noise, self._design, self._starts, 1.0, scores)
        return weights, scores * self._probe_noise

    def _learn_noise(self, sample: Sample) -> None:
        """The variance of all that is in no object. A median would miss a leaf that comes now and then."""

        def fitted(index: int) -> tuple[Floats, Floats, Floats]:
            planes = sample.planes(index)
            weights, misses = self._project(planes.take(self._probes))
            return planes, combined(weights, self._images), misses

        def with_clear_pixels(index: int) -> tuple[Floats, Floats, Floats]:
            planes, background, misses = fitted(index)
            evidence = Evidence.of(self._thresholds.weigh(planes, background, self._variances, misses))
            return planes, background, 1 - evidence.covered(evidence.mask())

        frames = self._courses.frames
        seen, variances = np.ones(self._variances.shape[1:], np.float32), self._variances.copy()
        if len(variances) == 3:  # so far the hues count as noisy as the colours, which hides objects
            some = few(frames, _HUE_FRAMES)
            squares = parallel_map(lambda index: squared_residuals(*fitted(index)[:2])[1:], some)
            hues = SIGMAS_PER_MEDIAN**2 * _pooled(median_picture(squares))
            np.minimum(variances[1:], hues, out=self._variances[1:])
        chosen = few(frames, _NOISE_FRAMES)
        for first in range(0, len(chosen), step := 2 * thread_count()):
            for planes, background, clear in parallel_map(with_clear_pixels, chosen[first : first + step]):
                seen += clear
                self._thresholds.learn(planes, background, clear / seen, variances)
        # A frame outside the sample is fitted less closely than those in it.
        self._variances = _pooled(variances) * ((len(frames) + self.rank) / max(len(frames) - self.rank, 1))


def _pooled(planes: Floats) -> Floats:
    return np.array([window_means(plane, 1) for plane in planes])


def combined(weights: Floats, images: Floats) -> Floats:
    """The weighted sum of the first images, plus the last weight."""
    out = np.empty(images.shape[1:], np.float32)
    combine(weights, flat(images), out.ravel())
    return out
