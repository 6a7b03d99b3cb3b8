"""steadyrank predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from steadyrank.cli.options import (
    File,
    Format,
    Json,
    ModelFile,
    New,
    Out,
    Reader,
    ReplaceOutliers,
    TableFormat,
    with_reader,
)
from steadyrank.cli.output import output_paths, show
from steadyrank.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from steadyrank import Model
    from steadyrank.files import Source


@with_reader
def predict(
    read: Reader,
    model_file: ModelFile,
    file: File,
    out: Out = None,
    as_json: Json = False,
    table_format: TableFormat = Format.CSV,
    level: Annotated[float, Option(metavar="P", help="How often the interval holds a new value.")] = 0.9,
    new: New = None,
    replace_outliers: ReplaceOutliers = False,
) -> None:
    """Predict pairs, or fill new rows of a table, from a saved model.

    For a model of a rating log, or with --long, FILE holds pairs of row and column. The result is
    predictions.csv, or standard output without --out. True values in a third column give the error.

    For a model of a table, FILE holds new rows with the same columns. The results are new_completed.csv,
    new_outliers.csv, new_row_scores.csv and new_coordinates.csv.

    \b
    Examples:
      steadyrank predict result pairs.csv > predictions.csv
      steadyrank predict result held-out.csv --out result --json
      steadyrank predict result next-week.csv --out result
    """
    from steadyrank.cli import serving

    inputs = [serving.model_path(model_file), file, *([new] if new else [])]
    model = serving.open_model(inputs[0], new, read)
    source = serving.read_for(model, file, read)
    if source.long:
        path = output_paths(out, [f"predictions.{table_format}"], *inputs)[0] if out else None
        serving.deliver("predictions", *_predictions(model, source, level), path, as_json)
    elif out is None:
        raise InputError("new rows give several tables, so add --out DIR; for pairs, add --long")
    else:
        show(_fill_rows(model, source, out, inputs, table_format, replace_outliers), as_json)


def _predictions(model: "Model", source: "Source", level: float) -> tuple["pl.DataFrame", dict[str, Any]]:
    import polars as pl

    from steadyrank.cli import serving

    pairs = source.frame()
    if pairs.width < 2:
        raise InputError("pairs need two columns, row and column; this file has one")
    model, rows = serving.matched(model, "rows", pairs[:, 0])
    model, cols = serving.matched(model, "cols", pairs[:, 1])
    table = model.predictions(rows, cols, level)
    summary: dict[str, Any] = {"pairs": table.height, "level": level}
    instead = "a score of 0" if model.kind == "choices" else "the offsets alone"
    summary |= {f"unknown_{axis}s": serving.warn_of_unknown(table, axis, instead) for axis in ("row", "col")}
    if pairs.width > 2 and model.kind != "choices":
        codes = [*source.arguments["missing"], *source.nondetect_numbers]  # censored values test nothing
        truth = (
            pairs[:, 2]
            .cast(pl.Float64, strict=False)
            .fill_nan(None)
            .replace(dict.fromkeys(codes))
            .alias("value")
        )
        table = table.with_columns(truth)
        summary |= table.select(
            rmse=(pl.col("value") - pl.col("prediction")).pow(2).mean().sqrt(),
            coverage=pl.col("value").is_between("low", "high").mean(),
        ).row(0, named=True)
    return table, summary


def _fill_rows(
    model: "Model",
    source: "Source",
    out: Path,
    inputs: list[Path],
    table_format: Format,
    replace_outliers: bool,
) -> dict[str, Any]:
    from steadyrank.cli import results, serving

    results.require_room(source, table_format)
    names = results.names(results.ROW_TABLES, table_format, "new_")
    paths = dict(zip(names, output_paths(out, names.values(), *inputs), strict=True))
    model = serving.folded_in(model, source)
    files = results.write(model, paths, source.has_header, replace_outliers)
    return {"rows": model.shape[0], "outliers": model.summary().outliers, "files": files}
