"""An outlier cost and a noise cost, joined into one loss."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

from steadyrank.backends.block import Block, Field
from steadyrank.losses.noise import BoundedNoise, NoiseCost, NormNoise, QuadraticNoise
from steadyrank.losses.outliers import OutlierCost, Split

_MAX_STRIDE = 30.0


@dataclass(frozen=True)
class Loss:
    outliers: OutlierCost
    noise: NoiseCost

    @property
    def fixed_variance(self) -> float:
        """The inverse of the loss's largest curvature: 0 if it has corners."""
        return self.noise.variance if isinstance(self.noise, QuadraticNoise) else 0.0

    def split(
        self, block: Block, field: Field, smoothing: float, guess: float, accuracy: float = 1e-10
    ) -> tuple[Split, float]:
        """The proximal map of the loss, and the variance t that it used.

        The gradient of the loss's Moreau envelope with parameter `smoothing` is weights * noise / t.
        `guess` is a t that is likely to be near, and `accuracy` the relative change at which to accept one.
        """
        if isinstance(self.noise, QuadraticNoise):
            variance = smoothing + self.noise.variance
        else:
            variance = max(guess, smoothing)
            for _ in range(50):
                energy = self.outliers.energy(block, field, variance)
                previous, variance = variance, _balance(self.noise, energy, smoothing, variance)
                if abs(variance - previous) <= accuracy * previous or not 1e-12 < variance / guess < 1e12:
                    break
        return self.outliers.split(block, field, variance), variance

    def rescaled(self, unit: float, gain: float) -> "Loss":
        """The loss of residuals measured in `unit`, divided by `unit * gain`."""
        return Loss(self.outliers.rescaled(unit, gain), self.noise.rescaled(unit, gain))


def _balance(
    noise: BoundedNoise | NormNoise, energy: Callable[[float], float], smoothing: float, near: float
) -> float:
    """The variance at which the two costs agree on the noise, within the stride that `energy` is good for."""
    low, high = max(near / _MAX_STRIDE, smoothing), near * _MAX_STRIDE

    def mismatch(variance: float) -> float:
        return noise.mismatch(variance - smoothing, sqrt(energy(variance)) / variance)

    if mismatch(low) >= 0:
        return low
    for _ in range(44):
        middle = sqrt(low * high)
        low, high = (middle, high) if mismatch(middle) < 0 else (low, middle)
    return low
