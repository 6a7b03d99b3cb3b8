"""Whether a file's lines are row, column, value."""

import re
from collections.abc import Mapping

import polars as pl

from steadyrank.core.errors import InputError
from steadyrank.files.grid import positions
from steadyrank.files.options import ReadOptions
from steadyrank.tables.long import triple_columns

ROLES = ["row", "col", "value"]
MOVIELENS_NAME = re.compile(r"(?i)(u\.data|u[1-5ab]\.(base|test)|ratings\.dat)(\.gz)?")


def long_columns(columns: Mapping[str, pl.Series], options: ReadOptions) -> list[str] | None:
    """The row, column and value columns, if the table is said to be long or is plainly MovieLens."""
    if unknown := [name for name in (*options.labels, *options.columns) if name not in columns]:
        shown = ", ".join(map(repr, unknown))
        raise InputError(f"there is no column {shown}; the file has {', '.join(list(columns)[:12])}")
    if not (_is_movielens(columns) if options.long is None else options.long):
        return None
    names = [name for name in columns if name not in options.labels]
    return options.columns or triple_columns(
        names, lambda name: columns[name].is_unique().all(), options.expected
    )


def _is_movielens(columns: Mapping[str, pl.Series]) -> bool:
    """Its header, or none above two ids, up to five stars and a time in seconds."""
    if {name.lower() for name in columns} - {"timestamp"} == {"userid", "movieid", "rating"}:
        return True
    if list(columns) != positions(4):
        return False
    user, item, stars, time = (
        each[:100].cast(pl.Float64, strict=False).fill_null(-1) for each in columns.values()
    )
    is_id = (user % 1 == 0) & (item % 1 == 0) & (user > 0) & (item > 0)
    return (is_id & stars.is_between(0.5, 5) & time.is_between(7e8, 4e9)).all()
