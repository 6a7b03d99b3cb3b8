"""The checks that cost one pass over the data, and the record of what they and the others find."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.theory.diagnosis.connection import Lines, counts_and_groups
from steadyrank.theory.diagnosis.subject import Subject
from steadyrank.theory.diagnosis.verdict import Level

_OWN_COMPONENT = 0.95
_OFTEN_FLAGGED, _FEWEST_FLAGGED = 0.05, 10
_NAMES_SHOWN, _LONGEST_NAME = 3, 60


class Findings:
    """`doubts` concern the whole result, and `notes` the `weak` rows and columns."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.rank, self.clean = subject, subject.left.shape[1], subject.clean_cells()
        height, width = shape = self.clean.shape
        self.doubts, self.notes = list(subject.doubts), list[str]()
        self.weak: Lines = np.zeros(height, bool), np.zeros(width, bool)
        self.counts, apart, self.groups = counts_and_groups(self.clean)
        errors = [
            np.bincount(lines, minlength=side)
            for lines, side in zip(subject.errors.coords, shape, strict=True)
        ]
        self.observed = [wrong + right for wrong, right in zip(errors, self.counts, strict=True)]
        self.error_shares = [
            wrong / np.maximum(seen, 1) for wrong, seen in zip(errors, self.observed, strict=True)
        ]
        self.leverages = [np.einsum("ij,ij->i", side, side) for side in (subject.left, subject.right)]

        self.note([seen == 0 for seen in self.observed], "Nothing observed")
        self.note([share > 0.5 for share in self.error_shares], "Mostly errors")
        if subject.is_model:
            often = (self.error_shares[1] >= _OFTEN_FLAGGED) & (errors[1] >= _FEWEST_FLAGGED)
            self.note(
                [np.zeros(height, bool), often],
                f"{_OFTEN_FLAGGED:.0%} or more of the values count as outliers; look at them before "
                "you replace them",
            )
        self.urgent = len(self.notes) * subject.is_model
        """How many of the first notes are worth telling even beside doubts."""
        few = "to fill them from their own values" if subject.is_model else f"for rank {self.rank}"
        self.note([count < self.rank for count in self.counts], f"Too few clean cells {few}")
        self.note(apart, "No clean cell ties them to the rest")
        alone = [leverage > _OWN_COMPONENT for leverage in self.leverages]
        self.note(alone, "A component of their own, in which errors would pass for structure")
        self._judge_the_whole()

    def note(self, lines: Lines | list[NDArray], problem: str) -> None:
        """Mark some rows and columns as weak, and name those that were not yet."""
        named = []
        for found, weak, labels, noun in zip(
            lines, self.weak, self.subject.labels, ("row", "column"), strict=True
        ):
            if len(new := np.flatnonzero(found & ~weak)):
                weak[new] = True
                shown = [_as_text(label)[:_LONGEST_NAME] for label in labels(new[:_NAMES_SHOWN])]
                names = ", ".join([*shown, "..."] if len(new) > _NAMES_SHOWN else shown)
                named.append(f"{noun} {names}" if len(new) == 1 else f"{len(new):,} {noun}s ({names})")
        if named:
            self.notes.append(f"{problem}: {' and '.join(named)}.")

    def level(self) -> Level:
        weak_share = max(
            seen[weak].sum() / seen.sum() for seen, weak in zip(self.observed, self.weak, strict=True)
        )
        return "doubtful" if self.doubts or weak_share > 0.5 else "partly" if self.notes else "plausible"

    def coherence(self, axis: int) -> float | None:
        leverages = self.leverages[axis]
        return float(leverages.max() * len(leverages) / self.rank) if self.rank else None

    def _judge_the_whole(self) -> None:
        rank, clean, observed = self.rank, self.clean.nnz, self.observed[0].sum()
        # A line with fewer cells than the rank uses up only those.
        unknowns = sum(np.minimum(counts, rank).sum() for counts in self.counts) - rank**2
        if not rank:
            self.doubts.append("No low-rank structure was found.")
        elif 2 * clean < observed:
            self.doubts.append(
                f"{1 - clean / observed:.0%} of the observed cells count as errors, which is not sparse."
            )
        elif clean <= unknowns:
            what = f"The {rank} leading components have" if self.subject.is_model else f"Rank {rank} has"
            self.doubts.append(f"{what} {unknowns:,} unknowns, enough to fit any {clean:,} clean cells.")


def _as_text(label: object) -> str:
    return str(np.datetime_as_string(label, "auto") if isinstance(label, np.datetime64) else label)
