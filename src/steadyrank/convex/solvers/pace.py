"""Judgements that the solvers share: which precision to work in, and when to refine past the gap."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.duality.problem import Iterate, Problem

_EXACT_MISFIT = 1e-6
_SINGLE_TOL, _SINGLE_RANGE, _SINGLE_SLOPE = 5e-5, 1e15, 1e4
_SINGLE_EPS = float(np.finfo(np.float32).eps)
_PATIENCE = 20
_ROUNDING_SHARE = 0.3  # of the gap; rounding that is worth more calls for double precision
_SURPLUS_CELLS = 1.3  # exactly fitted cells per degree of freedom, from which recovery may be exact
_PROGRESS = 0.7  # a misfit below this share of the best so far renews the patience
_NEAR_TOL = 3  # in tolerances: here the rank is noted, for a rank that grows afterwards is fitting noise
_EARLY_URGENCY, _LATE_URGENCY = 50.0, 1e4  # before and after that

COMPLEMENTARITY_WEIGHT = 0.2
"""Of sum(|dual| |primal residual|) in an estimate of the gap, where its terms keep their signs and mostly
cancel. Like all weights in the estimates it steers the work only: the certificate decides when to stop."""


def first_dtype(problem: Problem) -> type:
    """Single precision, which is twice as fast, unless the tolerance or the data's range rules it out."""
    size, steepest = max(problem.block.extent, problem.scale), problem.steepest
    in_range = size < _SINGLE_RANGE and not 0 < steepest < 1 / _SINGLE_RANGE
    enough = problem.tol >= _SINGLE_TOL and in_range and steepest < _SINGLE_SLOPE
    return np.float32 if enough else np.float64


def needs_double(problem: Problem, state: Iterate) -> bool:
    """Whether single precision's rounding would keep the gap above the tolerance."""
    if state.dual.terms[0][1].dtype != np.float32:
        return False
    return state.sensitivity * _SINGLE_EPS > _ROUNDING_SHARE * min(
        max(state.estimate, problem.tol), 10 * problem.tol
    )


def first_smoothing(problem: Problem, size: float) -> float:
    """A smoothing that makes residuals of this `size` noise, and keeps that noise under the penalty."""
    return size / _price(problem)


def _price(problem: Problem) -> float:
    """The slope that a cell feels: its price, or less if that in all cells would outweigh the penalty."""
    return min(problem.loss.outliers.cell_price(problem.block), 1 / sqrt(problem.block.cells_per("columns")))


class Misfit(NamedTuple):
    """The residual that smoothing leaves in the cells that are no outliers."""

    cells: float = 0.0
    absolute_sum: float = 0.0
    squared_sum: float = 0.0

    @property
    def typical(self) -> float:
        return sqrt(self.squared_sum / max(self.cells, 1))

    def cost(self, problem: Problem, variance: float) -> float:
        """About what it adds to the gap, under a loss of this variance."""
        if variance > 0 and self.squared_sum <= variance * self.absolute_sum * _price(problem):
            return self.squared_sum / variance / 2
        return _price(problem) * self.absolute_sum / 2


class Refinement:
    """Watches for exact recovery, where a small gap alone leaves the matrix far less accurate than it can be.

    A loss with corners fits about as many cells exactly as the matrix has degrees of freedom. Many more
    mean that the data is exactly low-rank there, and then the misfit keeps falling as the smoothing does.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.relative, self.best = problem, np.inf, np.inf
        self.waited = self.level = 0
        self.rank_near_tol: int | None = None
        self.active = self.finished = False

    def update(self, singular_values: NDArray, misfit: Misfit, estimate: float, variance: float) -> None:
        """`variance` is the loss's own: a misfit well within the noise that it allows counts as none."""
        block, rank, tol = self.problem.block, len(singular_values), self.problem.tol
        freedom = rank * (block.height + block.shape[1] - rank)
        self.active = False
        if (
            self.finished
            or self.problem.loss.fixed_variance
            or not rank
            or misfit.cells < _SURPLUS_CELLS * freedom
        ):
            return
        relative = misfit.typical / sqrt(singular_values @ singular_values / (block.height * block.shape[1]))
        # Faint noise leaves a level misfit spread over all cells; tiny outliers leave it in a few.
        spread = misfit.absolute_sum > 0.5 * misfit.cells * misfit.typical
        self.level = (
            self.level + 1 if spread and 0.97 * self.relative < relative < 1.01 * self.relative else 0
        )
        self.relative = 0.0 if misfit.typical < 0.1 * variance * _price(self.problem) else relative
        self.best, self.waited = (
            (relative, 0) if relative < _PROGRESS * self.best else (self.best, self.waited + 1)
        )
        if self.rank_near_tol is None and estimate <= _NEAR_TOL * tol:
            self.rank_near_tol, self.waited = rank, 0
        if self.rank_near_tol is not None:
            recovered = self.relative <= _EXACT_MISFIT and rank <= self.rank_near_tol and estimate <= tol
            noisy = self.level >= 3 or rank > 1.1 * self.rank_near_tol + 3
            self.finished = recovered or noisy or self.waited >= _PATIENCE
        self.active = not self.finished

    def urgency(self) -> float:
        """How many times more than usual the misfit counts, in choosing the smoothing."""
        if self.rank_near_tol is None:
            return _EARLY_URGENCY if self.active and self.waited < _PATIENCE / 4 else 1.0
        return _LATE_URGENCY if self.active and self.relative > _EXACT_MISFIT else 1.0
