"""The one stopping rule: run a solver until the certified gap is within the tolerance."""

import time
from collections.abc import Callable, Iterator
from math import log, nan
from typing import NamedTuple

from steadyrank.convex.duality.certificate import Certificate, certify
from steadyrank.convex.duality.problem import Iterate, Problem
from steadyrank.core.progress import Reporter, Step

# The estimate at which a certificate is next tried: after a failure it falls to between these shares of the
# present one, and it then rises again with each iteration, in case the estimate is pessimistic.
_LEAST_SHARE, _MOST_SHARE, _RISE = 0.4, 0.8, 1.03


class Record(NamedTuple):
    """One iteration. Where no certificate was taken, `objective` is NaN and `gap` is an estimate."""

    iteration: int
    seconds: float
    rank: int
    objective: float
    gap: float
    certified: bool


def run(
    problem: Problem,
    states: Iterator[Iterate],
    max_iter: int,
    report: Reporter,
    offer: Callable[[Iterate], None],
) -> tuple[Certificate, list[Record]]:
    """`offer` sees every state but the last, and may save it."""
    started, history = time.perf_counter(), list[Record]()
    # A certificate costs several iterations, so take one only when the estimate says that it may succeed.
    worth_trying, done = problem.tol, 0.0
    for iteration, state in enumerate(states, 1):
        last = iteration >= max_iter or state.blocked
        gap, certificate = min(state.estimate, 1.0), None
        worth_trying *= _RISE
        if last or (state.estimate <= worth_trying and not state.refining):
            certificate = certify(problem, state, insist=last)
            gap = certificate.gap
            share = min(max(problem.tol / (gap + 1e-300), _LEAST_SHARE), _MOST_SHARE)
            worth_trying = max(state.estimate, 1e-3 * problem.tol) * share
        proven = certificate is not None and certificate.proven
        objective = nan if certificate is None else certificate.objective
        history.append(Record(iteration, time.perf_counter() - started, state.rank, objective, gap, proven))
        done = max(done, 1.0 if gap <= problem.tol else log(gap) / log(problem.tol))
        report(Step("solving", done, f"iteration {iteration}, rank {state.rank}, gap {gap:.1e}"))
        if certificate is not None and (last or (proven and gap <= problem.tol)):
            return certificate, history
        offer(state)
    raise AssertionError("solvers never stop by themselves")
