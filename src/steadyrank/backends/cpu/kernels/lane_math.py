"""Arithmetic on lanes, so that a kernel's formulas read as they would on numbers.

Importing this file teaches Numba the operators, `min`, `max`, `abs` and `math`'s `sqrt`, `log` and `exp`.
A number beside lanes takes their precision, and mixed lanes take the wider. A comparison gives 1 or 0.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from steadyrank.backends.cpu.kernels.instructions import INSTRUCTIONS
from steadyrank.backends.cpu.kernels.lanes import Lanes, as_lanes, intrinsic


@intrinsic
def get(typing: Any, array: Any, index: Any) -> Any:
    """A row of an array that is LANES wide."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = _row(context, builder, signature, args)
        return builder.load(row, align=4, typ=context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = as_lanes(context, builder, args[2], value, Lanes(array.dtype))
        builder.store(lanes, _row(context, builder, signature, args), align=4)

    return types.none(array, types.intp, value), generate


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    rows = context.get_value_type(Lanes(kind.dtype)).as_pointer()
    return builder.gep(
        builder.bitcast(context.data_model_manager[kind].get(builder, args[0], "data"), rows), [args[1]]
    )


@intrinsic
def where(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first` in the lanes where `condition` is not 0, and else `second`."""
    result = _common(first, second) or condition

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return INSTRUCTIONS["where"](
            builder, args[0], *_alike(context, builder, args[1:], (first, second), result)
        )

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


_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
for _operator, _name in _OPERATORS.items():
    for _function in (getattr(operator, _operator), getattr(operator, "i" + _operator)):
        _teach(_function, 2, INSTRUCTIONS[_name])
for _function, _name in {
    operator.gt: "greater",
    operator.lt: "less",
    operator.eq: "equal",
    max: "maximum",
    np.maximum: "maximum",
    min: "minimum",
}.items():
    _teach(_function, 2, INSTRUCTIONS[_name])
_teach(operator.neg, 1, INSTRUCTIONS["negative"])
_teach(abs, 1, INSTRUCTIONS["absolute"])
for _name in "sqrt", "floor", "log", "exp":
    _teach(getattr(math, _name), 1, INSTRUCTIONS[_name])
