"""The panels beneath the solvers, against dense linear algebra."""

import numpy as np
import pytest
import scipy.sparse
from referee import LOSSES, observed, spiked, triples

from steadyrank.backends.cpu.dense import DenseBlock
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.linalg import unshared
from steadyrank.convex.duality.box import cells_outside
from steadyrank.convex.duality.dual import Dual, norm_bound
from steadyrank.convex.factors import factor_svd
from steadyrank.core.observations import Observations


@pytest.mark.parametrize("rank", [1, 16, 37])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_products(dtype, rank):
    data, rng = triples((300, 200), 40_001), np.random.default_rng(0)
    block = SparseBlock(data, dtype)
    matrix = scipy.sparse.coo_array((data.values, (data.rows, data.cols)), data.shape)
    left, right, close = (
        rng.normal(size=(300, rank)),
        rng.normal(size=(200, rank)),
        {"atol": 2e3 * np.finfo(dtype).eps},
    )
    np.testing.assert_allclose(block.times(block.values, right), matrix @ right, **close)
    np.testing.assert_allclose(block.transposed_times(block.values, left), matrix.T @ left, **close)
    np.testing.assert_allclose(
        block.sample(left, right), (left @ right.T)[block.row_of_each(), block.cols], **close
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("hidden_excess", [0.0, 1e-4, 3e-3, 0.1])
def test_the_norm_bound_finds_one_value_hidden_above_a_crowd(hidden_excess, dtype):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(500, 500)))[0] for _ in range(2))
    spectrum = np.r_[1 + hidden_excess, np.ones(60), np.linspace(0.999, 0, 439)]
    matrix = (left * spectrum @ right.T).astype(dtype)
    dual = Dual([(DenseBlock(matrix), matrix)])
    bound, proven = norm_bound(dual, 1.002, 0.002, insist=False)
    assert proven == (hidden_excess < 0.002)
    assert not proven or 1 + hidden_excess <= bound <= 1.002001
    bound, proven = norm_bound(dual, 1.002, 0.002, insist=True)
    assert proven and 1 + hidden_excess <= bound <= 1.003 + hidden_excess


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("smoothing", [1e-9, 0.3])
def test_each_loss_gives_the_gradient_of_its_moreau_envelope(name, smoothing):
    loss, rho = LOSSES[name]
    points, grid = np.linspace(-3, 3, 24), np.linspace(-4, 4, 80_001)
    block = SparseBlock(Observations(np.zeros(24, int), np.arange(24), points), float)
    split, variance = loss.parts().split(block, lambda panel: points, smoothing, 1.0)
    slopes = split.noise(block.panels[0], points) / variance
    # A slope z belongs to the point x if x - smoothing z minimises rho(u) - z u.
    nearest = points - smoothing * slopes
    least = (rho(grid).value - slopes[:, None] * grid).min(axis=1)
    np.testing.assert_allclose(rho(nearest).value - slopes * nearest, least, atol=1e-6)


def test_factor_svd_of_dependent_factors():
    rng = np.random.default_rng(0)
    left, right = (
        rng.normal(size=(30, 3)) @ rng.normal(size=(3, 6)),
        rng.normal(size=(20, 6)) * np.geomspace(1, 1e-6, 6),
    )
    factors = factor_svd(left, right, unshared)
    np.testing.assert_allclose(factors.values, np.linalg.svd(left @ right.T, compute_uv=False)[:3], rtol=1e-7)
    np.testing.assert_allclose(factors.scaled_left() @ factors.right.T, left @ right.T, atol=1e-10)


def test_screening_misses_no_cell_outside_the_box():
    rng = np.random.default_rng(0)
    left, right = rng.standard_t(3, (400, 2)), rng.standard_t(3, (900, 2))
    cells, entries = cells_outside(factor_svd(left, right, unshared), -30.0, 40.0, DenseBlock(left @ right.T))
    matrix = (left @ right.T).ravel()
    np.testing.assert_array_equal(cells, np.flatnonzero((matrix < -30) | (matrix > 40)))
    np.testing.assert_allclose(entries, matrix[cells])


@pytest.mark.parametrize("line", ["rows", "columns"])
def test_both_blocks_sum_lines_alike(line):
    array = spiked((700, 300))
    for block in (DenseBlock(array), SparseBlock(observed(array), float)):
        sums = block.line_sums(lambda panel, block=block: np.nan_to_num(block.values[panel.index]), line)
        np.testing.assert_allclose(sums, np.nansum(array, axis=int(line == "rows")))
