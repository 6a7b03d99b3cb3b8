"""The components: how much they explain, what they are made of, and which rows stray from them."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.model.model import Model
from steadyrank.plot import canvas, excerpts

_HALF = canvas.WIDTH / 2, 3.3
_POINTS, _WORST, _NAMED = 1500, 200, 5
_GROUPS, _LOADINGS = 9, 12
_STRANGE = 3.0


def spectrum(model: Model, *, figure: FigureBase | None = None) -> Any:
    """Each component's share of the variance, and the running total. The rest is noise."""
    figure, (axes,) = canvas.panels(figure, _HALF)
    shares = model.explained_variance_ratio
    numbers = np.arange(1, len(shares) + 1)
    if len(shares):
        steps = np.repeat(numbers, 2) + np.tile([-0.4, 0.4], len(shares))
        # One outline: a patch for each bar is slow at rank 100.
        axes.stairs(
            np.column_stack([shares, 0 * shares]).ravel()[:-1], steps, fill=True, color=canvas.ESTIMATE
        )
        axes.plot(numbers, shares.cumsum(), ".-", color=canvas.OBSERVED, lw=0.8, ms=4, label="running total")
        axes.legend(frameon=False, fontsize=canvas.SMALL, loc="center right")
    axes.set(xlim=(0.3, max(len(shares), 1) + 0.7), ylim=(0, None if len(shares) else 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if shares.sum() > 0.05 else None))
    canvas.describe(axes, f"Rank {len(shares)} explains {shares.sum():.0%} of the variance", "component")
    return figure


def row_scores(model: Model, *, figure: FigureBase | None = None) -> Any:
    """Each row's distance to the subspace against its distance within it.

    Red marks a table's `outlying_rows`, and in ratings the scores above 3.
    The strangest rows are named. Of many rows, the 200 strangest and a sample of the others are drawn.
    """
    model.review()  # a model of choices has no distances, and says so
    return outlier_map(model, excerpts.distances(model.row_scores(parts=True)), figure)


def outlier_map(model: Model, found: dict[str, NDArray], figure: FigureBase | None = None) -> Any:
    """`row_scores`, for a caller that has the scores already."""
    figure, (axes,) = canvas.panels(figure, _HALF)
    scores, x, y = found["score"], found["distance_within"], found["distance_to"]
    worst = excerpts.highest(scores, _WORST)
    rows = np.union1d(canvas.spread(len(scores), _POINTS), worst)
    flags = model.row_flags() if model.kind == "table" else scores > _STRANGE
    strange = flags[rows]
    for chosen, colour, size in (
        (rows[~strange], canvas.ESTIMATE, _dot(rows)),
        (rows[strange], canvas.OUTLIER, _dot(rows) + 2),
    ):
        axes.plot(x[chosen], y[chosen], ".", color=colour, ms=size, mew=0, alpha=0.7)
    axes.margins(0.08)
    named = worst[:_NAMED][flags[worst[:_NAMED]]]
    _name_points(axes, x[named], y[named], excerpts.row_names(model, named))
    verdict = "are flagged" if model.kind == "table" else f"score above {_STRANGE:g}"
    title = f"{np.count_nonzero(flags):,} of {len(scores):,} rows {verdict}"
    canvas.describe(axes, title, "distance within the subspace", "distance to the subspace")
    return figure


def components(
    model: Model, color: Any = None, *, pair: tuple[int, int] = (1, 2), figure: FigureBase | None = None
) -> Any:
    """The rows along a `pair` of components, and the columns that weigh most in each.

    `color` groups the rows: the name of a label column, or one label for each row. Many rows are sampled.
    """
    if len(pair) != 2 or not all(1 <= number <= len(model.subspace.names) for number in pair):
        raise InputError(
            f"pair must be two component numbers from 1 to the rank, {len(model.subspace.names)}, not {pair}"
        )
    rows, picked = canvas.spread(model.shape[0], _POINTS), np.subtract(pair, 1)
    groups = _groups(model, color, rows)
    figure, (axes, *bars) = canvas.panels(
        figure, (canvas.WIDTH, 3.6), (1, 3), gap=1.45, width_ratios=[3.4, 1, 1]
    )
    points = model.subspace.coordinates(model.posterior.row_factors[rows])[:, picked]
    dots = [
        axes.plot(*points[members].T, ".", color=colour, ms=_dot(rows), mew=0, alpha=0.75)[0]
        for members, colour in groups.values()
    ]
    if color is not None:
        style = {
            "fontsize": canvas.SMALL - 1,
            "markerscale": 10 / _dot(rows),
            "handlelength": 0.8,
            "framealpha": 0.7,
        }
        axes.legend(dots, [canvas.literal(group) for group in groups], **style)
    shares = model.explained_variance_ratio
    title = "Rows" if len(rows) == model.shape[0] else f"{len(rows):,} of {model.shape[0]:,} rows"
    canvas.describe(axes, title, *(f"pc{k + 1} ({shares[k]:.0%})" for k in picked))
    for bar, k in zip(bars, picked, strict=True):
        weights = model.subspace.axes[:, k]
        heaviest = excerpts.highest(np.abs(weights), _LOADINGS)[::-1]
        labels = [canvas.literal(name) for name in excerpts.names(model.table.cols, heaviest)]
        bar.barh(np.arange(len(heaviest)), weights[heaviest], color=canvas.ESTIMATE, tick_label=labels)
        bar.xaxis.set_major_locator(MaxNLocator(2))
        canvas.describe(bar, f"pc{k + 1}", "loading")
    return figure


def _dot(rows: NDArray) -> float:
    """A marker size; fewer points get larger ones."""
    return float(np.clip(120 / np.sqrt(len(rows)), 4.5, 10))


def _groups(model: Model, color: Any, rows: NDArray) -> dict[str, tuple[NDArray, str]]:
    """The members and colour of each of the largest groups; the small ones share grey."""
    if color is None:
        return {"": (np.ones(len(rows), bool), canvas.ESTIMATE)}
    if np.ndim(color) == 0:
        given = excerpts.label_column(model, color, "color")[rows].to_list()
    elif len(color) == model.shape[0]:
        given = np.asarray(color)[rows].tolist()
    else:
        raise InputError(f"color has {len(color):,} labels, and the model {model.shape[0]:,} rows")
    labels = np.array([str(label) for label in given])
    largest = sorted(label for label, _ in Counter(labels.tolist()).most_common(_GROUPS))
    colours = (f"C{number}" for number in range(10) if number != 7)  # the eighth is grey
    groups = {label: (labels == label, colour) for label, colour in zip(largest, colours, strict=False)}
    rest = ~np.isin(labels, largest)
    return {"(others)": (rest, canvas.GAP)} | groups if rest.any() else groups


def _name_points(axes: Any, x: NDArray, y: NDArray, labels: list[str]) -> None:
    """A name that would cover an earlier one is left out."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float]] = []
    for point, label in zip(zip(x, y, strict=True), labels, strict=True):
        across, up = (point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)
        if all(abs(across - a) > 0.45 or abs(up - u) > 0.05 for a, u in taken):
            taken.append((across, up))
            side, shift = ("left", 4) if across < 0.6 else ("right", -4)
            style = {"ha": side, "va": "center", "fontsize": canvas.SMALL - 1}
            axes.annotate(canvas.literal(label), point, (shift, 0), textcoords="offset points", **style)
