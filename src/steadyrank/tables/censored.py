"""Cells that say only that a value lies beyond a limit: `<0.05`, `>100`, `ND`, or a code of the user's.

A `Table` holds the limit as such a cell's value, NaN until it is known, and its side in `censored`.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from math import isinf, isnan, nan
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.tables.ids import named_as_id
from steadyrank.tables.table import Table

if TYPE_CHECKING:
    from steadyrank.tables.frame import Frame

BELOW, ABOVE, SOFTLY_BELOW = -1, 1, -2
SIGN = r"^(?:[<>]=?|[≤≥]) *"
NOT_DETECTED = r"^(?:< *(?i:L?LO[DQ]|M?DL|RL)|ND|nd|N\.D\.|n\.d\.|BDL|bdl|BLQ|BQL)$"
_SIGN, _NOT_DETECTED = re.compile(SIGN), re.compile(NOT_DETECTED)


def read_censored_text(
    frame: "Frame", positions: Iterable[int], nondetect: list[Any], required: bool
) -> tuple["Frame", dict[int, NDArray]]:
    """The frame with numbers in those text columns that are censored measurements, and their sides.

    Unless `required`, a column without a plain number counts only beside one with, if it has one side,
    and if it states a limit or `nondetect` is given.
    """
    words = {code for code in nondetect if isinstance(code, str)}
    found = {
        position: cells
        for position in positions
        if frame.holds_text(position)
        and (required or not named_as_id(frame.names[position]))
        and (cells := _read_column(frame.column(position), words)) is not None
    }
    marked = [at for at, (_, sides) in found.items() if sides.any()]
    measured = {at for at, (values, sides) in found.items() if (~np.isnan(values) & (sides == 0)).any()}
    if not (required or measured.intersection(marked)):
        return frame, {}
    stated = {
        at for at in marked if (nondetect or not np.isnan(found[at][0]).all()) and np.ptp(found[at][1]) < 2
    }
    kept = [at for at in marked if required or at in measured or at in stated]
    # A frame that was read as text throughout: whole numbers may be codes, and fractions are not.
    kept += [at for at in found.keys() - marked if required or (found[at][0] % 1 > 0).any()]
    return frame.with_doubles({at: found[at][0] for at in kept}), {at: found[at][1] for at in kept}


def with_sides(table: Table, sides: dict[int, NDArray]) -> Table:
    """`sides` are those of the frame's columns, by position."""
    if not any(each.any() for each in sides.values()):
        return table
    none = np.zeros(len(table.values), np.int8)
    columns = np.column_stack([sides.get(position, none) for position in table.layout.positions])
    return replace(table, censored=columns.reshape(table.values.shape))


def with_nondetects(table: Table, codes: list[Any]) -> Table:
    """Numeric codes become cells below an unknown limit. NaN as a code takes every gap."""
    if not codes:
        return table
    values, coded = table.values, np.zeros(table.values.shape, bool)
    for code in codes:
        if not isinstance(code, Real | str):
            raise InputTypeError(f"nondetect must hold numbers or words, not {code!r}")
        if isinstance(code, Real):
            with np.errstate(over="ignore"):
                coded |= np.isnan(values) if isnan(code) else (values == code) | (values == np.float32(code))
    sides = np.zeros(values.shape, np.int8) if table.censored is None else table.censored
    coded &= sides == 0
    if table.layout.categories:
        coded &= ~table.indicators
    values[coded], sides[coded] = np.nan, BELOW
    if not sides.any():
        return table
    # An estimate under a limit of 1 is not whole.
    layout = table.layout
    whole = [at for at in layout.whole if not sides[:, layout.positions.index(at)].any()]
    return replace(table, censored=sides, layout=replace(layout, whole=whole))


def stated_sides(table: Table) -> NDArray | None:
    """`censored`, for the exact level, which learns no limit."""
    if table.censored is not None and np.isnan(table.values[table.censored != 0]).any():
        raise InputError("data holds values such as ND, whose limit only fit learns; write it, as in <0.05")
    return table.censored


def refuse_censored(sides: NDArray | None) -> None:
    if sides is not None:
        raise InputError(
            "data holds censored values, such as <0.05, which only fit and, on the CPU, solve take"
        )


def _read_column(column: Any, words: Collection[str]) -> tuple[NDArray, NDArray] | None:
    present = ~column.is_null().to_numpy()
    values, sides = np.full(len(present), np.nan), np.zeros(len(present), np.int8)
    try:
        for cell in column.drop_nulls().head(20).to_list():  # most text fails at once
            _read_cell(cell, words)
        cells = [_read_cell(cell, words) for cell in column.drop_nulls().to_list()]
    except (TypeError, ValueError):
        return None
    values[present], sides[present] = np.array(cells).reshape(-1, 2).T
    return values, sides


def _read_cell(cell: Any, words: Collection[str]) -> tuple[float, int]:
    if not isinstance(cell, str):
        return float(cell), 0
    cell = cell.strip()
    if cell in words or _NOT_DETECTED.match(cell):
        return nan, BELOW
    sign = _SIGN.match(cell)
    value = float(cell[sign.end() :] if sign else cell or nan)
    if "_" in cell or (sign and (isnan(value) or isinf(value))):  # float would read the id 309_1
        raise ValueError(cell)
    return value, 0 if not sign else BELOW if cell[0] in "<≤" else ABOVE
