"""FFmpeg's frames as arrays, turned and mirrored as a player shows them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.video.frames import video_extra


class Converter:
    """For the frames of one clip. Several threads may use it at once."""

    def __init__(self, first: Any) -> None:
        stored = first.side_data.get("DISPLAYMATRIX")
        # The matrix takes the stored (x, y) to (x, y) @ matrix on the screen.
        matrix = np.eye(2) if stored is None else np.frombuffer(stored, np.int32).reshape(3, 3)[:2, :2]
        self.swaps_sides = abs(float(matrix[0, 1])) > abs(float(matrix[0, 0]))
        across, down = np.diag(matrix[::-1] if self.swaps_sides else matrix)
        self._steps = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        self._own = threading.local()

    def pixels(self, frame: Any) -> NDArray:
        if not hasattr(self._own, "reformatter"):
            self._own.reformatter = video_extra("av").video.reformatter.VideoReformatter()
        components = frame.format.components
        deep, grey = components[0].bits > 8, len(components) <= 2 and not frame.format.has_palette
        wanted = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
        # FFmpeg's own threads would hang a forked child.
        converted = self._own.reformatter.reformat(frame, format=wanted, threads=1)
        pixels = converted.to_ndarray()
        pixels = (pixels.swapaxes(0, 1) if self.swaps_sides else pixels)[self._steps]
        return np.array(pixels, order="C", copy=converted is frame or None)  # that would be the decoder's


def open_video(source: str | IO[bytes], name: object) -> Any:
    """A container with a video stream. A playlist in it may name local files only."""
    options = {"protocol_whitelist": "file"}
    container = video_extra("av").open(source, "r", container_options=options)
    # FFmpeg would play a text file as a scrolling terminal.
    if not container.streams.video or container.format.name == "tty":
        raise InputError(f"{name} has no video in it")
    container.streams.video[0].codec_context.thread_count = 1
    return container


def arriving_frames(pipe: IO[bytes], name: object) -> Iterator[NDArray]:
    """The frames of a video, each as soon as it is decoded."""
    hint = "" if pipe.seekable() else "; most MP4 files cannot be streamed, so pipe Matroska, MPEG-TS or NUT"
    with explained(name, hint), open_video(pipe, name) as container:
        converter = None
        for frame in container.decode(video=0):
            converter = converter or Converter(frame)
            yield converter.pixels(frame)


@contextmanager
def explained(name: object, hint: str = "") -> Iterator[None]:
    av = video_extra("av")
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(
            f"{name} cannot be read as video; it is of another kind, damaged or cut off "
            f"({error.strerror}){hint}"
        ) from error
