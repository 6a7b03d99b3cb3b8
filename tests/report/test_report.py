import base64
import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import steadyrank as sr
from steadyrank.report import write_report

LABELS = ["<script>document.title='ran'</script>", r"$\frac{$", "=1+1", "{{ 7*7 }}", "温度", "a\x00\nb"]
NOISE = np.random.default_rng(0).standard_normal((40, 6))
# The report has no scripts of its own, so the frame around it reports what the browser made of it.
PROBE = """<iframe src="report.html" width="%d" height="800"></iframe><pre id="out"></pre><script>
onload = () => { const page = frames[0].document, root = page.documentElement;
  out.textContent = [page.title, page.scripts.length, [...page.images].filter(i => i.naturalWidth).length,
    root.scrollWidth <= root.clientWidth, page.querySelector("#modelled .name").innerText].join("|") }
</script>"""


def page(model, folder):
    write_report(model, folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def listing(text, name):
    table = re.search(f'<table id="{name}">.*?</table>', text, re.DOTALL)[0]
    heading, *lines = ([cell.text for cell in line] for line in ElementTree.fromstring(table).iter("tr"))
    return [dict(zip(heading, line, strict=True)) for line in lines]


def pictures(text):
    return [base64.b64decode(data) for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', text)]


@pytest.fixture(scope="module")
def sensors():
    return sr.datasets.make_sensors(300)


@pytest.fixture(scope="module")
def odd_labels(sensors):
    names = dict(zip(sensors.table.columns[2:], LABELS, strict=False))
    return sr.fit(sensors.table.rename(names).with_columns(site=pl.lit("<img src=x>")), missing=-200)


def test_a_table_report_names_the_columns_the_errors_and_the_planted_spikes(sensors, tmp_path):
    model = sr.fit(sensors.table, missing=-200)
    text, summary = page(model, tmp_path), model.summary()
    modelled, left_out = re.search("<dt>Modelled(.*)<dt>Left out(.*?)</dd>", text, re.DOTALL).groups()
    assert all(f">{name}<" in modelled for name in sensors.table.columns[2:])
    assert ">time<" in left_out and ">site<" in left_out
    assert f"{summary.held_out_error:.3g}<" in text and f"{summary.baseline_error:.3g}<" in text
    spikes = {
        (f"{sensors.table['time'][row]:%Y-%m-%d %H:%M}", col): sensors.table[col][row]
        for row, col in sensors.spikes.rows()
    }
    for line in listing(text, "cells")[:5]:
        assert float(line["value"]) == spikes[line["time"], line["column"]]
    assert len(listing(text, "columns")) == 10
    assert not re.search(r"(src|href)=\"(?!data:)|url\(|@import", text)


def test_a_ratings_report_lists_the_fake_accounts(tmp_path):
    ratings = sr.datasets.make_ratings(200, 100, 8000, fake_users=4)
    listed = {line["user"] for line in listing(page(sr.fit(ratings.log, long=True), tmp_path), "rows")}
    assert listed >= set(ratings.fake_users)


def test_a_saved_model_gives_the_same_file(odd_labels, tmp_path):
    odd_labels.save(tmp_path / "model")
    assert page(sr.load(tmp_path / "model"), tmp_path) == page(odd_labels, tmp_path)


def test_the_pictures_stay_inside_whatever_matplotlibrc_says(odd_labels, tmp_path):
    usual = page(odd_labels, tmp_path)
    with matplotlib.rc_context({"svg.image_inline": False}):
        assert page(odd_labels, tmp_path) == usual


@pytest.mark.filterwarnings("error")
def test_labels_stay_text(odd_labels, tmp_path):
    text = page(odd_labels, tmp_path)
    assert "<script" not in text and "<img src=x" not in text
    assert all(label in html.unescape(text) for label in LABELS[:5])
    drawn = set(ElementTree.fromstring(pictures(text)[0]).itertext())
    assert drawn >= {*LABELS[1:5], "a  b"}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    "data",
    [
        NOISE,
        NOISE[:1],
        NOISE[:, :1],
        np.ones((5, 3)),
        np.pad(NOISE, 1, constant_values=np.nan),
        scipy.sparse.random_array((60, 200), density=0.05, random_state=0),
        pd.DataFrame(NOISE, pd.MultiIndex.from_product([range(20), ["a", "b"]])).assign(note=None, tag="x"),
        pd.DataFrame(NOISE, pd.date_range("2024", periods=40, tz="Europe/Rome")),
        sr.datasets.make_sensors(50, gaps=0).table.to_arrow(),
        sr.datasets.make_sensors(50, gaps=0).table.drop("site").unpivot(index="time"),
    ],
    ids=["noise", "row", "column", "constant", "empty lines", "sparse", "tuples", "zoned", "arrow", "long"],
)
def test_every_form_of_data_gets_a_whole_page(data, tmp_path):
    text = page(sr.fit(data, long=isinstance(data, pl.DataFrame) or None), tmp_path)
    assert len([ElementTree.fromstring(picture) for picture in pictures(text)]) >= 4
    assert listing(text, "rows") and not re.search(r"\bnan\b", re.sub('src="[^"]*"', "", text))


def test_the_page_does_not_grow_with_the_data(sensors, tmp_path):
    model = sr.fit(sensors.table, missing=-200)
    sizes = [len(page(model.fold_in(sr.datasets.make_sensors(n).table), tmp_path)) for n in (3000, 30_000)]
    assert sizes[1] < 1.2 * sizes[0] < 1_500_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1100, 380])
def test_a_browser_shows_every_picture_and_runs_nothing(odd_labels, tmp_path, width):
    page(odd_labels, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE % width)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run([*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120)
    found = html.unescape(re.search('<pre id="out">(.*?)</pre>', done.stdout.decode())[1])
    assert found.split("|") == ["steadyrank report", "0", "5", "true", LABELS[0]]
