"""Limited-memory BFGS for a vector whose head belongs to a block's rows and whose tail all blocks share.

It uses gradients alone: values of the objective would drown in the rounding of gross errors. The
vectors are long, so each step makes just two passes over them, in cache-sized parts on all cores.
"""

from collections.abc import Callable
from math import sqrt
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from steadyrank.blocks.base import Block

_MEMORY = 3


class Landscape(Protocol):
    """A function and a point, in variables for which the Hessian is near the identity."""

    head: int
    size: int
    reach: float
    """The longest step to take: where the function is linear, nothing tells how far its next corner is."""

    def move(self, part: slice, step: NDArray) -> None: ...

    def gradient(self) -> Callable[[slice], NDArray]:
        """Evaluate at the current point. The result gives any part of the gradient."""


def descend(landscape: Landscape, history: "History", count: int) -> None:
    """Take up to `count` steps. The last evaluation is at the final point."""
    history.restart(landscape)
    history.measure()
    for _ in range(count):
        coefficients = history.direction()
        slope = coefficients @ history.inner[0]
        if not slope < 0:
            return
        slot = history.step(coefficients)
        for _ in range(12):
            slope = history.inner[slot, 0] - history.inner[slot, slot + 1]
            new_slope = history.measure(slot)
            if new_slope <= -0.8 * slope:  # by the trapezoid rule, the objective fell
                break
            history.shorten(slot, float(np.clip(np.nan_to_num(slope / (slope - new_slope)), 0.1, 0.6)))
        else:
            history.shorten(slot, 0.0)
            history.measure(slot)
            return
        history.pairs = [*history.pairs, slot] if new_slope > 0.999 * slope else []


class History:
    """Row 0 is the gradient; then come steps, each followed by the change of gradient along it.

    `inner` holds all their inner products, so the two-loop recursion runs on coefficients alone.
    """

    def __init__(self, block: Block) -> None:
        self.block = block
        self.storage = block.empty((1 + 2 * _MEMORY, 0), block.dtype)

    def restart(self, landscape: Landscape) -> None:
        """Forget everything but the memory, which is slow to come by."""
        block, self.landscape, self.used = self.block, landscape, 1
        if self.storage.shape[1] < landscape.size:
            self.storage = block.empty((len(self.storage), landscape.size), block.dtype)
        self.rows = self.storage[:, : landscape.size]
        self.inner = np.zeros((len(self.rows), len(self.rows)))
        self.pairs: list[int] = []
        """The rows of the steps in use, from old to new."""
        self.parts = block.parts(0, landscape.head) + block.parts(landscape.head, landscape.size)

    def direction(self) -> NDArray:
        inner, pairs, weights = self.inner, self.pairs, {}
        coefficients = -np.eye(len(inner))[0]
        for pair in reversed(pairs):
            weights[pair] = inner[pair] @ coefficients / inner[pair, pair + 1]
            coefficients[pair + 1] -= weights[pair]
        last = pairs[-1] if pairs else 0
        coefficients *= inner[last, last + 1] / inner[last + 1, last + 1] if pairs else 0.5
        for pair in pairs:
            coefficients[pair] += weights[pair] - inner[pair + 1] @ coefficients / inner[pair, pair + 1]
        length = sqrt(max(coefficients @ inner @ coefficients, 1e-300))
        return coefficients * min(self.landscape.reach / length, 1.0)

    def step(self, coefficients: NDArray) -> int:
        """Move along a combination of the rows, and keep that step in a free row or in the oldest."""
        slot = 1 + 2 * len(self.pairs) if len(self.pairs) < _MEMORY else self.pairs.pop(0)
        weights = self.block.hold(coefficients[: self.used].astype(self.rows.dtype))

        def move(part: slice) -> None:
            step = weights @ self.rows[: len(weights), part]
            self.rows[slot, part], self.rows[slot + 1, part] = step, 0
            self.landscape.move(part, step)

        self.block.map_over(move, self.parts)
        products = self.inner @ coefficients
        products[slot], self.used = coefficients @ products, max(self.used, slot + 2)
        self.inner[slot] = self.inner[:, slot] = products
        self.inner[slot + 1] = self.inner[:, slot + 1] = 0
        return slot

    def shorten(self, slot: int, factor: float) -> None:
        def move_back(part: slice) -> None:
            self.landscape.move(part, (factor - 1) * self.rows[slot, part])
            self.rows[slot, part] *= factor

        self.block.map_over(move_back, self.parts)
        self.inner[slot] *= factor
        self.inner[:, slot] *= factor

    def measure(self, slot: int = 0) -> float:
        """Take the gradient, and add its change to that of the step in `slot`. Returns the slope along it."""
        gradient, rows, used = self.landscape.gradient(), self.rows, self.used

        def products(part: slice) -> NDArray:
            new = gradient(part)
            if slot:
                rows[slot + 1, part] += new - rows[0, part]
            rows[0, part] = new
            return np.array(
                [np.asarray(rows[:used, part] @ rows[row, part]) for row in (0, slot and slot + 1)], float
            )

        shares = np.array(self.block.map_over(products, self.parts))
        own = np.array([part.start < self.landscape.head for part in self.parts])
        for row, sums in zip(
            (0, slot and slot + 1),
            self.block.total(shares[own].sum(axis=0)) + shares[~own].sum(axis=0),
            strict=True,
        ):
            self.inner[row, :used] = self.inner[:used, row] = sums
        return float(self.inner[slot, 0])
