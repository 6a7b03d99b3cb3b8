"""Draw the manual's pictures from synthetic data: python docs/images/draw.py. Needs chromium on PATH."""

import contextlib
import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from sklearn.model_selection import cross_val_predict

import steadyrank as sr

HERE = Path(__file__).resolve().parent


def example(page):
    """The names that a page's first example defines."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (HERE.parent / page).read_text("utf-8"), re.DOTALL)[1], names)
    return names


def shrink(png, name):
    image = Image.open(png).convert("RGB")
    image.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(HERE / name, optimize=True)


def save(figure, name):
    figure.savefig(png := io.BytesIO(), dpi=90)
    shrink(png, name)


def sensors():
    model, figure = sr.fit(sr.datasets.make_sensors().table, missing=-200), Figure((10, 7.1))
    top, bottom = figure.subfigures(2, height_ratios=[5, 2.1])
    sr.plot.heatmaps(model, slice(0, 168), figure=top)
    sr.plot.traces(model, "no2_ppb", figure=bottom)
    save(figure, "sensors.png")


def ratings():
    model, figure = sr.fit(sr.datasets.make_ratings(fake_users=5).log, long=True), Figure((10, 8))
    top, bottom = figure.subfigures(2, height_ratios=[4.9, 3.1])
    sr.plot.heatmaps(model, figure=top)
    spectrum_and_scores(model, bottom)
    save(figure, "ratings.png")


def omics():
    model, figure = example("omics.md")["model"], Figure((10, 6.4))
    top, bottom = figure.subfigures(2, height_ratios=[3.5, 2.9])
    sr.plot.components(model, "group", figure=top)
    spectrum_and_scores(model, bottom)
    save(figure, "omics.png")


def spectrum_and_scores(model, figure):
    left, right = figure.subfigures(1, 2)
    sr.plot.spectrum(model, figure=left)
    sr.plot.row_scores(model, figure=right)


def scikit_learn():
    page, figure = example("scikit-learn.md"), Figure((10, 3.3), layout="constrained")
    steps = page["SimpleImputer"](), sr.RobustImputer(replace_outliers=True), sr.RobustPCA(3)
    for axes, step in zip(figure.subplots(1, 3, sharey=True), steps, strict=True):
        pipeline = page["make_pipeline"](step, page["Ridge"]())
        axes.axline((0, 0), slope=1, color="0.7", lw=1)
        axes.plot(page["y"], cross_val_predict(pipeline, page["X"], page["y"], cv=3), ".", c="#2166ac", ms=3)
        axes.set_title(repr(step), fontsize=10)
        axes.set(xlabel="y", ylabel="held-out prediction")
        axes.label_outer()
    save(figure, "scikit-learn.png")


def report():
    example("report.md")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --user-data-dir=profile --hide-scrollbars"
    flags += " --window-size=1040,1260 --screenshot=report.png"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = Path("report.html").resolve().as_uri()
    subprocess.run(["chromium", *flags.split(), page], check=True, capture_output=True)
    shrink("report.png", "report.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for draw in sensors, ratings, omics, scikit_learn, report:
            draw()
