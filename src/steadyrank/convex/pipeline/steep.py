"""The squared loss in a box, with values so far outside that their slopes would swamp any solver.

No entry of the nuclear norm's slope is above 1, so a cell that pulls harder sits at its bound however hard
it pulls. A Huber loss that is steeper than 1 therefore has the same optimum, and is solved instead.
"""

from dataclasses import replace

import numpy as np

from steadyrank.backends.block import Panel
from steadyrank.convex.duality.certificate import Certificate, fields
from steadyrank.convex.duality.problem import Problem
from steadyrank.losses.outliers import CellCost

_FAR = 1e7  # in scales, and as a slope
_SLOPE = 10.0


def flattened(problem: Problem) -> Problem | None:
    """The problem to solve in place of this one, if it is of that kind."""
    block, loss = problem.block, problem.loss
    squared = loss.outliers == CellCost(-np.inf, np.inf)
    if not (squared and problem.bounds) or problem.radius is not None or block.weights is not None:
        return None
    far = _FAR * max(problem.scale, loss.fixed_variance)
    if block.extent < far or _energy_outside(problem) < far**2:
        return None
    return replace(problem, loss=replace(loss, outliers=CellCost(-_SLOPE, _SLOPE)))


def restated(problem: Problem, certificate: Certificate) -> Certificate:
    """A flattened problem's answer for the problem itself. No matrix in the box has a loss below `least`."""
    noise, (_, residuals) = problem.loss.noise, fields(problem.block, certificate.factors)
    energy = problem.block.sum_over_cells(lambda panel: float(np.square(residuals(panel)).sum()))
    objective, least = (
        noise.value(energy) + certificate.factors.values.sum(),
        noise.value(_energy_outside(problem)),
    )
    # The far values flatter the true gap, so the other one counts too.
    return certificate._replace(
        objective=float(objective), gap=max(certificate.gap, float(1 - least / objective))
    )


def _energy_outside(problem: Problem) -> float:
    block, bounds = problem.block, problem.bounds
    assert bounds is not None

    def energy(panel: Panel) -> float:
        nearest = block.zeros(block.values[panel.index].shape, float)
        nearest = block.residual(panel, nearest).clip(*bounds)
        return float(np.square(block.residual(panel, nearest)).sum())

    return block.sum_over_cells(energy)
