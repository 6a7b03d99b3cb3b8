"""The losses that `solve` offers. Each is a function rho of one residual x."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.arguments import require_positive
from steadyrank.core.errors import InputError
from steadyrank.losses.loss import Loss
from steadyrank.losses.noise import QuadraticNoise
from steadyrank.losses.outliers import CellCost

_SQUARE, _NO_NOISE = QuadraticNoise(0.5), QuadraticNoise(0.0)


class CellLoss(ABC):
    @abstractmethod
    def parts(self) -> Loss:
        """The loss as an outlier cost and a noise cost."""

    def derivative(self, residuals: NDArray) -> NDArray:
        """rho'(x). At a corner, the slope to its right."""
        loss = self.parts()
        assert isinstance(loss.outliers, CellCost)
        low, high = loss.outliers.low, loss.outliers.high
        if loss.fixed_variance:
            return np.clip(residuals / loss.fixed_variance, low, high)
        return np.where(residuals < 0, low, high)


@dataclass(frozen=True)
class Squared(CellLoss):
    """rho(x) = x^2."""

    def parts(self) -> Loss:
        return Loss(CellCost(-inf, inf), _SQUARE)


@dataclass(frozen=True)
class Huber(CellLoss):
    """rho(x) = x^2 up to abs(x) = kappa, then 2 kappa abs(x) - kappa^2: twice the usual Huber loss."""

    kappa: float

    def __post_init__(self) -> None:
        require_positive(self.kappa, "kappa")

    def parts(self) -> Loss:
        return Loss(CellCost(-2 * float(self.kappa), 2 * float(self.kappa)), _SQUARE)

    def irls_weights(self, residuals: NDArray) -> NDArray:
        """rho'(x) / 2x, for iteratively reweighted least squares."""
        return 1 / np.maximum(np.abs(residuals) / self.kappa, 1)


@dataclass(frozen=True)
class Absolute(CellLoss):
    """rho(x) = abs(x)."""

    def parts(self) -> Loss:
        return Loss(CellCost(-1.0, 1.0), _NO_NOISE)


@dataclass(frozen=True)
class Quantile(CellLoss):
    """rho(x) = max(t x, (t - 1) x), where t is the `level`."""

    level: float

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"the quantile's level must lie strictly between 0 and 1, not {self.level}")

    def parts(self) -> Loss:
        return Loss(CellCost(float(self.level) - 1, float(self.level)), _NO_NOISE)
