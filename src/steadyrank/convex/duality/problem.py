"""What a solver is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block
from steadyrank.convex.duality.dual import Dual
from steadyrank.convex.factors import Factors
from steadyrank.losses.loss import Loss


@dataclass(frozen=True)
class Problem:
    """Minimise loss(data - B) + ||B||_* + `constant`, or the loss alone subject to ||B||_* <= `radius`.

    Units are chosen so that the penalty is 1 and `scale`, a robust size of the data, is near 1.
    """

    block: Block
    loss: Loss
    scale: float
    tol: float
    radius: float | None = None
    bounds: tuple[float, float] | None = None
    max_rank: int | None = None
    constant: float = 0.0

    @property
    def rank_limit(self) -> int:
        return min(self.block.height, self.block.shape[1], self.max_rank or self.block.shape[1])

    @property
    def steepest(self) -> float:
        """About the largest slope that the loss has on this data."""
        price, variance = self.loss.outliers.cell_price(self.block), self.loss.fixed_variance
        return min(price, self.block.extent / variance) if variance else price

    def shrink(self, singular_values: NDArray, step: float) -> tuple[NDArray, float]:
        """The proximal map of the nuclear-norm term: the values that stay positive, and the threshold."""
        threshold = step
        if self.radius is not None:
            candidates = (np.cumsum(singular_values) - self.radius) / np.arange(1, len(singular_values) + 1)
            threshold = float(candidates[: self.rank_limit].max(initial=0))
        return singular_values[singular_values > threshold][: self.rank_limit] - threshold, threshold


class Iterate(NamedTuple):
    """A solver's iterate. It is valid until the solver is resumed."""

    factors: Callable[[], Factors]
    rank: int
    dual: Dual
    variance: float
    """The loss's variance at this iterate, as a starting point for whoever needs it exactly."""
    estimate: float
    """A cheap guess at the relative gap, good to a factor that changes slowly."""
    sensitivity: float = 0.0
    """How much the gap would rise per unit of relative error in the matrix."""
    misfit: float = 0.0
    """The root mean square residual that smoothing leaves in the cells that are no outliers."""
    refining: bool = False
    """The data looks exactly low-rank plus sparse, and the iterate is still closing in on it."""
    blocked: bool = False
    """The iterate is as good as `max_rank` lets it be."""
