"""Columns of text that may be numbers: decimal commas, thousands marks, and stray words."""

import warnings
from dataclasses import dataclass

import polars as pl

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.grid import ReadOptions
from steadyrank.files.spelling import MINUS, NUMBER_WITH, is_number
from steadyrank.tables.ids import ID_SPELLING, named_as_id

_GLANCE = 200
_INFINITY = r"(?i)^[+-]?inf(inity)?$"
_WITH_UNIT = r"^[$€£] ?-?[0-9][0-9.,]*$|^-?[0-9][0-9.,]*( ?[%€°]| [a-zµ])\S{0,7}$"


@dataclass(frozen=True)
class Column:
    cells: pl.Series
    lines: pl.Series
    required: bool  # to hold numbers

    def refusal(self, where: pl.Series, reason: str) -> InputError:
        row = where.arg_true()[0]
        return InputError(f"line {self.lines[row]}, column {self.cells.name!r}: {self.cells[row]!r} {reason}")


@dataclass(frozen=True)
class _Reading:
    column: Column
    text: pl.Series  # with nulls for gaps, and plain digits, spaces and signs
    fits: dict[str, pl.Series]  # by decimal mark, which cells are numbers

    def only_with(self, mark: str) -> int:
        return int((self.fits[mark] & ~self.fits["." if mark == "," else ","]).sum())


def parse_numbers(
    columns: list[Column], options: ReadOptions, marks_met: set[str], usual_mark: str | None
) -> list[pl.Series]:
    """Floats for those of the columns that hold numbers. Columns of text are left out of the result."""
    readings = [reading for column in columns if (reading := _as_numbers(column, options.gaps))]
    shown = {mark for mark in ".," for reading in readings if reading.only_with(mark)}
    shown |= marks_met
    in_file = next(iter(shown)) if len(shown) == 1 else None
    return [_floats(reading, options.decimal or _mark(reading, in_file, usual_mark)) for reading in readings]


def _as_numbers(column: Column, gaps: list[str]) -> _Reading | None:
    cells = column.cells
    glance = cells.gather_every(len(cells) // _GLANCE + 1).drop_nulls()
    if (
        len(glance) > 20
        and not column.required
        and not any(is_number(cell) or cell in gaps for cell in glance)
    ):
        _point_out_units(glance)
        return None
    text = cells.set(cells.is_in(gaps).fill_null(False), None)
    if text.str.contains(r"[^ -~]").any():
        text = text.str.normalize("NFKC").str.replace(MINUS, "-", literal=True)
    infinite = text.str.contains(_INFINITY)
    fits = {mark: text.str.contains(pattern) | infinite for mark, pattern in NUMBER_WITH.items()}
    is_word = ~(fits["."] | fits[","])
    words, numbers = text.filter(is_word), text.filter(~is_word)
    if not column.required:
        if numbers.str.contains(ID_SPELLING).any() and numbers.str.contains(r"^[0-9]+$").all():
            return None
        few_words = len(numbers) >= len(words) or numbers.n_unique() > 3 * words.n_unique()
        if len(words) and (not few_words or named_as_id(cells.name)):
            _point_out_units(glance)
            return None
    if len(words):
        raise column.refusal(is_word, f"is not a number; {_advice(column, is_word, words[0])}")
    return _Reading(column, text, fits)


def _advice(column: Column, is_word: pl.Series, word: str) -> str:
    as_gap = option("missing", word)
    if is_word.sum() == 1 and is_word[0] and column.cells.name.isdigit():
        return f"pass {option('header', True)} if the line names the columns, or {as_gap} if that marks a gap"
    if is_word.sum() == 1 and is_word[0]:
        return f"delete the line if it holds units, or pass {as_gap} if that marks a gap"
    if column.required:
        return f"correct it, or pass {as_gap} if it marks a gap"
    return f"correct it, pass {as_gap} if it marks a gap, or {option('labels', column.cells.name)} for text"


def _point_out_units(cells: pl.Series) -> None:
    if len(cells) and cells.str.contains(_WITH_UNIT).all():
        message = f"column {cells.name!r} stays text because its numbers carry a unit, as in {cells[0]!r}"
        warnings.warn(message, DataWarning, stacklevel=2)


def _mark(reading: _Reading, in_file: str | None, usual_mark: str | None) -> str:
    """1,234 and 1.234 read both ways: go by the column's other cells, then the file's, then its separator."""
    points, commas = reading.only_with("."), reading.only_with(",")
    if points or commas:
        return "." if points >= commas else ","
    has_point, has_comma = (reading.text.str.contains(mark, literal=True) for mark in ".,")
    if in_file or not (has_comma.any() or has_point.any()):
        return in_file or "."
    if not has_comma.any() and (usual_mark != "," or has_point.all()):
        return "."
    if usual_mark and not has_point.any():
        return usual_mark
    advice = f"pass {option('decimal', '.')} or {option('decimal', ',')}"
    raise reading.column.refusal(has_comma | has_point, f"reads two ways; {advice}")


def _floats(reading: _Reading, mark: str) -> pl.Series:
    if not reading.fits[mark].all():
        raise reading.column.refusal(~reading.fits[mark], f"is not a number with the decimal mark {mark!r}")
    digits = reading.text.str.replace_all(rf"[^0-9A-Za-z+\-{mark}]", "")
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64)
