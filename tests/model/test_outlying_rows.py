import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist

import steadyrank as sr
from steadyrank.model.isolation import _distances


def gaussian(height, width=30):
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((2, width))
    return rng.standard_normal((height, 2)) @ basis + 0.2 * rng.standard_normal((height, width)), basis


def with_cluster(count):
    data, basis = gaussian(200)
    data[:count, 20:] += 12
    return data, basis


def test_distances_are_those_to_the_other_rows():
    points = np.random.default_rng(0).standard_normal((130, 3))
    ordered = np.sort(cdist(points, points[:100]), axis=1)
    others = np.r_[ordered[:100, 1:], ordered[100:, :-1]]
    expected = np.sqrt(np.mean(others[:, :8] ** 2, axis=1)), others[:, 26]
    np.testing.assert_allclose(_distances(points, points[:100]), expected)


def test_clean_rows_are_flagged_at_most_at_the_stated_rate():
    model = sr.fit(gaussian(2000)[0])
    assert 0.005 < model.row_flags(0.05).mean() <= 0.05 and model.row_flags().mean() <= 0.002
    with pytest.raises(sr.InputError, match="false_alarm"):
        model.outlying_rows(2)


@pytest.mark.parametrize("count", [3, 20, 40])
def test_a_cluster_is_flagged_and_buys_no_component(count):
    data, basis = with_cluster(count)
    model = sr.fit(data)
    assert sorted(model.outlying_rows(1e-5)["row"]) == list(range(count))
    assert model.explained_variance[2:].sum() < 0.01 * model.explained_variance.sum()
    assert subspace_angles(sr.RobustPCA(2).fit(data).components_.T, basis.T).max() < 0.05


def test_flagged_rows_that_agree_with_themselves_are_still_filled():
    data = with_cluster(20)[0]
    truth, data[0, 25] = data[0].copy(), np.nan
    model = sr.fit(data)
    assert model.row_flags()[0]
    np.testing.assert_allclose(model.clean()[0], truth, atol=1)


def test_a_row_between_two_groups_is_strange():
    data, basis = gaussian(400)
    data[1:] += np.where(np.arange(399) % 2, 30, -30)[:, None] * basis[0]
    assert sr.fit(data).row_scores().argmax() == 0


def test_new_rows_are_flagged_by_the_fitted_ones(tmp_path):
    frame = pd.DataFrame(with_cluster(20)[0]).add_prefix("s").assign(batch="b")
    model = sr.fit(frame)
    model.fold_in(frame[17:25]).save(tmp_path / "new")
    found = sr.load(tmp_path / "new").outlying_rows(with_labels=True)
    assert sorted(found["row"]) == [17, 18, 19] and set(found["batch"]) == {"b"}
    pd.testing.assert_frame_equal(model.fold_in(frame[:3]).components(), model.components())


def test_a_treated_few_among_few_samples_keep_their_component():
    data = gaussian(14, 200)[0]
    data[:3] += 10 * np.random.default_rng(1).standard_normal(200)
    leading = np.abs(sr.fit(data).transform()[:, 0])
    assert leading[:3].min() > 2 * leading[3:].max()


def test_ratings_have_no_flags():
    with pytest.raises(sr.InputError, match="groups"):
        sr.fit(gaussian(50)[0], kind="ratings").outlying_rows()


@pytest.mark.parametrize(("noise", "count", "axis"), [(0.3, 8, "rows"), (0.3, 0, "rows"), (0, 8, "columns")])
def test_outlier_pursuit_selects_its_settings(noise, count, axis):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((150, 3)) @ rng.standard_normal((3, 30)) + noise * rng.standard_normal(
        (150, 30)
    )
    data[:count] += 1.5 * rng.standard_normal((count, 30))
    data = data if axis == "rows" else data.T
    found = sr.select_outlier_pursuit(data, axis=axis)
    assert found.outlying.tolist() == list(range(count)) and found.solution.rank == 3
    again = sr.outlier_pursuit(data, found.sparse_penalty, noise=found.noise, axis=axis)
    assert again.objective == pytest.approx(found.solution.objective)


def test_outlier_pursuit_selects_nothing_in_flat_data():
    for data in np.zeros((9, 2)), np.ones((9, 2)), np.ones((1, 5)):
        assert not len(sr.select_outlier_pursuit(data, axis="rows").outlying)
