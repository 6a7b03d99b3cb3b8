"""The NumPy functions that the solvers use, on tensors. Each takes only the arguments that they pass."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from steadyrank.backends.torch.transfer import as_operand, download, numpy_dtype, promoted, torch_dtype

_SAME_NAME = (
    "add subtract multiply divide negative absolute sqrt square copysign maximum minimum matmul floor_divide "
    "remainder floor isnan isinf isfinite less less_equal greater greater_equal not_equal "
    "bitwise_and bitwise_or bitwise_xor exp log log1p"
)
UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    **{getattr(np, name): getattr(torch, name) for name in _SAME_NAME.split()},
    np.equal: torch.eq,
    np.power: torch.pow,
    np.invert: torch.bitwise_not,
    np.right_shift: torch.bitwise_right_shift,
}
_ARITHMETIC, _HOST = {np.add, np.subtract, np.multiply}, torch.device("cpu")


def apply_ufunc(
    ufunc: np.ufunc, inputs: Sequence[Any], device: torch.device, out: Tensor | None, dtype: DTypeLike | None
) -> Tensor:
    """In the types that NumPy would choose: PyTorch's own rules give single precision more often."""
    signature = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
    *loop, result = ufunc.resolve_dtypes((*map(_kind, inputs), None), signature=signature)
    # These take a number from the host as it is, which spares a launch.
    places = [_HOST if ufunc in _ARITHMETIC and np.isscalar(value) else device for value in inputs]
    operands = list(map(as_operand, inputs, loop, places))
    if out is None:
        return UFUNCS[ufunc](*operands)
    # PyTorch would resize an `out` that the operands do not fill, and its matmul is particular about strides.
    if ufunc is not np.matmul and result == numpy_dtype(out) and any(x.shape == out.shape for x in operands):
        return UFUNCS[ufunc](*operands, out=out)
    return out.copy_(UFUNCS[ufunc](*operands))


def _kind(value: Any) -> Any:
    if isinstance(value, Tensor):
        return numpy_dtype(value)
    return type(value) if type(value) in (int, float) else np.asarray(value).dtype


def extreme(largest: bool, tensor: Tensor, initial: float | None = None) -> Any:
    found = [] if initial is None else [initial]
    if tensor.numel() or initial is None:
        found.append(download(tensor.max() if largest else tensor.min()).item())
    return (np.max if largest else np.min)(np.array(found, numpy_dtype(tensor)))


def extreme_of_numbers(largest: bool, tensor: Tensor, axis: None, initial: float = np.nan) -> Any:
    """`np.fmax.reduce` or `np.fmin.reduce`, which skip NaN."""
    gaps = tensor.isnan()
    if download(gaps.all()):
        return numpy_dtype(tensor).type(initial)
    found = extreme(largest, tensor.masked_fill(gaps, -np.inf if largest else np.inf))
    return (np.fmax if largest else np.fmin)(found, initial)


def _sum(
    tensor: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return tensor.sum(axis, keepdims, dtype=None if dtype is None else torch_dtype(dtype))


def _clip(tensor: Tensor, low: Any, high: Any = None, out: Tensor | None = None) -> Tensor:
    tensor, low, high = promoted(tensor, low, high)
    return torch.clamp(tensor, low, high, out=out)


def _where(condition: Tensor, chosen: Any, other: Any) -> Tensor:
    _, chosen, other = promoted(condition, chosen, other)
    return torch.where(condition, chosen, other)


def _joined(join: Callable[..., Tensor], arrays: Sequence[Any], dtype: DTypeLike | None = None) -> Tensor:
    joined = join(promoted(*arrays))
    return joined if dtype is None else joined.to(torch_dtype(dtype))


def _einsum(formula: str, first: Any, second: Any) -> Tensor:
    return torch.mul(*promoted(first, second)).sum({"ij,ij->j": 0}[formula])


def _median(tensor: Tensor) -> Tensor:
    return tensor.sort().values[(len(tensor) - 1) // 2 : len(tensor) // 2 + 1].mean()


def _diff(tensor: Tensor, prepend: int) -> Tensor:
    return tensor.diff(prepend=tensor.new_full((1,), prepend))


def _unique(
    keys: Tensor, *, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, ...]:
    keys, order = keys.sort(stable=True)
    distinct, run, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    first, inverse = order[counts.cumsum(0) - counts], torch.empty_like(run).index_put_((order,), run)
    extras = ((first, return_index), (inverse, return_inverse), (counts, return_counts))
    return distinct, *(extra for extra, wanted in extras if wanted)


def _bincount(bins: Tensor, weights: Tensor) -> Tensor:
    return torch.bincount(bins, weights.double()).double()  # it is of integers if empty


def _like(make: Callable[..., Tensor], tensor: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return make(tensor.shape, dtype=torch_dtype(dtype or numpy_dtype(tensor)), device=tensor.device)


def _eigenvalues(matrix: Tensor) -> NDArray:
    """On the device, since the certificate's Gram matrix can be as large as the data."""
    return download(torch.linalg.eigvalsh(matrix.double())).astype(numpy_dtype(matrix))


def _on_host(function: Callable[..., Any], matrix: Tensor, **options: Any) -> Any:
    return function(download(matrix), **options)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.max: partial(extreme, True),
    np.min: partial(extreme, False),
    np.mean: lambda tensor: tensor.mean(),
    np.median: _median,
    np.any: lambda tensor: tensor.any(),
    np.all: lambda tensor: tensor.all(),
    np.argmax: lambda tensor: (tensor.byte() if tensor.dtype == torch.bool else tensor).argmax(),
    np.count_nonzero: torch.count_nonzero,
    np.trace: torch.trace,
    np.ndim: Tensor.dim,
    np.vdot: lambda first, second: torch.dot(*(each.reshape(-1) for each in promoted(first, second))),
    np.einsum: _einsum,
    np.linalg.norm: lambda tensor, axis=None: torch.linalg.vector_norm(tensor, dim=axis),
    np.clip: _clip,
    np.where: _where,
    np.copyto: Tensor.copy_,
    np.concatenate: partial(_joined, torch.cat),
    np.hstack: partial(_joined, torch.hstack),
    np.vstack: partial(_joined, torch.vstack),
    np.column_stack: partial(_joined, torch.column_stack),
    np.nonzero: lambda tensor: tensor.nonzero(as_tuple=True),
    np.flatnonzero: lambda tensor: tensor.reshape(-1).nonzero()[:, 0],
    np.sort: lambda tensor, kind=None: tensor.sort(stable=True).values,
    np.argsort: lambda tensor, kind=None: tensor.argsort(stable=True),
    np.searchsorted: lambda *arrays: torch.searchsorted(*(each.contiguous() for each in promoted(*arrays))),
    np.diff: _diff,
    np.unique: _unique,
    np.bincount: _bincount,
    np.empty_like: partial(_like, torch.empty),
    np.zeros_like: partial(_like, torch.zeros),
    np.linalg.eigvalsh: _eigenvalues,
    # The solvers factorise only matrices of about rank x rank, and take their decisions on the host.
    np.linalg.eigh: partial(_on_host, np.linalg.eigh),
    np.linalg.svd: partial(_on_host, np.linalg.svd),
}


def _filled(device: torch.device, shape: Any, value: float, dtype: DTypeLike = float) -> Tensor:
    return torch.full(np.atleast_1d(shape).tolist(), value, dtype=torch_dtype(dtype), device=device)


CREATORS: dict[Any, Callable[..., Tensor]] = {
    np.empty: lambda device, shape, dtype=float: torch.empty(shape, dtype=torch_dtype(dtype), device=device),
    np.zeros: lambda device, shape, dtype=float: _filled(device, shape, 0, dtype),
    np.ones: lambda device, shape, dtype=float: _filled(device, shape, 1, dtype),
    np.full: _filled,
}
"""The functions that take `like=`."""
