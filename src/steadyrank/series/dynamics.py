"""A vector autoregression for what the cycles leave, and the gaps that are likeliest under it.

Each column follows its own past and the past of a few common factors, and the columns' innovations are
correlated. The gaps minimise the innovations' energy, by conjugate gradients: no step costs more than a few
products with thin matrices, however long the lags are.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.series.grid import Gaps

_MOST_FACTORS, _MOST_AXES = 24, 128
_STEPS_PER_FEATURE = 100
_MOST_STEPS = 50_000  # from which the coefficients are learned
_MOST_ITERATIONS = 100
_RIDGE = 10.0  # steps
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The innovation at step t is r[t] - sum over l of r[t - lags[l]] * own[l] + r[t - lags[l]] @ axes @
    common[l].

    Divided by `deviations`, its precision is I + directions @ diag(gains) @ directions.T.
    """

    lags: NDArray
    own: NDArray
    axes: NDArray
    common: NDArray
    deviations: NDArray
    directions: NDArray
    gains: NDArray

    @classmethod
    def of(cls, series: NDArray, lags: NDArray, weights: NDArray) -> "Dynamics":
        """By weighted least squares on a series without gaps."""
        width, steps = series.shape[1], np.flatnonzero(weights[lags.max() :] > 0) + lags.max()
        steps = steps[:: len(steps) // _MOST_STEPS + 1]
        roots = np.sqrt(weights[steps] / weights[steps].mean())[:, None]
        now, past = (
            series[steps] * roots.astype(float),
            np.stack([series[steps - lag] * roots for lag in lags]),
        )
        count = int(np.clip(len(steps) // (_STEPS_PER_FEATURE * len(lags)), 1, min(width, _MOST_FACTORS)))
        axes = np.linalg.eigh(now.T @ now)[1][:, -count:]
        factors = np.hstack(list(past @ axes))
        # Each column's own lags are fitted to what the factors leave of it, and of them.
        gram = factors.T @ factors
        sizes = np.tile(np.einsum("tj,tj->", now, now) / now.size, len(gram)) + _LEAST_VARIANCE
        solver = np.linalg.inv(
            gram + np.diag(_RIDGE * np.minimum(sizes, 30 * gram.diagonal() / len(steps) + _LEAST_VARIANCE))
        )
        lines = np.concatenate([past, now[None]])
        crossed = factors.T @ lines
        moments = np.einsum("atj,btj->jab", lines, lines, optimize=True) - np.einsum(
            "afj,bfj->jab", crossed, solver @ crossed
        )
        own = np.linalg.solve(moments[:, :-1, :-1] + 1e-3 * np.eye(len(lags)), moments[:, :-1, -1:])[..., 0].T
        common = solver @ (crossed[-1] - np.einsum("lfj,lj->fj", crossed[:-1], own))
        innovations = now - np.einsum("ltj,lj->tj", past, own) - factors @ common
        parts = own, axes, common.reshape(len(lags), count, width), *_precision(innovations)
        return cls(lags, *(part.astype(np.float32) for part in parts))

    def innovations(self, series: NDArray) -> NDArray:
        """The series counts as 0 before its start."""
        out, factors = series.copy(), series @ self.axes
        for lag, own, common in zip(self.lags, self.own, self.common, strict=True):
            out[lag:] -= series[:-lag] * own
            out[lag:] -= factors[:-lag] @ common
        return out

    def precision_times(self, innovations: NDArray) -> NDArray:
        scaled = innovations / self.deviations
        scaled += scaled @ self.directions * self.gains @ self.directions.T
        return np.divide(scaled, self.deviations, out=scaled)

    def pulls(self, forces: NDArray) -> NDArray:
        """The transpose of `innovations`."""
        out, factors = forces.copy(), np.zeros((len(forces), self.axes.shape[1]), forces.dtype)
        for lag, own, common in zip(self.lags, self.own, self.common, strict=True):
            out[:-lag] -= forces[lag:] * own
            factors[:-lag] += forces[lag:] @ common.T
        out -= factors @ self.axes.T
        return out

    def energies(self, series: NDArray) -> NDArray:
        """Of each step's innovations."""

        def measure(span: tuple[int, int]) -> NDArray:
            first = max(span[0] - int(self.lags.max()), 0)
            innovations = self.innovations(series[first : span[1]])[span[0] - first :]
            return np.einsum("tj,tj->t", innovations, self.precision_times(innovations))

        return np.concatenate(parallel_map(measure, self._spans(series)))

    def gradient(self, series: NDArray, places: NDArray, weights: NDArray, noise: NDArray | None) -> NDArray:
        """Of half the weighted energy of the innovations, less any `noise`, in these cells."""
        reach, width, out = int(self.lags.max()), series.shape[1], np.empty(len(places), series.dtype)

        def fill(span: tuple[int, int]) -> None:
            first, last = max(span[0] - reach, 0), span[1] + reach
            innovations = self.innovations(series[first:last])
            if noise is not None:
                innovations -= noise[first:last]
            forces = self.precision_times(innovations)
            forces *= weights[first:last, None]
            own = slice(*np.searchsorted(places, [span[0] * width, span[1] * width]))
            out[own] = self.pulls(forces).ravel()[places[own] - first * width]

        parallel_map(fill, self._spans(series))
        return out

    def _spans(self, series: NDArray) -> list[tuple[int, int]]:
        """Stretches that stay in cache, and are long beside the lags."""
        return ranges(len(series), min(2 * series.shape[1], (1 << 17) // (6 * int(self.lags.max())) + 1))

    def curvatures(self, weights: NDArray) -> NDArray:
        """The diagonal of the energy's Hessian: the precision of each cell given all others."""
        identity = np.eye(len(self.deviations), dtype=np.float32)
        effects = [
            identity,
            *(np.diag(own) + self.axes @ common for own, common in zip(self.own, self.common, strict=True)),
        ]
        later = np.column_stack([np.pad(weights[lag:], (0, lag)) for lag in (0, *self.lags)])
        return later @ np.array([np.sum(self.precision_times(each) * each, axis=1) for each in effects])

    def draw(self, weights: NDArray, rng: np.random.Generator) -> NDArray:
        """Random innovations."""
        noise = rng.standard_normal((len(weights), len(self.deviations)), np.float32)
        noise += noise @ self.directions * (1 / np.sqrt(1 + self.gains) - 1) @ self.directions.T
        noise *= self.deviations
        return np.divide(noise, np.sqrt(weights)[:, None], out=noise)

    def fill(
        self, series: NDArray, gaps: Gaps, weights: NDArray, rng: np.random.Generator | None, tolerance: float
    ) -> None:
        """Move the `gaps` of `series` to their posterior mean or, given `rng`, to a draw.

        It stops once the gaps are within about `tolerance` of their deviations given all else.
        """
        places, flat, width = gaps.places, series.reshape(-1), series.shape[1]
        inverse, blank = 1 / self.curvatures(weights).ravel()[places], np.flatnonzero(gaps.blank)
        calm = (1 + np.sum(self.own**2, axis=0).mean()) * weights[places[blank[::width]] // width, None]

        def preconditioned(residual: NDArray) -> NDArray:
            """In a step with nothing seen, the columns move together as their innovations do."""
            out, lines = residual * inverse, residual[blank].reshape(-1, width) * self.deviations
            lines += lines @ self.directions * (1 / (1 + self.gains) - 1) @ self.directions.T
            out[blank] = (lines * self.deviations / calm).ravel()
            return out

        residual = -self.gradient(series, places, weights, self.draw(weights, rng) if rng else None)
        probe, moves = np.zeros_like(series), np.zeros_like(residual)
        size = float(residual @ (direction := preconditioned(residual)))
        for _ in range(_MOST_ITERATIONS):
            if size <= tolerance**2 * len(places):
                break
            probe.reshape(-1)[places] = direction
            image = self.gradient(probe, places, weights, None)
            step = size / float(direction @ image)
            moves += step * direction
            residual -= step * image
            scaled, before = preconditioned(residual), size
            size = float(residual @ scaled)
            direction = scaled + size / before * direction
        flat[places] += moves


def _precision(innovations: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """`deviations`, `directions` and `gains`.

    Correlations are shrunk as far as there are few steps a column.
    """
    (steps, width), covariance = innovations.shape, innovations.T @ innovations / len(innovations)
    deviations = np.sqrt(covariance.diagonal() + _LEAST_VARIANCE)
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    shrinkage = min(2 * width / (steps + 2 * width) + 1e-4, 1)
    values = (1 - shrinkage) * np.maximum(values, 0) + shrinkage
    rest = values[:-_MOST_AXES].mean() if width > _MOST_AXES else 1.0
    return deviations * np.sqrt(rest), vectors[:, -_MOST_AXES:], rest / values[-_MOST_AXES:] - 1
