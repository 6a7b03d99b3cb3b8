"""Point out a number that seems to stand for a gap."""

import re
import warnings
from collections.abc import Collection

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, option
from steadyrank.files.source import Source

_CODE = re.compile(r"-[19]|-[1-9]00+|-?99+(\.9+)?|-?(777|888)[78]*|-32768|-?32767|65535")
_COLUMNS_TRIED = 50
_SAMPLE_ROWS = 10_000


def point_out_codes(source: Source) -> None:
    """Warn of a column's lowest or highest value if it is spelled like a code and lies far from the rest."""
    data = source.data
    if isinstance(data, np.ndarray):  # a sample spares a copy of the whole
        steps = data.shape[0] // _SAMPLE_ROWS + 1, data.shape[1] // _COLUMNS_TRIED + 1
        frame = pl.from_numpy(data[:: steps[0], :: steps[1]].astype(float), orient="row")
        frame.columns = [str(place) for place in range(0, data.shape[1], steps[1])]
    else:
        frame = source.frame()
    ids = frame.columns[:2] if source.long else source.arguments.get("labels", [])
    numbers = frame.select(cs.numeric() - cs.by_name(ids))
    if not numbers.width:
        return
    given, found = [*source.arguments["missing"], *source.nondetect_numbers], {}
    ends = [(column.name, str(end)) for column in numbers for end in (column.min(), column.max())]
    suspects = [(name, float(end)) for name, end in ends if _CODE.fullmatch(end.removesuffix(".0"))]
    for name, code in [suspect for suspect in suspects if suspect[1] not in given][:_COLUMNS_TRIED]:
        if code not in found and _stands_apart(numbers[name].cast(pl.Float64).to_numpy(), code, given):
            found[code] = name
    for code, name in found.items():
        warnings.warn(
            f"{code:g} lies far from the other values of column {name!r} and looks like a code; "
            f"pass {option('missing', int(code) if code.is_integer() else code)} if it marks a gap",
            DataWarning,
            stacklevel=3,
        )


def _stands_apart(values: NDArray, code: float, given: Collection[float]) -> bool:
    rest = values[~(np.isnan(values) | np.isin(values, [code, *given]))]
    if len(rest) < 2 or not rest.std():
        return False
    # One small extreme, such as 99 or -1, is as likely a measurement.
    is_plain = abs(code) >= 999 or np.count_nonzero(values == code) > 1
    return bool(is_plain and np.abs(rest - code).min() > max((1.5 if code < 0 else 3) * rest.std(), 1))
