"""BLAS is held to one thread for any caller, and let go afterwards."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from referee import spiked
from threadpoolctl import ThreadpoolController

import steadyrank as sr
from steadyrank.backends.cpu.threads import serial_blas


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


def test_overlapping_callers_on_other_threads_hold_and_then_restore_blas():
    before = blas_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for first, second in (one, other), (other, one):
            holds = serial_blas(), serial_blas()
            first.submit(holds[0].__enter__).result()
            assert blas_threads() == {1}
            second.submit(holds[1].__enter__).result()
            first.submit(holds[0].__exit__, None, None, None).result()
            assert blas_threads() == {1}
            second.submit(holds[1].__exit__, None, None, None).result()
            assert blas_threads() == before


def test_a_solve_gives_the_same_bits_on_any_thread():
    data = spiked((3000, 100))
    here = sr.pcp(data)
    with ThreadPoolExecutor(1) as pool:
        there = pool.submit(sr.pcp, data).result()
    assert here.objective == there.objective
    assert np.array_equal(here.Vt, there.Vt)
