"""Values beyond a detection limit, against the truth that was hidden from the model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import truncnorm

import steadyrank as sr
from steadyrank.factor.limits import moments_beyond

NAMES = [f"c{number}" for number in range(12)]


def concentrations(height=400, seed=0):
    rng, loadings = np.random.default_rng(seed), np.random.default_rng(9).normal(0, 0.6, (2, 12))
    return np.exp(rng.standard_normal((height, 2)) @ loadings + rng.normal(0, 0.25, (height, 12)))


def as_text(truth):
    text = np.where(truth < 0.6, "<0.6", np.where(truth > 4, "> 4", truth.astype(str)))
    return pd.DataFrame(text, columns=NAMES)


def log_error(filled, truth, cells):
    return np.sqrt(np.mean(np.log(np.asarray(filled, float) / truth)[cells] ** 2))


@pytest.fixture(scope="module")
def model():
    return sr.fit(as_text(concentrations()), log=True)


def test_moments_are_those_of_a_truncated_gaussian():
    gaps = np.linspace(-8, 4, 9)
    moves, lost = moments_beyond(2 * gaps, np.full(9, 2.0), np.full(9, -1), np.zeros(9))
    np.testing.assert_allclose([moves, 1 - lost], truncnorm.stats(-np.inf, gaps), atol=1e-9)


def test_fills_lie_beyond_their_limits_and_near_the_truth(model):
    truth, filled = concentrations(), model.impute().to_numpy()
    below, above = truth < 0.6, truth > 4
    assert (filled[below] <= 0.6).all() and (filled[above] >= 4).all()
    np.testing.assert_array_equal(filled[~below & ~above], truth[~below & ~above])
    assert log_error(filled, truth, below) < 0.65 * log_error(0.3, truth, below)
    rows, cols = np.nonzero(below | above)
    low, high = model.interval(rows, np.array(NAMES)[cols])
    assert 0.87 < np.mean((low <= truth[rows, cols]) & (truth[rows, cols] <= high)) < 0.98
    np.testing.assert_allclose(model.predict(rows, np.array(NAMES)[cols]), filled[rows, cols])
    assert f"{below.sum():,} cells below a limit" in str(model.summary())


def test_new_rows_updates_and_saved_models_keep_the_limits(model, tmp_path):
    truth = concentrations(100, seed=1)
    new, below = as_text(truth).replace("<0.6", "ND"), truth < 0.6
    model.save(tmp_path / "model")
    loaded = sr.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.impute(), model.impute())
    for filled in loaded.fold_in(new).impute(), loaded.update(new).impute()[400:]:
        assert (filled.to_numpy()[below] <= 0.6).all()
        assert log_error(filled, truth, below) < 0.65 * log_error(0.3, truth, below)


def test_draws_vary_beyond_the_limits(model):
    truth, (first, second) = concentrations(), (each.to_numpy() for each in model.draws(2))
    below = truth < 0.6
    assert (first[below] <= 0.6).all() and (first != second)[below].all()
    assert np.log(first[below]).std() == pytest.approx(np.log(truth[below]).std(), rel=0.3)


def test_a_nondetect_that_contradicts_its_row_is_an_outlier(model):
    truth = concentrations()
    row, col = np.unravel_index(np.where(truth < 4, truth, 0).argmax(), truth.shape)
    new = as_text(truth)[row : row + 1].assign(**{NAMES[col]: "<0.05"})
    found = model.fold_in(new).outliers()
    assert found[["col", "value", "censored"]].values.tolist() == [[NAMES[col], 0.05, "below"]]
    assert len(model.outliers()) <= 3


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames_give_the_same(model, convert):
    filled = sr.fit(convert(as_text(concentrations())), log=True).impute()
    np.testing.assert_allclose(np.column_stack([filled[name] for name in NAMES]), model.impute())


def test_a_long_frame_keeps_the_limits_of_earlier_lines():
    truth = concentrations()
    lines = as_text(truth).reset_index().melt("index")
    model = sr.fit(lines, long=True, log=True)
    filled = model.impute()["value"].to_numpy().reshape(12, -1).T
    assert log_error(filled, truth, truth < 0.6) < 0.65 * log_error(0.3, truth, truth < 0.6)
    row = (truth < 0.6).sum(axis=1).argmax()
    again = model.fold_in(lines[lines["index"] == row][:1])
    np.testing.assert_allclose(
        again.predict(row, NAMES)[truth[row] < 0.6], filled[row, truth[row] < 0.6], 0.05
    )


@pytest.mark.parametrize("code", [0, np.nan])
@pytest.mark.parametrize("limit", [None, 0.6, np.full(12, 0.6), np.full((400, 12), 0.6)])
def test_codes_with_given_or_learned_limits_on_a_linear_scale(code, limit):
    truth = concentrations()
    below = truth < 0.6
    data = np.where(below, code, truth)
    filled = sr.fit(data, nondetect=code, detection_limit=limit).impute()
    ends = np.where(below, np.inf, truth).min(axis=0) if limit is None else 0.6
    assert ((filled > 0) & (filled <= ends))[below].all()
    assert np.isnan(code) or not data[below].any()


def test_rare_detections_are_no_outliers_and_a_column_without_any_is_filled():
    frame = as_text(concentrations()).assign(never="<0.1", rare="<0.1")
    frame.loc[::40, "rare"] = np.linspace(0.5, 3, 10).astype(str)
    model = sr.fit(frame, log=True)
    assert model.impute()["never"].between(0.01, 0.1).all()
    assert "rare" not in model.outliers()["col"].tolist()


def test_samples_share_a_soft_limit():
    rng = np.random.default_rng(0)
    logs = (
        rng.normal(17, 2, 600)
        + rng.normal(0, 0.8, (4, 600)).repeat(3, axis=0)
        + rng.normal(0, 0.3, (12, 600))
    )
    lost = logs + 0.6 * rng.standard_normal(logs.shape) < 16
    logs, lost = logs[:, ~lost.all(axis=0)], lost[:, ~lost.all(axis=0)]
    data = np.where(lost, 0, np.exp(logs))
    model = sr.fit(data, log=True, nondetect=0)
    assert model.detection.soft.softness == pytest.approx(0.6, abs=0.15)
    assert model.detection.soft.typical == pytest.approx(16, abs=0.2)
    for filled in model.impute(), model.fold_in(data).impute():
        errors = (np.log(filled) - logs)[lost]
        assert abs(errors.mean()) < 0.3 and errors.std() < 0.9
    assert "nondetect=0" in sr.fit(data, log=True, missing=0).summary().nondetect_hint


def test_the_summary_points_to_nondetect_only_where_gaps_are_low():
    truth = concentrations()
    assert "nondetect=nan" in str(sr.fit(np.where(truth < 0.6, np.nan, truth), log=True).summary())
    at_random = np.random.default_rng(0).random(truth.shape) < 0.3
    assert not sr.fit(np.where(at_random, np.nan, truth), log=True).summary().nondetect_hint


def test_text_that_only_looks_censored_stays_text():
    frame = pd.DataFrame(concentrations(30), columns=NAMES)
    frame = frame.assign(state=["ND", "SD"] * 15, age=["<18", "18-65", ">65"] * 10, band=["<5", ">5"] * 15)
    assert list(sr.fit(frame).summary().left_out) == ["state", "age", "band"]
    lab = as_text(concentrations(30)).assign(mercury="ND")
    assert (sr.fit(lab).impute()["mercury"] == "ND").all()
    assert sr.fit(lab, detection_limit={"mercury": 0.1}).impute()["mercury"].between(0, 0.1).all()


def test_the_imputer_takes_censored_text_and_codes(model):
    truth = concentrations()
    np.testing.assert_allclose(sr.RobustImputer(log=True).fit_transform(as_text(truth)), model.impute())
    coded = pd.DataFrame(np.where(truth < 0.6, -1, truth), columns=NAMES)
    imputer = sr.RobustImputer(log=True, nondetect=-1, detection_limit=dict.fromkeys(NAMES, 0.6)).fit(coded)
    for new in coded, as_text(truth):
        assert log_error(imputer.transform(new), truth, truth < 0.6) < 0.65 * log_error(
            0.3, truth, truth < 0.6
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detection_limit": 1}, "no cell is marked"),
        ({"nondetect": 0, "detection_limit": [1, 2]}, "one for each of the 12 columns"),
        ({"nondetect": 0, "missing": 0}, "both"),
        ({"nondetect": np.nan, "missing": 0}, "no cell is a gap"),
        ({"nondetect": 0, "method": "convex"}, "censored values need"),
        ({"nondetect": 0, "kind": "ratings"}, "censored values need"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sr.fit(concentrations(30), **options)
