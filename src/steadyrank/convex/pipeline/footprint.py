"""The least memory that a solve takes beside its input, checked before any of it is allocated."""

from typing import Any

from steadyrank.backends.cpu.mapped import is_mapped
from steadyrank.core.devices import OnDevice
from steadyrank.core.matrices import Matrix
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team

_FACTOR_BYTES = 16 * 4 * 16  # a row or column: 16 copies of a single-precision factor of the least width


def least_bytes(matrix: Matrix, count: int, dense: bool) -> int:
    """For a smooth loss in single precision at rank 16; other problems take more."""
    height, width = matrix.shape
    itemsize = (matrix.values if isinstance(matrix, Observations) else matrix).itemsize
    if dense:  # the twin and its multiplier, and the result's own copy of the data
        return height * width * (8 + (0 if is_mapped(matrix) else itemsize))
    triples = 0 if isinstance(matrix, Observations) else 12 + itemsize
    # The block's columns and values, then residuals, slopes and curvatures.
    return count * (4 + itemsize + max(12, triples)) + _FACTOR_BYTES * (height + width)


def require_memory_for_data(matrix: Matrix, count: int, dense: bool) -> None:
    what = f"solving {count:,} observations of a {matrix.shape[0]:,} x {matrix.shape[1]:,} matrix"
    values: Any = matrix.values if isinstance(matrix, Observations) else matrix
    if isinstance(values, OnDevice):
        from steadyrank.backends.torch.device import require_device_memory

        needed = least_bytes(matrix, count, dense)
        if not dense:  # each observation's row, and its place in the transpose
            needed += 12 * count
        elif values is matrix:  # the copy of the data is already there
            needed -= values.size * values.itemsize
        return require_device_memory(needed, what, values.device)
    if current_team().remote:
        what, way_out = f"{what}, one worker's share,", "add workers or give them more memory"
    elif max(matrix.shape) > 2 * count:
        way_out = "most rows or columns are empty, so number those in use consecutively"
    else:
        way_out = (
            "use float32 values, take fewer rows, or pass the data as a Dask collection to use a cluster"
        )
    require_memory(least_bytes(matrix, count, dense), what, way_out)
