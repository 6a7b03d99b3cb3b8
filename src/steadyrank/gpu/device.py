"""Check a device and its memory, and hold PyTorch to the precision that the certificate counts on."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from steadyrank.memory import free_memory

_WAY_OUT = "use float32 values, take fewer rows, or solve on the host: NumPy data and no device"


def checked_device(name: Any) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"device must be 'cuda', 'cuda:N' or 'cpu', not {name!r}") from None
    if device.type == "mps":
        raise ValueError("device 'mps' has no float64, which the certificate needs; use 'cuda' or the host")
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise ValueError(f"device must be 'cuda', 'cuda:N' or 'cpu', not {str(device)!r}")
    if not torch.cuda.is_available():
        cause = "finds no CUDA device" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise ValueError(f"device is {str(device)!r}, but PyTorch {torch.__version__} {cause}")
    index = torch.cuda.current_device() if device.index is None else device.index
    if index >= (count := torch.cuda.device_count()):
        raise ValueError(f"device is {str(device)!r}, but the last CUDA device is 'cuda:{count - 1}'")
    return torch.device("cuda", index)


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return free_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def require_device_memory(n_bytes: float, what: str, device: torch.device) -> None:
    if n_bytes > (free := free_bytes(device)):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e6:,.0f} MB on {device} and {free / 1e6:,.0f} MB is free; {_WAY_OUT}"
        )


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Full single precision, whatever the caller's settings, and MemoryError if the device fills up."""
    try:
        with _full_precision(), torch.autocast(device.type, enabled=False):
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(f"{device} ran out of memory; {_WAY_OUT}") from error


_MATMULS: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
_lock, _callers = threading.Lock(), list[list[str]]()


@contextmanager
def _full_precision() -> Iterator[None]:
    """TF32 keeps 10 bits, which would void the bound on the dual's norm.

    The setting is process-wide, so callers stack what they found, and the last to leave restores the first.
    """
    with _lock:
        _callers.append([matmul.fp32_precision for matmul in _MATMULS])
        _set_precisions(["ieee" if found != "none" else found for found in _callers[-1]])
    try:
        yield
    finally:
        with _lock:
            _set_precisions(_callers.pop())


def _set_precisions(precisions: list[str]) -> None:
    for matmul, precision in zip(_MATMULS, precisions, strict=True):
        if matmul.fp32_precision != precision:
            matmul.fp32_precision = precision


warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning, r"steadyrank\.")
