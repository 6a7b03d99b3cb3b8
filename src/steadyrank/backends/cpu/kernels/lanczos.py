"""Bounds on a spectrum from Lanczos coefficients."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel


@kernel
def mass_above(level: float, alphas: NDArray, betas: NDArray, masses: NDArray) -> float:
    """A bound on the start vectors' squared norm in eigenvectors above `level`; infinite below a Ritz value.

    Column j of `alphas` and `betas` is the recurrence of a start vector of squared norm `masses[j]`. Above
    all its Ritz values, 1 / (sum of the squared Lanczos polynomials) bounds its share of that norm
    (the inequality of Chebyshev, Markov and Stieltjes).
    """
    bound = 0.0
    for probe in range(len(masses)):
        polynomial, behind, squares = 1.0, 0.0, 1.0
        for step in range(len(alphas)):
            ahead = (level - alphas[step, probe]) * polynomial - behind
            if ahead <= 0:
                return np.inf
            polynomial, behind = ahead / betas[step, probe], betas[step, probe] * polynomial
            squares += polynomial * polynomial
            if squares > 1e30:
                break
        bound += masses[probe] / squares
    return bound
