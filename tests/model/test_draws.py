import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.stats import skew

import steadyrank as sr
from steadyrank.factor.posterior import chaining


def hidden(table, share=0.3):
    return np.where(np.random.default_rng(1).random(table.shape) < share, np.nan, table)


def low_rank(height, width, noise=0.5):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((height, 2)) @ rng.standard_normal((2, width))
    return signal + noise * rng.standard_normal(signal.shape)


@pytest.mark.parametrize("shape", [(400, 8), (60, 120)], ids=["tall", "wide"])
def test_the_truth_looks_like_one_more_draw(shape):
    data = hidden(truth := low_rank(*shape))
    drawn, gaps = np.array(sr.fit(data).draws(19)), np.isnan(data)
    assert (drawn[:, ~gaps] == data[~gaps]).all()
    ranks = (drawn[:, gaps] < truth[gaps]).sum(axis=0)
    np.testing.assert_allclose(np.bincount(ranks // 4) / len(ranks), 0.2, atol=0.045)


def test_a_mean_keeps_the_doubt_of_the_observed_values():
    """If nothing predicts a column, the pooled variance is that of its known part."""
    data = np.random.default_rng(0).standard_normal((400, 3))
    data[160:, 0] = np.nan
    columns = np.array(sr.fit(data).draws(200))[:, :, 0]
    pooled = columns.var(axis=1).mean() / 400 + columns.mean(axis=1).var()
    assert pooled == pytest.approx(data[:160, 0].var() / 160, rel=0.2)


def test_ties_that_the_factors_lack_are_kept():
    truth = low_rank(2000, 5, noise=1)
    drawn = sr.fit(hidden(truth), rank=1).draws(5)
    np.testing.assert_allclose(
        np.mean([np.corrcoef(each.T) for each in drawn], 0), np.corrcoef(truth.T), atol=0.05
    )


def test_the_chain_regresses_on_the_known_rows():
    rng, design = np.random.default_rng(0), low_rank(200, 4)
    known, weights = rng.random(design.shape) < 0.7, rng.exponential(size=200)
    roots = np.sqrt(weights * known[:, 0])
    expected = np.linalg.lstsq(design[:, 1:] * roots[:, None], design[:, 0] * roots)[0]
    np.testing.assert_allclose(chaining._slopes(design, known, weights, 60)[0], [0, *expected], atol=1e-5)


@pytest.mark.parametrize("width", [6, 210], ids=["chained", "by the model"])
def test_draws_have_the_shape_of_their_column(width):
    truth, rng = low_rank(600, width), np.random.default_rng(2)
    truth[:, 0], truth[:, 1] = rng.exponential(size=600), np.round(10 * truth[:, 1])
    truth[:, 2] = np.where(truth[:, 2] > 0, 2.5, 0.5)
    truth[7, 3] = 1e6
    data = hidden(truth)
    data[7, 3] = 1e6
    drawn = np.array(sr.fit(data).draws(4))
    skewed = drawn[:, np.isnan(data[:, 0]), 0].ravel()
    assert skewed.min() >= 0 and skew(skewed) > 1 and skewed.mean() == pytest.approx(1, abs=0.2)
    assert not (drawn[:, :, 1] % 1).any() and set(drawn[:, :, 2].flat) == {0.5, 2.5}
    assert (np.abs(drawn[:, :, 3]) > 50).sum() == 4


def test_a_frame_keeps_its_form_bounds_and_seed():
    frame = pd.DataFrame(hidden(np.exp(low_rank(120, 5)))).add_prefix("s").assign(site="a")
    model = sr.fit(frame, log=True, bounds=(0.2, 5))
    first, second = model.draws(2, seed=3)
    assert first.dtypes.equals(frame.dtypes) and not first.equals(second)
    assert first.equals(model.draws(1, seed=3)[0]) and not first.equals(model.draws(1)[0])
    assert first["s0"][frame["s0"].isna()].between(0.2, 5).all()
    assert not model.fold_in(frame[:3]).draws(1)[0].isna().any(axis=None)


def test_ratings_are_drawn_on_their_scale():
    stars = np.clip(np.round(3 + low_rank(80, 30)), 1, 5)
    rows, cols = np.nonzero(~np.isnan(hidden(stars, 0.5)))
    log = pd.DataFrame({"user": rows, "film": cols, "stars": stars[rows, cols]})
    model = sr.fit(log, long=True, kind="ratings")
    with pytest.raises(sr.InputError, match="every_cell"):
        model.draws(2)
    drawn = model.draws(1, every_cell=True)[0]["stars"].to_numpy()
    assert set(drawn) == {1, 2, 3, 4, 5} and np.corrcoef(drawn, stars.ravel())[0, 1] > 0.8
    dense = sr.fit(scipy.sparse.coo_array((stars[rows, cols], (rows, cols)))).draws(1)[0]
    assert (dense[rows, cols] == stars[rows, cols]).all() and not np.isnan(dense).any()
    log.loc[:20, "stars"] = np.nan
    assert sr.fit(log, long=True).draws(1)[0]["stars"].isin(range(1, 6)).all()


def test_odd_tables_are_drawn():
    data = hidden(low_rank(100, 5))
    data[:, 0], data[:, 1], data[3] = np.nan, 7, np.nan
    with pytest.warns(sr.EmptyColumnWarning):
        (drawn,) = sr.fit(data).draws(1)
    assert np.isnan(drawn[:, 0]).all() and (drawn[:, 1] == 7).all() and np.isfinite(drawn[:, 1:]).all()
    assert (sr.fit(whole := low_rank(30, 4)).draws(2)[1] == whole).all()


def test_what_cannot_be_drawn_is_refused():
    data = hidden(low_rank(40, 5))
    with pytest.raises(sr.InputError, match="convex"):
        sr.fit(data, method="convex").draws(2)
    with pytest.raises(sr.InputError, match="n must"):
        sr.fit(data).draws(0)
    with pytest.raises(sr.TooLargeError):
        sr.fit(data).draws(10**12)
