"""Lists, click logs and fraud, through `fit`."""

import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import steadyrank as sr
from steadyrank.report import write_report


@pytest.fixture(scope="module")
def clicks():
    log = sr.datasets.make_choices(600, 300, 20_000).to_pandas()
    return log.assign(user=pd.factorize(log.user)[0])


@pytest.fixture(scope="module")
def stars(clicks):
    """Users choose by topic, and like the items of their own parity."""
    log = clicks.drop_duplicates().reset_index(drop=True)
    noise = np.random.default_rng(0).normal(0, 0.7, len(log))
    return log.assign(stars=(np.where(log.user % 2 == log.item % 2, 4.0, 2.4) + noise).round().clip(1, 5))


@pytest.fixture(scope="module")
def rated(stars):
    return sr.fit(stars, long=True)


@pytest.fixture(scope="module")
def clicked(clicks):
    return sr.fit(clicks)


@pytest.fixture(params=["rated", "clicked"])
def case(request, stars, clicks):
    return request.getfixturevalue(request.param), stars if request.param == "rated" else clicks


def hits(lists, wanted):
    return len(lists.merge(wanted, left_on=["row", "col"], right_on=["user", "item"]))


def test_lists_hold_what_people_go_on_to_choose_and_like(stars):
    held = np.random.default_rng(1).random(len(stars)) < 0.2
    model, liked = sr.fit(stars[~held], long=True), stars[held & (stars.stars >= 4)]
    assert model.choices.fitted is None
    lists, by_choice_alone = model.recommend(), sr.fit(stars[~held][["user", "item"]]).recommend()
    assert hits(lists, liked) > 3 * hits(model.recommend(by="rating"), liked)
    assert hits(lists, liked) > 1.1 * hits(by_choice_alone, liked)
    assert hits(lists, stars[~held]) == 0
    np.testing.assert_allclose(lists.prediction, model.predict(lists.row, lists.col))
    summary = model.summary()
    assert summary.recall > 1.5 * summary.popular_recall and f"{summary.recall:.3f}" in str(summary)


def test_choices_made_at_random_leave_the_order_to_the_ratings(ratings):
    model = sr.fit(ratings, long=True)
    pd.testing.assert_frame_equal(model.recommend(), model.recommend(by="rating"))
    assert "ordered by rating" in " ".join(str(model.summary()).split())


@pytest.mark.parametrize("by", ["choice", "rating"])
def test_candidates_and_exclusions_filter_the_whole_order(rated, by):
    among, exclude, whole = range(0, 300, 3), {3, 6, 7, 9999}, rated.recommend([5, 6], 300, by=by)
    expected = whole[whole.col.isin(among) & ~whole.col.isin(exclude)].groupby("row").head(4)
    assert (
        rated.recommend([5, 6], 4, by=by, among=among, exclude=exclude).col.tolist() == expected.col.tolist()
    )
    assert len(rated.recommend(5, by=by, among=[])) == len(rated.recommend([], by=by)) == 0
    with pytest.warns(sr.DataWarning, match="9999"):
        rated.recommend(5, by=by, among=[1, 9999])


def test_a_new_user_gets_the_list_of_a_known_one_with_the_same_history(case):
    model, log = case
    twin = model.fold_in(log[log.user == 7].assign(user=1000)).recommend(1000)
    assert len(set(twin.col) & set(model.recommend(7).col)) >= 9
    assert len(stranger := model.recommend(5000)) == 10 and not stranger.known_row.any()


def test_a_known_user_keeps_their_history(case, tmp_path):
    model, log = case
    own, (first, second) = log[log.user == 7], model.recommend(7, 2).col
    folded = model.fold_in(own[:1].assign(item=first))
    folded.save(tmp_path / "folded")
    for each in folded, sr.load(tmp_path / "folded"):
        unseen = set(each.fold_in(own[:1].assign(item=second)).recommend(7, 300).col)
        assert unseen == set(log.item) - {first, second, *own.item}
    resent = model.fold_in(own).predict(7, model.columns)
    np.testing.assert_allclose(
        resent, model.fold_in(own.assign(user=1000)).predict(1000, model.columns), atol=1e-4
    )
    assert np.corrcoef(folded.predict(7, model.columns), resent)[0, 1] > 0.9


def test_saved_and_pickled_models_give_the_same_lists(case, tmp_path):
    model, lists = case[0], case[0].recommend()
    model.save(tmp_path / "model")
    for other in sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert other.kind == model.kind and other.choices.fitted is not None
        pd.testing.assert_frame_equal(other.recommend(), lists)


def test_clicks_in_every_form_give_one_model(clicks, clicked, convert):
    expected = clicked.recommend().col.tolist()
    counted = clicks.groupby(["user", "item"]).size().reset_index(name="plays")
    for data, options in (
        (convert(clicks), {}),
        (convert(clicks.assign(timestamp=np.arange(len(clicks)))), {"long": True}),
        (convert(counted), {"long": True}),
    ):
        assert nw.from_native(sr.fit(data, **options).recommend())["col"].to_list() == expected
    matrix = scipy.sparse.csr_array((counted.plays, (counted.user, counted.item)))
    for data in matrix, matrix.toarray():
        assert sr.fit(data, kind="choices").recommend()["col"].tolist() == expected


@pytest.mark.parametrize(
    ("draw", "kind"),
    [
        (lambda rng, n: rng.geometric(0.6, n), "choices"),
        (lambda rng, n: np.ceil(rng.lognormal(5, 1.3, n)), "choices"),
        (lambda rng, n: np.ones(n), "choices"),
        (lambda rng, n: rng.integers(0, 2, n), "ratings"),
        (lambda rng, n: rng.integers(1, 101, n), "ratings"),
        (lambda rng, n: rng.choice([1, 2, 3, 4, 5], n, p=[0.5, 0.15, 0.1, 0.05, 0.2]), "ratings"),
        (
            lambda rng, n: np.where(rng.random(n) < 0.1, rng.integers(50, 999, n), rng.integers(1, 6, n)),
            "ratings",
        ),
    ],
)
def test_counts_are_told_from_marks(stars, draw, kind):
    log = stars[:3000].assign(stars=draw(np.random.default_rng(0), 3000))
    assert sr.fit(log, long=True, rank=2).kind == kind


def test_a_model_of_choices_predicts_its_scores_and_refuses_values(clicks, clicked):
    lists = clicked.recommend([3, 4], 50)
    np.testing.assert_allclose(clicked.predict(lists.row, lists.col), lists.score, atol=1e-5)
    assert clicked.predictions(9999, 1).iloc[0].tolist() == [9999, 1, 0, False, True]
    assert (
        clicked.transform().shape == (clicked.shape[0], 10) and 0 < clicked.explained_variance_ratio.sum() < 1
    )
    for call in clicked.impute, clicked.clean, clicked.outliers, lambda: clicked.interval(1, 1):
        with pytest.raises(sr.InputError, match="kind='ratings'"):
            call()
    for call, words in (
        (lambda: clicked.recommend(by="rating"), "no ratings"),
        (lambda: clicked.recommend(by="stars"), "by must be"),
        (lambda: sr.fit(clicks.assign(n=-1), long=True, kind="choices"), "holds -1"),
        (lambda: sr.fit(clicks.assign(n=0), long=True, kind="choices"), "no choice"),
        (lambda: sr.fit(clicks, kind="choices", log=True), "does not go with log"),
        (lambda: sr.fit(clicks, long=True, kind="ratings"), "three columns"),
        (lambda: clicked.fold_in(clicks[:5]).groups(), "update"),
    ):
        with pytest.raises(sr.InputError, match=words):
            call()


def test_a_push_that_arrives_in_an_update_is_named_and_kept_out_of_lists(case, tmp_path):
    model, log = case
    counts, rng = log.drop_duplicates().item.value_counts(), np.random.default_rng(0)
    target = counts.index[-20]
    lines = [
        (700 + n, item, 5.0) for n in range(80) for item in (target, *rng.choice(counts.index[:8], 4, False))
    ]
    attacked = model.update(pd.DataFrame(lines, columns=["user", "item", "stars"])[log.columns])
    assert (attacked.recommend(model.rows).col == target).sum() <= 0.02 * len(model.rows)
    assert attacked.column_scores().idxmax() == target and attacked.summary().pushed == [target]
    assert (attacked.row_scores().nlargest(80).index >= 700).sum() >= 75
    group = attacked.groups()[0]
    assert group.cols.tolist() == [target] and np.mean(group.rows >= 700) > 0.9
    write_report(attacked, tmp_path / "report.html")
    assert f'Lines that push <span class="name">{target}<' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "form",
    [
        lambda days: days,
        lambda days: days.dt.strftime("%Y-%m-%d"),
        lambda days: days.astype("int64"),
        lambda days: days.astype("int64").astype(str),
    ],
)
def test_times_are_read_as_dates_text_or_numbers(stars, convert, form):
    days = pd.Series(
        pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).integers(300, size=len(stars)), "D")
    )
    item = stars.item.mode()[0]
    days[(stars.item == item) & (stars.stars >= 4)] = pd.Timestamp("2020-06-01")
    scores = sr.fit(convert(stars.assign(date=form(days))), long=True, rank=1).column_scores(parts=True)
    assert np.argmax(np.asarray(scores["burst"])) == item
    assert "burst" not in sr.fit(
        pl.from_pandas(stars[:2000].assign(date="soon")), long=True, rank=1
    ).column_scores(parts=True)
