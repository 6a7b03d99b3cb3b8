"""Explicit SIMD for Numba: a value that holds LANES floats.

Factor rows are too short for LLVM's loop vectoriser, whose set-up and remainder loops cost more than
the arithmetic. LLVM splits these vectors to fit whatever registers the processor has.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model
from numpy.typing import DTypeLike, NDArray

LANES = 16
_CACHE_LINE = 64
intrinsic: Callable[[Any], Any] = _intrinsic  # its own stub does not drop the typing context


def padded_width(width: int) -> int:
    """The smallest positive multiple of LANES that holds `width` columns."""
    return max(-(-width // LANES), 1) * LANES


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An array that starts on a cache line, so that no load of lanes straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def padded(array: NDArray, dtype: DTypeLike) -> NDArray:
    """A copy whose last axis is filled up with zeros to whole lanes."""
    out = aligned_empty((*array.shape[:-1], padded_width(array.shape[-1])), dtype)
    out[..., : array.shape[-1]], out[..., array.shape[-1] :] = array, 0
    return out


class Lanes(types.Type):
    """Numba's type for such a value. `lane_math` gives it operators."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    """The code that turns a number, or lanes of either precision, into the `wanted` lanes."""
    vector = context.get_value_type(wanted)
    if isinstance(given, Lanes):
        convert = builder.fpext if wanted.dtype == types.float64 else builder.fptrunc
        return value if given == wanted else convert(value, vector)
    empty, number = ir.Constant(vector, None), context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, row: Any, start: Any) -> Any:
    """The code for a pointer to `array[row, start]`. Numba's own takes much longer to compile."""
    model, size = context.data_model_manager[kind], kind.dtype.bitwidth // 8
    if kind.layout == "C":
        step = builder.extract_value(model.get(builder, array, "shape"), 1)
    else:
        step = builder.sdiv(builder.extract_value(model.get(builder, array, "strides"), 0), row.type(size))
    pointer = builder.gep(model.get(builder, array, "data"), [builder.add(builder.mul(row, step), start)])
    return builder.bitcast(pointer, context.get_value_type(Lanes(kind.dtype)).as_pointer())


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = (context.cast(builder, args[k], signature.args[k], types.intp) for k in (1, 2))
    return _lanes_at(context, builder, signature.args[0], args[0], *index)


@intrinsic
def load(typing: Any, array: Any, row: Any, start: Any) -> Any:
    """`array[row, start : start + LANES]` of a C-ordered matrix."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args), align=4, typ=lanes)

    return Lanes(array.dtype)(array, row, start), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, start: Any, lanes: Any) -> Any:
    """`array[row, start : start + LANES] = lanes`, which may be a number or of another precision."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = as_lanes(context, builder, args[3], lanes, Lanes(array.dtype))
        builder.store(value, _address(context, builder, signature, args), align=4)

    return types.none(array, row, start, lanes), generate


def transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """The code that transposes LANES vectors, by perfect shuffles."""
    half, mask = LANES // 2, ir.VectorType(ir.IntType(32), LANES)
    weaves = [mask([side + k // 2 + k % 2 * LANES for k in range(LANES)]) for side in (0, half)]
    for _ in range(half.bit_length()):
        lines = [builder.shuffle_vector(*lines[k::half], weave) for k in range(half) for weave in weaves]
    return lines


@intrinsic
def transpose(typing: Any, source: Any, row: Any, start: Any, target: Any, to_row: Any, to_start: Any) -> Any:
    """Copy the LANES x LANES block at `source[row, start]`, transposed, to `target[to_row, to_start]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(first: int, offset: int) -> Any:
            kinds, (array, top, left) = signature.args[first : first + 3], args[first : first + 3]
            below = builder.add(top, top.type(offset))
            return _address(context, builder, types.none(*kinds), (array, below, left))

        vector = context.get_value_type(Lanes(source.dtype))
        lines = [builder.load(line(0, k), align=4, typ=vector) for k in range(LANES)]
        for k, value in enumerate(transposed(builder, lines)):
            builder.store(value, line(3, k), align=4)

    return types.none(source, row, start, target, to_row, to_start), generate


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, start: Any) -> Any:
    """Ask for `array[row, start]` to be brought into the nearest cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, word = (
            builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return types.none(array, row, start), generate


@intrinsic
def keep_loops_rolled(typing: Any) -> Any:
    """In the calling kernel. Unrolling short loops over lanes takes long to compile, and gains nothing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.none(), generate


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_lanes(context, builder, args[0], value, signature.return_type)

    return Lanes(value)(value), generate


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], LANES // 2
        while half:
            mask = ir.VectorType(ir.IntType(32), half)
            low, high = (ir.Constant(mask, list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, part) for part in (low, high)))
            half //= 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate
