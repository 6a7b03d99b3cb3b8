"""What the estimators' parameters may be. They are checked in `fit`, as scikit-learn asks."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from steadyrank.core.errors import InputError


class Allowed(NamedTuple):
    description: str
    holds: Callable[[Any], Any]

    def __or__(self, other: "Allowed") -> "Allowed":
        either = f"{self.description} or {other.description}"
        return Allowed(either, lambda value: self.holds(value) or other.holds(value))


def one_of(*names: str) -> Allowed:
    listed = ", ".join(map(repr, names))
    return Allowed(f"one of {listed}", lambda value: isinstance(value, str) and value in names)


def _number(description: str, holds: Callable[[Any], Any], kind: type = Real) -> Allowed:
    return Allowed(description, lambda value: isinstance(value, kind) and holds(value))


NONE = Allowed("None", lambda value: value is None)
BOOLEAN = Allowed("a boolean", lambda value: isinstance(value, bool | np.bool_))
LIST = Allowed("a list", lambda value: hasattr(value, "__len__") and not np.isscalar(value))
