"""The task that runs on each worker: meet the others, then work until done or no longer wanted."""

import pickle
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from distributed import Client, Queue, get_client, get_worker, secede

from steadyrank.backends.dask.allocator import reusing_memory
from steadyrank.backends.dask.tree import TreeTeam
from steadyrank.core.errors import SteadyrankError
from steadyrank.core.team import Traffic, working_in

Post = Callable[[Any], None]
Work = Callable[[Any, Post], tuple[Any, Any]]
"""From a member's shard and a way to post to the client: what to send back, and what to keep."""
_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    """The scheduler's metadata under `name` holds the members' addresses, for as long as the job is on."""

    name: str
    secret: bytes
    edges: list[int]
    by_columns: bool
    threads: dict[str, int]
    """Of each worker, by its address."""


class Outcome(NamedTuple):
    """Errors travel as values, so that workers do not log bad input as their own failure."""

    sent: Any = None
    traffic: Traffic | None = None
    error: Exception | None = None
    kept: Any = None
    kept_bytes: int = 0


# Dask brings work to whatever it knows to be large, and would otherwise copy it to an idle worker.
sizeof.register(Outcome, lambda outcome: sizeof(outcome.sent) + outcome.kept_bytes)


def take_part(job: Job, index: int, work: Work, shard: Any) -> Outcome:
    worker, client = get_worker(), get_client()
    key, called_off = worker.get_current_task(), threading.Event()
    secede()  # members that wait for each other must not hold the threads that they need in order to start

    def watch() -> None:  # the scheduler drops the task on Ctrl-C, and when the client goes away
        with suppress(Exception):  # a scheduler that is gone wants nothing either
            while not called_off.wait(_WATCH_SECONDS):
                if key not in client.processing([worker.address])[worker.address]:
                    break
        called_off.set()

    def check() -> None:
        if called_off.is_set() or worker.status.name in ("closing", "closed"):
            raise ConnectionError("the job was called off")

    team = TreeTeam(index, len(job.edges) - 1, check)
    team.offset, team.by_columns = job.edges[index], job.by_columns
    team.threads = job.threads.get(worker.address)
    threading.Thread(target=watch, name=f"{key}-watch", daemon=True).start()
    try:
        with closing(team), closing(Queue(job.name, client)) as mail, working_in(team), reusing_memory():
            _meet(team, job, client)
            sent, kept = work(shard, lambda message: mail.put(pickle.dumps(message)))
    except Exception as error:
        if not isinstance(error, SteadyrankError | ConnectionError):  # pickling drops the traceback
            error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
        return Outcome(error=error)
    finally:
        called_off.set()
    return Outcome(sent, team.traffic, kept=kept, kept_bytes=sizeof(shard))


def without_kept(outcome: Outcome) -> Outcome:
    return outcome._replace(kept=None, kept_bytes=0)


def _meet(team: TreeTeam, job: Job, client: Client) -> None:
    def addresses() -> dict[str, tuple[str, int]]:
        if (known := client.get_metadata(job.name, None)) is None:  # Dask is running a finished task again
            raise ConnectionError(
                "a worker that held part of this result was lost; solve again from warm_start"
            )
        return known

    worker = get_worker()
    host = "127.0.0.1" if worker.address.startswith("inproc") else worker.ip
    # The links are encrypted if the cluster's own are.
    secure = worker.address.startswith("tls")
    server_tls = worker.security.get_listen_args("worker")["ssl_context"] if secure else None
    client_tls = worker.security.get_connection_args("worker")["ssl_context"] if secure else None
    addresses()
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as door:
        client.set_metadata([job.name, str(team.index)], (host, door.getsockname()[1]))
        if team.index:
            while not (parent := addresses().get(str((team.index - 1) // 2))):
                team.check()
                time.sleep(0.02)
            try:
                team.call_parent((parent[0], parent[1]), job.secret, client_tls)
            except OSError as error:
                raise ConnectionError(
                    f"cannot reach the worker at {parent[0]}, port {parent[1]}: {error}"
                ) from None
        team.admit_children(door, job.secret, server_tls)
