"""Arithmetic on lanes, so that a kernel's formulas read as they would on numbers.

Importing this file teaches Numba the operators, `min`, `max`, `abs` and `math`'s `sqrt`, `log` and `exp`.
A number beside lanes takes their precision, and mixed lanes take the wider. A comparison gives 1 or 0.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, overload, type_callable
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import inlined
from steadyrank.backends.cpu.kernels.lanes import LANES, Lanes, as_lanes, intrinsic, load, store

_WORDS = ir.VectorType(ir.IntType(64), LANES)
_MANTISSA_BITS, _ONE, _ROOT_HALF = 52, 0x3FF0000000000000, 0x3FE6A09E667F3BCD  # the bits of doubles
_LOG_TWO = math.log(2)


@inlined
def get(array: NDArray, index: int) -> Any:
    """A row of an array that is LANES wide."""
    return load(array, index, 0)


@inlined
def put(array: NDArray, index: int, value: Any) -> None:
    store(array, index, 0, value)


@intrinsic
def where(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first` in the lanes where `condition` is not 0, and else `second`."""
    result = _common(first, second) or condition

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.fcmp_ordered("!=", args[0], ir.Constant(args[0].type, None))
        return builder.select(chosen, *_alike(context, builder, args[1:], (first, second), result))

    return result(condition, first, second), generate


def _common(*operands: Any) -> Lanes | None:
    widths = [operand.dtype for operand in operands if isinstance(operand, Lanes)]
    return Lanes(max(widths, key=lambda dtype: dtype.bitwidth)) if widths else None


def _alike(context: Any, builder: Any, values: Any, kinds: Any, wanted: Lanes) -> list[Any]:
    return [as_lanes(context, builder, *pair, wanted) for pair in zip(values, kinds, strict=True)]


def _teach(function: Any, count: int, build: Callable[..., Any]) -> None:
    """Let `function` take `count` operands, lanes among them. `build` makes its code from theirs."""
    typer = (lambda only: _common(only)) if count == 1 else (lambda first, second: _common(first, second))
    type_callable(function)(lambda context: typer)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *_alike(context, builder, args, signature.args, signature.return_type))

    mixed = [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]
    for operands in [(Lanes,)] if count == 1 else mixed:
        lower_builtin(function, *operands)(generate)


def _call(name: str) -> Callable[..., Any]:
    def build(builder: Any, value: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}{value.type.element.intrinsic_name}"
        kind = ir.FunctionType(value.type, [value.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [value])

    return build


def _compare(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(relation, a, b), a.type)


def _choose(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, b, a), b, a)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _teach(_function, 2, getattr(ir.IRBuilder, _instruction))
_teach(operator.gt, 2, _compare(">"))
_teach(operator.lt, 2, _compare("<"))
_teach(operator.eq, 2, _compare("=="))
_teach(max, 2, _choose(">"))
_teach(np.maximum, 2, _choose(">"))
_teach(min, 2, _choose("<"))
_teach(operator.neg, 1, ir.IRBuilder.fneg)
_teach(abs, 1, _call("fabs"))
_teach(math.sqrt, 1, _call("sqrt"))
_teach(math.floor, 1, _call("floor"))


@intrinsic
def _exponent(typing: Any, lanes: Any) -> Any:
    """The whole number nearest to the base-2 logarithm of positive doubles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.sub(builder.bitcast(args[0], _WORDS), _WORDS(_ROOT_HALF))
        return builder.sitofp(builder.ashr(bits, _WORDS(_MANTISSA_BITS)), args[0].type)

    return lanes(lanes), generate


@intrinsic
def _power_of_two(typing: Any, lanes: Any) -> Any:
    """For doubles that are whole numbers from -1022 to 1023."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.shl(builder.fptosi(args[0], _WORDS), _WORDS(_MANTISSA_BITS))
        return builder.bitcast(builder.add(bits, _WORDS(_ONE)), args[0].type)

    return lanes(lanes), generate


# LLVM's own logarithm and exponential would go through the lanes one by one. These series are good to 1e-13.
@inlined
def _log(value: Any) -> Any:
    exponent = _exponent(value)
    near_one = value * _power_of_two(-exponent)
    ratio = (near_one - 1) / (near_one + 1)
    series = 0 * ratio
    for odd in range(15, 0, -2):
        series = series * ratio * ratio + 2 / odd
    return exponent * _LOG_TWO + ratio * series


@inlined
def _exp(value: Any) -> Any:
    value = min(max(value, -700), 700)
    exponent = math.floor(value * (1 / _LOG_TWO) + 0.5)
    rest = value - exponent * _LOG_TWO
    series = 0 * rest
    for order in range(12, 0, -1):
        series = 1 + series * rest * (1 / order)
    return series * _power_of_two(exponent)


def _overload_for_doubles(function: Any, formula: Any) -> None:
    overload(function, jit_options={"forceinline": True})(
        lambda value: (lambda value: formula(value)) if value == Lanes(types.float64) else None
    )


_overload_for_doubles(math.log, _log)
_overload_for_doubles(math.exp, _exp)
