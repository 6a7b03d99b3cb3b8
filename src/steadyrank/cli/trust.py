"""The verdict on a decomposition, for a command's summary."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from steadyrank.convex.solution import Solution
    from steadyrank.files import Source
    from steadyrank.tables import Table

FullCheck = Annotated[
    bool, Option("--full-check", help="Check the result in full, and prove an exact decomposition unique.")
]


def verdict(
    solution: "Solution", source: "Source", table: "Table", weight: float | None, full: bool
) -> dict[str, Any]:
    from steadyrank.theory import trust

    labels = source.ids(table.rows), source.ids(table.cols)
    found = trust(solution, table.matrix, sparse_penalty=weight, labels=labels, quick=not full)
    return {"trust": found.level, "verdict": found.verdict} | ({"overlap": found.overlap} if full else {})
