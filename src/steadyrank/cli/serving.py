"""What predict and recommend share: a saved model, ids from files, and a table as the result."""

import io
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steadyrank.cli.fit import MODEL_FILE
from steadyrank.cli.options import Reader
from steadyrank.cli.output import show
from steadyrank.core.errors import DataWarning, InputError
from steadyrank.core.observations import Observations
from steadyrank.files import Source, write_table
from steadyrank.files.writers import write_csv
from steadyrank.model.loading import load
from steadyrank.model.model import Model
from steadyrank.tables import Labels


def model_path(given: Path) -> Path:
    return given / MODEL_FILE if given.is_dir() else given


def open_model(path: Path, new: Path | None, read: Reader) -> Model:
    """The saved model, or that of the rows in `new`, which has the form of the fitted data."""
    model = load(path)
    return model if new is None else folded_in(model, read_for(model, new, read))


def read_for(model: Model, path: Path, read: Reader) -> Source:
    """A file is read as the fitted data was: long if that was, with its names and its codes for gaps."""
    table = model.table
    fitted_long = table.layout.long if model.row_facts else isinstance(table.matrix, Observations)
    long = bool(fitted_long) or read.keywords["long"]
    wide = [*table.cols.values[~table.indicators].tolist(), *(each.name for each in table.layout.categories)]
    names = [str(name) for name in (table.layout.long or [] if long else wide)]
    if not long and names == [str(place) for place in table.layout.positions or range(len(names))]:
        names = []  # they were made up, for a file without a header
    missing = [*model.missing, *(read.keywords["missing"] or [])]
    nondetect = [*model.nondetect, *(read.keywords["nondetect"] or [])]
    return read(path, long=long, missing=missing, nondetect=nondetect, expected=names)


def with_codes_of(model: Model, source: Source) -> Model:
    """The model, set to read the file's codes for gaps and for values under a limit."""
    model = replace(model, missing=source.arguments["missing"])
    if codes := source.arguments.get("nondetect"):
        return replace(model, detection=replace(model.detection_rule(), codes=codes))
    return model


def folded_in(model: Model, source: Source) -> Model:
    model = with_codes_of(model, source)
    if not source.long:
        return model.fold_in(source.data, long=False)
    model, lines, names = matched_lines(model, source)
    return model.fold_in(lines, long=names)


def full_lines(model: Model, source: Source) -> pl.DataFrame:
    """Row, column and value; or the first two, if the model's log has no values."""
    lines, needed = source.frame(), len(model.table.layout.long or range(3))
    if lines.width < needed:
        roles = "two columns: row and column" if needed == 2 else "three columns: row, column and value"
        raise InputError(f"new rows need {roles}")
    return lines[:, :needed]


def matched_lines(model: Model, source: Source) -> tuple[Model, pl.DataFrame, list[str]]:
    """`matched` for both ids of a long file, with its other columns, and the names for `long`."""
    lines = full_lines(model, source)
    names, ids = lines.columns, []
    for axis, given in zip(("rows", "cols"), lines, strict=False):
        model, given = matched(model, axis, given)
        ids.append(given)
    return model, (source.data if isinstance(source.data, pl.DataFrame) else lines).with_columns(ids), names


def matched(model: Model, axis: str, ids: pl.Series) -> tuple[Model, pl.Series]:
    """The model and `ids`, with the same type of label for `axis`: in a file, 7 and "7" are one id."""
    table = replace(model.table, layout=replace(model.table.layout, backend="polars"))
    known = getattr(table, axis).values
    if known.dtype.kind in "iu" and ids.dtype == pl.String:
        numbers = ids.cast(pl.Int64, strict=False)
        ids = numbers if numbers.cast(pl.String).equals(ids) else ids
    if known.dtype.kind != "M" and not (known.dtype.kind in "iu" and ids.dtype.is_integer()):
        text: dict[str, Any] = {axis: Labels.of(np.array([str(label) for label in known.tolist()], object))}
        table, ids = replace(table, **text), ids.cast(pl.String)
    return replace(model, table=table), ids


def listed_ids(path: Path) -> pl.Series:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path.name} must be UTF-8 text, with one id a line") from None
    return pl.Series([line.strip() for line in lines if line.strip()], dtype=pl.String)


def warn_of_unknown(result: pl.DataFrame, axis: str, instead: str = "the offsets alone") -> int:
    """Say how many of the ids in the column `axis` the model has not seen."""
    unknown = result[axis].filter(~result[f"known_{axis}"]).unique(maintain_order=True)
    if len(unknown):
        message = f"{len(unknown):,} {axis} id(s) are not in the model, such as {unknown[0]!r}"
        warnings.warn(f"{message}; they get {instead}, marked by known_{axis}", DataWarning, stacklevel=2)
    return len(unknown)


def deliver(
    name: str, table: pl.DataFrame, summary: dict[str, Any], path: Path | None, as_json: bool
) -> None:
    """Write `table` and print the summary. With no path, print the table: as CSV, or inside the JSON."""
    if path is not None:
        write_table(table, path)
        show(summary | {"files": [path]}, as_json)
    elif as_json:
        show(summary | {name: table.to_dicts()}, as_json)
    else:
        # Python knows a closed pipe from an error, and Polars does not.
        write_csv(table, text := io.BytesIO())
        sys.stdout.buffer.write(text.getbuffer())
