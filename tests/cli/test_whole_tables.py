import numpy as np
import pandas as pd


def test_classes_limits_and_bounds_from_a_file_to_new_rows(cli, tmp_path):
    rng = np.random.default_rng(0)
    level = rng.normal(0, 1, 300)
    lead, zinc, iron = np.exp(level + rng.normal(0, 0.2, (3, 300)))
    table = pd.DataFrame(
        {"lead": np.where(lead < 0.5, "<0.5", lead), "zinc": zinc * (zinc > 0.4), "iron": iron}
    )
    table = table.assign(site=np.where(level > 0, "mine", "farm"), grade=np.where(level > 1, 7, 3))
    table.loc[::5, ["iron", "site", "grade"]] = None
    table.to_csv(path := tmp_path / "wells.csv", index=False)
    options = "--log --nondetect 0 --detection-limit zinc=0.4 --categories --category grade --high iron=2"
    assert cli("fit", path, *options.split(), "--no-report", "--out", tmp_path).code == 0
    assert cli("predict", tmp_path, path, "--out", tmp_path).code == 0
    for name in "completed.csv", "new_completed.csv":
        filled = pd.read_csv(tmp_path / name)
        assert filled["lead"][lead < 0.5].between(0.01, 0.5).all() and filled["iron"][::5].max() == 2
        assert filled["zinc"][zinc < 0.4].between(0.01, 0.4).all() and set(filled["grade"]) == {3, 7}
        assert np.mean((filled["site"] == "mine") == (level > 0)) > 0.97
    chances = pd.read_csv(tmp_path / "probabilities.csv").groupby(["row", "col"])["probability"].sum()
    np.testing.assert_allclose(chances, np.ones(120))
