"""Fit a mix of t noise and outliers to a histogram of scores, with one degree of freedom in each lane."""

import math

from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.kernels.lane_math import get, put
from steadyrank.backends.cpu.kernels.lanes import spread

_STEPS = 25


@bare_kernel
def fit_tails(
    counts: NDArray, ratios: NDArray, wild: NDArray, shapes: NDArray, most_outliers: float, out: NDArray
) -> None:
    """Expectation-maximisation on bins of squared scores `ratios`, where an outlier has the density `wild`.

    `shapes` has two rows: the degrees of freedom, and their densities at 0. `out` gets three: the
    log-likelihood, the noise's squared scale and the share of outliers.
    """
    dofs, peaks = get(shapes, 0), get(shapes, 1)
    square, share = spread(1.0), spread(0.05)
    for step in range(_STEPS):
        stretch, height = 1 / (dofs * square), (1 - share) * peaks / math.sqrt(square)
        likelihood = everyone = clean_count = mass = moment = spread(0.0)
        for at in range(len(counts)):
            base = 1 + ratios[at] * stretch
            clean = height * math.exp((dofs + 1) * -0.5 * math.log(base))
            density = clean + share * wild[at]
            weight = counts[at] * clean / (density * base)
            everyone += counts[at]
            clean_count += weight * base
            mass += weight
            moment += weight * ratios[at]
            if step == _STEPS - 1:
                likelihood += counts[at] * math.log(density)
        square = min(max(moment / (mass + 1e-300), 0.1), 10)
        share = min(max(1 - clean_count / everyone, 1e-6), most_outliers)
        put(out, 0, likelihood)
    put(out, 1, square)
    put(out, 2, share)
