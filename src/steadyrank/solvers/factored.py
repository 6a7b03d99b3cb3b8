"""The solver for partly observed data. It holds B as factors and finds the rank itself.

Each round has two moves. A proximal gradient step, within the span of B and the gradient's leading
directions outside it, adds and drops directions exactly. Then L-BFGS on B = L R' with the penalty
(|L|^2 + |R|^2) / 2, which equals the nuclear norm at its minimum, does the bulk of the descent.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from steadyrank.dual import Dual
from steadyrank.kernels.lanes import LANES, aligned_empty, padded_width
from steadyrank.problem import Problem, State
from steadyrank.solvers.lbfgs import descend
from steadyrank.solvers.pace import Refinement, working_dtype
from steadyrank.solvers.terms import BoxTerm, DataTerm
from steadyrank.spectral import Factors, factor_svd, orthonormal, svd

MAX_ITER = 500
import os
T = dict(POWER=2, CORE=2, EARLY=4, INNER=10, MU0=1.0, MUF=0.5, BAL=1.0, GROW=0.7, NU=1.0, FIRST=16, CONT=1.0)
T.update(eval(os.environ.get("FAC", "{}")))


def iterate(problem: Problem, start: Factors | None) -> Iterator[State]:
    solver = _Solver(problem, start)
    while True:
        yield solver.adjust_rank()
        solver.descend()


class _Solver:
    def __init__(self, problem: Problem, start: Factors | None) -> None:
        self.problem, dtype = problem, working_dtype(problem)
        natural = problem.natural_softness()
        self.data = DataTerm(problem, dtype, 0.0 if problem.loss.fixed_softness else T["MU0"] * natural)
        self.block = self.data.block
        self.box = BoxTerm(problem.bounds, self.data, T["NU"] * natural) if problem.bounds else None
        self.terms: list[DataTerm | BoxTerm] = [self.data, *([self.box] if self.box else [])]
        start = start or Factors.zero(self.block.shape)
        self.factors = Factors(start.left.astype(dtype), start.values, start.right.astype(dtype))
        self.rng = np.random.default_rng(0)
        self.probes = np.zeros((self.block.shape[1], 0), dtype)
        self.n_probes = T["FIRST"]
        self.step = 0.0
        self.penalty = np.inf
        self.inner = T["INNER"]
        self.best = np.inf
        self.refinement = Refinement(problem)
        if self.box:
            self.box.rescan(self.factors, update=False)
        self.evaluate(self.factors.scaled_left(), self.factors.right)

    def evaluate(self, left: NDArray, right: NDArray) -> Dual:
        for term in self.terms:
            term.evaluate(left, right)
        return self.dual()

    def dual(self) -> Dual:
        return Dual([(term.block, term.slopes) for term in self.terms])

    def probe(self) -> tuple[NDArray, NDArray, NDArray]:
        """The gradient's leading singular triplets outside the span of B, by warm subspace iteration."""
        (left, _, right), dual, total = self.factors, self.dual(), self.block.total
        size = min(self.n_probes, min(self.block.height, len(right)) - self.factors.rank)
        fresh = self.rng.standard_normal((len(right), max(size - self.probes.shape[1], 0)), right.dtype)
        new_right = np.hstack([self.probes[:, :size], fresh])
        new_right -= right @ (right.T @ new_right)
        for _ in range(T["POWER"]):
            new_left = dual.times(new_right)
            new_left = orthonormal(new_left - left @ total(left.T @ new_left), total)
            image = dual.transposed_times(new_left)
            image = image - right @ (right.T @ image)
            new_right = orthonormal(image)
        new_left = orthonormal(new_left - left @ total(left.T @ new_left), total)
        new_right = orthonormal(new_right - right @ (right.T @ new_right))
        return new_left, np.sqrt(np.linalg.eigvalsh((image.T @ image).astype(float))[::-1].clip(0)), new_right

    def adjust_rank(self) -> State:
        problem, block, old = self.problem, self.block, self.factors
        new_left, outside, new_right = self.probe()
        left, right = np.hstack([old.left, new_left]), np.hstack([old.right, new_right])
        floor = 1.0 if problem.radius is None else 0.0
        crowded = len(outside) == self.n_probes and old.rank + len(outside) < problem.rank_limit
        if problem.radius is None:
            self.penalty = max(floor, min(self.penalty, T["CONT"] * outside[-1])) if crowded else floor
        core = np.zeros((left.shape[1], right.shape[1]))
        np.fill_diagonal(core[: old.rank, : old.rank], old.values)
        image = self.dual().times(right)
        gradient = block.total(left.T @ image).astype(float)
        self.step = self.step or self.data.softness * min(block.height * block.shape[1] / block.count / 4, 1e9)
        taken = 0
        for _ in range(20):
            rotate_left, singular, rotate_right = svd(core + self.step * gradient)
            values, threshold = problem.shrink(singular, self.step * self.penalty)
            rank = len(values)
            change = rotate_left[:, :rank] * values @ rotate_right[:rank] - core
            new_image = self.evaluate(left @ (core + change).astype(left.dtype), right).times(right)
            new_gradient = block.total(left.T @ new_image).astype(float)
            moved, curved = np.vdot(change, change), np.vdot(gradient - new_gradient, change)
            accepted = curved * self.step <= 1.9 * moved or moved <= (10 * np.finfo(left.dtype).eps) ** 2 * np.vdot(core, core)
            pull = threshold / self.step
            if curved > 0:
                self.step = float(np.clip(moved / curved, self.step / 10, self.step * 4))
            if accepted:
                core, gradient, image, taken = core + change, new_gradient, new_image, taken + 1
                if taken == (1 if self.penalty > 1 and problem.radius is None else T["CORE"]):
                    break
        rotate_left, rotate_right = rotate_left.astype(left.dtype), rotate_right.astype(left.dtype)
        self.factors = Factors(left @ rotate_left[:, :rank], values, right @ rotate_right[:rank].T)
        self.probes = right @ rotate_right[rank:].T
        self.growing = crowded and rank - old.rank >= 0.8 * len(outside)
        self.n_probes = padded_width(int(T["GROW"] * rank)) if self.growing else LANES

        if problem.radius is not None and (self.penalty == np.inf or self.growing):
            self.penalty = pull
        tally, nuclear = self.data.tally(), values.sum()
        norm = float(np.sqrt(max(np.linalg.eigvalsh(block.total(image.T @ image).astype(float)).max(initial=0), 0)))
        objective = tally.noise_cost + tally.outlier_cost + floor * nuclear + 1e-300
        if problem.radius is None:
            error = max(norm - 1, 0) * (nuclear + tally.outlier_cost) + abs(nuclear - np.vdot(gradient, core))
        else:
            error = norm * problem.radius - np.vdot(gradient, core)
        self.dual_error, self.slack, self.box_error = error / objective, tally.slack / objective, 0.0
        dual = self.dual()
        if self.box:
            dual = dual._replace(box_value=self.box.value())
            self.box_slopes = self.box.slopes
            entries = self.box.block.sample(self.factors.scaled_left(), self.factors.right)
            worst = block.largest(float(np.abs(entries - entries.clip(*self.box.bounds)).max(initial=0)))
            self.box_error = (worst * block.total(np.abs(self.box.slopes).sum()) + abs(block.total(entries @ self.box.slopes) - dual.box_value)) / objective
        self.refining = self.refinement.continues(values, tally.inliers, tally.inlier_misfit, block.dtype)
        estimate = self.dual_error + self.slack + self.box_error
        if os.environ.get("V"): print(f"rank {rank} pen {self.penalty:.3g} out {outside[:1]} dual {self.dual_error:.2e} slack {self.slack:.2e} box {self.box_error:.2e} mu {self.data.smoothing/problem.natural_softness():.3g} inner {self.inner} step {self.step:.3g} {self.refining} {self.refinement.misfit:.1e}", (len(self.box.cells), self.box.smoothing/problem.natural_softness(), self.box.violation) if self.box else "")
        factors = self.factors
        return State(lambda: factors, rank, dual, self.data.softness, estimate, self.refining)

    def descend(self) -> None:
        problem, block, factors = self.problem, self.block, self.factors
        if self.data.smoothing:
            slack = T["BAL"] * self.slack * (30 if self.refining else 1)
            self.data.update_multipliers(self.data.smoothing * (T["MUF"] if slack > self.dual_error else 1))
        if self.box:
            self.box.smoothing *= T["MUF"] if self.box_error > self.dual_error else 1
            self.box.rescan(factors, update=True)
            self.box.evaluate(factors.scaled_left(), factors.right)
        estimate = self.dual_error + self.slack + self.box_error
        if not self.growing:
            if estimate > 0.7 * self.best and self.dual_error > 0.5 * estimate:
                self.inner = min(int(1.3 * self.inner), 300)
            self.best = estimate
        if not factors.rank:
            self.evaluate(factors.left, factors.right)
            return
        height = block.shape[0]
        stacked = aligned_empty((height + block.shape[1], padded_width(factors.rank)), block.dtype)
        root = np.sqrt(factors.values).astype(block.dtype)
        stacked[:, factors.rank :] = 0
        np.multiply(factors.left, root, out=stacked[:height, : factors.rank])
        np.multiply(factors.right, root, out=stacked[height:, : factors.rank])
        left, right = stacked[:height], stacked[height:]
        curvatures = Dual([(term.block, term.curvatures()) for term in self.terms])
        scaling = np.vstack([curvatures.times(right * right), curvatures.transposed_times(left * left)])
        scaling += max(self.penalty, 1e-4 * float(scaling[height:].mean()), 1e-20)
        scaling = 1 / np.sqrt(scaling)
        multiplier = self.penalty
        stiffness = 3 / self.step * np.square(factors.values).sum() / factors.values.sum() ** 2

        def gradient_at(point: NDArray) -> NDArray:
            np.multiply(point.reshape(stacked.shape), scaling, out=stacked)
            dual = self.evaluate(left, right)
            if problem.radius is not None:
                size = (block.total(np.vdot(left, left)) + np.vdot(right, right)) / 2
                self.penalty = max(multiplier + stiffness * (float(size) - problem.radius), 0.0)
            gradient = float(self.penalty) * stacked
            gradient[:height] -= dual.times(right)
            gradient[height:] -= dual.transposed_times(left)
            gradient *= scaling
            return gradient.ravel()

        for _ in islice(descend(gradient_at, (stacked / scaling).ravel(), left.size, block.total), 1 + (T["EARLY"] if self.growing else self.inner)):
            pass
        self.factors = factor_svd(left[:, : factors.rank], right[:, : factors.rank], block.total)
        if self.box:
            self.box.rescan(self.factors, update=False)
            self.box.evaluate(left, right)
