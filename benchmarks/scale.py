"""One machine at the size of the Netflix ratings: time and peak memory, each case in its own process."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import cmfrec_to_reach, header, line, run, timed

import steadyrank as sr
from steadyrank.core.sets import distinct

SHAPE, COUNT, RANK, NOISE = (480_189, 17_770), 100_000_000, 20, 0.3
KAPPA, PIECE = 1.0, 1_000_000


class Planted:
    """Rank 20 with unit variance, plus 0.3 times t3 noise. Both sides scale with the root of `count`.

    Rows and columns have log-normal popularity, and no cell is seen twice.
    """

    def __init__(self, count, seed=0):
        self.count, self.seed, rng = int(count), seed, np.random.default_rng(seed)
        self.shape = tuple(round(side * (count / COUNT) ** 0.5) for side in SHAPE)
        self.left, self.right = (rng.standard_normal((side, RANK), np.float32) for side in self.shape)
        self.right /= RANK**0.5
        self.activity, self.popularity = (
            np.exp(spread * rng.standard_normal(side).clip(max=2.5))
            for side, spread in zip(self.shape, (1.1, 1.4), strict=True)
        )
        self.ends = np.linspace(0, self.count, -(-self.count // PIECE) + 1).astype(int)
        self.first_rows = np.linspace(0, self.shape[0], len(self.ends)).astype(int)

    def piece(self, index):
        """The triples of one range of rows, in random order."""
        rng, width = np.random.default_rng([self.seed, index]), self.shape[1]
        wanted, (first, last) = self.ends[index + 1] - self.ends[index], self.first_rows[index : index + 2]
        cells = np.zeros(0, np.int64)
        while (missing := wanted - len(cells)) > 0:
            rows, cols = (
                rng.choice(len(odds), int(1.5 * missing) + 10, p=odds / odds.sum())
                for odds in (self.activity[first:last], self.popularity)
            )
            cells = distinct(np.concatenate([cells, (rows + first) * width + cols]))
        rows, cols = (side.astype(np.int32) for side in np.divmod(rng.permutation(cells)[:wanted], width))
        return (
            rows,
            cols,
            self.truth(rows, cols) + np.float32(NOISE) * rng.standard_t(3, wanted).astype(np.float32),
        )

    def pieces(self):
        return map(self.piece, range(len(self.ends) - 1))

    def observations(self):
        arrays = [np.empty(self.count, dtype) for dtype in (np.int32, np.int32, np.float32)]
        for start, piece in zip(self.ends, self.pieces(), strict=False):
            for array, part in zip(arrays, piece, strict=True):
                array[start : start + len(part)] = part
        return sr.Observations(*arrays, self.shape)

    def truth(self, rows, cols):
        return np.einsum("ij,ij->i", self.left[rows], self.right[cols])

    def error(self, predict):
        """The RMSE from the planted matrix, on fresh cells that are as popular as the observed ones."""
        rng = np.random.default_rng(self.seed + 1)
        rows, cols = (
            rng.choice(len(odds), 100_000, p=odds / odds.sum()) for odds in (self.activity, self.popularity)
        )
        return float(np.sqrt(np.mean((predict(rows, cols) - self.truth(rows, cols)) ** 2)))


def penalty_for(seen, kappa=KAPPA):
    """About the spectral norm of the loss's slopes at the planted matrix."""
    spread = (NOISE * np.random.default_rng(0).standard_t(3, 100_000)).clip(-kappa, kappa).std()
    busiest = [np.bincount(side[::10]).max() * 10 for side in (seen.rows, seen.cols)]
    return 2 * float(spread * np.sqrt(busiest).sum()) / len(seen)


def huber(problem, seen):
    seconds, solution = timed(lambda: sr.solve(seen, sr.Huber(KAPPA), penalty_for(seen), solver="factored"))
    notes = f"gap {solution.gap:.1e}, {solution.n_iter} iterations"
    return seconds, solution.rank, problem.error(solution.predict), notes


def fit(problem, seen):
    seconds, model = timed(lambda: sr.fit(seen))
    return seconds, model.rank, problem.error(model.predict), ""


def cmfrec(problem, seen):
    """Our time on the squared loss, and cmfrec's to within 1e-4 of our objective when it is told the rank."""
    penalty = penalty_for(seen, kappa=np.inf)
    seconds, solution = timed(lambda: sr.solve(seen, sr.Squared(), penalty))
    theirs, sweeps = cmfrec_to_reach(solution.objective * (1 + 1e-4), seen, penalty, solution.rank)
    notes = f"cmfrec: {theirs:.1f} s ({theirs / seconds:.1f}x), {sweeps or 'not reached in 100'} sweeps"
    return seconds, solution.rank, problem.error(solution.predict), notes


def measure(case, millions, seed):
    small = Planted(200_000)
    (huber if case is cmfrec else case)(small, small.observations())  # loads the compiled kernels
    problem = Planted(millions * 1e6, seed)
    seconds, rank, error, notes = case(problem, problem.observations())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    shape = f"{problem.shape[0]:,} x {problem.shape[1]:,}"
    figures = [f"{seconds:.1f}", f"{seconds / millions:.2f}", f"{peak / 1e9:.2f}", rank, f"{error:.3f}"]
    return [case.__name__, millions, shape, *figures, notes]


def compare(cases, millions, seed):
    header(
        "Case", "Millions", "Shape", "Seconds", "Seconds a million", "Peak RSS, GB", "Rank", "RMSE", "Notes"
    )
    for case in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            line(*process.submit(measure, case, millions, seed).result())


def ten_million(folder, seed):
    compare((huber, cmfrec), 10, seed)


def hundred_million(folder, seed):
    compare((huber, fit), 100, seed)


if __name__ == "__main__":
    run(__doc__, ten_million, hundred_million)
