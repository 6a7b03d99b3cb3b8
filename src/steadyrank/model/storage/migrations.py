"""From the content of each earlier format version to that of the next. They use no class, only keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

Content = dict[str, Any]


def _from_version_1(content: Content) -> Content:
    """Its early files lack the parts that have a default here."""
    old, scale = content["estimate"], content["scale"]
    width, rank = old["col_factors"].shape
    same = (
        "kind col_units col_factors col_hints row_factors row_offsets row_counts row_patterns typical_count"
    )
    posterior = {key: old[key] for key in same.split()} | {
        "type": "factors",
        "col_centres": old["col_offsets"],
        "col_offsets": np.zeros(width),
        "col_covariances": np.insert(old["col_variances"], rank, 0, axis=1),
        "empty_row": np.zeros(rank),
        "row_scales": old["row_noise"],
        "typical_doubts": old["col_doubt"],
        "interval_factor": old["interval_factor"],
        "rank_limited": False,
        "copies_count_once": False,
        "likelihood": {
            "type": "student",
            "noise": np.maximum(old["col_noise"], 1e-10),
            "floors": old["col_floors"],
            "dof": old["dof"],
            "outlier_share": old["outlier_share"],
            "score_scale": old["score_factor"],
        },
        "prior": {
            "weights": old["prior_weights"],
            "means": np.pad(old["prior_means"], ((0, 0), (0, 1)), constant_values=1),
            "covariances": np.pad(old["prior_covariances"], ((0, 0), (0, 1), (0, 1))),
        },
        "scale_prior": {"dof": old["row_dof"], "largest": 1e4},
        "calibration": None,
        "limits": None,
        "held_out": {"model": old["held_out_error"], "baseline": old["baseline_error"]},
    }
    signs = scale.get("signs", np.empty(0))
    walls = np.stack([np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)])
    absent = dict.fromkeys(("search", "clock", "timeless", "fitted_rows", "reviewed", "row_facts", "earlier"))
    absent["choices"] = {"seed": 0, "rated": True, "fitted": None, "earlier": None}
    layout = content["table"]["layout"] | {"categories": [], "whole": []}
    table, scale = (
        content["table"] | {"censored": None, "layout": layout},
        scale | {"col_bounds": np.empty((2, 0))},
    )
    content = content | {"table": table, "detection": None, "classifiers": []}
    typical = content.get("fitted_rows")
    return (
        absent
        | content
        | {"fixed_subspace": content["subspace"]}
        | {"fitted_rows": typical and typical | {"neighbourhood": None, "off_share": 1.0, "size": 2000}}
        | {"posterior": posterior, "scale": scale | {"walls": walls, "free_rows": np.empty(0, int)}}
    )


def _from_version_2(content: Content) -> Content:
    return content | {"posterior": content["posterior"] | {"learned_from": 0}}


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_version_1, 2: _from_version_2}
