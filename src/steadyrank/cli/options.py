"""Arguments and options that mean the same in every command."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from steadyrank.core.errors import InputError

File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="CSV or a relative, Parquet, Excel, NumPy, MAT, Matrix Market or MovieLens."
    ),
]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="Write the results into this folder.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Long = Annotated[bool, Option("--long", help="The file's lines are row, column, value.")]
Missing = Annotated[
    list[str] | None,
    Option("--missing", metavar="CODE", help="A number or word that marks a gap. May be repeated."),
]
Nondetect = Annotated[
    list[str] | None,
    Option(metavar="CODE", help="A number or word for 'under the limit'; NA for all gaps. May be repeated."),
]
Transpose = Annotated[bool, Option("--transpose", help="The file's samples are columns.")]
Part = Annotated[
    str | None,
    Option("--part", metavar="NAME", help="The sheet or variable to read, if the file holds several."),
]
Wide = Annotated[bool, Option("--wide", help="The file is a matrix, although it looks long.")]
Label = Annotated[
    list[str] | None,
    Option("--label", metavar="COLUMN", help="Keep this column as written, unmodelled. May be repeated."),
]
Column = Annotated[
    list[str] | None,
    Option("--column", metavar="NAME", help="Model only these columns; with --long, row, column and value."),
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first line names the columns, if the guess is wrong."),
]
Decimal = Annotated[
    str | None, Option("--decimal", metavar="MARK", help="The decimal mark, if the file does not show it.")
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="For text that is not Unicode or Windows-1252.")
]
Lines = Annotated[
    str | None, Option("--lines", metavar="FIRST-LAST", help="Where the table is, if the file holds several.")
]


class Format(StrEnum):
    CSV, PARQUET, XLSX = "csv", "parquet", "xlsx"


TableFormat = Annotated[Format, Option("--format", help="The kind of file that tables are written to.")]
ReplaceOutliers = Annotated[
    bool, Option("--replace-outliers", help="Also replace the outliers in the completed table.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder that fit wrote.")]
New = Annotated[
    Path | None,
    Option("--new", metavar="FILE", help="Serve the new rows or users in this file, without refitting."),
]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="Save the run here as it goes; the same command resumes it.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Work on a GPU through PyTorch: cuda or cuda:N (extra gpu).")
]
Reader = partial[Any]
"""`steadyrank.files.read` with the user's options filled in."""


def check_device(device: str | None, on_cluster: bool) -> None:
    """Refuse a device that cannot be used, before the file is read."""
    from steadyrank.backends.torch import chosen_device

    if device is not None and on_cluster:
        raise InputError("--device works in one process, without --scheduler or --workers")
    chosen_device(device, None)


def with_reader(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how to read a file; its first argument receives the `Reader`."""
    _, *own = signature(command).parameters.values()
    shared = signature(_reader).parameters

    def run(**arguments: Any) -> None:
        command(_reader(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
    run.__doc__, run.__signature__ = command.__doc__, Signature(parameters)  # type: ignore[attr-defined]
    return run


def _reader(
    long: Long = False,
    wide: Wide = False,
    missing: Missing = None,
    nondetect: Nondetect = None,
    transpose: Transpose = False,
    label: Label = None,
    column: Column = None,
    part: Part = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    lines: Lines = None,
) -> Reader:
    from steadyrank.files import read

    if long and wide:
        raise InputError("give --long or --wide, not both")
    return partial(
        read,
        long=long if long or wide else None,
        missing=missing,
        nondetect=nondetect,
        transpose=transpose,
        labels=label,
        columns=column,
        part=part,
        header=header,
        decimal=decimal,
        encoding=encoding,
        lines=lines,
    )
