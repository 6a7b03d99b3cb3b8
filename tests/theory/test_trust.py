"""The diagnosis, against dense brute force and planted faults."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import steadyrank as sr
from steadyrank.backends.cpu.entries import largest_entry
from steadyrank.datasets import make_low_rank_plus_sparse, make_sampled
from steadyrank.report import write_report
from steadyrank.theory import trust
from steadyrank.theory.diagnosis.connection import counts_and_groups
from steadyrank.theory.diagnosis.tangent import Tangent
from steadyrank.theory.diagnosis.uniqueness import find_certificate


def dense_overlap(left, right, omega):
    off_rows, off_cols = (np.eye(len(side)) - side @ side.T for side in (left, right))
    return np.linalg.norm((np.eye(omega.size) - np.kron(off_rows, off_cols))[omega.ravel()], 2)


def bases(shape, rank, rng):
    return [np.linalg.qr(rng.standard_normal((side, rank)))[0] for side in shape]


def stored(data):
    rows, cols = np.nonzero(~np.isnan(data))
    return scipy.sparse.coo_array((data[rows, cols], (rows, cols)), data.shape)


@pytest.mark.parametrize("form", [np.asarray, stored])
@pytest.mark.parametrize(("shape", "observed"), [((30, 22), 1.0), ((20, 32), 0.8)])
def test_figures_against_brute_force(shape, observed, form):
    data = make_low_rank_plus_sparse(shape, rank=2, corrupted=0.04, observed=observed).data
    solution = sr.pcp(form(data))
    found, left, right = trust(solution, form(data)), solution.U, solution.Vt.T
    errors, seen = scipy.sparse.coo_array(solution.sparse()).toarray() != 0, ~np.isnan(data)
    assert found.row_coherence == pytest.approx(np.diag(left @ left.T).max() * shape[0] / solution.rank)
    assert found.column_coherence == pytest.approx(np.diag(right @ right.T).max() * shape[1] / solution.rank)
    assert found.joint_coherence == pytest.approx(np.max((left @ right.T) ** 2) * data.size / solution.rank)
    assert found.row_error_share == pytest.approx(np.max(errors.sum(1) / seen.sum(1)))
    assert found.column_error_share == pytest.approx(np.max(errors.sum(0) / seen.sum(0)))
    assert found.overlap == pytest.approx(dense_overlap(left, right, errors | ~seen), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_overlap_and_groups_on_random_patterns(seed):
    rng = np.random.default_rng(seed)
    shape, rank = rng.integers(4, 18, 2), rng.integers(1, 4)
    clean, (left, right) = rng.random(shape) < rng.uniform(0.1, 0.95), bases(shape, rank, rng)
    overlap = Tangent(left, right, scipy.sparse.coo_array(clean)).overlap()
    expected = dense_overlap(left, right, ~clean)
    assert overlap == pytest.approx(expected, abs=1e-4)
    assert (overlap == 1) == (expected > 1 - 1e-12)

    pattern = scipy.sparse.csr_array(rng.random((40, 30)) < 0.04)
    _, labels = scipy.sparse.csgraph.connected_components(
        scipy.sparse.bmat([[None, pattern], [pattern.T, None]])
    )
    assert counts_and_groups(pattern)[2] == np.count_nonzero(np.bincount(labels) > 1)


def test_largest_entry_over_several_panels():
    left, right = bases((2500, 1300), 4, np.random.default_rng(0))
    assert largest_entry(left, right) == pytest.approx(np.abs(left @ right.T).max())


@pytest.mark.parametrize(("share", "exists"), [(0.02, True), (0.06, True), (0.3, False)])
def test_certificate_against_the_best_one(share, exists):
    rng, shape, weight = np.random.default_rng(1), (24, 20), 0.27
    left, right = (np.linalg.qr(rng.choice([-1.0, 1.0], (side, 2)))[0] for side in shape)
    signs = (rng.random(shape) < share) * rng.choice([-1.0, 1.0], shape)
    rest, clean = cp.Variable(shape), signs == 0
    dual = left @ right.T + rest
    worst = cp.maximum(cp.sigma_max(rest), cp.max(cp.abs(dual[clean])) / weight)
    conditions = [left.T @ rest == 0, rest @ right == 0, dual[~clean] == weight * signs[~clean]]
    best = cp.Problem(cp.Minimize(worst), conditions).solve(cp.SCS, eps=1e-5)
    found = find_certificate(
        Tangent(left, right, scipy.sparse.coo_array(clean)), scipy.sparse.coo_array(signs), weight
    )
    assert found.strict == (best < 1) == exists
    assert max(found) >= best - 1e-3


@pytest.mark.parametrize(
    ("shape", "corrupted", "observed"), [((90, 70), 0.1, 1), ((60, 130), 0.03, 0.8), ((50, 50), 0, 1)]
)
def test_exact_recovery_is_proven(shape, corrupted, observed):
    data = make_low_rank_plus_sparse(shape, rank=3, corrupted=corrupted, observed=observed).data
    solution = sr.pcp(data)
    found = trust(solution, data)
    assert found.level == "proven"
    assert "unique" in repr(found)
    assert trust(solution, data, sparse_penalty=1e-3).level == "plausible"
    assert trust(solution, data, quick=True).certificate is None


def test_noise_is_never_proven_and_failure_is_doubtful():
    noisy = make_low_rank_plus_sparse((60, 60), rank=2, noise=0.01).data
    found = trust(sr.solve(noisy, sr.Huber(0.5), 2e-3), noisy)
    assert (found.level, found.certificate) == ("plausible", None)
    hard = make_low_rank_plus_sparse((60, 60), rank=20, corrupted=0.3).data
    found = trust(sr.pcp(hard), hard)
    assert (found.level, found.overlap) == ("doubtful", 1)
    with pytest.warns(sr.ConvergenceWarning):
        assert "stopped short" in trust(sr.pcp(noisy, max_iter=2), noisy).verdict
    assert "No low-rank structure" in trust(sr.solve(noisy, sr.Squared(), 10), noisy).verdict


def test_thin_and_corrupted_lines_are_named():
    data = make_low_rank_plus_sparse((60, 50), rank=3, corrupted=0).data
    data[:, 7] = np.random.default_rng(1).normal(0, 10, 60)
    whole = sr.outlier_pursuit(data, 0.7)
    assert "Mostly errors: column 7." in trust(whole, data).verdict
    assert "column 107." in trust(whole, data, labels=(range(60), range(100, 150))).verdict
    data[4], data[9, 2:] = np.nan, np.nan
    found = trust(whole, data)
    assert (found.level, found.overlap) == ("partly", 1)
    assert (found.weak_rows.tolist(), found.weak_columns.tolist()) == ([4, 9], [7])
    assert found.core_overlap < 0.01


@pytest.mark.parametrize(("ties", "groups"), [(0, 2), (8, 1), (12, 1)])
def test_a_group_needs_rank_squared_ties(ties, groups):
    truth = make_low_rank_plus_sparse((30, 24), rank=3, corrupted=0).data
    seen = np.equal.outer(np.arange(30) < 12, np.arange(24) < 10)
    seen[np.arange(ties), 10 + np.arange(ties)] = True
    solution = sr.pcp(truth, 1.0)
    found = trust(solution, np.where(seen, truth, np.nan))
    assert found.groups == groups
    assert found.overlap == pytest.approx(dense_overlap(solution.U, solution.Vt.T, ~seen), abs=1e-6)
    if ties < 9:
        assert (found.weak_rows.tolist(), found.weak_columns.tolist()) == (list(range(12)), list(range(10)))
        assert found.level == "partly"
    else:
        assert found.overlap < 1
        assert not len(found.weak_rows)


def test_repeats_count_once_and_sparse_data_stays_sparse():
    sampled = make_sampled((3000, 3000), 60_000, rank=1, scale=0.1)
    solution = sr.solve(sampled.data, sr.Squared(), 4e-4)
    plain, data = trust(solution, sampled.data), sampled.data
    twice = sr.Observations(*(np.tile(part, 2) for part in (data.rows, data.cols, data.values)), data.shape)
    tracemalloc.start()
    doubled = trust(solution, twice)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (doubled.overlap, doubled.verdict) == (plain.overlap, plain.verdict)
    assert peak < 3000 * 3000 * 8 / 3


def test_a_model_speaks_in_its_own_labels():
    data = make_low_rank_plus_sparse((80, 30), rank=3, corrupted=0.02, noise=0.1).data
    frame = pd.DataFrame(data, index=[f"day {day}" for day in range(80)]).add_prefix("sensor ")
    assert trust(sr.fit(frame)).level == "plausible"
    frame.iloc[5, 1:] = np.nan
    model = sr.fit(frame)
    found = trust(model)
    assert (found.level, found.weak_rows.tolist(), found.rank) == ("partly", ["day 5"], 3)
    assert "row day 5" in found.verdict
    assert trust(model, quick=True).verdict == found.verdict
    with pytest.raises(ValueError, match="fold_in"):
        trust(model.fold_in(frame[:3]))
    with pytest.raises(TypeError, match="its own data"):
        trust(model, frame)


def test_a_model_of_noise_is_doubtful():
    assert trust(sr.fit(np.random.default_rng(0).normal(size=(200, 20)))).level == "doubtful"


def test_bad_arguments_are_named():
    solution = sr.pcp(np.ones((5, 4)))
    with pytest.raises(TypeError, match="against its data"):
        trust(solution)
    with pytest.raises(ValueError, match="shape"):
        trust(solution, np.ones((4, 5)))
    with pytest.raises(TypeError, match="Solution or a Model"):
        trust(np.ones((5, 4)), solution)


def test_the_verdict_is_in_the_summary_and_the_report(tmp_path):
    frame = pd.DataFrame(make_low_rank_plus_sparse((80, 30), rank=3, corrupted=0, noise=0.1).data)
    frame = frame.rename(index=str).rename(index={"5": "<i>5"})
    frame.iloc[5, 1:] = np.nan
    model = sr.fit(frame)
    summary = model.summary()
    assert (summary.trust, summary.verdict) == ("partly", trust(model).verdict)
    assert "Sound, except" in str(summary)
    assert model.fold_in(frame[:3]).summary().verdict is None
    write_report(model, tmp_path / "report.html")
    assert "to fill them from their own values: row &lt;i&gt;5." in (tmp_path / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_exactness_does_not_depend_on_the_unit(unit):
    for noise, level in (0, "proven"), (0.01, "plausible"):
        data = unit * make_low_rank_plus_sparse((60, 60), rank=2, corrupted=0.02, noise=noise).data
        assert trust(sr.stable_pcp(data, unit * noise * 80), data).level == level
