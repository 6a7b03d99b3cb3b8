import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from problems import planted

import steadyrank as sr
from steadyrank.convex.pipeline.footprint import least_bytes
from steadyrank.core import memory

CAPPED = """
import resource
import numpy as np, psutil
import steadyrank as sr

rng = np.random.default_rng(0)
def problem(count):
    return sr.Observations(*rng.integers(300, size=(2, count), dtype=np.int32), rng.random(count, np.float32))

small, large = problem(2_000), problem(6_000_000)
sr.solve(small, sr.Huber(1), 0.01, solver="factored")
cap = psutil.Process().memory_info().vms + 100_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert sr.solve(small, sr.Huber(1), 0.01, solver="factored").converged
try:
    sr.solve(large, sr.Huber(1), 0.01)
except MemoryError as error:
    print(error)
"""


def peak_of(call):
    call()  # compiles
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_work_is_refused_under_a_cap():
    message = subprocess.run(
        [sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True
    ).stdout
    assert "solving 6,000,000 observations of a 300 x 300 matrix needs 121 MB" in message
    assert "use a cluster" in message


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/one", ("jobs/memory.max", "jobs/memory.current", "inactive_file")),
        (
            "4:memory:/outer",
            ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_container_limit_counts(tmp_path, monkeypatch, membership, files):
    limit, used = tmp_path / files[0], tmp_path / files[1]
    limit.parent.mkdir()
    limit.write_text("50000000\n")
    used.write_text("45000000\n")
    limit.with_name("memory.stat").write_text(f"anon 1\n{files[2]} 15000000\n")
    (tmp_path / "membership").write_text(f"3:cpu:/\n{membership}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(MemoryError, match="needs 30 MB and 20 MB is free; wait"):
        memory.require_memory(30e6, "this", "wait")


def test_ids_taken_for_positions_are_refused_with_the_cause(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**10)
    with pytest.raises(MemoryError, match="number those in use consecutively"):
        sr.solve(sr.Observations([0, 2_000_000_000], [0, 1], [1.0, 2.0]), sr.Huber(1), 0.1)


def test_a_sparse_solve_takes_about_what_is_estimated():
    rng, count = np.random.default_rng(0), 1_500_000
    rows, cols = (rng.integers(side, size=count, dtype=np.int32) for side in (3000, 2000))
    data = sr.Observations(rows, cols, rng.standard_normal(count, np.float32) + 3)
    _, peak = peak_of(lambda: sr.solve(data, sr.Huber(2), 2e-4))
    assert 1 <= peak / least_bytes(data, count, dense=False) < 1.5


@pytest.mark.parametrize("transposed", [False, True])
def test_a_mapped_file_is_not_copied(tmp_path, transposed):
    rng = np.random.default_rng(0)
    matrix = 1e5 * rng.standard_normal((4000, 2)) @ rng.standard_normal((2, 1000))
    np.save(tmp_path / "data.npy", np.ascontiguousarray(matrix.T) if transposed else matrix)
    mapped = np.load(tmp_path / "data.npy", mmap_mode="r")
    solution, peak = peak_of(lambda: sr.solve(mapped, sr.Huber(1e5), 1.0))
    assert peak < 11 * matrix.size  # the solver's two float32 arrays, and not a third
    assert solution.objective == pytest.approx(sr.solve(matrix, sr.Huber(1e5), 1.0).objective, rel=1e-3)


def test_a_mapped_file_gives_the_same_parts(tmp_path):
    np.save(tmp_path / "data.npy", matrix := planted((40, 70), 0.8))
    mapped = np.load(tmp_path / "data.npy", mmap_mode="r")
    np.testing.assert_allclose(sr.pcp(mapped).sparse(), sr.pcp(matrix).sparse(), atol=1e-3)
    assert sr.solve_path(mapped, sr.Huber(1))[0].penalty == pytest.approx(
        sr.solve_path(matrix, sr.Huber(1))[0].penalty
    )
