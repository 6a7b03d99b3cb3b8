"""Columns of text that may be numbers: decimal commas, thousands marks, and stray words.

Columns go by name in dictionaries, as Polars takes a series named `^a.*$` for a pattern.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steadyrank.core.errors import DataWarning, InputError, option
from steadyrank.files.options import ReadOptions
from steadyrank.files.spelling import SIGNED_NUMBER, TRUTHS, as_floats
from steadyrank.tables.censored import NOT_DETECTED, SIGN
from steadyrank.tables.ids import named_as_id, spelled_as_ids

_CELLS_AT_ONCE, _SAMPLE, _FAULTS_SHOWN = 1 << 20, 200, 30
_WITH_UNIT = r"^[$€£<>] ?-?[0-9][0-9.,]*$|^-?[0-9][0-9.,]*(-|\*+|( ?[%€°]| [a-zµ])\S{0,7})$|^\([0-9.,]+\)$"
ByName = dict[str, pl.Series]


def _with_points(text: pl.Series) -> pl.Series:
    """Were the points marking thousands, some numbers would be too small to have one."""
    return text.cast(pl.Float64, strict=False).set(
        ~text.str.contains(".", literal=True).fill_null(True), None
    )


def _with_signs(numbers: pl.Series, signs: pl.Series) -> pl.Series:
    """Censored values stay text, in the one spelling that frames are read in."""
    text = signs.fill_null("") + numbers.cast(pl.String).fill_null("")
    return text.set(text == "", None)


@dataclass
class NumberReader:
    """Reads a file's columns together, as they share a decimal mark, and gathers their faults."""

    lines: NDArray
    options: ReadOptions
    separator: str | None
    required: set[str]  # the columns that must hold numbers
    stored: ByName = field(default_factory=dict)  # a sheet's numbers, in the columns that also hold text
    faults: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)

    def read(self, columns: ByName) -> ByName:
        """Those of the columns that hold numbers."""
        rest = columns | {
            name: columns[name].set(self.stored[name].is_not_null(), None) for name in self.stored
        }
        whole = [name for name, cells in rest.items() if "." not in (cells[0] or "")]
        read = self._take_plain(rest, whole, lambda text: text.cast(pl.Int64, strict=False))
        mark = self.options.decimal or self._mark_shown(list(rest.values()))
        if mark or self.separator != ";":
            read |= self._take_plain(
                rest, list(rest), partial(as_floats, mark=mark) if mark else _with_points
            )
        signs = {}
        for name, cells in rest.items():
            cells, signs[name] = self._without_signs(name, cells)
            if len(self.faults) <= _FAULTS_SHOWN and (found := self._examined(name, cells, mark)) is not None:
                read[name] = found
        read |= {name: self.stored[name].fill_null(read[name]) for name in self.stored.keys() & read}
        return read | {
            name: _with_signs(read[name], sign)
            for name, sign in signs.items()
            if sign is not None and name in read
        }

    def fault(self, name: str, cells: pl.Series, where: pl.Series, problem: str, *remedies: str) -> None:
        row = where.arg_true()[0]
        self.faults.append(f"line {self.lines[row]}, column {name!r}: {cells[row]!r} {problem}")
        self.remedies += remedies if len(self.faults) <= _FAULTS_SHOWN else ()

    def raise_faults(self) -> None:
        if self.faults:
            shown = "; ".join(self.faults[:_FAULTS_SHOWN]) + "; and so on" * (
                len(self.faults) > _FAULTS_SHOWN
            )
            raise InputError(
                f"{shown}. Correct the file, or pass {', or '.join(dict.fromkeys(self.remedies))}"
            )

    def _without_signs(self, name: str, cells: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """The cells without what marks them as censored; and that, as "<", ">" or "ND", if any has it."""
        is_word = cells.str.contains(NOT_DETECTED) | cells.is_in(self.options.nondetect_words)
        is_word = (is_word & ~cells.is_in(self.options.gaps)).fill_null(False)
        is_signed = cells.str.contains(SIGNED_NUMBER).fill_null(False)
        if not (is_word | is_signed).any() or (named_as_id(name) and name not in self.required):
            return cells, None
        signs = cells.str.head(1).replace({"≤": "<", "≥": ">"}).set(~is_signed, None).set(is_word, "ND")
        return cells.str.replace(SIGN, "").zip_with(is_signed, cells).set(is_word, None), signs

    def _take_plain(
        self, columns: ByName, names: list[str], parse: Callable[[pl.Series], pl.Series]
    ) -> ByName:
        """Take out those of the named columns whose cells are all gaps or parse, and cannot be codes."""
        read, height = {}, len(self.lines)
        count = max(_CELLS_AT_ONCE // height, 1)
        for group in (names[start : start + count] for start in range(0, len(names), count)):
            # As one long column, since a call for each of 20,000 short ones is slow.
            text = pl.concat([columns[name] for name in group], rechunk=True)
            values = parse(text)
            is_odd = (values >= 1e15) & values.is_finite() | (values >= 1) & text.str.starts_with("0")
            if values.null_count() > text.null_count():
                is_odd |= values.is_null() & ~text.is_in(self.options.gaps)
            for place in np.flatnonzero(
                ~is_odd.fill_null(False).to_numpy().reshape(-1, height).any(axis=1)
            ).tolist():
                read[group[place]] = values.slice(place * height, height)
                del columns[group[place]]
        return read

    def _mark_shown(self, columns: list[pl.Series]) -> str | None:
        """The decimal mark, if a sample has numbers that read with this one and none that need the other."""
        parts = [
            each.gather_every(len(each) // _SAMPLE + 1) for each in columns[:: len(columns) // _SAMPLE + 1]
        ]
        if not parts:
            return None
        text = pl.concat(parts)
        given, point, comma = (
            each.is_not_null().to_numpy().reshape(len(parts), -1)
            for each in (text, as_floats(text, "."), as_floats(text, ","))
        )
        numeric = 2 * (point | comma).sum(axis=1) > given.sum(axis=1)
        shown = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only[numeric].any()]
        return shown[0] if len(shown) == 1 else None

    def _examined(self, name: str, cells: pl.Series, mark: str | None) -> pl.Series | None:
        """A column that is not plainly numbers. None if it is text, or at fault."""
        text = cells.set(cells.is_in(self.options.gaps).fill_null(False), None)
        if name not in self.stored and text.is_in(list(TRUTHS)).all():
            return text.replace_strict(TRUTHS, return_dtype=pl.Boolean)
        if name not in self.required and self._is_text(name, text.drop_nulls()):
            return None
        read = {mark: as_floats(text, mark) for mark in ".,"}
        fits = {mark: values.is_not_null() | text.is_null() for mark, values in read.items()}
        if (is_word := ~(fits["."] | fits[","])).any():
            remedy = f"{option('missing', text.filter(is_word)[0])} if it marks a gap"
            as_text = [f"{option('labels', name)} for text"] * (name not in self.required)
            as_text.insert(0, f"{option('nondetect', text.filter(is_word)[0])} if it is under a limit")
            self.fault(name, cells, is_word, "is not a number", remedy, *as_text)
            return None
        lead, differ = read["."].count() - read[","].count(), (read["."] != read[","]).fill_null(False)
        own = "." if lead > 0 else "," if lead < 0 else None
        mark = self.options.decimal or own or mark or self._usual_mark(text, read, differ)
        if mark and fits[mark].all():
            return read[mark]
        problem = f"is not a number with the decimal mark {mark!r}" if mark else "reads two ways"
        remedy = f"{option('decimal', '.')} or {option('decimal', ',')} for the decimal mark"
        self.fault(name, cells, ~fits[mark] if mark else differ, problem, remedy)
        return None

    def _is_text(self, name: str, given: pl.Series) -> bool:
        """Words leave it a column of numbers if they are few, much repeated, or hold a number each."""
        sample = given.gather_every(len(given) // (10 * _SAMPLE) + 1)
        is_word = as_floats(sample, ".").is_null() & as_floats(sample, ",").is_null()
        words, numbers = sample.filter(is_word), sample.filter(~is_word)
        if name in self.stored:
            numbers.append(self.stored[name].drop_nulls().cast(pl.String))
        has_units = words.str.contains(_WITH_UNIT).all()
        if has_units and not len(numbers):
            message = f"column {name!r} stays text because its numbers carry a unit, as in {words[0]!r}"
            warnings.warn(message, DataWarning, stacklevel=2)
        is_few = has_units or len(numbers) >= len(words) or numbers.n_unique() > 3 * words.n_unique()
        return (
            not (len(numbers) and is_few) or bool(len(words) and named_as_id(name)) or spelled_as_ids(given)
        )

    def _usual_mark(self, text: pl.Series, read: ByName, differ: pl.Series) -> str | None:
        """1,234 is a decimal between semicolons, and 1.234 elsewhere. Beside 987 either may be a thousand."""
        mark = "," if text.filter(differ).str.contains(",", literal=True).any() else "."
        is_usual = self.separator == {".": ",", ",": ";"}[mark]
        sizes, marked = np.abs(read[mark].to_numpy()), differ.to_numpy()
        has_larger = (sizes[~marked] > sizes[marked].max(initial=0) * is_usual).any()
        return (
            mark
            if not marked.any() or (not has_larger and (is_usual or (mark == "." and self.separator != ";")))
            else None
        )
