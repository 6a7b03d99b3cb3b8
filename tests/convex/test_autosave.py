import signal
import subprocess
import sys

import numpy as np
import pytest
from problems import planted, triples

import steadyrank as sr

LOSS, MATRIX = sr.Huber(0.5), planted((50, 120), 0.25)
KILLED = """
import os, signal, sys
import numpy as np
import steadyrank as sr
from steadyrank.convex.pipeline import autosave

autosave.INTERVAL = 0.0

def kill(step):
    if "iteration 12," in step.detail:
        os.kill(os.getpid(), signal.SIGKILL)

sr.pcp(np.load(sys.argv[1]), tol=1e-4, checkpoint=sys.argv[2], progress=kill)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("share", [0.25, 0.9])
def test_a_killed_run_resumes_to_the_same_answer(tmp_path, share):
    data, path = tmp_path / "data.npy", tmp_path / "run"
    np.save(data, matrix := planted((50, 120), share))
    assert subprocess.run([sys.executable, "-c", KILLED, data, path]).returncode == -signal.SIGKILL
    assert len(np.load(path)["values_0"]) > 0
    resumed, whole = sr.pcp(matrix, tol=1e-4, checkpoint=path), sr.pcp(matrix, tol=1e-4)
    assert resumed.history != whole.history
    assert resumed.objective == pytest.approx(whole.objective, rel=1e-4)
    np.testing.assert_allclose(resumed.low_rank(), whole.low_rank(), atol=0.03)


def test_a_path_resumes_each_stage(tmp_path):
    def interrupt(step):
        if step.done > 0.85:
            raise KeyboardInterrupt

    data = 1e6 * MATRIX
    with pytest.raises(KeyboardInterrupt):
        sr.solve_path(data, sr.Squared(), checkpoint=tmp_path / "run", progress=interrupt)
    resumed, whole = (
        sr.solve_path(data, sr.Squared(), checkpoint=tmp_path / "run"),
        sr.solve_path(data, sr.Squared()),
    )
    assert sum(each.n_iter for each in resumed) < sum(each.n_iter for each in whole)
    assert [each.objective for each in resumed] == pytest.approx([each.objective for each in whole], rel=1e-3)


def nudged():
    matrix = MATRIX.copy()
    matrix.flat[np.nanargmax(matrix)] *= 1 + 1e-12
    return matrix


@pytest.mark.parametrize(
    "change",
    [
        {"data": nudged()},
        {"data": MATRIX[::-1]},
        {"data": MATRIX.T},
        {"loss": sr.Huber(0.6)},
        {"penalty": 4e-3},
        {"bounds": (0, None)},
        {"max_rank": 30},
        {"weights": 1.0 + np.indices(MATRIX.shape)[0]},
        {"norm_weights": (np.full(50, 2.0), np.ones(120))},
    ],
)
def test_another_problem_is_refused(tmp_path, change):
    path = tmp_path / "run"
    problem = {"data": MATRIX, "loss": LOSS, "penalty": 3e-3, "checkpoint": path}
    sr.solve(**problem)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="another problem"):
        sr.solve(**problem | change)
    assert path.read_bytes() == saved


def test_another_form_and_tolerance_are_the_same_problem(tmp_path):
    first = sr.solve(MATRIX, LOSS, 3e-3, checkpoint=tmp_path / "run")
    second = sr.solve(triples(MATRIX), LOSS, 3e-3, tol=1e-2, checkpoint=tmp_path / "run")
    assert second.n_iter == 1 < first.n_iter


def test_other_files_are_refused_and_left_whole(tmp_path):
    sr.pcp(MATRIX[:8], checkpoint=tmp_path / "good")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-40])
    (tmp_path / "text").write_text("1,2,3\n")
    np.savez(tmp_path / "newer.npz", format="steadyrank checkpoint 2")
    np.savez(tmp_path / "pickled.npz", format=np.array([{}]))
    for name in ("cut", "text", "newer.npz", "pickled.npz"):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match="cannot read" if name == "newer.npz" else "not a checkpoint"):
            sr.pcp(MATRIX[:8], checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(FileNotFoundError, match="does not exist"):
        sr.pcp(MATRIX, checkpoint=tmp_path / "absent" / "run", progress=pytest.fail)
