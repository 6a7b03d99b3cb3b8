"""Where a path of penalties begins."""

from dataclasses import replace

import numpy as np

from steadyrank.backends.block import Panel
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.convex.duality.dual import Dual, norm_bound
from steadyrank.convex.pipeline.formulation import Formulation

_CORNER_WIDTH = 1e-12  # in scales: a loss with corners is smoothed this little
_PRECISION = 1e-2  # of the bound on the norm
_MARGIN = 1e-5  # above the norm, so that rounding leaves B at zero


def largest_penalty(formulation: Formulation) -> float:
    """The penalty from which B = 0 is optimal: the spectral norm of the loss's slopes there."""
    problem, _ = replace(formulation, penalty=1 / formulation.count).problem(None, 1e-3)
    block, variance = (
        problem.block.astype(float),
        problem.loss.fixed_variance or _CORNER_WIDTH * problem.scale,
    )
    slopes = block.empty(block.values.shape, float)
    split = problem.loss.outliers.split(block, lambda panel: block.values[panel.index], variance)

    def fill(panel: Panel) -> None:
        residual = block.residual(panel, np.zeros_like(slopes[panel.index]))
        split.gradient(panel, residual, variance, out=slopes[panel.index])

    with serial_blas():
        block.map(fill)
        norm, _ = norm_bound(Dual([(block, slopes)]), 0.0, _PRECISION, insist=True)
    return norm * (1 + _MARGIN) / formulation.count or 1.0
