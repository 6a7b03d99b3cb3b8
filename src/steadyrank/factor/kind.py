"""Whether the columns each have their own unit ("table") or share one scale ("ratings")."""

import numpy as np

from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor.scaling import SAMPLE, Kind, describe_columns

_FEWEST, _COLUMN_SAMPLE = 20, 300
_OTHER_SPREAD, _OTHER_LEVEL = 10, 20  # a ratio of spreads; a difference of levels, in spreads


def choose_kind(observations: Observations) -> Kind:
    """Data with at least half of its cells observed, none twice, is a table in whatever units.

    Other data is a table only if its columns, or even one, plainly differ in spread or in level.
    """
    (height, width), rows, cols = observations.shape, observations.rows, observations.cols
    total = current_team().total
    counts = total(np.bincount(cols, minlength=width))
    used = int(total(np.count_nonzero(np.bincount(rows)))) * np.count_nonzero(counts)
    if counts.sum() >= used / 2:
        early = rows <= rows.min(initial=height) + SAMPLE // width
        cells = np.sort(
            rows[early].astype(np.int64) * width + cols[early], kind="stable"
        )  # quick if in order
        if total(np.count_nonzero(cells[1:] == cells[:-1])) <= 0.05 * total(len(cells)):
            return "table"
    chosen = np.flatnonzero(counts >= _FEWEST)
    chosen = chosen[:: len(chosen) // _COLUMN_SAMPLE + 1]
    places = np.full(width, -1, np.int32)
    places[chosen] = range(len(chosen))
    part = observations.take((places >= 0)[cols])
    part = Observations(part.rows, places[part.cols], part.values, (height, max(len(chosen), 1)))
    centres, units, distances = describe_columns(part)[:3]
    centres, units, distances = (each[units > 0] for each in (centres, units, distances))
    if len(units) < 2:
        return "ratings"
    low, typical, high = np.quantile(units, [0.05, 0.5, 0.95])
    lone = np.abs(np.log(distances / np.median(distances))).max() > np.log(_OTHER_SPREAD)
    return (
        "table"
        if lone or high > _OTHER_SPREAD * low or np.ptp(centres) > _OTHER_LEVEL * typical
        else "ratings"
    )
