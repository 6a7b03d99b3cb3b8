"""When each line of a log was written."""

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from steadyrank.tables.ids import named_as_time
from steadyrank.tables.table import Table

_ISO_DATE = r"^[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}"  # such text sorts by time
_NUMBER = r"^[0-9]+(?:\.[0-9]+)?$"  # a file's spare columns stay text


def line_times(table: Table) -> NDArray | None:
    """Numbers in the order of time, or NaN, from the first spare column of dates, or named as a time."""
    frame = table.frame
    for position, dtype in frame.dtypes.items():
        name, column = frame.names[position], frame.column(position)
        if name in (table.layout.long or ()):
            continue
        if dtype in (nw.Date, nw.Datetime):
            column = column.dt.timestamp("us")
        elif not (named_as_time(name) or str(name).lower() in ("time", "ts")):
            continue
        elif _is_text_like(column, _ISO_DATE):
            column = column.rank("dense")
        elif not (dtype.is_numeric() or _is_text_like(column, _NUMBER)):
            continue
        return column.cast(nw.Float64).fill_null(np.nan).to_numpy()
    return None


def _is_text_like(column: nw.Series, pattern: str) -> bool:
    return column.dtype == nw.String and bool(column.drop_nulls().str.contains(pattern).all())
