"""Flags that take a number for all columns, as X, or for one, as COLUMN=X."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from steadyrank.core.errors import InputError

if TYPE_CHECKING:
    from steadyrank.tables import Table


def by_column(entries: list[str], flag: str, table: "Table") -> dict[Any, float]:
    """A column's own number goes before the one for all."""
    names, found = (
        {str(name): name for name in table.cols.values[~table.indicators].tolist()},
        dict[Any, float](),
    )
    for entry in sorted(entries, key=lambda entry: "=" in entry):
        name, named, number = entry.rpartition("=")
        if named and name not in names:
            raise InputError(f"{flag} names {name!r}, which is not a modelled column")
        found |= dict.fromkeys([names[name]] if named else names.values(), _number(number, flag))
    return found


def bounds_of(low: list[str], high: list[str], read_table: Callable[[], "Table"]) -> Any:
    """`bounds` for `fit`. The table is read only if a column is named."""
    if not any("=" in entry for entry in low + high):
        ends = (
            _number(each[-1], flag) if each else None for each, flag in ((low, "--low"), (high, "--high"))
        )
        return tuple(ends) if low or high else None
    lows, highs = by_column(low, "--low", table := read_table()), by_column(high, "--high", table)
    return {name: (lows.get(name), highs.get(name)) for name in lows | highs}


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} takes a number, or COLUMN=NUMBER, and {text!r} is none") from None
