"""The duality gap: a proof of how far an iterate can be from the optimum.

Any Z on the observed cells and W on all cells with ||Z + W||_2 <= 1 give the lower bound

    <Z, data> - conjugate loss(Z) + least <W, B> over the box.

A solver's dual is scaled until it meets that constraint. Everything is summed in double precision on
the data as given, whatever precision the solver used.
"""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block, Field, Panel
from steadyrank.convex.duality.box import move_inside
from steadyrank.convex.duality.dual import norm_bound
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.convex.factors import Factors, add_constant, factor_svd

OUTLIER_LIMIT = 20.0
"""Outliers count towards the gap's divisor up to this many times the data's scale."""
RADIUS_FLOOR = 1e-3
"""With a radius the optimum can be 0, so the divisor is at least this share of the loss at B = 0."""
_OUTLIER_MISFITS = 20  # a residual within this many misfits is the solver's own error, and no outlier
_FINEST, _COARSEST = 1e-10, 1e-4  # in scales: the limits on that resolution
_DUST_MISFITS, _DUST_SHARE = 5, 1e-5  # dust is below both: in norms of the misfit, and of the matrix


class Support(NamedTuple):
    """Where a loss allows no noise: which residuals are outliers, and not the solver's own error."""

    candidates: NDArray
    resolution: float


class Certificate(NamedTuple):
    factors: Factors
    objective: float
    gap: float
    proven: bool
    """False if `gap` is only an estimate, known to be above the tolerance."""
    variance: float
    support: Support | None = None


class _GapSums(NamedTuple):
    """`tamed` refers to the data with far outliers pulled in, and `far` to what that removes."""

    noise_energy: float
    tamed_cost: float
    far_cost: float
    tamed_product: float
    far_product: float
    dual_energy: float


def certify(problem: Problem, state: Iterate, insist: bool) -> Certificate:
    """Make the state's matrix feasible and bound its gap. Unless `insist`, give up once it exceeds `tol`."""
    factors = _feasible(problem, _without_dust(problem, state))
    dual_cells = state.dual.terms[0][1]
    sums, variance = _sums(problem, factors, dual_cells, state.variance)
    nuclear = factors.values.sum() if problem.radius is None else 0.0
    tamed = problem.loss.noise.value(sums.noise_energy) + sums.tamed_cost + nuclear + problem.constant
    divisor = tamed
    if problem.radius is not None:
        at_zero, _ = _sums(problem, Factors.zero(problem.block.shape), dual_cells, state.variance)
        divisor = max(
            tamed, RADIUS_FLOOR * (problem.loss.noise.value(at_zero.noise_energy) + at_zero.tamed_cost)
        )
    if divisor == 0:
        return Certificate(factors, 0.0, 0.0, True, variance)

    overshoot, outlier_conjugate = problem.loss.outliers.conjugate(
        problem.block, lambda panel: dual_cells[panel.index]
    )
    noise_overshoot, noise_conjugate, quadratic = problem.loss.noise.conjugate(sums.dual_energy)
    linear = sums.tamed_product + state.dual.box_value - outlier_conjugate - noise_conjugate

    def gap_given(norm: float) -> float:
        scale = 1 / max(overshoot, noise_overshoot, norm if problem.radius is None else 0.0, 1.0)
        lower = scale * linear - scale**2 * quadratic + problem.constant
        if problem.radius is not None:
            lower -= scale * norm * problem.radius
        excess = tamed - max(lower, 0.0)
        raw_excess = min(tamed - lower + sums.far_cost - scale * sums.far_product, tamed + sums.far_cost)
        return max(excess / divisor, raw_excess / (divisor + sums.far_cost), 0.0)

    unit_norm = 1.0 if problem.radius is None else max(linear - quadratic, 0.0) / problem.radius
    wanted = _largest_allowed(gap_given, problem.tol, unit_norm)
    if gap_given(1e100) <= problem.tol:
        norm, proven = 1e100, True
    else:
        margin = max(wanted / unit_norm - 1, problem.tol) if unit_norm else problem.tol
        norm, proven = norm_bound(state.dual, wanted, margin, insist)
    gap = float(gap_given(norm))
    final = insist or (proven and gap <= problem.tol)
    support = _support(problem, state, variance) if final else None
    return Certificate(factors, float(tamed + sums.far_cost), gap, proven, variance, support)


def fields(block: Block, factors: Factors) -> tuple[Field, Field]:
    """The matrix's entries and its residual, in double precision."""
    left, right = (
        block.prepare(factor, np.dtype(float)) for factor in (factors.scaled_left(), factors.right)
    )
    return lambda panel: panel.sample(left, right), lambda panel: block.residual(
        panel, panel.sample(left, right)
    )


def _support(problem: Problem, state: Iterate, variance: float) -> Support | None:
    block, dual_cells = problem.block, state.dual.terms[0][1]
    resolution = min(max(_OUTLIER_MISFITS * state.misfit, _FINEST * problem.scale), _COARSEST * problem.scale)
    if problem.loss.fixed_variance or variance * problem.loss.outliers.cell_price(block) > resolution:
        return None
    at_full_price = problem.loss.outliers.at_full_price(block, lambda panel: dual_cells[panel.index])
    candidates = np.empty_like(dual_cells, bool)
    block.map(lambda panel: np.copyto(candidates[panel.index], at_full_price(panel)))
    return Support(candidates, resolution)


def _sums(problem: Problem, factors: Factors, dual_cells: NDArray, guess: float) -> tuple[_GapSums, float]:
    fitted, residuals = fields(problem.block, factors)
    split, variance = problem.loss.split(problem.block, residuals, 0.0, guess)

    def sums(panel: Panel) -> NDArray:
        estimate, dual = fitted(panel), dual_cells[panel.index].astype(float, copy=False)
        residual = problem.block.residual(panel, estimate)
        noise = split.noise(panel, residual)
        far = residual - noise
        slope, tamed = split.slope(panel, far), split.tamed(panel, far, OUTLIER_LIMIT * problem.scale)
        far = far - tamed
        weighted_noise, light_dual = (
            (noise, dual) if panel.weights is None else (noise * panel.weights, dual / panel.weights)
        )
        return np.array(
            _GapSums(
                np.vdot(weighted_noise, noise),
                np.vdot(slope, tamed),
                np.vdot(slope, far),
                np.vdot(dual, estimate) + np.vdot(dual, noise) + np.vdot(dual, tamed),
                np.vdot(dual, far),
                np.vdot(light_dual, dual),
            )
        )

    return _GapSums(*problem.block.sum_over_cells(sums).tolist()), variance


def _without_dust(problem: Problem, state: Iterate) -> Factors:
    """After an exact recovery, directions no larger than the solver's own misfit would spoil the rank."""
    factors = state.factors()
    if problem.loss.fixed_variance:
        return factors
    dust = min(
        _DUST_MISFITS * state.misfit * sqrt(problem.block.count), _DUST_SHARE * factors.values.max(initial=0)
    )
    return factors.truncated(int(np.count_nonzero(factors.values > dust)))


def _feasible(problem: Problem, factors: Factors) -> Factors:
    block = problem.block
    factors = factor_svd(factors.left * factors.values, factors.right.astype(float), block.total)
    if problem.bounds is not None:
        factors = move_inside(factors, problem.bounds, block)
    nuclear = factors.values.sum()
    if problem.radius is None or nuclear <= problem.radius:
        return factors
    # Move towards the constant matrix nearest to zero, which has the least norm in the box.
    anchor = 0.0 if problem.bounds is None else float(np.clip(0.0, *problem.bounds))
    anchor_norm = abs(anchor) * sqrt(block.height * block.shape[1])
    kept = max(problem.radius - anchor_norm, 0.0) / (nuclear - anchor_norm)
    return add_constant(factors, kept, (1 - kept) * anchor, block.total)


def _largest_allowed(gap_given: Callable[[float], float], tol: float, near: float) -> float:
    """The largest dual norm at which the gap is within `tol`, or 0 if there is none."""
    low, high = 0.0, 1e3 * near
    for _ in range(50):
        if high - low < 1e-3 * tol * low:
            break
        middle = (low + high) / 2
        low, high = (middle, high) if gap_given(middle) <= tol else (low, middle)
    return low
