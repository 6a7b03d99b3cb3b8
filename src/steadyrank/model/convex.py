"""`fit(method="convex")`: the paper's estimator, tuned in column units and described as a posterior."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyrank.convex.tuning.fitting import checked_loss, describe_search, tune
from steadyrank.convex.tuning.record import Search
from steadyrank.convex.tuning.validation import Folds
from steadyrank.core.arguments import require_positive
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter
from steadyrank.factor.copies import are_copies, find_originals, without_copies
from steadyrank.factor.export import in_all_columns
from steadyrank.factor.given import GivenFit, posterior_around
from steadyrank.factor.posterior.folding import Fitted, fold_in, in_all_rows, judge
from steadyrank.factor.scaling import Kind, measure
from steadyrank.factor.settings import SETTINGS
from steadyrank.losses.cellwise import Huber
from steadyrank.tables.labels import encode


def fit_convex(
    observations: Observations,
    kind: Kind,
    loss: Any,
    penalty: float | None,
    rank: int | None,
    seed: int,
    report: Reporter,
    device: Device,
) -> tuple[Fitted, Search]:
    """Ratings are solved in the data's unit and tables in column units; kappa and the penalty go by those."""
    loss, penalty = checked_loss(loss), None if penalty is None else require_positive(penalty, "penalty")
    originals, repeats = find_originals(observations)
    copied = are_copies(observations, originals, repeats)
    seen = without_copies(observations, originals if copied else None)[0]
    scales, alike = measure(seen, kind), kind == "ratings"
    # Constant columns and empty lines stay out of the problem.
    seen = seen.take(scales.units[seen.cols] > 0)
    used = np.bincount(seen.cols, minlength=seen.shape[1]) > 0
    if not used.any():
        nothing = fold_in(in_all_columns(None, kind, scales, used), observations, keep_pass=True)
        return nothing, describe_search(loss or Huber(1.0), penalty or 1.0)

    (used_rows, rows), cols = encode(seen.rows), (np.cumsum(used) - 1)[seen.cols]
    own, gain = scales.mapped(lambda array: array[used]), scales.units[0] if alike else 1.0
    with np.errstate(over="ignore"):
        values = np.clip((seen.values - own.centres[cols]) / own.units[cols], -1e150, 1e150)
    least = gain * np.sqrt(max(np.median(own.floors[cols]), SETTINGS.least_noise))
    # Where agreeing values widened the unit, the errors of the quiet cells say nothing of theirs.
    floors = gain * np.maximum(np.sqrt(own.floors), (1 - own.cores) / 2)
    folds = Folds(Observations(rows, cols, gain * values), alike, gain, floors, least, seed, device)
    offsets, solution, search, held, residuals, plain = tune(folds, loss, penalty, rank, report)

    root = np.sqrt(solution.s / gain)
    given = GivenFit(
        solution.U * root,
        solution.Vt.T * root,
        offsets.rows / gain,
        (offsets.level + offsets.cols) / gain,
        Observations(held.rows, held.cols, held.values / gain, held.shape),
        residuals / gain,
        plain / gain,
    )
    posterior = posterior_around(given, Observations(rows, cols, values), kind, own)
    posterior = in_all_columns(replace(posterior, copies_count_once=copied), kind, scales, used)
    posterior = in_all_rows(posterior, used_rows.values, observations.shape[0])
    return Fitted(posterior, None if alike else judge(posterior, observations)), search
