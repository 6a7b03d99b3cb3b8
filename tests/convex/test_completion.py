import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from referee import LOSSES, assert_certified, observed, optimum, relative_error, spiked, triples

import steadyrank as sr

PENALTY = 0.015


def objective_of(data, rho, penalty=PENALTY, weights=None):
    weights = np.ones(len(data)) if weights is None else weights
    return lambda B: (
        weights @ rho(data.values - B[data.rows, data.cols]) / weights.sum() + penalty * cp.normNuc(B)
    )


@pytest.mark.parametrize("bounds", [None, (-0.5, 0.8), (0.5, 3.0), (0.0, None), (None, -0.2)])
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("data", [triples(), observed(spiked((10, 14)))], ids=["factored", "dense"])
def test_reaches_the_optimum(data, name, bounds):
    loss, rho = LOSSES[name]
    solution, objective = sr.solve(data, loss, PENALTY, bounds=bounds, tol=1e-5), objective_of(data, rho)
    assert_certified(solution, optimum(objective, data.shape, bounds=bounds))
    estimate = solution.U * solution.s @ solution.Vt
    assert solution.objective == pytest.approx(objective(cp.Constant(estimate)).value, rel=1e-9)
    np.testing.assert_array_equal(estimate, estimate.clip(*bounds or (-np.inf, np.inf)))
    np.testing.assert_allclose(solution.U.T @ solution.U, np.eye(solution.rank), atol=1e-8)
    np.testing.assert_allclose(solution.Vt @ solution.Vt.T, np.eye(solution.rank), atol=1e-8)


@pytest.mark.parametrize("bounds", [None, (0.2, 1.5)])
@pytest.mark.parametrize("name", LOSSES)
def test_radius(name, bounds):
    data, (loss, rho) = triples(), LOSSES[name]
    solution = sr.solve(data, loss, radius=8.0, bounds=bounds, tol=1e-5)
    best = optimum(objective_of(data, rho, 0), data.shape, lambda B: [cp.normNuc(B) <= 8], bounds)
    assert_certified(solution, best)
    assert solution.s.sum() <= 8 * (1 + 1e-12)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 11), st.integers(1, 6)),
    seed=st.integers(0, 1000),
    name=st.sampled_from(list(LOSSES)),
    share=st.sampled_from([0.03, 0.1, 0.6]),
    weighted=st.booleans(),
    bounds=st.sampled_from([None, (None, 3.0), (-0.3, 0.3), "uneven norm"]),
)
def test_a_radius_is_solved_with_any_other_option(shape, seed, name, share, weighted, bounds):
    rng, (loss, rho) = np.random.default_rng(seed), LOSSES[name]
    data = observed(matrix := rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1])) + 3)
    weights = rng.lognormal(size=len(data)) if weighted else None
    a, b = (rng.lognormal(sigma=float(bounds == "uneven norm"), size=side) for side in shape)
    bounds, norm_weights = (None, (a, b)) if bounds == "uneven norm" else (bounds, None)
    radius = share * np.linalg.norm(a[:, None] * matrix * b, "nuc")
    solution = sr.solve(data, loss, radius=radius, bounds=bounds, weights=weights, norm_weights=norm_weights)
    within = lambda B: [cp.normNuc(np.diag(a) @ B @ np.diag(b)) <= radius]  # noqa: E731
    best = optimum(objective_of(data, rho, 0, weights), shape, within, bounds)
    at_zero = objective_of(data, rho, 0, weights)(cp.Constant(np.zeros(shape))).value
    assert solution.converged
    assert -1e-6 * at_zero <= solution.objective - best <= 1e-3 * solution.objective + 2e-6 * at_zero


def test_a_radius_converges_under_very_uneven_norm_weights():
    rng = np.random.default_rng(0)
    data, (a, b) = spiked((12, 9)), (rng.lognormal(sigma=1.2, size=side) for side in (12, 9))
    radius = 0.3 * np.linalg.norm(a[:, None] * np.nan_to_num(data) * b, "nuc")
    assert sr.solve(data, sr.Absolute(), radius=radius, norm_weights=(a, b), max_iter=100).converged


def test_a_radius_that_does_not_bind_interpolates():
    data = observed(spiked())
    solution = sr.solve(data, sr.Squared(), radius=1e4)
    assert solution.converged and solution.objective <= 1e-6 * np.mean(data.values**2)


@pytest.mark.parametrize("name", LOSSES)
def test_weights(name):
    data, (loss, rho) = triples(), LOSSES[name]
    weights = np.random.default_rng(1).integers(0, 4, len(data)) * 10.0
    solution = sr.solve(data, loss, PENALTY, weights=weights, tol=1e-5)
    assert_certified(solution, optimum(objective_of(data, rho, weights=weights), data.shape))


def test_weights_may_have_the_shape_of_the_data():
    data, weights = spiked(), np.random.default_rng(1).random((14, 10))
    as_matrix = sr.solve(data, sr.Huber(1), PENALTY, weights=weights)
    as_list = sr.solve(data, sr.Huber(1), PENALTY, weights=weights[~np.isnan(data)])
    assert as_matrix.objective == as_list.objective


@pytest.mark.parametrize("name", LOSSES)
def test_weighted_norm(name):
    data, (loss, rho), rng = triples((10, 14)), LOSSES[name], np.random.default_rng(2)
    a, b = rng.uniform(0.5, 2, 10), rng.uniform(0.5, 2, 14)
    solution = sr.solve(data, loss, PENALTY, norm_weights=(a, b), tol=1e-5)

    def objective(B):
        return objective_of(data, rho, 0)(B) + PENALTY * cp.normNuc(np.diag(a) @ B @ np.diag(b))

    assert_certified(solution, optimum(objective, data.shape))
    assert solution.objective == pytest.approx(objective(cp.Constant(solution.low_rank())).value)


@pytest.mark.parametrize("name", ["squared", "huber"])
def test_reference_solver(name):
    data, (loss, rho) = triples(), LOSSES[name]
    solution = sr.solve(data, loss, PENALTY, solver="proximal_gradient", tol=1e-5)
    assert_certified(solution, optimum(objective_of(data, rho), data.shape))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    n=st.integers(1, 60),
    name=st.sampled_from(list(LOSSES)),
    penalty=st.sampled_from([0.002, 0.02, 0.2]),
    bounds=st.sampled_from([None, (-0.3, 0.3), (1.0, None)]),
    max_iter=st.sampled_from([1, 2, 4, None]),
)
def test_the_gap_never_understates(shape, n, name, penalty, bounds, max_iter):
    rng, (loss, rho) = np.random.default_rng(n), LOSSES[name]
    data = sr.Observations(
        rng.integers(shape[0], size=n), rng.integers(shape[1], size=n), rng.standard_t(2, n), shape
    )
    with warnings.catch_warnings(action="ignore" if max_iter else "error"):
        solution = sr.solve(data, loss, penalty, bounds=bounds, max_iter=max_iter)
    best = optimum(objective_of(data, rho, penalty), shape, bounds=bounds)
    assert solution.objective - best <= solution.gap * solution.objective + 1e-7


@pytest.mark.parametrize("loss", [sr.Huber(1.0), sr.Absolute()])
@pytest.mark.parametrize(
    ("size", "unit"), [(1e6, 1), (1e12, 1), (1e200, 1), (100, 1e-9), (100, 1e9), (100, 1e-100)]
)
def test_neither_the_outliers_size_nor_the_unit_matters(loss, size, unit):
    data = triples((60, 40), 1500)
    signs = np.resize([1.0, *[0] * 12, -1, *[0] * 9], len(data))

    def estimate(size, unit):
        damaged = sr.Observations(data.rows, data.cols, unit * (data.values + size * signs), data.shape)
        in_unit = (sr.Huber(unit), 0.005 * unit) if isinstance(loss, sr.Huber) else (loss, 0.005)
        return sr.solve(damaged, *in_unit).low_rank() / unit

    assert relative_error(estimate(size, unit), estimate(100, 1)) < 0.01


def test_gross_errors_do_not_flatter_the_gap():
    data = spiked((40, 30))
    data[::7, ::5] = 1e12
    with pytest.warns(sr.ConvergenceWarning, match="raise max_iter"):
        early = sr.solve(data, sr.Absolute(), 0.003, max_iter=1)
    assert early.gap > 0.1 and not early.converged


def test_a_large_offset_gets_enough_precision():
    data = triples((60, 40), 1500)
    assert sr.solve(sr.Observations(data.rows, data.cols, data.values + 1e6), sr.Squared(), 1e-3).converged


@pytest.mark.parametrize("name", LOSSES)
def test_a_binding_rank_cap_stops_early_and_warns(name):
    data, loss = triples((40, 30), 900), LOSSES[name][0]
    with pytest.warns(sr.ConvergenceWarning, match="max_rank"):
        capped = sr.solve(data, loss, 0.003, max_rank=1)
    free = sr.solve(data, loss, 0.003)
    assert capped.rank == 1 and capped.n_iter < 100
    assert 0 < 1 - free.objective / capped.objective <= capped.gap
    assert sr.solve(data, loss, 0.003, max_rank=free.rank + 3).converged


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("data", [triples((40, 30), 900), spiked((40, 30))], ids=["factored", "dense"])
def test_the_path_starts_at_zero_and_matches_cold_solves(data, name):
    loss = LOSSES[name][0]
    path = sr.solve_path(data, loss)
    assert path[0].s.sum() <= 0.01 * path[-1].s.sum()
    assert sr.solve(data, loss, 0.95 * path[0].penalty, tol=1e-6).rank >= 1
    assert path[5].objective == pytest.approx(sr.solve(data, loss, path[5].penalty).objective, rel=1e-3)


def test_a_warm_start_saves_iterations():
    data = triples((200, 150), 9000)
    cold = sr.solve(data, sr.Huber(1.0), 5e-4)
    assert sr.solve(data, sr.Huber(1.0), 5e-4, warm_start=cold).n_iter == 1 < cold.n_iter


def test_progress_and_history():
    steps = []
    solution = sr.solve(triples(), sr.Absolute(), PENALTY, progress=steps.append)
    assert len(steps) == len(solution.history) == solution.n_iter and steps[-1].done == 1
    last = solution.history[-1]
    assert (last.objective, last.gap, last.certified) == (solution.objective, solution.gap, True)


def test_the_sparse_part_of_a_huber_fit_is_the_residual_past_kappa():
    data = spiked((30, 40))
    solution = sr.solve(data, sr.Huber(0.5), 0.003)
    residual = np.nan_to_num(data - solution.low_rank())
    np.testing.assert_allclose(solution.sparse(), residual - residual.clip(-0.5, 0.5), atol=1e-12)


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("loss", [sr.Squared(), sr.Huber(0.5)])
def test_a_penalty_so_small_that_the_optimum_follows_gross_errors(loss, bounds):
    data = sr.Observations([0, 0, 1, 1], [0, 30, 60, 90], [1.0, 0.01, 1e12, 0.02], (2, 150))
    solution = sr.solve(data, loss, 1e-2, bounds=bounds)
    assert solution.converged
    assert solution.objective == pytest.approx(1e10, rel=2e-3)


@pytest.mark.parametrize("count", [0, 10, 1_200_000])
def test_predict_gives_the_matrix_entries(count):
    solution, rng = sr.solve(triples((60, 40), 1500), sr.Squared(), PENALTY), np.random.default_rng(0)
    rows, cols = (rng.integers(side, size=count) for side in solution.shape)
    np.testing.assert_allclose(solution.predict(rows, cols), solution.low_rank()[rows, cols], atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "factored"])
def test_under_the_squared_loss_values_far_outside_a_box_sit_at_its_bounds(solver):
    data = spiked((10, 14))

    def with_far_values(size):
        damaged = data.copy()
        damaged[[1, 4, 7], [2, 3, 9]] = size, -size, size
        return damaged

    solution = sr.solve(with_far_values(1e12), sr.Squared(), PENALTY, bounds=(-1, 1), solver=solver, tol=1e-6)
    near = sr.solve(with_far_values(30), sr.Squared(), PENALTY, bounds=(-1, 1), tol=1e-9)
    assert solution.converged
    assert solution.objective == pytest.approx(3e24 / np.count_nonzero(~np.isnan(with_far_values(1))))
    assert relative_error(solution.low_rank(), near.low_rank()) < 0.01
    assert not solution.sparse().any()


@pytest.mark.parametrize("seed", range(4))
def test_an_offset_and_a_small_penalty_keep_the_factors_apart(seed):
    rng = np.random.default_rng(seed)
    data = (
        100
        + rng.standard_normal((60, 3)) @ rng.standard_normal((3, 80))
        + 0.1 * rng.standard_normal((60, 80))
    )
    data[rng.random(data.shape) > 0.15] = np.nan
    assert sr.solve(data, sr.Absolute(), 5e-4, max_iter=100).converged


def test_the_squared_loss_refuses_values_whose_squares_overflow():
    with pytest.raises(ValueError, match="too far out for the squared loss"):
        sr.solve(np.array([[1.0, 2], [3, 1e300]]), sr.Squared(), PENALTY)
