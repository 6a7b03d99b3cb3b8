import time

import numpy as np
import pytest
from distributed import Client
from problems import chunked, frame, planted, triples

import steadyrank as sr
from steadyrank.convex.pipeline import autosave

SEEN = triples(planted((400, 60), 0.2))
LONG = {"loss": sr.Absolute(), "penalty": 2e-3, "tol": 1e-5}
ENDLESS = LONG | {"tol": 1e-15, "max_iter": 10**9}


def iteration(step):
    return int(step.detail.split()[1].rstrip(",")) if step.detail else 0


def assert_idle_soon(cluster):
    deadline = time.monotonic() + 60
    while cluster.busy():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def interrupt_at(count):
    def progress(step):
        if iteration(step) >= count:
            raise KeyboardInterrupt

    return progress


def test_ctrl_c_ends_every_member(cluster):
    with pytest.raises(KeyboardInterrupt):
        sr.solve(frame(SEEN), **ENDLESS, progress=interrupt_at(1))
    assert_idle_soon(cluster)


def test_an_error_on_one_worker_ends_every_member(cluster):
    data = frame(SEEN)
    with pytest.raises(ValueError, match="weights must be finite"):
        sr.solve(data, **ENDLESS, weights=398.5 - data.i)
    assert_idle_soon(cluster)


def test_a_checkpoint_moves_between_a_cluster_and_one_machine(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(autosave, "INTERVAL", 0.0)
    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        sr.solve(frame(SEEN), **ENDLESS, progress=interrupt_at(8), checkpoint=path)
    assert len(np.load(path)["left_0"]) == 400
    local = sr.solve(SEEN, **LONG | {"tol": 1e-3}, checkpoint=path)
    assert local.objective == pytest.approx(sr.solve(SEEN, **LONG | {"tol": 1e-3}).objective, rel=1e-3)
    with pytest.raises(ValueError, match="another problem"):
        sr.solve(frame(SEEN.take(np.arange(1, len(SEEN)))), **LONG, checkpoint=path)


def test_a_killed_worker_is_survived(cluster, monkeypatch):
    monkeypatch.setattr(autosave, "INTERVAL", 0.0)
    before, steps = sr.solve(frame(SEEN), sr.Huber(1), 1e-2), []
    victim = next(worker for worker in cluster.workers if worker.poll() is None)

    def kill(step):
        steps.append(step)
        if iteration(step) == 3:
            victim.kill()

    try:
        solution = sr.solve(frame(SEEN), **LONG, progress=kill)
    finally:
        victim.kill()
        victim.wait()
    try:
        cold = sr.solve(SEEN, **LONG)
        assert [step.task for step in steps].count("sharing out") == 2
        assert len(solution.traffic) == 2
        assert solution.history[0].gap < cold.history[0].gap  # it went on from the saved factors
        assert solution.objective == pytest.approx(cold.objective, rel=LONG["tol"])
        with pytest.raises(ConnectionError, match="was lost"):
            before.sparse().compute()
    finally:
        cluster.add_workers(1)


@pytest.mark.parametrize("form", [lambda matrix: frame(triples(matrix)), chunked])
def test_workers_in_one_process_do_not_block_each_other(form):
    matrix = planted((60, 20), 0.6)
    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None):
        solution = sr.solve(form(matrix), sr.Huber(1), 1e-2)
    assert solution.objective == pytest.approx(sr.solve(matrix, sr.Huber(1), 1e-2).objective, rel=1e-3)
