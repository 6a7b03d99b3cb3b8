"""The passes of `kernels/dense.py`: by Triton if it can run, or else as whole-array operations."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steadyrank.backends.torch.array import DeviceArray, tensor_of
from steadyrank.backends.torch.device import fused_kernels
from steadyrank.backends.torch.transfer import download, upload


def subtract_observed(data: NDArray, factor: float, estimate: NDArray) -> Any:
    scaled = data if factor == 1 else data * np.float64(factor)
    return _without_gaps(tensor_of((scaled - estimate).astype(estimate.dtype, copy=False)))


def shifted_residual(data: NDArray, fitted: NDArray, twin: NDArray, dual: NDArray, steps: NDArray) -> Any:
    if fused := fused_kernels(tensor_of(data).device):
        return DeviceArray(fused.shifted_residual(*_operands(data, fitted, twin, dual, steps)))
    relax, step = steps[:2].tolist()
    relaxed = torch.lerp(tensor_of(twin), tensor_of(fitted), relax).sub_(tensor_of(dual), alpha=step)
    return _without_gaps(torch.sub(tensor_of(data), relaxed, out=relaxed))


def update_twin(*arrays: NDArray) -> tuple[Any, NDArray]:
    if fused := fused_kernels(tensor_of(arrays[0]).device):
        target, sums = fused.update_twin(*_operands(*arrays))
        return DeviceArray(target), download(sums.sum(0, dtype=torch.float64))
    fitted, shifted, noise, twin, dual = map(tensor_of, arrays[:5])
    relax, step, next_step, stiffness, limit = arrays[5].tolist()
    new_dual = stiffness * noise
    change = (fitted - twin).mul_(relax).add_(new_dual - dual, alpha=step)
    twin += change
    dual.copy_(new_dual)
    distance, size = (twin - fitted).abs_(), new_dual.abs_()
    tamed = shifted.sub(dual, alpha=step).abs_().clamp_(max=limit)
    inlying = (shifted == noise) & (noise != 0)
    misfit = distance * inlying
    sums = [
        size @ distance,
        change @ change,
        size @ tamed,
        inlying.count_nonzero(),
        misfit.sum(),
        misfit @ misfit,
    ]
    target = twin.add(dual, alpha=next_step)
    return DeviceArray(target), download(torch.stack([each.double() for each in sums]))


def lanczos_step(
    image: NDArray, vector: NDArray, previous: NDArray, last_beta: NDArray
) -> tuple[NDArray, NDArray]:
    wide = image - last_beta * previous
    alpha = (vector * wide).sum(axis=0)
    wide -= alpha * vector
    beta = np.linalg.norm(wide, axis=0) + 1e-300
    np.divide(wide, beta, out=image)
    return np.asarray(alpha), np.asarray(beta)


def mix_and_move(mix: NDArray, lines: NDArray, start: int, scaling: NDArray, point: NDArray) -> None:
    own = tensor_of(lines)[:, start : start + len(point)]
    mixed = tensor_of(mix) @ own
    own[:2] = mixed[:2]
    tensor_of(point).addcmul_(tensor_of(scaling), mixed[2])


def change_gradient(
    penalty: float, pull: NDArray, lines: NDArray, start: int, scaling: NDArray, point: NDArray
) -> NDArray:
    own = tensor_of(lines)[:, start : start + len(point)]
    descent = torch.sub(tensor_of(pull), tensor_of(point), alpha=penalty)
    torch.addcmul(own[0], descent, tensor_of(scaling), out=own[2]).neg_()
    return download(torch.stack([own @ own[0], own @ own[2]]))


def _operands(*arrays: NDArray) -> list[Tensor]:
    """The last holds the steps, which come from the host."""
    *cells, steps = arrays
    return [*map(tensor_of, cells), upload(steps, tensor_of(cells[0]).device)]


def _without_gaps(cells: Tensor) -> DeviceArray:
    return DeviceArray(cells.nan_to_num_(0.0, np.inf, -np.inf))
