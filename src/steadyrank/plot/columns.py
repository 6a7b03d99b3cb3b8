"""Single columns: their observations against the estimate and its interval."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.observations import Observations
from steadyrank.model.model import Model
from steadyrank.plot import canvas, excerpts

_COLUMNS, _MOST_COLUMNS = 3, 40
_WINDOW, _MOST_ROWS = 200, 5000


def traces(
    model: Model,
    columns: Any = None,
    rows: Any = None,
    *,
    level: float = 0.9,
    figure: FigureBase | None = None,
) -> Any:
    """Columns in the data's units, with the estimate, its interval at `level`, filled gaps and outliers.

    `columns` and `rows` take labels, or a slice of positions. By default a table shows the columns with
    the worst outliers, each around its worst; ratings show the fullest columns, by rising estimate.
    """
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9; it is {level}")
    table = model.table
    cols = _telling_columns(model) if columns is None else excerpts.positions(table.cols, columns, "columns")
    asked = None if rows is None else excerpts.positions(table.rows, rows, "rows")
    if len(cols) > _MOST_COLUMNS or (asked is not None and len(asked) > _MOST_ROWS):
        raise InputError(
            f"traces draws at most {_MOST_COLUMNS} columns and {_MOST_ROWS:,} rows; select fewer"
        )
    size = canvas.WIDTH, 0.45 + 1.75 * len(cols)
    figure, grid = canvas.panels(figure, size, (len(cols), 1), margins=(0.75, 0.35, 0.25, 0.55), gap=0.6)
    model.require_data("this plot")
    by_estimate = asked is None and model.kind == "ratings"
    for axes, col in zip(grid, cols, strict=True):
        name = f"{table.layout.long[1]} " if table.layout.long else ""
        title = canvas.literal(f"{name}{table.cols.name(col)}", 60)
        lines = _by_estimate(model, col) if by_estimate else _window(model, col) if asked is None else asked
        _trace(axes, model, lines, col, level)
        if by_estimate:
            axes.set_xticks([])
            title += f": {len(lines)} of its rows, by rising estimate"
        else:
            axes.set_xticks(*canvas.ticks(lines, 6, partial(excerpts.row_names, model)))
        canvas.describe(axes, title)
    grid[0].legend(
        loc="lower right",
        bbox_to_anchor=(1, 1.12),
        ncols=5,
        frameon=False,
        fontsize=canvas.SMALL,
        borderpad=0,
    )
    return figure


def _telling_columns(model: Model) -> NDArray:
    """Those of the worst outliers, then the fullest."""
    worst = model.review().flagged.cols[:10_000].tolist() if model.kind == "table" else []
    if len(set(worst)) < _COLUMNS:
        worst += excerpts.highest(excerpts.col_counts(model), _COLUMNS).tolist()
    return np.array([col for col in dict.fromkeys(worst) if model.known_cols[col]][:_COLUMNS])


def _window(model: Model, col: int) -> NDArray:
    flagged, height = model.review().flagged, model.shape[0]
    worst = flagged.rows[flagged.cols == col]
    start = max(min(int(worst[0]) - _WINDOW // 2, height - _WINDOW), 0) if len(worst) else 0
    return np.arange(start, min(start + _WINDOW, height))


def _by_estimate(model: Model, col: int) -> NDArray:
    rows = np.unique(excerpts.observed(model, np.arange(model.shape[0]), np.array([col])).rows)
    rows = rows[canvas.spread(len(rows), _WINDOW)]
    return rows[np.argsort(model.posterior.mean(rows, np.full(len(rows), col)))]


def _trace(axes: Any, model: Model, rows: NDArray, col: int, level: float) -> None:
    x, cols, place = np.arange(len(rows)), np.full(len(rows), col), excerpts.places(model.shape[0], rows)
    ends = (model.posterior.mean(rows, cols), *model.posterior.interval(rows, cols, level))
    mean, low, high = (model.scale.restored(values, cols) for values in ends)
    seen, flagged = excerpts.observed(model, rows, np.array([col])), model.review().flagged
    gaps = np.setdiff1d(x, place[seen.rows])
    far = (flagged.cols == col) & (place[flagged.rows] >= 0)
    spikes = Observations(flagged.rows[far], flagged.cols[far], model.table.values.flat[flagged.places[far]])
    axes.fill_between(
        x, low, high, color=canvas.ESTIMATE, alpha=0.2, lw=0, label=f"{100 * level:g}% interval"
    )
    axes.plot(x, mean, color=canvas.ESTIMATE, lw=0.9, label="estimate")
    axes.plot(place[seen.rows], seen.values, ".", color=canvas.OBSERVED, ms=3, label="observed")
    axes.plot(gaps, mean[gaps], "o", color=canvas.ESTIMATE, mfc="white", ms=3.5, mew=0.8, label="filled gap")
    axes.set_xmargin(0.005)
    axes.ticklabel_format(axis="y", useOffset=False)
    _mark_outliers(
        axes, place[spikes.rows], spikes.values, low.min(initial=np.inf), high.max(initial=-np.inf)
    )


def _mark_outliers(axes: Any, x: NDArray, values: NDArray, low: float, high: float) -> None:
    """One that would flatten the rest stands at the edge, with its value."""
    reach = high - low or np.inf
    shown = np.clip(values, low - reach, high + reach)
    axes.plot(x, shown, "o", color=canvas.OUTLIER, ms=4.5, label="outlier")
    if len(beyond := np.flatnonzero(shown != values)):
        axes.set_ylim(shown.min(initial=low) - 0.15 * reach, shown.max(initial=high) + 0.15 * reach)
    named: list[int] = []
    for k in beyond:
        if any(abs(x[k] - other) < 0.09 * axes.get_xlim()[1] for other in named):
            continue
        named.append(x[k])
        text = f"{'↑' if values[k] > shown[k] else '↓'} {values[k]:.4g}"
        style = {"color": canvas.OUTLIER, "fontsize": canvas.SMALL, "va": "center"}
        axes.annotate(text, (x[k], shown[k]), (5, 0), textcoords="offset points", **style)
