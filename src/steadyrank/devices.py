"""Tell data that lies on a device from data on the host, without importing PyTorch."""

import sys
from importlib.util import find_spec
from typing import Any

Device = Any
"""None for NumPy, or a PyTorch device or its name, such as "cuda", "cuda:1" or "cpu"."""


class OnDevice:
    """The base of `gpu.array.DeviceArray`."""


def is_tensor(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def chosen_device(device: Device, data: Any) -> Any:
    """The checked `torch.device` that a call runs on: the one named, or a tensor's own. None for NumPy."""
    if device is None and not is_tensor(data):
        return None
    if hasattr(type(data), "__dask_graph__"):
        raise ValueError("Dask data is solved on its cluster's CPUs; leave out device, or compute() the data")
    if find_spec("torch") is None:
        raise ImportError(f"device={device!r} needs PyTorch: pip install 'steadyrank[gpu]'")
    from steadyrank.gpu.device import checked_device

    return checked_device(data.device if device is None else device)
