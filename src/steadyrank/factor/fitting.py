"""From observations in the user's units to an estimate in the same units."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.devices import Device
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter
from steadyrank.core.team import current_team
from steadyrank.factor.estimate import Estimate, Kind
from steadyrank.factor.estimate.packing import LEAST_NOISE
from steadyrank.factor.estimate.rows import standard_block
from steadyrank.factor.saves import identity
from steadyrank.factor.schedule import fit_block
from steadyrank.factor.units import Units, measure

_ENOUGH, _ENOUGH_PER_COLUMN = 1_000_000, 5_000  # observations from which a table's columns are learned


def fit_bayes(
    observations: Observations,
    kind: Kind,
    *,
    rank: int | None = None,
    seed: int = 0,
    report: Reporter,
    device: Device = None,
    checkpoint: Checkpoint | None = None,
) -> Estimate:
    """Fit the model to observations without NaN. `rank` pins the number of factors."""
    height, width = observations.shape
    size = min(rank or 14, height, width) + 2
    require_memory(
        24 * size * height + 12 * size**2 * min(width, len(observations)) + 24 * size * width,
        f"a model of {height:,} x {width:,}",
        "number the rows and columns consecutively, or lower the rank",
    )
    if checkpoint:
        checkpoint.claim(identity(observations, kind, rank, seed))
    team, units = current_team(), measure(observations, kind)
    counts = team.total(np.bincount(observations.cols, minlength=width))
    used = (counts > 0) & (units.units > 0)
    if not used.any():
        return _restored(_no_columns(kind, height), used, units)

    share = max(_ENOUGH / counts.sum(), _ENOUGH_PER_COLUMN / counts[used].min()) if kind == "table" else 1
    sample = observations
    if share < 0.5:
        chosen = np.random.default_rng(seed).random(height) < share
        sample = sample.take(chosen[sample.rows])
        sample = Observations(
            (np.cumsum(chosen) - 1)[sample.rows], sample.cols, sample.values, (max(chosen.sum(), 1), width)
        )
    if not used.all():
        sample = sample.take(used[sample.cols]) if counts[~used].any() else sample
        cols = (np.cumsum(used, dtype=np.int32) - 1)[sample.cols]
        sample = Observations(sample.rows, cols, sample.values, (sample.shape[0], used.sum()))
    with serial_blas():
        block = standard_block(sample, units.centres[used], units.units[used], team.largest(len(sample)))
        estimate = fit_block(
            block,
            units.floors[used],
            ratings=kind == "ratings",
            rank=rank,
            seed=seed,
            report=report,
            device=device,
            checkpoint=checkpoint,
        )
    estimate = _restored(estimate, used, units)
    # Each row of a table is then fitted as a new one would be, the rows outside the sample among them.
    return estimate.fold_in(observations, device, keep_pass=True) if kind == "table" else estimate


def _no_columns(kind: Kind, height: int) -> Estimate:
    none = np.empty(0)
    return Estimate(
        kind=kind,
        row_factors=np.empty((height, 0)),
        col_factors=np.empty((0, 0)),
        row_offsets=np.zeros(height),
        col_offsets=none,
        col_units=none,
        col_noise=none,
    )


def _restored(estimate: Estimate, used: NDArray, units: Units) -> Estimate:
    """Back in the data's units, with the empty and constant columns put back."""
    scales = np.where(units.units > 0, units.units, np.where(units.centres == 0, 1, np.abs(units.centres)))
    # An empty column of ratings is like any other; a constant or empty column of a table is just its centre.
    alike = estimate.kind == "ratings" and bool(used.any())

    def widened(values: NDArray, typical: bool = alike) -> NDArray:
        out = np.zeros((len(used), *values.shape[1:]))
        out[~used], out[used] = values.mean(axis=0) if typical else 0, values
        return out

    variances = widened(estimate.col_variances)
    if alike:
        variances[~used] += np.column_stack([estimate.col_factors, estimate.col_offsets]).var(axis=0)
    error_unit = scales[0] if estimate.kind == "ratings" else 1.0
    return replace(
        estimate,
        col_factors=widened(estimate.col_factors, typical=False),
        col_offsets=units.centres + scales * widened(estimate.col_offsets),
        col_units=scales,
        col_noise=np.maximum(widened(estimate.col_noise), LEAST_NOISE),
        col_hints=widened(estimate.col_hints, typical=False)
        if estimate.col_hints.size
        else estimate.col_hints,
        col_variances=variances,
        col_floors=units.floors,
        col_doubt=widened(estimate.col_doubt),
        held_out_error=float(estimate.held_out_error * error_unit),
        baseline_error=float(estimate.baseline_error * error_unit),
    )
