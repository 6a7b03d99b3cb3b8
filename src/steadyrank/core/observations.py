"""The observed cells of a matrix, as triples."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyrank.core.devices import OnDevice
from steadyrank.core.errors import InputError, InputTypeError

MAX_SIDE = 2**31 - 1


@dataclass(frozen=True, init=False, eq=False)
class Observations:
    """Observation k is `values[k]`, seen in cell `(rows[k], cols[k])` of a matrix of `shape`.

    Indices start at 0. A cell may appear several times, and each observation counts. A NaN value is a
    gap. `shape` defaults to the smallest that holds every index. The arrays are never changed.
    """

    rows: NDArray[np.integer]
    cols: NDArray[np.integer]
    values: NDArray[np.floating]
    shape: tuple[int, int]

    def __init__(
        self, rows: ArrayLike, cols: ArrayLike, values: ArrayLike, shape: tuple[int, int] | None = None
    ) -> None:
        rows, cols, values = _as_array(rows), _as_array(cols), as_real(values, "values")
        if not (rows.ndim == 1 and rows.shape == cols.shape == values.shape):
            raise InputError(
                "rows, cols and values must be 1-D and of one length; "
                f"their shapes are {rows.shape}, {cols.shape} and {values.shape}"
            )
        if shape is not None and (len(shape) != 2 or not all(0 < side <= MAX_SIDE for side in shape)):
            raise InputError(f"shape must be two sizes from 1 to {MAX_SIDE:,}, not {shape}")
        height, width = (MAX_SIDE, MAX_SIDE) if shape is None else map(operator.index, shape)
        rows, cols = as_indices(rows, height, "rows"), as_indices(cols, width, "cols")
        if shape is None:
            height, width = int(rows.max(initial=0)) + 1, int(cols.max(initial=0)) + 1
        if np.isinf(values).any():
            first = np.isinf(values).argmax()
            raise infinite_cell(rows[first], cols[first])
        for name, value in (("rows", rows), ("cols", cols), ("values", values), ("shape", (height, width))):
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: NDArray) -> "Observations":
        """The observations that a boolean mask or an index array selects, in a matrix of the same shape."""
        return Observations(self.rows[which], self.cols[which], self.values[which], self.shape)


def as_real(values: ArrayLike, name: str) -> NDArray[np.floating]:
    """Floats, with NaN for masked entries. float32 and float64 arrays are not copied."""
    array: Any = values if isinstance(values, OnDevice) else np.asanyarray(values)
    if array.dtype.kind not in "biufO":
        raise InputTypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must hold real numbers: {error}") from None
    return _as_array(array.filled(np.nan) if np.ma.isMaskedArray(array) else array)


def as_indices(indices: ArrayLike, size: int, name: str) -> NDArray[np.integer]:
    """Whole numbers from 0 to `size` - 1, or an error that names the first that is not."""
    array = _as_array(indices)
    if array.dtype.kind not in "iuf":
        raise InputTypeError(f"{name} must hold whole numbers, not {array.dtype}")
    if array.dtype.kind == "f" and (array != np.floor(array)).any():
        raise InputError(f"{name} must hold whole numbers, not {array[array != np.floor(array)][0]}")
    if array.size and (array.min() < 0 or array.max() >= size):
        raise InputError(f"{name} holds {array[(array < 0) | (array >= size)][0]}, outside 0 to {size - 1}")
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64)


def _as_array(values: Any) -> Any:
    return values if isinstance(values, OnDevice) else np.asarray(values)


def infinite_cell(row: object, col: object) -> InputError:
    return InputError(f"data holds infinity in row {row}, column {col}; use NaN to mark a gap")
