"""How far a factored iterate is from the optimum, judged from products that the solver already has."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.products import product
from steadyrank.convex.factors import Factors
from steadyrank.convex.solvers.pace import Misfit
from steadyrank.convex.solvers.terms import SmoothPart


class Standing(NamedTuple):
    """An estimate of the relative gap, and its parts."""

    objective: float
    gap: float
    dual_error: float
    """What more descent would remove. At the rank cap, that is less than the dual's share of the gap."""
    data_slack: float
    box_slack: float
    misfit: Misfit

    @property
    def slack(self) -> float:
        return self.data_slack + self.box_slack


def take_stock(
    smooth: SmoothPart, factors: Factors, image: NDArray, outside: float, penalty: float
) -> Standing:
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
        error = min(norm * problem.radius - alignment, loss)
    dual_error, data_slack = float(error / objective), tally.slack / objective
    box_slack = smooth.box.slack() / objective if smooth.box else 0.0
    gap = dual_error + data_slack + box_slack
    if factors.rank == problem.max_rank:
        off = total(np.square(own - penalty * factors.left).sum(axis=0)) @ factors.values / nuclear
        dual_error = min(sqrt(off) / max(penalty, 1e-300), dual_error)
    return Standing(objective, gap, dual_error, data_slack, box_slack, tally.misfit)
