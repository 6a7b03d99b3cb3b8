"""steadyrank fit"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from steadyrank.cli.by_column import bounds_of, by_column
from steadyrank.cli.cluster import Scheduler, Workers, is_large_log, opened
from steadyrank.cli.options import (
    Checkpoint,
    Device,
    File,
    Format,
    Json,
    Out,
    Reader,
    ReplaceOutliers,
    TableFormat,
    check_device,
    with_reader,
)
from steadyrank.cli.output import output_paths, point_out_leftovers, progress_bar, show
from steadyrank.core.arguments import require_chance
from steadyrank.core.errors import InputError
from steadyrank.core.garbage import collection_paused
from steadyrank.core.progress import Step

if TYPE_CHECKING:
    from steadyrank import Model
    from steadyrank.tables import Table

MODEL_FILE, REPORT_FILE = "model.steadyrank", "report.html"


@with_reader
def fit(
    read: Reader,
    file: File,
    out: Out = None,
    as_json: Json = False,
    table_format: TableFormat = Format.CSV,
    replace_outliers: ReplaceOutliers = False,
    draws: Annotated[
        int,
        Option(metavar="N", min=0, help="For multiple imputation, also write N randomly completed tables."),
    ] = 0,
    row_alarm: Annotated[
        float, Option(metavar="RATE", help="The chance that an ordinary row of a table is flagged.")
    ] = 1e-3,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
    lists: Annotated[
        bool, Option("--lists", help="For ratings, fit the model of choices now, not in each recommend.")
    ] = False,
    method: Annotated[
        Literal["auto", "convex"], Option(help="auto predicts best; convex certifies its optimum.")
    ] = "auto",
    kind: Annotated[
        Literal["table", "ratings", "choices"] | None,
        Option(help="A unit for each column, one scale for all, or clicks and counts."),
    ] = None,
    rank: Annotated[
        int | None, Option(metavar="N", help="The number of factors, instead of learning it.")
    ] = None,
    log: Annotated[bool, Option("--log", help="Model logarithms; results keep the data's units.")] = False,
    linear: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Keep this column off the log scale. May be repeated."),
    ] = None,
    low: Annotated[
        list[str] | None, Option(metavar="[COLUMN=]X", help="No estimate goes below this.")
    ] = None,
    high: Annotated[
        list[str] | None, Option(metavar="[COLUMN=]X", help="No estimate goes above this.")
    ] = None,
    categories: Annotated[
        bool, Option("--categories", help="Also model and fill the text columns; whole numbers stay whole.")
    ] = False,
    category: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="This column holds classes. May be repeated.")
    ] = None,
    detection_limit: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]X", help="The limit of the non-detects, instead of learning it."),
    ] = None,
    index: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the rows.")] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The rows' times, if they are not the first dates.")
    ] = None,
    in_order: Annotated[bool, Option("--in-order", help="The rows are equal steps in time.")] = False,
    no_time: Annotated[bool, Option("--no-time", help="Fill each row by itself, whatever its date.")] = False,
    period: Annotated[
        list[str] | None, Option(metavar="SPAN", help="A cycle, such as 24 or 1d. May be repeated.")
    ] = None,
    max_gap: Annotated[
        str | None, Option(metavar="SPAN", help="Leave gaps longer than this empty, such as 6 or 3h.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0,
    checkpoint: Checkpoint = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Fill the gaps of a table or model a rating log, and list the outliers.

    Prints a summary. With --out it also writes completed.csv (the table, filled), outliers.csv,
    row_scores.csv, column_scores.csv, components.csv, coordinates.csv, model.steadyrank and report.html.
    For a log, groups.csv lists the accounts that act in lockstep. For a series, fills.csv lists what was
    filled and episodes.csv the runs of faulty readings.

    \b
    Examples:
      steadyrank fit sensors.csv --missing -200 --out result
      steadyrank fit ratings.csv --long --lists --out result
      steadyrank fit clicks.csv --long --kind choices --out result
      steadyrank fit proteins.xlsx --log --nondetect 0 --transpose --format xlsx --out result
    """
    import steadyrank as sr
    from steadyrank.cli import results

    on_cluster = bool(scheduler or workers)
    check_device(device, on_cluster)
    require_chance(row_alarm, "--row-alarm")
    if kind == "choices" and replace_outliers:
        raise InputError("--replace-outliers does not go with --kind choices, which has no outlying cells")
    if on_cluster and replace_outliers:
        raise InputError(
            "--replace-outliers does not work on a cluster; the table of outliers has their estimates"
        )
    if (time is not None) + in_order + no_time > 1:
        raise InputError("give only one of --time, --in-order and --no-time")
    if draws and (out is None or on_cluster or method == "convex" or kind == "choices"):
        raise InputError("--draws needs --out, and does not go with a cluster, --method convex or choices")
    with progress_bar() as progress, ExitStack() as stack:
        progress(Step(f"reading {file.name}", 0))
        if on_cluster or (file.is_dir() and read.keywords["long"]) or is_large_log(read, file):
            source, labelled = stack.enter_context(opened(read, file, scheduler, workers))
            labelled = replace(labelled, layout=replace(labelled.layout, backend="polars"))
            if index is not None:
                raise InputError("--index applies to wide tables")
        else:
            source, labelled = read(file), None
        if categories or category:
            source.arguments["categories"] = [True] * categories + (category or [])
        tables = results.names(results.ROW_TABLES + results.COLUMN_TABLES, table_format)
        if out is not None:
            results.require_room(source, table_format)
            model_path, report_path, *_ = output_paths(out, [MODEL_FILE, REPORT_FILE, *tables.values()], file)
            draw_paths = output_paths(out, results.draw_names(draws, table_format), file)
        data, arguments = labelled or source.data, source.arguments
        if isinstance(data, sr.Observations):  # so that ids come back as the file counts them
            data, arguments = source.frame(), arguments | {"long": True}
        bounds = bounds_of(low or [], high or [], lambda: labelled or source.table())
        choices: dict[str, Any] = {
            "method": method,
            "kind": kind,
            "rank": rank,
            "seed": seed,
            "device": device,
            "time": False if no_time else in_order or time,
            "period": period or None,
        }
        choices["log"] = _logged_columns(labelled or source.table(), linear) if log and linear else log
        if detection_limit:
            choices["detection_limit"] = by_column(
                detection_limit, "--detection-limit", labelled or source.table()
            )
        model = sr.fit(
            data, **arguments, **choices, bounds=bounds, index=index, checkpoint=checkpoint, progress=progress
        )
        files = []
        if lists:
            model.choices.get()
        if out is not None:
            progress(Step("writing", 0))
            model.save(model_path)
            paths = {table: out / name for table, name in tables.items()}
            files = [
                *results.write(model, paths, source.has_header, replace_outliers, row_alarm, max_gap),
                model_path,
            ]
            files += results.write_draws(model, draw_paths, source.has_header, seed)
            if report and not on_cluster:
                progress(Step("drawing the report", 0.5))
                _write_report(model, report_path)
                files.append(report_path)
        summary = model.summary(lists=False)
    if out is not None:
        point_out_leftovers(out, files, file)
    row_facts, row_line = results.outlying_rows(model, row_alarm)
    text = [str(summary), row_line, results.how_read(source), results.written(files)]
    show(
        summary.to_dict() | row_facts | {"file_notes": source.notes, "files": files},
        as_json,
        "\n".join(filter(None, text)),
    )


@collection_paused()
def _write_report(model: "Model", path: Path) -> None:
    from steadyrank.report import write_report

    write_report(model, path)


def _logged_columns(table: "Table", linear: list[str]) -> list[Any]:
    modelled = {str(name): name for name in table.cols.values.tolist()}
    if unknown := set(linear) - modelled.keys():
        raise InputError(f"--linear names {unknown.pop()!r}, which is not a modelled column")
    return [
        name
        for (text, name), skip in zip(modelled.items(), table.indicators, strict=True)
        if not (skip or text in linear)
    ]
