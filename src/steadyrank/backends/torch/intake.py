"""Bring the user's data to a device, checked as it would be on the host."""

from typing import Any

import torch
from torch import Tensor

from steadyrank.backends.torch.array import to_device
from steadyrank.backends.torch.device import require_device_memory
from steadyrank.core.devices import is_tensor
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.matrices import Absent, Matrix, as_matrix
from steadyrank.core.observations import Observations, as_real


def tensor_matrix(data: Tensor, device: torch.device, absent: Absent = "missing") -> Matrix:
    """`as_matrix` of a tensor, on `device`. A dense one is copied, since its owner may go on to change it."""
    if data.ndim != 2:
        raise InputError(f"data must be a 2-D matrix or Observations; it has {data.ndim} dimensions")
    data = data.detach()
    if data.layout == torch.strided:
        require_device_memory(data.nbytes, "a copy of the data", device)
        return as_matrix(to_device(_real(data, "data").to(device, copy=True), device), absent)
    if data.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc) or data.dense_dim():
        raise InputTypeError("a sparse tensor must be COO, CSR or CSC, with one number in each stored cell")
    stored = data.to_sparse_coo()  # not coalesced: a repeated cell is several observations, as with SciPy
    rows, cols = (to_device(side, device) for side in stored._indices())
    values = real_array(stored._values(), "data", device)
    return as_matrix(Observations(rows, cols, values, (data.shape[0], data.shape[1])), absent)


def uploaded(matrix: Matrix, device: torch.device) -> Matrix:
    arrays = (matrix.rows, matrix.cols, matrix.values) if isinstance(matrix, Observations) else (matrix,)
    require_device_memory(sum(array.nbytes for array in arrays), "the data", device)
    held = [to_device(array, device) for array in arrays]
    return (
        Observations(held[0], held[1], held[2], matrix.shape) if isinstance(matrix, Observations) else held[0]
    )


def real_array(values: Any, name: str, device: torch.device) -> Any:
    """`as_real` of a tensor or of host data, on `device`."""
    return to_device(_real(values, name) if is_tensor(values) else as_real(values, name), device)


def _real(tensor: Tensor, name: str) -> Tensor:
    if tensor.is_complex():
        raise InputTypeError(f"{name} must hold real numbers, not {tensor.dtype}")
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() <= 4 else tensor.double()
