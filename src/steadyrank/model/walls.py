"""Where values were seen to stop: the ends of a rating scale, 0 and 1, a sign. Estimates stop there too."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import line_by_line, parallel_sum, ranges
from steadyrank.core.matrices import Matrix
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.column_sample import as_lines
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.rows import Surprise
from steadyrank.model.scale import Scale

_SAMPLE, _LEAST_PER_COLUMN = 200_000, 500
_SURE_SIGN = 100  # observations of one sign, after which the other is taken to be impossible
_STRAY_SHARE = 5e-4
_FEWEST_TIES, _TIES_PER_STRAY = 10, 20
_CROWD, _CROWD_SHARE, _NEAR = 20, 0.01, 0.05  # so many values within this share of the spread from an end
_OUTLIER = 1e-4  # as a false-alarm rate


def with_walls(scale: Scale, posterior: Posterior, seen: Observations, surprise: Surprise | None) -> Scale:
    """Ratings get bounds, and a table's columns get walls. `seen` is on the modelled scale."""
    team, width, likelihood = current_team(), seen.shape[1], posterior.likelihood
    clean = (
        np.abs(surprise.scores) <= likelihood.threshold(_OUTLIER) if surprise else np.ones(len(seen), bool)
    )
    table = posterior.kind == "table"
    share = max(_SAMPLE, table * _LEAST_PER_COLUMN * width) / team.total(len(seen))
    places = (
        np.arange(len(seen))
        if share >= 1
        else np.random.default_rng(0).integers(max(len(seen), 1), size=int(share * len(seen)))
    )
    places = places[clean[places] & ~scale.logged[seen.cols[places]]]
    cols, values = (
        team.concatenate(seen.cols[places].astype(np.int32)),
        team.concatenate(seen.values[places].astype(float)),
    )
    if not len(values):
        return scale
    noise = posterior.col_units * np.sqrt(likelihood.noise + posterior.typical_doubts)
    common = _ends(values[None], np.ones((1, len(values)), bool), np.median(noise)[None])
    if not table:
        both = np.isfinite(common).all() and not scale.logged.any()
        return replace(scale, low=float(common[0, 0]), high=float(common[1, 0])) if both else scale

    at, present = as_lines(cols, width)
    walls = _ends(values[at], present, noise)
    if np.isfinite(common).all():  # the whole table is on one scale
        walls = np.where(np.isfinite(walls), walls, common)

    def signs(span: tuple[int, int]) -> NDArray:
        part = slice(*span)
        return np.bincount(
            3 * seen.cols[part] + np.sign(seen.values[part]).astype(int) + 1, clean[part], 3 * width
        )

    below, zeros, above = (
        team.total(parallel_sum(signs, ranges(len(seen), 1) or [(0, 0)]).astype(float)).reshape(-1, 3).T
    )
    counts = below + zeros + above
    walls[0, (counts >= _SURE_SIGN) & (below == 0) & (above > 0) & (walls[0] < 0)] = 0
    walls[1, (counts >= _SURE_SIGN) & (above == 0) & (below > 0) & (walls[1] > 0)] = 0
    if limits := posterior.limits:  # values stop at a limit, but the truth does not
        walls[0, limits.cols[(limits.sides < 0) & (below[limits.cols] > 0)]] = -np.inf
        walls[0, limits.cols[(limits.sides < 0) & (below[limits.cols] == 0) & (limits.ends > 0)]] = 0
        walls[0, limits.cols[(limits.sides < 0) & (limits.ends <= 0)]] = -np.inf
        walls[1, limits.cols[limits.sides > 0]] = np.inf
    walls[:, scale.logged] = [[-np.inf], [np.inf]]
    if scale.col_bounds.size:  # what is given goes before what was seen
        walls = np.where(np.isfinite(scale.col_bounds), scale.col_bounds, walls)
    return replace(scale, walls=walls)


def rows_past_walls(walls: NDArray, matrix: Matrix, outliers: NDArray) -> NDArray:
    """The rows with a clean value beyond its column's walls, such as winter rows in a model of summer."""
    if not walls.size:
        return np.empty(0, int)
    triples = isinstance(matrix, Observations)
    values, (low, high) = (matrix.values, walls[:, matrix.cols]) if triples else (matrix, walls)  # type: ignore[union-attr, index]
    places = np.setdiff1d(np.flatnonzero((values < low) | (values > high)), outliers)
    return np.unique(matrix.rows[places] if triples else places // matrix.shape[1])  # type: ignore[union-attr]


def _ends(lines: NDArray, present: NDArray, noise: NDArray) -> NDArray:
    """The low and the high wall of each line, infinite where its values just thin out."""
    return np.stack([_low_end(lines, present, noise), -_low_end(-lines, present, noise)]) + 0.0


@line_by_line
def _low_end(lines: NDArray, present: NDArray, noise: NDArray) -> NDArray:
    """A level with many ties and hardly a value beyond, or an end that values crowd closer than the noise."""
    counts = present.sum(axis=1)
    ordered = np.sort(np.where(present, lines, np.inf), axis=1)
    ordered[counts == 0] = 0

    def at(ranks: NDArray) -> NDArray:
        return ordered[range(len(ordered)), np.clip(ranks.astype(int), 0, np.maximum(counts - 1, 0))]

    edge, near = (
        at(1 + _STRAY_SHARE * counts),
        np.minimum(_NEAR * (at(0.9 * counts) - at(0.1 * counts)), noise),
    )
    ties, strays = (ordered == edge[:, None]).sum(axis=1), (ordered < edge[:, None]).sum(axis=1)
    tied = (ties >= np.maximum(_FEWEST_TIES, _TIES_PER_STRAY * strays)) & (ties + strays < counts)
    crowded = (at(np.maximum(_CROWD, _CROWD_SHARE * counts)) - edge < near) & (counts >= _SURE_SIGN)
    return np.where(
        tied, edge, np.where(crowded, at((ordered < (edge - near)[:, None]).sum(axis=1)), -np.inf)
    )
