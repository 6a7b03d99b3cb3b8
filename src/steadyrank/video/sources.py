"""Open whatever the user gives as a clip."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from steadyrank.core.errors import InputError, InputTypeError, TooLargeError
from steadyrank.core.progress import Reporter, Step
from steadyrank.video.frames import ArrayFrames, Frames, as_frame, require_usable
from steadyrank.video.images import FolderFrames
from steadyrank.video.movie import MovieFrames
from steadyrank.video.tiff import SUFFIXES, StackFrames

PIPE = "the piped input"
_SPARE_DISK = 1e9
_CHUNK_BYTES = 1 << 22


def open_source(source: Any, report: Reporter, binning: int | None) -> Frames:
    """What can be read only once, a generator or a pipe, is first copied into a temporary file."""
    if isinstance(source, str | os.PathLike):
        return _open_path(Path(source).expanduser(), report, binning)
    if isinstance(source, io.TextIOBase):
        raise InputTypeError("a video must be opened as bytes, with mode 'rb'")
    if isinstance(source, io.IOBase):
        return _spool_movie(source, report, binning)
    if hasattr(source, "__len__") and hasattr(source, "__getitem__"):
        return ArrayFrames(source)
    if isinstance(source, Iterable):
        return _spool_frames(source, report)
    raise InputTypeError(
        f"source must be a path, an array, or a list or generator of frames, not {type(source).__name__}"
    )


def is_movie(path: Path) -> bool:
    """Whether FFmpeg is the one to read it."""
    return path.exists() and not path.is_dir() and path.suffix.lower() not in (".npy", *SUFFIXES)


def _open_path(path: Path, report: Reporter, binning: int | None) -> Frames:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_dir():
        return FolderFrames(path)
    if path.is_fifo():
        with path.open("rb") as pipe:
            return _spool_movie(pipe, report, binning)
    if path.suffix.lower() == ".npy":
        try:
            return ArrayFrames(np.lib.format.open_memmap(path, "r"), path)
        except ValueError as error:
            raise InputError(f"{path} cannot be read as an array of frames: {error}") from error
    return MovieFrames(path, report, binning) if is_movie(path) else StackFrames(path)


def _spool_movie(pipe: Any, report: Reporter, binning: int | None) -> Frames:
    handle, name = tempfile.mkstemp(prefix="steadyrank-")
    remove = partial(_remove, Path(name), os.getpid())
    try:
        with os.fdopen(handle, "wb") as file:
            for chunk in iter(partial(pipe.read, _CHUNK_BYTES), b""):
                _append(file, chunk, report)
        frames = MovieFrames(Path(name), report, binning, PIPE)
    except BaseException:
        remove()
        raise
    weakref.finalize(frames, remove)
    return frames


def _spool_frames(pictures: Iterable[Any], report: Reporter) -> Frames:
    with tempfile.TemporaryFile() as file:
        first, count = None, 0
        for picture in pictures:
            frame = as_frame(picture, name := f"frame {count}")
            first = frame if first is None else first
            require_usable(frame, name, first.shape, first.dtype, "frame 0")
            _append(file, frame.tobytes(), report)
            count += 1
        if first is None:
            raise InputError("source has no frames")
        file.flush()
        return ArrayFrames(np.memmap(file, first.dtype, "r", shape=(count, *first.shape)))


def _append(file: IO[bytes], content: bytes, report: Reporter) -> None:
    if shutil.disk_usage(folder := tempfile.gettempdir()).free < min(_SPARE_DISK, file.tell()) + len(content):
        raise TooLargeError(
            f"the input is copied to {folder}, which is nearly full after {file.tell() / 1e9:,.1f} GB; "
            "set TMPDIR to a larger folder, or take frames as they come with video.Stream or --live"
        )
    file.write(content)
    report(Step("receiving", 0, f"{file.tell() / 1e6:,.0f} MB"))


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        path.unlink(missing_ok=True)
