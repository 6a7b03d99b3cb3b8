"""What the readers of text and of workbooks have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from steadyrank.files.spelling import GAPS, MINUS, is_number
from steadyrank.tables.table import as_list


@dataclass(frozen=True)
class ReadOptions:
    """What the caller knows about a file; see `read`."""

    long: bool | None
    missing: Sequence[str]
    labels: Sequence[str]
    columns: Sequence[str]
    header: bool | None
    decimal: str | None

    @classmethod
    def of(
        cls,
        long: bool | None,
        missing: Any,
        labels: Any = (),
        columns: Any = (),
        header: bool | None = None,
        decimal: str | None = None,
    ) -> "ReadOptions":
        """From the arguments of `read`, where one value or None may stand for a list."""
        words = [str(code).strip() for code in as_list(missing)]
        return cls(long, words, as_list(labels), as_list(columns), header, decimal)

    @property
    def codes(self) -> list[float]:
        """The numbers that mark a gap."""
        return [float(code.replace(MINUS, "-").replace(",", ".")) for code in self.missing if is_number(code)]

    @property
    def gaps(self) -> list[str]:
        """The words that mark a gap."""
        return [*(code for code in self.missing if not is_number(code)), *GAPS]


@dataclass(frozen=True)
class Grid:
    """The cells below the header, as text or already as floats, and each row's line in the file."""

    cells: pl.DataFrame
    names: list[str] | None
    lines: pl.Series
    usual_mark: str | None  # the decimal mark that goes with the separator, if one does
    bare: bool = False  # known to have nothing to strip from any cell


def column_names(written: Sequence[str]) -> list[str]:
    """Distinct names: a repeat gets a number."""
    names: dict[str, None] = {}
    taken, repeats = set(written), dict.fromkeys(written, 1)
    for name in written:
        candidate = name
        while candidate in names or (candidate != name and candidate in taken):
            repeats[name] += 1
            candidate = f"{name}_{repeats[name]}"
        names[candidate] = None
    return list(names)


def positions(width: int) -> list[str]:
    """The names of columns without a header."""
    return [str(place) for place in range(width)]
