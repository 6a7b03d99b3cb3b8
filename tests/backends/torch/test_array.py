"""The device's array, kernels and products, against NumPy, the compiled kernels and dense algebra."""

import numpy as np
import pytest
import torch

import steadyrank as sr
from steadyrank.backends.cpu.kernels import dense
from steadyrank.backends.torch import kernels
from steadyrank.backends.torch.array import DeviceArray, to_device
from steadyrank.backends.torch.blocks import DeviceDenseBlock, DeviceSparseBlock
from steadyrank.backends.torch.intake import uploaded
from steadyrank.convex.duality.dual import Dual, norm_bound

EXPRESSIONS = {
    "weak scalar": lambda x, n: 2.5 * x - 1,
    "strong scalar": lambda x, n: np.float64(0.1) * x,
    "whole numbers": lambda x, n: n / 3 + x[:, 0] * n,
    "mask and scalar": lambda x, n: (x > 0) / 0.3,
    "host operand": lambda x, n: np.arange(6.0)[::-1] @ x,
    "dtype": lambda x, n: np.square(x, dtype=float).sum(axis=0),
    "out": lambda x, n: np.multiply(x[0], np.float64(3), out=np.empty_like(x)),
    "clip": lambda x, n: x.clip(-np.inf, 0.5 * np.abs(x[0])) + x.clip(0, None),
    "where": lambda x, n: np.where(x > 0, 1, -1) * np.where(x > 0, x, np.inf),
    "join": lambda x, n: np.hstack([x, np.zeros((6, 0)), x[:, :1]]),
    "empty extreme": lambda x, n: x[:0].max(initial=0),
    "skipping NaN": lambda x, n: np.fmin.reduce(np.where(x > 0, x, np.nan), axis=None),
    "median": lambda x, n: np.median(x[:, 0]) + np.median(x[:5, 1]),
    "unique": lambda x, n: np.concatenate(
        np.unique(n, return_index=True, return_inverse=True, return_counts=True)
    ),
    "bincount": lambda x, n: np.bincount(n, x[:, 0]),
    "divmod": lambda x, n: np.concatenate(np.divmod(n, 2)),
    "wrapping": lambda x, n: ((n - 3) * (0x9E3779B97F4A7C15 - 2**64)) >> 29,
    "einsum": lambda x, n: np.einsum("ij,ij->j", x, x),
    "eigenvalues": lambda x, n: np.linalg.eigvalsh(x.T @ x),
    "creation": lambda x, n: np.full((2, 3), 1.5, x.dtype, like=x) + np.ones(3, like=x),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_values_and_types_are_numpys(device, name):
    arrays = np.random.default_rng(0).standard_normal((6, 4), np.float32), np.array([4, 1, 4, 0, 1, 4])
    expected, found = EXPRESSIONS[name](*arrays), EXPRESSIONS[name](*(to_device(a, device) for a in arrays))
    assert isinstance(found, DeviceArray) == (np.ndim(expected) > 0 and name != "eigenvalues")
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5, strict=True)


def test_nothing_falls_back_to_the_host_unseen(device):
    array, host = to_device(np.ones(3), device), np.ones(3)
    for call in (np.cumsum, np.arctan, bool, host.__iadd__):
        with pytest.raises(TypeError):
            call(array)
    np.asarray(array)[:] = 0
    assert array.sum() == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_match_the_compiled_ones(device, dtype):
    def run(module, hold):
        data, fitted, twin, dual = np.random.default_rng(0).standard_normal((4, 200)).astype(dtype)
        data[::7] = np.nan
        data, fitted, twin, dual = map(hold, (data, fitted, twin, dual))
        steps = np.array([1.6, 0.7, 0.5, 2.0, 1.5], dtype)
        shifted = module.shifted_residual(data, fitted, twin, dual, steps)
        results = module.update_twin(fitted, shifted, shifted.clip(-1, 1), twin, dual, steps)
        return module.subtract_observed(data, 0.25, fitted), shifted, twin, dual, *results

    for found, expected in zip(
        run(kernels, lambda a: to_device(a, device)), run(dense, np.copy), strict=True
    ):
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("count", [0, 1, 40, 5000])
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_sparse_products_with_repeats_and_empty_lines(device, count, rank):
    rng, shape = np.random.default_rng(count), (30, 8)
    rows, cols = np.maximum(rng.integers(-20, 25, count), 3), rng.integers(1, 7, count)
    seen = sr.Observations(rows, cols, rng.standard_normal(count), shape)
    block, whole = DeviceSparseBlock(uploaded(seen, torch.device(device)), float), np.zeros(shape)
    np.add.at(whole, (rows, cols), seen.values)
    left, right = (rng.standard_normal((side, rank)) for side in shape)
    for found, expected in [
        (block.times(block.values, right), whole @ right),
        (block.transposed_times(block.values, left), whole.T @ left),
        (block.sample(left, right), (left @ right.T)[rows, cols][np.asarray(block.order)]),
        (block.line_sums(lambda panel: block.values[panel.index], "rows"), whole.sum(axis=1)),
        (block.line_sums(lambda panel: block.values[panel.index], "columns"), whole.sum(axis=0)),
    ]:
        np.testing.assert_allclose(np.asarray(found), expected, atol=1e-10, strict=True)


@pytest.mark.parametrize("width", [20, 250], ids=["gram", "lanczos"])
def test_the_bound_on_the_norm(device, width):
    matrix = np.random.default_rng(0).standard_normal((300, width), np.float32)
    norm, cells = np.linalg.norm(matrix.astype(float), 2), to_device(matrix, device)
    bound, proven = norm_bound(Dual([(DeviceDenseBlock(cells), cells)]), 1.02 * norm, 0.02, insist=False)
    assert proven and norm <= bound <= 1.02 * norm
