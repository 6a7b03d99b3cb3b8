"""Which columns of a frame are measurements, and which are labels."""

import re
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError, option
from steadyrank.core.sets import distinct
from steadyrank.tables.frame import Frame
from steadyrank.tables.ids import named_as_counter, named_as_id, named_as_time, spelled_as_ids
from steadyrank.tables.long import named_as_pair

_YEAR_NAME = re.compile(r"(?i)[\W_]year$")
_CLOCK_NAME = re.compile(r"(?i)^(t|ts|time|seconds?|timestamp|date|year)($|[\W_])")
_SAMPLE = 1000
_ENOUGH_ROWS = 20
_FAULTS_SHOWN = 30


def left_out_columns(frame: Frame) -> dict[int, str]:
    """The reason for each column that is not a measurement."""
    reasons = {position: reason for position in frame.dtypes if (reason := _not_numbers(frame, position))}
    numeric = [position for position in frame.dtypes if position not in reasons]
    for position in numeric:
        if reason := _named_as_label(frame, position):
            reasons[position] = reason
    if len(numeric) > 2 and _counts_rows(frame, numeric[0]) and not _counts_rows(frame, numeric[1]):
        reasons.setdefault(numeric[0], "counts the rows")
    whole = [position for position in numeric if frame.dtypes[position] in (nw.Int64, nw.UInt64)]
    if whole:
        for index in np.flatnonzero((np.abs(frame.numbers(whole)) >= 2.0**53).any(axis=0)):
            reasons.setdefault(whole[index], "whole numbers too long to be measurements")
    return reasons


def require_numbers(frame: Frame, position: int) -> None:
    if (reason := _not_numbers(frame, position)) not in (None, "no values"):
        refuse_stray_words(frame, [position])
        raise InputTypeError(f"column {frame.names[position]!r} must hold numbers, not {reason}")


def refuse_stray_words(frame: Frame, positions: list[int]) -> None:
    """A column of numbers that a few words have turned into text is a mistake, not a label."""
    faults = {
        frame.names[position]: fault for position in positions if (fault := _stray_word(frame, position))
    }
    if faults:
        shown = "; ".join(
            f"column {name!r} holds numbers{faults[name]}" for name in list(faults)[:_FAULTS_SHOWN]
        )
        more = f"; so do {len(faults) - _FAULTS_SHOWN:,} more" * (len(faults) > _FAULTS_SHOWN)
        raise InputError(f"{shown}{more}; make such columns numeric, or name them with {option('labels')}")


def _stray_word(frame: Frame, position: int) -> str | None:
    if frame.dtypes[position] not in (nw.String, nw.Object) or named_as_id(frame.names[position]):
        return None
    column = frame.column(position)
    present = np.flatnonzero(~column.is_null().to_numpy())
    sample = column[present[:: len(present) // _SAMPLE + 1]].to_list()
    if not sample or np.mean([_reads_as_number(value) for value in sample]) < 0.75:
        return None
    if spelled_as_ids(column[present].cast(nw.String)):
        return None
    for row, value in zip(present, column[present].to_list(), strict=True):
        if not _reads_as_number(value):
            return f", but {value!r} in row {row}"
    return (
        None if all(float(value).is_integer() for value in sample) else " as text"
    )  # whole ones may be codes


def looks_long(frame: Frame, modelled: list[int]) -> bool:
    """Two columns of ids that each repeat, while their pairs hardly do, and then the last measurement."""
    height = len(frame.body)
    if height < _ENOUGH_ROWS or modelled[-1] != 2 or len(frame.names) > 4:
        return False
    for position in (0, 1):
        if frame.dtypes[position].is_float() or frame.column(position).null_count():
            return False
    (rows, row_codes), (cols, col_codes) = frame.encoded(0), frame.encoded(1)
    pairs = len(distinct(row_codes.astype(np.int64) * len(cols) + col_codes))
    return max(len(rows), len(cols)) <= 0.75 * height and pairs >= 0.9 * height


def looks_like_pairs(frame: Frame) -> bool:
    """Two columns, and perhaps a time, that are named as a user and an item or hold labels that repeat."""
    if len(frame.names) != 2 + (len(frame.names) == 3 and named_as_time(frame.names[2])):
        return False
    if named_as_pair(*frame.names[:2]):
        return True
    repeat = len(frame.body) >= _ENOUGH_ROWS and not (identifies_rows(frame, 0) or identifies_rows(frame, 1))
    return repeat and left_out_columns(frame).keys() >= {0, 1}


def identifies_rows(frame: Frame, position: int) -> bool:
    column, dtype = frame.column(position), frame.dtypes[position]
    plain = dtype.is_numeric() or dtype in (nw.String, nw.Categorical, nw.Date, nw.Datetime)
    return bool(plain and not column.null_count() and column.n_unique() == len(column))


def _not_numbers(frame: Frame, position: int) -> str | None:
    dtype = frame.dtypes[position]
    if dtype.is_numeric() or dtype == nw.Boolean:
        return None
    if dtype.is_temporal():
        return "dates or times"
    if frame.backend == "pandas" and frame.column(position).to_native().dtype.kind == "c":
        raise InputTypeError(f"column {frame.names[position]!r} must hold real numbers, not complex ones")
    present = frame.column(position).drop_nulls()
    if not len(present):
        return "no values"
    if dtype == nw.Object and all(
        isinstance(value, Real | Decimal | np.bool_) for value in present.to_list()
    ):
        return None
    if isinstance(first := present[:1].to_list()[0], date | time | timedelta):
        return "dates or times"
    return "text" if isinstance(first, str) else "categories" if dtype == nw.Categorical else "other values"


def _named_as_label(frame: Frame, position: int) -> str | None:
    """A name alone is not enough: `NO` may be a gas, and `T` a temperature."""
    name = str(frame.names[position]).strip()
    as_id, as_counter, as_time = named_as_id(name), named_as_counter(name), named_as_time(name)
    as_year, as_clock = _YEAR_NAME.search(name), _CLOCK_NAME.search(name)
    if not (as_id or as_counter or as_time or as_year or as_clock):
        return None
    values = _present(frame, position)
    whole = len(values) > 0 and (values == np.floor(values)).all()
    if whole and (as_id or (as_counter and _numbers_rows(name, values, len(frame.body)))):
        return "an id"
    if whole and (as_time or (as_year and values.min() >= 1500 and values.max() <= 2200)):
        return "a time"
    return "a time" if (as_clock or as_time) and len(values) >= 5 and _ascends(values) else None


def _numbers_rows(name: str, values: NDArray, height: int) -> bool:
    """Row numbers differ. Under a name that a measurement may have, they also ascend or leave none out."""
    is_plain = not re.fullmatch(r"(?i)no|.*[a-z][\W_]index", name)
    return len(distinct(values)) == height and (is_plain or _ascends(values) or np.ptp(values) < height)


def _counts_rows(frame: Frame, position: int) -> bool:
    if not frame.dtypes[position].is_integer() or len(frame.body) < _ENOUGH_ROWS:
        return False
    steps = np.diff(frame.numbers([position])[:, 0])
    return bool(steps[0] > 0 and (steps == steps[0]).all())


def _ascends(values: NDArray) -> bool:
    return bool(values[-1] > values[0] and (np.diff(values) >= 0).all())


def _present(frame: Frame, position: int) -> NDArray:
    values = frame.numbers([position])[:, 0]
    return values[~np.isnan(values)]


def _reads_as_number(value: Any) -> bool:
    if isinstance(value, str) and "_" in value:  # float would read the id 309_1
        return False
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
