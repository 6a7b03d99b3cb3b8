"""Ways to a `Posterior`: from the state of a fit, and from factors found elsewhere."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.gaussians import Mixture
from steadyrank.factor.likelihoods import Likelihood, StudentNoise
from steadyrank.factor.posterior import HeldOutErrors, Posterior
from steadyrank.factor.posterior.folding import no_rows, store_rows
from steadyrank.factor.posterior.unobserved import with_unobserved_columns
from steadyrank.factor.scaling import ColumnScales, Kind
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_WELL_FILLED = 0.05


def as_posterior(state: Approximation) -> Posterior:
    """Of the state's own rows and columns, in column units."""
    side, rank, width, table = state.side, state.rank, len(state.means), not state.col_prior.alike
    # Under heavy tails the prior's mean is not the rows'.
    average = side.block.total(side.means[:, :rank].sum(axis=0, dtype=float)) / state.height
    filled = table and state.col_counts.sum() >= _WELL_FILLED * state.height * width
    posterior = Posterior(
        kind="table" if table else "ratings",
        col_centres=np.zeros(width),
        col_units=np.ones(width),
        col_factors=state.means[:, :rank].copy(),
        col_offsets=state.means[:, -1].copy(),
        col_covariances=state.covariances.astype(np.float32, copy=False),
        likelihood=state.likelihood,
        prior=state.row_prior.mixture,
        scale_prior=state.row_scales,
        col_hints=state.row_prior.col_hints(),
        empty_row=average * table,
        learned_from=int(state.col_counts.sum()),
        typical_count=float(max(side.block.total(side.counts.sum()) / state.height, 1)),
        typical_doubts=state.row_variances,
        **_one_row(rank, filled),
    )
    fields = no_rows(posterior, len(side.lengths))
    store_rows(fields, np.arange(len(side.lengths)), side, posterior)
    return replace(posterior, **fields)


def from_factors(
    kind: Kind,
    row_factors: NDArray,
    col_factors: NDArray,
    centres: NDArray,
    units: NDArray,
    likelihood: Likelihood,
    row_offsets: NDArray | None = None,
    ordinary: NDArray | slice = slice(None),
) -> Posterior:
    """Around factors from elsewhere, taken as certain. The `ordinary` rows give the prior for new ones."""
    (height, rank), width = row_factors.shape, len(col_factors)
    row_offsets = np.zeros(height) if row_offsets is None else row_offsets
    rows = np.column_stack([row_factors, row_offsets])[ordinary].astype(float)
    moments = rows.T @ rows / len(rows)
    covariance = np.pad(moments + np.diag(1e-6 * moments.diagonal() + SETTINGS.least_noise), (0, 1))
    return Posterior(
        kind=kind,
        col_centres=centres,
        col_units=units,
        col_factors=col_factors,
        col_offsets=np.zeros(width),
        col_covariances=np.zeros((width, rank + 2)),
        likelihood=likelihood,
        prior=Mixture(np.ones(1), np.eye(rank + 2)[-1:], covariance[None]),
        empty_row=np.zeros(rank),
        row_factors=row_factors,
        row_offsets=row_offsets,
        row_scales=np.ones(height),
        row_counts=np.ones(height),
        typical_doubts=np.zeros(width),
    )


def in_all_columns(posterior: Posterior | None, kind: Kind, scales: ColumnScales, used: NDArray) -> Posterior:
    """In the data's units, with the empty and constant columns put back.

    `posterior` is of the `used` ones.
    """
    posterior = with_unobserved_columns(posterior or _of_no_columns(kind), used)
    unit = scales.divisors[0] if kind == "ratings" else 1.0
    held_out = HeldOutErrors(*(float(unit * error) for error in posterior.held_out))
    return replace(posterior, col_centres=scales.centres, col_units=scales.divisors, held_out=held_out)


def _of_no_columns(kind: Kind) -> Posterior:
    none = np.empty(0)
    posterior = from_factors(
        kind, np.empty((1, 0)), np.empty((0, 0)), none, none, StudentNoise(noise=none, floors=none)
    )
    return replace(
        posterior,
        prior=posterior.prior._replace(covariances=posterior.prior.covariances * SETTINGS.least_noise),
    )


def _one_row(rank: int, patterned: bool) -> dict:
    """Stand-ins for the `ROW_FIELDS`, from which `no_rows` takes the shapes."""
    one = np.ones(1)
    rows = {"row_factors": np.zeros((1, rank)), "row_offsets": one, "row_scales": one, "row_counts": one}
    return rows | {"row_patterns": np.zeros(int(patterned))}
