"""The order of work: find the rank, try the variants that suit real tables, then finish on all cells."""

import json
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.core.checkpoint import Checkpoint
from steadyrank.core.devices import Device
from steadyrank.core.progress import Reporter, Step
from steadyrank.factor.directions import Hints
from steadyrank.factor.estimate import Estimate
from steadyrank.factor.estimate.rows import room_for_last_pass
from steadyrank.factor.holdout import Holdout
from steadyrank.factor.priors import looks_gaussian, split_mixture
from steadyrank.factor.saves import restore, snapshot
from steadyrank.factor.state import State

_MAX_RANK = 126
_FIRST_RANK = 14  # with the offsets, one set of lanes
_WORK, _COLUMN_ENTRIES = 1.1e11, 1e8  # limits on observations, and on columns, times (rank + 2)^2
_TABLE_WORK, _TABLE_RANK = 1.5e9, 62  # a lower limit on that work for tables, from this rank on
_MIXTURE_WORK = 4e9  # components x rows x rank^3
# A factor can exist from an evidence of 1, and from 6.3 its free energy beats having none.
_FAINT, _CLEAR, _CERTAIN = 1.0, 6.3, 1e5
_GAP = 20.0
_NOISELESS = 1e-6
_HEAVY_DOF, _TOLERANCE = 30, 0.8
_PARTS, _ROWS_PER_PART = 16, 80


def fit_block(
    block: SparseBlock,
    floors: NDArray,
    *,
    ratings: bool,
    rank: int | None,
    seed: int,
    report: Reporter,
    device: Device = None,
    checkpoint: Checkpoint | None = None,
) -> Estimate:
    """Fit values in column units, with no empty column. Every block of a matrix runs this at once."""
    return _Schedule(State(block, floors, ratings, device), rank, seed, report).run(checkpoint)


class _Schedule:
    def __init__(self, state: State, rank: int | None, seed: int, report: Reporter) -> None:
        self.rng, private = np.random.default_rng(seed).spawn(2)  # all blocks draw the same from the first
        self.state, block, ratings = state, state.side.block, state.ratings
        self.holdout, self.report, self.pinned = Holdout(state, private), report, rank is not None
        self.done = 0.0
        count, width = state.col_counts.sum(), block.shape[1]
        side = min(state.height, width)
        affordable = max(int(min(_WORK / count, _COLUMN_ENTRIES / width) ** 0.5) - 2, 6)
        if not ratings:  # a real table rewards every further factor a little, at a growing cost
            affordable = min(affordable, max(int((_TABLE_WORK / count) ** 0.5) - 2, _TABLE_RANK))
        self.limit = min(side - 1, affordable, _MAX_RANK) if rank is None else min(rank, side)
        if ratings and side >= 100 and count < 0.5 * state.height * width:
            state.use_hints(Hints(block, state.col_counts, min(side // 8, 64), self.rng))

    def run(self, checkpoint: Checkpoint | None) -> Estimate:
        stages = [self._start, self._choose_rank]
        stages += [] if self.state.ratings else [self._try_tolerance, self._try_mixture]
        finished = self._resume(checkpoint, len(stages)) if checkpoint and checkpoint.arrays else 0
        for number, stage in enumerate(stages[finished:], finished + 1):
            stage()
            if checkpoint:
                place = {"stage": number, "done": self.done, "rng": json.dumps(self.rng.bit_generator.state)}
                checkpoint.save(place | snapshot(self.state))
        measured = self.holdout.measure(self.state)
        self.holdout.release(self.state)
        # Components go on trading rows, and noise, long after the predictions have settled.
        self._converge(5, 20 if len(self.state.mixture.weights) > 1 else 40, 0.01)
        side = self.state.side
        last_pass = room_for_last_pass(len(side.block.values) * self.state.ratings)
        side.settle(self.state.columns(), self.state.prior(), 2, last_pass)
        self.report(Step("fit", 1.0, f"rank {self.state.rank}"))
        measured["interval_factor"] *= self.state.score_factor
        return replace(self.state.estimate(), last_pass=side.in_given_order(last_pass), **measured)  # type: ignore[arg-type]

    def _resume(self, saved: Checkpoint, stages: int) -> int:
        self.done, stage = saved.array("done").item(), saved.array("stage", kind=np.integer).item()
        if not 1 <= stage <= stages:
            raise saved.damaged(f"there is no stage {stage}")
        generator = saved.array("rng", kind=np.str_).item()
        try:
            self.rng.bit_generator.state = json.loads(generator)
        except (ValueError, TypeError, KeyError, OverflowError):
            raise saved.damaged("its 'rng' is no state of the random generator") from None
        if not restore(self.state, saved):
            self._converge(4, 4, 0)  # other cells are held out now, and the columns must forget them
        return stage

    def _start(self) -> None:
        self._add_factors(_FIRST_RANK, _FAINT if self.state.hints else _CLEAR)

    def _choose_rank(self) -> None:
        if not self.pinned:
            self._find_rank()
            self._try_fewer()
        elif self.state.evidence.min() < _FAINT:
            self._add_factors(self.limit, _FAINT)

    def _find_rank(self) -> None:
        """Offer new factors for as long as they help with the cells held out."""
        offer = max(self.state.rank, 8)
        while self.state.rank < self.limit:
            before = self.state.copy()
            self._add_factors(offer, _FAINT)
            if not self.holdout.prefers(self.state, before, 0.5):
                self.state = before
                break
            gained = int(np.count_nonzero(self.state.evidence > _CLEAR)) - before.rank
            if gained <= 0:
                break
            offer = max(2 * gained, 8)

    def _add_factors(self, count: int, threshold: float) -> None:
        state = self.state
        if self.pinned:  # put fresh factors in the place of dead ones
            state.prune(threshold)
            count, threshold = self.limit, 0
        if state.rank < self.limit:
            state.grow(min(count, self.limit - state.rank), self.rng)
        if not state.sweeps:
            state.side.soften(state.columns())
        self._converge(4, 30, 0.05, threshold)
        self._converge(1, 1, 0)

    def _try_fewer(self) -> None:
        """A factor can stand in for a few columns' own noise. Only a gap in the evidence shows that."""
        evidence = np.sort(self.state.evidence) + 1e-9
        steps = np.where(evidence[:-1] < _CERTAIN, evidence[1:] / evidence[:-1], 0)
        if not self.state.hints and steps.max(initial=0) > _GAP:
            more = self.state.copy()
            self.state.prune(evidence[steps.argmax() + 1] / 2)
            self._converge(4, 30, 0.02)
            if self.holdout.prefers(more, self.state, 1):
                self.state = more

    def _try_tolerance(self) -> None:
        """Heavy tails in a real table are often signal, which predicts best when trusted."""
        if self.state.rank and self.state.tails.dof < _HEAVY_DOF:
            strict = self.state.copy()
            self.state.tails = self.state.tails._replace(tolerance=_TOLERANCE)
            self._converge(3, 3, 0)
            self._find_rank()  # nothing to do at a pinned rank
            if self.holdout.prefers(strict, self.state, 2):
                self.state = strict

    def _try_mixture(self) -> None:
        """Rows of a real table often fall into groups, each with its own correlations."""
        state = self.state
        affordable = int(_MIXTURE_WORK / state.height / (state.rank + 2) ** 3)
        parts = min(_PARTS, state.height // _ROWS_PER_PART, affordable)
        if (
            parts > 1
            and state.rank
            and np.median(state.noise) > _NOISELESS
            and not looks_gaussian(state.side)
        ):
            single = state.copy()
            self._add_factors(max(state.rank // 2, 8), _FAINT)
            lengths = np.append(np.linalg.norm(state.means[:, :-2], axis=0), [0, 0])
            state.mixture = split_mixture(state.mixture, state.side, lengths, parts, self.rng)
            self._converge(8, 8, 0)
            # It has not converged yet, so where the tails are heavy it gets the benefit of the doubt.
            if not self.holdout.prefers(state, single, -1 if state.tails.tolerance else 1):
                self.state = single

    def _converge(self, fewest: int, most: int, tolerance: float, threshold: float = 0) -> None:
        """Sweep until the typical noise variance changes by less than `tolerance` of itself."""
        state = self.state
        for sweep in range(1, most + 1):
            before = state.noise
            state.sweep()
            if sweep >= fewest:
                state.prune(threshold)
            self.done += (1 - self.done) / 15  # the number of sweeps is not known in advance
            self.report(Step("fit", self.done, f"rank {state.rank}"))
            change = np.average(np.log(state.noise / before), weights=state.col_counts)
            if sweep >= fewest and abs(change) < tolerance:
                break
