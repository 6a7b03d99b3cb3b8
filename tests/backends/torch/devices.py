"""The devices at hand, and guards against what CPU tensors would hide."""

from contextlib import contextmanager
from importlib.util import find_spec

import pytest


def _names():
    if find_spec("torch") is None:
        return [pytest.param("cpu", marks=pytest.mark.skip(reason="needs PyTorch"))]
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


DEVICES = _names()


@contextmanager
def strictly():
    """Small panels, and no use for a tensor that is made without naming a device."""
    import torch

    from steadyrank.backends.torch import blocks

    with pytest.MonkeyPatch.context() as patch, torch.device("meta"):
        patch.setattr(blocks._OnDevice, "panel_cells", 1000)
        yield
