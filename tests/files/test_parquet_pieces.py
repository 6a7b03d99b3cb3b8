import numpy as np
import polars as pl
import pytest

from steadyrank.files import parquet, read

LINES = pl.DataFrame(
    {
        "when": range(9),
        "user": ["007", "b", "a", "007", "c", "b", "a", "c", "d"],
        "item": [2**60 + 1, 5, 5, 2**60, 9, 9, 2**60, 5, 5],
        "rating": pl.Series([1, 2, None, 4, 5, -1, 3, 2, 1], dtype=pl.Float32),
    }
)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(parquet, "PIECE_LINES", 2)


def test_a_folder_in_pieces_is_the_file_read_whole(tmp_path):
    LINES.write_parquet(tmp_path / "whole.parquet")
    (folder := tmp_path / "parts [1]").mkdir()
    for name, part in {"0": LINES[:0], "1": LINES[:5], "2": LINES[5:], "_unfinished": LINES}.items():
        part.cast({"user": pl.Categorical}).write_parquet(folder / f"{name}.parquet")
    whole = read(tmp_path / "whole.parquet", long=True, missing=["-1"]).table()
    for path in (folder, tmp_path / "whole.parquet"):
        table = parquet.open_triples(path, long=True, missing=["-1"]).read()
        assert table.rows.values.tolist() == whole.rows.values.tolist()
        assert table.cols.values.tolist() == whole.cols.values.tolist()
        for name, dtype in {"rows": np.int32, "cols": np.int32, "values": np.float32}.items():
            np.testing.assert_array_equal(getattr(table.matrix, name), getattr(whole.matrix, name))
            assert getattr(table.matrix, name).dtype == dtype


@pytest.mark.parametrize("keys", [["what"], ["who", "what"]])
def test_partition_folders_give_ids(tmp_path, keys):
    log = pl.DataFrame(
        {"who": [7, 7, 8], "what": ["007", "x y", "007"], "points": [1.0, 2, 3], "timestamp": 9}
    )
    log.to_pandas().to_parquet(tmp_path / "log", partition_cols=keys)
    table = parquet.open_triples(tmp_path / "log", long=True).read()
    cells = zip(
        table.rows.take(table.matrix.rows), table.cols.take(table.matrix.cols), table.values, strict=True
    )
    assert sorted(cells) == log.drop("timestamp").rows()


@pytest.mark.parametrize(
    ("spoiled", "message"),
    [
        (LINES.with_columns(user=pl.lit(None, pl.String)), "2.parquet: column 'user' has no id in row 0"),
        (LINES.with_columns(rating=np.inf), "infinity in row '007'"),
        (LINES.with_columns(rating=pl.lit("good")), "'rating' must hold numbers"),
        (LINES.with_columns(user=1), "different types"),
        (LINES.drop("item"), "2.parquet: .*item"),
    ],
)
def test_a_bad_part_is_named(tmp_path, spoiled, message):
    LINES.write_parquet(tmp_path / "1.parquet")
    spoiled.write_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=message):
        parquet.open_triples(tmp_path, long=True).read()
