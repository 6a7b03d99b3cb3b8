"""Section 5: the mean squared error of a cell, over sample sizes, on planted matrices."""

from collections.abc import Iterator
from itertools import product
from math import log
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.convex.completion import solve
from steadyrank.convex.pursuit import low_rank_plus_sparse
from steadyrank.core.observations import Observations
from steadyrank.datasets import make_sampled
from steadyrank.losses.cellwise import Absolute, Huber, Squared
from steadyrank.model.fit import fit
from steadyrank.theory.penalties import simulation_penalty, simulation_sparse_penalty
from steadyrank.theory.rates import frobenius_rate, weak_sparsity_rate

Row = dict[str, Any]
Noise = Literal["t3", "gaussian"]

RANK, KAPPA, ETA = 2, 1.345, 10.0
SIZES = (30, 50, 80)
NOISES: tuple[Noise, ...] = ("t3", "gaussian")
CORRUPTED_SHARE = 0.05
PENALTIES = {"printed": 1.0, "half": 0.5}
WEAK_POWERS = {"weak r=0.5": 0.5, "weak r=0.8": 0.8}
# The paper's sample sizes span a factor of 3: too little to tell two exponents apart.
_WEAK_REACH = 16


class Setting(NamedTuple):
    """`model` is "low rank" (the paper's 1.4), "corrupted" (its 1.9), or a key of WEAK_POWERS."""

    model: str
    noise: Noise
    p: int
    n: int
    estimators: tuple[str, ...]


def least_sample(p: int) -> float:
    return 3 * p * RANK * log(p)


def settings(points: int) -> Iterator[Setting]:
    *smaller, largest = SIZES
    curves: list[tuple[str, Noise, int, tuple[str, ...]]] = [
        ("low rank", "t3", p, ("huber",)) for p in smaller
    ]
    for noise in NOISES:
        curves.append(("low rank", noise, largest, ("huber", "squared", "absolute", "klopp", "fit")))
        curves.append(("corrupted", noise, largest, ("huber", "absolute", "klopp", "fit")))
    for model, noise, p, estimators in curves:
        for n in np.linspace(least_sample(p), p * p, points):
            yield Setting(model, noise, p, round(n), estimators)
    for model, n in product(
        WEAK_POWERS, np.geomspace(least_sample(largest), _WEAK_REACH * largest**2, points)
    ):
        yield Setting(model, "t3", largest, round(n), ("huber",))


def measure(setting: Setting, runs: int, seed: int) -> Iterator[Row]:
    """A row for each estimator and penalty. All see the same data, and a run keeps its truth as n grows."""
    drawn = [draw(setting, np.random.default_rng([seed, run])) for run in range(runs)]
    rate = np.mean([_rate(setting, truth) for truth, _ in drawn])
    for estimator in setting.estimators:
        for penalty in ["none"] if estimator == "fit" else PENALTIES:
            errors, gaps = [], []
            for truth, data in drawn:
                estimate, gap = _estimate(data, estimator, penalty)
                errors.append(np.mean((estimate - truth) ** 2))
                gaps.append(gap)
            yield dict(zip(Setting._fields[:-1], setting[:-1], strict=True)) | {
                "estimator": estimator,
                "penalty": penalty,
                "runs": runs,
                "error": np.mean(errors),
                "standard_error": np.std(errors, ddof=1) / np.sqrt(runs),
                "rate": rate,
                "largest_gap": None if estimator == "fit" else max(gaps),
            }


def draw(setting: Setting, rng: np.random.Generator) -> tuple[NDArray, Observations]:
    shape = setting.p, setting.p
    matrix_rng, sample_rng = rng.spawn(2)
    sampled = make_sampled(shape, setting.n, rank=RANK, noise=setting.noise, bound=ETA, seed=sample_rng)
    truth = shown = sampled.low_rank
    cells = sampled.data.rows, sampled.data.cols
    noise = sampled.data.values - truth[cells]
    if setting.model == "corrupted":
        shown = np.where(matrix_rng.random(shape) < CORRUPTED_SHARE, ETA, truth)
    elif setting.model in WEAK_POWERS:
        left, right = np.linalg.qr(matrix_rng.standard_normal((2, *shape)))[0]
        truth = left * np.arange(1, setting.p + 1) ** (-1 / WEAK_POWERS[setting.model]) @ right.T
        truth = shown = truth * (ETA / np.abs(truth).max())
    return truth, Observations(*cells, shown[cells] + noise, shape)


def _rate(setting: Setting, truth: NDArray) -> float:
    shape = setting.p, setting.p
    if (r := WEAK_POWERS.get(setting.model)) is None:
        return frobenius_rate(shape, setting.n, RANK)
    return weak_sparsity_rate(shape, setting.n, r, float(np.sum(np.linalg.svdvals(truth) ** r)))


def _estimate(data: Observations, estimator: str, penalty: str) -> tuple[NDArray, float]:
    """The whole matrix, and the duality gap."""
    if estimator == "fit":
        return fit(data, progress=False).predict(*np.indices(data.shape)), np.nan
    weight = PENALTIES[penalty] * simulation_penalty(data.shape, len(data))
    options: dict[str, Any] = {"bounds": (-ETA, ETA), "progress": False}
    if estimator == "klopp":
        sparse_penalty = simulation_sparse_penalty(data.shape, len(data))
        solution = low_rank_plus_sparse(data, weight, sparse_penalty, sparse_bound=ETA, **options)
    elif estimator == "absolute":  # at a residual of 1 its slope is half that of the other two
        solution = solve(data, Absolute(), weight / 2, **options)
    else:
        solution = solve(data, Huber(KAPPA) if estimator == "huber" else Squared(), weight, **options)
    return solution.low_rank(), solution.gap
