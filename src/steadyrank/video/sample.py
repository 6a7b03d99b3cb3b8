"""The frames that a background is learned from, with the camera's shake taken out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.threads import parallel_map
from steadyrank.video.courses import Courses
from steadyrank.video.regression import SIGMAS_PER_MEDIAN, Regression
from steadyrank.video.shake import Aligner, Motion, steadied
from steadyrank.video.units import Units

_PROBES = 3000  # values that stand for a whole frame
_MEDIAN_FRAMES = 15
_CHUNK_CELLS = 100_000  # keeps a regression's three arrays in the cache
_CLOSE = 3.0  # standard deviations, within which a residual is no outlier


class Sample:
    """`frames` as they were read, and `steady`, the same as the camera at rest would have seen them."""

    def __init__(self, frames: Sequence[NDArray], units: Units) -> None:
        self.frames, self.steady, self.units = frames, list(frames), units
        self.motions: list[Motion | None] = [None] * len(frames)
        self.shape = units.planes(frames[0]).shape
        self.probes = choose_probes(self.shape, _PROBES)

    def planes(self, index: int) -> Floats:
        return self.units.planes(self.steady[index])

    def probed(self) -> Floats:
        """Frames x probes."""
        channel, pixel = np.divmod(self.probes, self.shape[1] * self.shape[2])
        return self.units.scaled(
            np.array([frame.take(pixel * self.shape[0] + channel) for frame in self.steady])
        )

    def medoid(self) -> Floats:
        """The frame that is nearest to the median."""
        probed = self.probed()
        return self.planes(int(np.abs(probed - np.median(probed, axis=0)).sum(axis=1).argmin()))

    def median(self) -> Floats:
        """Of a few frames spread over the sample."""
        return self.units.planes(median_picture(few(self.steady, _MEDIAN_FRAMES)))

    def align(self, images: Floats) -> bool:
        """Steady the frames against these images, unless next to none of them has moved."""
        aligner, shakes = Aligner(images), self.motions[0] is not None
        motions = parallel_map(lambda frame: aligner.motion(self.units.planes(frame), shakes), self.frames)
        if sum(motion is not None for motion in motions) < max(2, len(motions) // 20):
            return False
        # At rest the camera points at the middle of its shake, so that frames see most of the background.
        found = np.array([np.zeros((2, 3)) if motion is None else motion for motion in motions])
        self.move(list(found - np.median(found, axis=0)))
        return True

    def move(self, motions: list[Motion | None]) -> None:
        def steady(index: int) -> NDArray:
            frame, motion = self.frames[index], motions[index]
            return frame if motion is None else self.units.frame(steadied(self.units.planes(frame), motion))

        self.motions, self.steady = motions, parallel_map(steady, range(len(motions)))

    def regress(self, courses: Courses) -> tuple[Floats, Floats]:
        """Regress every value on the time courses: one image a course, and the deviation that is left."""
        values = [self.steady[index].reshape(-1) for index in courses.frames]
        (rank, count), size = courses.rows.shape, values[0].size
        images, noise = np.empty((rank, size), np.float32), np.empty(size, np.float32)
        regression, step = Regression(courses.rows, courses.spreads, courses.broad), _CHUNK_CELLS // count
        typical = float(np.median(regression.fit(self.probed()[courses.frames].T).sizes))
        close = _CLOSE * max(self.units.least_noise, SIGMAS_PER_MEDIAN * typical)

        def fit(start: int) -> None:
            block = np.array([own[start : start + 8 * step] for own in values])
            for first in range(0, block.shape[1], step):
                coefficients, _, sizes = regression.fit(
                    self.units.scaled(block[:, first : first + step]).T, close
                )
                part = slice(start + first, start + first + step)
                images[:, part], noise[part] = coefficients.T, SIGMAS_PER_MEDIAN * sizes

        parallel_map(fit, range(0, size, 8 * step))
        channels, height, width = self.shape
        planar = (np.moveaxis(each.reshape(-1, height, width, channels), 3, 1) for each in (images, noise))
        images, noise = map(np.ascontiguousarray, planar)
        return images, noise[0]


def choose_probes(shape: tuple[int, ...], count: int) -> NDArray[np.intp]:
    """Places in flattened planes of this shape."""
    size = int(np.prod(shape))
    return np.sort(np.random.default_rng(0).choice(size, min(size, count), replace=False))


def few(items: Any, most: int) -> Any:
    """Evenly spread."""
    return items[:: -(-len(items) // most)]


def median_picture(pictures: Sequence[NDArray]) -> NDArray:
    """At each pixel. For a few pictures, an odd-even sort of whole ones is quickest."""
    some = list(pictures)
    for turn in range(len(some)):
        for n in range(turn % 2, len(some) - 1, 2):
            some[n], some[n + 1] = np.minimum(*some[n : n + 2]), np.maximum(*some[n : n + 2])
    return some[len(some) // 2]
