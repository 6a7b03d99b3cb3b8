"""Limited-memory BFGS for a vector whose head belongs to a block's rows and whose tail all blocks share.

It uses gradients alone. Values of the objective would drown in the rounding of gross errors.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from steadyrank.spectral import Total

_MEMORY = 4


def descend(
    gradient_at: Callable[[NDArray], NDArray], point: NDArray, head: int, total: Total
) -> Iterator[float]:
    """Move `point`, yielding the squared gradient norm before each step. The last gradient is at `point`.

    The problem should be scaled so that its Hessian is near the identity.
    """

    def dots(matrix: NDArray, vector: NDArray) -> NDArray:
        return np.asarray(
            total(matrix[..., :head] @ vector[:head]) + matrix[..., head:] @ vector[head:], float
        )

    # Rows are the gradient, then steps and gradient changes in turn. One product with them gives every
    # inner product that the two-loop recursion needs, so it runs on coefficients.
    history = np.empty((1 + 2 * _MEMORY, len(point)), point.dtype, like=point)
    inner = np.zeros((len(history), len(history)))
    history[0] = gradient_at(point)
    inner[0, 0] = dots(history[0], history[0])
    pairs: list[int] = []
    size = float(dots(point, point))
    while inner[0, 0] > 0:
        yield inner[0, 0]
        used = 1 + 2 * len(pairs)
        coefficients = _direction(inner[:used, :used], pairs)
        slope = coefficients @ inner[0, :used]
        if not slope < 0:
            return
        step = coefficients.astype(point.dtype) @ history[:used]
        # Where the loss is linear the curvature says nothing of how far its corner lies.
        length = float(dots(step, step))
        if length > size:
            shorter = (size / length) ** 0.5
            step *= shorter
            slope *= shorter
        point += step
        for _ in range(12):
            gradient = gradient_at(point)
            new_slope = dots(gradient, step)
            if new_slope <= -0.8 * slope:  # by the trapezoid rule, the objective fell
                break
            shorter = float(np.clip(np.nan_to_num(slope / (slope - new_slope)), 0.1, 0.6))
            point -= (1 - shorter) * step
            step *= shorter
            slope *= shorter
        else:
            point -= step
            gradient_at(point)
            return

        slot = used if len(pairs) < _MEMORY else pairs[0]
        curved = new_slope > 0.999 * slope
        if curved:
            pairs = [*(pair for pair in pairs if pair != slot), slot]
            history[slot] = step
            np.subtract(gradient, history[0], out=history[slot + 1])
        history[0] = gradient
        used = 1 + 2 * len(pairs)
        products = dots(history[:used], gradient)
        if curved:
            inner[slot + 1, :used] = inner[:used, slot + 1] = products - inner[0, :used]
            inner[slot, slot + 1] = inner[slot + 1, slot] = new_slope - slope
            inner[slot + 1, slot + 1] = dots(history[slot + 1], history[slot + 1])
        inner[0, :used] = inner[:used, 0] = products
        if not curved:
            pairs = []


def _direction(inner: NDArray, pairs: list[int]) -> NDArray:
    """The two-loop recursion, as coefficients of the history's rows. `pairs` runs from old to new."""
    coefficients = np.zeros(len(inner))
    coefficients[0] = -1.0
    weights = {}
    for pair in reversed(pairs):
        weights[pair] = inner[pair] @ coefficients / inner[pair, pair + 1]
        coefficients[pair + 1] -= weights[pair]
    coefficients *= inner[pairs[-1], pairs[-1] + 1] / inner[pairs[-1] + 1, pairs[-1] + 1] if pairs else 0.5
    for pair in pairs:
        coefficients[pair] += weights[pair] - inner[pair + 1] @ coefficients / inner[pair, pair + 1]
    return coefficients
