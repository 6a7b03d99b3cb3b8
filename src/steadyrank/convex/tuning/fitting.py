"""From folds of cells to a certified fit to all of them."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.solution import Solution
from steadyrank.convex.tuning.offsets import Offsets
from steadyrank.convex.tuning.record import Search
from steadyrank.convex.tuning.search import search
from steadyrank.convex.tuning.validation import Fit, Folds, Trial
from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter, Step
from steadyrank.losses.cellwise import Absolute, CellLoss, Huber, Quantile, Squared

_LOSSES = {None: None, "huber": None, "squared": Squared(), "absolute": Absolute()}
_RANK_STEP = 1.15
_SEARCH_SHARE = 0.8


class Tuned(NamedTuple):
    """The last fit, and what the best trial left in the `held` cells, beside what the column centres did."""

    offsets: Offsets
    solution: Solution
    search: Search
    held: Observations
    residuals: NDArray
    plain_residuals: NDArray


def tune(
    folds: Folds, loss: CellLoss | None, penalty: float | None, rank: int | None, report: Reporter
) -> Tuned:
    """Choose what is not given, and fit all cells. A `loss` of None is Huber's, with kappa to be chosen."""
    best, penalty, (offsets, solution) = _solved(folds, folds.cells, loss, penalty, rank, report)
    assert solution is not None
    record = describe_search(best.loss, penalty, solution.objective, solution.gap, solution.converged)
    return Tuned(
        offsets, solution, record, folds.all_held, best.residuals, folds.offsets_alone(False, loss).residuals
    )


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


def checked_loss(loss: Any) -> CellLoss | None:
    if isinstance(loss, CellLoss):
        return loss
    if not isinstance(loss, str | None) or loss not in _LOSSES:
        raise InputError(
            f"loss must be 'huber', 'squared', 'absolute' or such as Quantile(0.9), not {loss!r}"
        )
    return _LOSSES[loss]


def describe_search(
    loss: CellLoss,
    penalty: float,
    objective: float = 0,
    gap: float = 0,
    converged: bool = True,
) -> Search:
    name = f"quantile {loss.level:g}" if isinstance(loss, Quantile) else type(loss).__name__.lower()
    kappa = float(loss.kappa) if isinstance(loss, Huber) else None
    return Search(name, kappa, float(penalty), float(objective), float(gap), bool(converged))
