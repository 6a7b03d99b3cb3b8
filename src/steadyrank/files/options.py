"""What the caller says about a file."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf, nan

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
    nondetect: list[str] = field(default_factory=list)

    @cached_property
    def _numbers(self) -> pl.Series:
        return as_floats(pl.Series(self.missing, dtype=pl.String).str.replace(",", "."), ".").fill_nan(None)

    @property
    def codes(self) -> list[float]:
        """The numbers that mark a gap."""
        return self._numbers.drop_nulls().to_list()

    @property
    def nondetect_codes(self) -> list[float | str]:
        """As numbers where they are. A usual word for a gap stands for all gaps."""
        text = pl.Series(self.nondetect, dtype=pl.String)
        numbers = as_floats(text.str.replace(",", "."), ".")
        return [
            nan if word in ("", *GAPS) else word if number is None else number
            for word, number in zip(text, numbers, strict=True)
        ]

    @property
    def nondetect_words(self) -> list[str]:
        return [code for code in self.nondetect_codes if isinstance(code, str)]

    @property
    def gaps(self) -> list[str]:
        """The words that mark a gap."""
        return [
            *GAPS,
            *(word for word, code in zip(self.missing, self._numbers, strict=True) if code is None),
        ]
