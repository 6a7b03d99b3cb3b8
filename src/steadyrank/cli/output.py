"""What a command shows and where it may write.

Standard output carries the result alone. Progress, warnings and errors go to standard error.
"""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from steadyrank.core.errors import InputError
from steadyrank.core.progress import Reporter, Step

_RESULT = re.compile(
    r"(new_)?(completed|outliers|(row|column)_(scores|labels)|coordinates|components|predictions|recommendations"
    r"|draw_\d+|groups|factors|low_rank|sparse)\.(csv|parquet|xlsx|np[yz])|report\.html|model\.steadyrank"
)


def say(kind: str, message: object) -> None:
    """One line on standard error. Control characters from a user's file never reach the terminal."""
    print(f"{kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def show(summary: Mapping[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print a command's result: `summary` as one JSON object, else `text`, else a line for each key."""
    plain = _plain(summary)
    if as_json:
        print(json.dumps(plain, allow_nan=False))
        return
    if text is None:
        width = max(map(len, plain))
        text = "\n".join(f"{key.replace('_', ' '):{width}}  {_words(value)}" for key, value in plain.items())
    print(printable(text))


def output_paths(folder: Path, names: Iterable[str], *inputs: Path) -> list[Path]:
    """Make `folder` and return the paths of `names` in it, unless one of them is an input.

    Call it before the long work, so that a bad folder costs no time.
    """
    paths = [folder / name for name in names]
    for path in paths:
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"writing {path} would overwrite the input; give another --out")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out takes a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    return paths


def point_out_leftovers(folder: Path, written: Iterable[Path], source: Path) -> None:
    """Warn of results in `folder` that this run did not write: they may be of other data."""
    own = {path.resolve() for path in (*written, source)}
    if left := [
        path.name
        for path in sorted(folder.iterdir())
        if _RESULT.fullmatch(path.name) and path.resolve() not in own
    ]:
        say(
            "warning",
            f"{folder} also holds results of an earlier run, perhaps on other data: {', '.join(left)}",
        )


@contextmanager
def progress_bar() -> Iterator[Reporter]:
    """A `progress` argument that draws a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None, detail="")

        def report(step: Step) -> None:
            # Rich stops the clock of a task that reaches its total, and another task may follow.
            bar.update(
                task, description=step.task, total=1, completed=min(step.done, 0.999), detail=step.detail
            )

        yield report


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for a number that is not finite."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "none" if value is None else str(value)
