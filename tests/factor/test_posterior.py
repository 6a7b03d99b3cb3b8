"""The engine's updates against plain linear algebra."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from steadyrank import Observations
from steadyrank.backends.cpu.gaussians import CpuRowSolver
from steadyrank.backends.gaussians import Mixture, RowSystem, WeightedRows
from steadyrank.core.matrices import as_observations
from steadyrank.factor.export import from_factors
from steadyrank.factor.fitting import fit_factors
from steadyrank.factor.likelihoods import Likelihood, Sites
from steadyrank.factor.posterior.drawing import draws
from steadyrank.factor.posterior.folding import fold_in, judge
from steadyrank.factor.posterior.updating import absorb
from steadyrank.factor.priors.columns import ColumnPrior
from steadyrank.factor.priors.rows import RowPrior
from steadyrank.factor.rows import standard_block
from steadyrank.factor.scaling import measure
from steadyrank.factor.sweep import NO_FACTORS, Approximation


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussian(Likelihood):
    def sites(self, cells):
        return Sites(np.ones_like(cells.residuals), np.ones_like(cells.residuals))

    def log_density(self, cells):
        return stats.norm.logpdf(cells.residuals, scale=np.sqrt(cells.variances))


def random_mixture(rng, parts, rank):
    roots = np.pad(rng.standard_normal((parts, rank + 1, 3 * rank + 3)), ((0, 0), (0, 1), (0, 0)))
    means = np.column_stack([rng.standard_normal((parts, rank + 1)), np.ones(parts)])
    return Mixture(rng.dirichlet(np.full(parts, 5)), means, roots @ roots.transpose(0, 2, 1) / (3 * rank + 3))


def reference_row(system, cols, values, weights):
    """A row's components: their shares, means, covariances at a scale of 1, and expected inverse scales."""
    z, logs, found = system.means[cols], [], []
    for share, centre, covariance in zip(*system.mixture, strict=True):
        shape = z @ covariance @ z.T + np.diag(system.noise[cols] / weights)
        logs.append(np.log(share) + stats.multivariate_t(z @ centre, shape, system.dof).logpdf(values))
        gain, gap = covariance @ z.T @ np.linalg.inv(shape), values - z @ centre
        inverse_scale = (system.dof + len(cols)) / (system.dof + gap @ np.linalg.solve(shape, gap))
        found.append((centre + gain @ gap, covariance - gain @ z @ covariance, inverse_scale))
    return softmax(logs), *map(np.array, zip(*found, strict=True))


@pytest.mark.parametrize(("rank", "parts"), [(1, 1), (5, 3), (14, 1), (15, 2), (33, 1)])
def test_rows_their_sums_and_left_out_cells_match_the_formulas(rank, parts):
    rng, width, height, size = np.random.default_rng(rank), 40, 19, rank + 2
    columns = np.column_stack(
        [rng.standard_normal((width, rank)) / rank**0.5, np.ones(width), rng.random(width)]
    )
    noise, mixture = rng.uniform(0.5, 2, width), random_mixture(rng, parts, rank)
    system = RowSystem(columns, np.zeros((width, size)), noise, mixture, 5.0, np.float64)
    lengths = rng.integers(2, 30, height)
    indptr, count = np.append(0, lengths.cumsum()), lengths.sum()
    cols, values = rng.integers(width, size=count, dtype=np.uint32), rng.standard_normal(count)
    weights = rng.uniform(0.2, 1.2, count).astype(np.float32)
    solver = CpuRowSolver(system)
    rows, sums = (
        WeightedRows(indptr, cols, values, weights, lengths * 1.0, np.empty((0, size))),
        solver.no_sums(),
    )
    solved = solver.solve(rows, sums, leave_out=True)

    moments, targets = np.zeros((width, size, size)), np.zeros((width, size))
    for row in range(height):
        own = np.arange(indptr[row], indptr[row + 1])
        shares, means, covariances, inverse = reference_row(system, cols[own], values[own], weights[own])
        np.testing.assert_allclose(solved.shares[row], shares, atol=1e-8)
        np.testing.assert_allclose(solved.means[row], shares @ means, atol=1e-8)
        precisions = weights[own] / noise[cols[own]]
        second = np.tensordot(shares, covariances, 1) + means.T * (shares * inverse) @ means
        np.add.at(moments, cols[own], precisions[:, None, None] * second)
        np.add.at(targets, cols[own], np.outer(precisions * values[own], shares * inverse @ means))
        if parts == 1:
            others, z = own[1:], columns[cols[own[0]]]
            _, (mean,), (covariance,), (inverse,) = reference_row(
                system, cols[others], values[others], weights[others]
            )
            found = [getattr(solved.cells, name)[own[0]] for name in ("means", "row_variances", "scales")]
            np.testing.assert_allclose(found, [z @ mean, z @ covariance @ z, 1 / inverse], atol=1e-8)
    down, across = np.tril_indices(size)
    np.testing.assert_allclose(
        sums.moments[:, : len(down)], moments[:, down, across], atol=5e-3 if parts > 1 else 1e-8
    )
    np.testing.assert_allclose(sums.targets[:, :size], targets, atol=5e-3 if parts > 1 else 1e-8)


def test_a_sweep_matches_a_plain_reference():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 9)) + 0.5 * rng.standard_normal((200, 9))
    seen = as_observations(np.where(rng.random(data.shape) < 0.2, np.nan, data))
    block = standard_block(seen, np.zeros(9), np.ones(9))
    state = Approximation(
        block,
        measure(seen, "table"),
        Gaussian(noise=np.full(9, 0.3), floors=np.zeros(9)),
        NO_FACTORS,
        ColumnPrior(),
    )
    state.grow(2, rng)
    state.sweep()
    z, doubts, noise, dof = state.means, state.covariances, state.likelihood.noise, state.row_scales.dof
    centre, covariance = state.row_prior.mixture.means[0, :3], state.row_prior.mixture.covariances[0, :3, :3]

    # Each row given the columns' moments, then each column given the rows'.
    rows, moments, targets = np.ones((200, 4)), np.zeros((9, 4, 4)), np.zeros((9, 4))
    for row in range(200):
        cols, y = seen.cols[seen.rows == row], seen.values[seen.rows == row]
        form = np.tensordot(1 / noise[cols], z[cols, :, None] * z[cols, None] + doubts[cols], 1)
        pull, prior = y / noise[cols] @ z[cols], np.linalg.inv(covariance)
        spread = np.linalg.inv(form[:3, :3] + prior)
        rows[row, :3] = x = spread @ (pull[:3] - form[:3, 3] + prior @ centre)
        misfit = rows[row] @ form @ rows[row] - 2 * pull @ rows[row] + y**2 @ (1 / noise[cols])
        inverse = (dof + len(y)) / (dof + misfit + (x - centre) @ prior @ (x - centre))
        moments[cols] += (np.pad(spread, (0, 1)) + inverse * np.outer(rows[row], rows[row])) / noise[
            cols, None, None
        ]
        targets[cols] += np.outer(y / noise[cols], inverse * rows[row])
    free = [0, 1, 3]
    prior = np.diag([*1 / np.mean(z[:, :2] ** 2 + doubts[:, [0, 1], [0, 1]], axis=0), 0.01])
    columns = np.linalg.solve(moments[:, free][:, :, free] + prior, targets[:, free, None])[..., 0]

    state.sweep()
    np.testing.assert_allclose(state.side.means @ state.means.T, rows[:, free] @ columns.T, atol=1e-5)


def test_a_prior_gives_the_density_of_its_mixture():
    rng = np.random.default_rng(0)
    mixture, points = random_mixture(rng, 3, 2), np.column_stack([rng.standard_normal((5, 3)), np.ones(5)])
    densities = [
        w * stats.multivariate_normal(m[:3], c[:3, :3]).pdf(points[:, :3])
        for w, m, c in zip(*mixture, strict=True)
    ]
    np.testing.assert_allclose(RowPrior(mixture).log_density(points), np.log(np.sum(densities, axis=0)))


def test_draws_follow_the_gaussian_posterior():
    rng, width = np.random.default_rng(0), 6
    loadings, noise = rng.standard_normal((width, 2)), np.full(width, 0.5)
    posterior = from_factors(
        "table",
        np.sqrt(2) * np.eye(2),
        loadings,
        np.zeros(width),
        np.ones(width),
        Gaussian(noise=noise, floors=0 * noise),
    )
    values = np.tile([1.0, -0.5, 0.3], 4000)
    seen = Observations(np.arange(4000).repeat(3), np.tile([0, 1, 2], 4000), values, (8000, width))
    posterior = fold_in(posterior, seen).posterior
    drawn = next(draws(posterior, seen, 1, rng)).row_factors
    covariance = np.linalg.inv(np.eye(2) + loadings[:3].T @ loadings[:3] / 0.5)
    np.testing.assert_allclose(
        drawn[:4000].mean(axis=0), covariance @ loadings[:3].T @ values[:3] / 0.5, atol=0.04
    )
    np.testing.assert_allclose(np.cov(drawn[:4000].T), covariance, atol=0.04)
    np.testing.assert_allclose(np.cov(drawn[4000:].T), np.eye(2), atol=0.08)
    expected = judge(posterior, seen).expected[:3]
    precision = np.linalg.inv(loadings[:3] @ loadings[:3].T + 0.5 * np.eye(3))
    np.testing.assert_allclose(
        expected, values[:3] - precision @ values[:3] / precision.diagonal(), atol=1e-4
    )


@pytest.mark.parametrize("kind", ["table", "ratings"])
def test_added_observations_teach_as_much_as_in_a_refit(kind):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 40))
    seen = as_observations(
        np.where(rng.random(truth.shape) < 0.5, truth + 0.5 * rng.standard_normal(truth.shape), np.nan)
    )
    width = 40 if kind == "table" else 38
    new = (seen.rows >= 280) | (seen.cols >= width) | (rng.random(len(seen)) < 0.1)
    old = Observations(seen.rows[~new], seen.cols[~new], seen.values[~new], (280, width))
    before, refit = (fit_factors(each, kind, report=lambda step: None).posterior for each in (old, seen))
    kept, touched = before.dense(), np.isin(seen.rows, seen.rows[new])
    after = absorb(before, seen.take(touched), new[touched], np.bincount(seen.cols))
    for part in np.s_[:, :], np.s_[280:], np.s_[:, 38:]:
        errors = [np.linalg.norm((each.dense() - truth)[part]) for each in (after, refit)]
        assert errors[0] < 1.08 * errors[1]
    assert np.array_equal(before.dense(), kept)
