"""The row kernel against plain linear algebra."""

import numpy as np
import pytest

from steadyrank import Observations
from steadyrank.factor.estimate import Estimate


@pytest.mark.parametrize("rank", [1, 5, 14, 15, 33])
def test_rows_and_left_out_cells_match_the_gaussian_formulas(rank):
    rng, width = np.random.default_rng(rank), 60
    loadings, noise = rng.standard_normal((width, rank)) / rank**0.5, rng.uniform(0.05, 0.2, width)
    values = loadings @ rng.standard_normal(rank) + np.sqrt(noise) * rng.uniform(-1, 1, width)
    model = Estimate(
        kind="table",
        row_factors=np.zeros((1, rank)),
        col_factors=loadings,
        row_offsets=np.zeros(1),
        col_offsets=np.zeros(width),
        col_units=np.ones(width),
        col_noise=noise,
        prior_covariances=np.eye(rank + 1)[None],
        dof=1e6,
        row_dof=1e6,
    )
    row = Observations(np.zeros(width, int), np.arange(width), values)
    fitted = model.fold_in(row)
    precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
    np.testing.assert_allclose(fitted.row_factors[0], loadings.T @ precision @ values, atol=0.02)
    surprise, apart = fitted.surprise(row), precision @ values / precision.diagonal()
    np.testing.assert_allclose(surprise.expected, values - apart, atol=0.02)
    np.testing.assert_allclose(surprise.score, apart * np.sqrt(precision.diagonal()), atol=0.05)
