"""Records whose arrays all have one entry for each column."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, kw_only=True)
class PerColumn:
    def __getstate__(self) -> dict[str, Any]:
        """The fields, without any caches."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def mapped(self, function: Callable[[NDArray], NDArray]) -> Self:
        """With `function` of each array in its place."""
        values = self.__getstate__()
        return replace(self, **{name: function(v) for name, v in values.items() if isinstance(v, np.ndarray)})


def widened(values: NDArray, used: NDArray, filler: NDArray | float = 0) -> NDArray:
    """`values` where `used` is true, and `filler` elsewhere."""
    out = np.empty((len(used), *values.shape[1:]), values.dtype)
    out[~used], out[slice(len(values)) if used[: len(values)].all() else used] = filler, values
    return out
