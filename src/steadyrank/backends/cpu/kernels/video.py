"""A video's backgrounds, noise and masks. Inner loops run along the last axis, so that they vectorise.

Pictures are channels x pixels here. Three channels are colours, whose noise is reckoned as brightness and two
hues: leaves and water vary in the first and hardly in the others. Other channels are each on their own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import inlined, kernel
from steadyrank.backends.cpu.kernels.pictures import Floats

Mask = NDArray[np.bool_]
CELL = 4  # the side of the squares in which context is reckoned
_PIXELS = 1024  # at a time, so that their values stay in the nearest cache
_SHADE, _GLARE = np.float32(0.2), np.float32(0.1)  # how much darker and brighter soft light makes a surface
_FORGIVEN = np.float32(0.5)  # of such a change; the rest still counts inside an object
_MOST_VARIANCES = np.float32(16)
_FULL = np.float32(2)  # evidence; more would spread when it is interpolated
_DARKEST, _LIGHTEST = 0.55, 1.4  # the gains that pass for light where the texture stays
_NOTABLE = np.float32(0.5)
_ONE, _ZERO = np.float32(1), np.float32(0)
_THIRD, _HALF, _SIXTH = (np.float32(n**-0.5) for n in (3, 2, 6))


@kernel
def combine(weights: Floats, images: Floats, out: Floats) -> None:
    """The weighted sum of the images, all flattened. The last weight is that of a flat one."""
    for first in range(0, len(out), _PIXELS):
        part = out[first : first + _PIXELS]
        for n in range(len(part)):
            part[n] = weights[-1]
        for k in range(len(weights) - 1):
            weight, image = weights[k], images[k, first : first + _PIXELS]
            for n in range(len(part)):
                part[n] += weight * image[n]


@kernel
def weigh_evidence(
    frame: Floats,
    background: Floats,
    variances: Floats,
    spread: float,
    floors: Floats,
    light: Floats,
    out: Floats,
) -> None:
    """Each pixel's squared residual over its threshold's square, which is `spread` times its variance.

    For each channel, `floors` holds the least such square, and `light` how large a change of light may be.
    """
    times, share = np.float32(spread), np.float32(1 / len(frame))
    if len(frame) == 3:
        floor, most = floors[0], light[0] / _THIRD
        for n in range(len(out)):
            level, hue, tint = _opponents(background[0, n], background[1, n], background[2, n])
            seen, seen_hue, seen_tint = _opponents(frame[0, n], frame[1, n], frame[2, n])
            gain = _gain(seen, level, most)
            first, second, third = seen - gain * level, seen_hue - gain * hue, seen_tint - gain * tint
            total = (
                first * first / max(times * variances[0, n], floor)
                + second * second / max(times * variances[1, n], floor)
                + third * third / max(times * variances[2, n], floor)
            )
            out[n] = min(share * total, _FULL)
        return
    out[:] = 0
    for c in range(len(frame)):
        floor, most = floors[c], light[c]
        for n in range(len(out)):
            miss = frame[c, n] - _gain(frame[c, n], background[c, n], most) * background[c, n]
            out[n] = min(out[n] + share * miss * miss / max(times * variances[c, n], floor), _FULL)


@kernel
def discount_light(frame: Floats, background: Floats, alike: float, share: float, evidence: Floats) -> None:
    """Keep only `share` of the evidence in cells whose texture is the background's, in another light.

    An object replaces the slopes of what it hides. Light scales them as it scales the brightness, and the
    edge of a soft shadow adds the same slope all over a cell.
    """
    height, width = evidence.shape
    for top in range(0, height - 1, CELL):
        bottom, marked = min(top + CELL, height), False
        for y in range(top, bottom):
            for x in range(width):
                marked |= evidence[y, x] > _NOTABLE
        for left in range(0, width - 1 if marked else 0, CELL):
            right, strongest = min(left + CELL, width), _ZERO
            for y in range(top, bottom):
                for x in range(np.uint64(left), np.uint64(right)):
                    strongest = max(strongest, evidence[y, x])
            rows, columns = (top, min(bottom, height - 1)), (left, min(right, width - 1))
            if strongest > _NOTABLE and _same_texture(frame, background, rows, columns, alike):
                for y in range(top, bottom):
                    for x in range(left, right):
                        evidence[y, x] *= share


@inlined
def _same_texture(frame: Floats, background: Floats, rows: tuple, columns: tuple, alike: float) -> bool:
    seen = known = _ZERO
    for y in range(rows[0], rows[1]):
        for x in range(np.uint64(columns[0]), np.uint64(columns[1])):
            seen, known = seen + frame[y, x], known + background[y, x]
    if not _DARKEST * known < seen < _LIGHTEST * known:
        return False
    gain, count = seen / known, (rows[1] - rows[0]) * (columns[1] - columns[0])
    shared = total = 0.0
    for down in range(2):
        first = second = products = squares = _ZERO
        for y in range(rows[0], rows[1]):
            for x in range(np.uint64(columns[0]), np.uint64(columns[1])):
                beside = x + np.uint64(1 - down)
                own = frame[y + down, beside] - frame[y, x]
                usual = gain * (background[y + down, beside] - background[y, x])
                first, second = first + own, second + usual
                products, squares = products + own * usual, squares + own * own + usual * usual
        shared += products - first * second / count
        total += squares - (first * first + second * second) / count
    return 2 * shared > alike * total


@kernel
def learn_noise(frame: Floats, background: Floats, rates: Floats, caps: Floats, variances: Floats) -> None:
    """Move the variances towards the squared residuals, each pixel at its rate.

    A square counts for at most 16 variances or its channel's cap, whichever is more.
    """
    if len(frame) == 3:
        cap, levels, hues, tints = caps[0], variances[0], variances[1], variances[2]
        for n in range(len(rates)):
            level, hue, tint = _opponents(
                frame[0, n] - background[0, n], frame[1, n] - background[1, n], frame[2, n] - background[2, n]
            )
            levels[n] = _moved(levels[n], level, cap, rates[n])
            hues[n] = _moved(hues[n], hue, cap, rates[n])
            tints[n] = _moved(tints[n], tint, cap, rates[n])
        return
    for c in range(len(frame)):
        cap = caps[c]
        for n in range(len(rates)):
            variances[c, n] = _moved(variances[c, n], frame[c, n] - background[c, n], cap, rates[n])


@kernel
def settle(
    covered: Floats, frames: float, memory: float, slowest: float, standing: Floats, rates: Floats
) -> None:
    """A running majority: a pixel's standing rises in a clear frame, and falls in a covered one.

    Clear pixels learn at one over their standing. One whose standing is spent takes on what covers it.
    """
    step, most, least = np.float32(frames), np.float32(memory), np.float32(slowest)
    for n in range(len(rates)):
        hidden = covered[n] > np.float32(0.1)
        own = min(max(standing[n] + (-step if hidden else step), _ZERO), most)
        clear = step * max(_ONE / (own + step), least)
        spent = _ZERO if own > _ZERO else _ONE
        standing[n], rates[n] = own, spent if hidden else clear


@kernel
def track(frame: Floats, background: Floats, rates: Floats, share: float, image: Floats) -> None:
    """One gradient step on an image of the subspace: `share` of the residual, at each pixel's rate."""
    step = np.float32(share)
    for c in range(len(frame)):
        for n in range(len(rates)):
            image[c, n] += step * rates[n] * (frame[c, n] - background[c, n])


@kernel
def occupancy(evidence: Floats) -> Floats:
    """For each cell, how surely an object fills it, from 0 to 1."""
    height, width = evidence.shape
    out = np.empty((-(-height // CELL), -(-width // CELL)), np.float32)
    columns = np.empty(out.shape[1] * CELL, np.float32)
    for y in range(len(out)):
        columns[:] = 0
        for near in range(CELL * y, CELL * (y + 1)):
            row = evidence[min(near, height - 1)]
            for x in range(width):
                columns[x] += min(row[x], _ONE)
        columns[width:] = columns[width - 1]
        for x in range(out.shape[1]):
            mean = (columns[4 * x] + columns[4 * x + 1] + columns[4 * x + 2] + columns[4 * x + 3]) / CELL**2
            out[y, x] = min(max(np.float32(2.5 * mean - 0.75), _ZERO), _ONE)
    _fill_holes(out)
    return out


@kernel
def _fill_holes(cells: Floats) -> None:
    """Fill the cells that no open path joins to the border."""
    height, width = cells.shape
    shut = np.zeros((height + 2) * (width + 2), np.bool_)  # with an open rim, for the flood to go round
    for y in range(height):
        row = shut[(y + 1) * (width + 2) + 1 :]
        for x in range(width):
            row[x] = cells[y, x] > 0.5
    waiting, count = np.zeros(len(shut), np.int32), 1
    while count:
        count -= 1
        first = last = waiting[count]
        while first > 0 and not shut[first - 1]:
            first -= 1
        while last < len(shut) and not shut[last]:
            last += 1
        shut[first:last] = True
        for shift in (-width - 2, width + 2):
            before = True
            for at in range(max(first + shift, 0), min(last + shift, len(shut))):
                if before and not shut[at]:
                    waiting[count] = at
                    count += 1
                before = shut[at]
    for y in range(height):
        row = shut[(y + 1) * (width + 2) + 1 :]
        for x in range(width):
            cells[y, x] = cells[y, x] if row[x] else _ONE


@kernel
def window_means(cells: Floats, radius: int) -> Floats:
    """The means over squares around each cell. The edges are continued."""
    height, width = cells.shape
    out, columns = np.zeros_like(cells), np.empty(width + 2 * radius, np.float32)
    inner, share = columns[radius : radius + width], np.float32(1 / (2 * radius + 1) ** 2)
    for y in range(height):
        inner[:] = 0
        for near in range(y - radius, y + radius + 1):
            row = cells[min(max(near, 0), height - 1)]
            for x in range(width):
                inner[x] += share * row[x]
        columns[:radius], columns[radius + width :] = inner[0], inner[-1]
        for near in range(2 * radius + 1):
            row = columns[near:]
            for x in range(width):
                out[y, x] += row[x]
    return out


@kernel
def cover(mask: Mask, around: Floats, least: float, out: Floats) -> None:
    """1 in the mask and in the cells with over `least` of an object `around` them, and else 0."""
    wide = np.empty(around.shape[1] * CELL, np.float32)
    for y in range(len(out)):
        if y % CELL == 0:
            _widen(around[y // CELL], wide)
        for x in range(out.shape[1]):
            out[y, x] = _ONE if mask[y, x] | (wide[x] > np.float32(least)) else _ZERO


@kernel
def vote(evidence: Floats, context: Floats, alone: float, inside: float, majority: float, mask: Mask) -> None:
    """Mark pixels whose 5 x 5 window has a `majority` of the votes, or a third for their own full vote.

    A vote is a pixel's evidence times a gain, up to 1. The gain goes by how full the cell's `context` is:
    `alone` with nothing around, 1 at an object's straight edge, and `inside` deep within one.
    """
    height, width = evidence.shape
    votes, wide = np.empty((height, width), np.uint8), np.empty(context.shape[1] * CELL, np.float32)
    gains, full, deep = np.empty_like(context[0]), np.float32(255), np.float32(0.35)
    low, high = np.float32(2 * (1 - alone)), np.float32((inside - 1) / deep**3)
    for y in range(height):
        if y % CELL == 0:
            for x in range(len(gains)):
                beyond = min(context[y // CELL, x] - np.float32(0.5), deep)
                gains[x] = full + full * beyond * (high * beyond * beyond if beyond > 0 else low)
            _widen(gains, wide)
        for x in range(width):
            votes[y, x] = np.int32(min(full, wide[x] * evidence[y, x]))
    columns = np.empty(width + 4, np.uint16)
    # A corner of an object fills 9 of its window's 25 pixels.
    enough, seconded = np.uint16(25 * 255 * majority), np.uint16(8.5 * 255)
    for y in range(height):
        a, b, c, d = max(y - 2, 0), max(y - 1, 0), min(y + 1, height - 1), min(y + 2, height - 1)
        for x in range(width):
            columns[x + 2] = votes[a, x] + votes[b, x] + votes[y, x] + votes[c, x] + votes[d, x]
        columns[0] = columns[1] = columns[2]
        columns[width + 2] = columns[width + 3] = columns[width + 1]
        for x in range(width):
            total = np.uint16(columns[x] + columns[x + 1] + columns[x + 2] + columns[x + 3] + columns[x + 4])
            mask[y, x] = (total > enough) | ((total > seconded) & (votes[y, x] == 255))


@inlined
def _widen(cells: Floats, out: Floats) -> None:
    for x in range(len(cells)):
        out[4 * x] = out[4 * x + 1] = out[4 * x + 2] = out[4 * x + 3] = cells[x]


@inlined
def _opponents(red: float, green: float, blue: float) -> tuple:
    """An orthonormal turn of the colours."""
    return _THIRD * (red + green + blue), _HALF * (red - blue), _SIXTH * (red + blue - green - green)


@inlined
def _gain(seen: Any, level: Any, most: Any) -> Any:
    """The part of the change from `level` to `seen` that is put down to soft light, as a factor."""
    lit = max(level, _ZERO)
    change = min(max(seen - level, -min(_SHADE * lit, most)), min(_GLARE * lit, most * _GLARE / _SHADE))
    return _ONE + _FORGIVEN * change / max(level, np.float32(1e-12))


@inlined
def _moved(variance: Any, miss: Any, cap: Any, rate: Any) -> Any:
    return variance + rate * (min(miss * miss, max(_MOST_VARIANCES * variance, cap)) - variance)
