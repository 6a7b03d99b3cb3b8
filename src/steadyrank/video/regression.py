"""Many robust regressions on one design: pixels on a few time courses, or frames on a few images."""

from typing import NamedTuple

import numpy as np

from steadyrank.backends.cpu.kernels.lanes import aligned_empty, padded
from steadyrank.backends.cpu.kernels.pictures import Floats
from steadyrank.backends.cpu.kernels.regression import LEAST_WIDTH, reweigh

SIGMAS_PER_MEDIAN = 1.4826
_INDEPENDENCE = 0.5  # an object that lingers gives the same evidence again and again


class RegressionFit(NamedTuple):
    """One row for each target. `sizes` are their median absolute residuals."""

    coefficients: Floats
    residuals: Floats
    sizes: Floats


class Regression:
    """Iteratively reweighted least squares on the rows of `design`, for values of about unit size.

    With `spreads`, coefficients after the first start at zero and have Gaussian priors of these standard
    deviations, which keeps weak rows from fitting a run of outliers. If several rows are `strong`, a start
    from their least-squares fit is tried too, and each target keeps the better result.
    """

    def __init__(self, design: Floats, spreads: Floats | None = None, strong: int = 1) -> None:
        self._design = np.ascontiguousarray(design.T, np.float32)
        counts = [len(design)] if spreads is None else sorted({1, strong})
        self._inverses = [
            np.linalg.pinv(design[:n].astype(float), rtol=1e-6).astype(np.float32) for n in counts
        ]
        self._penalties = np.zeros(len(design), np.float32) if spreads is None else 1 / spreads**2

    def fit(self, targets: Floats, close: float = 0) -> RegressionFit:
        """Of each row of `targets`.

        A target with all its residuals within `close` has no outliers to let go of, and one with nine in ten
        needs no second start.
        """
        best = self._descend(targets, self._inverses[0], close)
        for inverse in self._inverses[1:]:
            again = np.flatnonzero((np.abs(best.residuals) > close).mean(axis=1) > 0.1)
            old, new = (
                RegressionFit(*(part[again] for part in best)),
                self._descend(targets[again], inverse, close),
            )
            widths = np.minimum(old.sizes, new.sizes)[:, None] + LEAST_WIDTH
            misfit = 2 * np.log((widths + np.abs(new.residuals)) / (widths + np.abs(old.residuals))).sum(
                axis=1
            )
            better = (
                _INDEPENDENCE * misfit + (new.coefficients**2 - old.coefficients**2) @ self._penalties / 2 < 0
            )
            for part, other in zip(best, new, strict=True):
                part[again[better]] = other[better]
        return best

    def _descend(self, targets: Floats, inverse: Floats, close: float) -> RegressionFit:
        columns, free, count = padded(targets.T, np.float32), inverse.shape[1], len(targets)
        coefficients, residuals, sizes = (
            aligned_empty((height, columns.shape[1]), np.float32) for height in (*self._design.shape[::-1], 1)
        )
        coefficients[:free], coefficients[free:] = inverse.T @ columns, 0
        penalties = self._penalties * (np.arange(len(coefficients)) >= free)
        reweigh(columns, self._design, penalties, float(close), coefficients, residuals, sizes)
        return RegressionFit(coefficients.T[:count], residuals.T[:count], sizes[0, :count])


def typical_size(values: Floats) -> Floats:
    """The median absolute value along the last axis. NumPy sorts short rows faster than it selects."""
    sizes = np.abs(values, order="C")
    sizes.sort()
    return sizes[..., sizes.shape[-1] // 2].copy()
