"""Video files, decoded by FFmpeg through PyAV."""

import heapq
import os
import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import thread_count
from steadyrank.core.errors import InputError
from steadyrank.core.progress import Reporter, Step
from steadyrank.video.binning import binned, binning_for
from steadyrank.video.decoded import Converter, explained, open_video
from steadyrank.video.frames import Frames, Playback, sampling_order, video_extra

_YUV_MATRICES = (1, 4, 5, 6, 7, 9)  # those of ITU-T H.273 that FFmpeg converts to
_KEPT_BYTES = 256e6


class MovieFrames(Frames):
    """A video file. Reading in order decodes each frame once; a jump starts from a key frame.

    The first pass keeps binned frames, those that a sample would take first. A short clip needs no other.
    """

    path: Path
    in_order = True

    def __init__(self, path: Path, report: Reporter, binning: int | None, label: str | None = None) -> None:
        self.path, self._label, self._lock = path, label or path, threading.Lock()
        with explained(self._label):
            self._open()
            if (first := next(self._decoded, None)) is None:
                raise InputError(f"{self._label} has no frames")
            stream, self._converter = self._container.streams.video[0], Converter(first)
            self.rate = float(stream.average_rate or stream.guessed_rate or 0) or None
            self._at = 0
            self._recent: dict[int, Any] = {0: first}  # a batch, for threads and layers that ask out of turn
            super().__init__(1)
            self._side = binning_for(self.shape, self.dtype, binning)
            self._kept: dict[int, NDArray] = {}
            times = self._keep(self._scan(report))
        self.count, self.playback = len(times), self._playback(stream, first, times)

    def read_binned(self, index: int, side: int) -> NDArray:
        kept = self._kept.get(index) if side == self._side else None
        return super().read_binned(index, side) if kept is None else kept

    def _playback(self, stream: Any, first: Any, times: "array[int]") -> Playback:
        aspect, plain = stream.sample_aspect_ratio or Fraction(1), Playback()
        matrix = first.colorspace if first.colorspace in _YUV_MATRICES else plain.colour_tags[0]
        return Playback(
            Fraction(self.rate).limit_denominator(1001) if self.rate else plain.rate,
            array("q", (time - times[0] for time in times)) if (np.diff(times) > 0).all() else (),
            stream.time_base,
            1 / aspect if self._converter.swaps_sides else aspect,
            (matrix, first.color_primaries, first.color_trc),
        )

    def _new_container(self) -> Any:
        # The absolute path keeps FFmpeg from taking a name such as "12:30.mp4" for a protocol.
        return open_video(str(self.path.absolute()), self._label)

    def _open(self) -> None:
        self._container, self._process = self._new_container(), os.getpid()
        self._decoded = self._container.decode(video=0)
        self._at = -1
        self._recent = {}

    def _keep(self, frames: Iterator[Any]) -> "array[int]":
        """Keep as many of the frames as there is room for, and return the times of all."""
        room = _KEPT_BYTES * self._side**2 / (np.prod(self.shape) * self.dtype.itemsize)
        times = array("q")
        heap: list[tuple[float, int]] = []  # with the frame that a sample would take last on top
        for index, frame in enumerate(frames):
            times.append(frame.pts or 0)
            heapq.heappush(heap, (-sampling_order(index), index))
            dropped = heapq.heappop(heap)[1] if len(heap) > room else -1
            self._kept.pop(dropped, None)
            if dropped != index:
                self._kept[index] = binned(self.checked(self._converter.pixels(frame), index), self._side)
        return times

    def _scan(self, report: Reporter) -> Iterator[Any]:
        """Decode everything once, since headers miscount, and note the key frames."""
        self._keys: list[tuple[int, int]] = []  # position and time stamp
        count, start, end = 0, np.inf, -np.inf
        with self._new_container() as container:
            stream = container.streams.video[0]
            # Only here: threads that outlived this call would hang a forked child.
            stream.codec_context.thread_count, stream.codec_context.thread_type = thread_count(), "AUTO"
            for packet in container.demux():
                time = packet.dts if packet.pts is None else packet.pts
                if time is not None:
                    start = min(start, float(time * packet.time_base))
                    end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not stream:
                    continue
                frames = packet.decode()
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    raise InputError(f"{self._label} is damaged or cut off at frame {count}")
                for frame in frames:
                    if frame.key_frame and frame.pts is not None:
                        self._keys.append((count, frame.pts))
                    count += 1
                    yield frame
                if packet.pos:
                    report(Step("reading", packet.pos / max(container.size, packet.pos), f"{count:,} frames"))
            promised, slack = _promised_seconds(container), max(0.25, 2 / (self.rate or 1))
            if count != stream.frames and start < end < promised + min(start, 0) - slack:
                raise InputError(
                    f"{self._label} is cut off: it ends after {end:.1f} of its {promised:.1f} seconds"
                )
        self._position_of = {time: position for position, time in self._keys}
        if len(self._position_of) < len(self._keys):  # joined recordings repeat their time stamps
            self._keys = []

    def _read(self, index: int) -> NDArray:
        with explained(self._label):
            with self._lock:
                if self._process != os.getpid():  # a forked child shares its parent's place in the file
                    self._open()
                if index not in self._recent:
                    self._decode_to(index)
                frame = self._recent[index]
            return self._converter.pixels(frame)

    def _decode_to(self, index: int) -> None:
        key = bisect_right(self._keys, (index, np.inf)) - 1
        if index <= self._at or (key >= 0 and self._keys[key][0] > self._at + self.batch):
            self._jump(key, index)
        while self._at < index:
            frame = next(self._decoded, None)
            if frame is None:
                self._open()
                raise InputError(f"{self._label} has changed since it was opened")
            self._at += 1
            self._recent[self._at] = frame
            self._recent.pop(self._at - self.batch - 2, None)

    def _jump(self, key: int, index: int) -> None:
        """Move to a key frame at or before `index`. Some formats seek too far, and some not at all."""
        for _, time in reversed(self._keys[max(key - 1, 1) : key + 1]):
            try:
                self._container.seek(time, stream=self._container.streams.video[0])
                self._decoded = self._container.decode(video=0)
                first = next(frame for frame in self._decoded if frame.key_frame)
            except (video_extra("av").FFmpegError, StopIteration):
                continue
            self._at = self._position_of.get(first.pts, index + 1)
            if self._at <= index:
                self._recent = {self._at: first}
                return
        self._open()


def _promised_seconds(container: Any) -> float:
    """The length that the header states, or 0. For other formats FFmpeg's duration is a guess."""
    kind, stream = container.format.name.split(",")[0], container.streams.video[0]
    if kind == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / 1e6 if kind in ("mov", "matroska") else 0
