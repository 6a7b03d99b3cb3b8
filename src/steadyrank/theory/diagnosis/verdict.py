"""The figures of a diagnosis, and its verdict in plain words."""

import textwrap
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from steadyrank.theory.diagnosis.uniqueness import DualCertificate

Level = Literal["proven", "plausible", "partly", "doubtful"]
_HEADLINES = {
    "proven": "Yes: the decomposition is exact, and a dual certificate proves it unique.",
    "plausible": "No warning signs, which is short of a proof.",
    "partly": "Sound, except in some rows or columns.",
    "doubtful": "Doubtful.",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trust:
    """Prints as text. A figure is None if it does not apply, or if `quick` left it out."""

    level: Level
    reasons: list[str]
    rank: int
    """The components judged: all of a solution's, and a model's leading ones."""
    row_coherence: float | None
    """p / rank x the largest squared row norm of U. It is 1 if all rows weigh the same."""
    column_coherence: float | None
    joint_coherence: float | None
    """p q / rank x the largest squared entry of U V'."""
    row_error_share: float
    """The largest share of errors among a row's observed cells."""
    column_error_share: float
    groups: int
    """How many sets of rows and columns the clean cells connect."""
    weak_rows: NDArray
    """The labels of the rows that the data does not vouch for."""
    weak_columns: NDArray
    overlap: float | None
    """||P_Omega P_T||, where Omega is the errors and the gaps. Below 1 is necessary, not sufficient."""
    core_overlap: float | None
    """The same without the weak rows and columns."""
    certificate: DualCertificate | None

    @property
    def verdict(self) -> str:
        return " ".join([_HEADLINES[self.level], *self.reasons])

    def __repr__(self) -> str:
        spectral, cells = self.certificate or (None, None)
        figures: dict[str, dict[str, float | None]] = {
            "Rank judged": {"": self.rank},
            "Coherence": {
                "rows": self.row_coherence,
                "columns": self.column_coherence,
                "joint": self.joint_coherence,
            },
            "Error share": {"worst row": self.row_error_share, "worst column": self.column_error_share},
            "Overlap": {
                "": self.overlap,
                "core": None if self.core_overlap == self.overlap else self.core_overlap,
            },
            "Certificate": {"spectral": spectral, "cells": cells},
        }
        lines = [textwrap.fill(self.verdict, 100)]
        for title, parts in figures.items():
            if shown := [f"{name} {value:.6g}".strip() for name, value in parts.items() if value is not None]:
                lines.append(f"{title:<13}{', '.join(shown)}")
        return "\n".join(lines)
