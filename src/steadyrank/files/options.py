"""What the caller says about a file."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import polars as pl

from steadyrank.files.spelling import GAPS, as_floats


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read`."""

    long: bool | None = None
    missing: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    expected: list[str] = field(default_factory=list)
    header: bool | None = None
    decimal: str | None = None
    lines: tuple[int, float] = 1, inf  # the first and the last

    @cached_property
    def _numbers(self) -> pl.Series:
        return as_floats(pl.Series(self.missing, dtype=pl.String).str.replace(",", "."), ".").fill_nan(None)

    @property
    def codes(self) -> list[float]:
        """The numbers that mark a gap."""
        return self._numbers.drop_nulls().to_list()

    @property
    def gaps(self) -> list[str]:
        """The words that mark a gap."""
        return [
            *GAPS,
            *(word for word, code in zip(self.missing, self._numbers, strict=True) if code is None),
        ]
