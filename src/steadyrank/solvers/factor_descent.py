"""Descent on B = L R' with the penalty (|L|^2 + |R|^2) / 2, which at its minimum is the nuclear norm."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.lanes import padded_width
from steadyrank.solvers.lbfgs import descend
from steadyrank.solvers.terms import SmoothPart
from steadyrank.spectral import Factors, factor_svd


def descend_on_factors(
    smooth: SmoothPart, start: Factors, penalty: float, step: float, count: int
) -> tuple[Factors, float]:
    """Take `count` L-BFGS steps, and return the new matrix and penalty.

    With a radius, the penalty is the multiplier of that constraint, and an augmented Lagrangian moves it.
    `step` is the inverse of the smooth part's curvature, to which that is matched.
    """
    block, radius, rank = smooth.data.block, smooth.data.problem.radius, start.rank
    if not rank:
        smooth.evaluate(start.left, start.right)
        return start, penalty
    height, root = block.shape[0], np.sqrt(start.values).astype(block.dtype)
    stacked = block.empty((height + block.shape[1], padded_width(rank)), block.dtype)
    left, right = stacked[:height], stacked[height:]
    stacked[:, rank:] = 0
    np.multiply(start.left, root, out=left[:, :rank])
    np.multiply(start.right, root, out=right[:, :rank])

    # The variables are scaled so that the Hessian's diagonal is 1.
    curvatures = smooth.curvatures()
    scaling = np.vstack([curvatures.times(right * right), curvatures.transposed_times(left * left)])
    scaling += max(penalty, 1e-4 * float(scaling[height:].mean()), 1e-20)
    np.divide(1, np.sqrt(scaling, out=scaling), out=scaling)
    multiplier, stiffness = penalty, float(3 / step * np.square(start.values).sum() / start.values.sum() ** 2)

    def gradient_at(point: NDArray) -> NDArray:
        nonlocal penalty
        np.multiply(point.reshape(stacked.shape), scaling, out=stacked)
        dual = smooth.evaluate(left, right)
        if radius is not None:
            size = float(block.total(np.vdot(left, left)) + np.vdot(right, right)) / 2
            penalty = max(multiplier + stiffness * (size - radius), 0.0)
        gradient = penalty * stacked
        gradient[:height] -= dual.times(right)
        gradient[height:] -= dual.transposed_times(left)
        gradient *= scaling
        return gradient.ravel()

    for _ in islice(descend(gradient_at, (stacked / scaling).ravel(), left.size, block.total), count + 1):
        pass
    return factor_svd(left[:, :rank], right[:, :rank], block.total), penalty
