"""Completed tables for multiple imputation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map, serial_blas, thread_count
from steadyrank.core.arguments import require_count, require_seed
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import as_observations, cell_numbers, joined
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior, drawing
from steadyrank.factor.posterior.chaining import Chain, suits_chain
from steadyrank.factor.posterior.folding import judge
from steadyrank.model import filling
from steadyrank.model.classes import draw_classes
from steadyrank.model.parts import ModelParts
from steadyrank.model.review import FALSE_ALARM
from steadyrank.model.steps import Steps

_WORKING_BYTES = 120  # for each cell, beside the results
_CELLS_AT_ONCE = 40_000_000  # of the chains that run side by side


def completed_tables(
    model: ModelParts, count: int, seed: int, every_cell: bool = False, kept: int = 1
) -> Iterator[Any]:
    """One at a time, for a caller that holds `kept` of them. The arguments are checked at once."""
    require_count(count, "n")
    require_seed(seed)
    _require_posterior(model)
    table, unfilled = model.table, filling.unfilled_columns(model)
    matrix, whole = table.matrix, every_cell or not table.layout.long
    cells = model.shape[0] * model.shape[1] if whole else len(table.values)
    require_memory(
        cells * (_WORKING_BYTES + 8 * kept),
        f"drawing tables of {cells:,} cells",
        "draw fewer, or for fold_in of some rows",
    )
    rows, cols, places = _gaps(model, whole, unfilled)
    censored, rng = model.censored_cells, np.random.default_rng(seed)
    if not (whole or len(places) or censored) and cells < model.shape[0] * model.shape[1]:
        raise InputError(
            "no line has a gap to draw; in Python, every_cell=True draws the cells that have no line"
        )

    def completed(drawn: NDArray) -> Any:
        values = censored.in_table(rng) if censored else table.values.copy()
        if isinstance(matrix, Observations) and whole:
            seen = joined(
                as_observations(table.with_values(values)), Observations(rows, cols, drawn, matrix.shape)
            )
            exact = replace(table, matrix=seen, censored=None), replace(model.posterior, limits=None)
            return filling.filled(replace(model, table=exact[0], posterior=exact[1]), None, every_cell=True)
        values.flat[places] = drawn
        if model.classifiers:
            draw_classes(model, values, rng)
        return table.restore(values)

    return map(completed, _drawn_cells(model, rows, cols, count, rng))


def _require_posterior(model: ModelParts) -> None:
    model.require_data("draws")
    if model.kind == "choices":
        raise InputError("draws fill in values, and a model of choices has none")
    if model.search is not None:
        raise InputError(f"draws need a posterior, which a convex fit lacks; use {option('method', 'auto')}")


def _gaps(model: ModelParts, whole: bool, unfilled: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Rows and columns, and places among the table's values or, if `whole`, among all cells."""
    matrix = model.table.matrix
    if not isinstance(matrix, Observations):
        empty = np.isnan(matrix)
    elif whole:
        empty = np.ones(model.shape, bool)
        empty.flat[cell_numbers(as_observations(matrix))] = False
    else:
        places = np.flatnonzero(np.isnan(matrix.values) & ~unfilled[matrix.cols])
        return matrix.rows[places], matrix.cols[places], places
    places = np.flatnonzero(empty & ~unfilled)
    return *np.divmod(places, model.shape[1]), places


def _drawn_cells(
    model: ModelParts, rows: NDArray, cols: NDArray, count: int, rng: np.random.Generator
) -> Iterator[NDArray]:
    """In the data's units, within its bounds and on its steps."""
    posterior, scale, table = model.posterior.by_row_alone(), model.scale, model.table
    if not len(rows):
        yield from [np.empty(0)] * count
        return
    seen = as_observations(
        scale.modelled(replace(table, matrix=joined(as_observations(table.matrix), model.earlier)))
    )
    seen = seen.take(model.known_cols[seen.cols])
    steps = Steps(as_observations(table.matrix), shared=posterior.kind == "ratings")
    chained = posterior.kind == "table" and not posterior.limits and suits_chain(model.shape, len(seen))
    for drawn in (_by_chain if chained else _by_model)(posterior, seen, rows, cols, count, rng):
        yield scale.bounded(steps.rounded(scale.restored(drawn, cols, rows), cols, rng), cols, rows)


def _by_model(
    posterior: Posterior,
    seen: Observations,
    rows: NDArray,
    cols: NDArray,
    count: int,
    rng: np.random.Generator,
) -> Iterator[NDArray]:
    cells = posterior.prediction(rows, cols)
    for drawn in drawing.draws(posterior, seen, count, rng):
        yield drawing.with_noise(posterior, drawn, rows, cells, rng)


def _by_chain(
    posterior: Posterior,
    seen: Observations,
    rows: NDArray,
    cols: NDArray,
    count: int,
    rng: np.random.Generator,
) -> Iterator[NDArray]:
    """Outliers count as gaps here, so that they bend no regression and are lent to no other row."""
    centres, units = posterior.col_centres, posterior.col_units
    values, scores = np.full(posterior.shape, np.nan), judge(posterior, seen).scores
    clean = seen.take(np.abs(scores) <= posterior.likelihood.threshold(FALSE_ALARM))
    values[clean.rows, clean.cols] = clean.values
    gaps, values = np.nonzero(np.isnan(values)), (values - centres) / units
    chain = Chain(values)
    starts, at_once = (
        _by_model(posterior, seen, gaps[0], gaps[1], count, rng),
        max(_CELLS_AT_ONCE // values.size, 1),
    )

    def finished(job: tuple[NDArray, np.random.Generator]) -> NDArray:
        start = values.copy()
        start[gaps] = (job[0] - centres[gaps[1]]) / units[gaps[1]]
        return centres[cols] + units[cols] * chain.redrawn(start, job[1])[rows, cols]

    # Each chain has random numbers of its own, so that the threads do not change the draws.
    jobs = ((start, np.random.default_rng(rng.integers(2**63))) for start in starts)
    while batch := list(islice(jobs, min(at_once, thread_count()))):
        with serial_blas():
            done = parallel_map(finished, batch)
        yield from done
