"""Triton kernels for the passes that take most of a GPU's time. `kernels` and `pattern` say what they do."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

_CELLS = 2048  # of a dense array, for one program
_SUMS = 6
LARGEST_FORM = 128  # that one program holds in its registers
OPTIONS = {"enable_fp_fusion": True}  # left unset, it draws a warning


def shifted_residual(data: Tensor, fitted: Tensor, twin: Tensor, dual: Tensor, steps: Tensor) -> Tensor:
    out = fitted.new_empty(len(fitted))
    _shift[(triton.cdiv(len(out), _CELLS),)](
        data, fitted, twin, dual, steps, out, len(out), _CELLS, **OPTIONS
    )
    return out


def update_twin(fitted: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
    """The sums have a line for each program."""
    programs = triton.cdiv(len(fitted), _CELLS)
    target, sums = fitted.new_empty(len(fitted)), fitted.new_empty((programs, _SUMS))
    _update[(programs,)](fitted, *others, target, sums, len(fitted), _CELLS, **OPTIONS)
    return target, sums


def sample(rows: Tensor, cols: Tensor, left: Tensor, right: Tensor) -> Tensor:
    out, width = left.new_empty(len(rows)), left.shape[1]
    lanes = min(triton.next_power_of_2(width), 64)
    cells = 4096 // max(lanes, 16)
    _sample[(triton.cdiv(len(out), cells),)](
        rows, cols, left, right, out, len(out), width, cells, lanes, **OPTIONS
    )
    return out


def add_products(segments: Tensor, owners: Tensor, others: Tensor, order: Any, *operands: Tensor) -> None:
    """`operands` are the cells' values, the thin matrix and the output."""
    lanes = min(triton.next_power_of_2(width := operands[1].shape[1]), 128)
    _gather[len(owners), triton.cdiv(width, lanes)](
        segments,
        owners,
        others,
        order,
        *operands,
        width,
        1024 // max(lanes, 32),
        lanes,
        num_warps=1,
        **OPTIONS,
    )


def eliminate(forms: Tensor, least_pivot: float) -> Tensor:
    log_dets, size = forms.new_empty(forms.shape[:-2]), forms.shape[-1]
    side = triton.next_power_of_2(size)
    _eliminate[(log_dets.numel(),)](
        forms, log_dets, size, least_pivot, side, num_warps=max(side * side // 512, 1), **OPTIONS
    )
    return log_dets


@triton.jit
def _shift(data, fitted, twin, dual, steps, out, count, CELLS: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)
    inside = at < count
    own = tl.load(twin + at, inside)
    move = tl.load(steps + 1) * tl.load(dual + at, inside) - own
    value = tl.load(data + at, inside) + (move - tl.load(steps) * (tl.load(fitted + at, inside) - own))
    tl.store(out + at, tl.where(value == value, value, 0), inside)


@triton.jit
def _update(fitted, shifted, noise, twin, dual, steps, target, sums, count, CELLS: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)
    inside, step, sums = at < count, tl.load(steps + 1), sums + 6 * tl.program_id(0)
    estimate, residual = tl.load(fitted + at, inside, 0), tl.load(shifted + at, inside, 0)
    kept, own = tl.load(noise + at, inside, 0), tl.load(twin + at, inside, 0)
    new_dual = tl.load(steps + 3) * kept
    change = tl.load(steps) * (estimate - own) + step * (new_dual - tl.load(dual + at, inside, 0))
    own += change
    tl.store(twin + at, own, inside)
    tl.store(dual + at, new_dual, inside)
    tl.store(target + at, own + tl.load(steps + 2) * new_dual, inside)
    distance, inlying = tl.abs(own - estimate), ((residual == kept) & (kept != 0)).to(own.dtype)
    tamed = tl.minimum(tl.abs(residual - step * new_dual), tl.load(steps + 4))
    tl.store(sums, tl.sum(tl.abs(new_dual) * distance))
    tl.store(sums + 1, tl.sum(change * change))
    tl.store(sums + 2, tl.sum(tl.abs(new_dual) * tamed))
    tl.store(sums + 3, tl.sum(inlying))
    tl.store(sums + 4, tl.sum(inlying * distance))
    tl.store(sums + 5, tl.sum(inlying * distance * distance))


@triton.jit(do_not_specialize=["count"], do_not_specialize_on_alignment=["rows", "cols"])
def _sample(rows, cols, left, right, out, count, width, CELLS: tl.constexpr, LANES: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)
    left += tl.load(rows + at, at < count, 0).to(tl.int64)[:, None] * width
    right += tl.load(cols + at, at < count, 0).to(tl.int64)[:, None] * width
    products = tl.zeros((CELLS, LANES), out.dtype.element_ty)
    for start in range(0, width, LANES):
        lanes = start + tl.arange(0, LANES)[None, :]
        products += tl.load(left + lanes, lanes < width, 0) * tl.load(right + lanes, lanes < width, 0)
    tl.store(out + at, tl.sum(products, 1), at < count)


@triton.jit(do_not_specialize_on_alignment=["others", "values"])
def _gather(
    segments, owners, others, order, values, thin, out, width, CELLS: tl.constexpr, LANES: tl.constexpr
):
    segment, lanes = tl.program_id(0), tl.program_id(1) * LANES + tl.arange(0, LANES)
    end, products = tl.load(segments + segment + 1), tl.zeros((CELLS, LANES), out.dtype.element_ty)
    for start in range(tl.load(segments + segment), end, CELLS):
        at = start + tl.arange(0, CELLS)
        inside = at < end
        lines = thin + tl.load(others + at, inside, 0).to(tl.int64)[:, None] * width
        if order is not None:
            at = tl.load(order + at, inside, 0)
        terms = tl.load(lines + lanes[None, :], inside[:, None] & (lanes < width)[None, :], 0)
        products += tl.load(values + at, inside, 0)[:, None] * terms
    out += tl.load(owners + segment).to(tl.int64) * width
    tl.atomic_add(out + lanes, tl.sum(products, 0), lanes < width, sem="relaxed")


@triton.jit(do_not_specialize=["size"])
def _eliminate(forms, log_dets, size, LEAST: tl.constexpr, SIDE: tl.constexpr):
    down, across = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    at, inside = (
        (tl.program_id(0).to(tl.int64) * size + down) * size + across,
        (down < size) & (across < size),
    )
    form = tl.load(forms + at, inside, 0)
    log_det = tl.zeros((), form.dtype)
    for pivot in range(size - 1):
        row = tl.sum(tl.where(down == pivot, form, 0), 0)[None, :]
        column = tl.sum(tl.where(across == pivot, form, 0), 1)[:, None]
        diagonal = tl.maximum(tl.sum(tl.where(across == pivot, row, 0)), LEAST)
        log_det += tl.log(diagonal)
        form = tl.where((down == pivot) | (across == pivot), 0, form)
        form -= tl.where(down == pivot, -1, column) * (tl.where(across == pivot, -1, row) / diagonal)
    tl.store(forms + at, form, inside)
    tl.store(log_dets + tl.program_id(0), log_det)
