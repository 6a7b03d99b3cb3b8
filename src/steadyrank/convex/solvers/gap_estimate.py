"""How far a factored iterate is from the optimum, judged from products that the solver already has."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.convex.factors import Factors
from steadyrank.convex.solvers.pace import Misfit
from steadyrank.convex.solvers.terms import SmoothPart


class GapEstimate(NamedTuple):
    """An estimate of the relative gap, and its parts."""

    objective: float
    gap: float
    dual_error: float
    """What more descent would remove. At the rank cap, that is less than the dual's share of the gap."""
    loss_error: float
    box_error: float
    misfit: Misfit

    @property
    def primal_error(self) -> float:
        return self.loss_error + self.box_error


def estimate_gap(
    smooth: SmoothPart, factors: Factors, image: NDArray, outside: float, penalty: float
) -> GapEstimate:
    """`image` is the gradient times a basis led by B's own, and `outside` a singular value beyond that."""
    problem, total, tally = smooth.data.problem, smooth.data.block.total, smooth.data.tally()
    own, nuclear = image[:, : factors.rank], float(factors.values.sum())
    gram = total(product(image.T, image)).astype(float)
    norm = max(sqrt(np.linalg.eigvalsh(gram).max(initial=0)), outside)
    alignment = total(np.einsum("ij,ij->j", factors.left, own)).astype(float) @ factors.values
    loss = tally.noise_cost + tally.outlier_cost
    if problem.radius is None:
        objective = loss + nuclear + 1e-300
        error = max(norm - 1, 0) * (nuclear + tally.outlier_cost) + abs(nuclear - alignment)
    else:
        objective = max(loss, smooth.floor) + 1e-300
        # At an optimum of rank 1 the two terms are equal, and rounding gives their difference either sign.
        error = min(abs(norm * problem.radius - alignment), loss)
    dual_error, loss_error = float(error / objective), tally.primal_error / objective
    box_error = smooth.box.primal_error() / objective if smooth.box else 0.0
    gap = dual_error + loss_error + box_error
    if factors.rank == problem.max_rank:
        off = total(np.square(own - penalty * factors.left).sum(axis=0)) @ factors.values / nuclear
        dual_error = min(sqrt(off) / max(penalty, 1e-300), dual_error)
    return GapEstimate(objective, gap, dual_error, loss_error, box_error, tally.misfit)
