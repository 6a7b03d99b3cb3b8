"""The report's tables: the worst cells, rows and columns, as text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.model.fraud import own_audit
from steadyrank.model.model import Model
from steadyrank.plot import excerpts
from steadyrank.plot.excerpts import names
from steadyrank.tables.labels import Labels

LINES = 15
_LABEL_COLUMNS = 4
_EVERY_COLUMN = 30
_NAMED = 4  # of a group


class Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool = False


def worst_cells(model: Model) -> list[Column]:
    places, rows, cols, expected, scores = (part[:LINES] for part in model.review().flagged)
    return [
        *_row_labels(model, rows),
        Column(_heading(model, 1), names(model.table.cols, cols)),
        _numbers("value", model.table.values.flat[places], ".6g"),
        _numbers("expected", model.scale.restored(expected, cols), ".6g", digits=4),
        _numbers("score", np.abs(scores), ",.6g", digits=3),
    ]


def worst_rows(model: Model, found: dict[str, NDArray]) -> list[Column]:
    rows = excerpts.highest(found["score"], LINES)
    columns = [*_row_labels(model, rows), *_figures(rows, model.row_counts, _outliers(model, 0), found)]
    if model.kind == "table":
        columns.append(Column("flagged", ["yes" * flag for flag in model.row_flags()[rows].tolist()]))
    return columns


def worst_columns(model: Model) -> list[Column]:
    """Every column of a narrow table."""
    found = excerpts.distances(model.column_scores(parts=True))
    ranked = np.where(model.known_cols, found["score"], -np.inf)
    cols = excerpts.highest(ranked, _EVERY_COLUMN if model.shape[1] <= _EVERY_COLUMN else LINES)
    cols = cols[model.known_cols[cols]]
    labels = Column(_heading(model, 1), names(model.table.cols, cols))
    return [labels, *_figures(cols, excerpts.col_counts(model), _outliers(model, 1), found)]


def groups(model: Model) -> list[Column] | None:
    if (audit := own_audit(model)) is None:
        return None
    found, table = audit.groups()[:LINES], model.table

    def some(labels: Labels, positions: NDArray) -> str:
        return ", ".join(names(labels, positions[:_NAMED])) + ", ..." * (len(positions) > _NAMED)

    return [
        Column(_heading(model, 0), [some(table.rows, group.rows) for group in found]),
        _numbers("size", np.array([len(group.rows) for group in found]), ","),
        Column(f"pushed {_heading(model, 1)}", [some(table.cols, group.cols) for group in found]),
        _numbers("score", np.array([group.score for group in found]), ",.1f"),
    ]


def _outliers(model: Model, axis: int) -> NDArray | None:
    if model.kind == "choices":
        return None
    flagged = model.review().flagged
    return np.bincount((flagged.rows, flagged.cols)[axis], minlength=model.shape[axis])


def _figures(
    lines: NDArray, counts: NDArray, outliers: NDArray | None, found: dict[str, NDArray]
) -> list[Column]:
    return [
        _numbers("observed", counts[lines], ","),
        *([] if outliers is None else [_numbers("outliers", outliers[lines], ",")]),
        *(_numbers(name.replace("_", " "), found[name][lines], ",.1f") for name in reversed(found)),
    ]


def _row_labels(model: Model, rows: NDArray) -> list[Column]:
    """A row's own label, and the first few of a wide frame's dates, ids and text."""
    layout, labels = model.table.layout, model.table.rows
    columns = [Column(_heading(model, 0), names(labels, rows))]
    for name in [] if layout.long else list(layout.left_out)[:_LABEL_COLUMNS]:
        series = excerpts.label_column(model, name, "labels")[rows]
        if names(Labels.of(series.to_native()), np.arange(len(rows))) == columns[0].cells:
            columns[0] = columns[0]._replace(heading=str(name))
        else:
            cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
            columns.append(Column(str(name), ["" if gap else str(cell) for cell, gap in cells]))
    return columns


def _heading(model: Model, axis: int) -> str:
    long = model.table.layout.long
    return str(long[axis]) if long else ("row", "column")[axis]


def _numbers(heading: str, values: NDArray, style: str, digits: int | None = None) -> Column:
    numbers = values.tolist() if digits is None else [float(f"{value:.{digits}g}") for value in values]
    return Column(heading, [format(number, style) for number in numbers], numeric=True)
