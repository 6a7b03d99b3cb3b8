"""Inputs, outputs, options and refusals of the exact calls on a device."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from problems import chunked, planted, triples

import steadyrank as sr
from steadyrank.backends.torch import device as devices
from steadyrank.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
MATRIX, THIN = planted((40, 60), 0.8), planted((40, 60), 0.25)
huber = partial(sr.solve, loss=sr.Huber(0.5), penalty=4e-3)


def host(part):
    if isinstance(part, torch.Tensor):
        return part.cpu().to_dense().numpy()
    return part.toarray() if scipy.sparse.issparse(part) else part


def assert_agree(solution, reference):
    assert solution.objective == pytest.approx(reference.objective, rel=1e-3)
    for name in ("low_rank", "sparse"):
        found, expected = (host(getattr(each, name)()) for each in (solution, reference))
        assert found.dtype == expected.dtype
        assert np.linalg.norm(found - expected) <= 0.05 * np.linalg.norm(expected)


def as_coo(seen, device):
    indices, values = (
        torch.tensor(a, device=device) for a in (np.stack([seen.rows, seen.cols]), seen.values)
    )
    return torch.sparse_coo_tensor(indices, values, seen.shape, device=device, check_invariants=True)


@pytest.mark.parametrize(
    "matrix", [MATRIX, THIN, MATRIX.T.astype(np.float32)], ids=["full", "thin", "single"]
)
@pytest.mark.parametrize("form", ["dense", "coo", "csr"])
def test_tensors_in_give_tensors_out(device, matrix, form):
    data = torch.tensor(matrix, device=device, requires_grad=True)
    if form != "dense":
        data = as_coo(triples(matrix), device)
        data = data.to_sparse_csr() if form == "csr" else data
    solution, rows = huber(data), torch.arange(40, device=device)
    predicted = solution.predict(rows[:, None], [0, 5])
    for part in (solution.U, solution.s, solution.Vt, solution.low_rank(), solution.sparse(), predicted):
        assert part.device == data.device and not part.requires_grad
    assert solution.sparse().is_sparse == (form != "dense")
    assert_agree(solution, huber(matrix))
    np.testing.assert_allclose(host(predicted), host(solution.low_rank())[:40, [0, 5]], atol=1e-5)
    with pytest.raises(ValueError, match="rows holds 100"):
        solution.predict(rows + 100, 0)


@pytest.mark.parametrize("data", [MATRIX[::-1], THIN, triples(MATRIX), triples(THIN)])
def test_numpy_in_gives_numpy_out(device, data):
    solution, reference = pickle.loads(pickle.dumps(huber(data, device=device))), huber(data)
    assert all(type(part) is np.ndarray for part in (solution.U, solution.s, solution.Vt))
    assert type(solution.sparse()) is type(reference.sparse())
    assert_agree(solution, reference)


def test_the_result_does_not_follow_changes_to_the_tensor(device):
    data = torch.tensor(MATRIX, device=device)
    solution = sr.pcp(data)
    np.testing.assert_array_equal(host(data), MATRIX)
    data.zero_()
    assert_agree(solution, sr.pcp(MATRIX))


OPTIONS = {
    "weights": {"weights": np.random.default_rng(0).integers(0, 3, MATRIX.shape)},
    "norm weights": {"norm_weights": (np.linspace(0.5, 2, 40), np.linspace(1.5, 1, 60))},
    "box off zero": {"bounds": (0.2, 2), "solver": "factored"},
    "dense box off zero": {"bounds": (0.2, None)},
    "idle box": {"bounds": (-99, 99), "solver": "factored"},
    "double precision": {"tol": 1e-6},
    "rank zero": {"penalty": 10.0},
    "rank zero, factored": {"penalty": 10.0, "solver": "factored"},
    "rank cap": {"max_rank": 30},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(device, name):
    assert_agree(huber(MATRIX, device=device, **OPTIONS[name]), huber(MATRIX, **OPTIONS[name]))


@pytest.mark.parametrize("data", [1e9 * MATRIX, 1e-9 * THIN, np.zeros((5, 4)), np.ones((1, 7)), np.eye(1)])
def test_odd_units_and_shapes(device, data):
    assert sr.pcp(data, device=device).objective == pytest.approx(sr.pcp(data).objective, rel=1e-3)


@pytest.mark.parametrize("absent", ["missing", "zero"])
def test_repeated_cells(device, absent):
    seen = triples(THIN)
    seen = seen.take(np.r_[: len(seen), :200, :50])
    seen = sr.Observations(seen.rows, seen.cols, seen.values + np.linspace(0, 1, len(seen)), seen.shape)
    klopp = partial(sr.low_rank_plus_sparse, penalty=4e-3, sparse_penalty=1e-3)
    for call in (huber, klopp, partial(klopp, sparsity="rows")):
        assert_agree(call(as_coo(seen, device), absent=absent), call(seen, absent=absent))
    with pytest.raises(ValueError, match="observed more than once"):
        sr.pcp(as_coo(seen, device))


@pytest.mark.parametrize("matrix", [MATRIX, THIN])
def test_paths_and_warm_starts_cross_between_host_and_device(device, matrix):
    tensor = torch.tensor(matrix, device=device)
    path, reference = (sr.solve_path(data, sr.Huber(0.5))[4] for data in (tensor, matrix))
    assert path.penalty == pytest.approx(reference.penalty, rel=1e-3)
    assert_agree(path, reference)
    cold = huber(matrix, penalty=path.penalty)
    for data, start in ((tensor, path), (tensor, reference), (matrix, path)):
        warm = huber(data, penalty=path.penalty, warm_start=start)
        assert warm.n_iter <= cold.n_iter
        assert_agree(warm, cold)


@pytest.mark.parametrize("options", [{}, {"solver": "factored"}, OPTIONS["weights"]])
def test_a_checkpoint_moves_between_host_and_device(device, tmp_path, options):
    call = partial(huber, checkpoint=tmp_path / "run.npz", **options)
    first = call(MATRIX, device=device)
    for resumed in (call(MATRIX), call(MATRIX, device=device)):
        assert resumed.history[0].rank == first.rank
        assert_agree(resumed, first)
    with pytest.raises(ValueError, match="another problem"):
        call(MATRIX[::-1], device=device)


def test_reduced_precision_is_off_during_a_solve_and_restored(device):
    seen = set()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            solution = huber(
                MATRIX, device=device, progress=lambda _: seen.add(torch.backends.cuda.matmul.fp32_precision)
            )
        assert (seen, torch.get_float32_matmul_precision()) == ({"ieee"}, "medium")
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_agree(solution, huber(MATRIX))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (MATRIX, {"device": "gpu"}, "device must be 'cuda'"),
        (MATRIX, {"device": "mps"}, "no float64"),
        (MATRIX, {"device": "cuda:99"}, "CUDA"),
        (MATRIX, {"device": "cpu", "solver": "proximal_gradient"}, "NumPy only"),
        (chunked(MATRIX), {"device": "cpu"}, "Dask data"),
        (torch.ones(3), {}, "2-D matrix"),
        (torch.ones(3, 3, dtype=torch.complex64), {}, "real numbers"),
        (torch.full((3, 3), torch.nan), {}, "no observed value"),
        (torch.ones(0, 3), {}, "no observed value"),
        (torch.tensor([[1, 2], [-torch.inf, torch.nan]]), {}, "infinity in row 1, column 0"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        huber(data, **options)


@pytest.mark.parametrize(("free", "message"), [(100, "the data needs"), (30_000, "solving .* needs")])
def test_too_little_device_memory(device, monkeypatch, free, message):
    monkeypatch.setattr(devices, "free_bytes", lambda _: free)
    with pytest.raises(MemoryError, match=f"{message} .* on {device}.*float32"):
        huber(THIN, device=device)


def test_a_device_that_fills_up_midway(device):
    def fill(step):
        raise torch.OutOfMemoryError

    with pytest.raises(MemoryError, match="ran out of memory"):
        huber(MATRIX, device=device, progress=fill)


@pytest.mark.parametrize("command", [["decompose"], ["solve", "--kappa", "0.5", "--penalty", "4e-3"]])
def test_command_line(device, tmp_path, capsys, command):
    np.save(tmp_path / "data.npy", MATRIX)
    words = [*command, str(tmp_path / "data.npy"), "--device", device]
    assert main([*words, "--out", str(tmp_path / "out")]) == 0
    reference = sr.pcp(MATRIX) if command == ["decompose"] else huber(MATRIX)
    assert np.load(tmp_path / "out/factors.npz")["s"][:3] == pytest.approx(reference.s[:3], rel=1e-2)
    assert main([*words, "--workers", "2"]) != 0
    assert "--device works in one process" in capsys.readouterr().err


def test_a_thin_noisy_matrix_takes_the_same_path_as_on_the_host(device):
    """It is thresholded from its whole Gram matrix, with the mean set aside."""
    rng = np.random.default_rng(0)
    data = 80 + rng.standard_normal((3000, 8)) @ rng.standard_normal((8, 80))
    data += 0.3 * rng.standard_normal(data.shape) + 30 * (rng.random(data.shape) < 0.03)
    solution, reference = sr.pcp(data, device=device), sr.pcp(data)
    assert_agree(solution, reference)
    assert abs(solution.n_iter - reference.n_iter) <= 3
