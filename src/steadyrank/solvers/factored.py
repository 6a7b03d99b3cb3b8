"""The solver for partly observed data. It holds B as factors and finds the rank itself.

Each round has two moves. Proximal gradient steps, within the span of B and the gradient's leading
directions outside it, add and drop directions and bring the gradient close to the dual ball. Then
L-BFGS on the factors does the bulk of the descent.
"""

from collections.abc import Iterator
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.lanes import LANES, padded_width
from steadyrank.kernels.products import product
from steadyrank.problem import Problem, State
from steadyrank.solvers.factor_descent import descend_on_factors
from steadyrank.solvers.lbfgs import History
from steadyrank.solvers.pace import Refinement, first_dtype, needs_double
from steadyrank.solvers.probe import Probe
from steadyrank.solvers.terms import SmoothPart
from steadyrank.spectral import Factors, add_constant, svd

MAX_ITER = 500
_SLOWEST_FALL = 0.35
_CORE_STEPS = 2
_STEPS_WHILE_GROWING, _FIRST_STEPS, _MOST_STEPS = 4, 10, 300
_GROWTH = 0.7


def iterate(problem: Problem, start: Factors | None) -> Iterator[State]:
    solver = _Solver(problem, start or _first_guess(problem), first_dtype(problem))
    while True:
        yield (state := solver.adjust_rank())
        if needs_double(problem, state):
            solver = _Solver(problem, state.factors(), np.float64)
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


class _Solver:
    def __init__(self, problem: Problem, start: Factors, dtype: type) -> None:
        left, right = (problem.block.hold(side.astype(dtype)) for side in (start.left, start.right))
        self.problem, self.factors = problem, Factors(left, start.values, right)
        self.smooth = SmoothPart(problem, self.factors)
        self.block = block = self.smooth.data.block
        self.probe, self.n_probes, self.growing = Probe(block), LANES, True
        self.step = self.smooth.data.softness * max(block.height * block.shape[1] / block.count / 4, 0.25)
        self.penalty = np.inf
        """The nuclear norm's working weight: it falls to 1 as the rank grows, or is a radius's multiplier."""
        self.descent_steps, self.last_estimate, self.objective = _FIRST_STEPS, np.inf, np.inf
        self.refinement, self.history = Refinement(problem), History(block)

    def adjust_rank(self) -> State:
        problem, old = self.problem, self.factors
        new = self.probe.directions(self.smooth.dual(), old, self.n_probes)
        crowded = new.rank == self.n_probes and old.rank + new.rank < problem.rank_limit
        if problem.radius is None:
            # Admit only what the probe has seen. At the true penalty at once, the rank would overshoot.
            seen = max(float(new.values[-1]) * crowded, float(new.values[0]) / 20) if new.rank else 0.0
            capped = problem.max_rank is not None and old.rank + new.rank >= problem.max_rank
            self.penalty = 1.0 if capped else max(1.0, min(_SLOWEST_FALL * self.penalty, seen))
        on_the_way = problem.radius is None and self.penalty > 1
        image, pull = self.step_within(
            np.hstack([old.left, new.left]),
            np.hstack([old.right, new.right]),
            1 if on_the_way else _CORE_STEPS,
        )
        self.growing = crowded and self.factors.rank - old.rank >= 0.8 * new.rank
        self.n_probes = padded_width(int(_GROWTH * self.factors.rank)) if self.growing else LANES
        self.probe.cutoff = (
            float(new.values[-1])
            * (
                0.8
                if self.growing
                else 1 - np.clip(1 - new.values[-1] / (new.values[0] + 1e-30), 0.005, 0.03)
            )
            if new.rank
            else 0.0
        )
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
        gradient = total(product(left.T, self.smooth.dual().times(right))).astype(float)
        for _ in range(20):
            rotate_left, singular, rotate_right = svd(core + self.step * gradient)
            values, threshold = self.problem.shrink(singular, self.step * self.penalty)
            rank, pull = len(values), threshold / self.step
            new_core = rotate_left[:, :rank] * values @ rotate_right[:rank]
            padded = self.block.prepare(self.block.hold(new_core), dtype)  # cheaper than padding the product
            image = self.smooth.evaluate(product(left, padded), self.block.prepare(right)).times(right)
            new_gradient = total(product(left.T, image)).astype(float)
            moved, curved = (
                np.square(new_core - core).sum(),
                np.vdot(gradient - new_gradient, new_core - core),
            )
            lost_in_rounding = moved <= np.square(10 * np.finfo(dtype).eps * core).sum()
            accepted = lost_in_rounding or curved * self.step <= 1.9 * moved
            if not lost_in_rounding:
                self.step *= float(np.clip(moved / (self.step * curved), 0.1, 4)) if curved > 0 else 4
            if accepted:
                core, gradient, count = new_core, new_gradient, count - 1
                if not count:
                    break
        rotate_left, rotate_right = rotate_left.astype(dtype), rotate_right.T.astype(dtype)
        self.factors = Factors(
            product(left, rotate_left[:, :rank]), values, product(right, rotate_right[:, :rank])
        )
        self.probe.vectors = product(right, rotate_right[:, rank:])
        return product(image, rotate_right), pull

    def state(self, image: NDArray, outside: float) -> State:
        """Estimate the gap from the gradient's `image` of the basis, and a singular value `outside` it."""
        problem, total, factors, tally = (
            self.problem,
            self.block.total,
            self.factors,
            self.smooth.data.tally(),
        )
        rank, nuclear = factors.rank, float(factors.values.sum())
        gram = total(product(image.T, image)).astype(float)
        alignment = total(np.einsum("ij,ij->j", factors.left, image[:, :rank])).astype(float)
        norm = max(sqrt(np.linalg.eigvalsh(gram).max(initial=0)), outside)
        if problem.radius is None:
            objective = tally.noise_cost + tally.outlier_cost + nuclear + 1e-300
            error = max(norm - 1, 0) * (nuclear + tally.outlier_cost) + abs(
                nuclear - alignment @ factors.values
            )
        else:
            objective = max(tally.noise_cost + tally.outlier_cost, self.smooth.floor) + 1e-300
            error = min(
                norm * problem.radius - alignment @ factors.values, tally.noise_cost + tally.outlier_cost
            )
        self.dual_error = error / objective
        self.slacks = tally.slack / objective, self.smooth.box.slack() / objective if self.smooth.box else 0.0
        self.estimate = self.dual_error + sum(self.slacks)

        blocked = False
        if rank == problem.max_rank:  # judge the iterate among matrices of its rank
            target = max(self.penalty, 1e-300)
            off = (
                total(np.square(image[:, :rank] - target * factors.left).sum(axis=0))
                @ factors.values
                / nuclear
            )
            self.dual_error = min(sqrt(off) / target, self.dual_error)
            settled = abs(self.objective / objective - 1) + sum(self.slacks) <= problem.tol
            blocked = settled and self.estimate > max(problem.tol, 10 * self.dual_error)
        self.objective = objective
        self.refinement.update(factors.values, tally.misfit, self.estimate)
        sensitivity = (
            factors.values.max(initial=0)
            / self.step
            / (1.0 if problem.radius is None else self.penalty + 1e-3)
        )
        dual = self.smooth.dual()._replace(box_value=self.smooth.box.value() if self.smooth.box else 0.0)
        return State(
            lambda: factors,
            rank,
            dual,
            self.smooth.data.softness,
            self.estimate,
            sensitivity,
            tally.misfit.typical,
            self.refinement.active,
            blocked,
        )

    def descend(self) -> None:
        # Less smoothing closes the slack faster but makes the descent harder, so keep the two errors level.
        data_slack, box_slack = self.slacks
        stuck = self.descent_steps > 2 * _FIRST_STEPS and self.dual_error > max(
            1e3 * (data_slack + box_slack), 0.1
        )
        self.smooth.update_multipliers(
            0.5 if data_slack * self.refinement.urgency() > self.dual_error else 4.0 if stuck else 1.0,
            0.5 if box_slack > self.dual_error else 4.0 if stuck else 1.0,
        )
        on_the_way = self.growing or (self.problem.radius is None and self.penalty > 1)
        if not on_the_way:
            if (
                self.dual_error > 0.5 * (self.dual_error + data_slack + box_slack)
                and self.estimate > 0.7 * self.last_estimate
            ):
                self.descent_steps = min(int(1.3 * self.descent_steps), _MOST_STEPS)
            self.last_estimate = self.estimate
        steps = _STEPS_WHILE_GROWING if on_the_way else self.descent_steps
        self.factors, self.penalty = descend_on_factors(
            self.history, self.smooth, self.factors, self.penalty, self.step, steps
        )
        self.smooth.look_around(self.factors)
