"""steadyrank reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Option

from steadyrank.cli.options import Json
from steadyrank.cli.output import output_paths, progress_bar, show

Folder = Annotated[
    Path, Option("--out", metavar="DIR", help="Write the pictures and numbers into this folder.")
]
MovieLens = Annotated[
    list[str] | None,
    Option(
        "--movielens",
        metavar="FILE",
        help="Also make Table 1 or 2, from u.data or ratings.dat; 100k or 1m downloads it. May be repeated.",
    ),
]
Quick = Annotated[
    bool, Option("--quick", help="2 runs at 3 sample sizes, not 25 at 10; a table's first line.")
]
Seed = Annotated[int, Option("--seed", min=0, help="The same seed gives the same data.")]


def reproduce(
    out: Folder, movielens: MovieLens = None, quick: Quick = False, seed: Seed = 0, as_json: Json = False
) -> None:
    """Redraw the figures and tables of Elsener and van de Geer's paper.

    Adds the absolute loss, weak sparsity, the automatic fit and PCP's phase transition. Every number is
    also written as CSV.

    \b
    Examples:
      steadyrank reproduce --out paper --quick
      steadyrank reproduce --out paper --movielens ml-100k/u.data --movielens ml-1m/ratings.dat
    """
    from steadyrank.reproduce import run

    sources = movielens or []
    output_paths(out, run.FILES, *map(Path, sources))
    with progress_bar() as progress:
        written = run.reproduce(out, sources, quick, seed, progress)
    show({"files": written}, as_json, "\n".join(map(str, written)))
