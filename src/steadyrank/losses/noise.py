"""What noise costs. Each cost acts like that of Gaussian noise, sum(weights N^2) / (2 variance).

A cost whose variance depends on the residual states it through `mismatch`, which rises through zero at
the right one.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self


@dataclass(frozen=True)
class QuadraticNoise:
    """sum(weights N^2) / (2 variance). A variance of 0 allows no noise at all."""

    variance: float

    def value(self, energy: float) -> float:
        """The cost of noise whose weighted sum of squares is `energy`."""
        return energy / (2 * self.variance) if self.variance else 0.0

    def conjugate(self, energy: float) -> tuple[float, float, float]:
        """For a dual of this energy: its overshoot of the domain, and the terms of degree 1 and 2."""
        return 0.0, 0.0, self.variance * energy / 2

    def rescaled(self, unit: float, gain: float) -> Self:
        return replace(self, variance=self.variance * gain / unit)


@dataclass(frozen=True)
class BoundedNoise:
    """Free up to a Frobenius norm of `radius`."""

    radius: float

    def value(self, energy: float) -> float:
        return 0.0

    def conjugate(self, energy: float) -> tuple[float, float, float]:
        return 0.0, self.radius * sqrt(energy), 0.0

    def mismatch(self, variance: float, dual_norm: float) -> float:
        return variance * dual_norm / self.radius - 1

    def rescaled(self, unit: float, gain: float) -> Self:
        return replace(self, radius=self.radius / unit)


@dataclass(frozen=True)
class NormNoise:
    """`price` times the Frobenius norm."""

    price: float

    def value(self, energy: float) -> float:
        return self.price * sqrt(energy)

    def conjugate(self, energy: float) -> tuple[float, float, float]:
        return sqrt(energy) / self.price, 0.0, 0.0

    def mismatch(self, variance: float, dual_norm: float) -> float:
        return 1 - dual_norm / self.price

    def rescaled(self, unit: float, gain: float) -> Self:
        return replace(self, price=self.price / gain)


NoiseCost = QuadraticNoise | BoundedNoise | NormNoise
