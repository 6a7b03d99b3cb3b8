"""From a formula in the user's units to a certified `Solution`: the path that every exact call takes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from math import inf, nan, sqrt
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.dense import DenseBlock
from steadyrank.backends.cpu.threads import serial_blas
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.convex.factors import Factors, factor_svd
from steadyrank.convex.pipeline.autosave import CheckpointPath, as_autosave
from steadyrank.convex.pipeline.outlying import OutlyingPart
from steadyrank.convex.pipeline.scaled_data import ScaledData
from steadyrank.convex.pipeline.steep import flattened, restated
from steadyrank.convex.solution import Solution
from steadyrank.convex.solvers import alm, factored
from steadyrank.convex.solvers.stopping import run
from steadyrank.core.arguments import require_bounds, require_count, require_positive
from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.progress import Progress, reporter
from steadyrank.losses.loss import Loss

Bounds = tuple[float | None, float | None] | None
_SQUARABLE = 1e140  # in scales
_SOLVABLE = 1e60  # the largest ratio of sizes whose fourth power, in the solvers, stays in range


@dataclass(frozen=True)
class Formulation:
    """Minimise (loss + `constant`) / `count` + `penalty` ||B||_*, or the first part with ||B||_* <= `radius`.

    With `norm_weights` (a, b) the block holds diag(a) data diag(b), and the solver finds diag(a) B diag(b).
    """

    scaled: ScaledData
    loss: Loss
    penalty: float | None = 1.0
    radius: float | None = None
    count: float = 1.0
    constant: float = 0.0
    max_rank: int | None = None
    norm_weights: tuple[NDArray, NDArray] | None = None
    solver: ModuleType | None = None

    def solve(
        self,
        bounds: Bounds,
        tol: float,
        max_iter: int | None,
        warm_start: Solution | None,
        progress: Progress,
        checkpoint: CheckpointPath,
    ) -> Solution:
        solver = self.solver or (alm if isinstance(self.scaled.block, DenseBlock) else factored)
        max_iter = solver.MAX_ITER if max_iter is None else require_count(max_iter, "max_iter")
        problem, gain = self.problem(bounds, tol)
        saves, unit = as_autosave(checkpoint), self.scaled.unit

        def offer(state: Iterate) -> None:
            if saves:
                saves.offer(lambda: _to_save(state.factors(), unit))

        with serial_blas():
            start = self._start(warm_start, problem)
            if saves:
                saves.claim(lambda: self.identity(bounds, [self.penalty]))
                if saved := saves.next_stage(problem.block.shape):
                    start = _scaled(saved, 1 / unit)
            stand_in = flattened(problem)
            with closing(solver.iterate(stand_in or problem, start)) as states:
                certificate, history = run(stand_in or problem, states, max_iter, reporter(progress), offer)
            if stand_in:
                certificate = restated(problem, certificate)
                history = [record._replace(objective=nan) for record in history]
                history[-1] = history[-1]._replace(objective=certificate.objective, gap=certificate.gap)
            if saves:
                saves.finish(_to_save(certificate.factors, unit))
            factors = self._to_user(certificate.factors)
        to_user = self.scaled.unit * gain / self.count
        return Solution(
            U=factors.left,
            s=factors.values,
            Vt=factors.right.T,
            objective=certificate.objective * to_user,
            gap=certificate.gap,
            converged=certificate.gap <= tol,
            history=[record._replace(objective=record.objective * to_user) for record in history],
            penalty=self.penalty,
            _outlying=OutlyingPart(
                self.scaled.detached, problem.loss.outliers, certificate, self.norm_weights
            ),
        )

    def identity(self, bounds: Bounds, penalties: Sequence[float | None]) -> str:
        """A digest of all that decides the optimum. Numbers are rounded, since sums depend on the team."""
        block = self.scaled.block
        terms: list[Any] = [*penalties, self.radius, self.count, *(require_bounds(bounds) or ())]
        for cost in (self.loss.outliers, self.loss.noise):
            terms += [type(cost).__name__, *vars(cost).values()]
        facts = [f"{term:.6g}" if isinstance(term, Real) else term for term in terms]
        facts += [self.scaled.checksum(), block.height, block.shape[1], self.scaled.transposed, self.max_rank]
        return sha256(" ".join(map(str, facts)).encode()).hexdigest()

    def problem(self, bounds: Bounds, tol: float) -> tuple[Problem, float]:
        """The problem in the solver's units, and how many times smaller its slopes are than the user's."""
        scaled, unit, box = self.scaled, self.scaled.unit, require_bounds(bounds)
        if not require_positive(tol, "tol") < 1:
            raise InputError(f"tol is a relative gap and must be below 1, not {tol}")
        if self.penalty is None:
            variance, price = self.loss.fixed_variance, self.loss.outliers.cell_price(scaled.block)
            gain = min(price, scaled.scale * unit / variance) if variance else price
        else:
            gain = self.count * self.penalty
        nearest = float(np.clip(0, *box)) if box else 0.0
        least_norm = abs(nearest) * sqrt(scaled.block.height * scaled.block.shape[1])
        if self.radius is not None and self.radius < least_norm:
            raise InputError(
                f"radius must be at least {least_norm:g}, the least nuclear norm within the bounds"
            )
        loss, box = self.loss.rescaled(unit, gain), box and (box[0] / unit, box[1] / unit)
        scale = max(scaled.scale, abs(nearest) / unit)
        price = loss.outliers.cell_price(scaled.block)
        if price == inf and scaled.block.extent > _SQUARABLE * scale:
            raise InputError(
                f"data holds a value of size {scaled.block.extent * unit:.3g}, too far out for the squared "
                "loss in double precision; use a robust loss"
            )
        gross = scaled.block.extent > 100 * scale
        if gross and self.radius is None and price > 1:
            # No entry of the nuclear norm's slope is above 1, so the optimum follows every outlier.
            scale = max(scale, scaled.root_mean_square(box or (-inf, inf)))
        problem = Problem(
            scaled.block,
            loss,
            scale,
            tol,
            None if self.radius is None else self.radius / unit,
            box,
            self.max_rank,
            self.constant / (unit * gain),
        )
        if abs(nearest) / unit > _SOLVABLE:
            raise InputError(f"the bound {nearest:g} lies too far beyond the data for double precision")
        if scaled.block.extent and not problem.steepest > 1 / _SOLVABLE:
            raise InputError(
                f"the penalty is over {_SOLVABLE:g} times the loss's steepest slope, too much for double "
                "precision; check the units of the data and of the parameters"
            )
        return problem, gain

    def _start(self, warm_start: Solution | None, problem: Problem) -> Factors | None:
        if warm_start is None:
            return None
        require_start(warm_start, problem.block.shape[:: -1 if self.scaled.transposed else 1])
        factors = Factors(warm_start.U, warm_start.s / self.scaled.unit, warm_start.Vt.T)
        return self._weighted(self._turned(factors), 1).truncated(problem.rank_limit)

    def _to_user(self, factors: Factors) -> Factors:
        return self._turned(self._weighted(_scaled(factors, self.scaled.unit), -1))

    def _turned(self, factors: Factors) -> Factors:
        return factors.transposed() if self.scaled.transposed else factors

    def _weighted(self, factors: Factors, power: int) -> Factors:
        """Apply the norm's weights to factors in the block's orientation."""
        if self.norm_weights is None:
            return factors
        rows, cols = (
            side[:, None] ** power for side in self.norm_weights[:: -1 if self.scaled.transposed else 1]
        )
        return factor_svd(rows * factors.scaled_left(), cols * factors.right, self.scaled.block.total)


def require_start(warm_start: Solution, shape: tuple[int, ...]) -> None:
    if not isinstance(warm_start, Solution):
        raise InputTypeError(f"warm_start must be a Solution, not {type(warm_start).__name__}")
    if warm_start.shape != shape:
        raise InputError(f"warm_start has shape {warm_start.shape}, but the data has shape {shape}")


def _to_save(factors: Factors, unit: float) -> Factors:
    return Factors(np.asarray(factors.left), factors.values * unit, np.asarray(factors.right))


def _scaled(factors: Factors, factor: float) -> Factors:
    return factors._replace(values=factors.values * factor)
