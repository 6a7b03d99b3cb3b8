"""The smooth part of the factored solver's objective: the loss, and the box on the cells that need it.

Corners are smoothed by the method of multipliers, so each term is a shifted Huber-like function.
`slopes` holds minus a term's gradient at the matrix that it last evaluated.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.block import Panel
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.convex.duality.box import cells_outside, least_product
from steadyrank.convex.duality.certificate import OUTLIER_LIMIT, RADIUS_FLOOR
from steadyrank.convex.duality.dual import Dual
from steadyrank.convex.duality.problem import Problem
from steadyrank.convex.factors import Factors
from steadyrank.convex.solvers.pace import COMPLEMENTARITY_WEIGHT, Misfit, first_smoothing
from steadyrank.core.observations import Observations

_BOX_MARGIN = 0.05  # in scales: at most this far inside a bound, a cell is watched
_SMOOTH_LOSS_SHARE = 0.1  # of the first smoothing, for a loss that has no corners


class Tally(NamedTuple):
    """Sums over the observations, from which the gap is estimated."""

    noise_cost: float
    outlier_cost: float
    primal_error: float
    """What smoothing adds to the gap."""
    misfit: Misfit


class DataTerm:
    def __init__(self, problem: Problem, dtype: DTypeLike, smoothing: float) -> None:
        self.problem, self.block, self.smoothing = problem, problem.block.astype(dtype), smoothing
        self.variance = smoothing + problem.loss.fixed_variance
        self.targets = self.block.values
        """The data, shifted by the multipliers."""
        self.shifted, self.slopes = (self.block.zeros(self.targets.shape, dtype) for _ in range(2))
        self.shift = self.block.zeros(self.targets.shape if smoothing else (0,), dtype)

    def evaluate(self, left: NDArray, right: NDArray) -> None:
        left, right, sampled = self.block.prepare(left), self.block.prepare(right), set()

        def shifted(panel: Panel) -> NDArray:
            if panel not in sampled:
                np.subtract(
                    self.targets[panel.index], panel.sample(left, right), out=self.shifted[panel.index]
                )
                sampled.add(panel)
            return self.shifted[panel.index]

        def fill(panel: Panel) -> None:
            self.split.gradient(panel, shifted(panel), self.variance, out=self.slopes[panel.index])

        self.split, self.variance = self.problem.loss.split(
            self.block, shifted, self.smoothing, self.variance, 1e-4
        )
        self.block.map(fill)

    def curvatures(self) -> NDArray:
        out = np.empty_like(self.slopes)

        def fill(panel: Panel) -> None:
            out[panel.index] = self.split.curvature(panel, self.shifted[panel.index], self.variance)

        self.block.map(fill)
        return out

    def tally(self) -> Tally:
        limit, smoothed = OUTLIER_LIMIT * self.problem.scale, self.smoothing / self.variance

        def sums(panel: Panel) -> NDArray:
            shifted, slopes = self.shifted[panel.index], self.slopes[panel.index]
            noise = self.split.noise(panel, shifted)
            costs = slopes @ noise * (1 - smoothed) / 2, slopes @ (shifted - noise).clip(-limit, limit)
            if not self.smoothing:
                return np.array([*costs, 0, 0, 0, 0], float)
            misfit, inlying = np.abs(noise * smoothed - self.shift[panel.index]), shifted == noise
            complementarity, misfit = np.abs(slopes) @ misfit, misfit * inlying
            misfits = np.count_nonzero(inlying), misfit.sum(), misfit @ misfit
            return np.array([*costs, complementarity, *misfits], float)

        noise_cost, outlier_cost, complementarity, *rest = self.block.sum_over_cells(sums).tolist()
        misfit = Misfit(*rest)
        primal_error = COMPLEMENTARITY_WEIGHT * complementarity
        primal_error += misfit.cost(self.problem, self.variance - self.smoothing)
        return Tally(noise_cost, outlier_cost, primal_error, misfit)

    def update_multipliers(self, smoothing: float) -> None:
        self.variance += smoothing - self.smoothing
        self.smoothing = smoothing
        if smoothing:
            self.shift = self.slopes * smoothing
            if self.block.weights is not None:
                self.shift /= self.block.weights
        self.targets = self.block.values + self.shift if smoothing else self.block.values


class BoxTerm:
    """Holds only the cells that are near or past a bound, or that still have a multiplier."""

    def __init__(self, bounds: tuple[float, float], data: DataTerm, smoothing: float) -> None:
        self.bounds, self.data, self.smoothing = bounds, data, smoothing
        self.cells, self.multipliers = data.block.zeros((0,), np.int64), data.slopes[:0]
        self.violation = 0.0

    def rescan(self, factors: Factors) -> None:
        """Choose the cells anew, from a look at all of them."""
        (low, high), block = self.bounds, self.data.block
        margin = min(self.violation, _BOX_MARGIN * self.data.problem.scale)
        near, entries = cells_outside(factors, low + margin, high - margin, block)
        self.violation = self._violation(entries)
        held, multipliers = self.cells[self.multipliers != 0], self.multipliers[self.multipliers != 0]
        cells = np.sort(np.concatenate([near, held]), kind="stable")
        self.cells = cells[np.diff(cells, prepend=-1) > 0]
        self.multipliers = block.zeros(self.cells.shape, block.dtype)
        self.multipliers[np.searchsorted(self.cells, held)] = multipliers
        assert isinstance(block, SparseBlock)
        self.block = type(block)(
            Observations(*np.divmod(self.cells, block.shape[1]), self.multipliers, block.shape), block.dtype
        )

    def evaluate(self, left: NDArray, right: NDArray) -> None:
        self.entries = self.block.sample(left, right)
        shifted = self.entries - self.smoothing * self.multipliers
        self.slopes = (shifted.clip(*self.bounds) - shifted) / self.smoothing

    def curvatures(self) -> NDArray:
        return ((self.slopes != 0) / self.smoothing).astype(self.slopes.dtype)

    def value(self) -> float:
        return self.data.block.total(least_product(self.slopes, self.bounds))

    def primal_error(self) -> float:
        """What the cells' distance from their bounds, and moving the matrix inside, add to the gap."""
        total = self.data.block.total
        distance = abs(total(float(self.entries @ self.slopes)) - self.value())
        return distance + self._violation(self.entries) * total(float(np.abs(self.slopes).sum()))

    def update_multipliers(self, smoothing: float) -> None:
        self.multipliers, self.smoothing = self.slopes, smoothing

    def _violation(self, entries: NDArray) -> float:
        return self.data.block.largest(float(np.abs(entries - entries.clip(*self.bounds)).max(initial=0)))


class SmoothPart:
    """The sum of the terms, evaluated at `start` to begin with."""

    def __init__(self, problem: Problem, start: Factors) -> None:
        # A smooth loss needs smoothing too when the penalty is tiny, for it is then nearly a constraint.
        stiff = first_smoothing(problem, problem.scale) * (
            _SMOOTH_LOSS_SHARE if problem.loss.fixed_variance else 1
        )
        smoothing = stiff if stiff > problem.loss.fixed_variance else 0.0
        self.data = DataTerm(problem, start.left.dtype, smoothing)
        self.box = BoxTerm(problem.bounds, self.data, self.data.variance) if problem.bounds else None
        self.terms: list[DataTerm | BoxTerm] = [self.data, self.box] if self.box else [self.data]
        self.floor = 0.0
        """The least divisor of the gap."""
        if problem.radius is not None:
            self.data.evaluate(start.left[:, :0], start.right[:, :0])
            self.floor = RADIUS_FLOOR * sum(self.data.tally()[:3])
        if start.rank and smoothing and problem.loss.fixed_variance:
            # The slopes at a warm start are good multipliers, as far as they are of a plausible size.
            self.data.update_multipliers(0.0)
            self.data.evaluate(start.scaled_left(), start.right)
            steepest = problem.scale / smoothing
            self.data.slopes = self.data.slopes.clip(-steepest, steepest)
            self.data.update_multipliers(smoothing)
        self.data.evaluate(start.scaled_left(), start.right)
        self.look_around(start)

    def evaluate(self, left: NDArray, right: NDArray) -> Dual:
        for term in self.terms:
            term.evaluate(left, right)
        return self.dual()

    def dual(self) -> Dual:
        return Dual([(term.block, term.slopes) for term in self.terms])

    def curvatures(self) -> Dual:
        return Dual([(term.block, term.curvatures()) for term in self.terms])

    def look_around(self, factors: Factors) -> None:
        """Take in the cells that have come near the box's bounds."""
        if self.box:
            self.box.rescan(factors)
            self.box.evaluate(factors.scaled_left(), factors.right)

    def update_multipliers(self, data_factor: float, box_factor: float) -> None:
        """Make the slopes the multipliers, and multiply each term's smoothing by its factor."""
        least, smoothing = self.data.problem.loss.fixed_variance, self.data.smoothing * data_factor
        if smoothing or data_factor > 1:
            self.data.update_multipliers(smoothing if smoothing >= least else least * (data_factor > 1))
        if self.box:
            self.box.update_multipliers(self.box.smoothing * box_factor)
