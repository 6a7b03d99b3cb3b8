"""Write a separation as clips and images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.video.frames import Frames, video_extra
from steadyrank.video.images import FolderFrames

Writer = Callable[[NDArray], None]

_DEFAULT_RATE = 25
_COMPARISON_WIDTH = 2560
_RANGE_FRAMES = 9


def export(
    source: Frames, parts: Iterable[tuple[NDArray, NDArray, NDArray]], folder: Path
) -> dict[str, Path]:
    """Write `parts`, each frame with its background and mask, and return the paths by what they hold."""
    as_images = isinstance(source, FolderFrames)
    ending = "" if as_images else ".mp4"
    paths = {
        "background": folder / f"background{ending}",
        "foreground": folder / f"foreground{ending}",
        "masks": folder / "masks",
        "side_by_side": folder / "side-by-side.mp4",
    }
    for path in paths.values():
        if source.path and path.exists() and path.samefile(source.path):
            raise InputError(f"writing {path} would overwrite the input; choose another folder")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the results go into a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)

    stems, rate = _stems(source), source.rate or _DEFAULT_RATE
    suffix = ".png" if source.dtype in (np.uint8, np.uint16) else ".tif"
    low, high = _display_range(source)
    with ExitStack() as stack:
        write_mask = stack.enter_context(_images(paths["masks"], stems, ".png"))
        write_comparison = stack.enter_context(_clip(paths["side_by_side"], rate, _COMPARISON_WIDTH))
        write_background, write_foreground = (
            stack.enter_context(
                _images(paths[part], stems, suffix) if as_images else _clip(paths[part], rate)
            )
            for part in ("background", "foreground")
        )
        for frame, background, mask in parts:
            difference = np.maximum(frame, background) - np.minimum(frame, background)
            views = [
                _bytes(frame, low, high),
                _bytes(background, low, high),
                _bytes(difference, 0, high - low),
            ]
            white = mask * np.uint8(255)
            write_background(background if as_images else views[1])
            write_foreground(difference if as_images else views[2])
            write_mask(white)
            write_comparison(np.hstack([*views, np.dstack([white] * 3) if frame.ndim == 3 else white]))
    return paths


def _stems(source: Frames) -> list[str]:
    """Names for the images: those of the input where it has them, else the frame numbers."""
    if not isinstance(source, FolderFrames):
        return [f"{index:06d}" for index in range(source.count)]
    stems = [Path(name).stem for name in source.files]
    return stems if len({stem.casefold() for stem in stems}) == len(stems) else source.files


def _display_range(source: Frames) -> tuple[float, float]:
    """The values to show as black and white."""
    if source.dtype == np.uint8:
        return 0, 255
    indices = np.unique(np.linspace(0, source.count - 1, _RANGE_FRAMES).astype(int))
    ranges = np.array([np.quantile(source.read(int(index)), [0.001, 0.999]) for index in indices])
    return float(ranges.min()), float(ranges.max())


def _bytes(picture: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    if picture.dtype == np.uint8:
        return picture
    return np.rint(np.clip((picture - float(low)) / (high - low or 1), 0, 1) * 255).astype(np.uint8)


@contextmanager
def _images(folder: Path, stems: list[str], suffix: str) -> Iterator[Writer]:
    """Write one image a call. They reach `folder` only once all are written."""
    pillow, names = video_extra("PIL.Image"), [stem + suffix for stem in stems]
    if folder.exists() and (others := {path.name for path in folder.glob("[!.]*")} - set(names)):
        raise InputError(f"{folder} holds files from elsewhere, such as {min(others)}; choose another folder")
    if folder.is_file():
        raise InputError(f"{folder} is in the way of the results; choose another folder")
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as staging:
        waiting = (Path(staging, name) for name in names)
        yield lambda picture: pillow.fromarray(picture).save(next(waiting), compress_level=1)
        folder.mkdir(exist_ok=True)
        for name in names:
            Path(staging, name).replace(folder / name)


@contextmanager
def _clip(path: Path, rate: float, max_width: float = np.inf) -> Iterator[Writer]:
    """Write one frame of an H.264 clip a call."""
    av = video_extra("av")
    with atomic_path(path) as temporary, av.open(str(temporary), "w") as container:
        options = {"preset": "veryfast", "crf": "18"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)

        def write(picture: NDArray) -> None:
            if not stream.codec_context.is_open:
                # Players want 4:2:0 colour, which needs even sides. The encoder scales frames to fit.
                shrink = min(1, max_width / picture.shape[1])
                stream.height, stream.width = (
                    2 * int(np.ceil(side * shrink / 2)) for side in picture.shape[:2]
                )
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24" if picture.ndim == 3 else "gray")
            container.mux(
                stream.encode(frame.reformat(stream.width, stream.height, "yuv420p", dst_color_range=1))
            )

        yield write
        container.mux(stream.encode())
