import cvxpy as cp
import numpy as np
import pytest

import steadyrank as sr


def sampled(noise, size=2500, seed=0):
    """Offsets plus rank 2, with some rows seen far more often than others."""
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((60, 2)) @ rng.standard_normal((2, 50))
    truth += 10 + rng.standard_normal((60, 1)) + rng.standard_normal(50)
    rows, cols = rng.choice(60, size, p=np.linspace(1, 3, 60) / 120), rng.integers(50, size=size)
    return truth, sr.Observations(rows, cols, truth[rows, cols] + noise(rng, size), truth.shape)


def gaussian(rng, size):
    return 0.3 * rng.standard_normal(size)


def fit(data, **options):
    return sr.fit(data, method="convex", kind="ratings", **options)


def error(model, truth):
    return np.sqrt(np.mean((model.low_rank() - truth) ** 2))


@pytest.mark.parametrize("loss", [None, "squared", "absolute", sr.Huber(0.5), sr.Quantile(0.5)])
def test_every_loss_recovers_the_truth_with_a_certificate(loss):
    truth, data = sampled(gaussian)
    model = fit(data, loss=loss)
    assert error(model, truth) < 0.33
    assert model.method == "convex"
    assert 0 <= model.gap <= 1e-3
    assert "certified" in str(model.summary())


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, size: 0.2 * rng.standard_cauchy(size),
        lambda rng, size: gaussian(rng, size) + 1e12 * (rng.random(size) < 0.05),
    ],
    ids=["cauchy", "1e12"],
)
def test_huber_survives_what_squared_loss_does_not(noise):
    truth, data = sampled(noise)
    assert error(fit(data), truth) < 0.55 < 1 < error(fit(data, loss="squared"), truth)


def test_a_quantile_is_estimated():
    truth, data = sampled(gaussian, 8000)
    fresh = truth + gaussian(np.random.default_rng(1), truth.shape)
    assert np.mean(fresh < fit(data, loss=sr.Quantile(0.8)).low_rank()) == pytest.approx(0.8, abs=0.07)


def test_the_chosen_penalty_beats_its_neighbours():
    truth, data = sampled(lambda rng, size: rng.standard_normal(size))
    model = fit(data, loss="squared")
    for factor in (0.3, 3):
        assert error(model, truth) < error(
            fit(data, loss="squared", penalty=factor * model.search.penalty), truth
        )


def test_a_rank_cap_keeps_the_certificate():
    model = fit(sampled(gaussian)[1], rank=3)
    assert 2 <= model.rank <= 3
    assert model.search.converged


def test_the_gap_is_true_of_the_documented_formula():
    rng = np.random.default_rng(0)
    rows, cols = rng.integers(12, size=150), rng.integers(9, size=150)
    values = 7 * np.sin(rows) * np.cos(cols) + rng.standard_t(2, 150)
    model = fit(sr.Observations(rows, cols, values), loss=sr.Huber(1.5), penalty=0.05)
    assert (model.search.kappa, model.search.penalty) == (1.5, 0.05)
    estimate = model.posterior
    offsets = estimate.levels + estimate.col_units * estimate.row_offsets[:, None]
    a, b = (np.diag((np.bincount(lines) / np.bincount(lines).mean()) ** 0.25) for lines in (rows, cols))
    matrix = cp.Variable((12, 9))
    misfit = cp.sum(cp.huber(values - offsets[rows, cols] - matrix[rows, cols], 1.5)) / 150
    objective = misfit + 0.05 * cp.normNuc(a @ matrix @ b)
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    matrix.value = model.low_rank() - offsets
    assert objective.value == pytest.approx(model.search.objective, rel=1e-5)
    assert objective.value - optimum <= model.gap * objective.value + 1e-6


def test_the_path_of_a_large_log_ends_early_and_near_the_best(monkeypatch):
    truth, data = sampled(gaussian)
    whole = fit(data)
    monkeypatch.setattr("steadyrank.convex.tuning.search._MANY_CELLS", 0)
    monkeypatch.setattr("steadyrank.convex.tuning.search._DEAR", 0)
    early = fit(data)
    assert early.gap <= 1e-3
    assert early.rank <= whole.rank
    assert error(early, truth) < 1.25 * error(whole, truth)
