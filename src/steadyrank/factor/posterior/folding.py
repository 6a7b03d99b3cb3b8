"""Rows solved one by one against a posterior's columns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import serial_blas, thread_count
from steadyrank.backends.gaussians import RowSolver
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.factor import starts
from steadyrank.factor.copies import find_originals, without_copies
from steadyrank.factor.posterior.posterior import Posterior
from steadyrank.factor.rows import RowSide, Surprise, standard_block

_RUN = 1 << 22  # observations
LARGE = 20_000_000  # observations from which memory matters more than a later pass


class Fitted(NamedTuple):
    posterior: Posterior
    surprise: Surprise | None
    """Of the observations in their given order and units, if the last pass was kept."""


class Run(NamedTuple):
    """Some rows with observations, ready to be solved.

    `originals` finds those `places` in the side's input.
    """

    rows: NDArray
    places: slice
    originals: NDArray | slice
    side: RowSide
    which: NDArray
    """Of the posterior's limits each stored observation is, or -1. Empty if it has none."""


def fold_in(
    posterior: Posterior, seen: Observations, device: Device = None, keep_pass: bool = False
) -> Fitted:
    """The posterior of new rows over the same columns. Each row is fitted by itself, robustly."""
    posterior = posterior.by_row_alone()
    rows, model = no_rows(posterior, seen.shape[0]), posterior.row_model(device)
    surprise = Surprise.room(len(seen)) if keep_pass and len(seen) < LARGE else None

    def solve(run: Run) -> None:
        run.side.means[:] = posterior.prior.merged().means
        found = surprise and Surprise.room(len(run.side.weights))
        starts.fit_afresh(run.side, model, found)
        store_rows(rows, run.rows, run.side, posterior)
        if surprise and found:
            _store_surprise(surprise, found, run, posterior, seen)

    _for_each_run(solve, posterior, seen, model.solver)
    return Fitted(replace(posterior, **rows), surprise)


def judge(posterior: Posterior, seen: Observations) -> Surprise:
    """How strange each observation of the fitted rows is. Give each row with all that it was fitted to."""
    surprise = Surprise.room(len(seen))

    def look(run: Run) -> None:
        found = Surprise.room(len(run.side.weights))
        resume(posterior, run, found)
        _store_surprise(surprise, found, run, posterior, seen)

    _for_each_run(look, posterior, seen, posterior.row_model().solver)
    posterior.amend(seen, surprise)
    return surprise


def resume(posterior: Posterior, run: Run, out: Surprise | None = None) -> None:
    """Give fitted rows back the weights of their cells."""
    side = run.side
    side.means[:, :-2], side.means[:, -2] = posterior.row_factors[run.rows], posterior.row_offsets[run.rows]
    starts.resume(side, posterior.row_model(), posterior.row_scales[run.rows], out)


def runs(posterior: Posterior, seen: Observations) -> Iterator[Run]:
    return (_run_at(places, posterior, seen) for places in _cut(seen.rows, _RUN))


def _for_each_run(
    function: Callable[[Run], None], posterior: Posterior, seen: Observations, solver: RowSolver
) -> None:
    """With many rows, each thread takes whole runs, and so all the steps between the passes too."""
    size = 2 * solver.piece_cells
    parts = _cut(seen.rows, size) if len(seen) > 2 * size * thread_count() else _cut(seen.rows, len(seen) + 1)
    with serial_blas():
        solver.map(lambda places: function(_run_at(places, posterior, seen)), parts)


def _cut(rows: NDArray, size: int) -> list[slice]:
    """Observations that are not in the order of their rows stay in one run."""
    edges = np.array([0, len(rows)])
    if len(rows) > size and np.all(rows[:-1] <= rows[1:]):
        edges = np.append(np.searchsorted(rows, rows[::size]), len(rows))
    return list(starmap(slice, pairwise(np.unique(edges))))


def _run_at(places: slice, posterior: Posterior, seen: Observations) -> Run:
    used, part = without_empty_rows(
        Observations(seen.rows[places], seen.cols[places], seen.values[places], seen.shape)
    )
    part, originals = without_copies(part, find_originals(part)[0] if posterior.copies_count_once else None)
    block = standard_block(part, posterior.col_centres, posterior.col_units)
    side = RowSide(block, posterior.rank + 2, posterior.system.dtype)
    which = np.empty(0, int)
    if limits := posterior.limits:
        which = limits.find(used[part.rows], part.cols, part.values)[block.order]
        side.censor(limits.cells(which, posterior.col_centres, posterior.col_units))
    if posterior.col_hints.size:
        sums = block.times(side.weights, posterior.col_hints)  # they are all 1
        side.shifts = np.pad(sums / np.sqrt(side.lengths)[:, None], ((0, 0), (0, 1)))
    return Run(used, places, originals, side, which)


def without_empty_rows(seen: Observations) -> tuple[NDArray, Observations]:
    """The rows that have observations, and the matrix of those alone."""
    first = int(seen.rows.min(initial=seen.shape[0]))
    rows = seen.rows - first if first else seen.rows
    used = np.bincount(rows) > 0
    rows = rows if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[rows]
    return first + np.flatnonzero(used), Observations(
        rows, seen.cols, seen.values, (max(used.sum(), 1), seen.shape[1])
    )


def no_rows(posterior: Posterior, height: int) -> dict[str, Any]:
    """The `ROW_FIELDS` of so many empty rows."""
    return {
        "row_factors": np.tile(posterior.empty_row, (height, 1)),
        "row_offsets": np.zeros(height),
        "row_scales": np.ones(height),
        "row_counts": np.zeros(height),
        "row_patterns": np.zeros(
            (height * bool(posterior.row_patterns.size), -(-posterior.shape[1] // 8)), np.uint8
        ),
    }


def in_all_rows(posterior: Posterior, rows: NDArray, height: int) -> Posterior:
    """With its rows at these places among so many, the others empty."""
    fields = no_rows(posterior, height)
    for name, whole in fields.items():
        if whole.size:
            whole[rows] = getattr(posterior, name)[: len(rows)]
    return replace(posterior, **fields)


def store_rows(fields: dict[str, Any], rows: NDArray, side: RowSide, posterior: Posterior) -> None:
    """Put a side's rows into their places among the `ROW_FIELDS`."""
    own = slice(len(rows))
    fields["row_factors"][rows] = side.means[own, :-2]
    fields["row_offsets"][rows] = side.means[own, -2] * (posterior.kind == "ratings")
    fields["row_scales"][rows], fields["row_counts"][rows] = (
        side.scales(posterior.scale_prior.dof)[own],
        side.counts[own],
    )
    if fields["row_patterns"].size:
        seen = np.zeros(side.block.shape, bool)
        starts = np.arange(0, seen.size, seen.shape[1])

        def mark(panel: Any) -> None:
            seen.put((panel.spread(starts, "rows") + panel.cols)[side.clean[panel.index]], True)

        side.block.map(mark)
        fields["row_patterns"][rows] = np.packbits(seen, axis=1)[own]


def _store_surprise(
    whole: Surprise, found: Surprise, run: Run, posterior: Posterior, seen: Observations
) -> None:
    expected, whole.scores[run.places] = (run.side.in_given_order(each)[run.originals] for each in found)
    whole.expected[run.places] = posterior.in_data_units(expected, seen.cols[run.places])


def means_without(posterior: Posterior, seen: Observations, groups: list[slice]) -> Iterator[NDArray]:
    """For each group of columns, all means with that group hidden. The other cells keep their sites."""
    solver, solved = posterior.row_model().solver, list(runs(posterior, seen))
    for run in solved:
        resume(posterior, run)
    for group in groups:
        factors = posterior.row_factors.copy()
        for run in solved:
            whole = run.side.weighted()
            weights = whole.weights * ((whole.cols < group.start) | (whole.cols >= group.stop))
            means = solver.solve(whole._replace(weights=weights), None, leave_out=False).means
            factors[run.rows] = means[: len(run.rows), :-2]
        yield replace(posterior, row_factors=factors).dense()
