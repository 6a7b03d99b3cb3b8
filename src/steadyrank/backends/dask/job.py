"""The client's side of a job: start the members, relay their posts, and notice a loss."""

import pickle
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker, Queue, default_client, wait

from steadyrank.backends.dask.member import Job, Outcome, Work, take_part, without_kept
from steadyrank.core.errors import InputError

PATIENCE = 30.0
"""Seconds to wait on a cluster that has no workers."""
_GLANCE, _LAST_WORDS = 0.25, 5.0


class Shards(NamedTuple):
    """Worker k holds the rows, or with `by_columns` the columns, from `edges[k]` to `edges[k + 1]`."""

    shape: tuple[int, int]
    edges: list[int]
    workers: list[str]
    futures: list[Future]
    by_columns: bool

    def span(self, index: int) -> slice:
        return slice(self.edges[index], self.edges[index + 1])


def current_client() -> Client:
    try:
        return default_client()
    except ValueError:
        raise InputError("Dask data needs a cluster; create a dask.distributed.Client first") from None


def live_workers(client: Client) -> list[str]:
    deadline = time.monotonic() + PATIENCE
    while not (workers := sorted(client.nthreads())):
        if time.monotonic() > deadline:
            raise ConnectionError(f"the cluster has had no workers for {PATIENCE:g} seconds")
        time.sleep(_GLANCE)
    return workers


def await_all(client: Client, futures: Sequence[Future]) -> None:
    """Wait, as long as there are workers to wait for, and raise the first error."""
    while not _all_done(futures):
        live_workers(client)
    for future in futures:
        if future.status != "finished":
            future.result()


def run_job(
    client: Client, shards: Shards, works: list[Work], receive: Callable[[Any], None]
) -> tuple[list[Outcome], list[Future]]:
    """Each member's outcome without what it keeps, and futures of the whole ones, which stay put."""
    name, secret = f"steadyrank-{secrets.token_hex(8)}", secrets.token_bytes(32)
    job = Job(name, secret, shards.edges, shards.by_columns, client.nthreads())
    members, answers = list[Future](), list[Future]()
    client.set_metadata(job.name, {})
    try:
        with closing(Queue(job.name, client)) as mail:

            def relay() -> None:
                for message in mail.get(batch=True):
                    receive(pickle.loads(message))

            # Pinned softly: a task pinned to a dead worker would wait for ever, where a moved one fails.
            for index, (work, shard, worker) in enumerate(
                zip(works, shards.futures, shards.workers, strict=False)
            ):
                task = partial(take_part, job, index, work)
                where = {"workers": [worker], "allow_other_workers": True}
                members.append(client.submit(task, shard, key=f"{job.name}-{index}", priority=100, **where))
                answers.append(client.submit(without_kept, members[-1], priority=100, **where))
            outcomes = _watch(client, answers, shards.workers, relay)
        return outcomes, members
    except BaseException:
        with suppress(Exception):  # the scheduler may be what has failed
            client.cancel(members)
        raise
    finally:
        with suppress(Exception):
            client.set_metadata(job.name, None)


class TeamLost(Exception):
    """A worker, or a link between two, has gone. The others can try again."""


def _watch(
    client: Client, answers: list[Future], workers: list[str], relay: Callable[[], None]
) -> list[Outcome]:
    outcomes, give_up, broken = dict[int, Outcome](), float("inf"), ""
    while len(outcomes) < len(answers) and time.monotonic() < give_up:
        _all_done([answer for index, answer in enumerate(answers) if index not in outcomes])
        finished = [index for index, answer in enumerate(answers) if index not in outcomes and answer.done()]
        if client.status != "running":
            raise ConnectionError("the connection to the scheduler was lost")
        relay()
        if lost := set(workers) - client.nthreads().keys():
            raise TeamLost(f"the worker {lost.pop()} was lost")
        for index in finished:
            try:
                outcomes[index] = answers[index].result(timeout=PATIENCE)
            except (KilledWorker, TimeoutError) as error:
                raise TeamLost(f"a worker was lost ({error})") from None
            failure = outcomes[index].error
            if failure and not isinstance(failure, ConnectionError):
                raise failure
            if failure and not broken:  # the member that broke the link may yet say why
                give_up, broken = time.monotonic() + _LAST_WORDS, str(failure)
    if broken:
        raise TeamLost(broken)
    return [outcomes[index] for index in range(len(answers))]


def _all_done(futures: Sequence[Future]) -> bool:
    with suppress(TimeoutError):
        wait(futures, timeout=_GLANCE)
    return all(future.done() for future in futures)
