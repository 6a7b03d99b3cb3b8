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
NUMBER = _number("a number", lambda _: True)
PANDAS_NA = Allowed("pandas.NA", lambda value: type(value).__name__ == "NAType")
POSITIVE = _number("a finite number above 0", lambda value: 0 < value < inf)
NOT_NEGATIVE = _number("a finite number of at least 0", lambda value: 0 <= value < inf)
PROBABILITY = _number("a number strictly between 0 and 1", lambda value: 0 < value < 1)
COUNT = _number("a whole number of at least 1", lambda value: value >= 1, Integral)
SEED = _number("a whole number from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32, Integral)
GENERATOR = Allowed("a RandomState", lambda value: isinstance(value, np.random.RandomState))


def check_parameters(estimator: Any, allowed: Mapping[str, Allowed]) -> None:
    for name, value in estimator.get_params(deep=False).items():
        if name in allowed and not allowed[name].holds(value):  # a user's subclass may add parameters
            raise InputError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{allowed[name].description}. Got {value!r} instead."
            )
