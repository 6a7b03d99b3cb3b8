import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from referee import LOSSES, assert_certified, optimum, spiked, triples

import steadyrank as sr


def best(seen, sides, formula, penalty, weights, bounds=None):
    """The censored values are unknowns, each on its side of its limit."""
    slack = cp.Variable(len(seen), nonneg=True)
    values = seen.values + cp.multiply(sides, slack)

    def objective(B):
        return weights @ formula(values - B[seen.rows, seen.cols]) / weights.sum() + penalty * cp.normNuc(B)

    return optimum(objective, seen.shape, bounds=bounds)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("shape", "weighted", "bounds"), [((14, 10), False, None), ((9, 13), True, (-1, 2))])
def test_the_optimum_is_cvxpys(name, shape, weighted, bounds):
    (loss, formula), seen = LOSSES[name], triples(shape)
    sides = (seen.values > 1) * 1 - (seen.values < -0.3)
    seen = sr.Observations(seen.rows, seen.cols, seen.values.clip(-0.3, 1), shape)
    weights = np.random.default_rng(0).integers(3, size=len(seen)) if weighted else np.ones(len(seen))
    solution = sr.solve(
        seen, loss, 0.01, censored=sides, weights=weights if weighted else None, bounds=bounds, tol=1e-5
    )
    assert_certified(solution, best(seen, sides, formula, 0.01, weights, bounds))


def test_a_frame_states_its_own_limits():
    data = spiked()
    text = pd.DataFrame(np.where(data < 0, "<0", data.astype(str)))
    solution = sr.solve(text, sr.Huber(0.7), 0.01)
    same = sr.solve(data.clip(0), sr.Huber(0.7), 0.01, censored=-1 * (data < 0))
    assert solution.objective == same.objective
    assert not solution.sparse().toarray()[(data < 0) & (solution.low_rank() < 0)].any()
    assert all(each.converged for each in sr.solve_path(text, sr.Huber(0.7)))
    with pytest.raises(ValueError, match="only fit and"):
        sr.pcp(text)
    with pytest.raises(ValueError, match="only fit learns"):
        sr.solve(text.replace("<0", "ND"), sr.Huber(0.7), 0.01)
