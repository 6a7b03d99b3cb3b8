"""The data, its low-rank estimate and its outliers, side by side."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from steadyrank.core.matrices import as_observations
from steadyrank.model.model import Model
from steadyrank.plot import canvas, excerpts

# Few enough that one cell is still a visible mark.
_MOST_ROWS, _MOST_COLS = 200, 120
_COUNTS = LinearSegmentedColormap.from_list("counts", ["#f7b799", "#ef8a62", canvas.OUTLIER, "#4a0009"])
_CHARACTER = 0.068  # inches


class _Side(NamedTuple):
    """Lines in drawing order, cut into runs. One line is drawn for each run."""

    drawn: NDArray
    run_of: NDArray  # by position; -1 for a line outside the picture
    note: str

    @classmethod
    def of(cls, order: NDArray, size: int, most: int, counts: NDArray | None, noun: str) -> "_Side":
        """With `counts`, each run shows its fullest line, or a rating log would be all gaps."""
        runs = np.arange(len(order)) * min(most, len(order)) // len(order)
        starts = np.flatnonzero(np.diff(runs, prepend=-1))
        if counts is not None:
            fullest = np.flatnonzero(counts[order] == np.maximum.reduceat(counts[order], starts)[runs])
            starts = fullest[np.searchsorted(fullest, starts)]
        note = noun if len(starts) == len(order) else f"{len(starts)} of {len(order):,} {noun}"
        return cls(order[starts], excerpts.places(size, order, runs), note)


def heatmaps(model: Model, rows: Any = None, columns: Any = None, *, figure: FigureBase | None = None) -> Any:
    """Heat maps of the data, the low-rank estimate and the outliers. Gaps are grey.

    `rows` and `columns` take labels, or a slice of positions. A large matrix is cut into blocks: the first
    two maps show one cell of each, and the third counts all its outliers. Ratings are sorted by their level.
    """
    down, across = (_side(model, axis, asked) for axis, asked in enumerate((rows, columns)))
    row_ticks = canvas.ticks(down.drawn, 12, partial(excerpts.row_names, model))
    col_ticks = canvas.ticks(
        across.drawn, 16 if len(across.drawn) <= 16 else 8, partial(excerpts.names, model.table.cols)
    )
    left, bottom = (0.45 + _CHARACTER * max(map(len, texts)) for _, texts in (row_ticks, col_ticks))
    figure, grid = canvas.panels(
        figure, (canvas.WIDTH, 3.9 + bottom), (1, 3), margins=(left, bottom, 0.2, 0.8), gap=0.18
    )
    data, estimate = _values(model, down.drawn, across.drawn)
    colours, unit = _colours(model, estimate)
    counts = _outlier_counts(model, down, across)
    most = int(counts.max())
    marks = {"cmap": _COUNTS, "vmin": max(counts.min(), 1) if most > 1 else -1, "vmax": max(most, 2)}
    maps = [
        ("Data", data, colours),
        ("Low-rank estimate", estimate, colours),
        (f"Outliers: {counts.sum():,}", np.where(counts, counts, np.nan), marks),
    ]
    images = []
    for axes, (title, values, style) in zip(grid, maps, strict=True):
        images.append(axes.imshow(values, aspect="auto", interpolation="none", **style))
        axes.set_xticks(*col_ticks, rotation=90)
        axes.set_yticks(*(row_ticks if axes is grid[0] else [[]]))
        axes.spines[:].set(visible=True, color=canvas.GAP)
        canvas.describe(
            axes, title, across.note if axes is grid[1] else "", down.note if axes is grid[0] else ""
        )
    _key(figure, grid[1], images[1], unit, MaxNLocator(4))
    if most > 1:
        _key(figure, grid[2], images[2], "outliers in a block", MaxNLocator(4, integer=True))
    return figure


def _side(model: Model, axis: int, asked: Any) -> _Side:
    size, most, noun = model.shape[axis], (_MOST_ROWS, _MOST_COLS)[axis], ("rows", "columns")[axis]
    if asked is not None:
        labels = (model.table.rows, model.table.cols)[axis]
        return _Side.of(excerpts.positions(labels, asked, noun), size, most, None, noun)
    if model.kind == "ratings":
        level = (model.posterior.row_offsets, model.posterior.levels)[axis]
        counts = excerpts.col_counts(model) if axis else model.row_counts
        return _Side.of(
            np.argsort(-level), size, min(most, _MOST_COLS), counts, f"{noun}, highest level first"
        )
    if axis and size > most and model.rank:
        return _Side.of(np.argsort(-model.subspace.axes[:, 0]), size, most, None, "columns, sorted by pc1")
    return _Side.of(np.arange(size), size, most, None, noun)


def _values(model: Model, rows: NDArray, cols: NDArray) -> tuple[NDArray, NDArray]:
    """The data and the estimate on the modelled scale; a table's columns are brought to one unit."""
    fitted, shape = model.posterior, (len(rows), len(cols))
    seen = as_observations(
        model.scale.modelled(replace(model.table, matrix=excerpts.observed(model, rows, cols)))
    )
    data = np.full(shape, np.nan)
    i, j = excerpts.places(model.shape[0], rows), excerpts.places(model.shape[1], cols)
    data[i[seen.rows], j[seen.cols]] = seen.values
    estimate = fitted.mean(np.repeat(rows, len(cols)), np.tile(cols, len(rows))).reshape(shape)
    if model.kind == "ratings":
        return data, estimate
    estimate[:, ~model.known_cols[cols]] = np.nan
    centres, units = fitted.levels[cols], np.where(fitted.col_units[cols] > 0, fitted.col_units[cols], 1)
    return (data - centres) / units, (estimate - centres) / units


def _colours(model: Model, estimate: NDArray) -> tuple[dict[str, Any], str]:
    unit = "value" if model.kind == "ratings" else "column scales from the centre"
    name, low, high = "RdBu_r", -3.0, 3.0
    if model.kind == "ratings":
        name, (low, high) = "viridis", np.quantile(estimate, [0.005, 0.995])
        if np.isfinite(model.scale.high - model.scale.low) and not model.scale.logged.any():
            low, high = model.scale.low, model.scale.high
    style = {"cmap": colormaps[name].with_extremes(bad=canvas.GAP), "vmin": low, "vmax": high}
    return style, unit + (" (log)" if model.scale.logged.any() else "")


def _outlier_counts(model: Model, down: _Side, across: _Side) -> NDArray:
    flagged, shape = model.review().flagged, (len(down.drawn), len(across.drawn))
    i, j = down.run_of[flagged.rows], across.run_of[flagged.cols]
    return np.bincount((i * shape[1] + j)[(i >= 0) & (j >= 0)], minlength=shape[0] * shape[1]).reshape(shape)


def _key(figure: Any, axes: Any, image: Any, unit: str, ticks: MaxNLocator) -> None:
    bar = figure.colorbar(
        image, cax=axes.inset_axes([0.05, 1.13, 0.9, 0.02]), orientation="horizontal", ticks=ticks
    )
    bar.ax.set_title(unit, fontsize=canvas.SMALL, pad=3, y=1)
    bar.ax.tick_params(labelsize=canvas.SMALL - 1, length=2, pad=1)
    bar.outline.set_visible(False)
