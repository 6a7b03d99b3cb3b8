"""Figures, colours and labels that all pictures share."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase
from numpy.typing import NDArray

WIDTH = 10.0
ESTIMATE, OBSERVED, OUTLIER, GAP = "#2166ac", "#3a3f47", "#d1261d", "#c9ccd1"
SMALL = 8
_LONGEST_LABEL = 20


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def panels(
    figure: FigureBase | None,
    size: tuple[float, float],
    shape: tuple[int, int] = (1, 1),
    *,
    margins: tuple[float, float, float, float] = (0.75, 0.55, 0.25, 0.35),
    gap: float = 0.0,
    **options: Any,
) -> tuple[Any, list[Any]]:
    """A figure and its axes. `margins` are left, bottom, right and top, in inches, as is the `gap`.

    Labels are cut to fit these margins: a layout engine would take longer than the drawing.
    """
    if figure is None:
        figure = Picture(figsize=size)
        figure.set_layout_engine("none")
    width, height = figure.bbox.size / figure.dpi  # type: ignore[attr-defined]
    left, bottom, right, top = margins
    room = {
        "left": left / width,
        "bottom": bottom / height,
        "right": 1 - right / width,
        "top": 1 - top / height,
    }
    inner = {"hspace": (height - bottom - top, shape[0]), "wspace": (width - left - right, shape[1])}
    room |= {name: gap * count / (span - gap * (count - 1)) for name, (span, count) in inner.items()}
    grid = list(figure.subplots(*shape, squeeze=False, gridspec_kw=room, **options).flat)
    for axes in grid:
        axes.tick_params(labelsize=SMALL, length=2)
        axes.locator_params(nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def describe(axes: Any, title: str, x: str = "", y: str = "") -> None:
    axes.set_title(title, fontsize=10, loc="left", y=1)  # a fixed y spares measuring the ticks
    axes.set_xlabel(x, fontsize=SMALL + 1)
    axes.set_ylabel(y, fontsize=SMALL + 1)


def literal(label: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's label, short, on one line, and never read as a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    if len(text) > longest:
        text = f"{text[: longest - 7]}…{text[-6:]}"
    return text.replace("$", r"\$")


def ticks(positions: NDArray, most: int, names: Callable[[NDArray], list[str]]) -> tuple[NDArray, list[str]]:
    """At most `most` evenly spaced places among `positions`, and their labels."""
    places = np.arange(0, len(positions), -(-len(positions) // most))
    return places, [literal(name) for name in names(positions[places])]


def spread(size: int, most: int) -> NDArray:
    """At most `most` evenly spaced positions below `size`."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.int64)
