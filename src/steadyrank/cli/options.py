"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
Part = Annotated[
    str | None,
    Option("--part", metavar="NAME", help="The sheet or variable to read, if the file holds several."),
]
