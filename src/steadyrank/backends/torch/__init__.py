"""The PyTorch back end: arrays and blocks on a device. Only the submodules import PyTorch."""

from importlib.util import find_spec
from typing import Any

from steadyrank.core.devices import Device, is_tensor
from steadyrank.core.errors import InputError, MissingPackageError, option


def chosen_device(device: Device, data: Any) -> Any:
    """The checked `torch.device` that a call runs on: the one named, or a tensor's own. None for NumPy."""
    if device is None and not is_tensor(data):
        return None
    if hasattr(type(data), "__dask_graph__"):
        raise InputError("Dask data is solved on its cluster's CPUs; leave out device, or compute() the data")
    if find_spec("torch") is None:
        raise MissingPackageError(
            f"{option('device', device)} needs PyTorch: pip install '.[gpu]' in a clone"
        )
    from steadyrank.backends.torch.device import checked_device

    return checked_device(data.device if device is None else device)
