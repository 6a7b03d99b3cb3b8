"""A clip in segments, each with its own scene."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.video import Mask
from steadyrank.backends.cpu.threads import parallel_map, serial_blas
from steadyrank.core.memory import require_memory
from steadyrank.core.progress import Reporter, Step
from steadyrank.video.binning import binning_for, unbinned
from steadyrank.video.frames import Frames, sampling_order
from steadyrank.video.masks import Evidence
from steadyrank.video.pan import PanWatch, warn_of_pan
from steadyrank.video.sample import Sample
from steadyrank.video.scene import Scene
from steadyrank.video.settings import MaskSettings, watched_squares
from steadyrank.video.units import Units

_SEGMENT_FRAMES = 3000
_SAMPLE_FRAMES = (24, 96)  # fewer for large frames, to stay near _SAMPLE_VALUES
_SAMPLE_VALUES = 250e6
_RUN_FRAMES = 100


class Segments:
    """Learns the scene of each segment on first use, and keeps the latest two."""

    def __init__(self, source: Frames, settings: MaskSettings, report: Reporter) -> None:
        self._source, self._settings, self._report = source, settings, report
        self._inside = settings.inside(source.shape)
        self._side = binning_for(source.shape, source.dtype, settings.binning)
        self._count, self._lock = -(-source.count // _SEGMENT_FRAMES), threading.Lock()
        self._kept: dict[int, Scene] = {}
        self._recent: dict[int, Evidence] = {}  # the end of one batch borders on the next
        self._warned = False

    def masks(self, indices: Sequence[int]) -> list[Mask]:
        """Of consecutive frames."""
        around = range(max(indices[0] - 1, 0), min(indices[-1] + 2, self._source.count))
        known = dict(self._recent)
        for scene, run in groupby((index for index in around if index not in known), self.scene):
            wanted = list(run)
            found = parallel_map(partial(self._evidence, scene), wanted)
            known.update(zip(wanted, found, strict=True))
        self._recent = {index: known[index] for index in around[-2:]}

        def mask(index: int) -> Mask:
            found = known[index].mask([known[near] for near in (index - 1, index + 1) if near in around])
            found = unbinned(found, self._side, self._source.shape)
            return found if self._inside is None else found & self._inside

        return parallel_map(mask, indices)

    def backgrounds(self, indices: Sequence[int]) -> list[NDArray]:
        backgrounds = []
        for scene, run in groupby(indices, self.scene):
            wanted = list(run)
            with self._lock, serial_blas():
                scene.sharpen(partial(self._sample, self._segment(wanted[0]), 1), self._side)
            backgrounds += parallel_map(partial(self._background, scene), wanted)
        return backgrounds

    def scene(self, index: int) -> Scene:
        segment = self._segment(index)
        with self._lock:
            if segment not in self._kept:
                self._kept = dict(list(self._kept.items())[-1:])
                with serial_blas():
                    self._kept[segment] = self._learn(segment)
            return self._kept[segment]

    def _evidence(self, scene: Scene, index: int) -> Evidence:
        return scene.evidence(self._source.read_binned(index, self._side))

    def _background(self, scene: Scene, index: int) -> NDArray:
        return scene.background(self._source.read_binned(index, self._side), self._side)

    def _segment(self, index: int) -> int:
        return index * self._count // self._source.count

    def _span(self, segment: int) -> range:
        return range(*(-(-edge * self._source.count // self._count) for edge in (segment, segment + 1)))

    def _learn(self, segment: int) -> Scene:
        frames = self._sample(segment, self._side)
        sample = Sample(frames, Units(frames[:: max(len(frames) // 5, 1)]))
        if not self._warned and self._pans(sample, span := self._span(segment)):
            self._warned = True
            warn_of_pan(f"between frames {span[0]:,} and {span[-1]:,}")
        return Scene(sample, self._settings.sensitivity, watched_squares(self._inside, self._side))

    def _sample(self, segment: int, side: int) -> list[NDArray]:
        source, span = self._source, self._span(segment)
        self._report(Step("learning the background", span[0] / source.count, f"from frame {span[0]:,}"))
        size = int(np.prod(source.shape))
        count = min(len(span), int(np.clip(_SAMPLE_VALUES // size, *_SAMPLE_FRAMES)))
        needed = (
            size / side**2 * count * (2 * source.dtype.itemsize + 2)
        )  # with an aligned copy, and the images
        require_memory(needed, f"a sample of {count} frames", "scale the clip down")
        indices = sorted(sorted(span, key=sampling_order)[:count])
        read = partial(source.read_binned, side=side)
        return list(map(read, indices)) if source.in_order else parallel_map(read, indices)

    def _pans(self, sample: Sample, span: range) -> bool:
        watch = PanWatch()
        for index in range(len(sample.frames)):
            watch.see(sample.planes(index))
        if not watch.pans and watch.lost > len(sample.frames) / 4 and len(span) > len(sample.frames):
            watch = PanWatch()  # a quick pan leaves sampled frames nothing in common
            for index in span[len(span) // 2 :][:_RUN_FRAMES:2]:
                watch.see(sample.units.planes(self._source.read_binned(index, self._side)))
        return watch.pans
