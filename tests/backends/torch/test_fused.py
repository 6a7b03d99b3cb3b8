"""The Triton kernels against NumPy and Numba: on a GPU, or else in Triton's interpreter."""

import os

import numpy as np
import pytest
from formula_cases import EVERY_INSTRUCTION, formula_case
from numpy.testing import assert_allclose
from scipy.sparse import coo_array

from steadyrank.backends.cpu.kernels import dense

torch = pytest.importorskip("torch")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
if DEVICE.type == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from steadyrank.backends.torch import formula, fused, gaussians, kernels, pattern  # noqa: E402
from steadyrank.backends.torch.array import to_device  # noqa: E402


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request, monkeypatch):
    for module in formula, gaussians, kernels, pattern:
        monkeypatch.setattr(module, "fused_kernels", lambda device: fused)
    return request.param


@pytest.mark.parametrize("width", [1, 7, 150])
def test_sparse_products(dtype, width):
    rng, close = np.random.default_rng(width), {"atol": 3000 * np.finfo(dtype).eps}
    rows = np.sort(rng.choice(9, 1500, p=[0.8, 0, 0.05, 0.05, 0.05, 0.03, 0.01, 0.01, 0])).astype(np.int32)
    cols, cells = rng.integers(1, 6, 1500, np.int32), rng.standard_normal(1500, dtype)
    left, right = (rng.standard_normal((side, width), dtype) for side in (9, 7))
    matrix = coo_array((cells, (rows, cols)), (9, 7))
    on_rows, on_cols, on_cells, on_left, on_right = (
        torch.tensor(each, device=DEVICE) for each in (rows, cols, cells, left, right)
    )
    found = pattern.SparsityPattern(on_rows, on_cols, (9, 7))
    assert_allclose(found.sample(on_left, on_right).cpu(), (left @ right.T)[rows, cols], **close)
    assert_allclose(found.times(on_cells, on_right).cpu(), matrix @ right, **close)
    assert_allclose(found.transposed_times(on_cells, on_left).cpu(), matrix.T @ left, **close)


def test_a_step_of_the_dense_solver(dtype):
    rng, steps = np.random.default_rng(0), np.array([1.6, 0.3, 0.2, 2, 1.5], dtype)
    on_host = list(rng.standard_normal((4, 2500), dtype))
    on_host[0][::7] = np.nan
    on_device, results = [to_device(each, DEVICE) for each in on_host], []
    for module, (data, fitted, twin, dual) in (dense, on_host), (kernels, on_device):
        shifted = module.shifted_residual(data, fitted, twin, dual, steps)
        results.append(
            [
                shifted,
                *module.update_twin(fitted, shifted, shifted.clip(-1, 1), twin, dual, steps),
                twin,
                dual,
            ]
        )
    for expected, found in zip(*results, strict=True):
        assert_allclose(np.asarray(found), expected, *2 * [300 * np.finfo(dtype).eps])


@pytest.mark.parametrize("size", [2, 7, 20])
def test_elimination_inverts(dtype, size):
    halves = np.random.default_rng(size).standard_normal((3, 2, size, 3 * size))
    forms = halves @ halves.mT
    swept = torch.tensor(forms.astype(dtype), device=DEVICE)
    log_dets, swept = gaussians._eliminate(swept).cpu(), swept.cpu()
    precisions, pulls, close = (
        forms[..., :-1, :-1],
        forms[..., :-1, -1:],
        {"atol": 3000 * np.finfo(dtype).eps},
    )
    assert_allclose(log_dets, np.linalg.slogdet(precisions)[1], **close)
    assert_allclose(swept[..., :-1, :-1], -np.linalg.inv(precisions), **close)
    assert_allclose(swept[..., -1:, :-1].mT, means := np.linalg.solve(precisions, pulls), **close)
    assert_allclose(swept[..., -1:, -1:], forms[..., -1:, -1:] - pulls.mT @ means, **close)


def test_a_formula_as_one_kernel(dtype):
    table, cols, cells, expected = formula_case(1500, dtype)
    found = EVERY_INSTRUCTION(table, to_device(cols, DEVICE), to_device(cells[0], DEVICE), cells[1])
    assert_allclose(np.asarray(found), expected, rtol=2e-5, atol=1e-6)
