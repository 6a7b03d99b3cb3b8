"""What the rest of the data says about a cell: its cavity, in the words of expectation propagation."""

from typing import NamedTuple

from numpy.typing import NDArray


class Cavity(NamedTuple):
    """Some cells, and what is known of each without it. In column units."""

    cols: NDArray
    values: NDArray
    means: NDArray
    residuals: NDArray
    """values - means"""
    variances: NDArray
    """Of the residuals: scales * (noise + row_variances), plus what the column's uncertainty adds."""
    noise: NDArray
    row_variances: NDArray
    scales: NDArray
