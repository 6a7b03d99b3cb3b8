"""steadyrank demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from steadyrank.cli.options import Json
from steadyrank.cli.output import output_paths, progress_bar, show


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Save demo.png into this folder.")] = Path(
        "steadyrank-demo"
    ),
    seed: Annotated[int, Option(metavar="N", min=0, help="Chooses the damage.")] = 0,
    as_json: Json = False,
) -> None:
    """Damage a photograph that scikit-learn ships, and repair it with the Huber and the squared loss.

    Needs no download. The first run also compiles the kernels.

    \b
    Example:
      steadyrank demo
    """
    from steadyrank.reproduce.demo import HIDDEN, SPOILED, draw, repair_photograph

    [path] = output_paths(out, ["demo.png"])
    with progress_bar() as progress:
        result = repair_photograph(seed, progress)
        draw(result, path)
    lines = [
        f"A photograph with {HIDDEN:.0%} of its pixels hidden and gross errors in {SPOILED:.0%} of the rest.",
        "",
    ]
    lines.append(f"{'loss':<10}{'RMS error':>10}{'rank':>7}{'certified gap':>16}")
    summary: dict[str, object] = {"picture": path}
    for name, (error, solution) in result.repairs.items():
        lines.append(f"{name:<10}{error:>10.1f}{solution.rank:>7}{solution.gap:>16.1e}")
        summary[name.lower()] = {"rmse": error, "rank": solution.rank, "gap": solution.gap}
    lines += [
        "",
        "Errors are in grey levels of 255, each at the penalty that suits its loss best.",
        f"Picture: {path}",
    ]
    show(summary, as_json, "\n".join(lines))
