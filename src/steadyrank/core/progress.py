"""How long work reports on itself."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

_QUIET_SECONDS = 2.0


class Step(NamedTuple):
    """One report: what runs, the estimated share of it that is done, and its latest figures."""

    task: str
    done: float
    detail: str = ""


Reporter = Callable[[Step], None]
Progress = bool | Reporter | None


def reporter(progress: Progress) -> Reporter:
    """Turn a `progress` argument into a callback.

    True prints to standard error and False is silent. None prints only on a terminal, and only once
    the work has taken a few seconds. A function receives every `Step`.
    """
    if callable(progress):
        return progress
    if progress is False or (progress is None and not (sys.stderr and sys.stderr.isatty())):
        return lambda step: None
    due = time.monotonic() + (0 if progress else _QUIET_SECONDS)

    def show(step: Step) -> None:
        nonlocal due
        if time.monotonic() >= due:
            print(f"{step.task}: {step.done:4.0%}  {step.detail}", file=sys.stderr)
            due = time.monotonic() + _QUIET_SECONDS

    return show
