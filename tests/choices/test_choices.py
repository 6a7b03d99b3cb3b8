"""The model of choices by position, against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.special import expit

import steadyrank as sr
from steadyrank.choices import Ranker, Shrinkage, fit_choices, gram, histories_of, refresh_choices
from steadyrank.choices.histories import scaled


def clicks(users=600, items=300, n=15_000, seed=0):
    log = sr.datasets.make_choices(users, items, n, seed=seed)
    return sr.Observations(log["user"], log["item"], np.ones(n), (users, items))


def all_scores(ranker, histories):
    height, width = histories.shape
    cols, scores = ranker.best(histories, np.arange(height), width)
    dense = np.full((height, width + 1), -np.inf)
    np.put_along_axis(dense, cols, scores, axis=1)
    return dense[:, :-1]


def test_at_full_rank_it_is_a_ridge_regression_of_each_column_on_the_others():
    histories = histories_of(clicks(200, 30, 1500), counted=False)
    model = replace(fit_choices(histories), shrinkage=Shrinkage(0.5, 0.0, 0.0, 0.0))
    z, ridge = scaled(histories, model.col_scales).toarray(), 0.5 * model.eigenvalues[30 // 4]
    coefficients = np.zeros((30, 30))
    for col in range(30):
        others = np.delete(np.arange(30), col)
        normal = z[:, others].T @ z[:, others] + ridge * np.eye(29)
        coefficients[others, col] = np.linalg.solve(normal, z[:, others].T @ z[:, col])
    expected = (histories.toarray() * model.col_scales) @ coefficients / model.col_scales
    unseen = histories.toarray() == 0
    np.testing.assert_allclose(all_scores(Ranker(model), histories)[unseen], expected[unseen], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_skipping_tiles_changes_no_list(seed):
    rng, histories = np.random.default_rng(seed), histories_of(clicks(300, 2000, 6000, seed), counted=True)
    model = replace(fit_choices(histories, rank=12), shrinkage=Shrinkage())
    row_appeal, col_appeal = rng.normal(size=(300, 3)), rng.normal(size=(2000, 3))
    allowed = rng.random(2000) < 0.7
    scores = all_scores(Ranker(model), histories)
    scores = np.where(scores > 0, scores * expit(row_appeal @ col_appeal.T), scores)
    scores[(histories.toarray() > 0) | ~allowed] = -np.inf
    rows = rng.permutation(300)[:77]
    found = Ranker(model, col_appeal).best(
        histories, rows, 5, barred=histories.copy(), allowed=allowed, row_appeal=row_appeal[rows]
    )
    np.testing.assert_allclose(found.scores, -np.sort(-scores[rows])[:, :5], rtol=1e-4)
    np.testing.assert_allclose(found.scores, scores[rows[:, None], found.cols], rtol=1e-4)


def test_an_empty_history_gets_the_most_chosen_and_no_list_has_a_column_that_nobody_chose():
    seen = sr.Observations([0, 1, 2, 0, 1, 0], [2, 2, 2, 0, 0, 3], np.ones(6), (3, 5))
    histories = histories_of(seen, counted=False)
    cols, _ = Ranker(fit_choices(histories)).best(histories, np.array([-1, 1]), 4, barred=histories)
    assert cols.tolist() == [[2, 0, 3, -1], [3, -1, -1, -1]]


def test_counts_add_up_and_zero_is_no_choice():
    seen = sr.Observations([0, 0, 0, 1], [1, 1, 0, 0], [1.0, 2.0, 0.0, 1.0])
    np.testing.assert_allclose(histories_of(seen, counted=True).toarray(), [[0, 2], [1, 0]])
    np.testing.assert_allclose(histories_of(seen, counted=False).toarray(), [[1, 1], [1, 0]])


def test_the_largest_entries_of_the_gram_matrix():
    matrix = csr_array(random_array((80, 60), density=0.1, rng=np.random.default_rng(0), dtype=np.float32))
    dense = (matrix.T @ matrix).toarray() * (1 - np.eye(60))
    partners, entries = gram.largest_entries(matrix)
    np.testing.assert_allclose(entries, -np.sort(-dense)[:, : gram.PARTNERS], rtol=1e-5)
    np.testing.assert_allclose(entries, np.take_along_axis(dense, partners, 1) * (entries > 0), rtol=1e-5)


def test_one_row_with_everything_does_not_make_the_links_quadratic():
    assert gram.light_rows(np.array([5, 100_000, 7])).tolist() == [True, False, True]


def test_it_beats_popularity_and_reports_the_recall_that_fresh_choices_get():
    seen = histories_of(clicks(), counted=False).tocoo()
    seen, held = (
        sr.Observations(seen.row, seen.col, seen.data),
        np.random.default_rng(1).random(seen.nnz) < 0.15,
    )
    histories, wanted = (histories_of(seen.take(part), counted=False) for part in (~held, held))
    model, rows = fit_choices(histories), np.flatnonzero(np.diff(wanted.indptr))
    cols, _ = Ranker(model).best(histories, rows, 10, barred=histories)
    recall = np.mean(wanted.toarray()[rows[:, None], cols].sum(axis=1) / np.diff(wanted.indptr)[rows])
    assert model.recall > 2 * model.popular_recall > 0
    assert model.recall == pytest.approx(recall, abs=0.06)


def test_a_refresh_takes_in_new_columns():
    seen = clicks()
    twin_of = np.argsort(-np.bincount(seen.cols))[30]
    fans = np.unique(seen.rows[seen.cols == twin_of])
    rows, cols = np.append(seen.rows, fans[10:]), np.append(seen.cols, np.full(len(fans) - 10, 300))
    histories = histories_of(sr.Observations(rows, cols, np.ones(len(rows))), counted=False)
    model = refresh_choices(fit_choices(histories_of(seen, counted=False)), histories)
    refit = fit_choices(histories)
    found = [
        np.sum(Ranker(each).best(histories, fans[:10], 10, barred=histories).cols == 300)
        for each in (model, refit)
    ]
    assert found[0] >= max(found[1] - 1, 8)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1), (4, 4)])
def test_tiny_and_full_matrices(shape):
    histories = csr_array(np.ones(shape, np.float32))
    cols, scores = Ranker(fit_choices(histories)).best(histories, np.arange(shape[0]), 1)
    assert (cols >= 0).all() and np.isfinite(scores).all()
