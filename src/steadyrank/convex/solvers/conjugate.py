"""Conjugate gradients for a vector whose head belongs to a block's rows and whose tail all blocks share.

It uses gradients alone: values of the objective would drown in the rounding of gross errors. A step costs
one evaluation, at a trial point. The line's minimum, and the gradient there, are interpolated from it.
The vectors are long, so a step makes just two passes over them, in cache-sized parts on all cores.
"""

from math import sqrt
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block

_GRADIENT, _STEP, _CHANGE = range(3)
_NEAREST, _FARTHEST = 0.4, 2.0  # the stretch of the line, in trial steps, where interpolation is trusted
_RETREATS = 12
_OVERTIME = 5
_SUFFICIENT_DESCENT = 0.1  # of steepest descent's slope; a direction with less restarts the recurrence
_LEAST_CURVATURE = 0.05  # of the slope; on a flatter line the last direction is not carried over


class Landscape(Protocol):
    """A function of `vector`: a multiple of its squared length, less something that pulls.

    The descent works on `vector / scaling`, for which the Hessian is near the identity.
    """

    vector: NDArray
    scaling: NDArray
    head: int
    reach: float
    """The longest step to take: where the function is linear, nothing tells how far its next corner is."""

    def evaluate(self) -> tuple[float, NDArray, NDArray]:
        """The gradient is this multiple of the vector, less the pulls on its head and on its tail."""


class Descent:
    """`rows` holds the gradient at the base point, the trial step from there, and the gradient's change.

    `inner` holds their inner products. The memory is kept from run to run, since it is slow to come by.
    """

    def __init__(self, block: Block) -> None:
        self.block, self.rows = block, block.empty((3, 0), block.dtype)

    def run(self, landscape: Landscape, count: int, worthwhile: float) -> None:
        """Take `count` steps, and more while each gains a `worthwhile` amount. It ends on an evaluation."""
        self._start(landscape)
        length, along, carried = 0.5, 1.0, 0.0
        for taken in range(1, _OVERTIME * count + 1):
            gradient = np.array([1.0, 0.0, along])
            step = np.array([0.0, carried, 0.0]) - gradient
            if not step @ self.inner @ gradient < -_SUFFICIENT_DESCENT * gradient @ self.inner @ gradient:
                step = -gradient
            if not (size := sqrt(max(step @ self.inner @ step, 0))) > 0:
                return
            length = min(length, landscape.reach / size)
            self._move(gradient, length * step, along)
            for _ in range(_RETREATS):
                self._measure()
                slope, curve = self.inner[_GRADIENT, _STEP], self.inner[_CHANGE, _STEP]
                if _NEAREST * curve <= -slope:
                    break
                shrink = max(0.1, float(np.nan_to_num(-slope / curve)))
                self._retreat(shrink)
                length *= shrink
            else:
                self._retreat(0.0)
                self._measure()
                return
            if taken >= count and not -slope - curve / 2 > worthwhile:
                return
            along = -slope / curve if curve * _FARTHEST > -slope else _FARTHEST
            turn = self.inner[_GRADIENT, _CHANGE] + along * self.inner[_CHANGE, _CHANGE]
            carried = max(turn / curve, 0.0) if curve > -_LEAST_CURVATURE * slope else 0.0
            length *= along

    def _start(self, landscape: Landscape) -> None:
        block, self.landscape = self.block, landscape
        if self.rows.shape[1] < len(landscape.vector):
            self.rows = block.empty((3, len(landscape.vector)), block.dtype)
        self.inner = np.zeros((3, 3))
        self.parts = block.parts(0, landscape.head) + block.parts(landscape.head, len(landscape.vector))
        self._measure(first=True)

    def _move(self, gradient: NDArray, step: NDArray, along: float) -> None:
        """Put the base point `along` the last step, and go to the next trial. Both are mixes of the rows."""
        back = np.array([0, along - 1, 0])
        mix = self.block.hold(np.array([gradient, step, step + back], self.rows.dtype))
        self.block.map_over(lambda part: self.block.kernels.mix_and_move(mix, *self._own(part)), self.parts)
        self.inner[_STEP, _STEP] = step @ self.inner @ step

    def _retreat(self, kept: float) -> None:
        self._move(np.array([1.0, 0, 0]), np.array([0, kept, 0]), 0.0)

    def _measure(self, first: bool = False) -> None:
        (multiple, *pulls), head = self.landscape.evaluate(), self.landscape.head

        def products(part: slice) -> NDArray:
            if first:
                self.rows[:_CHANGE, part] = 0
            pull = pulls[0][part] if part.start < head else pulls[1][part.start - head : part.stop - head]
            return self.block.kernels.change_gradient(multiple, pull, *self._own(part))

        shares = np.array(self.block.map_over(products, self.parts), float)
        own = np.array([part.start < head for part in self.parts])
        sums = self.block.total(shares[own].sum(axis=0)) + shares[~own].sum(axis=0)
        self.inner[::2], self.inner[:, ::2] = sums, sums.T

    def _own(self, part: slice) -> tuple[NDArray, int, NDArray, NDArray]:
        return self.rows, part.start, self.landscape.scaling[part], self.landscape.vector[part]
