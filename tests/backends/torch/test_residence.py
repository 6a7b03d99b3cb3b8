"""During a solve, nothing as long as the rows crosses between the host and the device."""

from functools import partial

import numpy as np
import pytest
import torch
from problems import planted

import steadyrank as sr
from steadyrank.backends.torch import blocks

HEIGHT = 1500
huber = partial(sr.solve, loss=sr.Huber(0.5), penalty=1e-3)
CALLS = {
    "huber": huber,
    "box": partial(huber, bounds=(-1, 1.5)),
    "path": lambda data: sr.solve_path(data, sr.Huber(0.5), [2e-3, 1e-3])[-1],
    "pcp": sr.pcp,
    "rows": partial(sr.outlier_pursuit, axis="rows", noise=1.0),
}


class Crossings(torch.overrides.TorchFunctionMode):
    """Counts at PyTorch's own doors, so a transfer that goes round `transfer.py` is seen too."""

    def __init__(self):
        super().__init__()
        self.down, self.up = [], [0]

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("numpy", "tolist", "cpu", "__array__"):
            self.down.append(args[0].numel())
        elif name in ("tensor", "as_tensor"):
            self.up.append(np.size(args[0]))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("share", [0.9, 0.28], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", CALLS)
def test_only_small_matrices_cross(device, monkeypatch, name, share):
    monkeypatch.setattr(blocks._OnDevice, "panel_cells", 20_000)
    data = torch.tensor(planted((HEIGHT, 12), share, rank=2), device=device)
    with Crossings() as crossings:
        solution = CALLS[name](data)
        solution.low_rank(), solution.sparse(), solution.predict(0, 0)
    assert solution.converged
    assert max(crossings.down) < HEIGHT
    assert max(crossings.up) < HEIGHT
