"""Where a table starts in a grid of text: titles, then perhaps a header, then the data."""

import warnings
from itertools import pairwise, takewhile
from typing import NamedTuple

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.grid import ReadOptions
from steadyrank.files.spelling import is_blank, is_number

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 60
_NUMBER, _WORD, _GAP, _BLANK = "nwg "


class Heading(NamedTuple):
    """`names` is None without a header, and `start` is the first row of data."""

    names: list[str] | None
    start: int


class _Row(NamedTuple):
    place: int
    cells: list[str]
    kinds: str  # a letter for each cell

    @property
    def filled(self) -> int:
        return len(self.kinds) - self.kinds.count(_BLANK)

    def distinct_names(self, numeric: list[int]) -> tuple[int, int]:
        """Over the number columns, then over all but the first, whose name is often left out."""
        words = {self.cells[column] for column in numeric if self.kinds[column] == _WORD}
        return len(words), len(set(self.cells[1:]) - {""})

    def count_in(self, columns: list[int], kind: str) -> int:
        return sum(self.kinds[column] == kind for column in columns)


def find_heading(grid: list[list[str]], options: ReadOptions) -> Heading:
    """Judge by the first rows of a file."""
    gaps, header = set(options.gaps), options.header
    rows = [_row(place, cells, gaps) for place, cells in enumerate(grid) if not all(map(is_blank, cells))]
    if not rows:
        raise InputError("the file is empty")
    lower_half = list(zip(*(row.kinds for row in rows[len(rows) // 2 :]), strict=True))
    numeric = [place for place, kinds in enumerate(lower_half) if kinds.count(_NUMBER) > kinds.count(_WORD)]
    width = sum(set(kinds) != {_BLANK} for kinds in lower_half)
    rows = _without_titles(rows, width)

    # Below any "name, value" lines. Group names repeat or leave cells empty, so the header has more names.
    top = takewhile(lambda row: _names_columns(row, numeric) or row.filled <= 2 < width, rows)
    wordy = [
        row
        for row in top
        if _names_columns(row, numeric) and (row is rows[0] or row.filled > max(width - 2, 2))
    ]
    first = max(wordy, key=lambda row: row.distinct_names(numeric), default=rows[0])
    if header is None and not numeric:
        # Ids alone, or gaps so far. Ids often end in a digit, and names seldom.
        header = (
            len(rows) == 1 or first.filled > width or not any(cell[-1:].isdigit() for cell in first.cells)
        )
    elif header is None:
        header = bool(wordy) or _has_corner(rows)
        if not (header or options.long) and (header := _numbers_are_names(rows, numeric)):
            message = f"the numbers on line {first.place + 1} are read as column names"
            warnings.warn(
                f"{message}; pass {option('header', False)} if they are data", DataWarning, stacklevel=2
            )
    if not header:
        return Heading(None, rows[0].place)
    return Heading([cell.strip() for cell in grid[first.place]], first.place + 1)


def _row(place: int, cells: list[str], gaps: set[str]) -> _Row:
    cells = [cell.strip() for cell in cells[:_SAMPLE_COLUMNS]]
    kinds = (
        _BLANK if is_blank(cell) else _GAP if cell in gaps else _NUMBER if is_number(cell) else _WORD
        for cell in cells
    )
    return _Row(place, cells, "".join(kinds).ljust(_SAMPLE_COLUMNS))


def _without_titles(rows: list[_Row], width: int) -> list[_Row]:
    """Drop comments, lines of one cell, and a block of "name, value" lines that ends with a blank one."""
    start = 0
    for number, (row, below) in enumerate(pairwise(rows)):
        kinds = row.kinds.strip()
        if row.cells[0].startswith("#") and kinds[0] == _WORD and len(kinds) != width:
            start = number + 1
        elif kinds[0] != _WORD or len(kinds) > 2 or (len(kinds) == width and number == start):
            break
        elif len(row.cells) == 1 or below.place > row.place + 1:
            start = number + 1
    return rows[start:]


def _names_columns(row: _Row, numeric: list[int]) -> bool:
    """Words over number columns. One stray word among numbers or gaps does not make a header."""
    words, numbers, gaps = (row.count_in(numeric, kind) for kind in (_WORD, _NUMBER, _GAP))
    return words > numbers + gaps


def _has_corner(rows: list[_Row]) -> bool:
    """An empty cell above 0, 1, 2 ... is how pandas writes an index."""
    first, *others = rows
    counts = all(row.cells[0] == str(number) for number, row in enumerate(others))
    return first.kinds[0] == _BLANK and len(others) > 1 and counts


def _numbers_are_names(rows: list[_Row], numeric: list[int]) -> bool:
    """Years, wavelengths, sample numbers or 0, 1, 2: a first row that is regular as no other row is."""
    first, *others = rows
    if first.kinds[0] != _NUMBER:  # a label column; then some names, such as "total", may be words
        numeric = [column for column in numeric if column and first.kinds[column] != _WORD]
    if not others or len(numeric) < 2 or first.count_in(numeric, _NUMBER) < len(numeric):
        return False
    names, steps = [first.cells[column] for column in numeric], _steps(first, numeric)
    if all(map(str.isdigit, names)) and len(set(names)) == len(names):
        is_labelled = first.kinds[0] != _NUMBER or names[:2] == ["0", "1"]
        decimals = sum(any("." in cell for cell in row.cells[1:]) for row in others)
        if is_labelled and decimals > max(0.9 * len(others), 2):
            return True
        if len(set(steps)) == 1 and len(names) >= (3 if is_labelled else 5):
            return not any(len(set(_steps(row, numeric))) == 1 for row in others[:3])
    return (
        len(names) >= 10
        and _is_ordered(steps)
        and not any(_is_ordered(_steps(row, numeric)) for row in others)
    )


def _steps(row: _Row, numeric: list[int]) -> list[float]:
    try:
        values = [float(row.cells[column].replace(",", ".")) for column in numeric]
    except (ValueError, IndexError):
        return []
    return [after - before for before, after in pairwise(values)]


def _is_ordered(steps: list[float]) -> bool:
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)
