"""From the evidence of each row to its posterior under a mixture.

Rows go in batches, one in each lane: a single row's matrices are too small, and its formulas too serial, to
fill the processor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import sweep
from steadyrank.backends.cpu.kernels.jit import bare_kernel, pasted, subroutine
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import (
    LANES,
    keep_loops_rolled,
    load,
    spread,
    store,
    total,
    transpose,
)
from steadyrank.backends.gaussians import LEAST_SHARE


class PackedPrior(NamedTuple):
    log_weights: NDArray
    forms: NDArray
    """Each component's, packed."""
    size: int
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
    keep_loops_rolled()
    size, form, target, mean, shifts = prior.size, room.form, room.target, room.mean, room.shifts
    last = size * (size - 1) // 2  # where the last row of a form starts
    for first in range(0, len(rows.moments), LANES):
        _into_lanes(rows.moments, first, form)
        _into_lanes(rows.targets, first, target)
        _into_lanes(rows.means, first, shifts)
        for a in range(size):  # now it is the form of sum precision * (x . z - y)^2
            put(form, last + a, get(form, last + a) - get(target, a))
        corner = last + size - 1
        put(form, corner, get(form, corner) - get(target, size - 1) + load(rows.numbers, 0, first))
        _shift_origin(form, size, shifts, mean)
        _weigh_components(first, rows, prior, room)
        _add_up_components(first, rows, prior, room, teach)
        store(rows.numbers, 0, first, max(get(form, corner), 0))
        for a in range(size):
            put(mean, a, get(shifts, a) - get(form, last + a))
        put(mean, size - 1, 1)
        _from_lanes(mean, rows.means, first)
        if len(rows.forms):
            _from_lanes(form, rows.forms, first)
        if teach:
            _shift_moments(room.own, size, shifts, target)
            _from_lanes(room.own, rows.moments, first)
            _from_lanes(target, rows.targets, first)


@subroutine
def _into_lanes(lines: NDArray, first: int, lanes: NDArray) -> None:
    for start in range(0, len(lanes), LANES):
        transpose(lines, first, start, lanes, start, 0)


@subroutine
def _from_lanes(lanes: NDArray, lines: NDArray, first: int) -> None:
    for start in range(0, len(lanes), LANES):
        transpose(lanes, start, 0, lines, first, start)


@pasted
def _shift_origin(form: NDArray, size: int, shifts: NDArray, image: NDArray) -> None:
    """From a form of x to one of x - shifts. `image` is room."""
    at, last = 0, size * (size - 1) // 2
    for a in range(size - 1):
        own, found = get(shifts, a), get(form, at + a) * get(shifts, a)
        for b in range(a):
            found += get(form, at + b) * get(shifts, b)
            put(image, b, get(image, b) + get(form, at + b) * own)
        put(image, a, found)
        at += a + 1
    corner = get(form, last + size - 1)
    for a in range(size - 1):
        corner += get(shifts, a) * (2 * get(form, last + a) + get(image, a))
        put(form, last + a, get(form, last + a) + get(image, a))
    put(form, last + size - 1, corner)


@pasted
def _shift_moments(moments: NDArray, size: int, shifts: NDArray, firsts: NDArray) -> None:
    """From weighted moments of x - shifts to those of x. Their last row also goes to `firsts`."""
    at, last = 0, size * (size - 1) // 2
    weight = get(moments, last + size - 1)
    for a in range(size):
        old, own = get(moments, last + a), get(shifts, a)
        put(firsts, a, old + weight * own)
        for b in range(a + 1):
            put(moments, at + b, get(moments, at + b) + own * get(firsts, b) + old * get(shifts, b))
        at += a + 1


@pasted
def _weigh_components(first: int, rows: RowArrays, prior: PackedPrior, room: Scratch) -> None:
    """Each component's swept form, and its share."""
    shares, evidence, entries, peak = room.shares, room.form, prior.forms.shape[1], spread(-math.inf)
    for part in range(len(prior.forms)):
        form, own = room.forms[part], prior.forms[part]
        for at in range(np.uint64(entries)):
            put(form, at, get(evidence, at) + own[at])
        log_det = sweep(form, prior.size, room.spare)
        misfit = spread(prior.dof) + max(get(form, entries - 1), 0)
        log_share = prior.log_weights[part] - (log_det + load(rows.numbers, 1, first) * math.log(misfit)) / 2
        put(shares, part, log_share)
        peak = max(peak, log_share)
    mass = spread(0.0)
    for part in range(len(prior.forms)):
        put(shares, part, math.exp(max(get(shares, part) - peak, -60)))
        mass += get(shares, part)
    for part in range(len(prior.forms)):
        store(rows.shares, part, first, get(shares, part) / mass)


@pasted
def _add_up_components(first: int, rows: RowArrays, prior: PackedPrior, room: Scratch, teach: bool) -> None:
    """Their average takes the place of the evidence in `form`.

    When the rows teach, their moments are added to the components', and each row's own go to `own`.
    """
    average, own, mean, size, entries = room.form, room.own, room.mean, prior.size, prior.forms.shape[1]
    for at in range(entries):
        put(average, at, 0)
        put(own, at, 0)
    for part in range(len(prior.forms)):
        form, taught, share = room.forms[part], room.taught[part], load(rows.shares, part, first)
        share = where(share > 1e-12, share, 0)
        for at in range(entries if total(share) else 0):
            put(average, at, get(average, at) + share * get(form, at))
        share = where(share > LEAST_SHARE, share, 0) * load(rows.numbers, 2, first)
        if teach and total(share):
            put(taught, 0, get(taught, 0) + share)
            weight, at = (
                share * load(rows.numbers, 1, first) / (prior.dof + max(get(form, entries - 1), 0)),
                0,
            )
            for a in range(size):  # minus the mean, which has the same moments
                put(mean, a, get(form, entries - size + a))
            put(mean, size - 1, -1)
            for a in range(size):
                scaled, varying = weight * get(mean, a), share * (1.0 if a < size - 1 else 0.0)
                for b in range(a + 1):
                    moment = scaled * get(mean, b) - varying * get(form, at)
                    put(own, at, get(own, at) + moment)
                    at += 1
                    put(taught, at, get(taught, at) + moment)
