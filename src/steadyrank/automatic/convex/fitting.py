"""From observations to a certified fit, as an `Estimate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyrank.arguments import require_positive
from steadyrank.automatic.convex.noise import describe_noise
from steadyrank.automatic.convex.search import search
from steadyrank.automatic.convex.validation import Folds, Trial
from steadyrank.automatic.summary import Search
from steadyrank.bayes.units import measure
from steadyrank.estimate import Estimate, Kind
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Quantile, Squared
from steadyrank.observations import Observations
from steadyrank.progress import Reporter, Step

_LOSSES = {None: None, "huber": None, "squared": Squared(), "absolute": Absolute()}
_LEAST_DEVIATION = 1e-5  # in column units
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
) -> tuple[Estimate, Search]:
    """Ratings are solved in the data's unit and tables in column units; kappa and the penalty go by those."""
    if not isinstance(loss, CellLoss):
        if not isinstance(loss, str | None) or loss not in _LOSSES:
            raise ValueError(
                f"loss must be 'huber', 'squared', 'absolute' or such as Quantile(0.9), not {loss!r}"
            )
        loss = _LOSSES[loss]
    pinned = None if penalty is None else require_positive(penalty, "penalty")
    centres, spreads, floors = measure(observations, kind)
    units = np.where(spreads > 0, spreads, np.where(centres == 0, 1, np.abs(centres)))
    gain, height = units[0] if kind == "ratings" else 1.0, observations.shape[0]
    cells = observations.take(spreads[observations.cols] > 0)
    constant = Estimate(
        kind=kind,
        row_factors=np.empty((height, 0)),
        col_factors=np.empty((len(units), 0)),
        row_offsets=np.zeros(height),
        col_offsets=centres,
        col_units=units,
        col_noise=np.full(len(units), _LEAST_DEVIATION**2),
    )
    if not len(cells):
        return constant, _record(loss or Huber(1.0), pinned or 1.0)
    values = (cells.values - centres[cells.cols]) / (units / gain)[cells.cols]
    cells = Observations(cells.rows, cells.cols, values, cells.shape)
    least = gain * max(float(np.sqrt(np.median(floors[cells.cols]))), _LEAST_DEVIATION)
    folds = Folds(cells, kind, gain * np.sqrt(floors), least, seed)
    trials = 0

    def report_trial(trial: Trial) -> None:
        nonlocal trials
        trials += 1
        done = _SEARCH_SHARE * trials / (trials + 4)
        report(Step("cross-validating", done, f"penalty {trial.penalty:.3g}, rank {trial.rank}"))

    def report_final(step: Step) -> None:
        report(Step("fitting", _SEARCH_SHARE + (1 - _SEARCH_SHARE) * step.done, step.detail))

    best, penalty = search(folds, loss, pinned, rank or np.inf, report_trial)
    # The noise in the gradient, which the penalty must outweigh, falls with the root of the count.
    penalty = pinned or penalty * float(np.sqrt(len(folds.training[0]) / len(cells)))
    options: dict[str, Any] = {"max_rank": rank if pinned else None, "progress": report_final}
    final = folds.refit(cells, best.loss, penalty, best.fits[0], **options)
    while rank is not None and final.rank > rank:  # a cap on the solver would forfeit the certificate
        penalty *= _RANK_STEP
        final = folds.refit(cells, best.loss, penalty, final, **options)
    offsets, solution = final
    assert solution is not None

    plain = folds.offsets_alone("table", loss).residuals
    noise = describe_noise(best.residuals / gain, plain / gain, folds.held_cols, floors, kind)
    noise["col_noise"] = np.where(spreads > 0, noise["col_noise"], constant.col_noise)
    root = np.sqrt(solution.s / gain)
    estimate = Estimate(
        kind=kind,
        row_factors=solution.U * root,
        col_factors=solution.Vt.T * root * (spreads > 0)[:, None],
        row_offsets=offsets.rows / gain,
        col_offsets=centres + np.where(spreads > 0, (offsets.level + offsets.cols) * units / gain, 0),
        col_units=units,
        col_floors=floors,
        row_counts=np.minimum(np.bincount(cells.rows, minlength=height), 1.0),
        **noise,
    )
    estimate = replace(
        estimate, held_out_error=gain * estimate.held_out_error, baseline_error=gain * estimate.baseline_error
    )
    return estimate, replace(
        _record(best.loss, penalty),
        objective=solution.objective,
        gap=solution.gap,
        converged=solution.converged,
        work=folds.work,
    )


def _record(loss: CellLoss, penalty: float) -> Search:
    name = f"quantile {loss.level:g}" if isinstance(loss, Quantile) else type(loss).__name__.lower()
    kappa = float(loss.kappa) if isinstance(loss, Huber) else None
    return Search(name, kappa, float(penalty), objective=0.0, gap=0.0, converged=True, work=0.0)
