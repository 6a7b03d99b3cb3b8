"""Checks of scalar arguments, with errors that name them."""

from math import inf
from numbers import Integral, Real
from typing import Any

from steadyrank.core.errors import InputError, InputTypeError


def require_positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, not {value!r}")
    if not (0 < float(value) < inf or (or_zero and value == 0)):
        raise InputError(f"{name} must be finite and {'at least' if or_zero else 'above'} 0, not {value}")
    return float(value)


def require_chance(value: Any, name: str) -> float:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def require_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


def require_seed(seed: Any) -> None:
    if seed is not None and (not isinstance(seed, Integral) or int(seed) < 0):
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}")


def require_rank(rank: Any, shape: tuple[int, int]) -> int:
    if require_count(rank, "rank") > min(shape):
        raise InputError(f"rank must lie between 1 and {min(shape):,}, the shorter side, not {rank}")
    return int(rank)


def require_bounds(bounds: Any) -> tuple[float, float] | None:
    """`(low, high)` with infinity for an open side, or None if both are open."""
    if bounds is None:
        return None
    try:
        low, high = (
            open_side if side is None else float(side)
            for side, open_side in zip(bounds, (-inf, inf), strict=True)
        )
    except (TypeError, ValueError):
        raise InputError(f"bounds must be (low, high), each a number or None, not {bounds!r}") from None
    if not low <= high or low == inf or high == -inf:
        raise InputError(f"bounds must have low <= high, not {bounds!r}")
    return None if (low, high) == (-inf, inf) else (low, high)
