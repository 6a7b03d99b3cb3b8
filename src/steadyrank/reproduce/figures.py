"""The paper's figures and ours. Each has the printed penalty above, and half of it below."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from steadyrank.plot.canvas import ESTIMATE, OBSERVED, OUTLIER, SMALL, WIDTH, describe, panels
from steadyrank.reproduce import phase
from steadyrank.reproduce.simulations import NOISES, PENALTIES, SIZES, WEAK_POWERS, least_sample

_STYLES = {
    "huber": ("Huber", ESTIMATE, "o"),
    "squared": ("squared", OBSERVED, "s"),
    "klopp": ("low rank + sparse", "#e08214", "^"),
    "absolute": ("absolute", "#8073ac", "D"),
    "fit": ("sr.fit (no penalty to set)", "#1b7837", "v"),
}
_NOISE_NAMES = {"t3": "Student t3 noise", "gaussian": "Gaussian noise"}
_RATE_FACTORS = {"t3": 1.68, "gaussian": 1.1}  # the paper's
_ERROR = "mean squared error of a cell"


def _compare(errors: pl.DataFrame, model: str, estimators: Sequence[str]) -> Figure:
    figure, grid = _grid(NOISES, errors.filter(model=model, p=SIZES[-1]))
    for axes, penalty, noise, rows in grid:
        rows = rows.filter(noise=noise)
        for estimator in estimators:
            _curve(axes, rows.filter(estimator=estimator), *_STYLES[estimator])
        if model == "low rank":
            _oracle(axes, rows.filter(estimator="huber"), noise)
        axes.set_ylim(bottom=0)
        _finish(axes, f"{_NOISE_NAMES[noise]}, {model}", penalty)
    return figure


def _sizes(errors: pl.DataFrame) -> Figure:
    figure, grid = _grid((False, True), errors.filter(model="low rank", noise="t3", estimator="huber"))
    for axes, penalty, rescaled, rows in grid:
        for p, (_, colour, marker) in zip(SIZES, _STYLES.values(), strict=False):
            curve = rows.filter(p=p).with_columns(pl.col("n") / (least_sample(p) if rescaled else 1))
            _curve(axes, curve, f"p = q = {p}", colour, marker)
        if rescaled:
            _oracle(axes, curve, "t3")
        axes.set_ylim(bottom=0)
        _finish(
            axes,
            f"Huber, {_NOISE_NAMES['t3']}",
            penalty,
            "n / (3 p rank log p)" if rescaled else "observations n",
        )
    return figure


def _weak_sparsity(errors: pl.DataFrame) -> Figure:
    figure, grid = _grid(list(WEAK_POWERS), errors)
    for axes, penalty, model, rows in grid:
        rows, r = rows.filter(model=model), WEAK_POWERS[model]
        _curve(axes, rows, *_STYLES["huber"])
        n, last = rows["n"].to_numpy(), rows["error"][-1]
        for exponent, label, line in (
            (1 - r / 2, "1 - r/2 (Lemma 4.1)", "-."),
            (1 - r, "1 - r (printed)", ":"),
        ):
            axes.loglog(n, last * (n[-1] / n) ** exponent, line, color=OUTLIER, label=f"exponent {label}")
        for axis in axes.xaxis, axes.yaxis:
            axis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axis.set_major_formatter("{x:g}")
        _finish(axes, f"Weak sparsity, r = {r}", penalty)
    return figure


def phase_transition(recoveries: pl.DataFrame) -> Figure:
    figure, (axes,) = panels(None, (5.5, 4.2))
    ranks, shares = (recoveries[name].unique().sort() for name in ("rank", "error_share"))
    recovered = (
        recoveries.sort("error_share", "rank")["recovered"].to_numpy().reshape(len(shares), len(ranks))
    )
    mesh = axes.pcolormesh(ranks, shares, recovered, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(mesh, ax=axes).ax.tick_params(labelsize=SMALL)
    describe(
        axes,
        f"Share of exact recoveries by PCP, {phase.SIDE} x {phase.SIDE}",
        "rank",
        "share of cells in error",
    )
    return figure


def _grid(
    columns: Sequence[Any], errors: pl.DataFrame
) -> tuple[Figure, list[tuple[Any, str, Any, pl.DataFrame]]]:
    """A panel for each penalty and column: its axes, those two, and the rows of `errors` for the penalty."""
    figure, grid = panels(None, (WIDTH, 6.4), (len(PENALTIES), len(columns)), gap=0.8)
    return figure, [
        (axes, penalty, column, errors.filter(pl.col("penalty").is_in([penalty, "none"])))
        for axes, (penalty, column) in zip(grid, product(PENALTIES, columns), strict=True)
    ]


def _curve(axes: Any, rows: pl.DataFrame, label: str, colour: str, marker: str) -> None:
    axes.errorbar(
        *rows["n", "error", "standard_error"], label=label, color=colour, marker=marker, ms=4, lw=1.2
    )


def _oracle(axes: Any, rows: pl.DataFrame, noise: str) -> None:
    factor = _RATE_FACTORS[noise]
    axes.plot(rows["n"], factor * rows["rate"], "-.", color=OUTLIER, label=f"{factor} x oracle rate")


def _finish(axes: Any, title: str, penalty: str, x: str = "observations n") -> None:
    describe(axes, f"{title}; {penalty} penalty", x, _ERROR)
    axes.legend(fontsize=SMALL, frameon=False)


CURVES: dict[str, Callable[[pl.DataFrame], Figure]] = {
    "figure1.png": partial(_compare, model="low rank", estimators=("huber", "squared")),
    "figure2.png": _sizes,
    "figure3.png": partial(_compare, model="low rank", estimators=("huber", "klopp")),
    "figure4.png": partial(_compare, model="corrupted", estimators=("huber", "klopp")),
    "others.png": partial(_compare, model="low rank", estimators=("huber", "absolute", "fit")),
    "others-corrupted.png": partial(_compare, model="corrupted", estimators=("huber", "absolute", "fit")),
    "weak-sparsity.png": _weak_sparsity,
}
