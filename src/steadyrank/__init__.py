"""Robust low-rank matrix estimation.

Names load on first use, so that `steadyrank --help` does not import the numerical stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadyrank.automatic.fit import fit as fit
    from steadyrank.automatic.model import Model as Model
    from steadyrank.automatic.model import load as load
    from steadyrank.errors import ConvergenceWarning as ConvergenceWarning
    from steadyrank.estimators import RobustImputer as RobustImputer
    from steadyrank.estimators import RobustPCA as RobustPCA
    from steadyrank.exact.completion import solve as solve
    from steadyrank.exact.completion import solve_path as solve_path
    from steadyrank.exact.pursuit import low_rank_plus_sparse as low_rank_plus_sparse
    from steadyrank.exact.pursuit import outlier_pursuit as outlier_pursuit
    from steadyrank.exact.pursuit import pcp as pcp
    from steadyrank.exact.pursuit import sqrt_pcp as sqrt_pcp
    from steadyrank.exact.pursuit import stable_pcp as stable_pcp
    from steadyrank.exact.solution import Solution as Solution
    from steadyrank.losses.cellwise import Absolute as Absolute
    from steadyrank.losses.cellwise import Huber as Huber
    from steadyrank.losses.cellwise import Quantile as Quantile
    from steadyrank.losses.cellwise import Squared as Squared
    from steadyrank.observations import Observations as Observations

_NAMES_BY_MODULE = {
    "automatic.fit": ["fit"],
    "automatic.model": ["Model", "load"],
    "errors": ["ConvergenceWarning"],
    "estimators": ["RobustImputer", "RobustPCA"],
    "exact.completion": ["solve", "solve_path"],
    "exact.pursuit": ["low_rank_plus_sparse", "outlier_pursuit", "pcp", "sqrt_pcp", "stable_pcp"],
    "exact.solution": ["Solution"],
    "losses.cellwise": ["Absolute", "Huber", "Quantile", "Squared"],
    "observations": ["Observations"],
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
