"""One call on a cluster: share the data out, work on it, and after a loss go on from the last save."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future

from steadyrank.backends.dask.job import Shards, TeamLost, current_client, run_job
from steadyrank.backends.dask.member import Outcome, Post, Work
from steadyrank.backends.dask.shards import Shard
from steadyrank.core.checkpoint import Checkpoint, Save
from steadyrank.core.progress import Reporter, Step, reporter
from steadyrank.core.team import current_team

Task = Callable[[Shard, Checkpoint, Reporter], tuple[Any, Any]]
"""What one member does. It returns what to send back, and what to keep on its worker."""
_ATTEMPTS = 6


class Finished(NamedTuple):
    shards: Shards
    outcomes: list[Outcome]
    """Without what the members keep."""
    futures: list[Future]
    """Of the whole outcomes, which stay on the workers."""


def run_on_cluster(
    share: Callable[[Client], Shards],
    task_for: Callable[[Shards, slice], Task],
    checkpoint: Checkpoint,
    report: Reporter,
) -> Finished:
    """Each attempt shares the data out anew, and asks `task_for` what to do with each member's span."""
    client = current_client()

    def attempt() -> Finished:
        report(Step("sharing out", 0.0))
        shards = share(client)
        spans = [shards.span(index) for index in range(len(shards.workers))]
        # The last member takes all rows that are left, and so notices a checkpoint with too many.
        saved_rows = [*spans[:-1], slice(spans[-1].start, None)]
        works: list[Work] = [
            partial(_work, task_for(shards, span), checkpoint.of_rows(rows))
            for span, rows in zip(spans, saved_rows, strict=True)
        ]
        return Finished(shards, *run_job(client, shards, works, _receiver(checkpoint, report, len(spans))))

    for _ in range(_ATTEMPTS - 1):
        with suppress(TeamLost):
            return attempt()
    try:
        return attempt()
    except TeamLost as loss:
        advice = "check the workers' memory, and that they can reach each other on any port"
        raise ConnectionError(f"gave up after {_ATTEMPTS} attempts: {loss}; {advice}") from None


class _PostedSave(NamedTuple):
    number: int
    member: int
    save: Save


def _work(task: Task, checkpoint: Checkpoint, shard: Shard, post: Post) -> tuple[Any, Any]:
    """The first member alone posts what all have alike: the progress, and the arrays not split by row."""
    member, numbers, by_row = current_team().index, count(), checkpoint.form.by_row

    def relay(save: Save) -> None:
        own = {name: array for name, array in save.arrays.items() if not member or name.startswith(by_row)}
        post(_PostedSave(next(numbers), member, save._replace(arrays=own)))

    checkpoint.relay = relay
    return task(shard, checkpoint, reporter(False if member else post))


def _receiver(checkpoint: Checkpoint, report: Reporter, members: int) -> Callable[[Step | _PostedSave], None]:
    arrived = defaultdict[int, dict[int, Save]](dict)

    def receive(message: Step | _PostedSave) -> None:
        if isinstance(message, Step):
            return report(message)
        arrived[message.number][message.member] = message.save
        if len(arrived[message.number]) == members:
            parts = [save for _, save in sorted(arrived.pop(message.number).items())]
            rows = {
                name: np.concatenate([part.arrays[name] for part in parts])
                for name in parts[0].arrays
                if name.startswith(checkpoint.form.by_row)
            }
            checkpoint.identity = parts[0].identity
            checkpoint.save(parts[0].arrays | rows, keep_others=parts[0].keep_others)

    return receive
