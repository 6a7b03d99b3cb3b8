import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from referee import assert_certified, observed, optimum, relative_error, spiked, triples

import steadyrank as sr

W = 0.3


def formulations(data):
    """For each model: a call of ours, and CVXPY's objective and constraints given L."""
    seen, values, S = ~np.isnan(data), np.nan_to_num(data), cp.Variable(data.shape)
    cells, n = cp.sum(cp.abs(S)), seen.sum()

    def noise(L):
        return cp.norm(cp.multiply(seen, values - L - S), "fro")

    def lines(axis):
        return cp.sum(cp.norm(S, 2, axis=axis))

    def klopp(L, outliers):
        return noise(L) ** 2 / n + 0.02 * cp.normNuc(L) + outliers

    return {
        "pcp": (
            sr.pcp,
            {"sparse_penalty": W},
            lambda L: cp.normNuc(L) + W * cells,
            lambda L: [cp.multiply(seen, values - L - S) == 0],
        ),
        "stable": (
            sr.stable_pcp,
            {"noise": 1.0, "sparse_penalty": W},
            lambda L: cp.normNuc(L) + W * cells,
            lambda L: [noise(L) <= 1],
        ),
        "sqrt": (
            sr.sqrt_pcp,
            {"sparse_penalty": W, "noise_penalty": 1.3},
            lambda L: cp.normNuc(L) + W * cells + 1.3 * noise(L),
            lambda L: [],
        ),
        "columns": (
            sr.outlier_pursuit,
            {"sparse_penalty": 0.6},
            lambda L: cp.normNuc(L) + 0.6 * lines(0),
            lambda L: [cp.multiply(seen, values - L - S) == 0],
        ),
        "noisy rows": (
            sr.outlier_pursuit,
            {"sparse_penalty": 0.5, "axis": "rows", "noise": 1.5},
            lambda L: cp.normNuc(L) + 0.5 * lines(1),
            lambda L: [noise(L) <= 1.5],
        ),
        "klopp": (
            sr.low_rank_plus_sparse,
            {"penalty": 0.02, "sparse_penalty": 0.006, "sparse_bound": 2.0},
            lambda L: klopp(L, 0.006 * cells),
            lambda L: [cp.abs(S) <= 2],
        ),
        "klopp columns": (
            sr.low_rank_plus_sparse,
            {"penalty": 0.02, "sparse_penalty": 0.012, "sparsity": "columns", "sparse_bound": 1.0},
            lambda L: klopp(L, 0.012 * lines(0)),
            lambda L: [cp.abs(S) <= 1],
        ),
    }


@pytest.mark.parametrize("bounds", [None, (0.0, 2.0)])
@pytest.mark.parametrize(("shape", "gaps"), [((12, 9), 0.0), ((9, 12), 0.2), ((16, 18), 0.75)])
@pytest.mark.parametrize("name", formulations(spiked()))
def test_reaches_the_optimum(name, shape, gaps, bounds):
    data = spiked(shape, gaps)
    function, settings, objective, constraints = formulations(data)[name]
    solution = function(data, **settings, bounds=bounds, tol=1e-5)
    assert_certified(solution, optimum(objective, shape, constraints, bounds))


@pytest.mark.parametrize("bound", [None, 0.5])
@pytest.mark.parametrize("sparsity", ["cells", "rows", "columns"])
def test_klopps_estimator_with_repeated_cells(sparsity, bound):
    data, S = triples(), cp.Variable((14, 10))
    size = (
        cp.sum(cp.abs(S)) if sparsity == "cells" else 2 * cp.sum(cp.norm(S, 2, axis=int(sparsity == "rows")))
    )

    def objective(L):
        return (
            cp.mean(cp.square(data.values - (L + S)[data.rows, data.cols]))
            + 0.02 * cp.normNuc(L)
            + 0.006 * size
        )

    price = 0.006 if sparsity == "cells" else 0.012
    solution = sr.low_rank_plus_sparse(data, 0.02, price, sparsity=sparsity, sparse_bound=bound, tol=1e-5)
    assert_certified(
        solution, optimum(objective, data.shape, lambda L: [cp.abs(S) <= bound] if bound else [])
    )
    S.value = solution.sparse().toarray()
    assert objective(cp.Constant(solution.low_rank())).value == pytest.approx(solution.objective, rel=1e-8)


def planted(shape=(150, 120), rank=4, size=1.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    return truth, size * (rng.random(shape) < 0.05) * rng.choice([-10.0, 10.0], shape)


@pytest.mark.parametrize("function", [sr.pcp, sr.sqrt_pcp])
@pytest.mark.parametrize(
    ("size", "unit", "gaps"), [(1, 1, 0), (1e12, 1, 0), (1, 1e-9, 0), (1, 1e9, 0), (1, 1, 0.2)]
)
@pytest.mark.parametrize("shape", [(150, 120), (100, 400)])
def test_exact_recovery_at_default_settings(function, shape, size, unit, gaps):
    truth, errors = planted(shape, size=size)
    hidden = np.random.default_rng(1).random(shape) < gaps
    solution = function(np.where(hidden, np.nan, unit * (truth + errors)))
    assert solution.rank == 4 and relative_error(solution.low_rank(), unit * truth) < 1e-5
    np.testing.assert_array_equal(solution.sparse() != 0, (errors != 0) & ~hidden)


def test_clean_data_of_rank_one():
    rng = np.random.default_rng(0)
    truth = np.outer(rng.uniform(0.5, 1, 3000), np.ones(96)).astype(np.float32)
    solution = sr.pcp(truth)
    assert solution.rank == 1 and solution.n_iter < 40 and not solution.sparse().any()


def test_faint_noise_does_not_inflate_the_rank():
    truth, errors = planted((300, 200))
    assert sr.pcp((truth + errors).round(4)).rank == 4


def test_errors_of_every_size_are_recovered():
    truth, errors = planted((300, 200))
    errors *= np.random.default_rng(2).standard_normal(errors.shape) / 10
    assert relative_error(sr.pcp(truth + errors).low_rank(), truth) < 1e-5


@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_outlier_pursuit_finds_the_outlying_lines(axis):
    samples, _ = planted((60, 200), rank=3)
    samples[:, :8] = 1e9 * np.random.default_rng(3).standard_normal((60, 8))
    outliers = sr.outlier_pursuit(samples.T if axis == "rows" else samples, axis=axis).sparse()
    np.testing.assert_array_equal(outliers.any(axis=int(axis == "rows")), np.arange(200) < 8)


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_thinly_observed_data_stays_sparse():
    rng, side = np.random.default_rng(0), 6000
    left, right = rng.choice([-1.0, 1.0], (2, side, 1))
    rows, cols = np.divmod(np.unique(rng.integers(side**2, size=side**2 // 100)), side)
    errors = 20.0 * (rng.random(len(rows)) < 0.01)
    data = scipy.sparse.coo_array((left[rows, 0] * right[cols, 0] + errors, (rows, cols)), (side, side))
    solution, peak = peak_bytes(lambda: sr.pcp(data))
    assert peak < 8 * side**2 / 4
    assert relative_error(solution.predict(cols, rows), left[cols, 0] * right[rows, 0]) < 1e-5
    assert solution.sparse().nnz == np.count_nonzero(errors)


def test_float32_stays_float32():
    data = sum(planted((3000, 2000))).astype(np.float32)
    sr.pcp(data[:100])
    solution, peak = peak_bytes(lambda: sr.pcp(data))
    assert peak < 3 * data.nbytes
    assert solution.low_rank().dtype == solution.sparse().dtype == np.float32


def test_a_result_does_not_change_with_the_callers_array():
    data = sum(planted())
    solution, expected = sr.pcp(data), sr.pcp(data).sparse()
    data[:] = 0
    np.testing.assert_array_equal(solution.sparse(), expected)


def test_the_parts_add_up_to_noisy_data():
    data = spiked((80, 30), 0) * np.geomspace(0.01, 10, 30)
    solution = sr.pcp(data, tol=1e-6)
    assert relative_error(solution.low_rank() + solution.sparse(), data) < 1e-5
    assert 0.1 < np.mean(solution.sparse() == 0) < 0.9


def test_repeated_cells_are_refused_by_name():
    data = observed(spiked(gaps=0))
    with pytest.raises(ValueError, match="row 0, column 3 is observed more than once"):
        sr.pcp(data.take(np.r_[: len(data), 3]))


@pytest.mark.parametrize("bounds", [None, (0, 90)])
def test_the_whole_gram_matrix_gives_the_same_optimum_sooner(monkeypatch, bounds):
    """A tall, noisy matrix with a dominant mean, as in video."""
    rng = np.random.default_rng(0)
    data = 80 + rng.standard_normal((3000, 8)) @ rng.standard_normal((8, 80))
    data += 0.3 * rng.standard_normal(data.shape) + 30 * (rng.random(data.shape) < 0.03)
    whole = sr.pcp(data, bounds=bounds)
    monkeypatch.setattr("steadyrank.convex.solvers.thresholding._WORTH", 0)
    within = sr.pcp(data, bounds=bounds)
    low_rank = whole.low_rank()
    objective = np.linalg.norm(low_rank, "nuc") + np.abs(data - low_rank).sum() / np.sqrt(len(data))
    assert whole.objective == pytest.approx(objective, rel=1e-9)
    assert whole.objective == pytest.approx(within.objective, rel=1e-3)
    assert whole.converged
    assert whole.n_iter < within.n_iter
