"""What a model keeps from its fit: the last pass's review, and the signs of its columns."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import steadyrank as sr


def planted():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((400, 2)) @ rng.standard_normal((2, 12)) + 0.2 * rng.standard_normal((400, 12))
    return rng, data


@pytest.mark.parametrize("kind", ["table", "ratings"])
def test_the_last_pass_reviews_as_another_would(kind, tmp_path):
    rng, data = planted()
    spikes = rng.random(data.shape) < 0.01
    values = (data + 20 * spikes).ravel()
    values[::17] = np.nan
    order = rng.permutation(data.size)
    model = sr.fit(sr.Observations(*np.divmod(order, 12), values[order], data.shape), kind=kind)
    kept, again = model.reviewed, replace(model, reviewed=None).review()
    found = order[model.review(1e-9).flagged.places]
    assert set(found) == set(np.flatnonzero(spikes.ravel() & ~np.isnan(values)))
    assert set(kept.flagged.places) == set(again.flagged.places)
    np.testing.assert_allclose(kept.row_distances, again.row_distances, rtol=0.1)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sr.load(tmp_path / "model").outliers(), model.outliers())


def test_a_pickle_leaves_the_kernels_arrays_out():
    data = planted()[1]
    model = sr.fit(data)
    coordinates = model.transform(data[:3])
    loaded = pickle.loads(pickle.dumps(model))
    assert "_row_model" in vars(model.posterior)
    assert "_row_model" not in vars(loaded.posterior)
    np.testing.assert_array_equal(loaded.transform(data[:3]), coordinates)


def test_a_column_keeps_the_sign_of_its_many_observations(tmp_path):
    data = planted()[1]
    data[data[:, 0] < 0, 0] = data[data[:, 1] > 0, 1] = np.nan
    data[(data[:, 2] < 0) | (np.arange(400) > 100), 2] = np.nan  # too few to be sure
    model, free = sr.fit(data), sr.fit(data, bounds=(None, None)).impute()
    filled = model.impute()
    assert free[:, 0].min() < 0 < free[:, 1].max()
    assert filled[:, 0].min() == 0 == filled[:, 1].max()
    np.testing.assert_array_equal(filled[:, 2:], free[:, 2:])
    assert model.interval(np.arange(400), 0)[0].min() == 0
    assert model.summary().signed == [0, 1]
    units = np.geomspace(1e-3, 1e6, 12)
    np.testing.assert_allclose(sr.fit(data * units).impute() / units, filled, atol=1e-4)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sr.load(tmp_path / "model").impute(), filled)
