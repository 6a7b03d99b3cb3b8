"""The steps of a formula, recorded by running its NumPy code on stand-ins for arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Step = tuple[Any, ...]
"""A NumPy function's name and the places of its operands; or "number" and its value; or the name of a kind of
input, "cell", "column" or "common", and which of that kind it is.
"""


class Trace(NamedTuple):
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    """Places among the steps."""

    def evaluate(self, sources: dict[str, Callable[[Any], Any]], apply: Callable[..., Any]) -> list[Any]:
        """The results, from a source for numbers and for each kind of input, and `apply(name, *operands)`."""
        values: list[Any] = []
        for name, *rest in self.steps:
            values.append(
                sources[name](*rest) if name in sources else apply(name, *(values[k] for k in rest))
            )
        return [values[place] for place in self.results]


def trace(formula: Callable[..., Any], parameters: Any, arrays: int) -> Trace:
    """Of `formula(parameters, *arrays)`. `parameters` is a named tuple of arrays by column and of numbers."""
    steps: dict[Step, int] = {}
    kinds = ["column" if np.ndim(each) else "common" for each in parameters]
    own = parameters._make(_Symbol(steps, (kind, kinds[:at].count(kind))) for at, kind in enumerate(kinds))
    results = formula(own, *(_Symbol(steps, ("cell", at)) for at in range(arrays)))
    return Trace(tuple(steps), tuple(result.place for result in results))


class _Symbol(NDArrayOperatorsMixin):
    """A step that is taken twice is recorded once."""

    def __init__(self, steps: dict[Step, int], step: Step) -> None:
        self.steps, self.place = steps, steps.setdefault(step, len(steps))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "_Symbol":
        if ufunc is np.power and isinstance(operands[1], int) and operands[1] == 2:
            return self._after("multiply", self, self)
        return self._after(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "_Symbol":
        if function is np.clip:
            return self._after("minimum", self._after("maximum", *operands[:2]), operands[2])
        return self._after(function.__name__, *operands, **options)

    def __bool__(self) -> bool:
        raise TypeError("a formula takes the same steps for all cells; choose with np.where")

    def _after(self, name: str, *operands: Any) -> "_Symbol":
        symbols = (
            x if isinstance(x, _Symbol) else _Symbol(self.steps, ("number", float(x))) for x in operands
        )
        return _Symbol(self.steps, (name, *(symbol.place for symbol in symbols)))
