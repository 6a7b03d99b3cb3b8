"""Judgements that the solvers share: which precision to work in, and when to refine past the gap."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.problem import Problem

_SINGLE_PRECISION_TOL = 5e-5
_PATIENCE = 5


def working_dtype(problem: Problem) -> type[np.floating]:
    return np.float32 if problem.tol >= _SINGLE_PRECISION_TOL else np.float64


class Refinement:
    """Watches for exact recovery, where a small gap alone leaves the matrix far less accurate than it can be.

    A loss with corners fits about as many cells exactly as the matrix has degrees of freedom. Many more
    mean that the data is exactly low-rank there, and then the misfit keeps falling geometrically.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.misfit, self.mark, self.waited = problem, np.inf, np.inf, 0

    def continues(self, singular_values: NDArray, inliers: float, squared_misfit: float, dtype: np.dtype) -> bool:
        block, rank = self.problem.block, len(singular_values)
        freedom = rank * (block.height + block.shape[1] - rank)
        if self.problem.loss.fixed_softness or not rank or inliers < 1.3 * freedom:
            return False
        mean_square = np.square(singular_values).sum() / (block.height * block.shape[1])
        self.misfit = sqrt(squared_misfit / inliers / mean_square)
        self.waited += 1
        if self.misfit < 0.7 * self.mark:
            self.mark, self.waited = self.misfit, 0
        return self.misfit > 1e-6 and self.waited < _PATIENCE
