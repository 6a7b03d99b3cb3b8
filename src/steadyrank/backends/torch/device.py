"""Check a device and its memory, and hold PyTorch to the precision that the certificate counts on."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import torch

from steadyrank.core.errors import InputError, TooLargeError
from steadyrank.core.memory import free_memory

_WAY_OUT = "use float32 values, take fewer rows, or solve on the host: NumPy data and no device"


def checked_device(name: Any) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise InputError(f"device must be 'cuda', 'cuda:N' or 'cpu', not {name!r}") from None
    if device.type == "mps":
        raise InputError("device 'mps' has no float64, which the certificate needs; use 'cuda' or the host")
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise InputError(f"device must be 'cuda', 'cuda:N' or 'cpu', not {str(device)!r}")
    if not torch.cuda.is_available():
        cause = "finds no CUDA device" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"device is {str(device)!r}, but PyTorch {torch.__version__} {cause}")
    index = torch.cuda.current_device() if device.index is None else device.index
    if index >= (count := torch.cuda.device_count()):
        raise InputError(f"device is {str(device)!r}, but the last CUDA device is 'cuda:{count - 1}'")
    return torch.device("cuda", index)


@cache
def fused_kernels(device: torch.device) -> Any:
    """The module of Triton kernels, or None where they cannot run: it needs a GPU and a C compiler."""
    if device.type != "cuda":
        return None
    try:
        fused = import_module("steadyrank.backends.torch.fused")
        fused.shifted_residual(*torch.zeros((5, 16), device=device))
    except Exception:  # Triton has no one error for a missing compiler, header or driver
        return None
    return fused


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return free_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def require_device_memory(n_bytes: float, what: str, device: torch.device) -> None:
    if n_bytes > (free := free_bytes(device)):
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e6:,.0f} MB on {device} and {free / 1e6:,.0f} MB is free; {_WAY_OUT}"
        )


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Full single precision, whatever the caller's settings, and MemoryError if the device fills up."""
    current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    try:
        with current, _full_precision(), torch.autocast(device.type, enabled=False):
            yield
    except torch.OutOfMemoryError as error:
        raise TooLargeError(f"{device} ran out of memory; {_WAY_OUT}") from error


_backends: Any = torch.backends
_PARENTS = _backends, _backends.cudnn, _backends.mkldnn  # `cudnn` holds the switch for all of CUDA
_MATMULS = _backends.cuda.matmul, _backends.mkldnn.matmul
_lock, _found = threading.Lock(), list[tuple[str, list[str]]]()


@contextmanager
def _full_precision() -> Iterator[None]:
    """TF32 keeps 10 bits, which would void the bound on the dual's norm.

    The setting is process-wide, so callers stack what they found, and the last to leave restores the first.
    """
    with _lock:
        # A switch at "none" shows its parent's value. To learn which ones inherit, clear them from the top.
        parents, matmuls = [[_cleared(switch) for switch in level] for level in (_PARENTS, _MATMULS)]
        _found.append((torch.get_float32_matmul_precision(), matmuls))
        torch.set_float32_matmul_precision("highest")  # the older switch, which must agree with the others
        _set(_PARENTS[::-1], parents[::-1])  # the root last, for setting `mkldnn` can overwrite it
    try:
        yield
    finally:
        with _lock:
            older, matmuls = _found.pop()
            torch.set_float32_matmul_precision(older)
            _set(_MATMULS, matmuls)


def _cleared(switch: Any) -> str:
    precision, switch.fp32_precision = switch.fp32_precision, "none"
    return precision


def _set(switches: Sequence[Any], precisions: Sequence[str]) -> None:
    for switch, precision in zip(switches, precisions, strict=True):
        switch.fp32_precision = precision
