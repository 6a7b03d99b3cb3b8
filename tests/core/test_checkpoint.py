"""`checkpoints1` holds files that version 0.1.0 wrote, and their data. They must resume in every release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import steadyrank as sr
from steadyrank.core.checkpoint import Checkpoint, CheckpointFormat
from steadyrank.core.errors import InputError

FOLDER = Path(__file__).with_name("checkpoints1")
DATA = dict(np.load(FOLDER / "data.npz"))
CALLS = {
    "table": lambda **options: sr.fit(DATA["table"], kind="table", **options),
    "ratings": lambda **options: sr.fit(DATA["ratings"], kind="ratings", **options),
    "path": lambda **options: sr.solve_path(DATA["exact"], sr.Huber(0.5), [2e-2, 1e-2, 5e-3], **options),
    "pcp": lambda **options: [sr.pcp(DATA["exact"], **options)],
}


def resumed(name, folder, **options):
    return CALLS[name.split("-")[0]](checkpoint=shutil.copy(FOLDER / f"{name}.checkpoint", folder), **options)


@pytest.mark.parametrize("stage", ["midway", "last"])
@pytest.mark.parametrize("kind", ["table", "ratings"])
def test_version_1_of_fit_resumes(tmp_path, kind, stage):
    steps, truth = [], DATA[f"{kind}_left"] @ DATA[f"{kind}_right"]
    model = resumed(f"{kind}-{stage}", tmp_path, progress=steps.append)
    assert steps[0].done > np.load(FOLDER / f"{kind}-{stage}.checkpoint")["done"] > 0.2
    assert np.sqrt(np.mean((model.low_rank() - truth) ** 2)) < 0.1  # the noise is 0.22


@pytest.mark.parametrize("name", ["path-midway", "pcp-last"])
def test_version_1_of_an_exact_call_resumes(tmp_path, name):
    warm, cold = resumed(name, tmp_path), CALLS[name.split("-")[0]]()
    assert warm[0].n_iter < cold[0].n_iter
    assert [each.objective for each in warm] == pytest.approx([each.objective for each in cold], rel=1e-3)


DAMAGES = {
    "missing": lambda array: None,
    "longer": lambda array: np.concatenate([np.atleast_1d(array)] * 2),
    "deeper": lambda array: array[..., None],
    "text": lambda array: np.full(array.shape, "x"),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["table-fresh", "pcp-last"])
def test_damage_to_any_array_is_named(tmp_path, name, damage):
    path = tmp_path / "run.npz"
    if name == "table-fresh":
        CALLS["table"](checkpoint=path)
    whole = dict(np.load(path if path.exists() else FOLDER / f"{name}.checkpoint"))
    harmless = {"layout"} if damage == "missing" else set()  # a cluster's checkpoint has none
    for key in sorted(whole.keys() - harmless):
        arrays = whole | {key: DAMAGES[damage](whole[key])}
        np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
        content = path.read_bytes()
        with pytest.raises(InputError, match="give another path"):
            CALLS[name.split("-")[0]](checkpoint=path)
        assert path.read_bytes() == content


def test_no_flipped_byte_gives_a_raw_error_or_other_numbers(tmp_path):
    form, path = CheckpointFormat("toy", 1), tmp_path / "run"
    Checkpoint(form, path).save({"a": np.arange(3.0)})
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x21]) + whole[place + 1 :])
        try:
            assert Checkpoint(form, path).array("a", 3).tolist() == [0, 1, 2]
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_earlier_versions_are_read_and_the_latest_is_written(tmp_path):
    path = tmp_path / "run"
    Checkpoint(CheckpointFormat("toy", 1), path).save({"a": 1.0})
    later = Checkpoint(CheckpointFormat("toy", 2), path)
    assert (later.version, later.array("a")) == (1, 1)
    later.save({"b": 2.0})
    assert Checkpoint(CheckpointFormat("toy", 2), path).version == 2
    with pytest.raises(InputError, match="'toy 2', which this call cannot read"):
        Checkpoint(CheckpointFormat("toy", 1), path)
