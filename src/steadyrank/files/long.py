"""Tables whose lines are row, column, value."""

import re

import polars as pl

from steadyrank.core.errors import InputError
from steadyrank.files.grid import ReadOptions, positions

ROLES = ["row", "col", "value"]
_ROLE_NAMES = (
    re.compile(r"(?i)(user|customer|row)[ _]?(id)?"),
    re.compile(r"(?i)(item|movie|film|product|col|column)[ _]?(id)?"),
    re.compile(r"(?i)rating|value|score|stars"),
)
_MOVIELENS_HEADER = {"userid", "movieid", "rating"}
MOVIELENS_NAME = re.compile(r"(?i)(u\.data|u[1-5ab]\.(base|test)|ratings\.dat)(\.gz)?")


def long_columns(frame: pl.DataFrame, options: ReadOptions) -> list[str] | None:
    """The row, column and value columns, if the table is said to be long or is plainly MovieLens.

    Unless the caller names them, they are the first three, past any row counter that pandas wrote, or those
    whose names say so. A table of pairs has no value column.
    """
    names = frame.columns
    if unknown := [name for name in (*options.labels, *options.columns) if name not in names]:
        raise InputError(f"there is no column {unknown[0]!r}; the file has {', '.join(names[:12])}")
    if not (_is_movielens(frame) if options.long is None else options.long):
        return None
    if options.columns:
        return list(options.columns)
    if len(names) > 2 and not names[0]:
        names = names[1:]
    by_name = [next(filter(role.fullmatch, names), None) for role in _ROLE_NAMES]
    others = [name for name in names if name not in by_name]
    if by_name.count(None) > 1 or (None in by_name and len(others) > 1):
        return names[:3]
    return [name for name in (name or next(iter(others), None) for name in by_name) if name]


def _is_movielens(frame: pl.DataFrame) -> bool:
    """Its header, or none above two ids, up to five stars and a time in seconds."""
    if {name.lower() for name in frame.columns} - {"timestamp"} == _MOVIELENS_HEADER:
        return True
    if frame.columns != positions(4):
        return False
    user, item, stars, time = frame.head(100).cast(pl.Float64, strict=False).fill_null(-1)
    is_id = (user % 1 == 0) & (item % 1 == 0) & (user > 0) & (item > 0)
    return (is_id & stars.is_between(0.5, 5) & time.is_between(7e8, 4e9)).all()
