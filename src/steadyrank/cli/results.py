"""A model's tables, written to files."""

import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steadyrank.cli.options import Format
from steadyrank.core.observations import Observations
from steadyrank.files import Source, write_array, write_table
from steadyrank.files.writers import require_writable
from steadyrank.model.drawing import completed_tables
from steadyrank.model.fraud import own_audit
from steadyrank.model.model import Model
from steadyrank.model.scores import ROW_FALSE_ALARM
from steadyrank.tables import Labels

ROW_TABLES = ("completed", "outliers", "contradictions", "probabilities", "row_scores", "coordinates")
COLUMN_TABLES = ("column_scores", "components", "groups", "fills", "episodes")
_NAMED_ROWS = 8


def names(tables: Iterable[str], table_format: Format, prefix: str = "") -> dict[str, str]:
    return {table: f"{prefix}{table}.{table_format}" for table in tables}


def require_room(source: Source, table_format: Format) -> None:
    """Refuse a format that cannot hold the completed table, before the work is done."""
    if not (source.long or isinstance(source.data, Observations)):
        require_writable(source.data, f".{table_format}")


def write(
    model: Model,
    paths: Mapping[str, Path],
    header: bool,
    replace_outliers: bool,
    row_alarm: float = ROW_FALSE_ALARM,
    max_gap: str | None = None,
) -> list[Path]:
    """Write the tables named in `paths`, and return the paths of those that had something to say."""
    cols, paths = model.table.cols, dict(paths)
    completed = paths.pop("completed", None)
    makers = {
        "outliers": lambda: pl.DataFrame(model.outliers(with_labels=True)),
        "contradictions": lambda: pl.DataFrame(model.contradictions()),
        "probabilities": lambda: _probabilities(model),
        "row_scores": lambda: _row_scores(model, row_alarm),
        "coordinates": lambda: _with_row_labels(model, model.transform()),
        "column_scores": lambda: _worst_first(_frame(model, model.column_scores(parts=True), "col", cols)),
        "components": lambda: _frame(model, model.components(), "col", cols),
        "groups": lambda: _groups(model),
        "fills": lambda: pl.DataFrame(model.fills(max_gap=max_gap)),
        "episodes": lambda: pl.DataFrame(model.episodes()),
    }
    if model.clock is None or model.kind != "table":
        paths = {table: path for table, path in paths.items() if table not in ("fills", "episodes")}
    if model.kind == "choices":
        completed, _ = None, paths.pop("outliers", None)
    if not model.classifiers:
        paths = {
            table: path for table, path in paths.items() if table not in ("contradictions", "probabilities")
        }
    if "groups" in paths and own_audit(model) is None:
        del paths["groups"]
    # A long table keeps its lines, so without gaps it would only be copied.
    completes = not model.table.layout.long or replace_outliers or np.isnan(model.table.values).any()
    completed = completed if completes and not model.row_facts else None
    if completed:
        _write_filled((model.clean if replace_outliers else model.impute)(max_gap=max_gap), completed, header)
    for table, path in paths.items():
        write_table(makers[table](), path)
    return [completed, *paths.values()] if completed else list(paths.values())


def draw_names(count: int, table_format: Format) -> list[str]:
    return [f"draw_{number:0{len(str(count))}}.{table_format}" for number in range(1, count + 1)]


def write_draws(model: Model, paths: list[Path], header: bool, seed: int) -> list[Path]:
    for path, drawn in zip(paths, completed_tables(model, len(paths), seed) if paths else (), strict=True):
        _write_filled(drawn, path, header)
    return paths


def _write_filled(filled: Any, path: Path, header: bool) -> None:
    if isinstance(filled, np.ndarray):
        write_array(filled, path)
    else:
        write_table(filled, path, header=header)


def how_read(source: Source) -> str:
    """A line for a model's summary on the choices that reading made, if any."""
    long = source.arguments.get("long")
    roles = ["rows from {}, columns from {}, values from {}".format(*long)] if long else []
    return _line("File", "; ".join(roles + source.notes))


def outlying_rows(model: Model, false_alarm: float) -> tuple[dict[str, Any], str]:
    """For a table: the facts, and a line for its summary."""
    if model.kind != "table":
        return {}, ""
    rows = np.asarray(model.outlying_rows(false_alarm)["row"]).tolist()
    named = ", ".join(map(str, rows[:_NAMED_ROWS])) + ", ..." * (len(rows) > _NAMED_ROWS)
    text = f"{len(rows):,} at a false-alarm rate of {false_alarm:g}" + f": {named}" * bool(rows)
    return {"outlying_rows": len(rows), "row_false_alarm": false_alarm}, _line("Outlying rows", text)


def written(files: list[Path]) -> str:
    """A last line for a model's summary."""
    if not files:
        return _line("Written", "nothing; add --out DIR for the completed table, the outliers and more")
    return _line("Written", f"{', '.join(path.name for path in files)} in {files[0].parent}")


def _line(title: str, text: str) -> str:
    """In the layout of a model's summary; empty without a text."""
    return textwrap.fill(text, 100, initial_indent=f"{title:<16}", subsequent_indent=" " * 16)


def _row_scores(model: Model, false_alarm: float) -> pl.DataFrame:
    scores = _with_row_labels(model, model.row_scores(parts=True))
    if model.kind == "table":
        name = "flagged" if "flagged" not in scores.columns else "row_flagged"
        scores = scores.with_columns(pl.Series(name, model.row_flags(false_alarm)))
    return _worst_first(scores)


def _probabilities(model: Model) -> pl.DataFrame:
    """A line for each level of each gap in a category."""
    parts = []
    for category in model.table.layout.categories:
        gaps = category.decoded(model.table.values) < 0
        chances = model.probabilities(category.name).filter(gaps)
        lines = chances.unpivot(index="row", variable_name="level", value_name="probability")
        parts.append(lines.insert_column(1, pl.lit(str(category.name)).alias("col")))
    return pl.concat(parts).sort("row", maintain_order=True)


def _groups(model: Model) -> pl.DataFrame:
    """A line for each account of a group, and for each item that it pushes. Ids of both kinds are text."""
    lines = [
        (number, group.score, role, str(label))
        for number, group in enumerate(model.groups(), 1)
        for role, labels in (("pushed", group.cols), ("account", group.rows))
        for label in labels.tolist()
    ]
    return pl.DataFrame(
        lines, {"group": pl.Int64, "score": pl.Float64, "role": pl.String, "id": pl.String}, orient="row"
    )


def _frame(model: Model, result: Any, axis: str, labels: Labels) -> pl.DataFrame:
    """Results for an array come without their positions."""
    if isinstance(result, pl.DataFrame):
        return result
    columns = result.dtype.names or model.subspace.names
    values = [result[name] for name in columns] if result.dtype.names else result.T
    return pl.DataFrame({axis: labels.values} | dict(zip(columns, values, strict=True)))


def _with_row_labels(model: Model, result: Any) -> pl.DataFrame:
    """Put a wide table's text, dates and ids beside each row's figures."""
    frame, table = _frame(model, result, "row", model.table.rows), model.table
    if table.layout.long or not table.layout.left_out:
        return frame
    beside = table.records({name: np.zeros(frame.height) for name in frame.columns}, np.arange(frame.height))
    return frame.hstack([column for column in beside[:, frame.width :] if not column.equals(frame["row"])])


def _worst_first(scores: pl.DataFrame) -> pl.DataFrame:
    return scores.fill_nan(None).sort("score", descending=True, nulls_last=True, maintain_order=True)
