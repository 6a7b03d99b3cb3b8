"""The rates' slopes, and the sample-size advice, against simulation."""

import numpy as np
import pytest
from scipy import stats

import steadyrank as sr
from steadyrank import theory


def planted(shape, values, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((side, len(values))))[0] for side in shape)
    return left * (np.sqrt(np.prod(shape)) * np.asarray(values)) @ right.T


def error_matrix(truth, n, loss, penalty=None, noise=None, seed=1):
    rng = np.random.default_rng(seed)
    rows, cols = (rng.integers(side, size=n) for side in truth.shape)
    values = truth[rows, cols] + (noise or stats.t(3)).rvs(n, random_state=rng)
    penalty = penalty or theory.simulation_penalty(truth.shape, n) * (0.5 if loss == sr.Absolute() else 1)
    return sr.solve(sr.Observations(rows, cols, values, truth.shape), loss, penalty).low_rank() - truth


def slope(rates, errors):
    """1 if the errors follow the rates."""
    return np.polyfit(np.log(rates), np.log(errors), 1)[0]


@pytest.mark.parametrize("loss", [sr.Huber(1.345), sr.Absolute()])
def test_frobenius_and_nuclear_error_over_n(loss):
    truth, sizes = planted((80, 60), [1, 1]), [10_000, 20_000, 40_000, 80_000]
    errors = [error_matrix(truth, n, loss) for n in sizes]
    rates = [theory.frobenius_rate(truth.shape, n, 2) for n in sizes]
    assert slope(rates, [np.mean(error**2) for error in errors]) == pytest.approx(1, abs=0.15)
    rates = [theory.nuclear_rate(truth.shape, n, 2) for n in sizes]
    assert slope(rates, [np.linalg.norm(error, "nuc") for error in errors]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "cases",
    [[((side, side), 2) for side in (30, 60, 120, 240)], [((80, 80), rank) for rank in (1, 2, 4, 8)]],
    ids=["size", "rank"],
)
def test_frobenius_and_nuclear_error_over_size_and_rank(cases):
    n = 60_000
    errors = [error_matrix(planted(shape, [1] * rank), n, sr.Huber(1.345)) for shape, rank in cases]
    rates = [theory.frobenius_rate(shape, n, rank) for shape, rank in cases]
    assert slope(rates, [np.mean(error**2) for error in errors]) == pytest.approx(1, abs=0.15)
    rates = [theory.nuclear_rate(shape, n, rank) for shape, rank in cases]
    assert slope(rates, [np.linalg.norm(error, "nuc") for error in errors]) == pytest.approx(1, abs=0.15)


def test_weak_sparsity_follows_the_corrected_exponent():
    """The printed exponent, 1 - r, would give a slope of a third."""
    r, sizes = 0.8, [10_000, 25_000, 60_000, 150_000]
    truth = planted((80, 80), 2 * np.arange(1, 81) ** (-1 / r))
    size = np.sum(np.linalg.svdvals(truth) ** r)
    errors = [np.mean(error_matrix(truth, n, sr.Huber(1.345)) ** 2) for n in sizes]
    assert slope([theory.weak_sparsity_rate((80, 80), n, r, size) for n in sizes], errors) == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize(
    ("wanted", "shape", "rank", "noise", "signal", "loss"),
    [
        (0.1, (300, 200), 3, stats.t(3), 1, None),
        (2000, (250, 900), 2, stats.cauchy(0, 50), 100, sr.Absolute()),
        (0.2, (1000, 600), 2, stats.norm(), 1, sr.Squared()),
        (0.002, (60, 40), 2, stats.norm(), 1, None),
    ],
)
def test_the_advised_sample_reaches_the_wanted_error(wanted, shape, rank, noise, signal, loss):
    plan = theory.observations_needed(wanted, shape, rank, noise, signal=signal, loss=loss)
    truth = planted(shape, [signal / np.sqrt(rank)] * rank)
    reached = np.mean(error_matrix(truth, plan.n, plan.loss, plan.penalty, noise) ** 2)
    assert reached == pytest.approx(wanted, rel=0.25)
    assert plan.constant * theory.frobenius_rate(shape, plan.n, rank) == pytest.approx(wanted, rel=1e-3)
