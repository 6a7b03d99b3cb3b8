"""What a checkpoint of `fit` holds: the state between two stages."""

import json
from dataclasses import fields, replace
from hashlib import sha256
from typing import Any
from zlib import crc32

import numpy as np

from steadyrank.backends.gaussians import Mixture
from steadyrank.core.checkpoint import Arrays, Checkpoint, CheckpointFormat
from steadyrank.core.hashing import scrambled
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team
from steadyrank.factor import starts
from steadyrank.factor.likelihoods import ShapedNoise, StudentNoise
from steadyrank.factor.likelihoods.contamination import Contamination
from steadyrank.factor.priors.columns import RatedColumnPrior
from steadyrank.factor.priors.pattern import PatternPrior
from steadyrank.factor.priors.scales import RowScales
from steadyrank.factor.rows import RowSide
from steadyrank.factor.schedule import Schedule
from steadyrank.factor.spread import COEFFICIENTS
from steadyrank.factor.sweep import Approximation

_SIDE = ("weights", "clean", "means", "counts", "misfits")
_BY_SIDE = ("log_side_scales", "side_heaviness", "side_leads")
_LOCAL_IN_VERSION_1 = ("trust", "row_means", "row_shifts", "row_tallies")
FORMAT = CheckpointFormat(
    "steadyrank fit checkpoint",
    2,
    local=("layout", *(f"side_{name}" for name in _SIDE), *_LOCAL_IN_VERSION_1),
)
_PIECE = 1 << 20


def identity(observations: Observations, *settings: Any) -> str:
    """A digest of the problem. Neither the order of the observations nor the team matters."""
    team, checksum = current_team(), np.zeros(1, np.int64)
    for start in range(0, len(observations), _PIECE):
        part = slice(start, start + _PIECE)
        cells = (observations.rows[part].astype(np.int64) + team.offset << 32) + observations.cols[part]
        checksum += scrambled(scrambled(cells) ^ observations.values[part].astype(float).view(np.int64)).sum()
    facts = team.total(checksum)[0], team.total(observations.shape[0]), observations.shape[1], *settings
    return sha256(" ".join(map(str, facts)).encode()).hexdigest()


def snapshot(schedule: Schedule, stage: int) -> Arrays:
    """On a cluster it leaves out the rows, which follow from the columns, and so stays small."""
    state, side = schedule.state, schedule.state.side
    arrays: Arrays = {"stage": stage, "done": schedule.done, "rank_limited": schedule.rank_limited}
    arrays |= {"rng": json.dumps(schedule.rng.bit_generator.state), "row_scales": np.array(state.row_scales)}
    arrays |= {
        name: getattr(state, name) for name in ("means", "covariances", "evidence", "row_variances", "sweeps")
    }
    arrays |= {f"mixture_{name}": part for name, part in state.row_prior.mixture._asdict().items()}
    arrays |= {f"likelihood_{name}": part for name, part in state.likelihood.__getstate__().items()}
    if isinstance(state.col_prior, RatedColumnPrior):
        arrays |= {"col_weights": state.col_prior.weights, "col_features_used": state.col_prior.features_used}
    if isinstance(state.row_prior, PatternPrior):
        arrays["hint_weights"] = state.row_prior.weights
    if not side.block.team.remote:
        arrays |= {"layout": _layout(side)} | {f"side_{name}": getattr(side, name) for name in _SIDE}
    return arrays


def resume(schedule: Schedule, saved: Checkpoint) -> int:
    """Put a fresh schedule where a snapshot was taken, and return the number of stages that are done."""
    schedule.done, stage = saved.array("done").item(), saved.array("stage", kind=np.integer).item()
    if not 1 <= stage <= len(schedule.stages):
        raise saved.damaged(f"there is no stage {stage}")
    generator = saved.array("rng", kind=np.str_).item()
    try:
        schedule.rng.bit_generator.state = json.loads(generator)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise saved.damaged("its 'rng' is no state of the random generator") from None
    state, side = schedule.state, schedule.state.side
    evidence, weights = saved.array("evidence", None), saved.array("mixture_weights", None)
    width, size = len(state.means), len(evidence) + 2
    state.transform(np.eye(size, 2, 2 - size), np.eye(size, 2, 2 - size))
    state.evidence, state.sweeps = evidence, saved.array("sweeps", kind=np.number).item()
    state.means, state.covariances = (
        saved.array("means", width, size),
        saved.array("covariances", width, size, size),
    )
    parts = (
        saved.array("mixture_means", len(weights), size),
        saved.array("mixture_covariances", len(weights), size, size),
    )
    state.row_prior = replace(state.row_prior, mixture=Mixture(weights, *parts))
    if saved.version == 1:
        _read_version_1(state, saved)
        stage = min(stage, 2)  # its later stages knew no shapes of noise
    else:
        schedule.rank_limited = saved.array("rank_limited", kind=np.bool_).item()
        _read_version_2(state, saved, stage)
    same_cells = "layout" in saved.arrays and saved.array("layout", kind=np.integer) == _layout(side)
    if same_cells and isinstance(prior := state.row_prior, PatternPrior):
        state.row_prior = replace(prior, weights=saved.array("hint_weights", *prior.weights.shape))
    side.shifts, side.means = state.row_prior.shifts(), side.means.astype(state.dtype)
    if same_cells and saved.version > 1:
        for name in _SIDE:
            own = getattr(side, name)
            setattr(
                side,
                name,
                saved.array(f"side_{name}", *own.shape, kind=np.bool_ if own.dtype == bool else np.floating),
            )
    else:
        starts.fit_afresh(side, state.row_model())
        schedule.converge(4, 4)  # other cells may be held out now, and the columns must forget them
    return stage


def _read_version_2(state: Approximation, saved: Checkpoint, stage: int) -> None:
    width, kind = len(state.means), ShapedNoise if stage > 2 else StudentNoise
    tables = {"spread": (width, len(COEFFICIENTS)), "contamination": (3,)} | dict.fromkeys(
        _BY_SIDE, (width, 2)
    )
    parts: dict[str, Any] = {
        part.name: saved.array(f"likelihood_{part.name}").item()
        if part.type is float
        else saved.array(f"likelihood_{part.name}", *tables.get(part.name, (width,)))
        for part in fields(kind)
    }
    if kind is ShapedNoise:
        parts["contamination"] = Contamination(*parts["contamination"].tolist())
    state.likelihood, state.row_variances = kind(**parts), saved.array("row_variances", width)
    state.row_scales = RowScales(*saved.array("row_scales", 2).tolist())
    if (
        isinstance(prior := state.col_prior, RatedColumnPrior)
        and saved.array("col_weights", None, None).shape == prior.weights.shape
    ):
        weights, used = saved.array("col_weights", None, None), saved.array("col_features_used").item()
        state.col_prior = replace(prior, weights=weights, features_used=used)


def _read_version_1(state: Approximation, saved: Checkpoint) -> None:
    """Its units were not widened, and its `tails` are: the rows' freedom, the cells', the outliers, a
    tolerance.
    """
    cores, width = state.scales.cores, len(state.means)
    row_dof, dof, share, _ = saved.array("tails", 4).tolist()
    state.means, state.covariances = (
        state.means * cores[:, None],
        state.covariances * cores[:, None, None] ** 2,
    )
    noise, state.row_scales = saved.array("noise", width) * cores**2, RowScales(row_dof)
    state.likelihood = StudentNoise(noise=noise, floors=state.scales.floors, dof=dof, outlier_share=share)


def _layout(side: RowSide) -> int:
    """A checksum of the cells in their stored order, to which the saved weights belong."""
    return sum(crc32(array.data) for array in (side.block.indptr, side.block.cols, side.block.values))
