"""Gaps and faulty runs, sensor by sensor, along time."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import FigureBase

from steadyrank.core.matrices import as_observations
from steadyrank.model.model import Model
from steadyrank.plot import canvas, excerpts
from steadyrank.series.clock import Clock
from steadyrank.series.posterior import SeriesPosterior

_BINS, _MOST_COLUMNS, _MOST_EPISODES = 600, 60, 500


def timeline(model: Model, *, figure: FigureBase | None = None) -> Any:
    """The share of each column's readings that is missing, darker for more, and its episodes in red.

    Rows without times go in their order.
    """
    model.require_data("a timeline")
    clock = model.clock or Clock.of("rows", np.arange(model.shape[0], dtype=float), dated=False)
    length, shown = int(clock.places[-1]) + 1, canvas.spread(model.shape[1], _MOST_COLUMNS)
    steps, lines = np.full(model.shape[0], -1), np.full(model.shape[1], -1)
    steps[clock.rows], lines[shown] = clock.places, np.arange(len(shown))
    bins, seen = min(length, _BINS), as_observations(model.table.matrix)
    seen = seen.take((steps[seen.rows] >= 0) & (lines[seen.cols] >= 0))
    cells = lines[seen.cols] * bins + steps[seen.rows] * bins // length
    read = np.bincount(cells, minlength=len(shown) * bins).reshape(-1, bins)
    missing = 1 - read / np.bincount(np.arange(length) * bins // length)

    figure, (axes,) = canvas.panels(
        figure, (canvas.WIDTH, 1.2 + 0.18 * len(shown)), margins=(1.4, 0.5, 0.6, 0.35)
    )
    greys = LinearSegmentedColormap.from_list("gaps", ["white", canvas.OBSERVED])
    extent = (0, length, len(shown) - 0.5, -0.5)
    axes.imshow(missing, greys, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
    if isinstance(model.posterior, SeriesPosterior):
        cols, starts, ends, _, scores = model.posterior.episodes
        worst = np.argsort(-scores)[:_MOST_EPISODES]
        worst = worst[lines[cols[worst]] >= 0]
        first, last = steps[starts[worst]], steps[ends[worst]] + 1
        axes.hlines(lines[cols[worst]], first, np.maximum(last, first + length / 400), canvas.OUTLIER, lw=6)
    marked = canvas.spread(len(clock.rows), 5)
    axes.set_xticks(clock.places[marked], map(canvas.literal, excerpts.row_names(model, clock.rows[marked])))
    axes.set_yticks(np.arange(len(shown)), map(canvas.literal, excerpts.names(model.table.cols, shown)))
    canvas.describe(axes, "Gaps (grey) and runs of faulty readings (red)")
    return figure
