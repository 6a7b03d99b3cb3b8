"""Flags that take a number for all columns, as X, or for one, as COLUMN=X."""

from typing import TYPE_CHECKING, Any

from steadyrank.core.errors import InputError

if TYPE_CHECKING:
    from steadyrank.tables import Table


def by_column(entries: list[str], flag: str, table: "Table") -> dict[Any, float]:
    """A column's own number goes before the one for all."""
    names, found = {str(name): name for name in table.cols.values.tolist()}, dict[Any, float]()
    for entry in sorted(entries, key=lambda entry: "=" in entry):
        name, named, number = entry.rpartition("=")
        if named and name not in names:
            raise InputError(f"{flag} names {name!r}, which is not a modelled column")
        try:
            found |= dict.fromkeys([names[name]] if named else names.values(), float(number))
        except ValueError:
            raise InputError(f"{flag} takes a number, or COLUMN=NUMBER, not {entry!r}") from None
    return found
