"""From the evidence of each row to its posterior under a mixture.

Rows go in batches, one in each lane: a single row's matrices are too small, and its formulas too serial, to
fill the processor.
"""

import math
from typing import NamedTuple

from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import condition, mean_of
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, subroutine
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import LANES, load, spread, store, total, transpose
from steadyrank.backends.gaussians import LEAST_SHARE


class PackedPrior(NamedTuple):
    log_weights: NDArray
    means: NDArray
    precisions: NDArray
    dof: float


class RowArrays(NamedTuple):
    """Both sides of each fill whole lanes."""

    # A line for each row.
    moments: NDArray
    """The sum of precision * z z'. When the rows teach, E[x x' / v] takes its place."""
    targets: NDArray
    """The sum of precision * y z, and then E[x / v]."""
    means: NDArray
    """The shifts of the prior, and then the posterior means."""
    forms: NDArray
    """The swept forms, averaged over the components. It may have no lines."""
    # A column for each row.
    numbers: NDArray
    """The sum of precision * y^2, and then the misfit; the freedom; 1, or 0 for an idle lane."""
    shares: NDArray


class Scratch(NamedTuple):
    """Room for a batch, with a lane for each row."""

    # Packed matrices: two for each component, and two more.
    forms: NDArray
    taught: NDArray
    """Each component's count and moments, summed over the batches."""
    form: NDArray
    own: NDArray
    # Vectors.
    shifts: NDArray
    target: NDArray
    mean: NDArray
    spare: NDArray
    # In double precision.
    shares: NDArray


@bare_kernel
def solve_rows(rows: RowArrays, prior: PackedPrior, room: Scratch, teach: bool) -> None:
    size, form, target = prior.means.shape[1], room.form, room.target
    corner = size * (size + 1) // 2 - 1
    for first in range(0, len(rows.moments), LANES):
        _into_lanes(rows.moments, first, form)
        _into_lanes(rows.targets, first, target)
        _into_lanes(rows.means, first, room.shifts)
        for a in range(size):  # now it is the form of sum precision * (x . z - y)^2
            put(form, corner + 1 - size + a, get(form, corner + 1 - size + a) - get(target, a))
        put(form, corner, get(form, corner) - get(target, size - 1) + load(rows.numbers, 0, first))
        _weigh_components(first, rows, prior, room)
        if teach:
            _add_moments(first, rows, prior, room)
            _from_lanes(room.own, rows.moments, first)
            _from_lanes(target, rows.targets, first)
        mean_of(form, room.mean[:size])
        store(rows.numbers, 0, first, max(get(form, corner), 0))
        _from_lanes(room.mean, rows.means, first)
        if len(rows.forms):
            _from_lanes(form, rows.forms, first)


@subroutine
def _into_lanes(lines: NDArray, first: int, lanes: NDArray) -> None:
    for start in range(0, len(lanes), LANES):
        transpose(lines, first, start, lanes, start, 0)


@subroutine
def _from_lanes(lanes: NDArray, lines: NDArray, first: int) -> None:
    for start in range(0, len(lanes), LANES):
        transpose(lanes, start, 0, lines, first, start)


@inlined
def _clear(lanes: NDArray) -> None:
    for at in range(len(lanes)):
        put(lanes, at, 0)


@inlined
def _weigh_components(first: int, rows: RowArrays, prior: PackedPrior, room: Scratch) -> None:
    """Each component's posterior and its share. Their average takes the place of the evidence in `form`."""
    forms, shares, average, peak = room.forms, room.shares, room.form, spread(-math.inf)
    centre, entries = room.mean[: prior.means.shape[1]], forms.shape[1]
    for part in range(len(forms)):
        for a in range(len(centre)):
            put(centre, a, prior.means[part, a] + get(room.shifts, a))
        condition(forms[part], average, prior.precisions[part], centre, room.spare, shares[part:])
        misfit = spread(prior.dof) + max(get(forms[part], entries - 1), 0)
        log_evidence = -(get(shares, part) + load(rows.numbers, 1, first) * math.log(misfit)) / 2
        put(shares, part, prior.log_weights[part] + log_evidence)
        peak = max(peak, get(shares, part))
    mass = spread(0.0)
    for part in range(len(forms)):
        put(shares, part, math.exp(max(get(shares, part) - peak, -60)))
        mass += get(shares, part)
    _clear(average)
    for part in range(len(forms)):
        store(rows.shares, part, first, get(shares, part) / mass)
        form, share = forms[part], load(rows.shares, part, first)
        share = where(share > 1e-12, share, 0)
        for at in range(entries if total(share) else 0):
            put(average, at, get(average, at) + share * get(form, at))


@inlined
def _add_moments(first: int, rows: RowArrays, prior: PackedPrior, room: Scratch) -> None:
    """Add the rows' moments to the components, and put each row's own in `own` and `target`."""
    mean, centred, target, own = room.mean[: prior.means.shape[1]], room.spare, room.target, room.own
    _clear(target)
    _clear(own)
    for part in range(len(room.forms)):
        form, taught, share, at = room.forms[part], room.taught[part], load(rows.shares, part, first), 0
        share = where(share > LEAST_SHARE, share, 0) * load(rows.numbers, 2, first)
        if not total(share):
            continue
        put(taught, 0, get(taught, 0) + share)
        weight = share * load(rows.numbers, 1, first) / (prior.dof + max(get(form, len(form) - 1), 0))
        mean_of(form, mean)
        for a in range(len(mean)):
            put(centred, a, get(mean, a) - get(room.shifts, a))
            scaled, scaled_centred = weight * get(mean, a), weight * get(centred, a)
            put(target, a, get(target, a) + scaled)
            varying = share * (-1 if a < len(mean) - 1 else 0)
            for b in range(a + 1):
                covariance = varying * get(form, at)
                put(own, at, get(own, at) + covariance + scaled * get(mean, b))
                at += 1
                put(taught, at, get(taught, at) + (covariance + scaled_centred * get(centred, b)))
