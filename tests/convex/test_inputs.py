import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from referee import LOSSES, observed, spiked, triples

import steadyrank as sr


def solve(data, **options):
    return sr.solve(data, sr.Huber(1.0), 0.01, **options)


@pytest.mark.parametrize("gaps", [0.2, 0.8])
def test_every_form_of_the_same_data_agrees(gaps):
    array = spiked(gaps=gaps).round()
    seen = observed(array)
    assert (seen.values == 0).any()
    coo = scipy.sparse.coo_array((seen.values, (seen.rows, seen.cols)), seen.shape)
    forms = [seen, coo, coo.tocsr(), coo.tocsc(), np.ma.masked_invalid(array), array.tolist()]
    forms += [
        pd.DataFrame(array),
        pl.DataFrame(array),
        np.asfortranarray(array),
        np.repeat(array, 2, 1)[:, ::2],
    ]
    for form in forms:
        assert solve(form, tol=1e-7).objective == pytest.approx(solve(array, tol=1e-7).objective, rel=1e-6)


def test_absent_cells_can_mean_zero():
    counts = np.random.default_rng(0).poisson(0.5, (20, 15))
    assert solve(scipy.sparse.csr_array(counts), absent="zero").objective == solve(counts).objective


def test_a_repeated_cell_counts_twice_and_is_never_summed():
    data = scipy.sparse.coo_array(([1.0, 3.0], ([0, 0], [0, 0])), (1, 1))
    assert sr.solve(data, sr.Squared(), 1e-6, tol=1e-8).predict(0, 0) == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool, np.float16, np.float32, np.float64])
def test_arrays_of_any_real_type_work_and_are_not_changed(dtype):
    data = np.random.default_rng(0).integers(0, 3, (20, 15)).astype(dtype)
    data.flags.writeable = False
    assert solve(data).objective == pytest.approx(solve(data.astype(float)).objective, rel=1e-3)
    assert sr.pcp(data).converged


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "factored"])
@pytest.mark.parametrize(
    "data",
    [np.full((6, 5), 3.0), np.zeros((4, 4)), np.arange(1.0, 6)[None], np.arange(1.0, 6)[:, None], [[2.0]]],
)
def test_plain_cases_get_the_obvious_answer(data, solver, name):
    solution = sr.solve(data, LOSSES[name][0], 1e-4, solver=solver, tol=1e-6)
    np.testing.assert_allclose(solution.low_rank(), data, atol=2e-3)


def test_an_empty_row_or_column_keeps_the_shape_and_gets_zeros():
    data = spiked()
    data[3], data[:, 4] = np.nan, np.nan
    for solver in ("auto", "factored"):
        estimate = solve(data, solver=solver, tol=1e-7).low_rank()
        assert estimate.shape == data.shape and max(abs(estimate[3]).max(), abs(estimate[:, 4]).max()) < 1e-3


def test_a_box_of_one_point():
    np.testing.assert_allclose(solve(triples(), bounds=(2, 2)).low_rank(), 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve([[1, 2], [3, np.inf]]), "infinity in row 1, column 1"),
        (lambda: sr.Observations([0, 4], [1, 2], [1, -np.inf]), "infinity in row 4, column 2"),
        (lambda: solve(np.ones((2, 2), complex)), "complex"),
        (lambda: solve(np.full((2, 2), np.nan)), "no observed value"),
        (lambda: solve(np.ones((0, 3))), "no observed value"),
        (lambda: solve(np.ones(3)), "2-D"),
        (lambda: sr.Observations([0, 2], [0, 0], [1, 1], (2, 2)), "rows holds 2, outside 0 to 1"),
        (lambda: sr.Observations([0], [-1], [1]), "cols holds -1"),
        (lambda: sr.Observations([0.5], [0], [1]), "rows must hold whole numbers"),
        (lambda: sr.Observations([0], [0, 1], [1]), "of one length"),
        (lambda: sr.solve(triples(), sr.Squared(), 0), "penalty"),
        (lambda: sr.solve(triples(), sr.Squared(), np.nan), "penalty"),
        (lambda: sr.solve(triples(), sr.Squared()), "penalty or radius"),
        (lambda: sr.solve(triples(), "huber", 1), "loss"),
        (lambda: sr.solve(triples(), sr.Squared(), radius=1, bounds=(1, 2)), "radius must be at least"),
        (lambda: sr.solve(triples(), sr.Absolute(), 1, solver="proximal_gradient"), "Huber or squared"),
        (lambda: solve(triples(), bounds=(2, 1)), "bounds"),
        (lambda: solve(triples(), weights=[1, 2]), "weights"),
        (lambda: solve(triples(), weights=-np.ones(130)), "weights"),
        (lambda: solve(triples(), max_rank=0), "max_rank"),
        (lambda: solve(triples(), tol=0), "tol"),
        (lambda: solve(triples(), warm_start=solve(np.ones((2, 2)))), "warm_start"),
        (lambda: solve(triples()).predict([14], [0]), "rows holds 14"),
        (lambda: sr.Huber(-1), "kappa"),
        (lambda: sr.Quantile(1), "level"),
        (lambda: sr.stable_pcp(spiked(), -1), "noise"),
        (lambda: sr.outlier_pursuit(spiked(), axis=2), "axis"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_dense_result_that_cannot_fit_is_refused():
    solution = solve(sr.Observations([0, 1], [0, 1], [5.0, 6.0], (400_000, 300_000)))
    with pytest.raises(MemoryError, match=r"960\.0 GB.*predict"):
        solution.low_rank()


def test_the_other_svd_driver_takes_over(monkeypatch):
    expected = solve(triples()).objective

    def fail(*_, **__):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(np.linalg, "svd", fail)
    assert solve(triples()).objective == pytest.approx(expected, rel=1e-3)


def test_a_solution_pickles():
    solution = sr.pcp(spiked())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(solution)).sparse(), solution.sparse())


def threaded_objective(_=None):
    return sr.solve(triples((400, 300), 50_000), sr.Huber(1.0), 3e-4).objective


def test_concurrent_callers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(threaded_objective, range(4))) == pytest.approx([threaded_objective()] * 4)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:")
def test_a_forked_child():
    expected, context = threaded_objective(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(int(threaded_objective() != pytest.approx(expected))))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_stops_a_solve_and_leaves_the_library_working():
    with pytest.raises(KeyboardInterrupt):
        solve(triples(), progress=lambda step: signal.raise_signal(signal.SIGINT))
    assert solve(triples()).converged


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_second_process_compiles_nothing():
    code = (
        "import numpy as np, steadyrank as sr\n"
        "from numba.core.event import install_recorder\n"
        "with install_recorder('numba:compile') as compiles:\n"
        "    sr.solve(np.eye(5), sr.Huber(1), 0.01, solver='factored'), sr.pcp(np.eye(5))\n"
        "print(len(compiles.buffer))"
    )
    run_python(code)
    assert run_python(code) == "0\n"


def test_kernels_work_where_no_cache_can_be_written():
    code = "import steadyrank as sr; print(sr.pcp([[1.0, 2], [2, 4]], 2).rank)"
    assert (
        run_python(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="") == "1\n"
    )


@pytest.mark.parametrize("solver", ["auto", "factored"])
@pytest.mark.parametrize("loss", [sr.Huber(1), sr.Squared(), sr.Absolute()], ids=repr)
def test_parameters_far_from_the_data_are_solved_or_refused(loss, solver):
    data = np.random.default_rng(0).standard_normal((40, 6))
    assert sr.solve(data, loss, 1e40, solver=solver).rank == 0
    assert sr.solve(data, sr.Huber(1), 0.01, bounds=(1e20, None), solver=solver).low_rank().min() >= 1e20
    for options in {"penalty": 1e100}, {"penalty": 1e308}, {"penalty": 0.01, "bounds": (1e308, None)}:
        with pytest.raises(sr.InputError, match="double precision"):
            sr.solve(data, loss, solver=solver, **options)
