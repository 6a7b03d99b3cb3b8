import numpy as np
import pytest

from steadyrank.files import read


@pytest.mark.parametrize("mark", ".,")
def test_censored_cells_are_read_with_their_sides(tmp_path, mark):
    text = "site;lead;zinc\na;<0.05;ND\nb;0.5;>100\nc;< 0.1;2.5\nd;;trace\ne;1.5;<LOD\nf;2.5;3.5\n"
    (path := tmp_path / "lab.csv").write_text(text.replace(".", mark))
    table = read(path, nondetect="trace").table()
    np.testing.assert_array_equal(table.censored.T, [[-1, 0, -1, 0, 0, 0], [-1, 1, 0, -1, -1, 0]])
    np.testing.assert_array_equal(table.values[:, 0], [0.05, 0.5, 0.1, np.nan, 1.5, 2.5])
    np.testing.assert_array_equal(table.values[:, 1], [np.nan, 100, 2.5, np.nan, np.nan, 3.5])


def test_samples_in_columns(tmp_path):
    text = "gene,about,s1,s2,s3\nID,x,1.5,2,<1\nB,y,3,4,5\nB,z,6,,0\n"
    (path := tmp_path / "genes.csv").write_text(text)
    source = read(path, transpose=True, nondetect=0)
    table = source.table()
    assert table.rows.values.tolist() == ["s1", "s2", "s3"] and table.cols.values.tolist() == [
        "ID",
        "B",
        "B_2",
    ]
    np.testing.assert_array_equal(table.values, [[1.5, 3, 6], [2, 4, np.nan], [1, 5, np.nan]])
    np.testing.assert_array_equal(table.censored[2], [-1, 0, -1])
    assert "not used: 'about'" in source.notes
