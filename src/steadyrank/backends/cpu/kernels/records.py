"""The bundles of arrays that `posterior` works on."""

from typing import NamedTuple

from numpy.typing import NDArray


class Cells(NamedTuple):
    """CSR observations. `trust` scales a cell's precision; a negative one marks a cell held out."""

    indptr: NDArray
    cols: NDArray
    values: NDArray
    trust: NDArray


class Rows(NamedTuple):
    """`shifts` move the prior mean, `scales` multiply the variances, `counts` leave outliers out."""

    means: NDArray
    shifts: NDArray
    scales: NDArray
    counts: NDArray
    misfits: NDArray


class Columns(NamedTuple):
    """No value within a predictive variance of `floors` counts as far out."""

    means: NDArray
    moments: NDArray
    noise: NDArray
    floors: NDArray


class Prior(NamedTuple):
    """A mixture over rows. `log_weights` include each component's normalising constant."""

    log_weights: NDArray
    means: NDArray
    precisions: NDArray
    row_dof: float
    dof: float
    outlier_odds: float
    tolerance: float


class Sums(NamedTuple):
    """What a pass adds up. `tallies` holds, for each column: misfit, freedom, clean cells, row doubt.

    `components` holds each mixture component's count, then its packed moments. `histogram` holds the
    count in each bin, and the sum of (1 + score^2) times the density that an outlier would have.
    """

    moments: NDArray
    targets: NDArray
    tallies: NDArray
    components: NDArray
    histogram: NDArray


class Pattern(NamedTuple):
    """A batch's cells in CSR order, with their weights and their weighted values."""

    ends: NDArray
    cols: NDArray
    weights: NDArray
    pulls: NDArray


LIVE, FREEDOM, MISFIT, SCALE, MOVED = NUMBERS = range(5)
"""The rows of `Scratch.numbers`."""


class Scratch(NamedTuple):
    """Room to solve a batch of rows. `moments` and `targets` have a row for each; the rest, a lane."""

    pattern: Pattern
    moments: NDArray
    targets: NDArray
    # Packed matrices: one for each component, and two more.
    forms: NDArray
    form: NDArray
    own: NDArray
    # Vectors.
    shifts: NDArray
    mean: NDArray
    anchor: NDArray
    loadings: NDArray
    gain: NDArray
    spare: NDArray
    # In double precision.
    shares: NDArray
    numbers: NDArray
    cell: NDArray
