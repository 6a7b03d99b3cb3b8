"""Many robust regressions on one design: pixels on a few time courses, or frames on a few images."""

import numpy as np

from steadyrank.kernels.video import Floats, cauchy_weights, solve_each

# Widths of the Cauchy weight, in median absolute residuals. The narrow steps let go of outliers
# that make up nearly half of the data; the last, wide one recovers the efficiency lost on the rest.
_WIDTHS = (0.5, 0.5, 0.5, 0.5, 1.0, 3.0)
_LEAST_WIDTH = 1e-6
SIGMAS_PER_MEDIAN = 1.4826


class Regression:
    """Iteratively reweighted least squares on the rows of `design`, for values of about unit size.

    Coefficients after the first `free` start at zero, and are drawn to zero as if they were Gaussian
    with standard deviations `spreads`. This keeps weak components from fitting a run of outliers.
    """

    def __init__(self, design: Floats, free: int | None = None, spreads: Floats | None = None) -> None:
        self._design = np.ascontiguousarray(design, np.float32)
        self._inverse = np.zeros(design.shape[::-1], np.float32)
        self._inverse[:, :free] = np.linalg.pinv(design[:free].astype(float), rtol=1e-6)
        self._penalties = np.zeros(len(design), np.float32)
        if spreads is not None:
            self._penalties[free:] = 1 / spreads[free:] ** 2
        first, second = np.triu_indices(len(design))
        self._products = self._design[first] * self._design[second]

    def fit(self, targets: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the residuals of each row of `targets`."""
        coefficients = targets @ self._inverse
        weights = np.empty(targets.shape, np.float32)
        residuals = np.empty_like(weights)
        for width in _WIDTHS:
            np.subtract(targets, np.dot(coefficients, self._design, out=residuals), out=residuals)
            widths = width * typical_size(residuals, weights) + _LEAST_WIDTH
            cauchy_weights(residuals, widths, weights)
            ridges = self._penalties[:, None] * widths**2
            # Solving for the change keeps float32 accurate where the values dwarf their variation.
            change = self._design @ residuals.T - ridges * coefficients.T
            solve_each(self._products @ weights.T, ridges, change)
            coefficients += change.T
        np.subtract(targets, np.dot(coefficients, self._design, out=residuals), out=residuals)
        return coefficients, residuals


def typical_size(values: Floats, scratch: Floats | None = None) -> Floats:
    """The median absolute value along the last axis. NumPy sorts short rows faster than it selects."""
    sizes = np.abs(values, out=scratch, order="C")
    sizes.sort()
    return sizes[..., sizes.shape[-1] // 2].copy()
