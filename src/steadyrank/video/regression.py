"""Many robust regressions on one design: pixels on a few time courses, or frames on a few images."""

import numpy as np

from steadyrank.kernels.video import Floats, cauchy_weights, solve_each

# Widths of the Cauchy weight, in median absolute residuals. The narrow steps let go of outliers
# that make up nearly half of the data; the last, wide one recovers the efficiency lost on the rest.
_WIDTHS = (0.5, 0.5, 0.5, 0.5, 1.0, 3.0)
# Coefficients that start at zero are held there firmly until the outliers show.
_STIFFNESS = (300, 30, 3, 1, 1, 1)
_LEAST_WIDTH = 1e-6
SIGMAS_PER_MEDIAN = 1.4826


class Regression:
    """Iteratively reweighted least squares on the rows of `design`, for values of about unit size.

    With `spreads`, coefficients after the first start at zero and have Gaussian priors of these standard
    deviations, which keeps weak rows from fitting a run of outliers. If several rows are `strong`, a start
    from their least-squares fit is tried too, and each target keeps the better result.
    """

    def __init__(self, design: Floats, spreads: Floats | None = None, strong: int = 1) -> None:
        self._design = np.ascontiguousarray(design, np.float32)
        first, second = np.triu_indices(len(design))
        self._products = self._design[first] * self._design[second]
        counts = [len(design)] if spreads is None else sorted({1, strong})
        self._inverses = [
            np.linalg.pinv(design[:n].astype(float), rtol=1e-6).astype(np.float32) for n in counts
        ]
        self._penalties = np.zeros(len(design), np.float32) if spreads is None else 1 / spreads**2

    def fit(self, targets: Floats, close: float = 0) -> tuple[Floats, Floats]:
        """The coefficients and the residuals of each row of `targets`.

        A target with nine in ten of its residuals within `close` needs no second start.
        """
        coefficients, residuals = self._descend(targets, self._inverses[0])
        for inverse in self._inverses[1:]:
            again = np.flatnonzero((np.abs(residuals) > close).mean(axis=1) > 0.1)
            other, left = self._descend(targets[again], inverse)
            old, new = np.abs(residuals[again]), np.abs(left)
            widths = np.minimum(typical_size(old), typical_size(new))[:, None] + _LEAST_WIDTH
            misfit = 2 * np.log((widths + new) / (widths + old)).sum(axis=1)
            better = misfit + (other**2 - coefficients[again] ** 2) @ self._penalties / 2 < 0
            coefficients[again[better]], residuals[again[better]] = other[better], left[better]
        return coefficients, residuals

    def _descend(self, targets: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        free = inverse.shape[1]
        coefficients = np.zeros((len(targets), len(self._design)), np.float32)
        coefficients[:, :free] = targets @ inverse
        penalties = self._penalties[:, None].copy()
        penalties[:free] = 0
        weights, residuals = np.empty((2, *targets.shape), np.float32)
        for width, stiffness in zip(_WIDTHS, _STIFFNESS, strict=True):
            np.subtract(targets, np.dot(coefficients, self._design, out=residuals), out=residuals)
            widths = width * typical_size(residuals, weights) + _LEAST_WIDTH
            cauchy_weights(residuals, widths, weights)
            ridges = stiffness * penalties * widths**2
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
