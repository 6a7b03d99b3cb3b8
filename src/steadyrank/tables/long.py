"""Which columns of a long table are its row, its column and its value."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from steadyrank.core.errors import InputError, option
from steadyrank.tables.ids import named_as_counter, named_as_id, named_as_time

_ROW = r"(user|customer|account|member|reviewer|visitor|row)[\W_]?(id|name)?"
_COL = r"((item|movie|film|product|book|song|track|artist|game|business|col|column)[\W_]?(id)?|isbn|asin)"
_VALUES = (
    r"rating",
    r"value|score|stars|overall",
    r"(?!(average|avg|mean|num|n)[\W_])\w+[\W_](rating|score)",
)


def triple_columns(
    names: Sequence[Any], is_distinct: Callable[[Any], bool], expected: Sequence[Any] = ()
) -> list[Any]:
    """By the `expected` names, then by usual ones, then in order. A table of pairs has no value column.

    `is_distinct(name)` tells whether a column has another value on every line, as no row or column id has.
    """
    row, col, value = (
        _named(names, [*(re.escape(str(name)) for name in expected[role : role + 1]), *patterns])
        for role, patterns in enumerate(([_ROW], [_COL], _VALUES))
    )
    roles = [row, None if col == row else col, None if value in (row, col) else value]
    if roles.count(None) == 2 and roles[2] is None and not set(names) & set(expected):
        roles = [None] * 3  # one usual name does not say which way round the table is
    rest = [name for name in names if name not in roles]
    for name in rest[:1] if len(names) > 2 else []:
        is_spare = len(rest) > roles.count(None) and (named_as_id(name) or named_as_counter(name))
        if name == "" or (is_spare and is_distinct(name)):
            rest.remove(name)
    if roles[2] is not None and None in roles:
        rest = _ids_among(rest, roles, names)
    for role in (0, 1):
        if roles[role] is None and rest:
            roles[role] = rest.pop(0)
    is_as_fitted = roles[:2] == list(expected[:2])  # so the value would have its name too
    if roles[2] is None and not is_as_fitted:
        labels = (named_as_id, named_as_time, named_as_counter)
        roles[2] = next((name for name in rest if not any(named(name) for named in labels)), None)
    return [name for name in roles if name is not None]


def named_as_pair(first: Any, second: Any) -> bool:
    return _named([first], [_ROW]) is not None and _named([second], [_COL]) is not None


def _named(names: Sequence[Any], patterns: Sequence[str]) -> Any:
    found = (
        name for pattern in patterns for name in names if re.fullmatch(pattern, str(name), re.IGNORECASE)
    )
    return next(found, None)


def _ids_among(rest: list[Any], roles: list[Any], names: Sequence[Any]) -> list[Any]:
    """For ids without a usual name: the columns named as ids, those ahead of the value, or the only ones."""
    needed, ahead = roles.count(None), [name for name in rest if names.index(name) < names.index(roles[2])]
    timeless = [name for name in rest if not named_as_time(name)] if needed == 1 else []
    for choice in (list(filter(named_as_id, rest)), ahead, timeless):
        if len(choice) == needed:
            return choice
    if len(rest) > needed:
        advice = f"name the row, the column and the value, each with {option('columns')}"
        raise InputError(f"any of {', '.join(map(repr, rest[:12]))} may be the ids of {roles[2]!r}; {advice}")
    return rest
