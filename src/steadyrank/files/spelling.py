"""How gaps and numbers are spelled in a cell."""

import polars as pl

from steadyrank.tables.censored import SIGN

GAPS = (
    *("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "<NA>", "null", "NULL", "Null", "None", r"\N", "?", "."),
    *("..", "#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#SPILL!", "#CALC!"),
)
TRUTHS = {spell(str(truth)): truth for truth in (True, False) for spell in (str, str.lower, str.upper)}
SIGNED_NUMBER = SIGN + r"[+-]?[0-9.,]*[0-9](?:[eE][+-]?[0-9]+)?$"  # such as <0.05
UNCALCULATED = "#UNCALCULATED"  # stands for a formula that was saved without its value
COMMENT = r"^(#([^0-9N]|N[^/AU]|$)|[!%]|/[/*]|```|[-=*_]{3})"  # but not #1 or #N/A

FORMULA = r"^([\t\r]*(?:=.|[-+@][0-9.,]*[^0-9.,]))"
"""Text that a spreadsheet would run on opening a CSV file. A signed number is safe."""
ESCAPED_FORMULA = f"^'{FORMULA[1:]}"

_NUMBER = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}([,\s'’][0-9]{3})+)(\.[0-9]*)?([eE][+-]?[0-9]+)?$"  # noqa: RUF001
_TYPOGRAPHIC = dict(zip("−－＋．０１２３４５６７８９", "--+.0123456789", strict=True))  # noqa: RUF001


def as_floats(text: pl.Series, mark: str) -> pl.Series:
    """The cells as numbers with this decimal mark, else null. The other mark may group thousands."""
    if mark == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    others = (values.is_null() & text.is_not_null()).arg_true()
    digits = text.gather(others).str.replace_many(_TYPOGRAPHIC).str.extract(_NUMBER, 0)
    return values.scatter(others, digits.str.replace_all(r"[^0-9eE.+-]", "").cast(pl.Float64, strict=False))
