"""Fused passes over dense arrays. NaN in the data marks a gap."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, kernel


@kernel
def subtract_observed(data: NDArray, factor: float, estimate: NDArray) -> NDArray:
    """`factor * data - estimate`, with 0 in the gaps."""
    out = np.empty_like(estimate)
    for k in range(len(out)):
        value = factor * data[k] - estimate[k]
        out[k] = value if value == value else 0
    return out


@kernel
def shifted_residual(data: NDArray, fitted: NDArray, twin: NDArray, dual: NDArray, steps: NDArray) -> NDArray:
    """Where the loss's proximal map is taken, with 0 in the gaps. `steps` is as in `update_twin`."""
    relax, step, out = steps[0], steps[1], np.empty_like(fitted)
    for k in range(len(out)):
        value = data[k] + (step * dual[k] - twin[k] - relax * (fitted[k] - twin[k]))
        out[k] = value if value == value else 0
    return out


@kernel
def update_twin(
    fitted: NDArray, shifted: NDArray, noise: NDArray, twin: NDArray, dual: NDArray, steps: NDArray
) -> tuple[NDArray, NDArray]:
    """Finish an ADMM step on `twin` and `dual`; return the next matrix to threshold, and some sums.

    `steps` holds the relaxation, this step, the next step, 1 / variance, and the limit on an outlier.
    The sums are the fields of `solvers.alm._SweepSums`, and those of its misfit.
    """
    relax, step, next_step, stiffness, limit = steps[0], steps[1], steps[2], steps[3], steps[4]
    zero, one, target = fitted.dtype.type(0), fitted.dtype.type(1), np.empty_like(fitted)
    complementarity = moved = cost = inliers = misfit = squared_misfit = zero
    for k in range(len(twin)):
        new_dual = stiffness * noise[k]
        change = relax * (fitted[k] - twin[k]) + step * (new_dual - dual[k])
        new_twin = twin[k] + change
        twin[k], dual[k], target[k] = new_twin, new_dual, new_twin + next_step * new_dual
        distance = abs(new_twin - fitted[k])
        complementarity += abs(new_dual) * distance
        moved += change * change
        cost += abs(new_dual) * min(abs(shifted[k] - step * new_dual), limit)
        inlier = one if (shifted[k] == noise[k]) & (noise[k] != 0) else zero
        inliers += inlier
        misfit += inlier * distance
        squared_misfit += inlier * distance * distance
    return target, np.array([complementarity, moved, cost, inliers, misfit, squared_misfit], np.float64)


@kernel
def lanczos_step(
    image: NDArray, vector: NDArray, previous: NDArray, last_beta: NDArray
) -> tuple[NDArray, NDArray]:
    """Turn each column of `image` into the next Lanczos vector, and return the coefficients.

    The sums are in double precision: in single, long vectors lose enough orthogonality to spoil a bound.
    """
    height, width = image.shape
    alpha, squares = np.zeros(width), np.zeros(width)
    for row in range(height):
        for col in range(width):
            image[row, col] -= last_beta[col] * previous[row, col]
            alpha[col] += np.float64(vector[row, col]) * image[row, col]
    for row in range(height):
        for col in range(width):
            image[row, col] -= alpha[col] * vector[row, col]
            squares[col] += np.float64(image[row, col]) ** 2
    beta = np.sqrt(squares) + 1e-300
    scale = 1 / beta
    for row in range(height):
        for col in range(width):
            image[row, col] *= scale[col]
    return alpha, beta


@bare_kernel
def mix_and_move(mix: NDArray, lines: NDArray, start: int, scaling: NDArray, point: NDArray) -> None:
    """Of `mix @ lines[:, start:]`, two lines replace the first two, and the last, scaled, moves the point."""
    first, second, third = lines[0, start:], lines[1, start:], lines[2, start:]
    (a0, a1, a2), (b0, b1, b2), (c0, c1, c2) = _three(mix[0]), _three(mix[1]), _three(mix[2])
    for k in range(len(point)):
        x, y, z = first[k], second[k], third[k]
        first[k], second[k] = a0 * x + a1 * y + a2 * z, b0 * x + b1 * y + b2 * z
        point[k] += scaling[k] * (c0 * x + c1 * y + c2 * z)


@inlined
def _three(line: NDArray) -> tuple[float, float, float]:
    return line[0], line[1], line[2]


@bare_kernel
def change_gradient(
    penalty: float, pull: NDArray, lines: NDArray, start: int, scaling: NDArray, point: NDArray
) -> tuple[tuple[float, ...], ...]:
    """From `start` on, set the third line to (penalty * point - pull) * scaling, less the first.

    Return the products of the first line, and of the third, with all three.
    """
    first, second, third = lines[0, start:], lines[1, start:], lines[2, start:]
    penalty = point.dtype.type(penalty)
    xx = xy = xz = zy = zz = point.dtype.type(0)
    for k in range(len(point)):
        x, y = first[k], second[k]
        third[k] = z = (penalty * point[k] - pull[k]) * scaling[k] - x
        xx, xy, xz, zy, zz = xx + x * x, xy + x * y, xz + x * z, zy + z * y, zz + z * z
    return (xx, xy, xz), (xz, zy, zz)
