"""The demonstration: a real photograph, damaged and repaired."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image

from steadyrank.convex.completion import solve_path
from steadyrank.convex.solution import Solution
from steadyrank.core.atomic import atomic_path
from steadyrank.core.progress import Reporter
from steadyrank.losses.cellwise import Huber, Squared
from steadyrank.plot.canvas import ESTIMATE, describe, panels

HIDDEN, SPOILED = 0.3, 0.1
_KAPPA = 5.0
_CREDIT = "Photograph by danielbuechele (CC BY 2.0), as shipped with scikit-learn"


class Repairs(NamedTuple):
    original: NDArray
    damaged: NDArray
    repairs: dict[str, tuple[float, Solution]]
    """For each loss, the root mean squared error over all pixels, and the solution."""


def repair_photograph(seed: int, progress: Reporter) -> Repairs:
    colour = load_sample_image("china.jpg")[:426]
    original = colour.reshape(213, 2, 320, 2, 3).mean(axis=(1, 3, 4))
    rng = np.random.default_rng(seed)
    damaged = original + (rng.random(original.shape) < SPOILED) * rng.uniform(-1000, 1000, original.shape)
    damaged[rng.random(original.shape) < HIDDEN] = np.nan

    repairs = {}
    for name, loss, slope in (("Huber", Huber(_KAPPA), 2 * _KAPPA), ("squared", Squared(), 400.0)):
        # Noise whose slopes have this size is just removed at a penalty of about `usual`.
        usual = 2 * slope / np.sqrt((1 - HIDDEN) * original.size * min(original.shape))
        path = solve_path(damaged, loss, usual * np.geomspace(1.2, 0.3, 6), progress=progress)
        errors = [float(np.sqrt(np.mean((solution.low_rank() - original) ** 2))) for solution in path]
        repairs[name] = (min(errors), path[int(np.argmin(errors))])
    return Repairs(original, damaged, repairs)


def draw(result: Repairs, path: Path) -> None:
    pictures = {"Original": result.original, "Damaged (gaps in blue)": result.damaged}
    for name, (error, solution) in reversed(result.repairs.items()):
        pictures[f"Repaired with {name} loss: error {error:.1f}"] = solution.low_rank()
    figure, grid = panels(None, (8, 6), (2, 2), margins=(0.1, 0.3, 0.1, 0.3), gap=0.3)
    for axes, (title, picture) in zip(grid, pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set(xticks=[], yticks=[], facecolor=ESTIMATE, frame_on=True)
        describe(axes, title)
    figure.text(0.015, 0.012, _CREDIT, fontsize=7)
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=110)
