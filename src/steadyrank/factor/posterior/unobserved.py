"""Columns of which a posterior has seen nothing."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.factor.per_column import widened
from steadyrank.factor.posterior.posterior import Posterior
from steadyrank.factor.settings import SETTINGS


def with_unobserved_columns(posterior: Posterior, used: NDArray) -> Posterior:
    """Its own columns go where `used` is true. The caller gives the centres and units."""
    if used.all():
        return posterior
    # An empty column of ratings is like any other; a constant or empty column of a table is just its centre.
    alike = posterior.kind == "ratings" and bool(used.any())

    def typical(values: NDArray) -> NDArray:
        return widened(values, used, values.mean(axis=0) if alike else 0)

    covariances, likelihood = typical(posterior.col_covariances), posterior.likelihood.mapped(typical)
    if alike:
        levels = posterior.levels / posterior.col_units
        spread = np.insert(np.column_stack([posterior.col_factors, levels]).var(axis=0), posterior.rank, 0)
        covariances[~used] += np.diag(spread) if covariances.ndim == 3 else spread
    return replace(
        posterior,
        col_factors=widened(posterior.col_factors, used),
        col_offsets=typical(posterior.col_offsets),
        col_covariances=covariances,
        likelihood=replace(likelihood, noise=np.where(used | alike, likelihood.noise, SETTINGS.least_noise)),
        col_hints=widened(posterior.col_hints, used) if posterior.col_hints.size else posterior.col_hints,
        typical_doubts=typical(posterior.typical_doubts),
        calibration=posterior.calibration and posterior.calibration.mapped(typical),
    )
