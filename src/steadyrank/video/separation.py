"""Split a clip into a low-rank background and what moves in front of it."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map
from steadyrank.core.progress import Progress, Reporter, Step, reporter
from steadyrank.video.export import export
from steadyrank.video.frames import Frames
from steadyrank.video.layer import Layer
from steadyrank.video.segments import Segments
from steadyrank.video.settings import MaskSettings, Region
from steadyrank.video.sources import open_source


def separate(
    source: Any,
    *,
    sensitivity: float = 1.0,
    region: Region = None,
    binning: int | None = None,
    progress: Progress = None,
) -> "Separation":
    """Separate the background of a fixed camera's clip from its foreground.

    `source` is the path of a video file, a folder of images, a TIFF stack or a .npy file; an open video file
    or pipe; an array of frames x height x width, with or without a last axis of channels; or a list or
    generator of frames. Frames are separated when they are asked for, so the source must stay as it is.

    `sensitivity` divides the thresholds of the masks. `region` confines them to (left, top, width, height),
    to a boolean array or to the white of an image file. `binning` is the side of the squares that they are
    decided on; by default 1, and more for large colour footage.
    """
    report, settings = reporter(progress), MaskSettings(sensitivity, region, binning)
    return Separation(open_source(source, report, binning), settings, report)


class Separation:
    """A clip's `frames`, `background`, `foreground` and `mask`, each indexed by frame.

    `background` has the type of the frames. `foreground` is frame minus background, as signed floats.
    `mask` is boolean, height x width. `rate` is the frames a second of a video file, else None.
    """

    def __init__(self, source: Frames, settings: MaskSettings, report: Reporter) -> None:
        self._source, self._report = source, report
        self._segments = segments = Segments(source, settings, report)
        segments.scene(0)
        self.rate = source.rate
        shape, signed = (source.count, *source.shape), np.result_type(source.dtype, np.float32)

        def foregrounds(indices: Sequence[int]) -> list[NDArray]:
            pairs = list(zip(indices, segments.backgrounds(indices), strict=True))
            return parallel_map(lambda pair: np.subtract(source.read(pair[0]), pair[1], dtype=signed), pairs)

        self.frames = Layer(partial(parallel_map, source.read), source.batch, shape, source.dtype)
        self.background = Layer(segments.backgrounds, source.batch, shape, source.dtype)
        self.foreground = Layer(foregrounds, source.batch, shape, signed)
        self.mask = Layer(segments.masks, source.batch, shape[:3], bool)

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        count, height, width = self.mask.shape
        return f"Separation({count:,} frames of {width} x {height})"

    def rank(self, index: int = 0) -> int:
        """The number of images that make up the backgrounds of the segment that holds frame `index`."""
        return self._segments.scene(self.frames.position(index)).rank

    def save(self, folder: str | os.PathLike[str]) -> dict[str, Path]:
        """Write the background, the size of the foreground, the masks and a side-by-side clip into `folder`.

        A folder of images gives folders of images. Grey or colour bytes give clips, and all else lossless
        TIFF stacks. Returns the four paths.
        """

        def parts() -> Iterator[tuple[NDArray, NDArray, NDArray]]:
            for index, frame in enumerate(self.frames):
                self._report(Step("separating", index / len(self), f"frame {index + 1:,} of {len(self):,}"))
                yield frame, self.background[index], self.mask[index]

        return export(self._source, parts(), Path(folder).expanduser())
