"""Run one call on every worker of a Dask cluster, each with its own rows. Only the submodules import Dask."""

from typing import Any


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")
