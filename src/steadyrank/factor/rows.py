"""The rows' side of the model: what is held for a block of rows, and the passes over them."""

import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.bin_sums import BinSums
from steadyrank.backends.cpu.gaussians import CpuRowSolver
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.backends.cpu.threads import parallel_map, ranges, summed
from steadyrank.backends.formulas import ColumnTable
from steadyrank.backends.gaussians import LeftOut, MomentSums, RowSolver, RowSystem, SolvedRows, WeightedRows
from steadyrank.core.devices import Device
from steadyrank.core.observations import Observations
from steadyrank.factor import judging
from steadyrank.factor.likelihoods import Cavity, Likelihood, censoring
from steadyrank.factor.pieces import RowPiece, pieces_of, row_sums, spans_of

HELD_OUT = -1.0  # as a weight
_BY_CELL, _BY_ROW = ("weights", "clean", "site_values"), ("means", "counts", "misfits")
_LARGE = 20_000_000  # observations from which values are stored in float32
_STEADY = 0.1  # predictive scales by which a cell may move its row's fit without another round
_FEWEST_EXACT = 4
_DROP = 0.25  # a fall in leverage


class RowModel:
    """All that a row is solved against."""

    def __init__(
        self, system: RowSystem, likelihood: Likelihood, largest_scale: float, device: Device
    ) -> None:
        self.system, self.largest_scale, self.device = system, largest_scale, device
        if device is None:
            self.solver: RowSolver = CpuRowSolver(system)
        else:
            from steadyrank.backends.torch.gaussians import DeviceRowSolver

            self.solver = DeviceRowSolver(system, device)
        self.likelihood, self.noise = likelihood, ColumnTable(judging.Noise(likelihood.noise, largest_scale))


class Surprise(NamedTuple):
    """For each observation, the prediction without it and its signed score."""

    expected: NDArray
    scores: NDArray

    @classmethod
    def room(cls, count: int) -> "Surprise":
        return cls(np.empty(count), np.empty(count, np.float32))


def standard_block(
    observations: Observations, centres: NDArray, units: NDArray, largest: float = 0
) -> SparseBlock:
    """The observations in column units. Blocks of one team take the precision of the `largest` among them."""
    values = np.empty(
        len(observations), np.float32 if max(len(observations), largest) >= _LARGE else np.float64
    )

    @np.errstate(over="ignore")
    def convert(span: tuple[int, int]) -> None:
        part, cols = slice(*span), observations.cols[slice(*span)]
        standard = (observations.values[part] - centres[cols]) / units[cols]
        np.clip(standard, -judging.FARTHEST, judging.FARTHEST, out=values[part])

    parallel_map(convert, ranges(len(values), 2))
    return SparseBlock(
        Observations(observations.rows, observations.cols, values, observations.shape), values.dtype
    )


class RowSide:
    """Everything with one entry per row or per observation of a block."""

    def __init__(self, block: SparseBlock, size: int, dtype: DTypeLike) -> None:
        self.block, self.lengths = block, np.diff(block.indptr)
        self.weights, self.clean = np.ones(len(block.values), np.float32), np.ones(len(block.values), bool)
        self.site_values = block.values
        self.means: NDArray = np.zeros((len(self.lengths), size), dtype)
        self.means[:, -1] = 1
        self.shifts: NDArray = self.means[:0]
        self.counts, self.misfits = self.lengths.astype(float), self.lengths.astype(float)
        self.limits: NDArray | None = None
        self.freedom: NDArray = self.weights[:0]
        self._held: dict[Device, list[NDArray]] = {}
        self._patterns: dict[tuple, dict] = {}

    def censor(self, limits: NDArray) -> None:
        """`limits` has a `factor.limits.CELL` for each stored observation."""
        self.limits, self.freedom = limits, np.ones_like(self.weights)
        self.site_values = self.site_values.copy()

    def can_spare(self, places: NDArray) -> NDArray:
        """Censored cells test nothing, and a column that has little else needs its few values."""
        if self.limits is None:
            return np.ones(len(places), bool)
        exact, cols = self.limits["side"] == 0, self.block.cols
        return exact[places] & (np.bincount(cols, exact)[cols[places]] >= _FEWEST_EXACT)

    def copy(self) -> Self:
        other = copy.copy(self)
        for name in ("weights", "clean", "freedom", "means", "counts", "misfits"):
            setattr(other, name, getattr(self, name).copy())
        if self.site_values is not self.block.values:
            other.site_values = self.site_values.copy()
        return other

    def part(self, rows: NDArray) -> "RowSide":
        """A copy of some rows."""
        piece, block = RowPiece.of(self.block, rows), self.block
        cells = (
            np.repeat(np.arange(len(rows)), self.lengths[rows]),
            block.cols[piece.places],
            block.values[piece.places],
        )
        part = RowSide(SparseBlock(Observations(*cells, (len(rows), block.shape[1])), block.dtype), 1, float)
        if self.limits is not None:
            part.limits, part.freedom = self.limits[piece.places], self.freedom[piece.places]
        part.shifts = self.shifts[rows] if len(self.shifts) else self.shifts
        for name in _BY_CELL + _BY_ROW:
            setattr(part, name, getattr(self, name)[piece.places if name in _BY_CELL else rows])
        return part

    def adopt(self, rows: NDArray, part: "RowSide") -> None:
        """Put a `part` in the place of these rows."""
        places = RowPiece.of(self.block, rows).places
        for name in _BY_CELL + _BY_ROW:
            getattr(self, name)[places if name in _BY_CELL else rows] = getattr(part, name)

    def scales(self, dof: float) -> NDArray:
        return (dof + self.misfits) / (dof + self.counts)

    def hold_out(self, places: NDArray) -> None:
        self.weights[places], self.clean[places] = HELD_OUT, False

    def residuals(self, col_means: NDArray) -> NDArray:
        fitted = self.block.sample(self.means, col_means)
        return np.subtract(self.block.values, fitted, out=fitted)

    def pulls(self, col_means: NDArray) -> NDArray:
        """The residuals; of a censored cell, as far as its site moves it."""
        residuals = self.residuals(col_means)
        if self.limits is None:
            return residuals
        pulls = (residuals + self.site_values - self.block.values) * np.clip(self.weights, 0, 1)
        return np.where(self.limits["side"], pulls, residuals).astype(residuals.dtype)

    def learn(self, model: RowModel, judge: bool = True) -> tuple[MomentSums, BinSums]:
        """Update each row once, and with `judge` its cells' sites.

        Return the sums over all blocks that a sweep needs.
        """
        solver, width = model.solver, len(model.system.means)

        def run(pieces: list[RowPiece]) -> tuple[MomentSums, BinSums]:
            moments, tally = solver.no_sums(), BinSums()
            for piece in pieces:
                solved = self._solve(piece, model, moments, leave_out=True)
                cols, left_out = self._held_cells(model)[0][piece.places], solved.cells
                if judge:
                    cells = self.cavity(piece, left_out, model)
                    fitted, weights, clean = self._judge(piece, cells, model)[:3]
                    model.likelihood.tally(self._drawn(piece, cells), fitted, tally)
                else:
                    weights, clean = self.weights[piece.places], self.clean[piece.places]
                if self.limits is not None:
                    clean = clean * self.freedom[piece.places]
                found = left_out.misfits, left_out.retained, left_out.row_variances
                tally.add(
                    judging.TALLIED, width, cols, judging.tallied(model.noise, cols, weights, clean, *found)
                )
            return MomentSums(*map(np.asarray, moments)), tally

        moments, tallies = zip(*solver.map(run, self._shared_out(model)), strict=True)
        total = self.block.total
        return (
            MomentSums._make(total(summed(terms)) for terms in zip(*moments, strict=True)),
            BinSums({name: total(summed([tally[name] for tally in tallies])) for name in tallies[0]}),
        )

    def settle(self, model: RowModel, rounds: int, out: Surprise | None = None) -> None:
        """Update each row until the sites of its cells are steady, or `rounds` times.

        With 0, the sites stay.
        """
        solver = model.solver

        def run(piece: RowPiece) -> None:
            for left in reversed(range(max(rounds, 1))):
                solved = self._solve(piece, model, None, leave_out=rounds > 0)
                if not rounds:
                    return
                cells = self.cavity(piece, solved.cells, model)
                moves = self._judge(piece, cells, model).moves
                if out is not None:
                    out.expected[piece.places], out.scores[piece.places] = (
                        cells.means,
                        model.likelihood.scores(cells),
                    )
                if not (left and len(moved := np.asarray(np.flatnonzero(moves > _STEADY)))):
                    return
                piece = RowPiece.of(
                    self.block, piece.positions[np.unique(np.searchsorted(piece.indptr, moved, "right") - 1)]
                )

        solver.map(run, [piece for pieces in self._shared_out(model) for piece in pieces])

    def look(self, model: RowModel, rows: NDArray, hidden: NDArray | None = None) -> Cavity:
        """The cavities of the rows' cells, on the host. Nothing is changed.

        `hidden` marks cells, among those, that are all left out at once.
        """
        solver, whole = model.solver, RowPiece.of(self.block, rows)

        def run(span: tuple[int, int]) -> list[NDArray]:
            piece, cells = RowPiece.of(self.block, rows[slice(*span)]), slice(*whole.indptr[list(span)])
            weighted = self._weighted(piece)
            if hidden is not None:
                counts = weighted.counts - row_sums(
                    (hidden[cells] & self.clean[piece.places]) * 1.0, piece.indptr
                )
                weighted = weighted._replace(
                    weights=weighted.weights * ~hidden[cells], counts=np.maximum(counts, 0)
                )
            left_out = solver.solve(weighted, None, leave_out=True).cells
            return list(map(np.asarray, self._drawn(piece, self.cavity(piece, left_out, model))))

        spans = spans_of(
            whole.indptr, min(solver.piece_cells, whole.indptr[-1] // len(self.block.shares) + 1)
        )
        return Cavity(*map(np.concatenate, zip(*solver.map(run, spans), strict=True)))

    def weighted(self, rows: NDArray | None = None) -> WeightedRows:
        """Some rows, or all, as a solver takes them."""
        every = RowPiece(slice(None), slice(None), self.block.indptr)
        return self._weighted(every if rows is None else RowPiece.of(self.block, rows))

    def in_given_order(self, cells: NDArray) -> NDArray:
        """Entries for the stored observations, in the order of the input."""
        if isinstance(order := self.block.order, slice):
            return cells
        out = np.empty_like(cells)
        self.block.map(lambda panel: out.put(order[panel.index], cells[panel.index]))
        return out

    def _solve(
        self, piece: RowPiece, model: RowModel, sums: MomentSums | None, leave_out: bool
    ) -> SolvedRows:
        solved = model.solver.solve(self._weighted(piece, model), sums, leave_out)
        self.means[piece.rows], self.misfits[piece.rows] = solved.means, solved.misfits
        return solved

    def _held_cells(self, model: RowModel) -> list[NDArray]:
        """All columns and values, which go to a device only once."""
        if model.device not in self._held:
            self._held[model.device] = [
                model.solver.hold(each) for each in (self.block.cols, self.block.values)
            ]
        return self._held[model.device]

    def _weighted(self, piece: RowPiece, model: RowModel | None = None) -> WeightedRows:
        """On the host, or with what the `model`'s solver holds already."""
        cols, values = self._held_cells(model) if model else (self.block.cols, self.block.values)
        sites = values if self.site_values is self.block.values else self.site_values
        cells = (each[piece.places] for each in (cols, sites, self.weights))
        shifts, patterns = self.shifts[piece.rows] if len(self.shifts) else self.shifts, None
        if model and isinstance(piece.rows, slice):
            patterns = self._patterns.setdefault((model.device, piece.rows.start, piece.rows.stop), {})
        return WeightedRows._make([piece.indptr, *cells, self.counts[piece.rows], shifts, patterns])

    def cavity(self, piece: RowPiece, left_out: LeftOut, model: RowModel) -> Cavity:
        """Single precision is enough for all but the values and their means."""
        cols, values = (each[piece.places] for each in self._held_cells(model))
        by_row, given = left_out.row_variances.astype(np.float32, copy=False), values - left_out.means
        residuals, variances, noise, scales = judging.cavity(
            model.noise, cols, given, by_row, left_out.col_variances, left_out.scales
        )
        cells = Cavity(cols, values, left_out.means, residuals, variances, noise, by_row, scales)
        return cells if self.limits is None else censoring.nearest(cells, self.limits[piece.places])

    def _drawn(self, piece: RowPiece, cells: Cavity) -> Cavity:
        return cells if self.limits is None else censoring.drawn(cells, self.limits[piece.places])

    def _judge(self, piece: RowPiece, cells: Cavity, model: RowModel) -> judging.Renewal:
        """Renew the cells' sites."""
        old, sites = self.weights[piece.places], model.likelihood.sites(cells)
        if self.limits is not None:
            sites, self.freedom[piece.places] = censoring.censored_sites(
                sites, cells, self.limits[piece.places]
            )
        arrays = cells.residuals, cells.variances, cells.noise, cells.row_variances
        new = judging.Renewal._make(judging.renewal(model.noise, cells.cols, old, *sites[:2], *arrays))
        # Cells that contradict each other all look wrong. So a row drops only its worst influential cell a
        # round.
        spared = np.asarray(np.flatnonzero(new.falls > _DROP))
        if len(spared):
            spared = spared[np.argsort(-np.asarray(new.sizes[spared]), kind="stable")]
            spared = np.delete(
                spared, np.unique(np.searchsorted(piece.indptr, spared, "right"), return_index=True)[1]
            )
        kept, chances = old[spared], np.asarray(new.clean)
        self.weights[piece.places], self.clean[piece.places] = new.weights, chances > 0.5
        self.weights[piece.places_of(spared)] = kept
        counted = chances if self.limits is None else chances * self.freedom[piece.places]
        self.counts[piece.rows] = row_sums(counted, piece.indptr)
        if sites.values is None:
            return new
        if self.site_values is self.block.values:
            self.site_values = self.block.values.copy()
        pulls = np.maximum(new.weights, 0) * cells.row_variances
        shifts = np.abs(sites.values - self.site_values[piece.places]) / np.sqrt(cells.variances)
        self.site_values[piece.places] = sites.values
        return new._replace(moves=new.moves + pulls / (cells.noise + pulls) * shifts)

    def _shared_out(self, model: RowModel) -> list[list[RowPiece]]:
        """The pieces of each thread."""
        shares = self.block.shares if model.device is None else [(0, len(self.lengths))]
        return [list(pieces_of(self.block, share, model.solver.piece_cells)) for share in shares]
