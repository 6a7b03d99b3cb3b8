import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import steadyrank as sr
from steadyrank import plot

PICTURES = [getattr(plot, name) for name in plot.__all__]


@pytest.fixture(scope="module")
def sensors():
    return sr.datasets.make_sensors(150, spikes=0.01)


@pytest.fixture(scope="module")
def model(sensors):
    return sr.fit(sensors.table, missing=-200)


def maps(figure):
    return [axes.images[0].get_array().filled(np.nan) for axes in figure.axes[:3]]


def lines(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_heat_maps_show_each_gap_and_planted_spike_in_its_place(sensors, model):
    data, estimate, outliers = maps(plot.heatmaps(model))
    assert_array_equal(np.isnan(data), sensors.table[:, 2:].to_numpy() == -200)
    assert np.corrcoef(estimate[:, 8], sensors.clean["pressure_pa"])[0, 1] > 0.98
    for row, col in sensors.spikes.rows():
        assert outliers[row, list(model.columns).index(col)] == 1


def test_a_part_is_chosen_by_label_or_slice(model):
    whole = maps(plot.heatmaps(model))[0]
    assert_array_equal(
        maps(plot.heatmaps(model, slice(10, 20), ["wind_ms", "co_ppm"]))[0], whole[10:20, [9, 0]]
    )


def test_a_large_table_loses_no_outlier():
    model = sr.fit(sr.datasets.make_sensors(1500).table, missing=-200)
    data, _, outliers = maps(plot.heatmaps(model))
    assert len(data) < 1500
    assert np.nansum(outliers) == len(model.outliers())


def test_traces_are_in_the_data_units_also_on_a_log_scale(sensors):
    model = sr.fit(sensors.table, missing=-200, log=["pressure_pa"])
    drawn, column = lines(plot.traces(model, "pressure_pa").axes[0]), sensors.table["pressure_pa"].to_numpy()
    assert_array_equal(drawn["observed"][:, 1], column[column != -200])
    assert_array_equal(drawn["filled gap"][:, 0], np.flatnonzero(column == -200))
    assert_allclose(drawn["estimate"][:, 1], sensors.clean["pressure_pa"], atol=400)


def test_an_enormous_outlier_stands_at_the_edge_with_its_value(sensors):
    values = sensors.clean[:, 2:].to_numpy().copy()
    values[70, 1] = 1e12
    axes = plot.traces(sr.fit(values)).axes[0]
    assert axes.get_ylim()[1] < 500
    assert axes.texts[0].get_text() == "↑ 1e+12" and axes.texts[0].xy[0] == 70


def test_spectrum_and_components_draw_the_model(model):
    assert_allclose(
        lines(plot.spectrum(model).axes[0])["running total"][:, 1], model.explained_variance_ratio.cumsum()
    )
    axes = plot.components(model, ["a", "_b"] * 75, pair=(2, 1)).axes[0]
    assert [text.get_text() for text in axes.get_legend().texts] == ["_b", "a"]
    assert_allclose(axes.lines[1].get_xydata(), model.transform()["pc2", "pc1"].to_numpy()[::2])


def test_a_rating_log_is_never_made_dense():
    rng, side = np.random.default_rng(0), 5000
    rows, cols = rng.integers(side, size=(2, 20_000))
    model = sr.fit(sr.Observations(rows, cols, rng.normal(size=20_000), (side, side)), kind="ratings", rank=2)
    model.row_scores()
    tracemalloc.start()
    for picture in PICTURES:
        picture(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < side * side


@pytest.mark.parametrize("picture", PICTURES)
def test_pictures_draw_on_a_given_figure_and_dollars_start_no_formula(sensors, picture):
    names = {name: rf"$\bad{{{number}$" for number, name in enumerate(sensors.table.columns[2:])}
    part = (figure := Figure(figsize=(10, 12))).subfigures(2)[1]
    assert picture(sr.fit(sensors.table.rename(names), missing=-200), figure=part) is part
    figure.savefig(png := io.BytesIO(), dpi=40)
    assert png.getvalue().startswith(b"\x89PNG")


def test_pyplot_is_not_imported():
    code = "import sys, steadyrank.report; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (plot.traces, {"columns": ["co_ppm", "radon"]}, "'radon'"),
        (plot.traces, {"level": 90}, "level"),
        (plot.heatmaps, {"rows": slice(0, 0)}, "rows selects nothing"),
        (plot.components, {"color": "batch"}, "'batch'.*'site'"),
        (plot.components, {"color": [1, 2]}, "2 labels"),
        (plot.components, {"pair": (0, 1)}, "pair"),
    ],
)
def test_bad_arguments_are_named(model, picture, options, message):
    with pytest.raises(ValueError, match=message):
        picture(model, **options)
