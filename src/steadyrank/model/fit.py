"""One call from data to a model."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from steadyrank.backends.dask import is_dask
from steadyrank.backends.torch import chosen_device
from steadyrank.core.arguments import require_rank, require_seed
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.devices import Device, is_tensor
from steadyrank.core.errors import InputError, option
from steadyrank.core.matrices import Absent
from steadyrank.core.progress import Progress, Step, reporter
from steadyrank.factor.fitting import fit_factors
from steadyrank.factor.posterior.folding import Fitted
from steadyrank.factor.saves import FORMAT
from steadyrank.factor.scaling import Kind
from steadyrank.model.blocks import observed_counts
from steadyrank.model.choosing import LazyChoices
from steadyrank.model.classes import fit_classifiers
from steadyrank.model.counts import holds_choices
from steadyrank.model.detection import modelled_limits, with_limits
from steadyrank.model.model import Model
from steadyrank.model.of_choices import fit_to_choices
from steadyrank.model.preparation import prepare
from steadyrank.model.review import FALSE_ALARM, Review
from steadyrank.model.scale import Bounds, by_column
from steadyrank.model.timing import clock_of, fitted_in_time, hindrance, is_a_column
from steadyrank.model.walls import with_walls
from steadyrank.tables.read import read_table
from steadyrank.tables.table import Table, as_list


def fit(
    data: Any,
    *,
    method: Literal["auto", "convex"] = "auto",
    kind: Kind | Literal["choices"] | None = None,
    long: Sequence[Any] | bool | None = None,
    labels: Any = (),
    columns: Any = None,
    index: Any = None,
    time: Any = None,
    period: Any = None,
    missing: Any = (),
    nondetect: Any = (),
    detection_limit: Any = None,
    categories: Any = False,
    log: Any = False,
    bounds: Bounds | None = None,
    rank: int | None = None,
    loss: Any = None,
    penalty: float | None = None,
    seed: int = 0,
    absent: Absent = "missing",
    device: Device = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress = None,
) -> Model:
    """Fit a robust low-rank model to `data`, and choose everything that is not given.

    Args:
        data: An array with NaN for gaps, a masked array, a sparse matrix, `Observations`, or a pandas,
            Polars or Arrow table. A Dask array, or a Dask data frame of triples, is fitted on the cluster.
        method: "auto", an empirical-Bayes factor model, predicts best. "convex" minimises a loss plus a
            weighted nuclear norm, cross-validated, and certifies its optimum.
        kind: "table" (a unit for each column), "ratings" (one scale, with offsets both ways) or
            "choices" (clicks or counts, where what is absent was not chosen).
        long: The frame's row, column and value columns by name, or True for its first three. A log of
            choices needs no value column.
        labels: Columns of a wide frame to leave out, beside its text, dates, ids and times.
        columns: Exactly the columns of a wide frame to model.
        index: The column that labels a wide frame's rows.
        time: By default a frame's dates or times order its rows, if that helps. A name picks the column,
            True takes the rows as equal steps, and False turns time off.
        period: The cycles of a series, in steps or as durations such as "1d". By default they are found.
        missing: Codes, such as -200, that mark a gap.
        nondetect: Codes, such as 0 or NaN, that mean "under the limit". `<0.05`, `>100` and `ND` need none.
        detection_limit: Their limit: a number, one for each column (also by name), or one for each cell.
            It is learned if left out.
        categories: True for a wide frame's text columns, or the names of columns of classes, to model and
            fill. Booleans and integers are then filled in their own types too.
        log: True, or the columns, to model logarithms. Results come back in the data's units.
        bounds: (low, high) for all estimates, or a pair for each column, also by name; an end may be None.
            By default, estimates stop where the observations
             plainly do: at the ends of a rating scale, or at 0 in a column of one sign.
        rank: The number of factors; for "convex", the largest allowed.
        loss: For "convex": "huber" (the default), "squared", "absolute", or a loss such as `Huber(1.5)`.
        penalty: For "convex": the weight of the nuclear norm, as `summary()` reports it.
        seed: The same seed gives the same model.
        absent: "zero" reads the cells that a sparse matrix does not store as zeros.
        device: "cuda" works through the observations on a GPU. A tensor as `data` selects its own device.
        checkpoint: A file in which a long fit is saved as it goes. The same call resumes from it.
        progress: True, False or a callback; by default long fits report to a terminal.
    """
    if method not in ("auto", "convex"):
        raise InputError(f"method must be 'auto' or 'convex', not {method!r}")
    if kind not in (None, "table", "ratings", "choices"):
        raise InputError(f"kind must be 'table', 'ratings', 'choices' or None, not {kind!r}")
    if method == "auto" and (loss is not None or penalty is not None):
        raise InputError(f"loss and penalty apply to {option('method', 'convex')}")
    require_seed(seed)
    remote = is_dask(data.matrix if isinstance(data, Table) else data)
    if method == "convex" and (remote or checkpoint is not None):
        raise InputError(
            f"{option('method', 'convex')} takes no Dask data and no checkpoint; "
            f"use {option('method', 'auto')}, or solve"
        )
    for_values = {"method": method != "auto", "log": log is not False, "bounds": bounds is not None}
    for_values |= {
        "checkpoint": checkpoint is not None,
        "device": device is not None,
        "absent": absent != "missing",
    }
    censoring = as_list(nondetect) or detection_limit is not None
    given = [option(name) for name, is_given in for_values.items() if is_given] + ["Dask data"] * remote
    if kind == "choices" and given:
        raise InputError(f"{option('kind', 'choices')} does not go with {given[0]}")
    may_be_choices = kind == "choices" or (kind is None and not given)
    if censoring:
        _refuse_censoring(kind, method, remote or device is not None)
    if categories is not False or by_column(bounds):
        if remote or kind not in (None, "table"):
            raise InputError(
                "categories, and bounds for each column, need a table that is fitted in one process"
            )
        kind, may_be_choices = "table", False
    device, codes, report = chosen_device(device, data), as_list(missing), reporter(progress)
    if remote and kind != "choices":
        from steadyrank.model.remote import FitOptions, fit_on_cluster

        if period is not None or not (time is None or time is False):
            raise InputError(f"{option('time')} and {option('period')} do not apply to Dask data")
        if as_list(labels) or columns is not None or index is not None or absent != "missing":
            raise InputError("labels, columns, index and absent do not apply to Dask data")
        return fit_on_cluster(
            data,
            long,
            FitOptions(kind, codes, log, bounds, rank, seed),
            Checkpoint(FORMAT, checkpoint),
            report,
        )
    saves = None if checkpoint is None else Checkpoint(FORMAT, checkpoint)
    make_model: Any = Model
    if is_tensor(data):
        from steadyrank.model.tensors import TensorModel, host_matrix

        data, make_model = host_matrix(data), partial(TensorModel, device=device)
    if columns is None and time != index and is_a_column(time, data, long):
        labels = [*as_list(labels), time]
    table = (
        data
        if isinstance(data, Table)
        else read_table(
            data,
            long=long,
            labels=labels,
            columns=columns,
            index=index,
            missing=codes,
            nondetect=as_list(nondetect) or ["ND"] * (detection_limit is not None),
            categories=categories,
            absent=absent,
            pairs=may_be_choices,
        )
    )
    table, detection = with_limits(table, as_list(nondetect), detection_limit, log)
    if detection:
        _refuse_censoring(kind, method, device is not None)
        kind, may_be_choices = "table", False
    if rank is not None:
        require_rank(rank, table.matrix.shape)
    clock, timed = clock_of(table, time), period is not None or not (time is None or time is False)
    kind = kind or ("table" if timed else None)
    if kind == "choices" or (may_be_choices and not timed and holds_choices(table)):
        report(Step("fit", 0.0, "choices"))
        return fit_to_choices(table, rank, seed, [float(code) for code in codes], absent)
    (observations, kind, scale), search = prepare(table, kind, log, bounds), None
    timeless = hindrance(clock, table, kind, method, len(observations)) if clock else "the rows have no times"
    if timed and timeless:
        raise InputError(f"time cannot be used: {timeless}")
    if method == "auto":
        with _working_on(device):
            posterior, surprise = fit_factors(
                observations,
                kind,
                rank=rank,
                seed=seed,
                report=report,
                device=device,
                checkpoint=saves,
                limits=modelled_limits(table, scale, detection),
            )
    else:
        from steadyrank.model.convex import fit_convex

        (posterior, surprise), search = fit_convex(
            observations, kind, loss, penalty, rank, seed, report, device
        )
    if clock and not timeless:
        posterior, surprise = fitted_in_time(Fitted(posterior, surprise), observations, clock, period, seed)
    col_counts = observed_counts(table.matrix)[1]
    reviewed = surprise and Review.of(posterior, scale.modelled(table), FALSE_ALARM, surprise)
    if bounds is None or scale.col_bounds.size:
        scale = with_walls(scale, posterior, observations, surprise)
    model = make_model(
        table=table,
        posterior=posterior,
        scale=scale,
        col_counts=col_counts,
        missing=[float(code) for code in codes],
        absent=absent,
        search=search,
        reviewed=reviewed,
        choices=LazyChoices(seed),
        detection=detection,
        clock=clock,
        timeless=clock and timeless,
    )
    return replace(model, classifiers=fit_classifiers(model)) if table.layout.categories else model


def _refuse_censoring(kind: str | None, method: str, elsewhere: bool) -> None:
    if elsewhere:
        raise InputError("censored values are fitted on the CPU of one process, not on a cluster or a device")
    if method != "auto":
        raise InputError(f"censored values need {option('method', 'auto')}; solve certifies a fit of them")
    if kind not in (None, "table"):
        raise InputError(f"censored values need {option('kind', 'table')}")


def _working_on(device: Device) -> Any:
    if device is None:
        return nullcontext()
    from steadyrank.backends.torch.device import working_on

    return working_on(device)
