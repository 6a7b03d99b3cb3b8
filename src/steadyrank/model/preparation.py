"""What is settled before the fit: the scale, its bounds and the kind. All workers of a cluster agree."""

from dataclasses import replace
from typing import Any

from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor import choose_kind
from steadyrank.factor.estimate import Kind
from steadyrank.model.scale import Bounds, Scale, rating_range
from steadyrank.tables.table import Table


def prepare(
    table: Table, kind: Kind | None, log: Any, bounds: Bounds | None
) -> tuple[Observations, Kind, Scale]:
    """The observations are on the modelled scale."""
    scale = Scale.of(table, log, bounds)
    observations = as_observations(scale.modelled(table))
    kind = kind or choose_kind(observations)
    if bounds is None and kind == "ratings" and not scale.logged.any():
        ends = rating_range(observations.values)
        scale = replace(scale, low=ends[0], high=ends[1]) if ends else scale
    if bounds is None and kind == "table":
        scale = scale.with_signs(observations)
    return observations, kind, scale
