"""New rows, lined up with the columns of a table that was read before."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from steadyrank.core.errors import DataWarning, InputError
from steadyrank.core.matrices import Absent, Matrix, as_matrix
from steadyrank.core.observations import Observations, as_real
from steadyrank.tables.censored import with_nondetects
from steadyrank.tables.labels import UNSEEN, Labels
from steadyrank.tables.table import Table, blank_codes, is_frame, own_copy, without_infinite_codes


def read_new_rows(
    data: Any, like: Table, long: Any, missing: list[float], absent: Absent, nondetect: list[Any]
) -> Table:
    """Frames match columns by name and arrays by position. The rows may be empty."""
    if isinstance(data, Table):
        return replace(data, cols=like.cols)
    if like.cols.names is not None and hasattr(data, "iloc") and data.ndim == 1:  # a pandas row has names too
        data = data.to_frame().T.infer_objects()
    if is_frame(data):
        table = _from_frame(data, like, like.layout.long if long is None else long, missing, nondetect)
    elif like.layout.categories:
        raise InputError("the model has categories, so new rows must be a frame")
    else:
        matrix = _unlabelled(without_infinite_codes(data, missing), absent)
        table = Table(own_copy(matrix), Labels(matrix.shape[0]), like.cols)
        blank_codes(table.values, missing)
    if table.matrix.shape[1] != len(like.cols):
        raise InputError(f"new_rows has {table.matrix.shape[1]} columns, and the model {len(like.cols)}")
    return with_nondetects(table, nondetect)


def _unlabelled(data: Any, absent: Absent) -> Matrix:
    if isinstance(data, Observations):
        return as_matrix(data, absent) if absent == "zero" else data
    if scipy.sparse.issparse(data):
        return (
            as_matrix(data, absent) if data.nnz or absent == "zero" else Observations([], [], [], data.shape)
        )
    array = np.atleast_2d(as_real(data, "new_rows"))
    return array if array.ndim == 2 and array.size and np.isnan(array).all() else as_matrix(array)


def _from_frame(data: Any, like: Table, long: Any, missing: list[float], nondetect: list[Any]) -> Table:
    from steadyrank.tables.frame import Frame
    from steadyrank.tables.from_frame import read_long, read_wide
    from steadyrank.tables.mixed import with_categories, with_indicators

    frame = Frame.of(data)
    if not len(frame.body):
        raise InputError("new_rows has no rows")
    if long:
        pairs = len(like.layout.long or ()) == 2
        return _on_known_columns(read_long(frame, long, missing, nondetect, pairs), frame, like.cols)
    if like.cols.names is None:
        return read_wide(frame, {}, None, None, check_long=False, missing=missing, nondetect=nondetect)
    names, given, categories = like.cols.values.tolist(), frame, like.layout.categories
    frame = with_indicators(frame, categories, missing)
    if absent := [name for name in names if name not in frame.positions]:
        raise InputError(f"new_rows lacks {len(absent)} modelled column(s), such as {absent[0]!r}")
    index = like.layout.index if like.layout.index in frame.positions else None
    same = like.frame is not None and not like.layout.long and frame.names == like.frame.names
    chosen = like.layout.positions if same else [frame.position(name, "new_rows") for name in names]
    table = read_wide(
        frame, {}, chosen, index, False, missing, nondetect, range(len(given.names), len(frame.names))
    )
    return with_categories(table, categories, given, like.layout) if like.layout.is_mixed else table


def _on_known_columns(table: Table, frame: Any, known: Labels) -> Table:
    """Lines whose column is unknown stay in the frame, outside the matrix."""
    assert isinstance(table.matrix, Observations)
    positions = known.find(table.cols.values, "new_rows")
    cols = positions[table.matrix.cols]
    lines = np.flatnonzero(cols != UNSEEN)
    shape = len(table.rows), len(known)
    matrix = Observations(table.matrix.rows[lines], cols[lines], table.values[lines], shape)
    if len(lines) == len(cols):
        return replace(table, matrix=matrix, cols=known)
    warnings.warn(
        f"{len(cols) - len(lines):,} of {len(cols):,} new lines are not used: the model does not know "
        f"their column, such as {table.cols.name((positions == UNSEEN).argmax())!r}",
        DataWarning,
        stacklevel=7,
    )
    censored = table.censored[lines] if table.sides[lines].any() else None  # type: ignore[index]
    if table.censored is not None:  # its text is no number
        frame = frame.with_doubles({table.layout.positions[0]: table.values})
    return replace(table, matrix=matrix, cols=known, frame=frame, lines=lines, censored=censored)
