"""The solver for dense data: the inexact augmented Lagrangian method (ADMM).

The low-rank matrix has a twin that carries the loss, and another for the box if there is one. Each
iteration is one sweep over the data, which updates the twins, and then a
thresholded SVD. The twins never hold the outliers, so their size costs no precision.
"""

from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block, Panel
from steadyrank.convex.duality.box import least_product
from steadyrank.convex.duality.certificate import OUTLIER_LIMIT
from steadyrank.convex.duality.dual import Dual
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.convex.factors import Factors
from steadyrank.convex.solvers.pace import (
    COMPLEMENTARITY_WEIGHT,
    Misfit,
    Refinement,
    first_dtype,
    first_smoothing,
    needs_double,
)
from steadyrank.convex.solvers.thresholding import Thresholder
from steadyrank.losses.outliers import PanelMap

MAX_ITER = 5000
_FIRST_SIZE = 12.0  # in scales; a first sweep that clips the signal leaves noise in the dual for good
_PRIMAL_WEIGHT = 8.0  # the caller keeps the matrix and not the dual, so it should end well inside the gap
_RELAXATION = 1.6  # over-relaxation, within the 1.5 to 1.8 of Boyd et al. (2011), section 3.4.3
_FASTEST_FALL, _FASTEST_RISE = 1.6, 1.1
_BALANCED = 1.5  # within this ratio of the two errors the step is left alone
_ADAPTIVE_ITERATIONS = 100  # after these the step's changes shrink like 1 / iteration
_BOX_WEIGHT = 5  # the certificate moves the whole matrix to bring the box's worst cell inside
_DUAL_WEIGHT = 1.5  # the dual error is a mean over directions, and the certificate pays for the worst
_LATE = 30  # in tolerances


def iterate(problem: Problem, start: Factors | None) -> Iterator[Iterate]:
    solver = _Admm(problem, start or Factors.zero(problem.block.shape), first_dtype(problem))
    while True:
        yield (state := solver.sweep())
        solver.threshold()
        if needs_double(problem, state):
            del state
            solver.use_double()


class _SweepSums(NamedTuple):
    complementarity: float
    """|dual| times the twin's distance from the low-rank matrix."""
    moved: float
    """The twin's squared change."""
    cost: float
    """|dual| times the tamed residual: roughly the loss."""
    misfit: Misfit


class _Twin:
    """A dense copy of the low-rank matrix, and the multiplier of the constraint that they agree."""

    def __init__(self, block: Block) -> None:
        self.matrix, self.dual = block.zeros(block.shape, block.dtype), block.zeros(block.shape, block.dtype)
        self.kernels = block.kernels

    def shifted(self, panel: Panel, data: NDArray, fitted: NDArray, steps: NDArray) -> NDArray:
        own = self.matrix[panel.index].ravel(), self.dual[panel.index].ravel()
        return self.kernels.shifted_residual(data.ravel(), fitted.ravel(), *own, steps).reshape(fitted.shape)

    def update(
        self, panel: Panel, data: NDArray, fitted: NDArray, noise: PanelMap, steps: NDArray
    ) -> tuple[NDArray, NDArray]:
        shifted = self.shifted(panel, data, fitted, steps)
        own = self.matrix[panel.index].ravel(), self.dual[panel.index].ravel()
        cells = fitted.ravel(), shifted.ravel(), noise(panel, shifted).ravel()
        target, sums = self.kernels.update_twin(*cells, *own, steps)
        return target.reshape(fitted.shape), sums


class _Admm:
    def __init__(self, problem: Problem, start: Factors, dtype: type) -> None:
        self.problem, self.block = problem, problem.block.astype(dtype)
        self.twins = [_Twin(self.block) for _ in range(2 if problem.bounds else 1)]
        self.low_rank = Thresholder(problem, self.block, start)
        self.step = self.next_step = self.variance = self.first_step(start.rank > 0)
        self.relaxation, self.refinement = 1.0, Refinement(problem)
        self.places = {panel.rows.start: place for place, panel in enumerate(self.block.panels)}
        self.iteration = 0

    def fitted(self, panel: Panel) -> NDArray:
        return panel.sample(self.low_rank.left, self.low_rank.right)

    def first_step(self, warm: bool) -> float:
        """A threshold above the spectral norm of what the first sweep takes for noise."""
        problem, block, size = self.problem, self.block, _FIRST_SIZE * self.problem.scale

        def sizes(panel: Panel) -> float:
            return np.abs(block.residual(panel, self.fitted(panel))).clip(0, size).sum()

        if warm:
            size = max(block.sum_over_cells(sizes) / block.count, 1e-6 * size)
        return max(first_smoothing(problem, size), problem.loss.fixed_variance)

    def use_double(self) -> None:
        self.block = self.problem.block.astype(float)
        self.low_rank.move_to(self.block)
        for twin in self.twins:
            twin.matrix = twin.matrix.astype(float)
            twin.dual = twin.dual.astype(float)

    def steps(self, variance: float) -> NDArray:
        steps = [self.relaxation, self.step, self.next_step, 1 / variance, OUTLIER_LIMIT * self.problem.scale]
        return np.array(steps, self.block.dtype)

    def sweep(self) -> Iterate:
        """Update the twins. On the way, show their sum to the thresholder."""
        problem, block, bounds = self.problem, self.block, self.problem.bounds
        box_steps = self.steps(self.step)

        def shifted(panel: Panel) -> NDArray:
            return self.twins[0].shifted(panel, block.values[panel.index], self.fitted(panel), box_steps)

        split, self.variance = problem.loss.split(block, shifted, self.step, self.variance, accuracy=0.7)
        loss_steps, sums = self.steps(self.variance), np.zeros((len(block.panels), 2, 6))
        self.low_rank.begin()

        def visit(panel: Panel) -> NDArray:
            fitted, own = self.fitted(panel), sums[self.places[panel.rows.start]]
            target, own[0] = self.twins[0].update(
                panel, block.values[panel.index], fitted, split.noise, loss_steps
            )
            if bounds:
                low, high = bounds
                boxed, own[1] = self.twins[1].update(
                    panel,
                    np.zeros_like(fitted),
                    fitted,
                    lambda _, cells: cells - cells.clip(-high, -low),
                    box_steps,
                )
                target += boxed
            return self.low_rank.take(panel, target)

        self.products = block.sum_over_cells(visit)
        loss_sums, box_sums = (
            _SweepSums(row[0], row[1], row[2], Misfit(*row[3:]))
            for row in block.total(sums.sum(axis=0)).tolist()
        )
        return self.state(loss_sums, box_sums)

    def state(self, loss: _SweepSums, box: _SweepSums) -> Iterate:
        problem, block, values = self.problem, self.block, self.low_rank.values
        rank = len(values)
        excess = loss.misfit.cost(problem, self.variance - self.step)
        excess = excess + COMPLEMENTARITY_WEIGHT * loss.complementarity + _BOX_WEIGHT * box.complementarity
        self.primal_error = excess / (float(values.sum()) + loss.cost + excess + 1e-300)
        self.dual_error = sqrt((loss.moved + box.moved) / max(rank, 1)) / self.step
        estimate = self.primal_error + _DUAL_WEIGHT * self.dual_error
        self.refinement.update(values, loss.misfit, estimate, self.variance - self.step)
        dual = Dual([(block, twin.dual) for twin in self.twins])
        if bounds := problem.bounds:
            push = self.twins[1].dual
            dual = dual._replace(
                box_value=block.sum_over_cells(lambda panel: least_product(push[panel.index], bounds))
            )
        sensitivity = float(values[0]) / self.step if rank else 0.0
        return Iterate(
            self.low_rank.factors,
            rank,
            dual,
            self.variance,
            estimate,
            sensitivity,
            loss.misfit.typical,
            self.refinement.active,
        )

    def threshold(self) -> None:
        """Take the next low-rank matrix, and the next step."""
        late = self.primal_error + self.dual_error < _LATE * self.problem.tol and not self.refinement.active
        self.low_rank.finish(self.products, len(self.twins), self.next_step, late)

        # The usual ever-falling step ends at a feasible point that is not optimal. This one keeps the
        # two errors level, and changes less and less, as ADMM's convergence needs.
        self.iteration += 1
        weight = max(_PRIMAL_WEIGHT, self.refinement.urgency())
        imbalance = weight * (self.primal_error + 1e-30) / (self.dual_error + 1e-30)
        factor = 1.0
        if not 1 / _BALANCED < imbalance < _BALANCED:
            factor = min(max(imbalance**-0.5, 1 / _FASTEST_FALL), _FASTEST_RISE)
        self.variance += self.next_step - self.step
        self.step, self.next_step = (
            self.next_step,
            self.next_step * factor ** min(_ADAPTIVE_ITERATIONS / self.iteration, 1),
        )
        self.relaxation = 1.0 if self.refinement.active else _RELAXATION
