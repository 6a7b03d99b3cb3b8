"""Mixed tables, against the classes that were hidden from the model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax

import steadyrank as sr

JOBS, SIZES = np.array(["clerk", "farmer", "nurse"]), ["small", "medium", "large"]


def survey(height=900, seed=0):
    """Also the true chances of each job."""
    rng = np.random.default_rng(seed)
    traits = rng.standard_normal((height, 2))
    numbers = traits @ np.random.default_rng(9).standard_normal((2, 6)) + rng.normal(0, 0.1, (height, 6))
    chances = softmax(traits @ [[2, -2, 0], [0, 0, 2]], axis=1)
    frame = pd.DataFrame(numbers, columns=list("abcdef")).assign(
        job=JOBS[(chances.cumsum(axis=1) < rng.random((height, 1))).sum(axis=1)],
        size=pd.cut(traits[:, 0], [-9, -0.5, 0.5, 9], labels=SIZES),
        insured=pd.array(traits[:, 1] > 0, "boolean"),
        visits=pd.array(rng.poisson(np.exp(1 + traits[:, 0] / 2)), "Int32"),
        name=[f"person {number}" for number in range(height)],
    )
    hidden = pd.DataFrame(rng.random(frame.shape) < 0.15, columns=frame.columns)
    return frame, frame.mask(hidden), hidden, chances


def assert_filled_well(filled, truth, hidden):
    for name, share in ("job", 0.62), ("size", 0.85), ("insured", 0.85):
        assert (filled[name] == truth[name])[hidden[name]].mean() > share
    assert filled.drop(columns="name").notna().all(axis=None)


@pytest.fixture(scope="module")
def model():
    return sr.fit(survey()[1], categories=True)


def test_each_column_is_filled_in_its_own_type(model):
    truth, data, hidden, _ = survey()
    for filled in model.impute(), model.draws(1)[0]:
        pd.testing.assert_series_equal(filled.dtypes, data.dtypes)
        pd.testing.assert_frame_equal(filled.mask(hidden), data)
    assert_filled_well(model.impute(), truth, hidden)
    assert list(model.low_rank()) == list(data) and model.impute()["visits"].min() >= 0
    assert model.summary().unfilled_text == ["name"]
    assert sr.fit(data).summary().unfilled_text == ["job", "size", "name"]


def test_probabilities_are_near_the_true_ones(model):
    assert np.abs(model.probabilities("job")[JOBS] - survey()[3]).mean(axis=None) < 0.05
    with pytest.raises(ValueError, match="not a modelled category"):
        model.probabilities("a")


def test_a_level_that_contradicts_its_row_is_flagged_and_cleaned(model):
    truth, *_, chances = survey(100, seed=1)
    row = chances[:, 0].argmax()
    folded = model.fold_in(truth.assign(job=truth["job"].mask(truth.index == row, "farmer")))
    assert folded.contradictions().iloc[0].tolist()[:4] == [row, "job", "farmer", "clerk"]
    assert folded.clean()["job"][row] == "clerk" and folded.impute()["job"][row] == "farmer"
    assert len(model.contradictions()) < 0.005 * 3 * 900


def test_new_rows_updates_and_saved_models(model, tmp_path):
    truth, data, hidden, _ = survey(400, seed=2)
    model.save(tmp_path / "model")
    loaded = sr.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.impute(), model.impute())
    assert_filled_well(loaded.fold_in(data[data.columns[::-1]]).impute(), truth, hidden)
    assert_filled_well(loaded.update(data).impute()[900:].reset_index(drop=True), truth, hidden)
    with pytest.warns(UserWarning, match="did not see, such as 'pilot'"):
        filled = model.fold_in(data[:1].assign(job="pilot", size=np.nan)).impute()
    assert filled["job"][0] == "pilot" and filled["size"][0] in SIZES


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames(convert):
    truth, data, hidden, _ = survey()
    frame = convert(data)
    filled = sr.fit(frame, categories=True).impute()
    assert list(pl.DataFrame(filled).schema.items()) == list(pl.DataFrame(frame).schema.items())
    assert_filled_well(filled.to_pandas().astype({"size": object}), truth, hidden)


def test_coded_classes_beside_logarithms_and_a_code_for_gaps():
    truth, data, hidden, _ = survey()
    codes = {"clerk": 3, "farmer": 1, "nurse": 7}
    coded = np.exp(data[list("abcdef")]).assign(job=data["job"].map(codes).fillna(0).astype(int))
    filled = sr.fit(coded, categories=["job"], missing=0, log=True).impute()["job"]
    assert filled.dtype == int and (filled == truth["job"].map(codes))[hidden["job"]].mean() > 0.62
    array = coded.replace(0, np.nan).to_numpy()
    imputer = sr.RobustImputer(categories=[6], log=True).fit(array)
    assert np.mean(imputer.transform(array)[:, 6] == filled) > 0.99


def test_the_imputer_returns_frames():
    truth, data, hidden, _ = survey(400, seed=2)
    imputer = sr.RobustImputer(categories=True, bounds={"a": (0, None)}).fit(survey()[1].drop(columns="name"))
    filled = imputer.transform(data.drop(columns="name"))
    assert_filled_well(filled.assign(name=""), truth, hidden)
    assert filled["a"][hidden["a"]].min() == 0


def test_a_table_of_classes_alone_and_a_single_new_row(model):
    data = survey()[1]
    assert sr.fit(data[["job", "size"]], categories=True).impute().notna().all(axis=None)
    assert model.fold_in(data[:1].assign(visits=np.nan)).impute()["visits"].dtype == int
    with pytest.raises(TypeError, match="column 'size' must hold numbers"):
        sr.RobustImputer(categories=["job"]).fit(data)


def test_bounds_for_each_column():
    data, hidden = (each[list("abcdef")] for each in survey()[1:3])
    free = sr.fit(data).impute()
    for bounds in {"b": (-0.2, 0.3)}, [(None, None), (-0.2, 0.3), *[(None, None)] * 4]:
        filled = sr.fit(data, bounds=bounds).impute()
        pd.testing.assert_frame_equal(filled, free.assign(b=data["b"].fillna(free["b"].clip(-0.2, 0.3))))
    assert hidden["b"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": ["name"]}, "takes 1 to 200"),
        ({"categories": ["job"], "labels": ["job"]}, "both"),
        ({"categories": True, "kind": "ratings"}, "need a table"),
        ({"bounds": {"z": (0, 1)}}, "not a modelled column"),
        ({"bounds": [(0, 1), (0, 1)]}, "one for each"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sr.fit(survey()[1], **options)
