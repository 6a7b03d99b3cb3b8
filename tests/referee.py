"""Independent answers from CVXPY, and small seeded problems to ask about."""

import cvxpy as cp
import numpy as np

import steadyrank as sr

LOSSES = {
    "squared": (sr.Squared(), cp.square),
    "huber": (sr.Huber(0.7), lambda x: cp.huber(x, 0.7)),
    "absolute": (sr.Absolute(), cp.abs),
    "quantile": (sr.Quantile(0.25), lambda x: cp.maximum(0.25 * x, -0.75 * x)),
}


def triples(shape=(14, 10), n=130, seed=0):
    """Rank 2 with heavy-tailed noise; cells repeat."""
    return sr.datasets.make_sampled(shape, n, noise="t3", scale=0.5, seed=seed).data


def spiked(shape=(14, 10), gaps=0.2, seed=0):
    """Rank 2 with noise and spikes, as an array with gaps."""
    rng = np.random.default_rng(seed)
    data = rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    data += 0.1 * rng.standard_normal(shape) + 5 * (rng.random(shape) < 0.08)
    return np.where(rng.random(shape) < gaps, np.nan, data)


def observed(array):
    rows, cols = np.nonzero(~np.isnan(array))
    return sr.Observations(rows, cols, array[rows, cols], array.shape)


def optimum(objective, shape, constraints=lambda B: [], bounds=None):
    B = cp.Variable(shape)
    low, high = bounds or (None, None)
    box = [*([] if low is None else [low <= B]), *([] if high is None else [high >= B])]
    return cp.Problem(cp.Minimize(objective(B)), [*constraints(B), *box]).solve(solver=cp.CLARABEL)


def assert_certified(solution, best, tol=1e-5):
    """The objective is within `tol` of the optimum `best`, and the gap does not claim more than is true."""
    excess = 1 - best / solution.objective
    assert solution.converged and solution.gap <= tol
    assert -5e-7 <= excess <= solution.gap + 5e-7


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)
