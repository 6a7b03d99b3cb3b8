"""What is settled before the fit: the scale and the kind. All workers of a cluster agree."""

from typing import Any

from steadyrank.core.matrices import as_observations
from steadyrank.core.observations import Observations
from steadyrank.factor.kind import choose_kind
from steadyrank.factor.scaling import Kind
from steadyrank.model.scale import Bounds, Scale
from steadyrank.tables.table import Table


def prepare(
    table: Table, kind: Kind | None, log: Any, bounds: Bounds | None
) -> tuple[Observations, Kind, Scale]:
    """The observations are on the modelled scale."""
    scale = Scale.of(table, log, bounds)
    observations = as_observations(scale.modelled(table))
    return observations, kind or choose_kind(observations), scale
