"""LLVM's code for NumPy's functions on lanes of either precision. A comparison gives 1 or 0."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from steadyrank.backends.cpu.kernels.lanes import LANES

_LOG_TWO = math.log(2)


class _Bits:
    """How the lanes of `value` are stored."""

    def __init__(self, value: Any) -> None:
        self.double = isinstance(value.type.element, ir.DoubleType)
        self.words = ir.VectorType(ir.IntType(64 if self.double else 32), LANES)
        facts = (52, 0x3FF << 52, 0x3FE6A09E667F3BCD) if self.double else (23, 0x7F << 23, 0x3F3504F3)
        self.mantissa, self.one, self.root_half = map(self.words, facts)


def _call(name: str) -> Callable[..., Any]:
    def build(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)

    return build


def _compare(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(relation, a, b), a.type)


def _choose(relation: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, b, a), b, a)


def _where(builder: Any, condition: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, condition.type(0)), first, second)


_multiply_add, _floor, _larger, _smaller = _call("fmuladd"), _call("floor"), _choose(">"), _choose("<")


def _polynomial(builder: Any, x: Any, highest_first: list[float]) -> Any:
    value = x.type(highest_first[0])
    for coefficient in highest_first[1:]:
        value = _multiply_add(builder, value, x, x.type(coefficient))
    return value


# LLVM's own logarithm and exponential would go through the lanes one by one.
def _log(builder: Any, value: Any) -> Any:
    """Of positive numbers, by the series of atanh. Good to 1e-13 in double precision."""
    bits, number = _Bits(value), value.type
    words = builder.bitcast(value, bits.words)
    exponent = builder.ashr(builder.sub(words, bits.root_half), bits.mantissa)
    near_one = builder.bitcast(builder.sub(words, builder.shl(exponent, bits.mantissa)), number)
    ratio = builder.fdiv(builder.fsub(near_one, number(1)), builder.fadd(near_one, number(1)))
    terms = [2 / odd for odd in range(15 if bits.double else 7, 0, -2)]
    series = builder.fmul(ratio, _polynomial(builder, builder.fmul(ratio, ratio), terms))
    return _multiply_add(builder, builder.sitofp(exponent, number), number(_LOG_TWO), series)


def _exp(builder: Any, value: Any) -> Any:
    """It stops short of 0 and of infinity."""
    bits, number = _Bits(value), value.type
    reach, order = (700, 12) if bits.double else (87, 6)
    value = _smaller(builder, _larger(builder, value, number(-reach)), number(reach))
    exponent = _floor(builder, _multiply_add(builder, value, number(1 / _LOG_TWO), number(0.5)))
    rest = _multiply_add(builder, exponent, number(-_LOG_TWO), value)
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(order, -1, -1)])
    power = builder.add(builder.shl(builder.fptosi(exponent, bits.words), bits.mantissa), bits.one)
    return builder.fmul(series, builder.bitcast(power, number))


INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "add": ir.IRBuilder.fadd,
    "subtract": ir.IRBuilder.fsub,
    "multiply": ir.IRBuilder.fmul,
    "divide": ir.IRBuilder.fdiv,
    "negative": ir.IRBuilder.fneg,
    "greater": _compare(">"),
    "less": _compare("<"),
    "equal": _compare("=="),
    "maximum": _larger,
    "minimum": _smaller,
    "where": _where,
    "absolute": _call("fabs"),
    "sqrt": _call("sqrt"),
    "floor": _floor,
    "log": _log,
    "exp": _exp,
}
"""Each takes a builder and its operands."""
