"""How gaps and numbers are spelled in a cell. The patterns suit both `re` and Polars."""

import re
import unicodedata

GAPS = (
    *("NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "<NA>", "null", "NULL", "Null", "None", r"\N"),
    *("#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"),
)

_WHOLE = r"[+-]?(?:[0-9]+|[1-9][0-9]{0,2}(?:[%s '’][0-9]{3})+)"  # noqa: RUF001
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
NUMBER_WITH = {
    mark: rf"^(?:{_WHOLE % other}(?:[{mark}][0-9]*)?|[+-]?[{mark}][0-9]+){_EXPONENT}$"
    for mark, other in (".,", ",.")
}
"""A whole cell that holds a number, by its decimal mark; the other mark may group thousands."""

PLAIN_DECIMAL = r"^-?([0-9]+\.([0-9]{1,2}|[0-9]{4,})|0\.[0-9]+|[0-9](\.[0-9]+)?[eE][+-][0-9]+)$"
"""A number whose point cannot be grouping thousands."""

MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile("|".join([*NUMBER_WITH.values(), r"^[+-]?[Ii]nf(?:inity)?$"]))

FORMULA = r"^([\t\r]*(?:=.|[-+@][0-9.,]*[^0-9.,]))"
"""Text that a spreadsheet would run on opening a CSV file. A signed number is safe."""
ESCAPED_FORMULA = f"^'{FORMULA[1:]}"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(unicodedata.normalize("NFKC", cell).replace(MINUS, "-")))


def is_blank(cell: str) -> bool:
    """Bare separators count: they are left by saving a file twice with different ones."""
    return not cell.strip().strip(",;")
