"""From observations in the user's units to a posterior in the same units."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.devices import Device
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.core.progress import Reporter, Step
from steadyrank.core.team import current_team
from steadyrank.factor import saves, shapes
from steadyrank.factor.copies import are_copies, find_originals, without_copies
from steadyrank.factor.export import as_posterior, in_all_columns
from steadyrank.factor.likelihoods import Likelihood, ShapedNoise, StudentNoise
from steadyrank.factor.limits import Limits
from steadyrank.factor.posterior.folding import LARGE, Fitted, fold_in, in_all_rows, without_empty_rows
from steadyrank.factor.priors.columns import ColumnPrior, RatedColumnPrior
from steadyrank.factor.priors.pattern import PatternPrior
from steadyrank.factor.rows import Surprise, standard_block
from steadyrank.factor.sampling import share_to_learn_from, some_rows
from steadyrank.factor.scaling import ColumnScales, Kind, measure
from steadyrank.factor.schedule import Schedule
from steadyrank.factor.selection import Holdout
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import NO_FACTORS, Approximation

_FEWEST_FOR_PATTERN = 100  # rows and columns


def fit_factors(
    observations: Observations,
    kind: Kind,
    *,
    rank: int | None = None,
    seed: int = 0,
    report: Reporter,
    device: Device = None,
    checkpoint: Checkpoint | None = None,
    likelihood: Likelihood | None = None,
    limits: Limits | None = None,
) -> Fitted:
    """Fit the model to observations without NaN. `rank` pins the number of factors.

    A `likelihood` for all columns, in their units, takes the place of the one that would be learned.
    `limits` marks a table's censored observations.
    """
    (height, width), team = observations.shape, current_team()
    size = min(rank or SETTINGS.first_rank, height, width) + 2
    require_memory(
        24 * size * height + 12 * size**2 * min(width, len(observations)) + 24 * size * width,
        f"a model of {height:,} x {width:,}",
        "number the rows and columns consecutively, or lower the rank",
    )
    if checkpoint:
        checkpoint.claim(saves.identity(observations, kind, rank, seed))
    originals, repeats = find_originals(observations)
    copied = are_copies(observations, originals, repeats)
    seen, places = without_copies(observations, originals if copied else None)
    del originals
    seen, drawn = limits.spread_out(seen) if limits else (seen, None)
    scales, counts = measure(seen, kind), team.total(np.bincount(seen.cols, minlength=width))
    scales = drawn.with_floors(scales, seen) if drawn else scales
    used = (counts > 0) & (scales.units > 0)
    if not used.any():
        return fold_in(in_all_columns(None, kind, scales, used), observations, keep_pass=True)

    share, own_scales = share_to_learn_from(kind, counts[used]), scales.mapped(lambda array: array[used])
    rng, private = np.random.default_rng(seed).spawn(2)  # all blocks draw the same from the first

    def start_on(cells: Observations) -> tuple[NDArray, Observations, Approximation]:
        rows, cells = without_empty_rows(_in_columns(cells, used, counts))
        block = standard_block(cells, own_scales.centres, own_scales.units, team.largest(len(cells)))
        given = likelihood and likelihood.mapped(lambda array: array[used])
        return rows, cells, _first_state(block, kind, own_scales, given, rng, device)

    with serial_blas():
        every = seen
        rows, seen, state = start_on(some_rows(every, share, seed))
        if drawn:
            which = drawn.find(rows[seen.rows], np.flatnonzero(used)[seen.cols], seen.values)
            state.side.censor(drawn.cells(which[state.side.block.order], scales.centres, scales.units))
        empty_rows = (
            np.count_nonzero(np.bincount(observations.rows, minlength=height) == 0) if kind == "table" else 0
        )
        schedule = Schedule(state, Holdout(state, int(share * empty_rows), private), rank, rng, report)
        if kind == "ratings":
            schedule.afford(counts.sum())
        finished = saves.resume(schedule, checkpoint) if checkpoint and checkpoint.arrays else 0
        for number, stage in enumerate(schedule.stages[finished:], finished + 1):
            stage()
            if checkpoint:
                checkpoint.save(saves.snapshot(schedule, number))
        if share < 1 and kind == "ratings":
            rows, seen, state = start_on(every)
            schedule.carry_over(state, Holdout(state, 0, private))
        findings: dict[str, Any] = _finish(schedule, private) | {"copies_count_once": copied}
        state = schedule.state
        if kind == "ratings":
            found = Surprise.room(len(seen)) if len(seen) < LARGE else None
            state.side.settle(state.row_model(), 2, found)
        posterior = in_all_columns(
            replace(as_posterior(state), **findings, limits=limits), kind, scales, used
        )
        report(Step("fit", 1.0, f"rank {state.rank}"))
        if kind == "table":  # each row is fitted as a new one would be, those outside the sample among them
            return fold_in(posterior, observations, device, keep_pass=True)
    if found:
        expected, scores = (state.side.in_given_order(each)[places] for each in found)
        found = Surprise(posterior.in_data_units(expected, observations.cols), scores)
    return Fitted(in_all_rows(posterior, rows, height), found)


def _in_columns(seen: Observations, used: NDArray, counts: NDArray) -> Observations:
    """The matrix of the `used` columns alone."""
    if used.all():
        return seen
    seen = seen.take(used[seen.cols]) if counts[~used].any() else seen
    cols = (np.cumsum(used, dtype=np.int32) - 1)[seen.cols]
    return Observations(seen.rows, cols, seen.values, (seen.shape[0], used.sum()))


def _first_state(
    block: SparseBlock,
    kind: Kind,
    scales: ColumnScales,
    likelihood: Likelihood | None,
    rng: np.random.Generator,
    device: Device,
) -> Approximation:
    """The parts that suit the data, with no factors yet."""
    width, rows, columns = block.shape[1], NO_FACTORS, ColumnPrior()
    if kind == "ratings":
        counts, height = block.total(np.bincount(block.cols, minlength=width)), block.total(block.shape[0])
        telling = min(height, width) >= _FEWEST_FOR_PATTERN and counts.sum() < height * width / 2
        features = min(height // 8, width // 8, SETTINGS.pattern_features) if telling else 0
        rows = PatternPrior.of(rows, block, features, rng) if features else rows
        columns = RatedColumnPrior.of(block, counts, features, rng)
    first = StudentNoise(
        noise=np.full(width, SETTINGS.first_noise), floors=scales.floors, dof=4.0, outlier_share=0.01
    )
    return Approximation(block, scales, likelihood or first, rows, columns, device)


def _finish(schedule: Schedule, rng: np.random.Generator) -> dict[str, Any]:
    """Measure what needs unseen cells, then let those in.

    Returns fields of the posterior, in column units.
    """
    state, holdout, regressed = schedule.state, schedule.holdout, False
    findings: dict[str, Any] = {"rank_limited": schedule.rank_limited}
    if not state.col_prior.alike:
        if len(state.row_prior.mixture.weights) == 1:
            schedule.converge(2, 36, 0.01, schedule.faint)
        state.prune(schedule.faint)
        schedule.reshape_noise()
        regressed, state = schedule.try_regression(), schedule.state
    if isinstance(state.likelihood, ShapedNoise):
        posterior = replace(as_posterior(state), calibration=(calibration := shapes.calibration(state, rng)))
        findings["calibration"] = calibration.stretched(holdout.interval_factor(state, posterior))
    else:
        posterior = as_posterior(state)
        findings["interval_factor"] = holdout.interval_factor(state, posterior)
    findings["held_out"] = holdout.errors(state, posterior)
    holdout.release(state)
    if state.col_prior.alike:
        schedule.converge(2 if schedule.carried else 6, 40, 0.01)
    else:
        for judge in True, False:
            # The hyperparameters stay as they were calibrated.
            state.sweep(judge=judge, columns=not regressed, hyperparameters=False)
        if not regressed and len(state.row_prior.mixture.weights) == 1:
            state.prune(schedule.faint)
    return findings
