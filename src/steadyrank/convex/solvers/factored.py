"""The solver for partly observed data. It holds B as factors and finds the rank itself.

Each round has two moves. Proximal gradient steps, within the span of B and the gradient's leading
directions outside it, add and drop directions and bring the gradient close to the dual ball. Then
conjugate gradients on the factors do the bulk of the descent.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.lanes import LANES, padded_width
from steadyrank.backends.cpu.products import product
from steadyrank.backends.linalg import svd
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.convex.factors import Factors, add_constant
from steadyrank.convex.solvers.conjugate import Descent
from steadyrank.convex.solvers.factor_descent import descend_on_factors
from steadyrank.convex.solvers.gap_estimate import GapEstimate, estimate_gap
from steadyrank.convex.solvers.pace import Misfit, Refinement, first_dtype, needs_double
from steadyrank.convex.solvers.probe import Probe
from steadyrank.convex.solvers.terms import SmoothPart

MAX_ITER = 500
_STEPS_WHILE_GROWING, _FIRST_STEPS, _MOST_STEPS = 4, 10, 300
_STEPS_PER_MULTIPLIER = 7  # at first; there is no use in solving closely what the next multipliers change
_SEED = 0.05  # of the length that a proximal step would give a direction whose pull is the present error
_STILL_GROWING = 0.8  # the rank is still growing if it took up this share of the directions offered
_STABLE_STEP = 1.9  # step times curvature; a gradient step converges below 2
_STEP_FALL, _STEP_RISE, _MOST_TRIES = 0.1, 4, 20  # safeguards of the Barzilai-Borwein step
_SLOW, _MORE_STEPS = 0.7, 1.3  # a round that leaves this share of the gap lengthens the next descent so
_CAP_BINDS = 10  # a gap this many times what more descent could remove is due to `max_rank`
_STUCK_RATIO, _STUCK_ERROR = 1e3, 0.1  # a dual error this far above the primal one, and this large, is stuck
_SHARPEN, _RELAX = 0.5, 4.0  # factors on the smoothing


def iterate(problem: Problem, start: Factors | None) -> Iterator[Iterate]:
    solver = _FactoredSolver(problem, start or _first_guess(problem), first_dtype(problem))
    while True:
        yield (state := solver.adjust_rank())
        if needs_double(problem, state):
            solver = _FactoredSolver(problem, state.factors(), np.float64)
        else:
            solver.descend()


def _first_guess(problem: Problem) -> Factors:
    """Zero, or a constant inside the box, so that the box starts with no cells to hold."""
    zero, (low, high) = Factors.zero(problem.block.shape), problem.bounds or (0.0, 0.0)
    if low <= 0 <= high:
        return zero
    return add_constant(
        zero, 1.0, float(np.clip(np.sign(low) * 1.01 * problem.scale, low, high)), problem.block.total
    )


class _FactoredSolver:
    def __init__(self, problem: Problem, start: Factors, dtype: type) -> None:
        left, right = (problem.block.hold(side.astype(dtype)) for side in (start.left, start.right))
        self.problem, self.factors = problem, Factors(left, start.values, right)
        self.smooth = SmoothPart(problem, self.factors)
        self.block = block = self.smooth.data.block
        self.probe, self.n_probes, self.growing = Probe(block), LANES, True
        self.step = self.smooth.data.variance * max(block.height * block.shape[1] / block.count / 4, 0.25)
        self.penalty = 1.0 if problem.radius is None else np.inf
        """The nuclear norm's weight: 1, or the multiplier of the radius."""
        self.descent_steps = _STEPS_PER_MULTIPLIER if self.smooth.data.smoothing else _FIRST_STEPS
        self.last_gap = np.inf
        self.errors = GapEstimate(np.inf, np.inf, np.inf, 0.0, 0.0, Misfit())
        self.refinement, self.descent = Refinement(problem), Descent(block)

    def adjust_rank(self) -> Iterate:
        problem, old = self.problem, self.factors
        new = self.probe.directions(self.smooth.dual(), old, self.n_probes)
        crowded = new.rank == self.n_probes and old.rank + new.rank < problem.rank_limit
        left, right = np.hstack([old.left, new.left]), np.hstack([old.right, new.right])
        image, pull = self.step_within(left, right, 1 if self.growing else 2)
        self.growing = crowded and self.factors.rank - old.rank >= _STILL_GROWING * new.rank
        self.n_probes = padded_width(self.factors.rank) if self.growing else LANES
        self.probe.aim_below(new.values, self.growing, self.penalty)
        if problem.radius is not None and (self.growing or self.penalty == np.inf):
            self.penalty = pull
        return self.state(image, float(new.values[-1]) if crowded else 0.0)

    def step_within(self, left: NDArray, right: NDArray, count: int) -> tuple[NDArray, float]:
        """Take `count` proximal gradient steps on `left @ core @ right.T`, of Barzilai-Borwein length.

        Returns the gradient times the right basis, B's own directions first, and the threshold per step.
        """
        total, dtype = self.block.total, left.dtype
        core = np.zeros((left.shape[1], right.shape[1]))
        np.fill_diagonal(core[: self.factors.rank, : self.factors.rank], self.factors.values)
        width, padded_right = right.shape[1], self.block.prepare(right)
        gradient = total(product(left.T, self.smooth.dual().times(padded_right)[:, :width])).astype(float)
        for _ in range(_MOST_TRIES):
            rotate_left, singular, rotate_right = svd(core + self.step * gradient)
            values, threshold = self.problem.shrink(singular, self.step * self.penalty)
            rank, pull = len(values), threshold / self.step
            new_core = rotate_left[:, :rank] * values @ rotate_right[:rank]
            padded = self.block.prepare(self.block.hold(new_core), dtype)  # cheaper than padding the product
            image = self.smooth.evaluate(product(left, padded), padded_right).times(padded_right)[:, :width]
            new_gradient = total(product(left.T, image)).astype(float)
            moved = np.square(new_core - core).sum()
            curved = np.vdot(gradient - new_gradient, new_core - core)
            lost_in_rounding = moved <= np.square(10 * np.finfo(dtype).eps * core).sum()
            accepted = lost_in_rounding or curved * self.step <= _STABLE_STEP * moved
            if not lost_in_rounding:
                ratio = moved / (self.step * curved) if curved > 0 else np.inf
                self.step *= float(np.clip(ratio, _STEP_FALL, _STEP_RISE))
            if accepted:
                core, gradient, count = new_core, new_gradient, count - 1
                if not count:
                    break
        rotate_left, rotate_right = rotate_left.astype(dtype), rotate_right.T.astype(dtype)
        lanes = min(padded_width(rank), len(singular), self.problem.rank_limit)
        self.bases = product(left, rotate_left[:, :lanes]), product(right, rotate_right[:, :lanes])
        self.factors = Factors(self.bases[0][:, :rank], values, self.bases[1][:, :rank])
        self.probe.vectors = product(right, rotate_right[:, rank:])
        return product(image, rotate_right), pull

    def state(self, image: NDArray, outside: float) -> Iterate:
        problem, factors, data, box = self.problem, self.factors, self.smooth.data, self.smooth.box
        before, now = self.errors, estimate_gap(self.smooth, factors, image, outside, self.penalty)
        self.errors = now
        self.refinement.update(factors.values, now.misfit, now.gap, data.variance - data.smoothing)
        settled = abs(before.objective / now.objective - 1) + now.primal_error <= problem.tol
        capped = factors.rank == problem.max_rank and now.gap > max(problem.tol, _CAP_BINDS * now.dual_error)
        penalty = 1.0 if problem.radius is None else self.penalty + 1e-3
        return Iterate(
            factors=lambda: factors,
            rank=factors.rank,
            dual=self.smooth.dual()._replace(box_value=box.value() if box else 0.0),
            variance=data.variance,
            estimate=now.gap,
            sensitivity=factors.values.max(initial=0) / self.step / penalty,
            misfit=now.misfit.typical,
            refining=self.refinement.active,
            blocked=settled and capped,
        )

    def descend(self) -> None:
        now = self.errors
        lagging = now.dual_error > max(_STUCK_RATIO * now.primal_error, _STUCK_ERROR)
        stuck = lagging and self.descent_steps > 2 * _FIRST_STEPS

        def rescaling(primal_error: float) -> float:
            """Less smoothing cuts the primal error but slows the descent, so keep the two errors level."""
            return _SHARPEN if primal_error > now.dual_error else _RELAX if stuck else 1.0

        self.smooth.update_multipliers(
            rescaling(now.loss_error * self.refinement.urgency()), rescaling(now.box_error)
        )
        steps = _STEPS_WHILE_GROWING
        if not self.growing:
            if now.dual_error > now.primal_error and now.gap > _SLOW * self.last_gap:
                self.descent_steps = min(int(_MORE_STEPS * self.descent_steps), _MOST_STEPS)
            steps, self.last_gap = self.descent_steps, now.gap
        self.factors, self.penalty = descend_on_factors(
            self.descent,
            self.smooth,
            self.seeded(),
            self.penalty,
            self.step,
            steps,
            now.objective,
        )
        self.smooth.look_around(self.factors)

    def seeded(self) -> Factors:
        """B with a trace of the directions that just missed the threshold, in lanes that would lie idle.

        The descent sharpens them at no cost, and those that belong to the optimum grow.
        """
        (left, right), values = self.bases, self.factors.values
        if self.growing or not len(values):
            return self.factors
        trace = _SEED * self.step * self.penalty * min(self.errors.dual_error, 0.01)
        return Factors(left, np.append(values, np.full(left.shape[1] - len(values), trace)), right)
