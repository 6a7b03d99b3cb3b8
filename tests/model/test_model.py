import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

import steadyrank as sr


def test_predictions_broadcast(planted):
    model = sr.fit(planted[1])
    np.testing.assert_allclose(
        model.predict(np.arange(150)[:, None], np.arange(14)), model.low_rank(), atol=1e-6
    )
    assert np.ndim(model.predict(3, 4)) == 0
    assert model.predict([], []).shape == (0,)
    assert (model.method, model.gap) == ("auto", None)


@pytest.mark.parametrize("method", ["auto", "convex"])
def test_intervals_cover_new_observations(method, planted):
    truth, data = planted
    rows, cols = np.tile(np.nonzero(np.isnan(data)), 10)
    fresh = truth[rows, cols] + 0.1 * np.random.default_rng(1).standard_normal(len(rows))
    low, high = sr.fit(data, method=method).interval(rows, cols, 0.9)
    assert np.mean((low <= fresh) & (fresh <= high)) == pytest.approx(0.9, abs=0.04)


def test_bounds_hold_estimates_and_leave_observations(planted):
    data = planted[1]
    model, gaps = sr.fit(data, bounds=(-1, None)), np.isnan(data)
    assert model.low_rank().min() == model.impute()[gaps].min() == -1
    assert model.interval(*np.nonzero(gaps))[0].min() == -1
    np.testing.assert_array_equal(model.impute()[~gaps], data[~gaps])


def test_ratings_stay_on_their_scale_unless_told(ratings):
    assert sr.fit(ratings, long=True).summary().bounds == (1, 5)
    assert sr.fit(ratings, long=True, bounds=(None, None)).summary().bounds == (None, None)


def test_a_log_scale_is_undone_on_output(planted):
    data = np.exp(planted[1])
    data[3, 3] = 1e9
    model, plain = sr.fit(data, log=True), sr.fit(np.log(data))
    np.testing.assert_allclose(model.clean(), np.exp(plain.clean()))
    np.testing.assert_allclose(model.interval(0, 0), np.exp(plain.interval(0, 0)))
    np.testing.assert_array_equal(model.impute()[~np.isnan(data)], data[~np.isnan(data)])
    assert model.outliers()["value"][0] == 1e9
    assert model.outliers()["expected"][0] == pytest.approx(np.exp(planted[0][3, 3]), rel=0.3)
    assert np.isfinite(model.transform(np.zeros(14))).all()


def test_counts_with_zeros_take_log1p_in_the_named_columns(planted):
    frame = pd.DataFrame(planted[1]).assign(count=np.exp(planted[0][:, 0] - planted[0][:, 0].mean()).round())
    plain = sr.fit(frame.assign(count=np.log1p(frame["count"]))).low_rank()
    expected = plain.assign(count=np.expm1(plain["count"]).clip(0))
    np.testing.assert_allclose(sr.fit(frame, log=["count"]).low_rank(), expected, atol=1e-4)


def test_components_are_those_of_the_truth(planted):
    truth, data = planted
    model = sr.fit(data, kind="table", rank=2)
    axes, coordinates = model.components(), model.transform()
    scaled = (truth - truth.mean(axis=0)) / model.posterior.col_units
    _, singular, directions = np.linalg.svd(scaled, full_matrices=False)
    np.testing.assert_allclose(axes.T @ axes, np.eye(2), atol=1e-9)
    assert subspace_angles(axes, directions[:2].T).max() < 0.03
    np.testing.assert_allclose(model.explained_variance, singular[:2] ** 2 / 149, rtol=0.05)
    np.testing.assert_allclose(np.cov(coordinates.T), np.diag(model.explained_variance), atol=1e-6)
    assert 0.98 < model.explained_variance_ratio.sum() < 1
    assert np.abs(coordinates @ axes.T - scaled).mean() < 0.05


def test_both_kinds_of_strange_row_score_highest(planted):
    truth, data = planted
    centre = truth.mean(axis=0)
    data[0] = centre + truth.std(axis=0) * np.random.default_rng(1).standard_normal(14)
    furthest = np.linalg.norm(truth - centre, axis=1).argmax()
    data[1] = centre + 3 * (truth[furthest] - centre)
    model = sr.fit(data)
    parts = model.row_scores(parts=True)
    assert set(np.argsort(-model.row_scores())[:2]) == {0, 1}
    assert (parts["distance_to"].argmax(), parts["distance_within"].argmax()) == (0, 1)


def test_a_column_of_noise_scores_highest(convert, sensors):
    sensors["s6"] = np.random.default_rng(1).standard_normal(150)
    scores = sr.fit(convert(sensors)).column_scores()
    if isinstance(scores, pd.Series):
        assert scores.idxmax() == "s6"
    else:
        assert nw.from_native(scores).sort("score")["col"][-1] == "s6"


@pytest.mark.parametrize("method", ["auto", "convex"])
def test_new_rows_are_solved_alone_and_robustly(method, planted):
    truth, data = planted
    model, new = sr.fit(data[:120], method=method), data[120:].copy()
    new[0, 0], new[1] = 1e12, np.nan
    folded = model.fold_in(new)
    assert np.abs(np.delete(folded.clean() - truth[120:], 1, axis=0)).max() < 0.5
    assert folded.outliers()[["row", "col"]][0].tolist() == (0, 0)
    assert folded.row_scores().argmax() == 0
    for row in range(3):
        np.testing.assert_allclose(model.transform(new[row])[0], folded.transform()[row], atol=1e-4)
        assert model.fold_in(new[row]).row_scores()[0] == pytest.approx(folded.row_scores()[row], abs=1e-2)


def test_new_frames_match_columns_by_name(convert, sensors):
    model, new = sr.fit(convert(sensors[:120])), sensors[120:].assign(s2=None)
    filled = nw.from_native(model.fold_in(convert(new)).impute())
    reordered = nw.from_native(model.fold_in(convert(new.iloc[:, ::-1])).impute())
    assert reordered.columns == filled.columns[::-1]
    assert reordered["s2"].to_list() == filled["s2"].to_list()
    assert np.nanmax(np.abs(filled["s2"].to_numpy() - sensors["s2"][120:])) < 0.5
    with pytest.raises(ValueError, match=r"lacks 1 modelled column.*'s5'"):
        model.transform(convert(new.drop(columns="s5")))


def test_recommendations_are_the_best_unseen_columns(ratings, monkeypatch):
    monkeypatch.setattr("steadyrank.model.blocks.BLOCK_CELLS", 500)
    model = sr.fit(ratings, long=True, bounds=(None, None))
    cells = model.low_rank(every_cell=True).sort_values(["user", "stars"], ascending=[True, False])
    unseen = cells.merge(ratings[["user", "film", "note"]], how="left").query("note != 'seen'")
    for include_seen, pool in ((False, unseen), (True, cells)):
        found, best = model.recommend(n=5, include_seen=include_seen), pool.groupby("user").head(5)
        assert found[["row", "col"]].to_numpy().tolist() == best[["user", "film"]].to_numpy().tolist()
        np.testing.assert_allclose(found["prediction"], best["stars"], rtol=1e-6)
    assert model.recommend("003", 1000)["rank"].tolist() == list(
        range(1, (unseen["user"] == "003").sum() + 1)
    )
    assert model.recommend("new", 3)["known_row"].tolist() == [False] * 3


def test_a_new_user_gets_their_own_camp(convert, ratings):
    model = sr.fit(convert(ratings), long=True)
    new = pd.DataFrame({"user": "new", "film": [999, *range(100, 108)], "stars": [3] + [2, 4] * 4})
    with pytest.warns(UserWarning, match="1 of 9 new lines are not used.*999") as caught:
        folded = model.fold_in(convert(new))
    assert caught.pop(UserWarning).filename == __file__
    films = nw.from_native(folded.recommend("new", 10))["col"].to_numpy()
    assert (films % 2 == 1).all()
    assert films.min() >= 108
    assert nw.from_native(folded.low_rank())["stars"].to_list() == pytest.approx(new["stars"], abs=0.6)


def test_an_account_that_rates_what_nobody_does_scores_highest():
    rng = np.random.default_rng(0)
    seen = rng.random((200, 100)) < np.geomspace(0.9, 0.01, 100)
    seen[0] = rng.random(100) < 0.3
    data = np.where(seen, rng.integers(1, 6, seen.shape), np.nan)
    model = sr.fit(data, kind="ratings")
    assert model.row_scores().argmax() == model.row_scores(parts=True)["rarity"].argmax() == 0
    assert model.fold_in(data[:1]).row_scores()[0] == pytest.approx(model.row_scores()[0], rel=0.01)
