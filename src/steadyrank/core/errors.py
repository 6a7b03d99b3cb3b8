"""The errors and warnings meant for the user. Any other exception is a bug, or comes from the system."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class SteadyrankError(Exception):
    """Its message names a cause that the user can mend."""


class InputError(SteadyrankError, ValueError):
    """The data, a file or an argument cannot be used as it is."""


class InputTypeError(SteadyrankError, TypeError):
    """The data or an argument is of the wrong type."""


class TooLargeError(SteadyrankError, MemoryError):
    """The work would not fit in memory."""


class MissingPackageError(SteadyrankError, ModuleNotFoundError):
    """The work needs an optional package that is not installed."""


class SteadyrankWarning(UserWarning):
    """The base of our warnings."""


class ConvergenceWarning(SteadyrankWarning):
    """A solver stopped before its duality gap reached the tolerance."""


class DataWarning(SteadyrankWarning):
    """Part of the data was left out, or read in a way that the user should know of."""


class EmptyColumnWarning(DataWarning):
    """A column has no observation, and cannot be filled."""


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


_spelling = ContextVar[Callable[[str, Any], str]]("spelling", default=_as_keyword)


def option(name: str, value: Any = ...) -> str:
    """An argument as the user would write it, for a message: `long=True` in Python, `--long` in a shell."""
    return _spelling.get()(name, value)


@contextmanager
def options_spelled(spelling: Callable[[str, Any], str]) -> Iterator[None]:
    """Let `option` use `spelling(name, value)`, where a value of `...` is left to the user."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
