"""What the user may choose about the masks."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.video import Mask
from steadyrank.core.errors import InputError, option
from steadyrank.video.binning import MAX_BINNING, binned
from steadyrank.video.images import read_image

Region = Sequence[int] | NDArray | str | os.PathLike[str] | None


@dataclass(frozen=True)
class MaskSettings:
    sensitivity: float
    region: Region
    binning: int | None

    def __post_init__(self) -> None:
        if not (isinstance(self.sensitivity, Real) and 0.01 <= self.sensitivity <= 100):
            raise InputError(
                f"{option('sensitivity')} takes a number from 0.01 to 100, not {self.sensitivity!r}"
            )
        if self.binning is not None and not (
            isinstance(self.binning, Integral) and 1 <= self.binning <= MAX_BINNING
        ):
            raise InputError(
                f"{option('binning')} takes a whole number from 1 to {MAX_BINNING}, not {self.binning!r}"
            )

    def inside(self, shape: tuple[int, ...]) -> Mask | None:
        """The region's pixels in frames of this shape; None for all."""
        if self.region is None:
            return None
        height, width = shape[:2]
        is_path = isinstance(self.region, str | os.PathLike)
        given = read_image(Path(self.region).expanduser()) if is_path else np.asarray(self.region)  # type: ignore[arg-type]
        if given.shape == (4,) and given.dtype.kind in "iu":
            left, top, across, down = given.tolist()
            if min(left, top) < 0 or min(across, down) < 1 or left + across > width or top + down > height:
                raise InputError(
                    f"{option('region')} is left, top, width and height, and {left}, {top}, {across}, {down} "
                    f"is no rectangle within frames of {width} x {height}"
                )
            inside = np.zeros((height, width), bool)
            inside[top : top + down, left : left + across] = True
            return inside
        if given.shape[:2] != (height, width) or given.dtype.kind not in "buif":
            raise InputError(
                f"{option('region')} takes four whole numbers (left, top, width, height) or a picture of the "
                f"frames' shape ({height}, {width}), not {given.dtype} of shape {given.shape}"
            )
        levels = given.reshape(height, width, math.prod(given.shape[2:])).max(axis=2)
        # JPEG leaves ripples in the black.
        inside = levels > (levels.max() / 2 if is_path else 0)
        if not inside.any():
            raise InputError(f"{option('region')} is empty: the pixels to watch must be white or true")
        return inside


def watched_squares(inside: Mask | None, side: int) -> Mask | None:
    """The region in a binned frame."""
    return None if inside is None else binned(inside * np.uint8(255), side) > 0
