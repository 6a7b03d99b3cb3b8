"""Write a separation as clips and images."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError
from steadyrank.video.frames import Frames
from steadyrank.video.images import FolderFrames
from steadyrank.video.writers import Writer, clip_writer, image_writer, require_own_folder, stack_writer

_COMPARISON_WIDTH = 2560
_RANGE_FRAMES = 9


def export(
    source: Frames, parts: Iterable[tuple[NDArray, NDArray, NDArray]], folder: Path
) -> dict[str, Path]:
    """Write `parts`, each frame with its background and mask, and return the paths by what they hold."""
    plain = source.dtype == np.uint8 and source.shape[2:] in ((), (3,))
    ending = "" if isinstance(source, FolderFrames) else ".mp4" if plain else ".tif"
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
    stems, (low, high) = _stems(source), _display_range(source)

    def images(path: Path, suffix: str) -> AbstractContextManager[Writer]:
        names = [stem + suffix for stem in stems]
        require_own_folder(path, set(names).__contains__)
        return image_writer(path, names.__getitem__)

    def layer(path: Path, dtype: np.dtype) -> AbstractContextManager[Writer]:
        if ending == ".tif":
            return stack_writer(path, (source.count, *source.shape), dtype)
        fits_png = plain or (dtype == np.uint16 and len(source.shape) == 2)
        return clip_writer(path, source.playback) if ending else images(path, ".png" if fits_png else ".tif")

    # A stack keeps the sign, so that background plus foreground is the input.
    signed = np.result_type(source.dtype, np.float32)
    with ExitStack() as stack:
        write_mask, write_comparison, write_background, write_foreground = map(
            stack.enter_context,
            (
                images(paths["masks"], ".png"),
                clip_writer(paths["side_by_side"], source.playback, _COMPARISON_WIDTH),
                layer(paths["background"], source.dtype),
                layer(paths["foreground"], signed if ending == ".tif" else source.dtype),
            ),
        )
        for frame, background, mask in parts:
            size = np.maximum(frame, background) - np.minimum(frame, background)
            white = mask * np.uint8(255)
            write_background(background)
            write_foreground(np.subtract(frame, background, dtype=signed) if ending == ".tif" else size)
            write_mask(white)
            views = [_view(frame, low, high), _view(background, low, high), _view(size, 0, high - low)]
            write_comparison(np.hstack([*views, np.dstack([white] * 3) if frame.ndim == 3 else white]))
    earlier = [
        folder / f"{part}{end}"
        for part in ("background", "foreground")
        for end in ("", ".mp4", ".tif")
        if end != ending
    ]
    if names := [path.name for path in earlier if path.exists()]:
        warnings.warn(
            f"{folder} also holds {', '.join(names)}, not from this clip", DataWarning, stacklevel=3
        )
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


def _view(picture: NDArray, low: float, high: float) -> NDArray[np.uint8]:
    """As grey or RGB bytes. Two channels are magenta and green; more than three share the colours in turn."""
    if picture.ndim == 3 and picture.shape[2] != 3:
        picture = np.dstack([picture[..., colour % picture.shape[2] :: 3].max(axis=2) for colour in range(3)])
    if picture.dtype == np.uint8:
        return picture
    return np.rint(np.clip((picture - float(low)) / (high - low or 1), 0, 1) * 255).astype(np.uint8)
