"""From observations to an estimate."""

import numpy as np

from steadyrank.estimate import Estimate, Kind
from steadyrank.observations import Observations
from steadyrank.progress import Reporter, Step


def choose_kind(observations: Observations) -> Kind:
    """Whether the columns each have their own unit ("table") or share one scale ("ratings")."""
    return "table" if len(observations) > 0.5 * np.prod(observations.shape) else "ratings"


def fit_bayes(
    observations: Observations, kind: Kind, *, rank: int | None = None, seed: int = 0, report: Reporter
) -> Estimate:
    """Fit the model to observations without NaN. `rank` pins the number of factors."""
    import pandas as pd
    from scipy.sparse import csr_array

    rows, cols, (p, q) = observations.rows, observations.cols, observations.shape
    y = observations.values.astype(float)
    centre, unit = np.full(q, np.median(y)), np.full(q, y.std() or 1.0)
    if kind == "table":
        centre = pd.Series(y).groupby(cols).median().reindex(range(q)).fillna(0).to_numpy()
        unit = pd.Series(abs(y - centre[cols])).groupby(cols).median().reindex(range(q)).to_numpy() * 1.48
        unit = np.where(unit > 0, unit, 1.0)
    y, k = (y - centre[cols]) / unit[cols], rank or max(min(5, p // 3, q // 3), 1)
    u, v = np.zeros((p, k)), np.random.default_rng(seed).standard_normal((q, k))

    def solve(own: np.ndarray, other: np.ndarray, size: int, z: np.ndarray) -> np.ndarray:
        gram = csr_array((w, (own, other)), (size, len(z))) @ (z[:, :, None] * z[:, None]).reshape(len(z), -1)
        right = csr_array((w * y, (own, other)), (size, len(z))) @ z
        return np.linalg.solve(gram.reshape(-1, k, k) + 3 * np.eye(k), right[..., None])[..., 0]

    residual = y
    for sweep in range(15):
        noise = (1.48 * np.median(abs(residual))) ** 2 + 1e-6
        w = 1 / (noise + residual**2 / 5)
        u = solve(rows, cols, p, v)
        v = solve(cols, rows, q, u)
        residual = y - np.einsum("nk,nk->n", u[rows], v[cols])
        report(Step("fit", sweep / 15))
    return Estimate(
        kind=kind,
        row_factors=u,
        col_factors=v,
        row_offsets=np.zeros(p),
        col_offsets=centre,
        col_units=unit,
        col_noise=np.full(q, 1.2 * noise),
    )
