"""The steps that a column's values come in: a few levels, or whole numbers."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.core.observations import Observations

_MOST_LEVELS, _USES_PER_LEVEL = 21, 5
_FEWEST_WHOLE = 5  # fewer values may be whole by chance
_HAIR = 1e-9


class Steps:
    """If `shared`, all columns are on one scale."""

    def __init__(self, seen: Observations, shared: bool) -> None:
        self._shared = shared
        columns = [seen.values] if shared else list(by_column(seen.values, seen.cols, seen.shape[1]))
        self._whole = np.array([len(each) >= _FEWEST_WHOLE and not np.any(each % 1) for each in columns])
        self._levels = {
            col: levels.astype(float)
            for col, levels in enumerate(map(np.unique, columns))
            if 0 < len(levels) <= min(_MOST_LEVELS, len(columns[col]) / _USES_PER_LEVEL)
        }

    def rounded(self, values: NDArray, cols: NDArray, rng: np.random.Generator) -> NDArray:
        """To the step below or above, at the odds that keep the mean."""
        cols, chances = 0 * cols if self._shared else cols, rng.uniform(_HAIR, 1 - _HAIR, len(values))
        out = np.where(self._whole[cols], np.floor(values + chances), values)
        order = np.argsort(cols, kind="stable")
        edges = np.searchsorted(cols[order], np.arange(len(self._whole) + 1))
        for col, levels in self._levels.items():
            own = order[edges[col] : edges[col + 1]]
            ranks = np.interp(values[own], levels, np.arange(len(levels)))
            out[own] = levels[(ranks + chances[own]).astype(int)]
        return out
