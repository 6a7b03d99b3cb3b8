"""The passes of `kernels/dense.py`, as whole-array operations. `steps` stays on the host."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steadyrank.backends.torch.array import DeviceArray, tensor_of
from steadyrank.backends.torch.transfer import download


def subtract_observed(data: NDArray, factor: float, estimate: NDArray) -> Any:
    scaled = data if factor == 1 else data * np.float64(factor)
    return _without_gaps(tensor_of((scaled - estimate).astype(estimate.dtype, copy=False)))


def shifted_residual(data: NDArray, fitted: NDArray, twin: NDArray, dual: NDArray, steps: NDArray) -> Any:
    relax, step = steps[:2].tolist()
    relaxed = torch.lerp(tensor_of(twin), tensor_of(fitted), relax).sub_(tensor_of(dual), alpha=step)
    return _without_gaps(torch.sub(tensor_of(data), relaxed, out=relaxed))


def update_twin(*arrays: NDArray) -> tuple[Any, NDArray]:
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


def _without_gaps(cells: Tensor) -> DeviceArray:
    return DeviceArray(cells.nan_to_num_(0.0, np.inf, -np.inf))
