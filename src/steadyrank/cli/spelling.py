"""The library's arguments as the command line spells them, for `core.errors.option`."""

from typing import Any

# Flags that are not the argument's name with dashes.
_RENAMED = {"labels": "label", "columns": "column"}
_OPPOSITES = {"long": "wide"}
_LISTED_BY = {"log": "linear"}  # the flag is a switch, and another one takes the exceptions


def as_flag(name: str, value: Any) -> str:
    """`--part 'a'` for `part="a"`. A value of `...` is left to the user, and a list repeats the flag."""
    flag = _RENAMED.get(name, name).replace("_", "-")
    if value is ...:
        return f"--{_LISTED_BY.get(name, flag)}"
    if value is True:
        return f"--{flag}"
    if value is False:
        return f"--{_OPPOSITES.get(name, f'no-{flag}')}"
    if isinstance(value, list | tuple):
        return " ".join(as_flag(name, item) for item in value)
    return f"--{flag} {value!r}" if isinstance(value, str) else f"--{flag} {value}"
