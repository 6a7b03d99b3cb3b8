"""Estimates for a model's censored cells, in the data's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.matrices import as_observations, joined
from steadyrank.core.observations import Observations
from steadyrank.factor.posterior import Posterior
from steadyrank.factor.posterior.beyond import Beyond
from steadyrank.model.scale import Scale
from steadyrank.tables.table import Table


@dataclass(frozen=True, eq=False)
class CensoredCells:
    """`places` index the table's flattened values. The limits go on with those of earlier lines."""

    places: NDArray
    beyond: Beyond
    scale: Scale
    table: Table

    @classmethod
    def of(
        cls, table: Table, earlier: Observations | None, posterior: Posterior, scale: Scale
    ) -> "CensoredCells":
        whole = replace(table, matrix=joined(as_observations(table.matrix), earlier))
        seen, width = as_observations(scale.modelled(whole)), len(table.cols)
        ranges = scale.bounded(np.array([[-np.inf], [np.inf]]).repeat(width, axis=1))
        never_negative = np.bincount(seen.cols[seen.values < 0], minlength=width) == 0
        ranges[0, never_negative] = np.maximum(ranges[0, never_negative], 0)
        with np.errstate(divide="ignore"):
            ranges[:, scale.logged] = np.log(np.maximum(ranges + scale.shifts, 0)[:, scale.logged])
        return cls(
            np.flatnonzero(table.sides), Beyond.of(posterior, seen, scale.logged, ranges), scale, table
        )

    def values(
        self, probability: NDArray | float | None = None, which: NDArray | slice = slice(None)
    ) -> NDArray:
        """Their estimates or, at a `probability`, their quantiles."""
        beyond, limits = self.beyond, self.beyond.limits
        modelled = beyond.mean(which) if probability is None else beyond.quantile(probability, which)
        values, sides = self.scale.unbounded(modelled, limits.cols[which]), limits.sides[which]
        # Undoing a logarithm can round past the limit.
        ends = np.where(limits.softness[which] > 0, values, self._ends[which])
        return sides * np.maximum(sides * values, sides * ends)

    def in_table(self, rng: np.random.Generator | None = None) -> NDArray:
        """The table's values, with estimates in place of its limits; or, with `rng`, independent draws."""
        values, count = self.table.values.copy(), len(self.places)
        values.flat[self.places] = self.values(rng.random(count) if rng else None, slice(count))
        return values

    def overwrite(self, out: NDArray, rows: NDArray, cols: NDArray, probability: float | None = None) -> None:
        """Put `values` into `out`, where these cells are censored."""
        (cells, order), asked = self._sorted, rows.astype(np.int64) * len(self.table.cols) + cols
        at = np.minimum(np.searchsorted(cells, asked), len(cells) - 1)
        found = (cells[at] == asked) & (rows >= 0) & (cols >= 0)
        out[found] = self.values(probability, order[at[found]])

    @cached_property
    def _ends(self) -> NDArray:
        ends = np.array(self.scale.unbounded(self.beyond.limits.ends, self.beyond.limits.cols))
        ends[: len(self.places)] = self.table.values.ravel()[self.places]
        return ends

    @cached_property
    def _sorted(self) -> tuple[NDArray, NDArray]:
        cells = self.beyond.limits.rows.astype(np.int64) * len(self.table.cols) + self.beyond.limits.cols
        return cells[order := np.argsort(cells)], order
