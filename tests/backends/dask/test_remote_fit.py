import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from problems import chunked, frame, planted, triples

import steadyrank as sr
from steadyrank.report import write_report

LOG = triples(planted((600, 150), 0.2))
TRUTH = planted((600, 150), 1.0)
TABLE = planted((500, 12), 0.85) * np.geomspace(0.1, 1000, 12) + np.arange(12)


def everywhere(model):
    return model.predict(*np.indices(model.shape))


def distance(model, other, unit=1.0):
    return np.median(np.abs(everywhere(model) - everywhere(other)) / unit)


def flagged(model):
    found = model.outliers()
    return set(zip(found["row"].tolist(), found["col"].tolist(), strict=True))


def test_ratings_match_a_local_fit_and_the_model_serves(cluster, tmp_path):
    local, fitted = sr.fit(LOG), sr.fit(frame(LOG))
    fitted.save(tmp_path / "model")
    model = sr.load(tmp_path / "model")
    assert model.kind == "ratings"
    np.testing.assert_allclose(model.explained_variance[:3], local.explained_variance, rtol=1e-3)
    assert model.explained_variance_ratio[3:].sum() < 1e-4  # the cells held out may let a faint factor pass
    assert distance(model, local) < 0.005  # a tenth of the noise
    assert np.array_equal(everywhere(model), everywhere(fitted))
    assert len(flagged(model) ^ flagged(local)) < 0.05 * len(flagged(local))
    assert len(model.table.matrix) == model.summary().outliers
    assert model.summary().observations == len(LOG)
    values = dict(zip(zip(LOG.rows, LOG.cols, strict=True), LOG.values, strict=True))
    assert all(values[line.row, line.col] == line.value for line in model.outliers().itertuples())
    parts = [sr.fit(data, rank=3).row_scores(parts=True) for data in (frame(LOG), LOG)]
    for name in "distance_to", "distance_within", "rarity":  # a cluster's scores have no lockstep
        assert np.corrcoef(parts[0][name], parts[1][name])[0, 1] > 0.95
    np.testing.assert_allclose(model.row_scores(parts=True)["rarity"], local.row_scores(parts=True)["rarity"])
    distances = model.column_scores(parts=True)["distance_to"], local.column_scores(parts=True)["distance_to"]
    np.testing.assert_allclose(*distances, rtol=0.15)
    low, high = model.interval(*np.indices(model.shape))
    assert 0.82 < np.mean((low < TRUTH) & (high > TRUTH)) < 0.93
    assert model.components().shape == (150, model.rank)
    assert len(model.recommend([1], 3, include_seen=True)) == 3
    new = pd.DataFrame({"i": 9999, "j": LOG.cols[LOG.rows == 5], "y": LOG.values[LOG.rows == 5]})
    np.testing.assert_allclose(model.transform(new).iloc[0], model.transform().iloc[5], atol=0.2)
    assert not set(model.fold_in(new).recommend()["col"]) & set(new["j"])
    write_report(model.fold_in(frame(LOG).compute()), tmp_path / "report.html")
    for needs_data in (model.impute, model.clean, model.recommend, lambda: model.outliers(0.01)):
        with pytest.raises(ValueError, match=r"stayed on the cluster.*the rows that you want"):
            needs_data()
    for needs_data in (model.low_rank, lambda: write_report(model, tmp_path / "report.html")):
        with pytest.raises(ValueError, match="stayed on the cluster"):
            needs_data()


def test_a_table_matches_a_local_fit(cluster):
    data = np.column_stack([TABLE, np.full(500, 7.0), np.exp(TABLE[:, 0])])
    data[:170] = np.nan  # all that the first worker gets
    coded, options = np.nan_to_num(data, nan=-999), {"missing": -999, "log": [13]}
    local, model = sr.fit(coded, **options), sr.fit(chunked(coded), **options)
    assert model.kind == "table"
    np.testing.assert_array_equal(model.posterior.col_units, local.posterior.col_units)
    assert distance(model, local, local.posterior.col_units) < 0.02
    filled, expected = model.fold_in(data[200:]).impute(), local.impute()[200:]
    assert np.median((np.abs(filled - expected) / local.posterior.col_units)[np.isnan(data[200:])]) < 0.03


def test_wide_stars_are_shared_by_rows_and_get_their_range(cluster):
    stars = np.clip(np.round(3 + planted((60, 400), 0.3)), 1, 5)
    stars[:20] = np.minimum(stars[:20], 4)
    local, model = sr.fit(stars), sr.fit(chunked(stars))
    assert model.summary().bounds == local.summary().bounds == (1, 5)
    assert distance(model, local) < 0.06


def test_a_rare_value_survives_the_sampling_of_columns(cluster):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((1500, 1)) * np.ones(6) + 0.1 * rng.standard_normal((1500, 6))
    data[:, 4:], data[[3, 1400], 4], data[700, 5] = 0, 5, 5

    def thin(size):
        from steadyrank.factor import scaling

        scaling.SAMPLE, scaling._LEAST_SAMPLE = size

    cluster.client.run(thin, (600, 100))
    try:
        model = sr.fit(da.from_array(data, chunks=400))
    finally:
        cluster.client.run(thin, (2_000_000, 500))
    assert model.posterior.likelihood.floors[4] > 0
    assert model.posterior.likelihood.floors[5] == 0
    np.testing.assert_allclose(model.posterior.col_units[:4], 1, rtol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "convex"}, "takes no Dask data"),
        ({"rank": 151}, "between 1 and 150"),
        ({"long": ["i", "j", "z"]}, "long needs three"),
        ({"index": "i"}, "do not apply"),
        ({"log": True}, "log needs values of 0 or more"),
    ],
)
def test_refusals(cluster, options, message):
    with pytest.raises(ValueError, match=message):
        sr.fit(frame(LOG), **options)


def test_a_checkpoint_moves_between_a_cluster_and_one_machine(cluster, tmp_path):
    local = sr.fit(LOG, checkpoint=tmp_path / "here")
    sr.fit(frame(LOG), checkpoint=tmp_path / "there")
    for data, name in ((frame(LOG), "here"), (LOG, "there")):
        steps = []
        assert distance(sr.fit(data, checkpoint=tmp_path / name, progress=steps.append), local) < 0.005
        assert next(step.done for step in steps if step.task == "fit") > 0.3
    with pytest.raises(ValueError, match="another problem"):
        sr.fit(frame(LOG), seed=1, checkpoint=tmp_path / "here")


def test_a_killed_worker_is_survived(cluster):
    data, steps = planted((12_000, 30), 0.8) * np.geomspace(1, 100, 30), []
    victim = next(worker for worker in cluster.workers if worker.poll() is None)

    def kill(step):
        steps.append(step)
        if step.done > 0.6:
            victim.kill()

    try:
        model = sr.fit(da.from_array(data, chunks=2000), progress=kill)
    finally:
        victim.kill()
        victim.wait()
        cluster.add_workers(1)
    _, restart = (place for place, step in enumerate(steps) if step.task == "sharing out")
    assert steps[restart + 1].done > 0.2  # it went on from a save
    local = sr.fit(data)
    assert distance(model, local, local.posterior.col_units) < 0.01


def test_a_long_table_is_learned_from_a_sample_by_workers_in_one_process(monkeypatch):
    monkeypatch.setattr("steadyrank.factor.settings.SETTINGS.enough", 6000)
    monkeypatch.setattr("steadyrank.factor.settings.SETTINGS.enough_per_column", 100)
    monkeypatch.setattr("steadyrank.factor.scaling.SAMPLE", 6000)
    data = planted((2000, 12), 0.9) * np.geomspace(1, 100, 12)
    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None):
        model = sr.fit(da.from_array(data, chunks=500))
    local = sr.fit(data)
    assert distance(model, local, local.posterior.col_units) < 0.02
