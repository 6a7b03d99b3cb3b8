import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from problems import chunked, frame, planted, triples

import steadyrank as sr

LOSS, PENALTY = sr.Huber(0.5), 3e-3
MATRIX = planted((40, 90), 0.25)
SEEN = triples(MATRIX)


def close_to(solution):
    return pytest.approx(solution.objective, rel=1e-3)


def test_weights_and_norm_weights(cluster):
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, MATRIX.shape) * (1.0 + np.arange(90))
    scales = rng.uniform(0.5, 2, 40), rng.uniform(0.5, 2, 90)
    local = sr.solve(MATRIX, LOSS, PENALTY, weights=weights, norm_weights=scales, tol=1e-4)
    table = pd.DataFrame(
        {"i": SEEN.rows, "j": SEEN.cols, "y": SEEN.values, "w": weights[SEEN.rows, SEEN.cols]}
    )
    table = dd.from_pandas(table, npartitions=3)
    for data, own in ((chunked(MATRIX), chunked(weights)), (table[["i", "j", "y"]], table.w)):
        solution = sr.solve(data, LOSS, PENALTY, weights=own, norm_weights=scales, tol=1e-4)
        assert solution.objective == close_to(local)
        np.testing.assert_allclose(solution.Vt @ solution.Vt.T, np.eye(solution.rank), atol=1e-8)
        np.testing.assert_allclose(solution.low_rank(), local.low_rank(), atol=0.1)


def test_path_with_progress_and_warm_start(cluster):
    steps = []
    path = sr.solve_path(frame(SEEN), LOSS, progress=steps.append)
    assert [solution.objective for solution in path] == [
        close_to(local) for local in sr.solve_path(SEEN, LOSS)
    ]
    assert steps[-1].done == 1
    again = sr.solve(frame(SEEN), LOSS, path[-1].penalty, warm_start=path[-1], max_iter=2)
    assert again.objective == close_to(path[-1])


def test_choices_are_made_for_the_whole_matrix(cluster):
    """The shares differ in density and units, one is empty, and just one holds a cell twice."""
    matrix = np.vstack([planted((30, 20), 1.0), 30 * planted((30, 20), 0.1), np.full((30, 20), np.nan)]) * 1e3
    assert sr.pcp(chunked(matrix)).objective == close_to(sr.pcp(matrix))
    assert sr.solve(chunked(matrix), LOSS, 5e-3, max_rank=20).objective == close_to(
        sr.solve(matrix, LOSS, 5e-3)
    )
    seen = SEEN.take(np.append(np.arange(len(SEEN)), SEEN.cols.argmax()))
    seen.values[-1] += 3
    local = sr.low_rank_plus_sparse(seen, 3e-3, 1e-3)
    assert sr.low_rank_plus_sparse(frame(seen), 3e-3, 1e-3).objective == close_to(local)
    with pytest.raises(ValueError, match=f"row {seen.rows[-1]}, column 89 is observed more than once"):
        sr.pcp(frame(seen))


def test_fewer_rows_than_workers(cluster):
    matrix = np.array([[1.0], [2.0]])
    assert sr.solve(frame(triples(matrix), 1), LOSS, 0.1).objective == close_to(sr.solve(matrix, LOSS, 0.1))


def test_the_warning_reaches_the_client(cluster):
    with pytest.warns(sr.ConvergenceWarning, match="raise max_iter") as caught:
        sr.solve(frame(SEEN), LOSS, PENALTY, max_iter=1)
    assert caught[0].filename == __file__


def test_traffic_follows_the_columns_and_not_the_rows(cluster):
    def bytes_per_exchange(height, width):
        with pytest.warns(sr.ConvergenceWarning):
            solution = sr.solve(frame(triples(planted((height, width), 0.1))), LOSS, 1e-9, max_iter=2)
        assert max(each.bytes_sent for each in solution.traffic) < 2.1 * solution.traffic[0].bytes_summed
        return solution.traffic[0].bytes_summed / solution.traffic[0].exchanges

    small = bytes_per_exchange(1000, 300)
    assert small < 300 * 64 * 4
    assert bytes_per_exchange(8000, 300) < 1.5 * small
    assert 1.5 * small < bytes_per_exchange(1000, 900) < 4.5 * small


def with_cell(value):
    matrix = MATRIX.copy()
    matrix[7, 80] = value
    return matrix


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (chunked(with_cell(np.inf)), {}, "infinity in row 7, column 80"),
        (chunked(MATRIX * np.nan), {}, "no observed value"),
        (chunked(MATRIX)[0], {}, "2-D"),
        (frame(SEEN).assign(extra=1), {}, "just three columns"),
        (frame(SEEN).assign(i=-1), {}, "column 'i' holds -1"),
        (frame(SEEN).assign(i="a"), {}, "column 'i' must hold numbers"),
        (frame(SEEN), {"solver": "proximal_gradient"}, "cannot run on a cluster"),
        (frame(SEEN), {"absent": "zero"}, "absent must be 'missing'"),
        (frame(SEEN), {"weights": SEEN.values}, "weights must be a Dask series"),
        (frame(SEEN), {"tol": 2}, "must be below 1"),
    ],
)
def test_bad_input_is_named(cluster, data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sr.solve(data, LOSS, PENALTY, **options)
