"""When each row of a table was measured: from its index, a column of dates, or the parts of a date."""

import re
import warnings
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.core.sets import distinct
from steadyrank.tables.frame import Frame
from steadyrank.tables.table import Table

_DATE = r"\s*(\d{1,4})[-/.](\d{1,2})(?:[-/.](\d{1,4}))?"
_CLOCK = r"(\d{1,2})[:.](\d{2})(?:[:.](\d{2}(?:\.\d+)?))?\s*([AaPp][Mm])?"
_STAMP = re.compile(rf"{_DATE}(?:[T\s]+{_CLOCK}\s*(Z|UTC|[-+]\d{{2}}:?\d{{2}})?)?\s*")
_TIME_OF_DAY = re.compile(rf"\s*{_CLOCK}\s*")
_PARTS = {"year": 1970, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
_HOUR, _DAY = 3600.0, 86_400.0


class RowTimes(NamedTuple):
    """Seconds since 1970 if `dated`, else plain numbers; NaN where a row has none.

    Local time is `offsets` ahead.
    """

    name: str
    times: NDArray
    dated: bool
    offsets: NDArray | None = None


def row_times(table: Table, name: Any = None) -> RowTimes | None:
    """From the column or index `name`, which must hold times; or else from the first that does."""
    frame = table.frame
    if frame is None or table.layout.long:
        labels = table.rows.values if table.rows.names is not None else None
        own = str(table.layout.long[0]) if table.layout.long else "the rows"
        found = (
            None
            if labels is None or name not in (None, own)
            else _of_values(own, labels, numbers=name is not None)
        )
    elif name is None:
        found = _first_times(table)
    elif frame.axes is not None and name == frame.axes[0].name:
        found = _of_index(frame.axes[0], numbers=True)
    else:
        position = frame.position(name, "time")
        found = _with_time_of_day(_of_column(frame, position, numbers=True), table, position)
    if found is None and name is not None:
        raise InputError(
            f"{option('time')} names {name!r}, which does not hold the rows' dates, times or numbers"
        )
    return found


def _first_times(table: Table) -> RowTimes | None:
    frame = table.frame
    if frame.axes is not None and (found := _of_index(frame.axes[0], numbers=False)):
        return found
    spare = sorted(frame.dtypes.keys() - table.layout.positions)
    for position in spare:
        if found := _of_column(frame, position, numbers=False):
            return _with_time_of_day(found, table, position)
    named = [
        at
        for at in spare
        if table.layout.left_out.get(frame.names[at]) == "a time" and frame.dtypes[at].is_numeric()
    ]
    parts = {str(frame.names[at]).strip().lower(): at for at in named}
    if {"year", "month"} <= parts.keys():
        fields = [
            frame.numbers([parts[part]])[:, 0] if part in parts else np.full(len(frame.body), usual)
            for part, usual in _PARTS.items()
        ]
        seconds = _seconds(*fields[:3]) + fields[3] * _HOUR + fields[4] * 60 + fields[5]
        return RowTimes(
            ", ".join(str(frame.names[parts[part]]) for part in _PARTS if part in parts), seconds, True
        )
    return _of_column(frame, named[0], numbers=True) if named else None


def _of_index(index: Any, numbers: bool) -> RowTimes | None:
    if index.nlevels > 1:
        return None
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    found = _of_column(Frame.of(index.to_frame(index=False)), 0, numbers)
    return found and found._replace(name="the index" if index.name is None else str(index.name))


def _of_column(frame: Frame, position: int, numbers: bool) -> RowTimes | None:
    name, column, dtype = str(frame.names[position]), frame.column(position), frame.dtypes[position]
    if dtype == nw.Datetime and dtype.time_zone:
        utc, local = (
            _since_1970(each.dt.replace_time_zone(None).to_numpy())
            for each in (column.dt.convert_time_zone("UTC"), column)
        )
        return RowTimes(name, utc, True, local - utc)
    if dtype.is_numeric():
        return RowTimes(name, frame.numbers([position])[:, 0].astype(float), False) if numbers else None
    return _of_values(name, column.to_numpy(), numbers)


def _of_values(name: str, values: NDArray, numbers: bool) -> RowTimes | None:
    if values.dtype.kind in "Mm":
        return RowTimes(name, _since_1970(values), True)
    if values.dtype.kind in "iuf":
        return RowTimes(name, values.astype(float), False) if numbers else None
    first = next((value for value in values if isinstance(value, str | date)), None)
    if not isinstance(first, date) and not (first and _STAMP.fullmatch(first)):
        return None
    matches = [_STAMP.fullmatch(str(value)) for value in values]
    if (
        np.mean(
            [
                match is None and isinstance(value, str) and value != ""
                for match, value in zip(matches, values, strict=True)
            ]
        )
        > 0.01
    ):
        return None
    parts = [match.groups() if match else 8 * (None,) for match in matches]
    days = _days(name, np.array([[part or "nan" for part in each[:3]] for each in parts], float))
    if days is None:
        return None
    offsets = np.array([_offset(each[7]) for each in parts])
    return RowTimes(
        name, days + np.array([_since_midnight(*each[3:7]) for each in parts]) - offsets, True, offsets
    )


def _days(name: str, fields: NDArray) -> NDArray | None:
    """Midnights.

    Of day/month and month/day, the reading counts under which the rows are the closer together.
    """
    first, second, third = fields.T
    if np.nanmin(first) > 31:
        readings = [(first, second, np.nan_to_num(third, nan=1))]
    else:
        years = np.where(third < 100, third + np.where(third < 69, 2000, 1900), third)
        readings = [(years, second, first), (years, first, second)]
    found = [_seconds(*each) for each in readings if np.nanmax(each[1]) <= 12 and np.nanmax(each[2]) <= 31]
    found = [each for each in found if not np.isnan(each).all()]
    if len(found) < 2:
        return found[0] if found else None
    # Under the wrong reading, most steps are days and a few are nearly years.
    steps = [np.diff(distinct(each[~np.isnan(each)])) for each in found]
    unevenness = [float(each.max() / each.min()) if len(each) else 1.0 for each in steps]
    if min(unevenness) > max(unevenness) / 2 and not np.array_equal(found[0].argsort(), found[1].argsort()):
        warnings.warn(
            f"the dates in {name!r} may be day/month or month/day, so time is not used; write them "
            "as 2024-01-31",
            DataWarning,
            stacklevel=2,
        )
        return None
    return found[int(np.argmin(unevenness))]


def _with_time_of_day(dates: RowTimes | None, table: Table, position: int) -> RowTimes | None:
    """Whole days take the time of day from a column beside them."""
    frame = table.frame
    if dates is None or not dates.dated or np.nanmax(dates.times % _DAY) > 0:
        return dates
    for other in position + 1, position - 1:
        if other in frame.dtypes and other not in table.layout.positions:
            seconds = _times_of_day(frame, other)
            if seconds is not None and np.mean(np.isnan(seconds) & ~np.isnan(dates.times)) < 0.01:
                return dates._replace(name=f"{dates.name}, {frame.names[other]}", times=dates.times + seconds)
    return dates


def _times_of_day(frame: Frame, position: int) -> NDArray | None:
    if frame.dtypes[position].is_numeric():
        return (
            frame.numbers([position])[:, 0] * _HOUR
            if str(frame.names[position]).strip().lower() == "hour"
            else None
        )

    def seconds(value: Any) -> float:
        if isinstance(value, timedelta):
            return value.total_seconds()
        match = _TIME_OF_DAY.fullmatch(
            str(value.time() if isinstance(value, datetime) and value == value else value)
        )
        return _since_midnight(*match.groups()) if match else np.nan

    return np.array([seconds(value) for value in frame.column(position).to_list()])


def _seconds(years: NDArray, months: NDArray, days: NDArray) -> NDArray:
    count = (years - 1970) * 12 + months - 1
    firsts = (
        np.nan_to_num(count).astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    )
    return (firsts + days - 1 + 0 * count) * _DAY


def _since_1970(values: NDArray) -> NDArray:
    zero = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
    return (values - zero) / np.timedelta64(1, "s")


def _since_midnight(hours: str | None, minutes: str | None, seconds: str | None, half: str | None) -> float:
    hour = int(hours or 0) % 12 + 12 * (half.lower() == "pm") if half else int(hours or 0)
    return hour * _HOUR + int(minutes or 0) * 60 + float(seconds or 0)


def _offset(zone: str | None) -> float:
    return (
        0.0
        if zone in (None, "Z", "UTC")
        else float(f"{zone[0]}1") * (int(zone[1:3]) * _HOUR + int(zone[-2:]) * 60)
    )
