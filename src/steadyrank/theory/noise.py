"""A SciPy distribution of the noise, under one set of names for both of SciPy's interfaces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError, InputTypeError

_GAUSSIAN_QUARTILE_RANGE = 1.349


class Noise:
    def __init__(self, distribution: Any) -> None:
        if not hasattr(distribution, "logpdf") or isinstance(distribution, type):
            raise InputTypeError(
                f"noise must be a continuous SciPy distribution, such as stats.t(3), not {distribution!r}"
            )
        classic = hasattr(distribution, "ppf")
        self.log_density = distribution.logpdf
        self.quantile = distribution.ppf if classic else distribution.icdf
        self._log_below = distribution.logcdf
        self._log_above = distribution.logsf if classic else distribution.logccdf
        low, self.median, high = map(float, self.quantile(np.array([0.25, 0.5, 0.75])))
        self.scale = (high - low) / _GAUSSIAN_QUARTILE_RANGE
        if not self.scale > 0:
            raise InputError("noise has no finite quartiles; check the distribution's parameters")

    def log_mass(self, low: NDArray, high: NDArray) -> NDArray:
        """The log probability of each interval, from the nearer tail: 1 - 1 would leave nothing of it."""
        upper = low > self.median
        with np.errstate(divide="ignore", invalid="ignore"):
            outer = np.where(upper, self._log_above(low), self._log_below(high))
            inner = np.where(upper, self._log_above(high), self._log_below(low))
            return np.where(outer > -np.inf, outer + np.log(-np.expm1(inner - outer)), -np.inf)

    def require_centred(self) -> None:
        if abs(self.median) > 1e-6 * self.scale:
            raise InputError(f"noise must have median 0, not {self.median:g}")
