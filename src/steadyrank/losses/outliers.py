"""What outliers cost: a price per cell, or per norm of a row or column.

`cost.split(block, field, variance)` is the proximal map: it minimises
cost(S) + sum(weights N^2) / (2 variance) over S + N = field.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block, Field, Line, Panel

PanelMap = Callable[[Panel, NDArray], NDArray]
_TINY, _TINY_SINGLE = 1e-300, 1e-30  # keep a divisor above zero, in double and in single precision
_NEARLY = 0.9999


class Split(NamedTuple):
    """A proximal map, ready to apply panel by panel."""

    noise: PanelMap
    """The noise part of the field's cells. The rest are the outliers, exactly zero where there are none."""
    slope: PanelMap
    """A subgradient of the cost at the outliers; its product with them is their cost."""
    tamed: Callable[[Panel, NDArray, float], NDArray]
    """The outliers, pulled in to a limit per cell as far as that leaves the optimum where it is."""

    def gradient(self, panel: Panel, cells: NDArray, variance: float, out: NDArray) -> None:
        """The loss's derivative at the field's cells, for the variance that the split was made with."""
        np.multiply(self.noise(panel, cells), 1 / variance, out=out)
        if panel.weights is not None:
            out *= panel.weights

    def curvature(self, panel: Panel, cells: NDArray, variance: float) -> NDArray:
        """A stand-in for the second derivative that fades, and does not jump, as a cell turns outlier."""
        kept = (np.abs(self.noise(panel, cells)) + _TINY_SINGLE) / (np.abs(cells) + _TINY_SINGLE)
        return kept * kept * ((1.0 if panel.weights is None else panel.weights) / variance)


class OutlierCost(Protocol):
    def split(self, block: Block, field: Field, variance: float) -> Split: ...

    def energy(self, block: Block, field: Field, variance: float) -> Callable[[float], float]:
        """The squared norm of the noise part as a function of the variance; exact near the one given."""

    def conjugate(self, block: Block, dual: Field) -> tuple[float, float]:
        """The factor by which `dual` exceeds the conjugate's domain, and a bound on the conjugate there."""

    def at_full_price(self, block: Block, dual: Field) -> Field:
        """Where `dual` has reached the price. At the optimum, only these cells can be outliers."""

    def cell_price(self, block: Block) -> float:
        """The typical slope that one outlying cell feels."""

    def rescaled(self, unit: float, gain: float) -> Self:
        """The cost of outliers measured in `unit`, divided by `unit * gain`."""


@dataclass(frozen=True)
class CellCost:
    """`high * S` for positive and `low * S` for negative outliers, each within +-`bound`."""

    low: float
    high: float
    bound: float = np.inf

    def split(self, block: Block, field: Field, variance: float) -> Split:
        def noise(panel: Panel, cells: NDArray) -> NDArray:
            if self.high == np.inf:
                return cells
            reach = _weighted_variance(panel, variance)
            return _within_bound(cells, cells.clip(self.low * reach, self.high * reach), self.bound)

        def slope(panel: Panel, outliers: NDArray) -> NDArray:
            if self.high == np.inf:
                return outliers
            slopes = np.copysign((self.high - self.low) / 2, outliers)
            slopes += (self.high + self.low) / 2
            return slopes if panel.prices is None else slopes * panel.prices

        def tamed(panel: Panel, outliers: NDArray, limit: float) -> NDArray:
            return outliers.clip(-limit, limit) if self.bound == np.inf else outliers

        return Split(noise, slope, tamed)

    def energy(self, block: Block, field: Field, variance: float) -> Callable[[float], float]:
        edge = variance * self.high

        def sums(panel: Panel) -> NDArray:
            sizes = np.abs(field(panel))
            outlying = np.count_nonzero(sizes > edge)
            sizes.clip(0, edge, out=sizes)
            return np.array([np.vdot(sizes, sizes), outlying])

        clipped, outlying = block.sum_over_cells(sums)
        inlying = max(clipped - outlying * edge**2, 0.0)
        return lambda other: inlying + outlying * (other * self.high) ** 2

    def conjugate(self, block: Block, dual: Field) -> tuple[float, float]:
        if self.high == np.inf:
            return 0.0, 0.0

        def overshoot(panel: Panel) -> float:
            slopes = dual(panel) if panel.prices is None else dual(panel) / panel.prices
            return max(float(slopes.max(initial=0)) / self.high, float(slopes.min(initial=0)) / self.low)

        def excess(panel: Panel) -> float:
            slopes, prices = dual(panel).astype(float), 1.0 if panel.prices is None else panel.prices
            return np.abs(slopes - slopes.clip(self.low * prices, self.high * prices)).sum()

        if self.bound == np.inf:
            return block.largest(max(block.map(overshoot))), 0.0
        return 0.0, self.bound * block.sum_over_cells(excess)

    def at_full_price(self, block: Block, dual: Field) -> Field:
        def reached(panel: Panel) -> NDArray:
            slopes = dual(panel) if panel.prices is None else dual(panel) / panel.prices
            return (slopes <= _NEARLY * self.low) | (slopes >= _NEARLY * self.high)

        return reached

    def cell_price(self, block: Block) -> float:
        return (self.high - self.low) / 2

    def rescaled(self, unit: float, gain: float) -> Self:
        return replace(self, low=self.low / gain, high=self.high / gain, bound=self.bound / unit)


@dataclass(frozen=True)
class LineCost:
    """`price` times the sum of the outliers' row or column norms, each cell within +-`bound`."""

    price: float
    line: Line
    bound: float = np.inf

    def split(self, block: Block, field: Field, variance: float) -> Split:
        def noise_given(sizes: NDArray, panel: Panel, cells: NDArray) -> NDArray:
            reach = self.price * _weighted_variance(panel, variance) + _TINY
            if panel.weights is None:
                kept = panel.spread((reach / (sizes + reach)).astype(cells.dtype), self.line)
            else:
                kept = (reach / (panel.spread(sizes, self.line) + reach)).astype(cells.dtype)
            return _within_bound(cells, kept * cells, self.bound)

        def outlier_norms(sizes: NDArray) -> NDArray:
            def outliers(panel: Panel) -> NDArray:
                cells = field(panel).astype(float)
                reach, size = self.price * _weighted_variance(panel, variance), panel.spread(sizes, self.line)
                return (cells * size / (size + reach)).clip(-self.bound, self.bound)

            return self._norms(block, outliers)

        norms = self._norms(block, field)
        if self.bound == np.inf and block.weights is None:
            sizes = np.maximum(norms - variance * self.price, 0)
        else:  # no closed form: each line's outlier norm must reproduce itself
            floor = 1e-12 * norms + 1e-100
            sizes = _roots(
                block, lambda sizes: sizes / (outlier_norms(sizes) + _TINY) - 1, floor, norms + floor
            )
            sizes[sizes <= floor] = 0

        def slope(panel: Panel, outliers: NDArray) -> NDArray:
            return outliers * panel.spread(self.price / np.where(sizes > 0, sizes, np.inf), self.line)

        def tamed(panel: Panel, outliers: NDArray, limit: float) -> NDArray:
            if self.bound < np.inf:
                return outliers
            limit *= np.sqrt(block.cells_per(self.line))
            return outliers * panel.spread(limit / np.maximum(sizes, limit), self.line)

        return Split(lambda panel, cells: noise_given(sizes, panel, cells), slope, tamed)

    def energy(self, block: Block, field: Field, variance: float) -> Callable[[float], float]:
        norms = self._norms(block, field)
        add_up = block.total if self.line == "rows" else float
        return lambda other: add_up(np.square(np.minimum(norms, other * self.price)).sum())

    def conjugate(self, block: Block, dual: Field) -> tuple[float, float]:
        norms = self._norms(block, lambda panel: dual(panel).astype(float))
        if self.bound == np.inf:
            return block.largest(norms.max()) / self.price, 0.0

        # The conjugate is `bound` times the l1 distance to the ball, whose nearest point is a clipped dual.
        def clipped(levels: NDArray) -> Field:
            return lambda panel: np.minimum(np.abs(dual(panel)), panel.spread(levels, self.line))

        levels = _roots(
            block, lambda levels: self._norms(block, clipped(levels)) - self.price, 0 * norms, norms
        )
        inside = self.price / np.maximum(self._norms(block, clipped(levels)), self.price)
        distance = block.sum_over_cells(
            lambda panel: (
                np.abs(dual(panel)) - panel.spread(inside, self.line) * clipped(levels)(panel)
            ).sum()
        )
        return 0.0, self.bound * distance

    def at_full_price(self, block: Block, dual: Field) -> Field:
        reached = self._norms(block, dual) >= _NEARLY * self.price
        return lambda panel: panel.spread(reached, self.line)

    def cell_price(self, block: Block) -> float:
        return self.price / float(np.sqrt(block.cells_per(self.line)))

    def rescaled(self, unit: float, gain: float) -> Self:
        return replace(self, price=self.price / gain, bound=self.bound / unit)

    def _norms(self, block: Block, field: Field) -> NDArray:
        return np.sqrt(block.line_sums(lambda panel: np.square(field(panel)), self.line), dtype=float)


def _weighted_variance(panel: Panel, variance: float) -> NDArray | float:
    """How far a unit slope stretches the noise of each cell."""
    if panel.weights is None or panel.weights is panel.prices:
        return variance
    return variance / panel.weights if panel.prices is None else variance * panel.prices / panel.weights


def _within_bound(cells: NDArray, noise: NDArray, bound: float) -> NDArray:
    return noise if bound == np.inf else cells - (cells - noise).clip(-bound, bound)


def _roots(block: Block, function: Callable[[NDArray], NDArray], low: NDArray, high: NDArray) -> NDArray:
    """Where each entry of an increasing function crosses zero, or the nearer end (the Illinois method)."""
    at_low, at_high = function(low), function(high)
    high, low = np.where(at_low >= 0, low, high), np.where(at_high <= 0, high, low)
    low, last_side = np.minimum(low, high), np.zeros_like(low)
    at_low, at_high, guess = np.minimum(at_low, -_TINY), np.maximum(at_high, _TINY), low
    for _ in range(60):
        previous, guess = guess, low + (high - low) * (at_low / (at_low - at_high))
        if block.largest(float(np.max(np.abs(guess - previous) / (guess + _TINY)))) < 1e-12:
            break
        value = function(guess)
        side = np.where(value > 0, 1, -1)
        damping = np.where(side == last_side, 0.5, 1.0)
        low, at_low = np.where(side < 0, guess, low), np.where(side < 0, value - _TINY, damping * at_low)
        high, at_high = np.where(side > 0, guess, high), np.where(side > 0, value, damping * at_high)
        last_side = side
    return guess
