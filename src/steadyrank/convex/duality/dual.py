"""A dual matrix, and an upper bound on its spectral norm."""

from collections.abc import Iterator
from itertools import islice
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block
from steadyrank.backends.cpu.kernels.lanczos import mass_above

_PROBES = 16
_UNLUCKY = 0.58  # a chi-squared variable with _PROBES degrees of freedom is below this once in 10^9 draws
_MAX_STEPS = 3000
_MAX_GRAM_SIDE = 2000
_GRAM_PANEL = 256


class Dual(NamedTuple):
    """A sum of matrices, each given by its block and cells: the loss's gradient, then the box's if any.

    `box_value` is the least product of the box's part with a matrix inside the box.
    """

    terms: list[tuple[Block, NDArray]]
    box_value: float = 0.0

    def times(self, right: NDArray) -> NDArray:
        first, *others = (block.times(cells, right) for block, cells in self.terms)
        return sum(others, first)

    def transposed_times(self, left: NDArray) -> NDArray:
        first, *others = (block.transposed_times(cells, left) for block, cells in self.terms)
        return sum(others, first)


def norm_bound(dual: Dual, wanted: float, margin: float, insist: bool) -> tuple[float, bool]:
    """An upper bound on the spectral norm, below `wanted` if that can be shown.

    Unless `insist`, it gives up once the norm is known to exceed `wanted`, and returns an estimate; the
    flag is True for a bound. `margin` is the relative precision that is likely to be needed.
    """
    block, cells = dual.terms[0]
    width, rounding = block.shape[1], 1 + 50 * float(np.finfo(cells.dtype).eps)
    likely_steps = 2.5 / np.sqrt(max(margin, 1e-12))
    if width <= min(_PROBES * likely_steps / 2, _MAX_GRAM_SIDE):
        return rounding * _exact_norm(dual, width, cells.dtype), True

    # Lanczos values approach the norm from below, so they alone prove nothing. But Gaussian start vectors
    # have a chi-squared mass in the top eigenvector: where less than that is left above a level, it is below.
    start = np.random.default_rng(_PROBES).standard_normal((width, _PROBES))
    masses, level = np.square(start).sum(axis=0), (wanted / rounding) ** 2
    start = (start / np.sqrt(masses)).astype(cells.dtype)
    alphas, betas = np.empty((2, _MAX_STEPS, _PROBES))
    patience = max(min(3 * likely_steps, 300), 30) if insist else 8
    for steps, (alpha, beta) in enumerate(islice(_lanczos(dual, block.hold(start)), _MAX_STEPS), 1):
        alphas[steps - 1], betas[steps - 1] = alpha, beta
        mass = mass_above(level, alphas[:steps], betas[:steps], masses)
        if (mass < _UNLUCKY and steps >= 8) or (mass == np.inf and steps >= patience):
            break
    proven = bool(mass < _UNLUCKY or insist)
    low, high = 1e-150, level if mass < _UNLUCKY else 1e150
    for _ in range(56):
        middle = sqrt(low * high)
        below = mass_above(middle, alphas[:steps], betas[:steps], masses) < (_UNLUCKY if proven else np.inf)
        low, high = (low, middle) if below else (middle, high)
    return rounding * sqrt(high), proven


def _exact_norm(dual: Dual, width: int, dtype: np.dtype) -> float:
    identity = np.eye(width, dtype=dtype)
    panels = (identity[:, start : start + _GRAM_PANEL] for start in range(0, width, _GRAM_PANEL))
    gram = np.hstack([dual.transposed_times(dual.times(panel)) for panel in panels], dtype=float)
    return float(np.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0)))


def _lanczos(dual: Dual, start: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """The recurrence coefficients of Z.T @ Z, separately for each unit column of `start`."""
    vector, previous, beta = start, start, np.zeros(_PROBES)
    while True:
        image = dual.transposed_times(dual.times(vector))
        alpha, beta = dual.terms[0][0].kernels.lanczos_step(image, vector, previous, beta)
        yield alpha, beta
        previous, vector = vector, image
