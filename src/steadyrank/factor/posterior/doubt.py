"""The variance that an imperfectly known row adds to a prediction, without keeping its covariance."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.gaussians import CpuRowSolver
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.backends.gaussians import RowSystem, WeightedRows


def doubt_by_count(unknown: NDArray, typical: NDArray, support: NDArray) -> NDArray:
    """From the doubt with no observation and with a typical count: precision grows with the count."""
    typical = np.clip(typical, 1e-10 * unknown, unknown)
    return 1 / (1 / unknown + support * (1 / typical - 1 / unknown))


def doubt_by_pattern(system: RowSystem, patterns: NDArray, rows: NDArray, cols: NDArray) -> NDArray:
    """From the very columns that each row has, one bit each, under one Gaussian with known columns.

    A count cannot tell that a column's closest relatives are missing with it.
    """
    (width, size), out = system.means.shape, np.empty(len(rows))
    known = system._replace(covariances=np.zeros((width, size)), mixture=system.mixture.merged())
    solver, order = CpuRowSolver(known), np.argsort(rows, kind="stable")
    distinct, places, counts = np.unique(rows[order], return_inverse=True, return_counts=True)
    edges = np.append(0, np.cumsum(counts))

    def fill(span: tuple[int, int]) -> None:
        seen = np.unpackbits(patterns[distinct[slice(*span)]], axis=1, count=width).astype(np.float32)
        every = np.arange(len(seen) + 1) * width, np.tile(np.arange(width, dtype=np.uint32), len(seen))
        weighted = WeightedRows(
            *every, np.zeros(seen.size), seen.ravel(), np.ones(len(seen)), np.empty((0, size))
        )
        cells, part = solver.solve(weighted, None, leave_out=True).cells, slice(*edges[list(span)])
        out[order[part]] = (cells.row_variances * cells.retained)[
            (places[part] - span[0]) * width + cols[order[part]]
        ]

    parallel_map(fill, ranges(len(distinct), 4 * width))
    return out
