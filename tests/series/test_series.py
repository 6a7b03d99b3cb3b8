"""Series against planted truth, and against linear interpolation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import steadyrank as sr
from steadyrank.estimators import RobustImputer

STEPS = 1500


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    slow = lfilter([0.2], [1, -0.98], rng.standard_normal((STEPS, 8)), axis=0)
    day = np.sin(np.arange(STEPS) * np.pi / 12)[:, None]
    values = 20 + (slow[:, :1] + day) * rng.uniform(2, 4, 7) + 0.3 * slow[:, 1:]
    hours = pd.date_range("2024-03-01", periods=STEPS, freq="h")
    return pd.DataFrame(values + 0.1 * rng.standard_normal(values.shape), hours, list("abcdefg"))


@pytest.fixture(scope="module")
def gapped(truth):
    hidden = np.random.default_rng(1).random(truth.shape) < 0.1
    hidden[np.arange(STEPS) % 100 > 91] = True
    return truth.mask(hidden)


@pytest.fixture(scope="module")
def model(gapped):
    return sr.fit(gapped)


def test_time_beats_interpolation_and_rows_alone(truth, gapped, model):
    habits = gapped.interpolate(limit_direction="both"), sr.fit(gapped, time=False).impute()
    assert rms(model.impute() - truth) < 0.9 * min(rms(each - truth) for each in habits)
    assert "cycles of 24" in model.summary().time


def test_fills_list_the_gaps_with_honest_intervals(truth, gapped, model):
    fills, values = model.fills(), truth.to_numpy()[gapped.isna()]
    assert_allclose(fills["value"], model.impute().to_numpy()[gapped.isna()])
    assert 0.84 < np.mean((fills["low"] <= values) & (values <= fills["high"])) < 0.96


def test_long_gaps_stay_empty(model):
    left = model.impute(max_gap="7h").isna().all(axis=1)
    assert np.array_equal(left, np.arange(STEPS) % 100 > 91)


@pytest.mark.parametrize("form", ["shuffled", "text", "day first", "zoned", "numbers", "polars"])
def test_times_as_people_write_them(gapped, model, form):
    body, hours = gapped.reset_index(drop=True), gapped.index
    data, options = {
        "shuffled": lambda: (gapped.sample(frac=1, random_state=0), {}),
        "text": lambda: (body.assign(when=hours.strftime("%Y-%m-%d %H:%M")), {}),
        "day first": lambda: (
            body.assign(date=hours.strftime("%d/%m/%Y"), at=hours.strftime("%H.%M.%S")),
            {},
        ),
        "zoned": lambda: (gapped.tz_localize("UTC").tz_convert("Asia/Tokyo"), {}),
        "numbers": lambda: (body.assign(elapsed=np.arange(STEPS) / 4), {"time": "elapsed"}),
        "polars": lambda: (
            pl.DataFrame({"when": hours.to_numpy(), **{c: body[c].to_numpy() for c in body}}),
            {},
        ),
    }[form]()
    found = sr.fit(data, **options)
    filled = found.impute().sort_index() if form == "shuffled" else found.impute()
    assert found.shape == gapped.shape
    assert rms(filled[list("abcdefg")].to_numpy() - model.impute().to_numpy()) < 0.2


def test_a_long_frame_is_a_series_too(truth, gapped, model):
    lines = gapped.rename_axis("time").reset_index().melt("time", var_name="sensor")
    filled = sr.fit(lines, long=True).impute()["value"].to_numpy().reshape(7, -1).T
    assert rms(filled - truth) < 1.3 * rms(model.impute() - truth)


def test_dates_that_are_only_labels_change_nothing(gapped):
    mixed = gapped.sample(frac=1, random_state=0).set_axis(gapped.index)
    assert_allclose(sr.fit(mixed).impute(), sr.fit(mixed, time=False).impute())


def test_a_stuck_sensor_is_found_and_a_shared_event_kept(truth):
    data = truth.copy()
    data.iloc[900:930] += 6 * truth.std().to_numpy() * np.hanning(30)[:, None] / 2
    data.iloc[400:460, 2] = data.iloc[400, 2]
    model = sr.fit(data)
    found, changed = model.episodes(), (model.clean() != data).to_numpy()
    assert ("c", "stuck") in zip(found["col"], found["kind"], strict=True)
    assert changed[401:460, 2].all()
    assert changed[900:930].mean() < 0.05


def test_a_series_is_saved_and_continued(truth, gapped, tmp_path):
    first, later = sr.fit(gapped[:1200]), gapped[1200:1480]
    first.save(tmp_path / "model")
    loaded, habit = sr.load(tmp_path / "model"), rms(later.interpolate().bfill() - truth[1200:1480])
    assert_allclose(loaded.impute(), first.impute())
    assert rms(loaded.fold_in(later).impute() - truth[1200:1480]) < habit
    assert rms(loaded.update(later).impute()[1200:] - truth[1200:1480]) < habit
    assert not loaded.draws(1)[0].isna().any(axis=None)


def test_the_imputer_uses_time_only_when_told(truth, gapped):
    errors = [
        rms(RobustImputer(time=time).fit_transform(gapped) - truth.to_numpy()) for time in (True, False)
    ]
    assert errors[0] < errors[1] / 2


def test_time_that_cannot_be_used_is_refused(gapped):
    with pytest.raises(sr.InputError, match="fewer than 30 steps"):
        sr.fit(gapped[:20], time=True)
    with pytest.raises(sr.InputError, match="needs the rows' times"):
        sr.fit(gapped.to_numpy()).impute(max_gap=3)


def test_the_fitted_rows_fold_in_again(gapped, model):
    assert rms(model.fold_in(gapped).impute() - model.impute()) < 0.1
    assert rms(model.fold_in(gapped[200:205]).impute() - model.impute()[200:205]) < 0.2


def test_the_timeline_shades_the_blackouts(model):
    shades = sr.plot.timeline(model).axes[0].images[0].get_array()
    assert (shades.min(axis=0) == 1).mean() == pytest.approx(0.07, abs=0.02)


def test_gaps_in_an_episode_follow_its_readings_until_they_are_cleaned(truth):
    data = truth.copy()
    data.iloc[700:760, 3] += 8
    data.iloc[710:750:8, 3] = np.nan
    model, gaps = sr.fit(data), (slice(710, 750, 8), 3)
    assert list(model.episodes()["col"]) == ["d"]
    assert_allclose(model.impute().iloc[gaps], truth.iloc[gaps] + 8, atol=1)
    assert_allclose(model.clean().iloc[gaps], truth.iloc[gaps], atol=1)


def test_a_day_lost_by_one_sensor_follows_the_others(truth):
    hidden = (np.random.default_rng(2).random((STEPS // 24 + 1, 7)) < 0.2).repeat(24, axis=0)[:STEPS]
    gapped = truth.mask(hidden)
    assert rms(sr.fit(gapped).impute() - truth) < rms(sr.fit(gapped, time=False).impute() - truth)


def test_the_hour_that_daylight_saving_skips_is_no_gap(truth, gapped, model):
    local = gapped.set_axis(gapped.index.tz_localize("UTC").tz_convert("Europe/Berlin"))
    filled = sr.fit(local).impute(max_gap="8h")
    assert filled.index.equals(local.index)
    assert np.array_equal(filled.isna(), model.impute(max_gap="8h").isna())
    assert rms(np.nan_to_num(filled.to_numpy() - truth.to_numpy())) < 1.1 * rms(model.impute() - truth)


def test_a_repeated_stamp_fills_its_twin(truth):
    data = pd.concat([truth, truth[600:620]])
    data.iloc[600:620] = np.nan
    assert_allclose(sr.fit(data).impute().iloc[600:620], truth[600:620], atol=1)


def test_spikes_that_agree_in_a_thin_row_are_found_by_time(truth):
    data = truth.copy()
    data.iloc[500, :2] = 20 + 8 * truth.std()[:2]
    data.iloc[500, 2:] = np.nan
    assert_allclose(sr.fit(data).clean().iloc[500], truth.iloc[500], atol=2)
