"""CSV and its relatives. The first lines show the dialect, and Polars parses the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest

import polars as pl

from steadyrank.core.errors import InputError
from steadyrank.files.grid import Grid, ReadOptions
from steadyrank.files.heading import SAMPLE_ROWS, find_heading
from steadyrank.files.spelling import PLAIN_DECIMAL, is_blank, is_number

_UNIT = "\x1f"  # stands in for "::", as parsers take separators of one character
_SEPARATORS = ("\t", ";", _UNIT, ",", "|")
_SAMPLE_CELLS = 500_000

Record = tuple[int, int, list[str]]  # the first line, the last line and the cells


def read_delimited(text: bytes, options: ReadOptions) -> Grid:
    """`text` is UTF-8, and its lines end in LF."""
    if text.startswith((b"sep=", b'"sep=')):  # Excel's hint; the line stays, so that lines keep their numbers
        text = text[text.find(b"\n") :]
    separator = _separator(text)
    if separator == _UNIT:
        text = text.replace(b"::", _UNIT.encode())
    elif separator == " ":
        text = re.sub(rb"[ \t]+", b" ", text).replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    rows = min(
        SAMPLE_ROWS, 10 + _SAMPLE_CELLS * (text.count(b"\n") + 1) // (text.count(separator.encode()) + 1)
    )
    sample = list(islice(_records(text, separator), rows))
    names, start = find_heading([cells for *_, cells in sample], options)
    below = [record for record in sample[start:] if not all(map(is_blank, record[2]))]
    if not below:
        raise InputError("the file has a header and no data")
    data = [cells for *_, cells in below]
    width = Counter(map(len, data)).most_common(1)[0][0]
    used = max(min(_used(cells), width) for cells in data)
    if names is not None:
        names = _full_header(names, data, used)
        used = max(used, _used(names))
    width = max(width, used)

    first_line = below[0][0]
    offset = sum(map(len, islice(io.BytesIO(text), first_line - 1)))
    body = text[offset:].rstrip(b"\n")
    height = body.count(b"\n") + 1
    lines = pl.int_range(first_line, first_line + height, eager=True)
    decimals, cells = _decimal_columns(data, names, options), pl.DataFrame()
    if body.count(separator.encode()) == height * (width - 1):
        cells = _parse(body, separator, width, decimals, options.gaps, ragged=False)
    if cells.height != height:
        lines = _checked_lines(body, separator, first_line, used, width)
        cells = _parse(body, separator, width, decimals, options.gaps, ragged=True)
    if cells.height != len(lines):
        raise InputError('a quotation mark is out of place: quote the whole cell, and write " in it as ""')
    bare = body.isascii() and not any(mark in body for mark in b' \t,;"' if chr(mark) != separator)
    return Grid(cells, names, lines, {";": ",", ",": None, "\t": None}.get(separator, "."), bare)


def _separator(text: bytes) -> str:
    """Of the separators that split most lines, the one that leaves the most digits in number cells."""
    lines = [line[:1000].decode(errors="ignore") for line in islice(io.BytesIO(text), 60) if line.strip()]

    def merit(separator: str) -> tuple[bool, int]:
        marked = (line.replace("::", _UNIT) for line in lines)
        rows = [[cell.strip() for cell in row] for row in csv.reader(marked, delimiter=separator)]
        rows = rows[len(rows) // 2 :]
        digits = sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if is_number(cell))
        return 2 * sum(len(row) > 1 for row in rows) > len(rows), digits

    best = max(_SEPARATORS, key=merit)
    if merit(best)[0]:
        return best
    return " " if merit(" ") > (True, merit(",")[1] - 1) and merit(" ")[1] else ","


def _records(text: bytes, separator: str, first_line: int = 1) -> Iterator[Record]:
    reader = csv.reader(map(bytes.decode, io.BytesIO(text)), delimiter=separator)
    line = first_line
    try:
        for cells in reader:
            yield line, first_line + reader.line_num - 1, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; is a quotation mark left open?") from None


def _used(cells: list[str]) -> int:
    """How many cells there are up to the last one that holds anything."""
    return next((place for place in range(len(cells), 0, -1) if not is_blank(cells[place - 1])), 0)


def _full_header(names: list[str], data: list[list[str]], used: int) -> list[str]:
    """R writes no name above its row names. Any other short header leaves it open which column is which."""
    if len(names) >= used:
        return names
    first = [cells[0] for cells in data]
    if (
        len(names) == used - 1
        and len(set(first)) == len(first)
        and (first[0] == "1" or not is_number(first[0]))
    ):
        return ["", *names]
    raise InputError(
        f"the header has {len(names)} cells and the lines below {used}; look for stray separators"
    )


def _checked_lines(body: bytes, separator: str, first_line: int, used: int, width: int) -> pl.Series:
    """The line of each record. A record with cells too few or too many may have slipped sideways."""
    lines = []
    for line, last_line, cells in _records(body, separator, first_line):
        if (
            not used <= len(cells) <= width
            and (filled := _used(cells))
            and (len(cells) < used or filled > width)
        ):
            cause = (
                "a quotation mark left open" if last_line > line else "a cut-off file or a stray separator"
            )
            raise InputError(
                f"line {line} has {len(cells)} cells where the table has {used}; look for {cause}"
            )
        lines.append(line)
    return pl.Series(lines)


def _decimal_columns(data: list[list[str]], names: list[str] | None, options: ReadOptions) -> set[int]:
    """Columns that plainly hold decimals. Parsing them at once saves holding them as text."""
    if options.long or options.decimal == "," or (names is None and (options.labels or options.columns)):
        return set()
    labels = {
        place
        for place, name in enumerate(names or [])
        if name in options.labels or (options.columns and name not in options.columns)
    }
    columns, is_decimal = enumerate(zip_longest(*data[:20], fillvalue="")), re.compile(PLAIN_DECIMAL).match
    return {place for place, cells in columns if any(map(is_decimal, cells))} - labels


def _parse(
    body: bytes, separator: str, width: int, decimals: set[int], gaps: list[str], ragged: bool
) -> pl.DataFrame:
    """The cells, as floats in the columns `decimals` if they all are. No rows if the text does not parse."""
    quoted = b'"' in body and any(start + b'"' in b"\n" + body for start in (b"\n", separator.encode()))
    head = set(body[:_SAMPLE_CELLS].decode(errors="ignore").replace("\n", separator).split(separator))
    gap = next((word for word in gaps if decimals and word in head and word.lower() != "nan"), None)
    with suppress(pl.exceptions.PolarsError):
        cells = pl.read_csv(
            body,
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            schema={str(place): pl.Float64 if place in decimals else pl.String for place in range(width)},
            null_values={str(place): gap for place in decimals} if gap else None,
            truncate_ragged_lines=ragged,
            extra_columns="ignore" if ragged else "raise",
            missing_columns="insert",
        )
        # Only the text tells an empty row from a row of gaps.
        if not (gap and cells.select(pl.all_horizontal(pl.all().is_null()).any()).item()):
            return cells
    return _parse(body, separator, width, set(), gaps, ragged) if decimals else pl.DataFrame()
