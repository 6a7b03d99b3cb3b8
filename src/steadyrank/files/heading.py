"""The top of a table: titles and metadata, then perhaps a header and units, then the data."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyrank.files.grid import Body, Glance
from steadyrank.files.number_names import numbers_are_names
from steadyrank.files.options import ReadOptions

_UNIT = re.compile(
    r"[\[(].*[\])]|\S*[%°/^²³µ]\S*|-+|deg ?\w+|\d+[sdn]|pp[mb]|units?"
    r"|[Mkhcmu]?(Pa|Wh?|Hz|[gmslLtVAJKCF])"
)
_NAMES_CODES = re.compile(r"(?i).*:|units?|t?codes?|transform\w*")
_DATE = re.compile(r"\d+[-/.:]\d+[-/.:]\d+.*|\d{4}[-/:QM]\d\d?")
_MOST_UNIT_ROWS = 4


@dataclass
class Heading:
    """Judges the `top` rows, which are not blank, by how they differ from the `body`."""

    top: Glance
    body: Body
    is_comment: NDArray
    is_aligned: bool
    options: ReadOptions

    def __post_init__(self) -> None:
        top = self.top
        self.numbers, self.words = top.kinds(self.body.numeric)
        self.has_blank_below = np.diff(top.lines, append=0) > 1
        starts = (top.text != "").argmax(axis=1)
        # A title has one cell, a name with its value has two, and the table has more.
        most = np.minimum(1 + (starts <= self.body.first), self.body.used - 1)
        self.is_title = self.is_comment | (top.is_word[np.arange(len(starts)), starts] & (top.counts <= most))
        is_whole = (top.lengths >= self.body.span) & (top.spans <= self.body.span)
        self.is_data = (self.numbers > self.words) & is_whole & ~self.is_title

    def find(self) -> tuple[int | None, int]:
        """The header's row if there is one, and the first row of data."""
        # What looks like a title may be a row of gaps or a damaged one, unless something sets it apart.
        is_prose = self.is_aligned & (self.top.lengths != self.body.span) & (self.words > 0)
        is_apart = self.is_comment | (self.top.lengths == 1) | self.has_blank_below | is_prose
        above = self.is_data.argmax() if self.is_data.any() else self.is_title.argmin()
        first = int(max(np.flatnonzero(is_apart[:above]) + 1, default=0))
        if self.options.header is False or (header := self._header(first)) is None:
            return None, first
        below = range(header + 1, len(self.top.text))
        data = (row for row in below if row > header + _MOST_UNIT_ROWS or not self._has_units(row))
        return header, next(data, below.stop)

    def _header(self, first: int) -> int | None:
        header, numeric, options = self._row_of_words(), self.body.numeric, self.options
        if header is not None and 2 * self._names(header) >= len(numeric):
            return header
        # The few names may be those of groups, above years.
        for row in np.flatnonzero((2 * self.numbers > len(numeric)) & ~self.is_title)[:1]:
            if options.header and header is None:
                return int(row)
            if not options.long and numbers_are_names(self.top, row, self.body, must_tell=header is None):
                return int(row)
        if header is None and not len(numeric):  # ids alone, which often end in a digit, as names seldom do
            is_wider = self.top.spans[first] > self.body.span
            if is_wider or not any(cell[-1:].isdigit() for cell in self.top.text[first]):
                return first
        return first if header is None and options.header else header

    def _row_of_words(self) -> int | None:
        """Of the rows of words above the first row of data, the one that tells most columns apart."""
        top, body, expected = self.top, self.body, set(self.options.expected)
        enough = np.clip(len(expected) - 1, 2, 50)  # of the fitted names, as far as the glance reaches
        is_known = np.array([len(expected & set(row)) >= enough for row in top.text])
        # R writes no name above its row names.
        is_from_r = (top.spans == body.span - 1) & (self.words > 0) & np.roll(self.is_data, -1)
        blanks = (top.text[:, body.numeric] == "").sum(axis=1) * ~self.is_title
        is_wordy = is_known | (2 * (self.words + is_from_r) > len(body.numeric) - blanks)
        # Prose falls into words at every space, so it must have just as many as the table has columns.
        fits = (top.spans == body.span) | (~self.is_comment & (is_from_r | (not self.is_aligned)))
        rows = np.flatnonzero(is_wordy & fits & ((self.is_data & ~is_known).cumsum() == 0)).tolist()
        # Metadata may have names of its own, with a line of values between them and the table's.
        has_number = top.is_number.sum(axis=1) > 0
        plain = [row for row in rows if not (has_number[row] or self._are_units(row))]
        last = max((row for row in plain if self._names(row) >= len(body.numeric) - 1), default=0)
        return max((row for row in rows if not has_number[row:last].any()), key=self._merit, default=None)

    def _merit(self, row: int) -> tuple:
        is_too_wide = self.top.spans[row] > self.body.length
        flaws = self._are_units(row), self.is_comment[row], self.has_blank_below[row]
        return not is_too_wide, self._names(row), *np.logical_not(flaws)

    def _names(self, row: int) -> int:
        """How many distinct names a row has, but for the first, which is often left out."""
        return len(set(self.top.text[row, 1 : self.body.span]) - {""})

    def _are_units(self, row: int) -> bool:
        words = self.top.text[row, self.top.is_word[row]]
        return 2 * sum(map(bool, map(_UNIT.fullmatch, words))) >= len(words) > 0

    def _has_units(self, row: int) -> bool:
        """Whether a row just below the header describes the columns, with units or with codes."""
        cells, body = self.top.text[row], self.body
        label, labels = cells[body.first], body.text[:, body.first]
        lacked = r"\d" if label else "."  # what this label lacks: a digit, or any text
        is_odd = not re.search(r"\d", label) and all(re.search(lacked, each) for each in labels)
        is_named = _NAMES_CODES.fullmatch(label) and not any(map(_NAMES_CODES.fullmatch, labels))
        may_be_codes = not (self.options.long or (self.top.values[row] % 1 > 0).any())
        if may_be_codes and (is_named or (is_odd and all(map(_DATE.fullmatch, labels)))):
            return True
        words = set(cells[body.numeric][self.top.is_word[row, body.numeric]])
        are_readings = any(word[0] in "<>" for word in words) or words & set(
            self.top.text[row + _MOST_UNIT_ROWS :].flat
        )
        if are_readings or self.words[row] <= 2 * self.numbers[row]:
            return False
        return (is_odd and label not in words) or len(words) > 1 or self._are_units(row)
