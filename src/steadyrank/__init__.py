"""Robust low-rank matrix estimation.

Names load on first use, so that `steadyrank --help` does not import the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadyrank.convex.completion import solve as solve
    from steadyrank.convex.completion import solve_path as solve_path
    from steadyrank.convex.pursuit import low_rank_plus_sparse as low_rank_plus_sparse
    from steadyrank.convex.pursuit import outlier_pursuit as outlier_pursuit
    from steadyrank.convex.pursuit import pcp as pcp
    from steadyrank.convex.pursuit import sqrt_pcp as sqrt_pcp
    from steadyrank.convex.pursuit import stable_pcp as stable_pcp
    from steadyrank.convex.solution import Solution as Solution
    from steadyrank.convex.tuning.outlier_pursuit import select_outlier_pursuit as select_outlier_pursuit
    from steadyrank.core.errors import ConvergenceWarning as ConvergenceWarning
    from steadyrank.core.errors import DataWarning as DataWarning
    from steadyrank.core.errors import EmptyColumnWarning as EmptyColumnWarning
    from steadyrank.core.errors import InputError as InputError
    from steadyrank.core.errors import InputTypeError as InputTypeError
    from steadyrank.core.errors import MissingPackageError as MissingPackageError
    from steadyrank.core.errors import SteadyrankError as SteadyrankError
    from steadyrank.core.errors import SteadyrankWarning as SteadyrankWarning
    from steadyrank.core.errors import TooLargeError as TooLargeError
    from steadyrank.core.observations import Observations as Observations
    from steadyrank.estimators import RobustImputer as RobustImputer
    from steadyrank.estimators import RobustPCA as RobustPCA
    from steadyrank.losses.cellwise import Absolute as Absolute
    from steadyrank.losses.cellwise import Huber as Huber
    from steadyrank.losses.cellwise import Quantile as Quantile
    from steadyrank.losses.cellwise import Squared as Squared
    from steadyrank.model.fit import fit as fit
    from steadyrank.model.loading import load as load
    from steadyrank.model.model import Model as Model

_NAMES_BY_MODULE = {
    "model.fit": ["fit"],
    "model.loading": ["load"],
    "model.model": ["Model"],
    "core.errors": [
        "ConvergenceWarning",
        "DataWarning",
        "EmptyColumnWarning",
        "InputError",
        "InputTypeError",
        "MissingPackageError",
        "SteadyrankError",
        "SteadyrankWarning",
        "TooLargeError",
    ],
    "estimators": ["RobustImputer", "RobustPCA"],
    "convex.completion": ["solve", "solve_path"],
    "convex.tuning.outlier_pursuit": ["select_outlier_pursuit"],
    "convex.pursuit": ["low_rank_plus_sparse", "outlier_pursuit", "pcp", "sqrt_pcp", "stable_pcp"],
    "convex.solution": ["Solution"],
    "losses.cellwise": ["Absolute", "Huber", "Quantile", "Squared"],
    "core.observations": ["Observations"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBMODULES = ("datasets", "plot", "theory", "video")

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
