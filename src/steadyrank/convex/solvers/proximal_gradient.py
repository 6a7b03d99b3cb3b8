"""The reference solver: Algorithm 1 of Elsener and van de Geer, an accelerated proximal gradient method.

It holds B whole and takes a full SVD at every step. The line search is Beck and Teboulle's: on the
loss alone, at the extrapolated point.
"""

from collections.abc import Iterator
from functools import partial
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.linalg import svd
from steadyrank.convex.duality.dual import Dual
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.convex.factors import Factors
from steadyrank.convex.solvers.terms import DataTerm
from steadyrank.core.errors import InputError, option
from steadyrank.core.memory import require_memory

MAX_ITER = 10_000


def iterate(problem: Problem, start: Factors | None) -> Iterator[Iterate]:
    block = problem.block
    assert isinstance(block, SparseBlock)
    if not problem.loss.fixed_variance or problem.bounds:
        raise InputError(
            f"{option('solver', 'proximal_gradient')} needs a Huber or squared loss and no bounds; "
            "use the default"
        )
    require_memory(
        80 * block.shape[0] * block.shape[1], "solver='proximal_gradient'", "use the default solver"
    )
    loss, identity = DataTerm(problem, float, smoothing=0.0), np.eye(block.shape[1])

    def descent_direction(matrix: NDArray) -> NDArray:
        loss.evaluate(matrix, identity)
        return loss.block.times(loss.slopes, identity)

    start = start or Factors.zero(block.shape)
    current = extrapolated = start.scaled_left() @ start.right.T
    step, momentum = 2 * problem.loss.fixed_variance, 1.0
    while True:
        direction, slopes, residual = descent_direction(extrapolated), loss.slopes.copy(), loss.shifted.copy()
        while True:
            left, singular, right = svd(extrapolated + step * direction)
            values, _ = problem.shrink(singular, step)
            factors = Factors(left, values, right.T).truncated(len(values))
            candidate = factors.scaled_left() @ factors.right.T
            move = candidate - extrapolated
            descent_direction(candidate)
            # The loss's rise over its tangent, by the trapezoid rule: exact where the loss is quadratic.
            if (loss.slopes - slopes) @ (loss.shifted - residual) * step <= np.vdot(move, move) * (1 + 1e-9):
                break
            step /= 2
        estimate = sqrt(np.vdot(move, move) / max(factors.rank, 1)) / step
        yield Iterate(
            partial(Factors, *factors), factors.rank, Dual([(block, loss.slopes)]), loss.variance, estimate
        )

        next_momentum = (1 + sqrt(1 + 4 * momentum**2)) / 2
        extrapolated = candidate + (momentum - 1) / next_momentum * (candidate - current)
        current, momentum = candidate, next_momentum
