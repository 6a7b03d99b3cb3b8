import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadyrank as sr


def test_new_rows_are_filled_despite_their_outliers(planted):
    clean, data, *_ = planted(seed=1)
    before, gaps = data.copy(), np.isnan(data)
    filled = sr.RobustImputer().fit(planted().data).transform(data)
    assert np.abs(filled - clean)[gaps].max() < 0.3
    assert_array_equal(filled[~gaps], data[~gaps])
    assert_array_equal(data, before)


@pytest.mark.parametrize("size", [1, 1e9])
def test_outliers_are_replaced_and_other_values_kept(planted, size):
    clean, data, spikes, _ = planted(seed=1)
    data[spikes] *= size
    cleaned = sr.RobustImputer(replace_outliers=True).fit(planted().data).transform(data)
    assert np.abs(cleaned - clean).max() < 0.4
    assert np.mean((cleaned == data)[~spikes & ~np.isnan(data)]) > 0.998


def test_fit_transform_is_the_model_of_fit(planted):
    data = planted(80, 12).data
    assert_array_equal(sr.RobustImputer().fit_transform(data), sr.fit(data).impute())


def test_a_code_marks_gaps(planted):
    data = planted(80, 12).data
    coded = np.nan_to_num(data, nan=-200)
    filled = sr.RobustImputer(missing_values=-200).fit(coded).transform(coded)
    assert_allclose(filled, sr.RobustImputer().fit(data).transform(data))


@pytest.mark.parametrize("form", ["nullable", "boxed", "boxed array", "sparse"])
def test_every_way_that_pandas_marks_a_gap_gives_the_same(form):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 2)) @ rng.normal(size=(2, 4))).mask(np.eye(40, 4) > 0)
    boxed = frame.astype(object).where(frame.notna(), pd.NA)
    forms = {"nullable": frame.astype("Float64"), "boxed": boxed, "boxed array": boxed.to_numpy()}
    X = (forms | {"sparse": frame.astype(pd.SparseDtype(float, np.nan))})[form]
    expected = sr.RobustImputer().fit(frame).transform(frame)
    assert_allclose(sr.RobustImputer(missing_values=pd.NA).fit(X).transform(X), expected)


def test_an_empty_feature_is_dropped_by_name_or_kept_as_zeros(planted):
    frame = pd.DataFrame(planted(60, 4).data, columns=list("abcd")).assign(b=np.nan)
    with pytest.warns(UserWarning, match=r"\['b'\]"):
        imputer = sr.RobustImputer().set_output(transform="pandas").fit(frame)
    assert list(imputer.transform(frame)) == ["a", "c", "d"]
    kept = sr.RobustImputer(keep_empty_features=True).fit(frame).transform(frame)
    assert np.isfinite(kept).all() and not kept[:, 1].any()


def test_logged_columns_go_by_name(planted):
    clean = planted(100, 8).clean
    frame = pd.DataFrame(clean, columns=list("abcdefgh")).assign(c=np.exp(clean[:, 2]))
    new = frame.assign(c=np.nan)
    assert_allclose(sr.RobustImputer(log=["c"]).fit(frame).transform(new)[:, 2], frame["c"], rtol=0.05)
    with pytest.raises(ValueError, match="'z', which is not a feature"):
        sr.RobustImputer(log=["z"]).fit(frame)
