"""`Model.update`, against a refit."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest

import steadyrank as sr


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_new_lines_users_and_items_are_predicted_as_by_a_refit(tmp_path):
    log = sr.datasets.make_ratings(500, 200, 30_000).log.to_pandas().sample(frac=1, random_state=0)
    fresh = log.user.str.endswith("07") | log.item.str.endswith("13")
    held, today = np.arange(len(log)) < 6000, fresh | (np.arange(len(log)) >= len(log) - 300)
    old = sr.fit(log[~held & ~today], long=True)
    before = old.predict(old.rows[:50], old.columns[:50])
    updated, refit = old.update(log[~held & today]), sr.fit(log[~held], long=True)
    for part, slack in (log[held], 1.01), (log[held & fresh], 1.06):
        errors = [rms(model.predict(part.user, part.item) - part.rating) for model in (updated, refit)]
        assert errors[0] < slack * errors[1]
    np.testing.assert_array_equal(old.predict(old.rows[:50], old.columns[:50]), before)
    updated.save(tmp_path / "model")
    pd.testing.assert_frame_equal(sr.load(tmp_path / "model").recommend(), updated.recommend())
    assert updated.summary().observations == (~held).sum() and updated.shape == refit.shape


def test_a_long_frame_keeps_its_lines_and_other_columns(ratings, convert):
    old, new = ratings[:1400], ratings[1400:].assign(user=lambda lines: lines.user.replace("003", "new"))
    for given in convert(new), new[["stars", "film", "user"]].astype({"film": "int32"}):
        lines = nw.from_native(sr.fit(convert(old), long=True).update(given).clean())
        assert lines["user"].to_list() == [*old.user, *new.user]
        assert lines["note"].null_count() == (0 if "note" in nw.from_native(given).columns else len(new))


def test_new_rows_of_a_frame_keep_their_labels(sensors, planted, convert):
    model = sr.fit(convert(sensors[:120])).update(convert(sensors[120:]))
    filled, whole = nw.from_native(model.impute()), nw.from_native(convert(sensors))
    assert filled.columns == whole.columns
    for name in "when", "device_id":
        assert filled[name].to_list() == whole[name].to_list()
    assert model.rows.tolist() == sr.fit(convert(sensors), rank=1).rows.tolist()
    gaps = sensors[[f"s{n}" for n in range(14)]].isna().to_numpy()
    assert rms((filled.select([f"s{n}" for n in range(14)]).to_numpy() - planted[0])[gaps]) < 0.1
    assert nw.from_native(model.outliers())["col"][0] == "s3"


def test_arrays_grow_by_rows_and_triples_by_their_indices(planted):
    truth, data = planted
    model = sr.fit(data[:100]).update(data[100:149]).update(data[149])
    assert rms(model.low_rank() - truth) < 0.07
    numbered = sr.fit(pd.DataFrame(data[:100])).update(pd.DataFrame(data[100:]))
    assert numbered.impute().index.tolist() == numbered.rows.tolist() == list(range(150))
    rows, cols = np.nonzero(~np.isnan(data))
    seen, late = sr.Observations(rows, cols, data[rows, cols]), (rows >= 140) | ((rows == 3) & (cols > 1))
    early = sr.Observations(rows[~late], cols[~late], seen.values[~late])
    assert rms(sr.fit(early).update(seen.take(late)).low_rank() - truth) < 0.07


def test_a_click_log_gains_users_and_items():
    log = sr.datasets.make_choices(600, 300, 20_000).to_pandas()
    item = log.item.value_counts().index[20]
    today = (log.item == item) | (log.user < 5)
    lists, refit = sr.fit(log[~today]).update(log[today]).recommend(), sr.fit(log).recommend()
    assert len(lists.merge(refit, on=["row", "col"])) > 0.75 * len(refit)
    assert (lists.col == item).sum() == pytest.approx((refit.col == item).sum(), rel=0.3)


def test_what_cannot_be_added_is_refused(ratings, planted):
    model, data = sr.fit(ratings, long=True), planted[1]
    assert model.update(ratings[:0]).shape == model.shape
    for call, words in (
        (lambda: model.update(ratings.assign(film=ratings.film.astype(str))), "type that was fitted"),
        (lambda: model.update(ratings.drop(columns="stars")), "not a column"),
        (lambda: model.update(data), "long frame"),
        (lambda: model.fold_in(ratings).update(ratings), "fold_in"),
        (lambda: sr.fit(data, method="convex").update(data), "certified"),
        (lambda: sr.fit(np.where(np.arange(14) == 2, np.nan, data)).update(data), "column 2"),
    ):
        with pytest.raises(sr.SteadyrankError, match=words):
            call()
