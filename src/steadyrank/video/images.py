"""Folders of images, read by Pillow, or by tifffile if they are TIFF."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError
from steadyrank.video.frames import Frames, video_extra
from steadyrank.video.tiff import SUFFIXES, StackFrames

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_ORIENTATION = 0x0112


class FolderFrames(Frames):
    """The images in a folder, in natural order: frame2 comes before frame10."""

    path: Path

    def __init__(self, folder: Path) -> None:
        pillow = video_extra("PIL.Image")
        suffixes = {suffix for suffix, kind in pillow.registered_extensions().items() if kind in pillow.OPEN}
        suffixes -= {".h5", ".hdf", ".mpg", ".mpeg"}  # Pillow knows these by name, but cannot read them
        self.path = folder
        names = [name for name in os.listdir(folder) if name[0] != "." and name.lower() not in _SYSTEM_FILES]  # noqa: PTH208
        self.files = sorted((name for name in names if Path(name).suffix.lower() in suffixes), key=_natural)
        others = sorted(set(names) - set(self.files))
        listed = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        if not self.files:
            raise InputError(f"{folder} has no images in it" + (f", only {listed}" if others else ""))
        if others:
            warnings.warn(
                f"left out of {folder}, as they are not images: {listed}", DataWarning, stacklevel=4
            )
        self._colour = self._check_headers()
        super().__init__(len(self.files))

    def name(self, index: int) -> str:
        return self.files[index]

    def _check_headers(self) -> bool:
        """Refuse a foreign file or mixed sizes before any work is done. True if any image has colour."""
        sizes: dict[tuple[int, int], str] = {}
        colour = False
        for name in (name for name in self.files if not _is_tiff(name)):
            with _opened(self.path / name) as image:
                turned = "exif" in image.info and image.getexif().get(_ORIENTATION) in _TURNED
                sizes.setdefault(image.size[::-1] if turned else image.size, name)
                colour |= _has_colour(image)
            if len(sizes) > 1:
                found = " and ".join(f"{name} is {w} x {h}" for (w, h), name in sizes.items())
                raise InputError(f"the images in {self.path} must have one size, but {found}")
        return colour

    def _read(self, index: int) -> NDArray:
        return read_image(self.path / self.files[index], self._colour)


def read_image(path: Path, colour: bool = False) -> NDArray:
    """Upright. TIFF and deep grey stay as they are; all else becomes RGB bytes if `colour`, or grey ones."""
    if _is_tiff(path.name):
        return StackFrames(path).as_one_frame()
    with _opened(path) as image:
        if "exif" in image.info:
            import_module("PIL.ImageOps").exif_transpose(image, in_place=True)
        return _pixels(image, colour)


def _is_tiff(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    pillow = video_extra("PIL.Image")
    try:
        with pillow.open(path) as image:
            yield image
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def _has_colour(image: Any) -> bool:
    return image.mode not in ("1", "L", "LA") and not _is_deep(image)


def _is_deep(image: Any) -> bool:
    return image.mode[0] in "IF"


def _pixels(image: Any, colour: bool) -> NDArray:
    mode = image.mode if _is_deep(image) else "RGB" if colour else "L"
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name
