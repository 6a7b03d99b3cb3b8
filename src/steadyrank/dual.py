"""A dual matrix, and an upper bound on its spectral norm."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.blocks.base import Block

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

    start = np.random.default_rng(_PROBES).standard_normal((width, _PROBES)).astype(cells.dtype)
    test = _EigenvalueTest(start, np.array([(wanted / rounding) ** 2]))
    steps: list[tuple[NDArray, NDArray]] = []
    for step in _lanczos(dual, start):
        steps.append(step)
        test.advance(*step)
        if test.proven[0] or len(steps) == _MAX_STEPS:
            break
        if test.refuted[0] and len(steps) >= (max(min(3 * likely_steps, 300), 30) if insist else 8):
            break
    trusted = bool(test.proven[0] or insist)
    return rounding * _tightest(start, steps, proven=trusted), trusted


def _exact_norm(dual: Dual, width: int, dtype: np.dtype) -> float:
    identity = np.eye(width, dtype=dtype)
    panels = (identity[:, start : start + _GRAM_PANEL] for start in range(0, width, _GRAM_PANEL))
    gram = np.hstack([dual.transposed_times(dual.times(panel)) for panel in panels], dtype=float)
    return float(np.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0)))


def _lanczos(dual: Dual, start: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """The recurrence coefficients of Z.T @ Z, separately for each column of `start`."""
    vector, previous, beta = start / np.linalg.norm(start, axis=0), 0 * start, 0 * start[0]
    while True:
        image = dual.transposed_times(dual.times(vector))
        image -= beta * previous
        alpha = np.einsum("ij,ij->j", vector, image)
        image -= alpha * vector
        beta = np.sqrt(np.einsum("ij,ij->j", image, image)) + np.finfo(start.dtype).tiny
        yield alpha.astype(float), beta.astype(float)
        previous, vector = vector, image / beta


class _EigenvalueTest:
    """Decides whether the largest eigenvalue lies below each of `levels`.

    Lanczos values approach it from below, so they alone prove nothing. But at a level above them all,
    1 / sum of the squared Lanczos polynomials bounds the share of the start vector that lies in
    eigenvectors above that level (Chebyshev, Markov and Stieltjes). Gaussian start vectors have a
    chi-squared share in the top eigenvector; when the bound is implausibly small, none is up there.
    """

    def __init__(self, start: NDArray, levels: NDArray) -> None:
        self.mass, self.levels = np.einsum("ij,ij->j", start, start, dtype=float), levels[:, None]
        self.polynomial, self.behind = np.ones((len(levels), _PROBES)), np.zeros((len(levels), _PROBES))
        self.squares = np.ones((len(levels), _PROBES))
        self.refuted = np.zeros(len(levels), bool)

    def advance(self, alpha: NDArray, beta: NDArray) -> None:
        ahead = (self.levels - alpha) * self.polynomial - self.behind
        settled = self.squares > 1e30  # frozen, to avoid overflow
        self.refuted |= ((ahead <= 0) & ~settled).any(axis=1)
        ahead = np.where(settled, 0, ahead.clip(0, 1e16 * beta) / beta)
        self.polynomial, self.behind = ahead, beta * self.polynomial
        self.squares += ahead**2

    @property
    def proven(self) -> NDArray:
        return ~self.refuted & ((self.mass / self.squares).sum(axis=1) < _UNLUCKY)


def _tightest(start: NDArray, steps: list[tuple[NDArray, NDArray]], proven: bool) -> float:
    """The least norm that the steps prove, or else the least that they do not refute."""
    low, high = 0.0, 4 * max(float((alpha + 2 * beta).max()) for alpha, beta in steps) + 1e-300
    for _ in range(3 if start.dtype == np.float32 else 5):
        levels = np.linspace(low, high, 129)
        test = _EigenvalueTest(start, levels)
        for step in steps:
            test.advance(*step)
        passed = test.proven if proven else ~test.refuted
        if not passed.any():
            return np.inf
        low, high = levels[max(passed.argmax() - 1, 0)], levels[passed.argmax()]
    return float(np.sqrt(high))
