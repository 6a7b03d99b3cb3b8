"""The order of work: find the rank, try the variants that suit real tables, then finish on all cells."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.progress import Reporter, Step
from steadyrank.factor import shapes, starts
from steadyrank.factor.likelihoods import ShapedNoise, StudentNoise
from steadyrank.factor.priors.pattern import PatternPrior
from steadyrank.factor.priors.rows import looks_gaussian, split
from steadyrank.factor.regression import Regression
from steadyrank.factor.selection import Gain, Holdout
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.sweep import Approximation

_COLUMN_ENTRIES = 1e8  # a limit on columns x (rank + 2)^2, for memory
_JUDGED_EVERY = 3  # sweeps, once the noise has its shape and few cells change sides
_NOISELESS = 1e-6
_HEAVY_DOF = 30
_SMALLEST_OFFER = 8
_SWING = 0.4  # in the logarithm of the noise
_MOST_MIXTURE_SWEEPS = 12


class Schedule:
    """Every block of a matrix runs the `stages` at once, on its own `state`.

    `rank` pins the number of factors.
    """

    def __init__(
        self,
        state: Approximation,
        holdout: Holdout,
        rank: int | None,
        rng: np.random.Generator,
        report: Reporter,
    ) -> None:
        self.state, self.holdout, self.rng, self.report = state, holdout, rng, report
        self.pinned, self.done, self.rank_limited = rank is not None, 0.0, False
        self.count, self.side = state.col_counts.sum(), min(state.height, len(state.means))
        self.limit = min(self.side - 1, SETTINGS.largest_rank) if rank is None else min(rank, self.side)
        self.carried = False
        self.afford(self.count)

    def afford(self, count: int) -> None:
        """Limit the rank to what a sweep over so many observations can pay for."""
        entries = min(SETTINGS.most_work / count, _COLUMN_ENTRIES / len(self.state.means))
        if not self.pinned:
            self.limit = min(self.limit, max(int(entries**0.5) - 2, 6))

    def carry_over(self, state: Approximation, holdout: Holdout) -> None:
        """Go on from a sample of the rows to a new `state` of all."""
        self.state.prune(0 if self.pinned else SETTINGS.faint_evidence)
        state.learn_from(self.state)
        self.state, self.holdout, self.carried = state, holdout, True
        starts.soften(state.side, state.row_model())
        self.converge(2, 2)

    @property
    def stages(self) -> list[Callable[[], None]]:
        stages = [self._start, self._choose_rank]
        return stages if self.state.col_prior.alike else [*stages, self._shape_noise, self._try_mixture]

    @property
    def faint(self) -> float:
        """The evidence below which a factor may go."""
        return 0 if self.pinned else SETTINGS.faint_evidence

    def converge(self, fewest: int, most: int, tolerance: float = 0, threshold: float = 0) -> None:
        """Sweep until the typical noise variance changes by less than `tolerance` of itself."""
        state, change = self.state, 0.0
        for sweep in range(1, most + 1):
            before = state.likelihood.noise
            self._sweep(sweep)
            if sweep >= fewest:
                state.prune(threshold)
            last = change
            change = np.average(np.log(state.likelihood.noise / before), weights=state.col_counts)
            # In rows that barely fix their factors, the noise can swing for good.
            if sweep > 3 and last * change < -(_SWING**2):
                state.likelihood = replace(state.likelihood, noise=np.sqrt(before * state.likelihood.noise))
            if sweep >= fewest and abs(change) < tolerance:
                break

    def _converge_while_helping(self) -> None:
        """Components go on trading rows after the predictions have settled, and may then overfit."""
        misses: list[NDArray] = []
        for sweep in range(1, _MOST_MIXTURE_SWEEPS + 1):
            self._sweep(sweep)
            misses = [*misses[-2:], self.holdout.misses(self.state.predictions)]
            if sweep > 3 and not self.holdout.gain_of(misses[-1], misses[0]).exceeds(0):
                break

    def _sweep(self, number: int) -> None:
        state = self.state
        state.sweep(judge=number % _JUDGED_EVERY == 1 or not isinstance(state.likelihood, ShapedNoise))
        self.done += (1 - self.done) / 15  # the number of sweeps is not known in advance
        self.report(Step("fit", self.done, f"rank {state.rank}"))

    def reshape_noise(self) -> None:
        if isinstance(old := self.state.likelihood, ShapedNoise):
            self.state.likelihood = shapes.shaped_noise(self.state, old.dof, old.tolerance)

    def try_regression(self) -> bool:
        """Whether it was taken. It must come last: more sweeps would discount again what it has learned."""
        before, width = self.state, len(self.state.means)
        filled = self.count >= before.height * width / 2 and before.side.limits is None
        if self.pinned or self.limit < width - 1 or not (filled and self.holdout.used):
            return False
        regression, misses = Regression(before), self.holdout.misses(before.predictions)

        def gain_by(other: Regression | Approximation) -> Gain:
            return self.holdout.gain_of(self.holdout.misses(other.predictions), misses, regression.deviations)

        gain = gain_by(regression)
        if gain.mean < SETTINGS.regression_gain or not gain.exceeds(2):
            return False
        state = Regression(regression.as_factors()).as_factors()  # the second fills the gaps from the first
        if not gain_by(state).exceeds(1):
            return False
        self.state = state
        self.reshape_noise()
        return True

    def _start(self) -> None:
        informed = isinstance(self.state.row_prior, PatternPrior)
        self._add_factors(
            SETTINGS.first_rank, SETTINGS.faint_evidence if informed else SETTINGS.clear_evidence
        )

    def _choose_rank(self) -> None:
        if not self.pinned:
            self._find_rank()
        elif self.state.evidence.min() < SETTINGS.faint_evidence:
            self._add_factors(self.limit, SETTINGS.faint_evidence)

    def _find_rank(self) -> None:
        """Offer new factors for as long as they help with the cells held out."""
        offer, helping = max(self.state.rank, _SMALLEST_OFFER), False
        while self.state.rank < self.limit:
            before = self.state.copy()
            gain = self._gain_of_offer(min(offer, self.limit - before.rank), before)
            if not (helping := gain.exceeds(0.5)):
                self.state = before
                break
            rank, table = self.state.rank, not self.state.col_prior.alike
            gained = int(np.count_nonzero(self.state.evidence > SETTINGS.clear_evidence)) - before.rank
            dear = table and self.count * (rank + 2) ** 2 > SETTINGS.cheap_work
            # Unless the noise fell far, no more is found after an offer that had room to spare.
            spare = rank <= before.rank + offer // 2 or before.rank + offer >= self.limit
            ample = spare and rank < self.limit and gain.mean < SETTINGS.revealing_gain
            if not (helping := gained > 0 and not ample and not (dear and gain.mean < SETTINGS.dear_gain)):
                break
            offer = max(2 * gained, _SMALLEST_OFFER)
        self.rank_limited |= helping and self.limit < self.side - 1

    def _gain_of_offer(self, count: int, before: Approximation) -> Gain:
        """Factors that still do harm after three sweeps get no more."""
        state, holdout = self.state, self.holdout
        state.grow(count, self.rng)
        self.converge(3, 3)
        if holdout.used:
            early = holdout.gain_of(holdout.misses(state.predictions), holdout.misses(before.predictions))
            if early.mean < 0:
                return early
        self.converge(1, 27, 0.05, SETTINGS.faint_evidence)
        return holdout.gain(state, before)

    def _add_factors(self, count: int, threshold: float) -> None:
        state = self.state
        if self.pinned:  # put fresh factors in the place of dead ones
            state.prune(threshold)
            count, threshold = self.limit, 0
        if state.rank < self.limit:
            state.grow(min(count, self.limit - state.rank), self.rng)
        if not state.sweeps:
            starts.soften(state.side, state.row_model())
        self.converge(4, 30, 0.05 if self.pinned else 0.15, threshold)
        self.converge(1, 1)

    def _shape_noise(self) -> None:
        """Give each column its own shape.

        Heavy tails in a real table are often signal, which is best trusted.
        """
        strict = self.state
        if not isinstance(strict.likelihood, StudentNoise):
            return
        strict.likelihood = shaped = shapes.shaped_noise(strict, dof := strict.likelihood.dof, 0.0)
        starts.reconsider(strict.side, strict.row_model())
        if dof < _HEAVY_DOF:
            self.state = strict.copy()
            self.state.likelihood = replace(shaped, dof=SETTINGS.tolerant_dof, tolerance=SETTINGS.tolerance)
            self.converge(3, 3)
            starts.reconsider(self.state.side, self.state.row_model())
            self.reshape_noise()
            self._find_rank()
            if self.holdout.gain(strict, self.state, shapes=False).exceeds(1):
                self.state = strict

    def _try_mixture(self) -> None:
        """Rows of a real table often fall into groups, each with its own correlations."""
        state = self.state
        affordable = int(SETTINGS.mixture_work / state.height / (state.rank + 2) ** 3)
        parts = min(SETTINGS.most_components, state.height // SETTINGS.rows_per_component, affordable)
        single = len(state.row_prior.mixture.weights) == 1
        if parts < 2 or not (single and state.rank) or np.median(state.likelihood.noise) < _NOISELESS:
            return
        if looks_gaussian(state.side):
            return
        before = state.copy()
        state.prune(0 if self.pinned else SETTINGS.clear_evidence)
        if room := min(max(state.rank // 4, _SMALLEST_OFFER), max(self.limit - state.rank, 0)):
            state.grow(room, self.rng)  # a factor that is faint in the whole table may be clear in a group
            self.converge(4, 4, threshold=self.faint)
        lengths = np.append(np.linalg.norm(state.means[:, :-2], axis=0), [0, 0])
        scales = state.side.scales(state.row_scales.dof)
        state.row_prior = split(state.row_prior.mixture, state.side, scales, lengths, parts, self.rng)
        # Where the row's doubt outweighs the noise, sweeps would take long to lower that.
        noise = state.likelihood.noise
        lower = np.maximum(SETTINGS.mixture_noise * noise, state.scales.least_noise)
        state.likelihood = replace(
            state.likelihood, noise=np.where(noise < state.row_variances, lower, noise)
        )
        self._converge_while_helping()
        # It has not converged yet, so where the tails are heavy it gets the benefit of the doubt.
        if not self.holdout.gain(state, before).exceeds(
            -1 if getattr(state.likelihood, "tolerance", 0) else 1
        ):
            self.state = before
