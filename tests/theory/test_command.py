import json

import numpy as np
import pandas as pd

from steadyrank.cli import main
from steadyrank.datasets import make_low_rank_plus_sparse


def decompose(capsys, *arguments):
    assert main(["decompose", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_decompose_gives_a_verdict_in_the_files_labels(tmp_path, capsys):
    data = make_low_rank_plus_sparse((70, 60), rank=2).data
    np.save(tmp_path / "data.npy", data)
    assert decompose(capsys, tmp_path / "data.npy")["trust"] == "plausible"
    assert decompose(capsys, tmp_path / "data.npy", "--full-check")["trust"] == "proven"
    data[:, 3] = np.random.default_rng(0).normal(0, 10, 70)
    pd.DataFrame(data).add_prefix("probe ").to_csv(tmp_path / "data.csv", index=False)
    assert "Mostly errors: column probe 3." in decompose(capsys, tmp_path / "data.csv")["verdict"]
