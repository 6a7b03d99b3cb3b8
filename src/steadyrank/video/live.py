"""Write the mask of each frame as the frame arrives."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from numpy.typing import NDArray

from steadyrank.core.atomic import atomic_path
from steadyrank.core.errors import InputError
from steadyrank.core.progress import Reporter, Step
from steadyrank.video.decoded import arriving_frames
from steadyrank.video.sources import PIPE, is_movie, open_source
from steadyrank.video.stream import Stream
from steadyrank.video.writers import require_own_folder, write_image


def write_live_masks(
    source: Path | IO[bytes], stream: Stream, folder: Path, report: Reporter
) -> tuple[int, ...]:
    """One PNG a frame in `folder`, which must be empty. Returns frames, height and width."""
    require_own_folder(folder, lambda name: False)
    for number, frame in enumerate(_frames(source, report)):
        mask = stream.apply(frame)
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(folder / f"{number:06d}.png") as path:
            write_image(path, mask.view("u1") * 255)
        report(Step("watching", 0, f"frame {number + 1:,}, {mask.mean():.1%} foreground"))
    if not stream.count:
        raise InputError("source has no frames")
    return stream.count, *mask.shape


def _frames(source: Path | IO[bytes], report: Reporter) -> Iterator[NDArray]:
    if not isinstance(source, Path):
        yield from arriving_frames(source, PIPE)
    elif is_movie(source):
        with source.open("rb", buffering=0) as file:  # a buffer would hold frames back
            yield from arriving_frames(file, source)
    else:
        frames = open_source(source, report, None)
        yield from map(frames.read, range(frames.count))
