"""Choose the penalty on a warm path, until the held-out error rises, and then kappa."""

from collections.abc import Callable

import numpy as np

from steadyrank.convex.tuning.validation import Folds, Trial
from steadyrank.losses.cellwise import CellLoss, Huber

_FIRST_KAPPA, _KAPPA_STEP, _KAPPA_MOVES = 2.0, 2.0, 3  # the first in robust deviations of held-out residuals
_MOST_STEPS = 30
_STRIDE, _LONG_STRIDE = 0.7, 0.4
_STEEP, _FLAT = 0.8, 0.999  # ratios of errors
_STEADY_HELD = 4_000  # held cells from which one rise of the error is believed
# From so many cells on, the path goes slowly where the rank soars, and ends where rank x cells is dear and a
# step gains little.
_MANY_CELLS, _BELOW_NOISE, _DEAR, _SLIGHT = 1_500_000, 0.9, 3e8, 0.95


def search(
    folds: Folds,
    loss: CellLoss | None,
    penalty: float | None,
    max_rank: float,
    report: Callable[[Trial], None],
) -> tuple[Trial, float]:
    """The best trial, and the penalty to use. A `loss` of None is Huber's, with kappa to be chosen."""
    best = folds.offsets_alone(folds.alike, loss)

    def loss_near(trial: Trial) -> CellLoss:
        return loss or Huber(_FIRST_KAPPA * folds.deviation(trial))

    def attempt(loss: CellLoss, wanted: float, start: Trial) -> Trial:
        report(trial := folds.trial(loss, penalty or max(wanted, folds.least_penalty(loss)), start))
        return trial

    best = best._replace(loss=loss_near(best))
    if penalty is not None:
        best, refinement = attempt(best.loss, penalty, best), 1.0
    else:
        best = best._replace(penalty=folds.largest_penalty(best))
        path, stride, misses = [best], _STRIDE, 0
        patience = 1 if len(best.residuals) >= _STEADY_HELD else 2
        large, dear = len(folds.cells) >= _MANY_CELLS, False
        while len(path) <= _MOST_STEPS and misses < patience and not dear:
            floor = _BELOW_NOISE * min(folds.noise_penalty(path[-1]), path[-1].penalty) if large else 0
            stride = _LONG_STRIDE if large else stride  # the floor keeps it from going too far
            trial = attempt(loss_near(best), max(stride * path[-1].penalty, floor), path[-1])
            if trial.rank > max_rank or trial.penalty > 0.97 * path[-1].penalty:
                break
            path.append(trial)
            (ratio,) = folds.errors(best, trial)
            stride, misses = _LONG_STRIDE if ratio < _STEEP else _STRIDE, 0 if ratio < _FLAT else misses + 1
            best = trial if ratio < 1 else best
            dear = large and ratio > _SLIGHT and trial.rank * len(folds.cells) > _DEAR
            # Past the optimum the rank soars, so a step that is sure to be worse is not taken.
            if patience == 1 and ratio > _SLIGHT and len(path) > 3 and _vertex(folds, path, best) > 1:
                break
        refinement = max(_vertex(folds, path, best), large)
        if (
            dear
            and loss is None
            and len(path) > 2
            and _best_kappa(folds, path[-2], attempt, max_rank) is path[-2]
        ):
            loss = best.loss  # a cheaper trial has shown that kappa may stay
    if loss is None:
        best = _best_kappa(folds, best, attempt, max_rank)
    return best, best.penalty * refinement


def _vertex(folds: Folds, path: list[Trial], best: Trial) -> float:
    """The lowest point of a parabola through the penalties around the best, as a multiple of that."""
    at = next(step for step, trial in enumerate(path) if trial is best)
    if at == 0 or len(path) < 3:
        return 1.0
    near = path[: at + 2][-3:]
    steps = np.log([trial.penalty / best.penalty for trial in near])
    curvature, slope, _ = np.polyfit(steps, folds.errors(best, *near), 2)
    return (
        float(np.exp(np.clip(-slope / (2 * curvature), np.log(_STRIDE) / 2, -np.log(_STRIDE) / 2)))
        if curvature > 0
        else 1.0
    )


def _best_kappa(
    folds: Folds,
    best: Trial,
    attempt: Callable[[CellLoss, float, Trial], Trial],
    max_rank: float,
) -> Trial:
    """Halve kappa while that helps, else double it. A free penalty follows the slopes' size."""
    first = best
    for step in (1 / _KAPPA_STEP, _KAPPA_STEP):
        for _ in range(_KAPPA_MOVES):
            assert isinstance(best.loss, Huber)
            loss = Huber(best.loss.kappa * step)
            new, old = (np.linalg.norm(each.derivative(best.residuals)) for each in (loss, best.loss))
            trial = attempt(loss, best.penalty * (float(new / old) if old else 1), best)
            if trial.rank > max_rank or folds.errors(best, trial)[0] > _FLAT:
                break
            best = trial
        if best is not first:
            break
    return best
