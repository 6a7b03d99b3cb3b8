import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

import steadyrank as sr


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"formulation": "convex"},
        {"formulation": "pcp"},
        {"formulation": "sqrt_pcp"},
        {"formulation": "stable_pcp", "noise": 5.0},
    ],
    ids=str,
)
def test_the_planted_subspace_is_found_and_new_rows_placed_in_it(planted, options):
    pca, new = sr.RobustPCA(3, **options).fit(planted().data), planted(seed=1)
    assert subspace_angles(pca.components_.T, new.basis.T).max() < 0.03
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-9)
    assert np.abs(pca.inverse_transform(pca.transform(new.data)) - new.clean).max() < 0.4


def test_pcp_recovers_noiseless_data_exactly(planted):
    clean, data, *_ = planted(200, 100, noise=0)
    pca = sr.RobustPCA(formulation="pcp").fit(data)
    assert pca.n_components_ == 3 and pca.solution_.converged
    assert_allclose(pca.inverse_transform(pca.transform(data)), clean, atol=1e-3)


@pytest.mark.parametrize("formulation", ["auto", "pcp", "outlier_pursuit"])
def test_foreign_rows_score_lowest_and_do_not_turn_the_components(planted, formulation):
    clean, _, _, basis = planted()
    rng = np.random.default_rng(0)
    clean[:15] += 2 * rng.standard_normal((15, 40))
    pca = sr.RobustPCA(3, formulation=formulation).fit(clean)
    assert subspace_angles(pca.components_.T, basis.T).max() < 0.01
    scores = pca.score_samples(clean)
    assert scores[:15].max() < scores[15:].min()


@pytest.mark.parametrize("count", [2, 3, 8])
def test_clean_data_in_mixed_units_gives_ordinary_pca(planted, count):
    noise = 0.02 * np.random.default_rng(0).standard_normal((300, 8))
    data = (planted(300, 8).clean + noise) * np.geomspace(1, 10, 8)
    ours, theirs = sr.RobustPCA(count).fit(data), PCA(count).fit(data)
    assert ours.transform(data).shape == (300, count)
    assert_allclose(ours.components_[:3], theirs.components_[:3], atol=0.01)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, atol=0.005)
    kept = np.delete(data, ours.model_.outliers()["row"], axis=0)  # a false alarm is replaced
    assert len(kept) >= 297
    assert_allclose(ours.transform(kept)[:, :2], theirs.transform(kept)[:, :2], atol=0.5)


@pytest.mark.parametrize("formulation", ["auto", "pcp", "outlier_pursuit"])
def test_constant_data_has_one_component_of_no_variance(formulation):
    pca = sr.RobustPCA(formulation=formulation).fit(data := np.full((10, 4), 7.0))
    assert_allclose(pca.transform(data), np.zeros((10, 1)), atol=1e-9)
    assert_allclose(pca.mean_, 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 7}, "n_features=6"),
        ({"formulation": "stable_pcp"}, "needs noise"),
        ({"formulation": "pcp", "noise": 1.0}, "noise applies to"),
        ({"sparse_penalty": 0.1}, "sparse_penalty applies to"),
        ({"formulation": "rpca"}, "'formulation' parameter"),
    ],
)
def test_bad_options_are_named(planted, options, message):
    with pytest.raises(ValueError, match=message):
        sr.RobustPCA(**options).fit(planted(20, 6).data)
