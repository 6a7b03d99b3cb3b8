"""The only ways between the host and a device.

Both directions copy even when the device is the CPU, so that CPU tensors behave as a GPU's do.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

# Unsigned types wider than a byte are left out: CUDA has almost no arithmetic for them.
_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_TO_TORCH = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_TO_NUMPY = {theirs: ours for ours, theirs in _TO_TORCH.items()}


def torch_dtype(dtype: DTypeLike) -> torch.dtype:
    return _TO_TORCH[np.dtype(dtype)]


def numpy_dtype(tensor: Tensor) -> np.dtype:
    return _TO_NUMPY[tensor.dtype]


def upload(array: NDArray, device: torch.device) -> Tensor:
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):  # no tensor has such strides
        array = array.copy()
    return torch.tensor(array, device=device)


def download(tensor: Tensor) -> NDArray:
    return tensor.to("cpu", copy=True).numpy()


def as_operand(value: Any, dtype: DTypeLike, device: torch.device) -> Tensor:
    """A tensor, a host array or a number, as a tensor of `dtype` on `device`."""
    if isinstance(value, Tensor):
        return value.to(torch_dtype(dtype))
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
    if array.ndim:
        return upload(array, device)
    return torch.full((), array.item(), dtype=torch_dtype(dtype), device=device)  # no wait for a transfer


def promoted(*values: Any) -> list[Any]:
    """The values as tensors of NumPy's common type, beside the first that is one. None stays None."""
    given = [value for value in values if value is not None]
    dtype = np.result_type(*(numpy_dtype(value) if isinstance(value, Tensor) else value for value in given))
    device = next(value.device for value in given if isinstance(value, Tensor))
    return [None if value is None else as_operand(value, dtype, device) for value in values]
