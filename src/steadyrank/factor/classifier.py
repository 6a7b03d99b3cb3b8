"""The chances of a category's levels, from the rest of a completed row: a multinomial regression.

Indicators tell the factors what a row is like, but their estimates are no probabilities.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_FEATURES, _CLIP = 64, 3.0
_RIDGE, _TAIL = 10.0, 1.5  # a Student prior: it shrinks weak slopes, and lets a strict rule be strict
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Classifier:
    """`weights` has a row for each of the matrix's `features` and one for the intercepts."""

    features: NDArray
    centres: NDArray
    units: NDArray
    weights: NDArray

    @classmethod
    def of(cls, rows: NDArray, own: slice, codes: NDArray, count: int) -> "Classifier":
        """From completed rows whose level is known. Their `own` columns stand for the category itself."""
        from scipy.optimize import minimize

        centres, classes = np.median(rows, axis=0), np.eye(count)[codes]
        low, high = np.quantile(rows, [0.005, 0.995], axis=0)
        units = np.clip(rows, low, high).std(axis=0)
        units[units == 0] = np.inf
        scores = _scores(rows, centres, units)
        ties = np.square((scores - scores.mean(axis=0)).T @ classes) @ (1 / (classes.sum(axis=0) + 1))
        ties[own] = 0
        features = np.sort(np.argsort(-ties)[: min(np.count_nonzero(ties), _MOST_FEATURES)])
        means = scores[:, features].mean(axis=0)
        design, root = np.c_[scores[:, features] - means, np.ones(len(rows))], np.sqrt(len(rows))

        def cost(flat: NDArray) -> tuple[float, NDArray]:
            weights = flat.reshape(-1, count) / root
            logs, bases = _log_chances(weights.T @ design.T), 1 + _RIDGE * weights[:-1] ** 2 / (2 * _TAIL)
            slopes = design.T @ (np.exp(logs).T - classes)
            slopes[:-1] += _RIDGE * weights[:-1] / bases
            return _TAIL * np.log(bases).sum() - np.vdot(logs.T, classes), slopes.ravel() / root

        start = np.zeros((design.shape[1], count))
        start[-1] = root * np.log(classes.mean(axis=0) + 0.1 / len(rows))
        options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
        weights = minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=options).x
        weights = weights.reshape(-1, count) / root
        weights[-1] -= means @ weights[:-1]
        return cls(features, centres[features], units[features], weights)

    def chances(self, rows: NDArray) -> NDArray:
        scores = _scores(rows[:, self.features], self.centres, self.units)
        return np.exp(_log_chances((scores @ self.weights[:-1] + self.weights[-1]).T)).T


def _scores(rows: NDArray, centres: NDArray, units: NDArray) -> NDArray:
    return np.clip((rows - centres) / units, -_CLIP, _CLIP)


def _log_chances(logits: NDArray) -> NDArray:
    """With a line for each level."""
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))
