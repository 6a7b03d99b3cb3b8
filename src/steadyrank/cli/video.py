"""steadyrank video"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from steadyrank.cli.options import Json, Out
from steadyrank.cli.output import progress_bar, show

Source = Annotated[
    Path, Argument(metavar="SOURCE", help="A video file, a folder of images, a TIFF stack or a .npy file.")
]


def video(source: Source, out: Out = None, as_json: Json = False) -> None:
    """Split a fixed camera's clip into background, foreground and masks.

    Also writes a side-by-side clip. Without --out, the results go into NAME-separated in the current folder.

    \b
    Examples:
      steadyrank video street.mp4 --out result
      steadyrank video photographs/ --json
    """
    from steadyrank.video import separate

    with progress_bar() as progress:
        separation = separate(source, progress=progress)
        rank = separation.rank()
        paths = separation.save(out or f"{source.resolve().stem}-separated")
    frames, height, width = separation.mask.shape
    show({"frames": frames, "width": width, "height": height, "rank": rank, **paths}, as_json)
