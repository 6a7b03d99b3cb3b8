"""steadyrank solve"""

from contextlib import ExitStack
from typing import Annotated, Literal

from typer import Option

from steadyrank.cli.cluster import Scheduler, Workers, opened
from steadyrank.cli.exact import FACTOR_FILES, High, Low, MaxIter, Tol, summarise, write_factors
from steadyrank.cli.options import Checkpoint, Device, File, Json, Out, Reader, check_device, with_reader
from steadyrank.cli.output import output_paths, point_out_leftovers, progress_bar, show
from steadyrank.core.errors import InputError
from steadyrank.core.progress import Step

LossName = Literal["huber", "absolute", "quantile", "squared"]


@with_reader
def solve(
    read: Reader,
    file: File,
    loss: Annotated[LossName, Option(help="The loss on each residual.")] = "huber",
    kappa: Annotated[float | None, Option(metavar="X", help="Where the Huber loss turns linear.")] = None,
    level: Annotated[
        float | None, Option(metavar="T", help="The quantile loss's level, from 0 to 1.")
    ] = None,
    penalty: Annotated[float | None, Option(metavar="X", help="The weight of the nuclear norm.")] = None,
    radius: Annotated[float | None, Option(metavar="X", help="Or a bound on the nuclear norm.")] = None,
    low: Low = None,
    high: High = None,
    max_rank: Annotated[int | None, Option(metavar="N", help="A cap on the rank.")] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Leave out this share of the observations and test on it.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Chooses the observations that are left out.")] = 0,
    solver: Annotated[
        Literal["auto", "factored", "proximal_gradient"], Option(help="The last is the paper's Algorithm 1.")
    ] = "auto",
    tol: Tol = 1e-3,
    max_iter: MaxIter = None,
    checkpoint: Checkpoint = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Minimise a mean loss plus a nuclear norm, with a certified gap.

    Solves the formula as written, with no centring or tuning; `steadyrank fit` chooses the settings for you.
    With --out it writes factors.npz (U, s, Vt), row_labels.csv and column_labels.csv.

    \b
    Examples:
      steadyrank solve u.data --loss huber --kappa 2 --penalty 2.5e-4 --holdout 0.25
      steadyrank solve triples.csv --long --loss quantile --level 0.9 --penalty 1e-4 --out result
    """
    import numpy as np

    import steadyrank as sr
    from steadyrank.core.matrices import as_observations
    from steadyrank.tables.censored import stated_sides

    if (penalty is None) == (radius is None):
        raise InputError("give either --penalty or --radius, or let `steadyrank fit` choose")
    for flag, value, owner in (("--kappa", kappa, "huber"), ("--level", level, "quantile")):
        if (value is None) == (loss == owner):
            raise InputError(
                f"--loss {owner} needs {flag}" if value is None else f"{flag} is for --loss {owner}"
            )
    if holdout is not None and not 0 < holdout < 1:
        raise InputError(f"--holdout must be a share between 0 and 1, not {holdout}")
    if holdout is not None and (scheduler or workers):
        raise InputError("--holdout does not work on a cluster; keep the test lines in a file of their own")
    losses = {"huber": sr.Huber, "absolute": sr.Absolute, "quantile": sr.Quantile, "squared": sr.Squared}
    chosen_loss = losses[loss](*(value for value in (kappa, level) if value is not None))

    check_device(device, bool(scheduler or workers))
    with progress_bar() as progress, ExitStack() as stack:
        progress(Step(f"reading {file.name}", 0))
        source, table = stack.enter_context(opened(read, file, scheduler, workers))
        paths = output_paths(out, FACTOR_FILES, file) if out else []
        data, test, censored = table.matrix, None, stated_sides(table)
        if holdout is not None:
            seen = as_observations(data)
            if not 0 < (n_test := round(holdout * len(seen))) < len(seen):
                raise InputError(f"--holdout {holdout} of {len(seen)} observations leaves one side empty")
            held = np.random.default_rng(seed).permutation(len(seen)) < n_test
            if censored is not None:  # a censored value tests nothing
                censored = censored[~np.isnan(table.values)]
                held &= censored == 0
                censored = censored[~held]
            data, test = seen.take(~held), seen.take(held)
        solution = sr.solve(
            data,
            chosen_loss,
            penalty,
            radius=radius,
            bounds=(low, high),
            censored=censored,
            max_rank=max_rank,
            solver=solver,
            tol=tol,
            max_iter=max_iter,
            progress=progress,
            checkpoint=checkpoint,
            device=device,
        )
        summary = summarise(solution, source, table)
        if test is not None:
            errors = solution.predict(test.rows, test.cols) - test.values
            summary |= {"test_mse": np.mean(errors**2), "test_mae": np.mean(np.abs(errors))}
        if paths:
            write_factors(solution, source, table, paths)
            summary["files"] = paths
    if out is not None:
        point_out_leftovers(out, paths, file)
    show(summary, as_json)
