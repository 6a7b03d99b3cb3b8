"""Split a clip into a low-rank background and what moves in front of it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.cpu.threads import parallel_map, serial_blas, thread_count
from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.core.progress import Progress, Reporter, Step, reporter
from steadyrank.video.export import export
from steadyrank.video.frames import ArrayFrames, Frames
from steadyrank.video.images import FolderFrames
from steadyrank.video.layer import Layer
from steadyrank.video.movie import MovieFrames
from steadyrank.video.scene import Scene
from steadyrank.video.tiff import SUFFIXES, StackFrames

Part = Callable[[Scene, Sequence[NDArray]], list[NDArray]]

_SEGMENT_FRAMES = 1000
_SAMPLE_FRAMES = (24, 96)  # fewer for large frames, to stay near _SAMPLE_VALUES
_SAMPLE_VALUES = 250e6


def separate(source: Any, *, progress: Progress = None) -> "Separation":
    """Separate the background of a fixed camera's clip from its foreground.

    `source` is the path of a video file, a folder of images, a TIFF stack or a .npy file; or an array of
    frames x height x width, with or without a last axis of colours; or a list of frames.
    Frames are separated when they are asked for, so the source must stay as it is meanwhile.
    """
    report = reporter(progress)
    return Separation(_open(source, report), report)


class Separation:
    """A clip's `frames`, `background`, `foreground` and `mask`, each indexed by frame.

    `background` has the type of the frames. `foreground` is frame minus background, as signed floats.
    `mask` is boolean, height x width. `rate` is the frames a second of a video file, else None.
    """

    def __init__(self, source: Frames, report: Reporter) -> None:
        self._source, self._report = source, report
        self._scenes = _Scenes(source, report)
        self._scenes.at(0)
        self.rate = source.rate
        shape, signed = (source.count, *source.shape), np.result_type(source.dtype, np.float32)

        def layer(part: Part, shape: tuple[int, ...], dtype: DTypeLike) -> Layer:
            return Layer(partial(self._scenes.apply, part), source.batch, shape, dtype)

        def foregrounds(scene: Scene, frames: Sequence[NDArray]) -> list[NDArray]:
            pairs = zip(frames, scene.backgrounds(frames), strict=True)
            return [np.subtract(*pair, dtype=signed) for pair in pairs]

        self.frames = Layer(partial(parallel_map, source.read), source.batch, shape, source.dtype)
        self.background = layer(Scene.backgrounds, shape, source.dtype)
        self.foreground = layer(foregrounds, shape, signed)
        self.mask = layer(Scene.masks, shape[:3], bool)

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        count, height, width = self.mask.shape
        return f"Separation({count:,} frames of {width} x {height})"

    def rank(self, index: int = 0) -> int:
        """The number of images that make up the backgrounds of the segment that holds frame `index`."""
        return self._scenes.at(self.frames.position(index)).rank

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


class _Scenes:
    """The model of each segment of a clip, learned on first use. The latest two are kept."""

    def __init__(self, source: Frames, report: Reporter) -> None:
        self._source, self._report, self._lock = source, report, threading.Lock()
        self._segments = -(-source.count // _SEGMENT_FRAMES)
        self._kept: dict[int, Scene] = {}

    def apply(self, part: Part, indices: Sequence[int]) -> list[NDArray]:
        """`part` of the frames, each in its scene."""
        shares = [
            (scene, share.tolist())
            for scene, run in groupby(indices, self.at)
            for share in np.array_split(list(run), thread_count())
            if len(share)
        ]
        with serial_blas():
            done = parallel_map(lambda share: part(share[0], list(map(self._source.read, share[1]))), shares)
        return list(chain(*done))

    def at(self, index: int) -> Scene:
        segment = index * self._segments // self._source.count
        with self._lock:
            if segment not in self._kept:
                self._kept = dict(list(self._kept.items())[-1:])
                with serial_blas():
                    self._kept[segment] = Scene(self._sample(segment))
            return self._kept[segment]

    def _sample(self, segment: int) -> NDArray:
        source = self._source
        start, stop = (-(-edge * source.count // self._segments) for edge in (segment, segment + 1))
        self._report(Step("learning the background", start / source.count, f"from frame {start:,}"))
        size = int(np.prod(source.shape))
        count = min(stop - start, int(np.clip(_SAMPLE_VALUES // size, *_SAMPLE_FRAMES)))
        needed = size * count * (source.dtype.itemsize + 1)  # a rank takes four bytes and four frames
        require_memory(needed, f"a sample of {count} frames", "scale the clip down")
        # A random frame from each equal stretch: a fixed step could keep pace with a periodic background.
        edges = start + np.arange(count + 1) * (stop - start) // count
        indices = np.random.default_rng(segment).integers(edges[:-1], edges[1:])
        sample = np.empty((count, *source.shape), source.dtype)

        def load(part: NDArray) -> None:
            for at in part:
                sample[at] = source.read(int(indices[at]))

        parallel_map(load, np.array_split(np.arange(count), 1 if source.in_order else count))
        return sample


def _open(source: Any, report: Reporter) -> Frames:
    if not isinstance(source, str | os.PathLike):
        return ArrayFrames(source)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_dir():
        return FolderFrames(path)
    if path.suffix.lower() == ".npy":
        try:
            return ArrayFrames(np.lib.format.open_memmap(path, "r"), path)
        except ValueError as error:
            raise InputError(f"{path} cannot be read as an array of frames: {error}") from error
    return StackFrames(path) if path.suffix.lower() in SUFFIXES else MovieFrames(path, report)
