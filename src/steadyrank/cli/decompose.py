"""steadyrank decompose"""

from contextlib import ExitStack
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from steadyrank.cli.cluster import Scheduler, Workers, opened, write_partitions
from steadyrank.cli.exact import FACTOR_FILES, High, Low, MaxIter, Tol, id_column, summarise, write_factors
from steadyrank.cli.options import Checkpoint, Device, File, Json, Out, Reader, check_device, with_reader
from steadyrank.cli.output import output_paths, point_out_leftovers, progress_bar, show
from steadyrank.cli.trust import FullCheck, verdict
from steadyrank.core.errors import InputError, option
from steadyrank.core.progress import Step

if TYPE_CHECKING:
    from steadyrank.convex.solution import Solution
    from steadyrank.files import Source
    from steadyrank.tables import Table

Formulation = Literal["pcp", "stable-pcp", "sqrt-pcp", "outlier-pursuit", "low-rank-plus-sparse"]


@with_reader
def decompose(
    read: Reader,
    file: File,
    model: Annotated[Formulation, Option(help="The formulation.")] = "pcp",
    sparse_penalty: Annotated[
        float | None, Option(metavar="X", help="The weight of the sparse part.")
    ] = None,
    noise: Annotated[
        float | None, Option(metavar="X", help="The noise's Frobenius norm (stable-pcp, outlier-pursuit).")
    ] = None,
    noise_penalty: Annotated[float | None, Option(metavar="X", help="The noise's weight (sqrt-pcp).")] = None,
    axis: Annotated[
        Literal["rows", "columns"] | None, Option(help="Which lines are outliers (outlier-pursuit).")
    ] = None,
    penalty: Annotated[
        float | None, Option(metavar="X", help="The nuclear norm's weight (low-rank-plus-sparse).")
    ] = None,
    sparse_bound: Annotated[
        float | None, Option(metavar="X", help="The largest outlier (low-rank-plus-sparse).")
    ] = None,
    sparsity: Annotated[
        Literal["cells", "rows", "columns"] | None, Option(help="What is sparse (low-rank-plus-sparse).")
    ] = None,
    low: Low = None,
    high: High = None,
    tol: Tol = 1e-3,
    max_iter: MaxIter = None,
    full_check: FullCheck = False,
    checkpoint: Checkpoint = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Split a matrix into a low-rank and a sparse part (robust PCA), with a certified gap.

    With --out it writes the factors, and low_rank and sparse: .npy for an array, .csv for a table. A long
    file gives sparse.csv with a line for each outlier, and no dense low-rank part.

    \b
    Examples:
      steadyrank decompose frames.mat --out result
      steadyrank decompose spectra.csv --model sqrt-pcp --low 0 --out result
      steadyrank decompose samples.npy --model outlier-pursuit --axis rows --json
    """
    import steadyrank as sr
    from steadyrank.tables.censored import refuse_censored

    on_cluster = bool(scheduler or workers)
    if full_check and on_cluster:
        raise InputError("--full-check works in one process, without --scheduler or --workers")
    function = getattr(sr, model.replace("-", "_"))
    settings = _settings(
        model,
        function,
        sparse_penalty=sparse_penalty,
        noise=noise,
        noise_penalty=noise_penalty,
        axis=axis,
        penalty=penalty,
        sparse_bound=sparse_bound,
        sparsity=sparsity,
    )
    check_device(device, on_cluster)
    with progress_bar() as progress, ExitStack() as stack:
        progress(Step(f"reading {file.name}", 0))
        source, table = stack.enter_context(opened(read, file, scheduler, workers))
        refuse_censored(table.censored)
        suffix = "npy" if table.frame is None and not source.long else "csv"
        names = [*FACTOR_FILES, f"sparse.{suffix}", *([] if source.long else [f"low_rank.{suffix}"])]
        paths = output_paths(out, names, file) if out else []
        solution = function(
            table.matrix,
            **settings,
            bounds=(low, high),
            tol=tol,
            max_iter=max_iter,
            progress=progress,
            checkpoint=checkpoint,
            device=device,
        )
        outliers = solution.sparse()
        if on_cluster:
            outliers = outliers.persist()
        count = len(outliers) if on_cluster else int((outliers != 0).sum())
        summary = summarise(solution, source, table) | {"outliers": count}
        if not on_cluster:
            summary |= verdict(
                solution, source, table, sparse_penalty if model == "pcp" else None, full_check
            )
        if paths:
            progress(Step("writing", 0))
            write_factors(solution, source, table, paths[: len(FACTOR_FILES)])
            _write_parts(solution, outliers, source, table, paths[len(FACTOR_FILES) :])
            summary["files"] = paths
    if out is not None:
        point_out_leftovers(out, paths, file)
    show(summary, as_json)


def _settings(model: str, function: Any, **options: Any) -> dict[str, Any]:
    """The options that were given, checked against what the model's function takes and needs."""
    parameters = signature(function).parameters
    for name, value in options.items():
        flag = option(name)
        if value is not None and name not in parameters:
            raise InputError(f"--model {model} does not take {flag}")
        if value is None and name in parameters and parameters[name].default is Parameter.empty:
            raise InputError(f"--model {model} needs {flag}")
    return {name: value for name, value in options.items() if value is not None}


def _write_parts(
    solution: "Solution", outliers: Any, source: "Source", table: "Table", paths: list[Path]
) -> None:
    import numpy as np
    import polars as pl

    from steadyrank.backends.dask import is_dask
    from steadyrank.files import write_array, write_table

    def write_lines(cells: Any, path: Path) -> None:
        rows = id_column("row", source.ids(table.rows)[np.asarray(cells.row)])
        cols = id_column("col", source.ids(table.cols)[np.asarray(cells.col)])
        values = cells["value"].to_numpy() if is_dask(outliers) else cells.data
        write_table(pl.DataFrame([rows, cols, pl.Series("outlier", values)]), path)

    if is_dask(outliers):
        return write_partitions(outliers, write_lines, paths[0])
    if source.long:
        return write_lines(outliers, paths[0])
    for path, part in zip(paths, (outliers, solution.low_rank()), strict=True):
        if table.frame is None:
            write_array(part, path)
        else:
            write_table(table.restore(part), path, header=source.has_header)
