"""Every formulation, over every kind of block."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from backends.torch.devices import DEVICES, strictly
from problems import chunked, frame, planted, triples

import steadyrank as sr
from steadyrank.convex.pipeline import scaled_data

TOL = 1e-3
CALLS = {
    "huber": partial(sr.solve, loss=sr.Huber(0.5), penalty=2e-3),
    "squared": partial(sr.solve, loss=sr.Squared(), penalty=1e-2),
    "absolute": partial(sr.solve, loss=sr.Absolute(), penalty=6e-3),
    "quantile": partial(sr.solve, loss=sr.Quantile(0.8), penalty=3e-3),
    "radius": partial(sr.solve, loss=sr.Huber(0.5), radius=40),
    "bounds": partial(sr.solve, loss=sr.Huber(0.5), penalty=2e-3, bounds=(-1, 1.5)),
    "pcp": sr.pcp,
    "stable": partial(sr.stable_pcp, noise=2.0),
    "sqrt": sr.sqrt_pcp,
    "outlying rows": partial(sr.outlier_pursuit, sparse_penalty=0.3, axis="rows", noise=1.0),
    "outlying columns": partial(sr.outlier_pursuit, sparse_penalty=0.4, noise=1.0),
    "klopp": partial(sr.low_rank_plus_sparse, penalty=3e-3, sparse_penalty=6e-4, sparse_bound=5.0),
    "klopp columns": partial(sr.low_rank_plus_sparse, penalty=6e-3, sparse_penalty=3e-3, sparsity="columns"),
}


def outliers_of(solution):
    part = solution.sparse()
    if hasattr(part, "columns"):
        rows, cols, values = (column.to_numpy() for _, column in part.compute().items())
        part = scipy.sparse.coo_array((values, (rows, cols)), solution.shape)
    return part.toarray() if scipy.sparse.issparse(part) else np.asarray(part)


def assert_agree(solution, reference):
    assert solution.converged
    assert solution.objective == pytest.approx(reference.objective, rel=TOL)
    for part in (sr.Solution.low_rank, outliers_of):
        assert (
            np.linalg.norm(part(solution) - part(reference)) <= 0.1 * np.linalg.norm(part(reference)) + 1e-9
        )


def case(name, share):
    """A matrix, and its solution in the dense block."""
    matrix = planted((130, 45) if list(CALLS).index(name) % 2 else (45, 130), share)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scaled_data, "DENSE_SHARE", 0.0)
        return matrix, CALLS[name](matrix)


@pytest.mark.parametrize("block", ["sparse", "dense on a cluster", "sparse on a cluster"])
@pytest.mark.parametrize("name", CALLS)
def test_every_block_agrees_with_the_dense_one(cluster, name, block):
    matrix, reference = case(name, 0.7 if block == "dense on a cluster" else 0.28)
    data = {"sparse": triples(matrix), "dense on a cluster": chunked(matrix)}.get(block)
    solution = CALLS[name](frame(triples(matrix)) if data is None else data)
    assert_agree(solution, reference)
    assert len(solution.traffic) == (0 if block == "sparse" else 3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("block", ["dense", "sparse"])
@pytest.mark.parametrize("name", CALLS)
def test_every_block_on_a_device_agrees_with_the_dense_one(name, block, device):
    matrix, reference = case(name, 0.7 if block == "dense" else 0.28)
    with strictly():
        assert_agree(CALLS[name](matrix if block == "dense" else triples(matrix), device=device), reference)
