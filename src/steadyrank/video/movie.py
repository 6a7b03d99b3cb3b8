"""Video files, decoded by FFmpeg through PyAV."""

import os
import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.progress import Reporter, Step
from steadyrank.video.frames import Frames, Playback, video_extra

_YUV_MATRICES = (1, 4, 5, 6, 7, 9)  # those of ITU-T H.273 that FFmpeg converts to


class MovieFrames(Frames):
    """A video file. Reading in order decodes each frame once; a jump starts from a key frame."""

    path: Path
    in_order = True

    def __init__(self, path: Path, report: Reporter) -> None:
        self._av, self.path, self._lock = video_extra("av"), path, threading.Lock()
        self._converter = self._av.video.reformatter.VideoReformatter()
        with self._explained():
            self._open()
            stream = self._container.streams.video[0]
            self.rate = float(stream.average_rate or stream.guessed_rate or 0) or None
            times = self._scan(report)
            self._open()
            self._describe(next(self._decoded), times)
            self._open()
        super().__init__(len(times))

    def _describe(self, first: Any, times: "array[int]") -> None:
        """How the clip is turned, mirrored, coloured and timed."""
        stream, stored = self._container.streams.video[0], first.side_data.get("DISPLAYMATRIX")
        # The matrix takes the stored (x, y) to (x, y) @ matrix on the screen.
        matrix = np.eye(2) if stored is None else np.frombuffer(stored, np.int32).reshape(3, 3)[:2, :2]
        self._swapped = abs(float(matrix[0, 1])) > abs(float(matrix[0, 0]))
        across, down = np.diag(matrix[::-1] if self._swapped else matrix)
        self._steps = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        aspect, plain = stream.sample_aspect_ratio or Fraction(1), Playback()
        self.playback = Playback(
            Fraction(self.rate).limit_denominator(1001) if self.rate else plain.rate,
            array("q", (time - times[0] for time in times)) if (np.diff(times) > 0).all() else (),
            stream.time_base,
            1 / aspect if self._swapped else aspect,
            (
                first.colorspace if first.colorspace in _YUV_MATRICES else plain.colour_tags[0],
                first.color_primaries,
                first.color_trc,
            ),
        )

    def _open(self) -> None:
        # The absolute path keeps FFmpeg from taking a name such as "12:30.mp4" for a protocol.
        self._container = self._av.open(str(self.path.absolute()), metadata_errors="ignore")
        self._process = os.getpid()
        # FFmpeg would play a text file as a scrolling terminal.
        if not self._container.streams.video or self._container.format.name == "tty":
            raise InputError(f"{self.path} has no video in it")
        # FFmpeg's own threads, here and in the converter, would hang a forked child.
        self._container.streams.video[0].thread_count = 1
        self._decoded = self._container.decode(video=0)
        self._at = -1
        self._recent: dict[int, Any] = {}  # one batch, for threads and layers that ask out of turn

    def _scan(self, report: Reporter) -> "array[int]":
        """Decode everything once, since headers miscount: the time of each frame, and the key frames."""
        container, stream = self._container, self._container.streams.video[0]
        self._keys: list[tuple[int, int]] = []  # position and time stamp
        times = array("q")
        count, start, end = 0, np.inf, -np.inf
        for packet in container.demux():
            time = packet.dts if packet.pts is None else packet.pts
            if time is not None:
                start = min(start, float(time * packet.time_base))
                end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            for frame in packet.decode():
                if frame.is_corrupt or packet.is_corrupt:
                    raise InputError(f"{self.path} is damaged or cut off at frame {count}")
                if frame.key_frame and frame.pts is not None:
                    self._keys.append((count, frame.pts))
                times.append(frame.pts or 0)
                count += 1
            if packet.pos:
                report(Step("reading", packet.pos / max(container.size, packet.pos), f"{count:,} frames"))
        if not count:
            raise InputError(f"{self.path} has no frames")
        promised = _promised_seconds(container)
        if count != stream.frames and start < end < promised + min(start, 0) - max(
            0.25, 2 / (self.rate or 1)
        ):
            raise InputError(f"{self.path} is cut off: it ends after {end:.1f} of its {promised:.1f} seconds")
        self._position_of = {time: position for position, time in self._keys}
        if len(self._position_of) < len(self._keys):  # joined recordings repeat their time stamps
            self._keys = []
        return times

    def _read(self, index: int) -> NDArray:
        with self._lock, self._explained():
            if self._process != os.getpid():  # a forked child shares its parent's place in the file
                self._open()
            if index not in self._recent:
                self._decode_to(index)
            return self._pixels(self._recent[index])

    def _decode_to(self, index: int) -> None:
        key = bisect_right(self._keys, (index, np.inf)) - 1
        if index <= self._at or (key >= 0 and self._keys[key][0] > self._at + self.batch):
            self._jump(key, index)
        while self._at < index:
            frame = next(self._decoded, None)
            if frame is None:
                self._open()
                raise InputError(f"{self.path} has changed since it was opened")
            self._at += 1
            self._recent[self._at] = frame
            self._recent.pop(self._at - self.batch, None)

    def _jump(self, key: int, index: int) -> None:
        """Move to a key frame at or before `index`. Some formats seek too far, and some not at all."""
        for _, time in reversed(self._keys[max(key - 1, 1) : key + 1]):
            try:
                self._container.seek(time, stream=self._container.streams.video[0])
                self._decoded = self._container.decode(video=0)
                first = next(frame for frame in self._decoded if frame.key_frame)
            except (self._av.FFmpegError, StopIteration):
                continue
            self._at = self._position_of.get(first.pts, index + 1)
            if self._at <= index:
                self._recent = {self._at: first}
                return
        self._open()

    def _pixels(self, frame: Any) -> NDArray:
        components = frame.format.components
        deep, grey = components[0].bits > 8, len(components) <= 2 and not frame.format.has_palette
        wanted = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
        converted = self._converter.reformat(frame, format=wanted, threads=1)
        pixels = converted.to_ndarray()
        pixels = (pixels.swapaxes(0, 1) if self._swapped else pixels)[self._steps]
        return np.array(pixels, order="C", copy=converted is frame or None)  # that would be the decoder's

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as error:
            raise InputError(
                f"{self.path} cannot be read as video; it is of another kind, damaged or cut off "
                f"({error.strerror})"
            ) from error


def _promised_seconds(container: Any) -> float:
    """The length that the header states, or 0. For other formats FFmpeg's duration is a guess."""
    kind, stream = container.format.name.split(",")[0], container.streams.video[0]
    if kind == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / 1e6 if kind in ("mov", "matroska") else 0
