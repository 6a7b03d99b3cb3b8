"""From observations to a certified fit, as an `Estimate`."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.tuning.noise import LEAST_DEVIATION, describe_noise
from steadyrank.convex.tuning.record import Search
from steadyrank.convex.tuning.search import search
from steadyrank.convex.tuning.validation import Fit, Folds, Trial
from steadyrank.core.arguments import require_positive
from steadyrank.core.devices import Device
from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter, Step
from steadyrank.factor.estimate import Estimate, Kind
from steadyrank.factor.units import measure
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Quantile, Squared
from steadyrank.tables.labels import encode

_LOSSES = {None: None, "huber": None, "squared": Squared(), "absolute": Absolute()}
_RANK_STEP = 1.15
_SEARCH_SHARE = 0.8


def fit_convex(
    observations: Observations,
    kind: Kind,
    loss: Any,
    penalty: float | None,
    rank: int | None,
    seed: int,
    report: Reporter,
    device: Device,
) -> tuple[Estimate, Search]:
    """Ratings are solved in the data's unit and tables in column units; kappa and the penalty go by those."""
    loss, penalty = _checked_loss(loss), None if penalty is None else require_positive(penalty, "penalty")
    centres, spreads, floors = measure(observations, kind)
    units = np.where(spreads > 0, spreads, np.where(centres == 0, 1, np.abs(centres)))
    gain, (height, width) = units[0] if kind == "ratings" else 1.0, observations.shape
    fields: dict[str, Any] = {
        "row_factors": np.empty((height, 0)),
        "col_factors": np.empty((width, 0)),
        "row_offsets": np.zeros(height),
        "col_offsets": centres,
        "col_noise": np.full(width, LEAST_DEVIATION**2),
    }
    cells = observations.take(spreads[observations.cols] > 0)
    if not len(cells):
        return Estimate(kind=kind, col_units=units, **fields), _record(loss or Huber(1.0), penalty or 1.0)

    # Constant columns and empty lines stay out of the problem.
    (used_rows, rows), (used_cols, cols) = encode(cells.rows), encode(cells.cols)
    least = gain * max(float(np.sqrt(np.median(floors[cells.cols]))), LEAST_DEVIATION)
    cells = Observations(rows, cols, (cells.values - centres[cells.cols]) / (units / gain)[cells.cols])
    folds = Folds(cells, kind, gain, gain * np.sqrt(floors[used_cols.values]), least, seed, device)
    best, penalty, (offsets, solution) = _solved(folds, cells, loss, penalty, rank, report)
    assert solution is not None

    plain, root = folds.offsets_alone("table", loss).residuals, np.sqrt(solution.s / gain)
    noise = describe_noise(best.residuals, plain, used_cols.take(folds.held_cols), floors, kind, gain)
    col_offsets = offsets.level + _widened(offsets.cols, used_cols.values, width)
    fields = noise | {
        "row_factors": _widened(solution.U * root, used_rows.values, height),
        "col_factors": _widened(solution.Vt.T * root, used_cols.values, width),
        "row_offsets": _widened(offsets.rows / gain, used_rows.values, height),
        "col_offsets": centres + col_offsets * spreads / gain,
        "col_noise": np.where(spreads > 0, noise["col_noise"], fields["col_noise"]),
        "row_counts": _widened(np.ones(len(used_rows)), used_rows.values, height),
    }
    record = _record(best.loss, penalty, solution.objective, solution.gap, solution.converged, folds.work)
    return Estimate(kind=kind, col_units=units, col_floors=floors, **fields), record


def _solved(
    folds: Folds,
    cells: Observations,
    loss: CellLoss | None,
    pinned: float | None,
    rank: int | None,
    report: Reporter,
) -> tuple[Trial, float, Fit]:
    """The best trial of the search, the final penalty, and the fit to all cells."""
    trials = count(1)

    def report_trial(trial: Trial) -> None:
        done = _SEARCH_SHARE * (1 - 0.8 ** next(trials))
        report(Step("cross-validating", done, f"penalty {trial.penalty:.3g}, rank {trial.rank}"))

    def report_final(step: Step) -> None:
        report(Step("fitting", _SEARCH_SHARE + (1 - _SEARCH_SHARE) * step.done, step.detail))

    best, penalty = search(folds, loss, pinned, rank or np.inf, report_trial)
    # The noise in the gradient, which the penalty must outweigh, falls with the root of the count.
    penalty = pinned or max(
        penalty * (len(folds.training[0]) / len(cells)) ** 0.5, folds.least_penalty(best.loss)
    )
    options: dict[str, Any] = {"max_rank": rank if pinned else None, "progress": report_final}
    final = folds.refit(cells, best.loss, penalty, best.fits[0], **options)
    while rank is not None and final.rank > rank:  # a cap on the solver would forfeit the certificate
        penalty *= _RANK_STEP
        final = folds.refit(cells, best.loss, penalty, final, **options)
    return best, penalty, final


def _checked_loss(loss: Any) -> CellLoss | None:
    if isinstance(loss, CellLoss):
        return loss
    if not isinstance(loss, str | None) or loss not in _LOSSES:
        raise InputError(
            f"loss must be 'huber', 'squared', 'absolute' or such as Quantile(0.9), not {loss!r}"
        )
    return _LOSSES[loss]


def _widened(values: NDArray, used: NDArray, size: int) -> NDArray:
    out = np.zeros((size, *values.shape[1:]))
    out[used] = values
    return out


def _record(
    loss: CellLoss,
    penalty: float,
    objective: float = 0,
    gap: float = 0,
    converged: bool = True,
    work: float = 0,
) -> Search:
    name = f"quantile {loss.level:g}" if isinstance(loss, Quantile) else type(loss).__name__.lower()
    kappa = float(loss.kappa) if isinstance(loss, Huber) else None
    return Search(name, kappa, float(penalty), float(objective), float(gap), bool(converged), work)
