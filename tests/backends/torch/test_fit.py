"""`fit` on a device against `fit` on the host."""

import numpy as np
import pytest

import steadyrank as sr
from steadyrank.backends.gaussians import Mixture
from steadyrank.core.matrices import as_observations
from steadyrank.factor import shapes, starts
from steadyrank.factor.likelihoods import StudentNoise
from steadyrank.factor.priors.columns import ColumnPrior
from steadyrank.factor.priors.rows import RowPrior
from steadyrank.factor.rows import Surprise, standard_block
from steadyrank.factor.scaling import measure
from steadyrank.factor.sweep import NO_FACTORS, Approximation

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def no_silent_transfer(monkeypatch):
    """CPU tensors turn into arrays unasked, where a GPU's would raise."""

    def refuse(*args, **options):
        raise TypeError("a tensor was used as a NumPy array")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)


def planted(height=120, width=14, hidden=0.2):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((height, 2)) @ rng.standard_normal((2, width))
    data += 0.4 * rng.standard_t(5, data.shape) + 30 * (rng.random(data.shape) < 0.02)
    data[rng.random(data.shape) < hidden] = data[5] = np.nan
    return data


@pytest.mark.parametrize("shaped", [False, True])
def test_a_pass_in_small_batches_is_that_of_the_kernels(device, monkeypatch, shaped):
    monkeypatch.setattr("steadyrank.backends.torch.gaussians.ENTRIES", 2000)
    seen = as_observations(np.delete(planted(), 5, axis=0))
    scales = measure(seen, "table")
    block = standard_block(seen, scales.centres, scales.units)

    def results(where):
        noise = StudentNoise(noise=np.full(14, 0.3), floors=np.full(14, 0.01), dof=4.0)
        state, rng = (
            Approximation(block, scales, noise, NO_FACTORS, ColumnPrior(), where),
            np.random.default_rng(0),
        )
        side, out = state.side, Surprise.room(len(block.values))
        side.hold_out(np.r_[: block.indptr[1], 7 : len(block.values) : 7])
        state.grow(3, rng)
        starts.soften(side, state.row_model())
        state.sweep()
        _, means, covariances = state.row_prior.mixture
        means = means + np.outer([-1, 0, 1], [1, 0, 0, 0, 0])
        state.row_prior = RowPrior(Mixture(np.full(3, 1 / 3), means, covariances.repeat(3, axis=0)))
        side.shifts = np.tile([0.1, 0, 0, 0, 0], (len(side.lengths), 1))
        if shaped:
            state.likelihood = shapes.shaped_noise(state, 10.0, 1.0)
        (moments, targets, components), tally = side.learn(state.row_model())
        side.settle(state.row_model(), 3, out)
        sums = moments[:, :15], targets[:, :5], components[:, :16], *tally.values()
        return *sums, side.means, side.counts, side.misfits, side.weights, *out

    for ours, theirs in zip(results(torch.device(device)), results(None), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("kind", "shape"), [("table", (170, 12, 0.2)), ("ratings", (110, 100, 0.7))])
def test_both_back_ends_give_the_same_fit(device, kind, shape):
    data = planted(*shape)
    ours, theirs = sr.fit(data, kind=kind, device=device), sr.fit(data, kind=kind)
    assert ours.rank == theirs.rank
    np.testing.assert_allclose(ours.low_rank(), theirs.low_rank(), atol=1e-3)
    np.testing.assert_allclose(ours.interval(3, 4), theirs.interval(3, 4), atol=1e-3)
    assert set(ours.review().flagged.places) == set(theirs.review().flagged.places) != set()


def test_the_convex_method_solves_on_the_device(device, monkeypatch):
    from steadyrank.convex.tuning import validation

    data, used = planted(40, 8), set()
    expected = sr.fit(data, method="convex", loss=sr.Huber(1.0), penalty=0.01)

    def solve(*args, **options):
        used.add(options["device"].type)
        return sr.solve(*args, **options)

    monkeypatch.setattr(validation, "solve", solve)
    model = sr.fit(data, method="convex", loss=sr.Huber(1.0), penalty=0.01, device=device)
    assert used == {device}
    assert model.search.objective == pytest.approx(expected.search.objective, rel=5e-3)


def test_tensors_in_give_tensors_out(device, tmp_path):
    data = torch.tensor(planted(60, 8), device=device, requires_grad=True)
    model, rows = sr.fit(data, rank=2), torch.tensor([0, 3], device=device)
    model.save(tmp_path / "model")
    plain, new = sr.load(tmp_path / "model"), planted(60, 8)[:4]
    pairs = [
        (model.predict(rows, 1), plain.predict([0, 3], 1)),
        (model.predict(0, 1), plain.predict(0, 1)),
        (model.interval(rows, cols=rows)[0], plain.interval([0, 3], [0, 3])[0]),
        (model.transform(data[:4]), plain.transform(new)),
        (model.fold_in(data[:4]).clean(), plain.fold_in(new).clean()),
    ]
    for name in ("impute", "clean", "low_rank", "row_scores", "column_scores", "components"):
        pairs.append((getattr(model, name)(), getattr(plain, name)()))
    for tensor, array in pairs:
        assert tensor.device == data.device
        np.testing.assert_array_equal(tensor.cpu().numpy(), array)
    np.testing.assert_array_equal(model.recommend(rows), plain.recommend([0, 3]))
    assert str(model.summary()) == str(plain.summary())


def test_a_sparse_tensor_holds_observations(device):
    data = np.nan_to_num(planted(40, 8))
    tensor = torch.tensor(data, device=device).to_sparse()
    assert sr.fit(tensor, rank=1).summary().observations == np.count_nonzero(data)
    assert sr.fit(tensor, rank=1, absent="zero").summary().observations == data.size


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="device must be"):
        sr.fit(planted(), device="abacus")
