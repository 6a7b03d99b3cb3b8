"""Formulas on cells, written once in NumPy and run in one pass, with no temporaries and no interpreter."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.formula import run_on_host
from steadyrank.backends.cpu.kernels.lanes import aligned_zeros, padded_width
from steadyrank.backends.tracing import Trace, trace
from steadyrank.core.devices import OnDevice


class ColumnTable:
    """A formula's `parameters`: a named tuple of arrays with an entry for each column, and of numbers."""

    def __init__(self, parameters: Any) -> None:
        by_column = [each for each in parameters if np.ndim(each)]
        self.parameters = parameters
        self.lines = aligned_zeros((len(by_column[0]), padded_width(len(by_column))), np.float32)
        self.lines.T[: len(by_column)] = by_column
        self.common = np.array([each for each in parameters if not np.ndim(each)], np.float32)
        self.on_device: Any = None

    def at(self, cols: NDArray) -> Any:
        """With an entry for each cell, for a formula's plain NumPy code."""
        return self.parameters._make(each[cols] if np.ndim(each) else each for each in self.parameters)


class Formula:
    """Decorates `function(parameters, *arrays)`, which returns a tuple of arrays.

    It may use the functions in `cpu.kernels.instructions`. All is in single precision; true is 1.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._trace: Trace | None = None

    def __call__(self, table: ColumnTable, cols: NDArray, *arrays: NDArray) -> Any:
        """The results, along a first axis. `cols` may broadcast, and none is negative."""
        if self._trace is None:
            self._trace = trace(self.function, table.parameters, len(arrays))
        if isinstance(cols, OnDevice):
            from steadyrank.backends.torch.formula import run_on_device

            return run_on_device(self._trace, table, cols, arrays)
        return run_on_host(self._trace, table.lines, table.common, cols, arrays)
