"""Judgements that the solvers share: which precision to work in, and when to refine past the gap."""

from collections.abc import Callable, Iterator
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.problem import Problem, State
from steadyrank.spectral import Factors

Iterate = Callable[[Problem, Factors | None, type], Iterator[State]]
_EXACT_MISFIT = 1e-6
_SINGLE_TOL, _SINGLE_RANGE, _SINGLE_SLOPE = 5e-5, 1e15, 1e4
_PATIENCE = 20


def in_enough_precision(iterate: Iterate, problem: Problem, start: Factors | None) -> Iterator[State]:
    """Work in single precision, which is twice as fast, until its rounding would keep the gap above `tol`."""
    extent, price = problem.block.extent, problem.loss.outliers.cell_price(problem.block)
    steepest = min(price, extent / problem.natural_softness())
    if problem.tol >= _SINGLE_TOL and extent < _SINGLE_RANGE and steepest < _SINGLE_SLOPE:
        for state in iterate(problem, start, np.float32):
            yield state
            if state.sensitivity * np.finfo(np.float32).eps > 0.3 * np.clip(
                state.estimate, problem.tol, 10 * problem.tol
            ):
                start = state.factors()
                break
        del state
    yield from iterate(problem, start, np.float64)


class Refinement:
    """Watches for exact recovery, where a small gap alone leaves the matrix far less accurate than it can be.

    A loss with corners fits about as many cells exactly as the matrix has degrees of freedom. Many more
    mean that the data is exactly low-rank there, and then the misfit keeps falling geometrically.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.misfit, self.relative_misfit = problem, 0.0, np.inf
        self.best, self.waited = np.inf, 0
        self.rank_near_tol: int | None = None
        self.active = self.finished = False

    def update(
        self, singular_values: NDArray, inliers: float, squared_misfit: float, estimate: float
    ) -> None:
        block, rank, tol = self.problem.block, len(singular_values), self.problem.tol
        freedom = rank * (block.height + block.shape[1] - rank)
        self.active, self.misfit = False, sqrt(squared_misfit / max(inliers, 1))
        if self.finished or self.problem.loss.fixed_softness or not rank or inliers < 1.3 * freedom:
            return
        mean_square = np.square(singular_values).sum() / (block.height * block.shape[1])
        misfit = self.relative_misfit = self.misfit / sqrt(mean_square)
        self.best, self.waited = (misfit, 0) if misfit < 0.7 * self.best else (self.best, self.waited + 1)
        if self.rank_near_tol is None and estimate <= 3 * tol:
            self.rank_near_tol, self.waited = rank, 0
        if self.rank_near_tol is not None:
            recovered = misfit <= _EXACT_MISFIT and rank <= self.rank_near_tol and estimate <= tol
            fitting_noise = rank > 1.1 * self.rank_near_tol + 3
            self.finished = recovered or fitting_noise or self.waited >= _PATIENCE
        self.active = not self.finished

    def urgency(self) -> float:
        """How many times more than usual the misfit counts, in choosing the smoothing."""
        if self.rank_near_tol is None:
            return 50.0 if self.active and self.waited < _PATIENCE / 4 else 1.0
        return 1e4 if self.active and self.relative_misfit > _EXACT_MISFIT else 1.0
