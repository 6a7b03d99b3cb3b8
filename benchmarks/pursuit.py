"""The robust PCA family beside pyrpca and the machine's memory speed."""

import tracemalloc

import numpy as np
from common import header, line, run, timed
from scipy.io import loadmat

import steadyrank as sr


def planted(shape, rank, share, seed):
    """The model of Candès, Li, Ma and Wright: Gaussian factors of variance 1 / n, and errors of +-1."""
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1])) / max(shape)
    errors = (rng.random(shape) < share) * rng.choice([-1.0, 1.0], shape)
    return truth, errors


def escalator(folder):
    return np.ascontiguousarray(loadmat(folder / "video/escalator.mat")["X"], dtype=float)


def objective(data, low_rank):
    return np.linalg.svd(low_rank, compute_uv=False).sum() + np.abs(data - low_rank).sum() / np.sqrt(
        max(data.shape)
    )


def pyrpca(folder, seed):
    from pyrpca import rpca_pcp_ialm

    header("matrix", "pcp, s", "pyrpca, s", "speed-up", "our objective over theirs")
    for name, data in (
        ("planted 1000 x 1000, rank 50", sum(planted((1000, 1000), 50, 0.05, seed))),
        ("escalator", escalator(folder)),
    ):
        ours, solution = timed(lambda: sr.pcp(data), 3)
        theirs, (peer, _) = timed(lambda: rpca_pcp_ialm(data, max(data.shape) ** -0.5, verbose=False))
        line(name, ours, theirs, theirs / ours, f"{solution.objective / objective(data, peer) - 1:+.0e}")


def memory(folder, seed):
    header(
        "planted 4000 x 4000, rank 5, 10% errors",
        "s",
        "in copies of the matrix",
        "peak memory with the input / input",
    )
    for dtype in (np.float64, np.float32):
        data = sum(planted((4000, 4000), 5, 0.1, seed)).astype(dtype)
        other = data.copy()
        copy, _ = timed(lambda: np.copyto(other, data), 10)
        seconds, _ = timed(lambda: sr.pcp(data), 3)
        tracemalloc.start()
        sr.pcp(data)
        line(dtype.__name__, seconds, seconds / copy, 1 + tracemalloc.get_traced_memory()[1] / data.nbytes)
        tracemalloc.stop()


def family(folder, seed):
    header("time over pcp's", "pcp, s", "stable_pcp", "sqrt_pcp", "outlier_pursuit")
    exact, noise = (
        sum(planted((1000, 1000), 50, 0.05, seed)),
        np.random.default_rng(seed).standard_normal((1000, 1000)),
    )
    for name, data, sigma in (
        ("planted", exact, 1e-6),
        ("planted with noise", exact + 1e-3 * noise, 1e-3),
        ("escalator", escalator(folder), 3.0),
    ):
        base, _ = timed(lambda: sr.pcp(data), 3)
        others = (
            lambda: sr.stable_pcp(data, sigma * np.sqrt(data.size)),
            lambda: sr.sqrt_pcp(data),
            lambda: sr.outlier_pursuit(data),
        )
        line(name, base, *(timed(other, 2)[0] / base for other in others))


def recovery(folder, seed):
    header(
        "n",
        "rank",
        "errors",
        "rank found",
        "cells with the wrong support",
        "relative error of L",
        "iterations",
        "s",
    )
    for share in (0.05, 0.1):
        for n in (500, 1000, 2000, 3000):
            truth, errors = planted((n, n), n // 20, share, seed)
            data = truth + errors
            seconds, solution = timed(lambda: sr.pcp(data), 2)
            wrong = np.count_nonzero((solution.sparse() != 0) != (errors != 0))
            error = np.linalg.norm(solution.low_rank() - truth) / np.linalg.norm(truth)
            line(n, n // 20, f"{share:.0%}", solution.rank, wrong, f"{error:.1e}", solution.n_iter, seconds)


if __name__ == "__main__":
    run(__doc__, pyrpca, memory, family, recovery)
