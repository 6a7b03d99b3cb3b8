"""Penalties, margin constants and oracle bounds, against values worked out another way."""

from math import exp, inf, log, pi, sqrt

import numpy as np
import pytest
from scipy import integrate, stats

import steadyrank as sr
from steadyrank import theory
from steadyrank.datasets import make_sampled

HUBER = sr.Huber(1.345)


def test_penalties_as_printed():
    shape, n, logs = (50, 200), 4000, log(250)
    assert theory.simulation_penalty(shape, n) == pytest.approx(2 * sqrt(logs / (n * 50)))
    assert theory.simulation_sparse_penalty(shape, n) == pytest.approx(2 * logs / n)
    absolute = 2 * ((4 + sqrt(2)) * sqrt(logs / (n * 50)) + 4 * sqrt(log(51)) * logs / n)
    assert theory.worst_case_penalty(shape, n, sr.Absolute(), c0=0.5, eta=3) == pytest.approx(absolute)
    assert theory.worst_case_penalty(shape, n, sr.Huber(2), c0=0.5, eta=3) == pytest.approx(16 * absolute)


def test_rates_agree_with_each_other():
    shape, n = (300, 40), 5000
    rate = theory.frobenius_rate(shape, n, 3)
    assert rate == theory.frobenius_rate(shape[::-1], n, 3) == pytest.approx(900 * log(340) / n)
    assert theory.weak_sparsity_rate(shape, n, 0, 3) == pytest.approx(rate)
    # At the rank of the truth, ||E||_* is sqrt(rank) ||E||_F.
    assert theory.nuclear_rate(shape, n, 3) == pytest.approx(sqrt(3 * 300 * 40 * rate))


@pytest.mark.parametrize("noise", [stats.norm(), stats.t(3), stats.cauchy(), stats.laplace(0, 2)])
@pytest.mark.parametrize("eta", [1, 10])
def test_margin_constants_against_quadrature(noise, eta):
    mass, _ = integrate.quad(noise.pdf, 2 * eta - HUBER.kappa, 2 * eta + HUBER.kappa, epsabs=0)
    assert theory.margin_constant(HUBER, noise, eta=eta) == pytest.approx(mass**-0.5, rel=1e-6)
    assert theory.margin_constant(sr.Absolute(), noise, eta=eta) == pytest.approx(noise.pdf(2 * eta) ** -0.5)


def test_margin_constant_looks_at_both_tails_and_between():
    skewed = stats.gumbel_r()
    mass = skewed.cdf(-1) - skewed.cdf(-3)
    assert theory.margin_constant(sr.Huber(1), skewed, eta=1) == pytest.approx(mass**-0.5, rel=1e-6)
    humps = stats.dweibull(3)
    mass = humps.cdf(0.1) - humps.cdf(-0.1)
    assert theory.margin_constant(sr.Huber(0.1), humps, eta=0.6) == pytest.approx(mass**-0.5, rel=1e-6)


def test_astronomical_constants_are_huge_or_infinite():
    constant = theory.margin_constant(sr.Absolute(), stats.norm(), eta=25)
    assert constant == pytest.approx(exp(625) * (2 * pi) ** 0.25)
    assert theory.margin_constant(HUBER, stats.uniform(-1, 2), eta=10) == inf
    assert theory.worst_case_factor(HUBER, stats.norm(), eta=20) == inf
    assert theory.oracle_bound((80, 80), 6400, 2, HUBER, stats.norm(), c0=1, eta=100).squared_error == inf


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
def test_both_scipy_interfaces():
    new, classic = (theory.margin_constant(HUBER, noise, eta=5) for noise in (stats.Normal(), stats.norm()))
    assert new == pytest.approx(classic)


@pytest.mark.parametrize("loss", [HUBER, sr.Absolute()])
def test_corollaries_follow_from_the_theorems(loss):
    """Theorems 3.1 and 3.2, with the conjugate H of the margin function found on a grid."""
    (p, q), n, rank, eta, delta, tail, excess, noise = (60, 40), 2000, 3, 1.0, 0.3, 7e4, 3e5, stats.t(3)
    level = theory.worst_case_penalty((p, q), n, loss, c0=1, eta=eta)
    penalty, constant = 3 * level, theory.margin_constant(loss, noise, eta=eta)
    u = np.geomspace(1, 1e10, 200_000)

    def conjugate(v):
        return np.max(u * v - u**2 / (2 * constant**2 * p * q))

    star = 8 * eta * (4 * eta + 2 * 1.345 if loss is HUBER else 1) * p * log(p + q) / (3 * n) + level
    rest, under = 2 * penalty * tail, penalty - level
    if loss is HUBER:
        risk = conjugate((level + penalty + delta * under) * 3 * sqrt(rank)) + rest + star
        norm = risk + excess
    else:
        twice = 2 * conjugate((level + penalty) * (1 + delta) * 3 * sqrt(rank))
        risk = (twice + star + 2 * excess + rest) / delta + star + rest
        norm = twice + 2 * (star + excess) + 2 * rest
    options = {"penalty": penalty, "delta": delta, "tail": tail, "oracle_excess": excess}
    bound = theory.oracle_bound((p, q), n, rank, loss, noise, c0=1, eta=eta, **options)
    assert bound.sharp == (loss is HUBER)
    assert (bound.excess_risk, bound.nuclear_error) == pytest.approx((risk, norm / (delta * under)), rel=1e-7)


@pytest.mark.parametrize("loss", [HUBER, sr.Absolute()])
def test_bounds_hold_in_a_simulation(loss):
    sampled = make_sampled((30, 30), 900, noise="t3", bound=2)
    bound = theory.oracle_bound((30, 30), 900, 2, loss, stats.t(3), c0=1, eta=2)
    error = sr.solve(sampled.data, loss, bound.penalty, bounds=(-2, 2)).low_rank() - sampled.low_rank
    assert np.mean(error**2) <= bound.squared_error
    assert np.linalg.norm(error, "nuc") <= bound.nuclear_error
    assert bound.probability > 0.999


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: theory.margin_constant(sr.Squared(), stats.norm(), eta=1), "cover Huber"),
        (lambda: theory.margin_constant(sr.Huber(3), stats.norm(), eta=1), "kappa <= 2 eta"),
        (lambda: theory.margin_constant(sr.Absolute(), stats.norm(1), eta=1), "median 0"),
        (lambda: theory.margin_constant(HUBER, "t3", eta=1), "SciPy distribution"),
        (lambda: theory.margin_constant(HUBER, stats.poisson(3), eta=1), "continuous"),
        (lambda: theory.frobenius_rate((5, 5), 0, 1), "n must"),
        (lambda: theory.frobenius_rate((5, 5), 9, 6), "rank must"),
        (lambda: theory.weak_sparsity_rate((5, 5), 9, 1, 1), "r must"),
        (
            lambda: theory.oracle_bound((9, 9), 50, 1, HUBER, stats.t(3), c0=1, eta=1, penalty=0.1),
            "penalty above",
        ),
        (lambda: theory.observations_needed(2, (9, 9), 1, stats.norm()), "zero matrix"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
