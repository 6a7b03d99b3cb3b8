"""BLAS is held to one thread for any caller, and let go afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from referee import spiked
from threadpoolctl import ThreadpoolController

import steadyrank as sr
from steadyrank.backends.cpu.threads import line_by_line, parallel_map, serial_blas, thread_count


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


def test_overlapping_callers_on_other_threads_hold_and_then_restore_blas():
    before = blas_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for first, second in (one, other), (other, one):
            holds = serial_blas(), serial_blas()
            first.submit(holds[0].__enter__).result()
            assert first.submit(blas_threads).result() == {1}
            second.submit(holds[1].__enter__).result()
            first.submit(holds[0].__exit__, None, None, None).result()
            assert second.submit(blas_threads).result() == {1}
            second.submit(holds[1].__exit__, None, None, None).result()
            assert blas_threads() == before
            assert [thread.submit(blas_threads).result() for thread in (one, other)] == [before] * 2


@pytest.mark.skipif(thread_count() < 2, reason="needs a pool")
def test_every_pool_thread_holds_blas():
    """It takes MKL or an OpenMP build of OpenBLAS, whose limits are per thread, to get this wrong."""
    everyone = threading.Barrier(thread_count(), timeout=60)

    def look(_):
        everyone.wait()
        return blas_threads()

    with serial_blas():
        assert parallel_map(look, range(thread_count())) == [{1}] * thread_count()


def test_a_solve_gives_the_same_bits_on_any_thread():
    data = spiked((3000, 100))
    here = sr.pcp(data)
    with ThreadPoolExecutor(1) as pool:
        there = pool.submit(sr.pcp, data).result()
    assert here.objective == there.objective
    assert np.array_equal(here.Vt, there.Vt)


def test_lines_shared_out_come_back_in_order():
    lines, shifts = np.random.default_rng(0).standard_normal((300, 1000)), np.arange(300)
    seen = []

    @line_by_line
    def medians(lines, shifts, *, scale):
        seen.append(len(lines))
        return scale * np.median(lines, axis=1) + shifts

    np.testing.assert_array_equal(medians(lines, shifts, scale=2), 2 * np.median(lines, axis=1) + shifts)
    assert len(seen) > 1
