"""The verdict on a decomposition, for a command's summary."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from steadyrank.exact.solution import Solution
    from steadyrank.files import Source
    from steadyrank.tables import Table

FullCheck = Annotated[
    bool, Option("--full-check", help="Check the result in full, and prove an exact decomposition unique.")
]


def verdict(
    solution: "Solution", source: "Source", table: "Table", weight: float | None, full: bool
) -> dict[str, Any]:
    from steadyrank.theory import trust

    rows, cols = (
        side.values + source.first_index if side.names is None else side.values
        for side in (table.rows, table.cols)
    )
    found = trust(solution, table.matrix, sparse_penalty=weight, labels=(rows, cols), quick=not full)
    return {"trust": found.level, "verdict": found.verdict} | ({"overlap": found.overlap} if full else {})
