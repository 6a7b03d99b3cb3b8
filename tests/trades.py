"""Clean synthetic tables in the shapes of several trades. None is Gaussian factors plus noise."""

import numpy as np


def shop_sales(rng, n):
    """Counts, with weekends and a few days of sale."""
    days = np.arange(n)
    demand = (1 + 0.6 * (days % 7 > 4)) * np.where(days % 90 == 45, 8, 1) * rng.lognormal(0, 0.15, n)
    return rng.poisson(np.outer(demand, rng.lognormal(3, 1.2, 12)))


def stock_returns(rng, n):
    """Calm years and a crash."""
    volatility = np.exp(np.convolve(rng.standard_normal(n), 0.18 * 0.97 ** np.arange(100), "same"))
    market = np.outer(rng.standard_t(4, n), rng.uniform(0.6, 1.5, 15))
    return 0.01 * volatility[:, None] * (market + 0.7 * rng.standard_t(6, (n, 15)))


def questionnaire(rng, n):
    """Five-point answers, an age, an income and two yes-or-no questions."""
    trait, age = rng.standard_normal((n, 1)), rng.integers(18, 85, n)
    answers = np.clip(np.round(3.4 + trait + 0.7 * rng.standard_normal((n, 7))), 1, 5)
    income = np.round(rng.lognormal(10 + 0.3 * trait[:, 0], 0.8), -2)
    return np.c_[answers, age, income, age > 65, rng.random(n) < 0.03]


def blood_tests(rng, n):
    """In a few patients three liver enzymes are many times their usual level."""
    liver = np.where(rng.random(n) < 0.05, rng.uniform(1.5, 3.5, n), 0.3 * rng.standard_normal(n))
    enzymes = np.exp(liver[:, None] * [1, 0.9, 0.7] + 0.15 * rng.standard_normal((n, 3))) * [25, 22, 30]
    blood, kidney = rng.standard_normal((2, n, 1))
    red = [14, 42, 4.7] * (1 + 0.09 * blood + 0.025 * rng.standard_normal((n, 3)))
    waste = [0.9, 15] * np.exp(0.3 * kidney + 0.12 * rng.standard_normal((n, 2)))
    return np.c_[enzymes, red, waste, rng.normal(140, 2, n), rng.lognormal(0.5, 1.2, n)]


def web_servers(rng, n):
    """Processors that saturate, delays that then soar, and errors that are mostly 0."""
    load = (1.1 + np.sin(np.arange(n) / 23)) * rng.lognormal(0, 0.3, n)
    busy = np.minimum(30 * load[:, None] * rng.normal(1, 0.05, (n, 3)), 100)
    delays = 2000 / (105 - busy) * rng.lognormal(0, 0.08, (n, 3))
    return np.c_[
        rng.poisson(500 * load[:, None], (n, 3)),
        busy,
        delays,
        rng.poisson(np.maximum(load - 2.5, 0.001) * 20),
    ]


def wind_farm(rng, n):
    """Power is exactly 0 in a calm and at its limit in a gale."""
    wind = 7 * rng.weibull(2, (n, 1)) * rng.normal(1, 0.05, (n, 10))
    return np.round(2000 * np.clip((wind**3 - 50) / 1500, 0, 1))


def budgets(rng, n):
    """Firms of all sizes; the last column is the total."""
    parts = np.round(rng.lognormal(6, 1.5, (n, 1)) * rng.dirichlet([80, 50, 40, 30, 20, 20, 10], n), 2)
    return np.c_[parts, parts.sum(axis=1)]


def rain_gauges(rng, n):
    weather = rng.standard_normal((n, 1)) + 0.3 * rng.standard_normal((n, 9))
    return np.round(6 * np.maximum(weather - 0.5, 0) ** 1.6, 1)


def insurance(rng, n):
    """Most policies have no claim, and a few claims are huge."""
    value, age = rng.lognormal(9.5, 0.6, n), rng.integers(18, 80, n)
    claims = rng.poisson(0.15, n)
    premiums = value[:, None] * [0.03, 0.01, 0.004] * rng.lognormal(0, 0.1, (n, 3))
    return np.c_[
        value,
        premiums,
        age,
        np.maximum(age - 18 - rng.poisson(3, n), 0),
        claims,
        claims * rng.lognormal(7, 1.4, n),
    ]


def rivers(rng, n):
    """Floods that reach every gauge."""
    runoff = np.convolve(rng.pareto(2, n) * (rng.random(n) < 0.2), 0.8 ** np.arange(30))[:n] + 0.2
    return (
        runoff[:, None] ** rng.uniform(0.85, 1.15, 8)
        * rng.lognormal(3, 1, 8)
        * rng.lognormal(0, 0.08, (n, 8))
    )


def meters(rng, n):
    """Running totals."""
    return np.round(
        np.cumsum(rng.gamma(2, 1, (n, 1)) * rng.gamma(8, 1, (n, 7)), axis=0) * rng.lognormal(0, 1, 7)
    )


def gene_counts(rng, n):
    """Few samples and many genes, a tenth of which differ between two groups."""
    means = rng.lognormal(4, 1.5, n // 4) * rng.lognormal(0, 0.3, (40, 1))
    means[:12] *= np.where(rng.random(n // 4) < 0.1, 6, 1)
    return rng.poisson(means * rng.gamma(30, 1 / 30, means.shape))


TRADES = [
    shop_sales,
    stock_returns,
    questionnaire,
    blood_tests,
    web_servers,
    wind_farm,
    budgets,
    rain_gauges,
    insurance,
    rivers,
    meters,
    gene_counts,
]
