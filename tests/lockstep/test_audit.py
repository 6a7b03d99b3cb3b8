"""Lockstep accounts and pushed items, against planted attacks."""

import numpy as np
import pytest

import steadyrank as sr
from steadyrank.lockstep import Audit
from steadyrank.lockstep.closeness import closest_accounts

USERS, ITEMS, FAKES = 1000, 600, 50


def honest(rng):
    log = sr.datasets.make_choices(USERS, ITEMS, 40_000, seed=rng).unique(maintain_order=True)
    rows, cols = log.to_numpy().T
    return rows, cols, rng.normal(rng.normal(3.4, 0.4, ITEMS)[cols], 1).round().clip(1, 5)


def attacked(kind, seed):
    rng = np.random.default_rng(seed)
    rows, cols, stars = honest(rng)
    counts, parts = np.bincount(cols), [(rows, cols, stars)]
    target, popular = np.argsort(counts)[50], np.argsort(-counts)
    for fake in range(USERS, USERS + FAKES):
        own = (rows == rng.integers(USERS)) & (cols != target)
        items, marks = {
            "copied": (cols[own], stars[own]),
            "identical": (popular[100:120], np.full(20, 4)),
            "popular": (rng.choice(popular[:30], 15, replace=False), rng.integers(2, 6, 15)),
            "mimic": (rng.choice(cols[cols != target], 30), rng.choice(stars, 30)),
        }[kind]
        parts.append((np.full(len(items) + 1, fake), np.append(items, target), np.append(marks, 5)))
    return sr.Observations(*map(np.concatenate, zip(*parts, strict=True))), target


def test_closeness_is_its_formula():
    did = np.random.default_rng(0).random((11, 200)) < 0.2
    did[1, :150], did[7] = did[0, :150], False
    weights = np.log(11 / did.sum(axis=0).clip(1))
    shared = did * weights @ did.T
    scales = np.sqrt(shared.diagonal().clip(1e-9))
    expected = (shared - np.log(11)).clip(0) / np.outer(scales, scales) * (1 - np.eye(11))
    found = closest_accounts(*np.nonzero(did), 11)
    np.testing.assert_allclose(found.closeness, -np.sort(-expected)[:, :5], atol=1e-5)
    assert found.rows[:2, 0].tolist() == [1, 0]


def test_copies_are_found_when_every_item_has_many_more_raters_than_are_looked_at():
    did = np.random.default_rng(0).random((5000, 100)) < 0.3
    did[-20:] = did[:20]
    assert closest_accounts(*np.nonzero(did), 5000).rows[-20:, 0].tolist() == list(range(20))


@pytest.mark.parametrize("rated", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_an_honest_log_is_left_alone(seed, rated):
    rng = np.random.default_rng(seed)
    seen = sr.Observations(*honest(rng))
    audit = Audit(seen, rated=rated, times=rng.random(len(seen)))
    assert not audit.pushes.suspect.any() and not audit.groups()


@pytest.mark.parametrize("rated", [True, False])
@pytest.mark.parametrize("kind", ["copied", "identical", "popular"])
def test_the_pushed_item_and_its_accounts_are_named(kind, rated):
    seen, target = attacked(kind, 1)
    audit = Audit(seen, rated=rated)
    group = audit.groups()[0]
    assert target in group.cols and target in np.argsort(-audit.pushes.scores)[:5]
    assert np.sum(group.rows >= USERS) >= 0.85 * max(FAKES, len(group.rows))


def test_times_expose_a_push_that_is_otherwise_plausible_but_a_release_is_no_push():
    seen, target = attacked("mimic", 2)
    times = np.random.default_rng(0).random(len(seen))
    release = np.argsort(-np.bincount(seen.cols))[100]
    times[seen.rows >= USERS] = 0.5
    times[seen.cols == release], times[:10] = 2, np.nan
    without, timed = (Audit(seen, rated=True, times=given) for given in (None, times))
    assert timed.pushes.scores[target] > 1.3 * without.pushes.scores[target]
    assert set(timed.log.cols[timed.pushes.suspect]) == {target}


def test_the_last_of_repeated_lines_counts():
    audit = Audit(sr.Observations([1, 0, 1, 1], [0, 1, 0, 1], [1.0, 2, 3, 4]), rated=True)
    assert audit.log.values.tolist() == [2, 3, 4]
    assert np.isfinite(audit.row_scores).all() and not audit.groups()
