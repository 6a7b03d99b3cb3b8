"""steadyrank video"""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from steadyrank.cli.options import Json, Out
from steadyrank.cli.output import progress_bar, show
from steadyrank.core.errors import InputError

Source = Annotated[
    Path,
    Argument(
        metavar="SOURCE",
        help="A video file, a folder of images, a TIFF stack, a .npy file, or - for a piped video.",
    ),
]
Sensitivity = Annotated[
    float, Option(metavar="X", help="Above 1 the masks take fainter objects, and below 1 fewer false ones.")
]
Region = Annotated[
    str | None,
    Option(
        metavar="AREA", help="Watch only LEFT,TOP,WIDTH,HEIGHT in pixels, or the white of this image file."
    ),
]
Binning = Annotated[
    int | None,
    Option(
        metavar="N", help="Decide masks on squares of N x N pixels. Default: 1, and more for large footage."
    ),
]
Live = Annotated[
    bool, Option("--live", help="Write only masks, each as its frame arrives, from the past alone.")
]


def video(
    source: Source,
    out: Out = None,
    sensitivity: Sensitivity = 1.0,
    region: Region = None,
    binning: Binning = None,
    live: Live = False,
    as_json: Json = False,
) -> None:
    """Split a fixed camera's clip into background, foreground and masks.

    Also writes a side-by-side clip. Without --out, the results go into NAME-separated in the current folder.

    \b
    Examples:
      steadyrank video street.mp4 --out result
      steadyrank video photographs/ --region 0,120,640,360 --json
      ffmpeg -i /dev/video0 -f nut -c:v rawvideo - | steadyrank video - --live
    """
    from steadyrank.video import Stream, separate
    from steadyrank.video.live import write_live_masks

    piped = str(source) == "-"
    if piped and sys.stdin.isatty():
        raise InputError("- stands for a video on standard input, and nothing is piped in")
    clip: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if piped else source.expanduser()
    folder = (out or Path(f"{'video' if piped else source.resolve().stem}-separated")).expanduser()
    settings: dict[str, Any] = {"sensitivity": sensitivity, "region": _region(region), "binning": binning}
    with progress_bar() as progress:
        if live:
            results: dict[str, Any] = {"masks": folder / "masks"}
            frames, height, width = write_live_masks(clip, Stream(**settings), results["masks"], progress)
        else:
            separation = separate(clip, progress=progress, **settings)
            results = {"rank": separation.rank(), **separation.save(folder)}
            frames, height, width = separation.mask.shape
    show({"frames": frames, "width": width, "height": height, **results}, as_json)


def _region(text: str | None) -> list[int] | str | None:
    if text is None or Path(text).expanduser().is_file():
        return text
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise InputError(
            f"--region takes LEFT,TOP,WIDTH,HEIGHT or an image file, and {text} is neither"
        ) from None
