"""Pictures of a fitted `Model`.

Each function returns a new Matplotlib figure that pyplot does not know of, or draws on the `figure` given.
The number of marks is bounded, whatever the size of the data.
"""

from steadyrank.plot.cells import heatmaps
from steadyrank.plot.columns import traces
from steadyrank.plot.subspace import components, row_scores, spectrum
from steadyrank.plot.timeline import timeline

__all__ = ["components", "heatmaps", "row_scores", "spectrum", "timeline", "traces"]
