"""Made-up numbers in the layouts of public data files, with all that stands around their tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyrank.files import read

VALUES = np.round(50 + 3 * np.random.default_rng(0).standard_normal((30, 4)), 2)
ABCD, PLACES = list("abcd"), list("0123")
LANDS = [f"{first}{second}land" for first in "ABCDEF" for second in "aeiou"]


def rows(form, values=VALUES):
    """A line for each row: `{0}` to `{3}` are its values, `{n}` its number and `{land}` a name."""
    return "".join(form.format(*row, n=n + 1, land=LANDS[n]) + "\n" for n, row in enumerate(values.tolist()))


PLAIN, ALIGNED = rows("s{n},{},{},{},{}"), rows("  {:7.2f} {:8.2f}   {:6.2f} {:7.2f}")
PROSE = "# These data are free to use, but please cite them, with the year 2024\n#\n" * 150
LAYOUTS = {
    "observatory text": (PROSE + "#   monthly  mean\n#  value  of days\n" + ALIGNED, PLACES),
    "aligned, with a title": ("Means of each month at the site\n  a  b  c  d\n" + ALIGNED, ABCD),
    "rules and prose": (
        "   MEANS BY MONTH\n=========\n a  b  c  d\n--- --- --- ---\n" + ALIGNED + "-------\n",
        ABCD,
    ),
    "prose and no header": (
        "Means by site\nas measured in 1998, by the river, at noon\n" + ALIGNED.replace("  ", " "),
        PLACES,
    ),
    "one unit for all": ("day,a,b,c,d\n,tonnes,tonnes,tonnes,tonnes\n" + rows("{n},{},{},{},{}"), ABCD),
    "codes without a label": ("date,a,b,c,d\n,5,5,1,2\n" + rows("3/{n}/1959,{},{},{},{}"), ABCD),
    "details below": ("site,a,b,c,d\n" + PLAIN + "\nRows,30\nExported,2024-01-01\n", ABCD),
    "buoy": ("#YY  a   b    c   d\n#yr  m/s degC hPa m\n" + rows("2020 {} {} {} {}"), ABCD),
    "names with spaces": ("city   a  b  c  d\n" + rows("New {land}   {}  {}  {}  {}"), ABCD),
    "aligned decimal commas": (ALIGNED.replace(".", ","), PLACES),
    "cars": (rows('{}   {}      {}   {}\t"car number {n}"'), PLACES),
    "header in a comment": ("# made by a script\n#id,a,b,c,d\n" + PLAIN, ABCD),
    "comment as wide as the table": ("# site,north,by,the,river\nsite,a,b,c,d\n" + PLAIN, ABCD),
    "solar": (
        "Source,Location ID,City,State,Latitude,Longitude,Zone,GHI Units,Version\n"
        "Lab,1234,-,-,40.1,-105.2,-7,w/m2,3.2\nYear,Hour,a,b,c,d\n" + rows("2020,{n},{},{},{},{}"),
        ABCD,
    ),
    "solar, padded": (
        "Source,Id,City,State,Country,Latitude,Zone\nLab,7,-,x,y,40.1,-7\nsite,a,b,c,d,,\n"
        + PLAIN.replace("\n", ",,\n"),
        ABCD,
    ),
    "station line": ('690150,"TWENTY PALMS",CA,-8.0\nsite,a,b,c,d\n' + PLAIN, ABCD),
    "logger": (
        '"TOA5","Hill","CR1000","1234","Std.32","CPU:x.CR1","55","Hourly"\n"TIMESTAMP","a","b","c","d"\n'
        '"TS","Volts","Deg C","%","mm"\n"","Min","Avg","Smp","Tot"\n'
        + rows('"2020-01-{n:02} 00:00",{},{},{},{}'),
        ABCD,
    ),
    "expression series": (
        '!Series_title\t"A study, of 4"\n\n!Sample_taxid\t"9606"\t"9606"\t"9606"\t"9606"\n'
        '!Sample_name\t"w"\t"x"\t"y"\t"z"\n!table_begin\n"ID_REF"\t"a"\t"b"\t"c"\t"d"\n'
        + rows('"{n}_at"\t{}\t{}\t{}\t{}')
        + "!table_end\n",
        ABCD,
    ),
    "counts with a size line": (
        "#1.2\n30\t4\nName\tAbout\ta\tb\tc\td\n" + rows("g{n}\tna\t{}\t{}\t{}\t{}").replace("na", "x"),
        ABCD,
    ),
    "macro series": (
        "date,a,b,c,d\nfactors,0,1,0,1\ntransform,5,1,2,6\n" + rows("3/{n}/1959,{},{},{},{}") + ",,,,\n",
        ABCD,
    ),
    "indicators": (
        '"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Code","1990","2000","2005","2020",\n'
        + rows('"{land}, Rep.","X","{}","{}","{}","{}",'),
        ["1990", "2000", "2005", "2020"],
    ),
    "years under group names": (
        ",Share,Share,Share,Share\n,2020,2010,2005,1990\n" + rows("{land},{},{},{},{}"),
        ["2020", "2010", "2005", "1990"],
    ),
    "doses": ("compound,0.1,30,50,300\n" + rows("{land},{},{},{},{}"), ["0.1", "30", "50", "300"]),
    "wavelengths beside a time": (
        "time,400.5,410,432,450\n" + rows("{n},{},{},{},{}"),
        ["400.5", "410", "432", "450"],
    ),
    "river gauge": (
        "# ---- WARNING ----\n#  TS  parameter\tDescription\n#\nagency\tsite_no\ta\ta_cd\tb\tc\td\n"
        "5s\t15s\t14n\t10s\t14n\t14n\t14n\n" + rows("USGS\t01646500\t{}\tA\t{}\t{}\t{}"),
        ABCD,
    ),
    "protein groups": (
        "Protein IDs\tPeptide counts\ta\tb\tc\td\tReverse\tPeptide IDs\n"
        + rows("P{n};Q{n}\t{n}\t{}\t{}\t{}\t{}\t+\t{n};7;9").replace("Q3\t3", "Q3\t3;2").replace("+", "", 28),
        ABCD,
    ),
    "settings, then notes": (
        "-BEGIN HEADER-\nDaily values, by site\nLatitude: 40.1, Longitude: 7\n-END HEADER-\nsite,a,b,c,d\n"
        + PLAIN
        + "\n\nData from database: Indicators\nLast updated,in June\n",
        ABCD,
    ),
    "totals first": ("site,a,b,c,d\nTotal," + ",".join(map(str, VALUES.sum(axis=0))) + "\n" + PLAIN, ABCD),
    "mean last": (
        "site,a,b,c,d\n" + PLAIN + "Mean," + ",".join(map(str, VALUES.mean(axis=0).round(1))),
        ABCD,
    ),
    "labels like comments": ("tag,a,b,c,d\n" + rows("#{land},{},{},{},{}"), ABCD),
    "totals without a label": ("site,a,b,c,d\n" + PLAIN + "," + ",".join(map(str, VALUES.sum(axis=0))), ABCD),
    "set off to the right": (
        "Title,,,,,\n,land,1990,1995,2005,2010\n" + rows(",{land},{},{},{},{}"),
        ["1990", "1995", "2005", "2010"],
    ),
    "labels and no header": (rows("{land},{},{},{},{}"), list("1234")),
}


@pytest.mark.filterwarnings("ignore::steadyrank.core.errors.DataWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_table_is_found(read_text, layout):
    text, names = LAYOUTS[layout]
    table = read_text(text).table()
    assert table.cols.values.tolist() == names
    np.testing.assert_array_equal(table.matrix, VALUES)


def test_what_was_skipped_is_named(read_text):
    with pytest.warns(UserWarning, match="line 36 holds a note"):
        source = read_text(f"Title\n# made today\nsite,a,b,c,d\n,m,m,s,s\n{PLAIN}\nSource: the city\n")
    assert source.notes == [
        "skipped 2 lines from 1 to 2 (titles or metadata)",
        "skipped line 4 (units or codes)",
        "skipped line 36 (notes)",
    ]


@pytest.mark.parametrize(
    "first",
    [
        "First\nsite,a,b,c,d\n" + PLAIN + "\nSecond\n",
        "site,a,b,c,d\n" + PLAIN,
        "place,x,y\n" + rows("s{n},{},{}") + "\n",
        "place,u,v,w,x,y,z\n" + rows("s{n},{},{},{},{},1,2", VALUES[:5]) + "\n",
        "site,w,x,y,z\n" + rows("s{n},{},{},{},{}", VALUES[:3]) + ",,,,\n",
    ],
    ids=["titled", "joined", "narrower", "wider", "other names"],
)
def test_several_tables_are_refused_with_lines_that_choose_one(read_text, first):
    text, line = first + "site,a,b,c,d\n" + PLAIN, first.count("\n") + 1
    with pytest.raises(ValueError, match=f"several tables.*lines='{line}-"):
        read_text(text)
    np.testing.assert_array_equal(read_text(text, lines=f"{line}-").table().matrix, VALUES)


def test_a_second_table_with_years_as_names_is_no_data(read_text):
    with pytest.raises(ValueError, match="several tables, and one starts on line 33"):
        read_text(f"site,a,b,c,d\n{PLAIN}\nland,1990,2000,2005,2020\n{PLAIN}")


def test_lines_lead_past_any_prose(read_text):
    text = "Prose, without a mark\n" * 400 + ("site,a,b,c,d\n" + PLAIN).replace(",", "\t")
    np.testing.assert_array_equal(read_text(text, lines="401-").table().matrix, VALUES)


def test_tables_side_by_side_are_refused(read_text):
    with pytest.raises(ValueError, match="side by side"):
        read_text("site,a,b,,site,c,d\n" + rows("s{n},{},{},,t{n},{},{}"))


def test_numbers_that_may_be_a_header_need_a_word(read_text):
    text = "Zaland,45,48.5,50,55\n" + rows("{land},{},{},{},{}")
    with pytest.raises(ValueError, match="line 1 may be a header"):
        read_text(text)
    assert [read_text(text, header=header).data.height for header in (True, False)] == [30, 31]


@pytest.mark.filterwarnings("ignore::steadyrank.core.errors.DataWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), width=st.integers(2, 12), places=st.integers(0, 2), gross=st.booleans())
def test_a_bare_matrix_never_loses_its_first_row(tmp_path_factory, seed, width, places, gross):
    matrix = np.round(np.random.default_rng(seed).normal(0, 20, (25, width)), places)
    matrix[0] *= 100 if gross else 1
    np.savetxt(path := tmp_path_factory.mktemp("bare") / "matrix.txt", matrix, f"%9.{places}f")
    try:
        np.testing.assert_allclose(read(path, long=False).table().matrix, matrix)
    except ValueError as error:
        assert "may be a header" in str(error)
