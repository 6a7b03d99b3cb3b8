"""Fill the page's template."""

import base64
import io
import os
import warnings
from typing import Any

import jinja2
import matplotlib
import numpy as np
from numpy.typing import NDArray

import steadyrank
from steadyrank import plot
from steadyrank.core.atomic import atomic_path
from steadyrank.model.fraud import pushed_labels
from steadyrank.model.model import Model
from steadyrank.model.scores import ROW_FALSE_ALARM
from steadyrank.plot.excerpts import distances
from steadyrank.plot.subspace import outlier_map
from steadyrank.report import listings

# Text stays text, so the browser's fonts draw any script. The salt makes equal models give equal files.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "steadyrank",
    "svg.image_inline": True,
    "text.usetex": False,
}


def write_report(model: Model, path: str | os.PathLike[str], *, title: str = "steadyrank report") -> None:
    """Write one HTML file, with its pictures inside and no scripts, of bounded size."""
    with atomic_path(path) as temporary:
        temporary.write_text(_page(model, title), encoding="utf-8", errors="replace")


def _page(model: Model, title: str) -> str:
    model.require_data("the report", "write it for fold_in of the rows that you want")
    row_scores = distances(model.row_scores(parts=True))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as"] = format
    template = environment.get_template("page.html")
    return template.render(
        title=title,
        version=steadyrank.__version__,
        summary=model.summary(lists=False),
        long=model.table.layout.long,
        missing=model.missing,
        empty_rows=np.count_nonzero(model.row_counts == 0),
        pictures=_pictures(model, row_scores),
        cells=[] if model.kind == "choices" else listings.worst_cells(model),
        groups=listings.groups(model),
        pushed=pushed_labels(model),
        flagged_rows=np.count_nonzero(model.row_flags()) if model.kind == "table" else None,
        rows_by_chance=ROW_FALSE_ALARM * np.count_nonzero(model.row_counts),
        rows=listings.worst_rows(model, row_scores),
        columns=listings.worst_columns(model),
    )


def _pictures(model: Model, row_scores: dict[str, NDArray]) -> dict[str, str]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figures = {"spectrum": plot.spectrum(model)}
        if model.kind != "choices":
            figures |= {"heatmaps": plot.heatmaps(model), "traces": plot.traces(model)}
            figures["row_scores"] = outlier_map(model, row_scores)
        if model.clock and not model.timeless:
            figures["timeline"] = plot.timeline(model)
        if model.rank > 1:
            figures["components"] = plot.components(model)
        return {name: _address(figure) for name, figure in figures.items()}


def _address(figure: Any) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
