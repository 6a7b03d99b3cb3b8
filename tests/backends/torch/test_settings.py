"""A call leaves PyTorch as it found it, and shows the user none of its warnings."""

import subprocess
import sys
from itertools import product

import pytest

torch = pytest.importorskip("torch")

from steadyrank.backends.torch.device import working_on  # noqa: E402

ROOT, CUDA, MATMUL, CPU_MATMUL = SWITCHES = (
    torch.backends,
    torch.backends.cudnn,
    torch.backends.cuda.matmul,
    torch.backends.mkldnn.matmul,
)


def configure(older, *precisions):
    torch.set_float32_matmul_precision(older)
    for switch, precision in zip(SWITCHES, precisions, strict=True):
        switch.fp32_precision = precision


def behaviour():
    """What the switches show now, and after each later change to a parent."""
    shown = [[switch.fp32_precision for switch in SWITCHES]]
    for parent, precision in product((ROOT, CUDA), ("ieee", "tf32")):
        parent.fp32_precision = precision
        shown.append([switch.fp32_precision for switch in SWITCHES])
    MATMUL.fp32_precision = CPU_MATMUL.fp32_precision = "ieee"  # or the older switch may refuse to answer
    return shown, torch.get_float32_matmul_precision()


def test_every_precision_setting_behaves_afterwards_as_if_there_had_been_no_call():
    device = torch.device("cpu")
    try:
        for setting in product(("highest", "high", "medium"), *[("none", "ieee", "tf32")] * len(SWITCHES)):
            configure(*setting)
            untouched = behaviour()
            configure(*setting)
            with working_on(device), working_on(device):
                assert MATMUL.fp32_precision == CPU_MATMUL.fp32_precision == "ieee"
            assert behaviour() == untouched, setting
    finally:
        configure("highest", *["none"] * len(SWITCHES))


def test_no_warning_about_sparse_tensors():
    """In a new process, since PyTorch gives each of them once."""
    script = """
import warnings, numpy as np, torch, steadyrank as sr
with warnings.catch_warnings():  # as a test runner does, which forgets the filters that an import adds
    import steadyrank.backends.torch.blocks
warnings.simplefilter("error")
cells = np.random.default_rng(0).integers(30, size=(2, 200))
data = torch.sparse_coo_tensor(cells, np.cos(cells.sum(axis=0)), (30, 30), check_invariants=True)
sr.solve(data, sr.Huber(0.1), 1e-2).sparse()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
