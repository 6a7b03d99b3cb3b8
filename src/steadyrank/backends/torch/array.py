"""A tensor that NumPy code takes for an array, so that the solvers run on a device as they are written.

Types are promoted by NumPy's rules. An operation with one operand on the device uploads the others and
leaves its result there, but a single number comes back as a NumPy scalar. A NumPy function that is not
in `functions.py` raises TypeError; `np.asarray` downloads.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from steadyrank.backends.torch.functions import CREATORS, FUNCTIONS, UFUNCS, apply_ufunc, extreme_of_numbers
from steadyrank.backends.torch.transfer import as_operand, download, numpy_dtype, torch_dtype, upload
from steadyrank.core.devices import OnDevice
from steadyrank.core.errors import InputTypeError


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self.__array_function__(function, (), (self, *args), kwargs)


class DeviceArray(OnDevice, NDArrayOperatorsMixin):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    def device(self) -> torch.device:
        return self.tensor.device

    @property
    def dtype(self) -> np.dtype:
        return numpy_dtype(self.tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    itemsize = property(lambda self: self.tensor.element_size())
    flags = property(lambda self: SimpleNamespace(c_contiguous=self.tensor.is_contiguous()))
    flat = property(lambda self: self.ravel(), doc="For reading only: it may be a copy.")
    T = property(lambda self: DeviceArray(self.tensor.t()))
    sum, mean, max, min = map(_method, (np.sum, np.mean, np.max, np.min))
    any, all, argmax, clip = map(_method, (np.any, np.all, np.argmax, np.clip))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "DeviceArray":
        return DeviceArray(self.tensor.to(torch_dtype(dtype), copy=copy))

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        return DeviceArray(self.tensor.view(torch_dtype(dtype)))

    def reshape(self, shape: tuple[int, ...]) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(shape))

    def ravel(self) -> "DeviceArray":
        return self.reshape((-1,))

    def __len__(self) -> int:
        return len(self.tensor)

    def __bool__(self) -> bool:
        raise InputTypeError("an array on a device has no truth value; use any() or all()")

    def __repr__(self) -> str:
        return f"DeviceArray({self.tensor!r})"

    def __getitem__(self, index: Any) -> Any:
        return _wrapped(self.tensor[self._index(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[self._index(index)] = as_operand(_unwrapped(value), self.dtype, self.device)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        return np.asarray(download(self.tensor), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc in (np.fmax, np.fmin):
            return extreme_of_numbers(ufunc is np.fmax, self.tensor, **options)
        if ufunc is np.divmod:
            return inputs[0] // inputs[1], inputs[0] % inputs[1]
        (out,), dtype = options.pop("out", (None,)), options.pop("dtype", None)
        if method != "__call__" or ufunc not in UFUNCS or options or isinstance(out, np.ndarray):
            return NotImplemented
        result = apply_ufunc(ufunc, _unwrapped(inputs), self.device, _unwrapped(out), dtype)
        return _wrapped(result) if out is None else out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in CREATORS:
            options = {name: value for name, value in kwargs.items() if name not in ("order", "device")}
            return DeviceArray(CREATORS[function](self.device, *args, **options))
        if function not in FUNCTIONS:
            return NotImplemented
        options = {name: _unwrapped(value) for name, value in kwargs.items()}
        return _wrapped(FUNCTIONS[function](*_unwrapped(args), **options))

    def _index(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(map(self._index, index))
        return upload(index, self.device) if isinstance(index, np.ndarray) else _unwrapped(index)


def to_device(array: Any, device: torch.device) -> Any:
    """A NumPy array, a tensor or a `DeviceArray`, as a `DeviceArray` on `device`; shared if it is there."""
    array = _unwrapped(array)
    return DeviceArray(array.detach().to(device) if isinstance(array, Tensor) else upload(array, device))


def tensor_of(array: Any) -> Tensor:
    """The tensor inside a `DeviceArray`, which the solvers' annotations call an NDArray."""
    return array.tensor


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unwrapped(each) for each in value]
    return value.tensor if isinstance(value, DeviceArray) else value


def _wrapped(value: Any) -> Any:
    if isinstance(value, Tensor):
        return DeviceArray(value) if value.ndim else download(value)[()]
    return tuple(map(_wrapped, value)) if isinstance(value, tuple) else value
