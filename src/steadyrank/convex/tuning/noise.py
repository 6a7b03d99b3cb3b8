"""Describe the held-out residuals, for intervals and outlier scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from steadyrank.backends.cpu.kernels.sparse import by_column
from steadyrank.convex.tuning.offsets import deviation
from steadyrank.factor.estimate import Kind

_GROSS = 6.0  # robust deviations
_PRIOR_CELLS = 10
_DOFS = np.array([4.0, 6, 10, 20, 1000])
LEAST_DEVIATION = 1e-5  # in column units


def describe_noise(
    residuals: NDArray, plain: NDArray, cols: NDArray, floors: NDArray, kind: Kind, unit: float
) -> dict[str, Any]:
    """Fields of an `Estimate`, from the residuals of the fit and of the column centres, in `unit`."""
    residuals = residuals / unit
    scales = np.full(len(floors), pooled := deviation(residuals, LEAST_DEVIATION))
    if kind == "table":
        for col, own in enumerate(by_column(residuals, cols, len(floors))):
            if len(own):
                weight = len(own) / (len(own) + _PRIOR_CELLS)
                scales[col] *= (deviation(own, LEAST_DEVIATION) / pooled) ** weight
    clean = np.abs(residuals) <= _GROSS * np.maximum(scales, np.sqrt(floors))[cols]
    if not clean.any():
        return {"col_noise": scales**2}
    half, most, tail = np.maximum(
        np.quantile(np.abs(residuals / scales[cols])[clean], [0.5, 0.9, 0.98]), LEAST_DEVIATION
    )
    dof = _DOFS[np.abs(stdtrit(_DOFS, 0.99) / stdtrit(_DOFS, 0.75) - tail / half).argmin()]
    return {
        "col_noise": (scales * most / stdtrit(dof, 0.95)) ** 2,
        "dof": float(dof),
        "outlier_share": float(1 - clean.mean()),
        "held_out_error": float(unit * np.sqrt(np.mean(residuals[clean] ** 2))),
        "baseline_error": float(np.sqrt(np.mean(plain[clean] ** 2))),
    }
