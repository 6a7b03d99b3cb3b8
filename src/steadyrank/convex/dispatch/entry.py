"""What every exact call does: take in the data, wherever it is, and warn of a gap above `tol`."""

import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from steadyrank.backends.dask import is_dask
from steadyrank.backends.torch import chosen_device
from steadyrank.core.errors import ConvergenceWarning, InputError, option
from steadyrank.tables import numeric_matrix
from steadyrank.tables.read import censored_matrix

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def exact_call(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function` receives `data` as a checked `Matrix`: the whole one, or each worker's share."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        options = dict(bound.arguments)
        data = options.pop("data")
        result: Any
        device, start = chosen_device(options["device"], data), options["warm_start"]
        if device is None and hasattr(start, "on_host"):
            options["warm_start"] = start.on_host()
        if options.get("censored") is not None and (device is not None or is_dask(data)):
            raise InputError(
                "censored values are solved on the CPU of one process, not on a cluster or a device"
            )
        if device is not None:
            from steadyrank.convex.dispatch.device import solve_on_device

            result = solve_on_device(function, data, options, device)
        elif is_dask(data):
            from steadyrank.convex.dispatch.cluster import solve_on_cluster

            result = solve_on_cluster(call, data, options)
        elif "censored" in options and options["censored"] is None:
            matrix, options["censored"] = censored_matrix(data, options["absent"])
            result = function(matrix, **options)  # type: ignore[arg-type]
        else:
            result = function(numeric_matrix(data, options["absent"]), **options)  # type: ignore[arg-type]
        for solution in result if isinstance(result, list) else [result]:
            if not solution.converged:
                warnings.warn(_shortfall(solution, options), ConvergenceWarning, stacklevel=2)
        return result

    return call


def _shortfall(solution: Any, options: dict[str, Any]) -> str:
    capped = solution.rank >= (options.get("max_rank") or float("inf"))
    way_out = f"{option('max_rank')} or the penalty" if capped else f"{option('max_iter')} or {option('tol')}"
    return (
        f"stopped after {solution.n_iter} iterations at a gap of {solution.gap:.2g}, "
        f"above {option('tol', float(options['tol']))}; raise {way_out}"
    )
