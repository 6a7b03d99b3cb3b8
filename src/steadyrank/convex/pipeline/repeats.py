"""Cells that are observed more than once, which some models and the dense block cannot hold."""

from steadyrank.convex.pipeline.footprint import require_memory_for_data
from steadyrank.core.matrices import Matrix, first_repeat
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team


def repeated_cell(seen: Observations) -> tuple[int, int] | None:
    """A cell that this member holds twice, as it lies in the whole matrix."""
    require_memory_for_data(seen, len(seen), dense=False)  # the search takes about as much as a solve
    cell = first_repeat(seen)
    return cell and current_team().whole_cell(*cell)


def has_repeats(matrix: Matrix) -> bool:
    """Whether any member holds a cell twice."""
    if not isinstance(matrix, Observations):
        return False
    return bool(current_team().largest(float(repeated_cell(matrix) is not None)))
