"""One pass over the observations: which cells are outliers, and how far rows and columns lie off the fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import line_by_line
from steadyrank.core.arguments import require_chance
from steadyrank.core.matrices import Matrix
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.folding import judge
from steadyrank.factor.rows import Surprise
from steadyrank.model.blocks import observed_blocks

FALSE_ALARM = 1e-4
# A squared residual counts in full up to about this size and by its logarithm beyond, so that one
# enormous cell does not outweigh a row that is wrong throughout.
_SOFT_CAP = 9.0
# A row with few observations is given this many ordinary ones, or chance would put it on top.
PRIOR_CELLS = 3.0


class Flagged(NamedTuple):
    """Outlying observations, worst first. `places` index the flattened values of the matrix."""

    places: NDArray
    rows: NDArray
    cols: NDArray
    expected: NDArray
    scores: NDArray


@dataclass(frozen=True, eq=False)
class Review:
    flagged: Flagged
    row_distances: NDArray
    col_distances: NDArray

    @classmethod
    def of(
        cls, posterior: Posterior, matrix: Matrix, false_alarm: float, known: Surprise | None = None
    ) -> "Review":
        """`known` is the last pass over this very matrix, which spares another."""
        require_chance(false_alarm, "false_alarm")
        # A line's own noise level would excuse it, so each is judged by the common one.
        own = posterior.likelihood.noise
        noise, threshold = (
            (posterior.row_scales, own / np.median(own)),
            posterior.likelihood.threshold(false_alarm),
        )
        sums, counts = ([np.full(side, PRIOR_CELLS) for side in posterior.shape] for _ in range(2))
        found, done = [], 0
        for seen, places in observed_blocks(matrix):
            part, done = slice(done, done + len(seen)), done + len(seen)
            expected, scores = (each[part] for each in known) if known else judge(posterior, seen)
            far = np.flatnonzero(np.abs(scores) > threshold)
            found.append([each[far] for each in (places, seen.rows, seen.cols, expected, scores)])
            for axis, lines in enumerate((seen.rows, seen.cols)):
                sizes = _sizes(scores, lines, noise=noise[axis])
                np.add.at(sums[axis], lines, sizes)  # bincount would walk all rows for each block
                np.add.at(counts[axis], lines, 1.0)
        parts = [np.concatenate(part) for part in zip(*found, strict=True)]
        order = np.argsort(-np.abs(parts[-1]), kind="stable")
        flagged = Flagged(*(part[order] for part in parts))
        return cls(flagged, np.sqrt(sums[0] / counts[0]), np.sqrt(sums[1] / counts[1]))

    def beyond(self, threshold: float) -> "Review":
        far = np.abs(self.flagged.scores) > threshold
        return replace(self, flagged=Flagged(*(part[far] for part in self.flagged)))


@line_by_line
def _sizes(scores: NDArray, lines: NDArray, *, noise: NDArray) -> NDArray:
    squares = np.minimum(np.abs(scores, dtype=np.float64), 1e100) ** 2 / _SOFT_CAP
    return _SOFT_CAP * np.log1p(squares * noise[lines])
