"""The engine against planted truth."""

from dataclasses import replace

import numpy as np
import pytest

from steadyrank import Observations
from steadyrank.factor.fitting import fit_factors
from steadyrank.factor.kind import choose_kind
from steadyrank.factor.posterior.folding import fold_in, judge
from steadyrank.factor.settings import SETTINGS

KINDS = ["table", "ratings"]


def observed(matrix):
    matrix = np.asarray(matrix, float)
    rows, cols = np.nonzero(~np.isnan(matrix))
    return Observations(rows, cols, matrix[rows, cols], matrix.shape)


def fit(data, kind="table", **options):
    data = data if isinstance(data, Observations) else observed(data)
    return fit_factors(data, kind, report=lambda step: None, **options).posterior


def planted(height=300, width=30, rank=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((height, rank)) @ rng.standard_normal((rank, width))
    return rng, truth, truth + noise * rng.standard_normal(truth.shape)


def error(matrix, truth):
    return np.linalg.norm(matrix - truth) / np.linalg.norm(truth)


def covered(posterior, data, hidden, level=0.9):
    low, high = posterior.interval(*np.nonzero(hidden), level)
    return np.mean((low <= data[hidden]) & (data[hidden] <= high))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "rank"), [((300, 30), 3), ((40, 500), 4), ((150, 120), 20)])
def test_clean_data_loses_nothing_to_an_svd_that_knows_the_rank(kind, shape, rank):
    _, truth, data = planted(*shape, rank)
    left, values, right = np.linalg.svd(data, full_matrices=False)
    posterior = fit(data, kind)
    assert posterior.rank == rank
    assert error(posterior.dense(), truth) < 1.15 * error(
        left[:, :rank] * values[:rank] @ right[:rank], truth
    )
    assert np.median(posterior.col_units * np.sqrt(posterior.likelihood.noise)) == pytest.approx(0.3, rel=0.1)
    assert posterior.likelihood.dof > 20


def test_pure_noise_has_no_factors():
    posterior = fit(np.random.default_rng(0).standard_normal((400, 30)))
    assert posterior.rank == 0
    assert posterior.held_out.model == pytest.approx(posterior.held_out.baseline, rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0.5, 10, 1e12, 1e300])
def test_low_rank_plus_sparse_is_recovered_exactly(kind, size):
    rng, truth, _ = planted()
    spikes = rng.random(truth.shape) < 0.08
    data = truth + spikes * rng.choice([-size, size], truth.shape)
    posterior = fit(data, kind)
    assert error(posterior.dense(), truth) < 1e-6
    surprise = judge(posterior, observed(data))
    assert np.array_equal(np.abs(surprise.scores) > posterior.likelihood.threshold(1e-4), spikes.ravel())
    np.testing.assert_allclose(surprise.expected, truth.ravel(), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dof", [1, 3])
def test_the_weight_of_the_tails_is_learned(kind, dof):
    rng, truth, _ = planted(400, 40)
    posterior = fit(truth + 0.3 * rng.standard_t(dof, truth.shape), kind)
    assert error(posterior.dense(), truth) < 0.11
    assert dof / 1.5 < posterior.likelihood.dof < dof * 1.5


@pytest.mark.parametrize("shape", [(500, 12), (25, 400)])
def test_false_alarms_come_at_the_stated_rate_despite_leverage(shape):
    data = planted(*shape, rank=4)[2]
    posterior, seen = fit(data), observed(data)
    for _, scores in (judge(posterior, seen), fold_in(posterior, seen, keep_pass=True).surprise):
        assert np.mean(np.abs(scores) > posterior.likelihood.threshold(0.05)) == pytest.approx(
            0.05, abs=0.015
        )
        assert np.mean(np.abs(scores) > posterior.likelihood.threshold(1e-3)) < 3e-3


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_and_the_held_out_error_describe_hidden_cells(kind):
    rng, _, data = planted(600, 40)
    hidden = rng.random(data.shape) < 0.3
    posterior = fit(np.where(hidden, np.nan, data), kind)
    for level in (0.5, 0.9, 0.99):
        assert covered(posterior, data, hidden, level) == pytest.approx(level, abs=0.03)
    errors = (posterior.dense() - data) / (posterior.col_units if kind == "table" else 1)
    assert posterior.held_out.model == pytest.approx(np.sqrt(np.mean(errors[hidden] ** 2)), rel=0.1)
    assert posterior.held_out.baseline > 2 * posterior.held_out.model


def test_intervals_widen_when_related_columns_are_missing_together():
    rng = np.random.default_rng(0)
    data = np.repeat(rng.standard_normal((1500, 4)), 4, axis=1) + 0.1 * rng.standard_normal((1500, 16))
    hidden = np.zeros(data.shape, bool)
    hidden[:400, :4] = True
    assert covered(fit(np.where(hidden, np.nan, data)), data, hidden) == pytest.approx(0.9, abs=0.05)


def test_groups_with_opposite_correlations_are_told_apart():
    rng = np.random.default_rng(0)
    group, level = rng.choice([-1.0, 1.0], 900), rng.standard_normal(900)
    truth = np.repeat(np.column_stack([3 * group, level, group * level]), 3, axis=1)
    data = truth + 0.1 * rng.standard_normal(truth.shape)
    data[rng.random(data.shape) < 0.4] = np.nan
    lost = np.isnan(data[:, 6:]).all(axis=1) & ~np.isnan(data[:, [0, 3]]).any(axis=1)
    assert error(fit(data).dense()[lost, 6:], truth[lost, 6:]) < 0.5  # no linear rule gets below 1


def test_who_rated_what_informs_the_prediction():
    rng, truth, data = planted(600, 300, 2, noise=1.5)
    chance = np.exp(np.clip(truth, -3, 3))
    liked = rng.random(data.shape) < 0.05 * chance / chance.mean(axis=1, keepdims=True)
    posterior = fit(np.where(liked, data, np.nan), "ratings")
    blank = fold_in(posterior, observed(np.where(liked, 0.0, np.nan) + posterior.levels)).posterior
    assert np.corrcoef((blank.dense() - posterior.levels).ravel(), truth.ravel())[0, 1] > 0.4


def test_repeated_cells_each_count():
    rng, truth, _ = planted(40, 40, 2)
    rows, cols = rng.integers(40, size=(2, 16_000))
    data = Observations(rows, cols, truth[rows, cols] + rng.standard_normal(16_000))
    assert choose_kind(data) == "ratings"
    assert np.mean((fit(data, "ratings").dense() - truth) ** 2) < 1.5 * 2 * 80 / 16_000


def test_a_table_is_the_same_in_any_units_and_for_the_same_seed():
    rng, _, data = planted()
    units, origins = 10 ** rng.uniform(-100, 100, 30), rng.uniform(-100, 100, 30)
    plain = fit(data, seed=4).dense()
    assert np.array_equal(fit(data, seed=4).dense(), plain)
    np.testing.assert_allclose(
        fit((data + origins) * units, seed=4).dense() / units - origins, plain, atol=1e-5
    )


def test_the_kind_follows_density_and_units():
    rng, _, data = planted(600, 60)
    sparse = np.where(rng.random(data.shape) < 0.1, data, np.nan)
    assert choose_kind(observed(data)) == "table"
    assert choose_kind(observed(sparse)) == "ratings"
    assert choose_kind(observed(sparse * np.logspace(-2, 2, 60))) == "table"


def test_tied_constant_and_empty_lines():
    rng, truth, data = planted(400)
    data[:, 0], data[:, 1] = truth[:, 0] > 0, rng.random(400) < 0.04
    data[:, 2], data[:, 3], data[:, 4] = np.maximum(truth[:, 2] - 1, 0), 7, np.nan
    data[0], data[1, 3] = np.nan, 1e12
    posterior, seen = fit(data), observed(data)
    flagged = np.abs(judge(posterior, seen).scores) > posterior.likelihood.threshold(1e-4)
    assert np.sum(flagged & (seen.cols < 3)) <= 2
    assert seen.rows[flagged & (seen.cols == 3)].tolist() == [1]
    filled = posterior.dense()
    assert np.all(filled[:, 3] == 7)
    np.testing.assert_allclose(filled[0, 5:], np.nanmean(data[:, 5:], axis=0), atol=0.02)
    assert filled[:, 1].mean() == pytest.approx(np.nanmean(data[:, 1]), abs=0.015)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 200), (200, 1), (2, 2), (3, 7)])
def test_tiny_shapes_stay_near_their_data(kind, shape):
    data = 100 + np.random.default_rng(0).random(shape)
    posterior = fit(data, kind)
    low, high = posterior.interval(np.array([0, -1, 0, -1]), np.array([0, 0, -1, -1]), 0.9)
    assert np.all(np.abs(posterior.dense() - 100.5) < 0.6)
    assert np.all((low > 90) & (low < high) & (high < 110))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rank", [1, 8, 30])
def test_a_pinned_rank_is_kept(kind, rank):
    _, truth, data = planted()
    posterior = fit(data, kind, rank=rank)
    assert posterior.rank == rank
    assert error(posterior.dense(), truth) < (0.8 if rank == 1 else 0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_are_fitted_alone_and_robustly(kind):
    rng, truth, data = planted(400)
    posterior, new = fit(data[:300], kind), data[300:] + 1e6 * (rng.random((100, 30)) < 0.15)
    together = fold_in(posterior, observed(new)).posterior
    assert error(together.dense(), truth[300:]) < 0.09
    np.testing.assert_allclose(
        fold_in(posterior, observed(new[7:8])).posterior.dense(), together.dense()[7:8], atol=1e-9
    )


def test_a_tall_table_is_learned_from_a_sample_and_finished_in_runs(monkeypatch):
    monkeypatch.setattr(SETTINGS, "enough", 10_000)
    monkeypatch.setattr(SETTINGS, "enough_per_column", 100)
    _, truth, data = planted(3000)
    whole = fit(data)
    monkeypatch.setattr("steadyrank.backends.cpu.gaussians._PIECE_CELLS", 3_501)
    in_runs = fit(data)
    assert error(in_runs.dense(), truth) < 0.07
    np.testing.assert_allclose(in_runs.dense(), whole.dense(), atol=1e-9)
    assert np.array_equal(in_runs.row_patterns, whole.row_patterns)


@pytest.mark.parametrize("apart", [0, 4])
def test_only_rows_in_groups_get_a_mixture(apart):
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((1500, 3)) * [0.3, 1, 1] + apart * rng.choice([-1, 1], (1500, 1)) * [
        1,
        0,
        0,
    ]
    data = factors @ rng.standard_normal((3, 8)) + rng.standard_normal((1500, 8))
    data[rng.random(data.shape) < 0.4] = np.nan
    assert (len(fit(data).prior.weights) > 1) == (apart > 0)


@pytest.mark.parametrize("rank", [None, 4])
def test_a_log_begun_on_a_sample_ends_as_well_as_one_fitted_whole(monkeypatch, rank):
    rng, truth, data = planted(2000, 150, 4)
    data[rng.random(data.shape) < np.linspace(0.6, 0.995, 150)] = np.nan  # the sample misses some columns
    whole = fit(data, "ratings", rank=rank)
    monkeypatch.setattr(SETTINGS, "enough_ratings", 15_000)
    monkeypatch.setattr(SETTINGS, "ratings_per_column", 1)
    begun = fit(data, "ratings", rank=rank)
    assert begun.rank >= 4
    assert 0 < abs(error(begun.dense(), truth) / error(whole.dense(), truth) - 1) < 0.05


@pytest.mark.parametrize("seed", range(8))
def test_a_second_state_stays_clean_after_the_noise_has_taken_it_in(seed):
    rng, _, data = planted(2000, 12, seed=seed)
    pump = np.where(rng.random(2000) < 0.2, rng.normal(1500, 30, 2000), rng.normal(5, 0.5, 2000))
    posterior = fit(seen := observed(np.c_[data, pump]))
    assert np.mean(np.abs(judge(posterior, seen).scores[seen.cols == 12]) > 4) < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_rows_shared_out_in_runs_come_out_as_in_one(monkeypatch, kind):
    rng, _, data = planted(400, 12)
    posterior = fit(seen := observed(data + 20 * (rng.random(data.shape) < 0.1)), kind)
    whole = fold_in(posterior, seen, keep_pass=True)
    monkeypatch.setattr("steadyrank.backends.cpu.gaussians._PIECE_CELLS", 30)
    shared = fold_in(replace(posterior), seen, keep_pass=True)
    np.testing.assert_allclose(shared.posterior.dense(), whole.posterior.dense(), atol=1e-9)
    np.testing.assert_allclose(shared.surprise.scores, whole.surprise.scores, atol=1e-6)


@pytest.mark.parametrize("signs", [[-1, 1], [1]])
@pytest.mark.parametrize(("width", "rank", "noise", "size"), [(40, 16, 2.0, 40), (12, 2, 1.0, 1000)])
def test_errors_of_one_size_in_every_column_are_no_second_state(signs, width, rank, noise, size):
    """The rows say too little of these columns to rule a state out."""
    rng, truth, data = planted(2000, width, rank, noise)
    data[hidden := rng.random(data.shape) < 0.3] = np.nan
    struck = rng.random(data.shape) < 0.05
    spiked, gapped = (
        fit(data + struck * size * rng.choice(signs, data.shape)),
        fit(np.where(struck, np.nan, data)),
    )
    assert error(spiked.dense()[hidden], truth[hidden]) < 1.05 * error(gapped.dense()[hidden], truth[hidden])


def test_machines_that_each_run_at_their_own_rate_keep_their_states():
    rng = np.random.default_rng(0)
    running = rng.random((3000, 10)) < np.geomspace(0.01, 0.09, 10)
    posterior = fit(seen := observed(np.where(running, 1500, 5) * rng.normal(1, 0.02, running.shape)))
    assert np.mean(np.abs(judge(posterior, seen).scores[running.ravel()]) > 4) < 0.01


def test_rare_far_values_that_their_rows_foretell_are_learned(monkeypatch):
    """Columns share rare, far events by threes. The model that learns them still resists new errors."""
    rng, _, clean = planted(3000, 24, 3, 0.5)
    events = (rng.random((3000, 8)) < 0.015) * rng.uniform(5, 14, (3000, 8))
    clean += np.repeat(events, 3, axis=1)
    data = np.where(hidden := rng.random(clean.shape) < 0.2, np.nan, clean)
    posterior = fit(data)
    monkeypatch.setattr(SETTINGS, "regression_gain", np.inf)
    assert error(posterior.dense()[hidden], clean[hidden]) < 0.9 * error(
        fit(data).dense()[hidden], clean[hidden]
    )
    spiked = np.where(struck := rng.random((200, 24)) < 0.02, 100, clean[:200])
    scores = fold_in(posterior, observed(spiked), keep_pass=True).surprise.scores
    assert np.mean(np.abs(scores[struck.ravel()]) > 4) > 0.95
