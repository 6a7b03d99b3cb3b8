"""Tell data that lies on a device from data on the host, without importing PyTorch."""

import sys
from typing import Any

Device = Any
"""None for NumPy, or a PyTorch device or its name, such as "cuda", "cuda:1" or "cpu"."""


class OnDevice:
    """The base of `backends.torch.array.DeviceArray`."""

    device: Any
    size: Any
    itemsize: Any


def is_tensor(data: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)
