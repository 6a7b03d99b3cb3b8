import signal
import subprocess
import sys

import numpy as np
import pytest

import steadyrank as sr

KILLED = """
import os, signal, sys
import numpy as np
import steadyrank as sr

def kill(step):
    if step.done > 0.6:
        os.kill(os.getpid(), signal.SIGKILL)

sr.fit(np.load(sys.argv[1]), checkpoint=sys.argv[2], progress=kill)
"""


def planted(shape, share):
    rng = np.random.default_rng(0)
    data = (
        rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1])) + rng.standard_t(3, shape) / 3
    )
    return np.where(rng.random(shape) < share, data, np.nan)


@pytest.mark.parametrize(
    "data", [planted((400, 120), 0.25), planted((400, 15), 0.9)], ids=["ratings", "table"]
)
def test_a_killed_fit_resumes_to_the_same_answer(tmp_path, data):
    np.save(tmp_path / "data.npy", data)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path / "data.npy", tmp_path / "run"], check=False
    )
    assert killed.returncode == -signal.SIGKILL
    all_steps, steps = [], []
    whole = sr.fit(data, progress=all_steps.append)
    resumed = sr.fit(data, checkpoint=tmp_path / "run", progress=steps.append)
    assert len(steps) < len(all_steps)
    np.testing.assert_allclose(resumed.low_rank(), whole.low_rank(), rtol=0, atol=1e-9)


def test_other_problems_and_other_files_are_refused_and_kept(tmp_path):
    data, path = planted((80, 10), 0.9), tmp_path / "run"
    sr.fit(data, checkpoint=path)
    saved = path.read_bytes()
    for other, options in (
        (data[::-1], {}),
        (data + 1, {}),
        (data, {"rank": 2}),
        (data, {"kind": "ratings"}),
    ):
        with pytest.raises(ValueError, match="another problem"):
            sr.fit(other, checkpoint=path, **options)
    with pytest.raises(ValueError, match="has the format"):
        sr.solve(data, sr.Huber(1), 1e-2, checkpoint=path)
    with pytest.raises(ValueError, match="no checkpoint"):
        sr.fit(data, method="convex", checkpoint=path)
    assert path.read_bytes() == saved
    path.write_bytes(saved[:200])
    with pytest.raises(ValueError, match="damaged"):
        sr.fit(data, checkpoint=path)
