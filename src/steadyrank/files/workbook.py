"""Excel and OpenDocument workbooks."""

import io
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from steadyrank.files.damage import damage_named, require_room_to_unzip
from steadyrank.files.grid import Grid, positions
from steadyrank.files.source import choose_part
from steadyrank.files.spelling import UNCALCULATED

# A formula and no value. XlsxWriter saves 0 for every value, and asks for a full calculation on opening.
_NO_VALUE = rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'


def read_workbook(path: Path, sheet: str | None) -> Grid:
    content = io.BytesIO(path.read_bytes())
    with damage_named("not a workbook, or a damaged one", CalamineError):
        require_room_to_unzip(path, growth=8)
        book = CalamineWorkbook.from_filelike(content)
        names = book.sheet_names
        tables = names if sheet or len(names) == 1 else [name for name in names if _holds_table(book, name)]
        rows = _rows(book, sheet := choose_part(sheet, names, tables, "sheet"))
        stored = np.array(rows if rows and rows[0] else [[""]], object)
        for row, col in _uncalculated(path, sheet):
            beyond = np.maximum(np.array([row, col]) + 1 - stored.shape, 0)
            stored = (
                np.pad(stored, [(0, more) for more in beyond], constant_values="") if beyond.any() else stored
            )
            stored[row, col] = UNCALCULATED
    text = {
        name: list(map(_shown, column))
        for name, column in zip(positions(stored.shape[1]), stored.T, strict=True)
    }
    lines, lengths = np.arange(len(stored)) + 1, np.full(len(stored), len(text))
    return Grid(pl.DataFrame(text, dict.fromkeys(text, pl.String)), lines, lengths, stored=stored)


def _rows(book: CalamineWorkbook, sheet: str, count: int | None = None) -> list[list[Any]]:
    """Error cells come as blanks."""
    return book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=count
    )


def _holds_table(book: CalamineWorkbook, sheet: str) -> bool:
    rows = ([_shown(cell) or "" for cell in row] for row in _rows(book, sheet, 200))
    return sum(sum(map(bool, row)) > 1 and any(re.fullmatch(r"[-\d.,]+", c) for c in row) for row in rows) > 1


def _shown(cell: Any) -> str | None:
    """A cell as text, to find the table by and for labels. A column of numbers is never read from this."""
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell).strip() or None


def _uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column of each formula that was saved without its value."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    with ZipFile(path) as archive:
        index, links = archive.read("xl/workbook.xml"), archive.read("xl/_rels/workbook.xml.rels")
        entry = next(
            tag for tag in ElementTree.fromstring(index).iterfind(".//{*}sheet") if tag.get("name") == sheet
        )
        part = next(tag for tag in ElementTree.fromstring(links) if tag.get("Id") in entry.attrib.values())
        xml = archive.read("xl/" + part.attrib["Target"].removeprefix("/xl/"))
    found = (
        re.findall(_NO_VALUE % (b"0?" if b'fullCalcOnLoad="1"' in index else b""), xml)
        if b"<f" in xml
        else []
    )
    return [
        (int(row) - 1, sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1)
        for letters, row, attributes in reversed(found)
        if b't="str"' not in attributes  # the value is the empty text
    ]
