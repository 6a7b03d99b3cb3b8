"""steadyrank recommend"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from steadyrank.cli.options import Format, Json, ModelFile, New, Out, Reader, TableFormat, with_reader
from steadyrank.cli.output import output_paths, progress_bar
from steadyrank.core.progress import Step


@with_reader
def recommend(
    read: Reader,
    model_file: ModelFile,
    users: Annotated[list[str] | None, Argument(metavar="[USER]...", help="Row ids; all if none.")] = None,
    n: Annotated[int, Option("-n", "--top", metavar="N", min=1, help="The length of each list.")] = 10,
    by: Annotated[
        Literal["choice", "rating"],
        Option(help="What a user would choose and like, or the predicted rating alone."),
    ] = "choice",
    among: Annotated[
        Path | None, Option(metavar="FILE", help="Offer only these items: a text file with one id a line.")
    ] = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="Never offer the items in this file.")
    ] = None,
    new: New = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Also list items already rated.")] = False,
    out: Out = None,
    as_json: Json = False,
    table_format: TableFormat = Format.CSV,
) -> None:
    """List the best items for each user, from a saved model.

    The result is recommendations.csv, or standard output without --out. The options for reading a file
    apply to --new, whose lines are user, item, rating. A known user keeps their earlier lines.

    \b
    Examples:
      steadyrank recommend result alice bob -n 5
      steadyrank recommend result --among in-stock.txt --out result
      steadyrank recommend result --new signups.csv --json
    """
    import polars as pl

    from steadyrank.cli import serving

    inputs = [serving.model_path(model_file), *filter(None, (new, among, exclude))]
    with progress_bar() as progress:
        progress(Step("ranking", 0))
        model = serving.open_model(inputs[0], new, read)
        path = output_paths(out, [f"recommendations.{table_format}"], *inputs)[0] if out else None
        model, rows = serving.matched(model, "rows", pl.Series(users or [], dtype=pl.String))
        listed = {
            name: serving.listed_ids(file)
            for name, file in {"among": among, "exclude": exclude}.items()
            if file
        }
        if listed:  # together, so that all take one type
            model, cols = serving.matched(model, "cols", pl.concat(listed.values()))
            listed = {
                name: (cols.head if name == "among" else cols.tail)(len(ids)) for name, ids in listed.items()
            }
        table = model.recommend(rows if users else None, n, by=by, include_seen=include_seen, **listed)
    summary = {
        "rows": table["row"].n_unique(),
        "unknown_rows": serving.warn_of_unknown(table, "row", "what suits most users"),
    }
    serving.deliver("recommendations", table, summary, path, as_json)
