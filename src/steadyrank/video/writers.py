"""Write frames one at a time: as images, as an H.264 clip or as a TIFF stack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.video.frames import Playback, video_extra

Writer = Callable[[NDArray], None]

_LIMITED_RANGE = 1
_SMALL_TIFF_BYTES = 4e9  # offsets of 32 bits reach a little further


@contextmanager
def image_writer(folder: Path, names: Callable[[int], str]) -> Iterator[Writer]:
    """Write one image a call, named by its number. They reach `folder` only once all are written."""
    with TemporaryDirectory(prefix=".partial-", dir=folder.parent) as staging:
        paths = (Path(staging, names(number)) for number in count())
        yield lambda picture: write_image(next(paths), picture)
        folder.mkdir(exist_ok=True)
        for path in Path(staging).iterdir():
            path.replace(folder / path.name)


def write_image(path: Path, picture: NDArray) -> None:
    if path.suffix == ".png":
        video_extra("PIL.Image").fromarray(picture).save(path, compress_level=1)
    else:
        video_extra("tifffile").imwrite(path, picture, **_tiff_layout(picture.shape))


def require_own_folder(folder: Path, is_own: Callable[[str], bool]) -> None:
    """Refuse to mix our images with other files."""
    if folder.is_file():
        raise InputError(f"{folder} is in the way of the results; choose another folder")
    if others := [path.name for path in folder.glob("[!.]*") if not is_own(path.name)]:
        raise InputError(f"{folder} holds files from elsewhere, such as {min(others)}; choose another folder")


@contextmanager
def stack_writer(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[Writer]:
    """Write one frame a call, unchanged, into an OME-TIFF stack of this whole `shape`."""
    tifffile = video_extra("tifffile")
    planar = len(shape) == 4 and shape[3] != 3  # a page for each channel, as microscopes write them
    axes = "TCYX" if planar else "TYXS"[: len(shape)]
    with atomic_path(path) as temporary:
        offset, _ = tifffile.imwrite(
            temporary,
            shape=(shape[0], shape[3], *shape[1:3]) if planar else shape,
            dtype=dtype,
            bigtiff=np.prod(shape, dtype=float) * (dtype.itemsize + 0.1) > _SMALL_TIFF_BYTES,
            ome=dtype.itemsize < 8 or dtype.kind == "f",  # OME has no integers of 64 bits
            photometric="rgb" if "S" in axes else "minisblack",
            metadata={"axes": axes},
            returnoffset=True,
        )
        with temporary.open("rb+") as file:
            file.seek(offset)

            def write(picture: NDArray) -> None:
                file.write((np.moveaxis(picture, 2, 0) if planar else picture).tobytes())

            yield write


@contextmanager
def clip_writer(path: Path, playback: Playback, max_width: float = np.inf) -> Iterator[Writer]:
    """Write one frame of an H.264 clip a call, grey or RGB bytes, to be shown as `playback` says."""
    av, numbers = video_extra("av"), count()
    with atomic_path(path) as temporary, av.open(str(temporary), "w") as container:
        stream = container.add_stream("libx264", playback.rate, {"preset": "veryfast", "crf": "18"})
        codec, tick = stream.codec_context, playback.tick if playback.times else 1 / playback.rate
        stream.time_base = codec.time_base = Fraction(tick)
        codec.colorspace, codec.color_primaries, codec.color_trc = playback.colour_tags
        codec.color_range, codec.sample_aspect_ratio = _LIMITED_RANGE, playback.pixel_aspect

        def write(picture: NDArray) -> None:
            if not codec.is_open:
                # Players want 4:2:0 colour, which needs even sides. Frames are scaled to fit.
                shrink = min(1, max_width / picture.shape[1])
                codec.height, codec.width = (
                    2 * int(np.ceil(side * shrink / 2)) for side in picture.shape[:2]
                )
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24" if picture.ndim == 3 else "gray")
            frame.colorspace = codec.colorspace  # the conversion takes its matrix from here
            frame = frame.reformat(codec.width, codec.height, "yuv420p", dst_color_range=_LIMITED_RANGE)
            number = next(numbers)
            frame.pts, frame.time_base = playback.times[number] if playback.times else number, tick
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())


def _tiff_layout(shape: tuple[int, ...]) -> dict[str, str]:
    if shape[2:] == (3,):
        return {"photometric": "rgb"}
    return {"photometric": "minisblack"} | ({"planarconfig": "contig"} if shape[2:] else {})
