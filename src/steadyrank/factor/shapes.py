"""Learn the shape of a table's errors, for its likelihood and for its calibration, from a sample of
its rows.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.factor.column_sample import ColumnSample
from steadyrank.factor.likelihoods import Cavity, ShapedNoise
from steadyrank.factor.posterior.calibration import Calibration
from steadyrank.factor.rows import RowModel
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_FOLDS = 5


def shaped_noise(state: Approximation, dof: float, tolerance: float) -> ShapedNoise:
    """Fitted to the present errors."""
    cells = state.side.look(state.row_model(), _sample_rows(state))
    sample = ColumnSample.of(cells, state.likelihood.sites(cells).clean, state.scales.least_noise)
    # A column's second state stands out only until the noise has taken it in, so its floor is kept.
    scales = replace(state.scales, floors=np.maximum(state.scales.floors, state.likelihood.floors))
    return ShapedNoise.of(sample, scales, state.likelihood.noise, dof, tolerance)


def calibration(state: Approximation, rng: np.random.Generator) -> Calibration:
    """From cells left out of their rows, with the variances that `Posterior.prediction` would give them."""
    rows, model = _sample_rows(state), state.row_model()
    cells = state.side.look(model, rows)
    clean = state.likelihood.sites(cells).clean
    if len(model.system.mixture.weights) > 1:
        # A cell has had its say in its row's component, so it must really be hidden.
        merged = RowModel(
            model.system._replace(mixture=model.system.mixture.merged()),
            state.likelihood,
            model.largest_scale,
            state.device,
        )
        folds = rng.integers(_FOLDS, size=len(clean))
        for hidden in folds == np.arange(_FOLDS)[:, None]:
            at = np.flatnonzero(hidden)
            mixed = Cavity._make(each[at] for each in state.side.look(model, rows, hidden))
            doubts = state.side.look(merged, rows, hidden).row_variances[at]
            mixed = mixed._replace(variances=mixed.variances + mixed.scales * (doubts - mixed.row_variances))
            for whole, part in zip(cells, mixed, strict=True):
                whole[at] = part
    return Calibration.of(ColumnSample.of(cells, clean, state.scales.least_noise), state.scales)


def _sample_rows(state: Approximation) -> NDArray:
    """Evenly spread, so that they do not depend on the seed."""
    wanted = SETTINGS.shape_sample * state.height / np.median(state.col_counts)
    count = len(state.side.lengths)
    if (share := wanted / state.height) > 0.8:
        return np.arange(count)
    return np.flatnonzero(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 < share)
