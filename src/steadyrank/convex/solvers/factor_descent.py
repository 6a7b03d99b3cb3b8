"""Descent on B = L R' with the penalty (|L|^2 + |R|^2) / 2, which at its minimum is the nuclear norm."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.lanes import padded_width
from steadyrank.convex.factors import Factors, factor_svd
from steadyrank.convex.solvers.conjugate import Descent
from steadyrank.convex.solvers.terms import SmoothPart

_WORTHWHILE = 3e-3  # a step that gains this share of the objective earns another
_MOST_SWING = 10  # a norm that is 1% over the radius moves the multiplier by at most 10% of its likely size


def descend_on_factors(
    descent: Descent,
    smooth: SmoothPart,
    start: Factors,
    penalty: float,
    step: float,
    count: int,
    objective: float,
) -> tuple[Factors, float]:
    """Take `count` steps, and return the new matrix and penalty.

    With a radius, the penalty is the multiplier of that constraint, and an augmented Lagrangian moves it.
    `step` is the inverse of the smooth part's curvature, to which that is matched. More steps follow
    while each gains a worthwhile share of the `objective`.
    """
    if not start.rank:
        smooth.evaluate(start.left, start.right)
        return start, penalty
    pair, block = _FactorPair(smooth, start, penalty, step, objective), smooth.data.block
    descent.run(pair, count, _WORTHWHILE * objective)
    return factor_svd(pair.left[:, : start.rank], pair.right[:, : start.rank], block.total), pair.penalty


class _FactorPair:
    """L above R as one long vector, seen through a `scaling` that makes the Hessian's diagonal 1."""

    def __init__(
        self, smooth: SmoothPart, start: Factors, penalty: float, step: float, objective: float
    ) -> None:
        self.smooth, self.block, self.penalty, self.multiplier = smooth, smooth.data.block, penalty, penalty
        self.stiffness = float(3 / step * np.square(start.values).sum() / start.values.sum() ** 2)
        if radius := smooth.data.problem.radius:
            # Uneven weights make `step` that of the heaviest cells, and the multiplier would swing wildly.
            self.stiffness = min(self.stiffness, _MOST_SWING * (penalty + objective / radius) / radius)
        block, rank, root = self.block, start.rank, np.sqrt(start.values).astype(self.block.dtype)
        stacked = block.empty((sum(block.shape), padded_width(rank)), block.dtype)
        left, right = self.left, self.right = stacked[: block.shape[0]], stacked[block.shape[0] :]
        stacked[:, rank:] = 0
        np.multiply(start.left, root, out=left[:, :rank])
        np.multiply(start.right, root, out=right[:, :rank])
        self.vector, self.head = stacked.ravel(), left.size

        curvatures = smooth.curvatures()
        for_left, for_right = curvatures.times(right * right), curvatures.transposed_times(left * left)
        floor = max(penalty, 1e-4 * float(for_right.mean()), 1e-20)
        self.reach = sqrt(2 * float(np.vdot(for_right * right, right)) + 2 * floor * start.values.sum())
        self.scaling = np.vstack([for_left, for_right]).ravel()
        self.scaling += floor
        np.divide(1, np.sqrt(self.scaling, out=self.scaling), out=self.scaling)

    def evaluate(self) -> tuple[float, NDArray, NDArray]:
        left, right, radius = self.left, self.right, self.smooth.data.problem.radius
        dual = self.smooth.evaluate(left, right)
        if radius is not None:
            size = float(self.block.total(np.vdot(left, left)) + np.vdot(right, right)) / 2
            self.penalty = max(self.multiplier + self.stiffness * (size - radius), 0.0)
        return float(self.penalty), dual.times(right).ravel(), dual.transposed_times(left).ravel()
