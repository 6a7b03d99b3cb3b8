"""steadyrank update"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadyrank.cli.fit import MODEL_FILE
from steadyrank.cli.options import File, Format, Json, ModelFile, Reader, TableFormat, with_reader
from steadyrank.cli.output import output_paths, point_out_leftovers, progress_bar, show
from steadyrank.core.progress import Step

if TYPE_CHECKING:
    from steadyrank import Model
    from steadyrank.files import Source


@with_reader
def update(
    read: Reader,
    model_file: ModelFile,
    file: File,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Write the updated model into this folder.")],
    as_json: Json = False,
    table_format: TableFormat = Format.CSV,
) -> None:
    """Add new lines of a log, or new rows of a table, to a saved model, without a refit.

    Writes model.steadyrank and leaves the old model as it is. For a log, groups.csv lists the accounts that
    act in lockstep.

    \b
    Examples:
      steadyrank update result today.csv --out result-today
    """
    from steadyrank.cli import results, serving
    from steadyrank.model import fraud

    inputs = serving.model_path(model_file), file
    model_path, groups_path = output_paths(out, [MODEL_FILE, f"groups.{table_format}"], *inputs)
    with progress_bar() as progress:
        progress(Step("updating", 0))
        old = serving.open_model(inputs[0], None, read)
        model, files = _updated(old, serving.read_for(old, file, read)), [model_path]
        facts = {
            "shape": model.shape,
            "new_observations": int(model.row_counts.sum() - old.row_counts.sum()),
            "new_rows": model.shape[0] - old.shape[0],
            "new_columns": model.shape[1] - old.shape[1],
        }
        if old.choices.fitted or old.choices.earlier:
            model.choices.get()
        files += results.write(model, {"groups": groups_path}, header=True, replace_outliers=False)
        facts["pushed"] = [str(label) for label in fraud.pushed_labels(model)]
        model.save(model_path)
    point_out_leftovers(out, files, file)
    show(facts | {"files": files}, as_json)


def _updated(old: "Model", source: "Source") -> "Model":
    """The result keeps the old model's kind of frame and its codes for gaps."""
    from steadyrank.cli import serving
    from steadyrank.core.observations import Observations

    model = serving.with_codes_of(old, source)
    if not source.long:
        model = model.update(source.data)
    elif old.table.layout.long:
        model, lines, names = serving.matched_lines(model, source)
        model = model.update(lines, long=names)
    else:
        model = model.update(Observations(*serving.full_lines(model, source)))
    return replace(model, table=replace(model.table, layout=old.table.layout), missing=old.missing)
