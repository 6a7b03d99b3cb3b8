"""The audit of a log, beside the distances from its model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.lockstep import Audit, Group
from steadyrank.model.parts import ModelParts

_TELLING = 3.0  # deviations


def own_audit(model: ModelParts) -> Audit | None:
    """Of the model's own rows. Those of `fold_in` are too few to compare."""
    log = model.choices.log
    return None if log is None or model.is_folded else log.audit


def required_audit(model: ModelParts, what: str) -> Audit:
    model.require_data(what, "fit them in one process")
    if model.kind == "table":
        raise InputError(f"{what} applies to ratings and choices, and this is a model of a table")
    if (audit := own_audit(model)) is None:
        raise InputError(f"{what} compares all accounts; add the new lines with update instead of fold_in")
    return audit


def with_lockstep(found: dict[str, NDArray], audit: Audit | None) -> dict[str, NDArray]:
    """Row scores. Spammers lie closer to the model than others do, so small distances give way."""
    if audit is None:
        return found
    parts = {"lockstep": audit.row_scores, "pushing": audit.pushing}
    score = np.where(audit.pushing > 0, np.maximum(audit.pushing, audit.row_scores), audit.row_scores)
    if "score" in found:
        score = np.maximum(score, found["score"] - 2 * np.maximum(_TELLING - found["score"], 0))
    return {"score": score} | _parts(found) | parts


def with_pushes(found: dict[str, NDArray], audit: Audit | None) -> dict[str, NDArray]:
    """Column scores. Thinly rated columns give the distances a heavy tail, which must not bury a push."""
    if audit is None:
        return found
    score = pushed = audit.pushes.scores
    if "score" in found:
        excess = np.maximum(found["score"] - _TELLING, 0)
        score = np.maximum(pushed, found["score"] - excess + np.log1p(excess))
    return {"score": score} | _parts(found) | {"pushed": pushed} | audit.pushes.parts


def _parts(found: dict[str, NDArray]) -> dict[str, NDArray]:
    return {name: part for name, part in found.items() if name != "score"}


def pushed_labels(model: ModelParts) -> list[Any]:
    """The columns whose suspect lines the model of choices leaves out."""
    audit = own_audit(model)
    return [model.table.cols.name(col) for col in audit.pushed] if audit else []


def groups(model: ModelParts) -> list[Group]:
    rows, cols = model.table.rows, model.table.cols
    found = required_audit(model, "groups").groups()
    return [Group(rows.take(group.rows), cols.take(group.cols), group.score) for group in found]
