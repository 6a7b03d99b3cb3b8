"""A table with more lines or rows."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError, option
from steadyrank.core.matrices import Absent, as_array, as_observations, joined
from steadyrank.core.observations import Observations
from steadyrank.tables.censored import with_nondetects
from steadyrank.tables.frame import Frame, new_frame
from steadyrank.tables.from_frame import read_long
from steadyrank.tables.labels import UNSEEN, Labels, as_label_array
from steadyrank.tables.new_rows import read_new_rows
from steadyrank.tables.read import read_table
from steadyrank.tables.table import Table, is_frame


def appended(
    table: Table, data: Any, long: Any, missing: list[float], absent: Absent, nondetect: list[Any]
) -> tuple[Table, Observations]:
    """The table with `data` after its own, and the observations that are new. Old positions stay.

    The lines of a long frame, and triples, may name old or new rows and columns. Other data holds new rows.
    """
    old = table.matrix
    if table.layout.long:
        if not is_frame(data):
            raise InputTypeError(
                f"the model is of a long frame, so new lines must be one, not {type(data).__name__}"
            )
        if not len(data):
            return table, Observations([], [], [], old.shape)
        new = read_long(Frame.of(data), long or table.layout.long, missing, nondetect, pairs=True)
        new = with_nondetects(new, nondetect)
        if len(new.layout.long or ()) != len(table.layout.long):
            raise InputError(
                f"{option('long')} must name {len(table.layout.long)} columns, as it did in the fit"
            )
        assert isinstance(new.matrix, Observations)
        (rows, row_places), (cols, col_places) = _merged(table.rows, new.rows), _merged(table.cols, new.cols)
        cells = row_places[new.matrix.rows], col_places[new.matrix.cols]
    elif isinstance(old, Observations):
        new = read_table(data, missing=missing, nondetect=nondetect)
        if not isinstance(new.matrix, Observations):
            raise InputTypeError(
                "the model is of sparse data, so new lines must be sparse too, or Observations"
            )
        rows, cols = map(Labels, np.maximum(old.shape, new.matrix.shape).tolist())
        cells = new.matrix.rows, new.matrix.cols
    else:
        return _with_rows(table, read_new_rows(data, table, False, missing, absent, nondetect))
    assert isinstance(old, Observations)
    added = Observations(*cells, new.values, (len(rows), len(cols)))
    parts: dict[str, Any] = {"frame": _stacked(table, new), "censored": _sides(table, new)}
    return replace(table, matrix=joined(old, added), rows=rows, cols=cols, **parts), added


def _merged(known: Labels, others: Labels) -> tuple[Labels, NDArray]:
    """The known labels and then the unseen among `others`, and where each of `others` stands."""
    places = known.find(others.values, "new").copy()
    unseen = places == UNSEEN
    places[unseen] = len(known) + np.arange(unseen.sum())
    return _chained(known, others.values[unseen]) if unseen.any() else known, places


def _chained(known: Labels, more: NDArray) -> Labels:
    alike = known.values.dtype.kind == more.dtype.kind
    return Labels.of(np.concatenate([known.values, more], dtype=None if alike else object))


def _with_rows(table: Table, new: Table) -> tuple[Table, Observations]:
    block = as_array(new.matrix) if isinstance(new.matrix, Observations) else new.matrix
    matrix, height = np.vstack([table.values, block]), len(table.rows)
    numbered = table.rows.names is None or _is_numbered(table.rows)
    if numbered and (new.rows.names is None or _is_numbered(new.rows)):
        rows = Labels(len(matrix)) if table.rows.names is None else Labels.of(np.arange(len(matrix)))
    elif new.rows.names is None:
        raise InputError("the model's rows have labels, so new rows need them too, in the same column")
    else:
        rows = _chained(table.rows, new.rows.values)
    seen = as_observations(block)
    added = Observations(seen.rows + height, seen.cols, seen.values, (len(matrix), matrix.shape[1]))
    return replace(
        table, matrix=matrix, rows=rows, frame=_stacked(table, new), censored=_sides(table, new)
    ), added


def _sides(table: Table, new: Table) -> NDArray | None:
    if table.censored is None and new.censored is None:
        return None
    own = new.sides
    if isinstance(new.matrix, Observations) and not isinstance(table.matrix, Observations):
        own = np.zeros(new.matrix.shape, np.int8)
        own[new.matrix.rows, new.matrix.cols] = new.sides
    return np.append(table.sides, own).reshape(-1, *table.values.shape[1:])


def _is_numbered(labels: Labels) -> bool:
    return labels.values.dtype.kind == "i" and np.array_equal(labels.values, np.arange(len(labels)))


def _stacked(table: Table, new: Table) -> Frame | None:
    """The label columns of both, in the old frame's form. One that the new frame lacks gets nulls."""
    old, height = table.frame, len(new.values) if table.layout.long else len(new.rows)
    if old is None:
        return None
    sources = dict(zip(table.layout.long or (), new.layout.long or (), strict=False))
    labels, columns = [position for position in old.dtypes if position not in table.layout.positions], {}
    for position in labels:
        name = sources.get(old.names[position], old.names[position])
        if new.frame is not None and new.frame.positions.get(name) in new.frame.dtypes:
            column = new.frame.column(new.frame.positions[name])
            same = new.frame.backend == old.backend
            columns[str(position)] = column if same else as_label_array(column.to_native())
    body = old.body.select([str(position) for position in labels])
    if labels:
        more = new_frame(old.backend, columns or {str(labels[0]): np.full(height, None)})
        body = nw.from_native(_concatenated(body.to_native(), more, old.backend))
    if old.axes is None:
        return replace(old, body=body)
    import pandas as pd

    index = new.frame.axes[0] if new.frame is not None and new.frame.axes else pd.Index(new.rows.values)
    numbered = len(index) != height or all(_is_numbered(Labels.of(each)) for each in (old.axes[0], index))
    index = pd.RangeIndex(len(old.axes[0]) + height) if numbered else old.axes[0].append(index)
    return Frame(
        body if labels else nw.from_native(pd.DataFrame(index=range(len(index)))),
        old.names,
        (index, old.axes[1]),
    )


def _concatenated(first: Any, second: Any, backend: str) -> Any:
    """Narwhals refuses columns whose types differ, as 32-bit and 64-bit ids may."""
    if backend == "pandas":
        import pandas as pd

        return pd.concat([first, second], ignore_index=True)
    if backend == "polars":
        import polars as pl

        return pl.concat([first, second], how="diagonal_relaxed")
    import pyarrow as pa

    return pa.concat_tables([first, second], promote_options="permissive")
