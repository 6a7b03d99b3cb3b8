"""CSV and its relatives, cut into cells. Polars does the parsing, once the text is regular."""

import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.core.memory import require_memory
from steadyrank.files.grid import Grid, positions
from steadyrank.files.spelling import COMMENT

# Stand-ins while parsing: for a separator of several characters, and for what would mislead the parser.
_SEPARATOR, _QUOTE, _LINE_BREAK = "\x1f", "\x1e", "\x1d"
_NUMBERS_SIDE_BY_SIDE = re.compile(r"(^|\s)[-+]?(\d*[.,]\d+ +|[\d.]+ {2,})[-+]?\.?\d[\d.,]*(\s|$)")
_SAMPLE_LINES, _SAMPLE_BYTES = 40, 20_000


def read_delimited(text: bytes, first_line: int) -> Grid:
    """`text` is UTF-8, and its lines end in LF. The separator is that of the lines from `first_line` on."""
    text = text[text.find(b"\n") :] if text.startswith((b"sep=", b'"sep=')) else text  # Excel's hint
    text = text if text.endswith(b"\n") else text + b"\n"
    separator = mark = _separator(islice(io.BytesIO(text), first_line - 1, first_line + 2000))
    if separator in ("::", " "):
        text = text.replace(b"::", _SEPARATOR.encode()) if separator == "::" else _unaligned(text)
        mark = _SEPARATOR
    regular = rf'\A(("([^"\n]|"")*"|[^"{mark}\n]*)[{mark}\n])*\z'
    is_shielded = b'"' in text and not pl.Series([text]).cast(pl.String).str.contains(regular).item()
    if is_shielded:
        quoted = rf'(?<![^{mark}\n]) *("(?:[^"]+|"")*+") *(?=[{mark}\n])|"'
        text = re.sub(quoted, _shielded, text.decode()).encode()
    lines, lengths = _lines_and_lengths(text, mark)
    what = f"reading {len(lines):,} lines of up to {lengths.max():,} cells"
    require_memory(24.0 * len(lines) * lengths.max(), what, "save the table as Parquet")
    schema = dict.fromkeys(positions(lengths.max()), pl.String)
    cells = pl.read_csv(text, has_header=False, separator=mark, schema=schema, missing_columns="insert")
    if is_shielded:
        cells = cells.select(pl.all().str.replace_many([_QUOTE, _LINE_BREAK], ['"', "\n"]))
    if not text.isascii() or any(char.encode() in text for char in ' \t,;"' if char != mark):
        stripped = pl.all().str.strip_chars()  # bare separators are left by saving twice with different ones
        cells = cells.select(pl.when(stripped.str.strip_chars_end(",;") != "").then(stripped))
    return Grid(cells, lines, lengths, separator)


def _lines_and_lengths(text: bytes, mark: str) -> tuple[NDArray, NDArray]:
    """Each row's line in the file and its number of cells, neither of which Polars tells."""
    chars = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero((chars == ord(mark)) | (chars == ord("\n")))  # of cells
    if b'"' in text:
        ends = ends[~np.logical_xor.accumulate(chars == ord('"'))[ends]]
    last = np.flatnonzero(chars[ends] == ord("\n"))
    lines = np.arange(1, len(last) + 1)
    if _LINE_BREAK.encode() in text:
        lines[1:] += np.flatnonzero(chars == ord(_LINE_BREAK)).searchsorted(ends[last[:-1]])
    return lines, np.diff(last, prepend=-1)


def _shielded(match: re.Match[str]) -> str:
    """A quoted cell on one line. Any other quotation mark is part of the text, as in 12" pipe."""
    return match[1].replace("\n", _LINE_BREAK) if match[1] else _QUOTE


def _separator(first_lines: Iterable[bytes]) -> str:
    """What splits most lines, and evenly. A tie, as in 1,5;2,5, goes to CleverCSV."""
    lines = map(bytes.decode, first_lines)
    head = (line for line in lines if not re.match(COMMENT, line) and re.search(r"\w", line))
    sample = re.sub(r'"[^"]*"', "q", "".join(islice(head, 300))).splitlines()
    sample = sample[len(sample) // 3 :]
    sample = sample[:: len(sample) // _SAMPLE_LINES + 1]

    def mostly(found: list) -> bool:
        return 2 * sum(map(bool, found)) > len(found)

    if mostly([_NUMBERS_SIDE_BY_SIDE.search(line[:1000]) for line in sample]):
        return " "
    counts = {mark: [line.count(mark) for line in sample] for mark in ("\t", "::", ";", ",", "|")}
    marks = [mark for mark in counts if mostly(counts[mark])]
    if not marks:
        return (
            " " if mostly([re.search(r"\S\s", line) and re.search(r"\d", line) for line in sample]) else ","
        )
    evenness = {mark: Counter(counts[mark]).most_common(1)[0][1] for mark in marks}
    even = [mark for mark in marks if evenness[mark] >= 0.9 * max(evenness.values())]
    if len(even) == 1 or even[0] in ("\t", "::"):  # nobody writes these inside a cell
        return even[0]
    from clevercsv import Detector

    enough = _SAMPLE_BYTES // len(max(sample, key=len)) + 2
    dialect = Detector().detect("\n".join(sample[:enough]), delimiters=even, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else even[0]


def _unaligned(text: bytes) -> bytes:
    """Runs of blanks as one separator. A single space stays inside a cell if that evens out the lines."""
    lines = pl.Series([text]).cast(pl.String).str.split("\n").explode()
    first = r"^\s*[#%] *\S+|"
    cuts = [lines.str.extract_all(rf'{first}"[^"]*"|{cell}') for cell in (r"\S+", r"\S+( \S+)*")]
    is_table = ~lines.str.contains(COMMENT) & lines.str.contains(r"\S(  |\t)")
    evenness = [max(cut.list.len().filter(is_table).unique_counts(), default=0) for cut in cuts]
    return cuts[int(np.argmax(evenness))].list.join(_SEPARATOR).str.join("\n").item().encode()
