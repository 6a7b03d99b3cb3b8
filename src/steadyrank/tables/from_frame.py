"""From a wide or a long frame to a labelled matrix."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import narwhals.stable.v2 as nw
import numpy as np

from steadyrank.core.errors import InputError, option
from steadyrank.core.observations import Observations, infinite_cell
from steadyrank.tables.censored import read_censored_text, with_sides
from steadyrank.tables.columns import (
    identifies_rows,
    left_out_columns,
    looks_long,
    refuse_stray_words,
    require_numbers,
)
from steadyrank.tables.frame import Frame
from steadyrank.tables.ids import named_as_time
from steadyrank.tables.labels import Labels
from steadyrank.tables.long import triple_columns
from steadyrank.tables.table import Layout, Table, blank_codes


def read_wide(
    frame: Frame,
    labels: dict[Any, str | None],
    columns: list[int] | None,
    index: Any,
    check_long: bool,
    missing: list[Any],
    nondetect: list[Any],
    measured: Collection[int] = (),
) -> Table:
    """The `measured` columns are modelled whatever their names."""
    told = {frame.position(name, "labels"): reason or "listed in labels" for name, reason in labels.items()}
    index_at = None if index is None else frame.position(index, "index")
    if index_at is not None:
        told[index_at] = "the index"
    frame, sides = read_censored_text(frame, columns or frame.dtypes.keys() - told, nondetect, bool(columns))
    if columns is None:
        reasons = {at: reason for at, reason in left_out_columns(frame).items() if at not in measured} | told
        modelled = [position for position in frame.dtypes if position not in reasons]
        refuse_stray_words(frame, sorted(reasons.keys() - told.keys()))
    else:
        modelled = list(dict.fromkeys(columns))
        for position in modelled:
            if position in told:
                raise InputError(f"column {frame.names[position]!r} is given both as a label and in columns")
            require_numbers(frame, position)
        reasons = dict.fromkeys(frame.dtypes.keys() - modelled, "not listed in columns") | told
    left_out = {frame.names[position]: reasons[position] for position in sorted(reasons)}
    if not modelled:
        shown = ", ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise InputError(f"data has no column of measurements ({shown}); name them with {option('columns')}")
    if check_long and columns is None and looks_long(frame, modelled):
        raise InputError(
            f"the columns {', '.join(map(repr, frame.names[:3]))} look like row, column and value; "
            f"pass {option('long', True)} if they are, or {option('long', False)} if it is a matrix"
        )
    rows = _row_labels(frame, index_at, sorted(reasons))
    cols = Labels.of([frame.names[position] for position in modelled])
    matrix = frame.numbers(modelled)
    blank_codes(matrix[:, : len(modelled) - len(measured)], missing)
    if (infinite := np.isinf(matrix)).any():
        row, col = np.unravel_index(infinite.argmax(), matrix.shape)
        raise infinite_cell(repr(rows.name(row)), repr(cols.name(col)))
    kept = frame.without_doubles(modelled)
    layout = Layout(frame.backend, modelled, left_out, index=index)
    return with_sides(Table(matrix, rows, cols, layout, kept), sides)


def read_long(
    frame: Frame, long: Sequence[Any] | bool, missing: list[Any], nondetect: list[Any], pairs: bool
) -> Table:
    """With `pairs`, the frame may lack a value column, and each line then counts 1."""
    names = _first_three(frame) if isinstance(long, bool) else [] if isinstance(long, str) else list(long)
    if len(names) not in (3 - pairs, 3) or len(set(names)) != len(names):
        raise InputError(f"long needs three columns, for row, column and value; it got {names or long!r}")
    positions = [frame.position(name, "long") for name in names]
    frame, sides = read_censored_text(frame, positions[2:], nondetect, required=True)
    for position in positions[2:]:
        require_numbers(frame, position)
    for name, position in zip(names[:2], positions, strict=False):
        column = frame.column(position)
        gaps = column.is_null() | column.is_nan() if frame.dtypes[position].is_float() else column.is_null()
        if gaps.any():
            raise InputError(f"column {name!r} has no id in row {gaps.arg_true()[0]}")
    (rows, row_codes), (cols, col_codes) = map(frame.encoded, positions[:2])
    values = frame.numbers(positions[2:])[:, 0] if positions[2:] else np.ones(len(row_codes), np.float32)
    blank_codes(values, missing if positions[2:] else [])
    if np.isinf(values).any():
        line = np.isinf(values).argmax()
        raise infinite_cell(repr(rows.name(row_codes[line])), repr(cols.name(col_codes[line])))
    others = [name for position, name in enumerate(frame.names) if position not in positions]
    layout = Layout(
        frame.backend, positions[2:], dict.fromkeys(others, "not row, column or value"), long=names
    )
    matrix = Observations(row_codes, col_codes, values, (len(rows), len(cols)))
    return with_sides(Table(matrix, rows, cols, layout, frame.without_doubles(positions[2:])), sides)


def _first_three(frame: Frame) -> list[Any]:
    """Unless the names show that the value comes later, as `rating` after `date`, or that there is none."""
    if len(frame.names) == 3 and (frame.dtypes[2].is_temporal() or named_as_time(frame.names[2])):
        return frame.names[:2]
    if len(frame.names) <= 3:
        return frame.names
    named = triple_columns(frame.names, lambda name: identifies_rows(frame, frame.positions[name]))
    return named if len(named) == 3 and named[2] not in frame.names[:3] else frame.names[:3]


def _row_labels(frame: Frame, index_at: int | None, left_out: list[int]) -> Labels:
    """The column asked for, else pandas' index, else the first label column that tells the rows apart."""
    if index_at is None and frame.axes is not None:
        return _as_labels(frame.axes[0])
    if index_at is None:
        index_at = next((position for position in left_out if identifies_rows(frame, position)), None)
    return Labels(len(frame.body)) if index_at is None else _as_labels(frame.column(index_at).to_native())


def _as_labels(native: Any) -> Labels:
    """Times in a named zone stay an array: as objects, a million of them take seconds."""
    dtype = native.dtype if hasattr(native, "dtype") else native.type
    if zone := getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None):
        series = nw.from_native(
            native.to_series() if hasattr(native, "to_series") else native, series_only=True
        )
        with suppress(ZoneInfoNotFoundError, ValueError):  # a fixed offset has no name
            times = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
            if (times == times.astype("datetime64[us]")).all():
                return Labels(len(times), times, ZoneInfo(str(zone)).key)
    return Labels.of(native)
