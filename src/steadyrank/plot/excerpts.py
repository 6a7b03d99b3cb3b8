"""Small parts of a model's data, taken without making the rest dense."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.model.blocks import observed_counts
from steadyrank.model.model import Model
from steadyrank.tables.labels import UNSEEN, Labels


def positions(labels: Labels, asked: Any, what: str) -> NDArray:
    """The positions of some labels, or of a slice of positions."""
    if isinstance(asked, slice):
        found: NDArray = np.arange(*asked.indices(len(labels)))
    else:
        found = labels.find(asked, what).ravel()
    if (found == UNSEEN).any():
        label = labels.asked(asked).ravel()[found == UNSEEN].tolist()[0]
        raise InputError(f"{what} holds {label!r}, which the model does not have")
    if not len(found):
        raise InputError(f"{what} selects nothing")
    return found


def places(size: int, chosen: NDArray, values: NDArray | None = None) -> NDArray:
    """For each of `size` positions, its place among `chosen` or its entry of `values`; else -1."""
    lookup = np.full(size, -1, np.int32)
    lookup[chosen] = np.arange(len(chosen)) if values is None else values
    return lookup


def observed(model: Model, rows: NDArray, cols: NDArray) -> Observations:
    """The observations where `rows` cross `cols`, in the data's units and at their own positions."""
    model.require_data("this plot")
    matrix = model.table.matrix
    if isinstance(matrix, Observations):
        inside = np.flatnonzero((places(model.shape[1], cols) >= 0)[matrix.cols])
        inside = inside[(places(model.shape[0], rows) >= 0)[matrix.rows[inside]]]
        return matrix.take(inside[~np.isnan(matrix.values[inside])])
    block = matrix[np.ix_(rows, cols)]
    i, j = np.nonzero(~np.isnan(block))
    return Observations(rows[i], cols[j], block[i, j], model.shape)


def col_counts(model: Model) -> NDArray:
    """The number of observations in each column; for a model of new rows, among those rows."""
    return model.col_counts if model.fitted_rows is None else observed_counts(model.table.matrix)[1]


def distances(scored: Any) -> dict[str, NDArray]:
    """The columns of `row_scores(parts=True)` or `column_scores(parts=True)`, from any kind of table."""
    names = getattr(scored, "column_names", None) or getattr(scored, "columns", None)
    names = scored.dtype.names if names is None else names
    return {name: np.asarray(scored[name]) for name in names if name not in ("row", "col")}


def highest(values: NDArray, count: int) -> NDArray:
    """The positions of the `count` highest values, highest first."""
    top = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return top[np.lexsort((top, -values[top]))]


def label_column(model: Model, name: Any, what: str) -> Any:
    """A column of a wide frame that was left out of the model, as a Narwhals series."""
    table = model.table
    if table.layout.long or name not in table.layout.left_out:
        known = ", ".join(map(repr, [] if table.layout.long else table.layout.left_out)) or "none"
        raise InputError(f"{what} names {name!r}, which is not a label column; the label columns are {known}")
    return table.frame.column(table.frame.position(name, what))


def names(labels: Labels, positions: NDArray) -> list[str]:
    """The labels as text; times are cut to the finest unit in use."""
    chosen = labels.take(np.asarray(positions, np.int64))
    if chosen.dtype.kind == "M":
        exact = (unit for unit in ("D", "m", "s", "ms") if (chosen == chosen.astype(f"M8[{unit}]")).all())
        return [time.replace("T", " ") for time in np.datetime_as_string(chosen, next(exact, None)).tolist()]  # type: ignore[arg-type]
    return [str(label) for label in chosen.tolist()]


def row_names(model: Model, rows: NDArray) -> list[str]:
    """Rows that are merely numbered go by their first label columns, if those tell them apart."""
    table = model.table
    own = names(table.rows, rows)
    if table.layout.long or own != [str(row) for row in rows]:
        return own
    columns = [
        label_column(model, name, "labels")[rows].to_list() for name in list(table.layout.left_out)[:2]
    ]
    joined = [" ".join(map(str, parts)) for parts in zip(*columns, strict=True)]
    return joined if len(set(joined)) == len(rows) else own
