"""What the commands of the exact level share: the solver's options, the summary and the factor files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import NDArray

    from steadyrank.convex.solution import Solution
    from steadyrank.files import Source
    from steadyrank.tables import Table

Tol = Annotated[float, Option(metavar="X", help="Stop at this certified relative gap.")]
MaxIter = Annotated[int | None, Option(metavar="N", help="Stop after this many iterations, with a warning.")]
Low = Annotated[float | None, Option(metavar="X", help="No cell of the low-rank matrix goes below this.")]
High = Annotated[float | None, Option(metavar="X", help="No cell of the low-rank matrix goes above this.")]

FACTOR_FILES = ("factors.npz", "row_labels.csv", "column_labels.csv")


def summarise(solution: "Solution", source: "Source", table: "Table") -> dict[str, Any]:
    summary = {
        "shape": solution.shape,
        "objective": solution.objective,
        "gap": solution.gap,
        "converged": solution.converged,
        "rank": solution.rank,
        "iterations": solution.n_iter,
        "seconds": round(solution.history[-1].seconds, 3),
    }
    if table.layout.left_out and not table.layout.long:
        summary["columns_left_out"] = list(table.layout.left_out)
    if source.notes:
        summary["file_notes"] = source.notes
    return summary


def write_factors(solution: "Solution", source: "Source", table: "Table", paths: list[Path]) -> None:
    """The factors, and the label of each row of U and each column of Vt."""
    import numpy as np

    from steadyrank.core.atomic import atomic_path
    from steadyrank.files import write_table

    with atomic_path(paths[0]) as partial:
        np.savez(partial, U=solution.U, s=solution.s, Vt=solution.Vt)
    for path, name, labels in zip(paths[1:], ("row", "col"), (table.rows, table.cols), strict=True):
        write_table(id_column(name, source.ids(labels)).to_frame(), path)


def id_column(name: str, ids: "NDArray") -> "pl.Series":
    import polars as pl

    # Polars finds the type of objects only in a list, where times in nanoseconds would turn into integers.
    return pl.Series(name, ids if ids.dtype.kind in "iuM" else ids.tolist())
