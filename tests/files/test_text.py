"""CSV and its relatives, as people save and type them."""

import csv
import gzip
import io
import lzma

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyrank.files import read

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "day,co,pressure,t\nMon,1.5,101325,-3.25\nTue,,99870,0.5\nWed,2.25,100004,12\n"
ROWS = [("Mon", 1.5, 101325, -3.25), ("Tue", None, 99870, 0.5), ("Wed", 2.25, 100004, 12)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def quoted(text, separator=","):
    cells = csv.reader(io.StringIO(text), delimiter=separator)
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in cells)


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "aligned by spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": quoted(GERMAN, ";"),
    "quoted": quoted(CLEAN),
    "thousands commas": CLEAN.replace("101325", '"101,325"').replace("99870", '"99,870"'),
    "thousands points": GERMAN.replace("101325", "101.325").replace("99870", "99.870"),
    "thousands spaces": GERMAN.replace("101325", "101\N{NO-BREAK SPACE}325"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "xz": lzma.compress(CLEAN.encode()),
    "units": CLEAN.replace("Mon", ",ppm,Pa,°C\nMon"),
    "units in Windows-1252": CLEAN.replace("Mon", "unit,µg/m³,Pa,°C\nMon").encode("cp1252"),
    "a comment among the rows": CLEAN.replace("Tue", "# restarted\nTue"),
    "a quotation mark in a comment": '# the 12" pipe\n' + quoted(CLEAN),
    "quoted after spaces": quoted(CLEAN).replace(",", ", "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Station report, March\n\n" + CLEAN,
    "padded title": "Station report,,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nRows,3\n\n" + CLEAN,
    "export details without a blank line": "Station,North\nSerial,1234\n" + CLEAN,
    "comments": "# made by a logger\n# version 2, build 7\n" + CLEAN,
    "Excel's separator hint": "sep=;\n" + GERMAN,
    "group names": ",Gas,Weather,Weather\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("Tue", ",,,\n\nTue") + ",,,\n,,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after each data line": CLEAN.replace("\n", ",\n").replace("t,\n", "t\n"),
    "saved twice": GERMAN.replace("\n", ";;,,,\n") + ";;;;;,,\n;;,,\n",
    **{
        f"gap {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "NaN", "null", "#N/A", " ", "?", "..")
    },
}


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_gives_the_same_table_as_the_clean_file(read_text, variant):
    source = read_text(SAME_AS_CLEAN[variant])
    assert source.data.columns == ["day", "co", "pressure", "t"]
    assert source.data.rows() == ROWS
    assert source.has_header and not source.long


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    values=st.lists(st.tuples(*[st.floats(-1e300, 1e300) | st.none()] * 2), min_size=1, max_size=6),
    dialect=st.sampled_from([(",", False), (";", True), ("\t", False), (";", False)]),
)
def test_floats_read_back_bit_for_bit(tmp_path_factory, values, dialect):
    rows = [("first", 0.5, 0.25), *((f"r{k}", *row) for k, row in enumerate(values))]
    path = tmp_path_factory.mktemp("floats") / "table.csv"
    frame = pl.DataFrame(rows, ["name", "a", "b"], orient="row")
    frame.write_csv(path, separator=dialect[0], decimal_comma=dialect[1])
    assert read(path).data.rows() == rows


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    notes=st.lists(st.text('ab "\n,;\té', max_size=8), min_size=2, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_reads_back_as_the_standard_library_wrote_it(tmp_path_factory, notes, separator, quoting):
    rows = [(k + 0.5, f"x{note}x", k * k + 0.25) for k, note in enumerate(notes)]
    path = tmp_path_factory.mktemp("text") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("a", "note", "b"), *rows])
    assert read(path).data.rows() == rows


def test_windows_1252_is_read_and_named(read_text):
    source = read_text("site,Temp °C,São Paulo\nx,1.5,2\ny,2.5,3\n".encode("cp1252"))
    assert source.data.columns == ["site", "Temp °C", "São Paulo"]
    assert source.notes == ["decoded as Windows-1252"]


def test_a_long_quoted_cell_is_read(read_text):
    note = "word, " * 50_000 + "\nend"
    assert read_text(f'note,x\n"{note}",1.5\nb,2\n').data.rows() == [(note, 1.5), ("b", 2)]


def test_true_and_false_are_measurements(read_text):
    table = read_text("on,q2\nTRUE,true\nFALSE,NA\nTRUE,False\n").table()
    np.testing.assert_array_equal(table.matrix, [[1, 1], [0, np.nan], [1, 0]])


@pytest.mark.parametrize("code", ["-Infinity", "-inf", -np.inf])
def test_infinity_can_mark_a_gap(read_text, code):
    table = read_text("a,b\n1.5,2\n-Inf,3\n", missing=code).table()
    np.testing.assert_array_equal(table.matrix, [[1.5, 2], [np.nan, 3]])


def test_missing_adds_codes_and_words(read_text):
    source = read_text("a,b\n1.5,-200\n-200.0,offline\n2.5,4\n", missing=["-200", "offline"])
    np.testing.assert_array_equal(source.table().matrix, [[1.5, np.nan], [np.nan, np.nan], [2.5, 4]])


@pytest.mark.parametrize("code", ["-200", "-9999", "999.9", "-1"])
def test_a_value_that_looks_like_a_code_is_pointed_out(read_text, code):
    text = f"a,b\n1.5,3\n{code},4\n2.5,5\n{code},3\n2,4\n"
    with pytest.warns(UserWarning, match=f"column 'a'.*missing={code}"):
        read_text(text)
    read_text(text, missing=code)


def test_an_ordinary_value_with_a_codes_spelling_is_left_alone(read_text):
    assert read_text("a,b\n99,-1\n80,0\n99,1\n55,-1\n").data["a"].max() == 99


@pytest.mark.parametrize("line", [3, 4, 5000])
def test_a_word_among_numbers_is_refused_with_its_place(read_text, line):
    lines = ["Title", "day,co,t", *(f"d{k},{k}.5,{k % 7}" for k in range(5000))]
    lines[line - 1] = "d,oops,1"
    with pytest.raises(ValueError, match=f"table.csv: line {line}, column 'co': 'oops' is not a number"):
        read_text("\n".join(lines))


def test_lines_are_counted_through_quoted_line_breaks(read_text):
    with pytest.raises(ValueError, match="line 6, column 'x': 'oops'"):
        read_text('note,x\n"two\nlines",1\n\nb,2\nc,oops\nd,4\n')


def test_a_word_in_the_first_line_of_a_bare_matrix_does_not_make_it_a_header(read_text):
    with pytest.raises(ValueError, match=r"line 1.*'about 1\.5'"):
        read_text("about 1.5,2.5,3.1\n4.5,5,6\n7,8.5,1\n3,2,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "header and no data"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n7,8,9\n", "line 3 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9\n1,2,3\n1,2,3\n", "line 3 has 4 cells"),
        ('a,b,c\nx,2,3\ny,2,3\n"z, 1,5,6\nw,8,9\n', "line 4 .* quotation mark"),
        ("a,b\n1,5,2,25\n3,5,4,75\n", "line 1 has 2 cells where the table has 4"),
        ("a,b\n1.5,2\ninf,3\n", "line 3, column 'a': inf is infinity"),
        ("a,b\n<low,<less\n1.5,2\n2.5,3\n3.5,3\n", "line 2, column 'a': '<low'.*column 'b': '<less'"),
        ("a,b\n(1.5),2\n(2.5),3\n3.5,3\n(4),1\n", r"line 2, column 'a': '\(1.5\)'"),
        ("a\tb\n1.008\t2\n987\t3\n", "line 2, column 'a': '1.008' reads two ways"),
        ("a;b\n1.008;2\n12.987;3\n", "line 2, column 'a': '1.008' reads two ways"),
        ("a,b\n1.008,2\n987,3\n", "line 2, column 'a': '1.008' reads two ways"),
        ("a;b\n1,5;2\n2.5;3\n3,5;1\n", "line 3, column 'a': '2.5'.*decimal mark ','"),
        ("a\tb\n1,234\t2\n987\t3\n", "line 2, column 'a': '1,234' reads two ways"),
        (gzip.compress(CLEAN.encode())[:-12], "cut off"),
    ],
)
def test_a_broken_or_ambiguous_file_gets_a_message(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


def test_options_settle_what_the_file_does_not_show(read_text):
    assert read_text("a\tb\n1,234\t2\n987\t3\n", decimal=",").data["a"].to_list() == [1.234, 987]
    assert read_text("a\tb\n1,234\t2\n987\t3\n", decimal=".").data["a"].to_list() == [1234, 987]
    assert read_text("цена,b\n1,2\n".encode("cp1251"), encoding="cp1251").data.columns == ["цена", "b"]
    assert read_text("7,3\n1,2\n", header=True).data.columns == ["7", "3"]


def test_ids_and_text_come_back_as_written(read_text):
    text = 'code,big,place,size,x\n007,9007199254740993,NA,12" pipe,1\n120,9007199254740995,FR,5" pipe,2\n'
    assert read_text(text).data.row(0) == ("007", "9007199254740993", "NA", '12" pipe', 1)


def test_numeric_ids_and_times_are_labels(read_text):
    lines = (f"{k * 7 % 31},{1990 + k},2.{k}0,{k % 4}.5,{k % 3}" for k in range(25))
    source = read_text("\n".join(["sample_id,year,version,x,y", *lines]), labels="version")
    assert source.data["version"][1] == "2.10"
    assert source.table().cols.values.tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="no column 'z'"):
        read_text(CLEAN, labels="z")


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,10\n",
        "a,,,\nb,4,5,6\nc,1,8,3\n",
        ",2.5,1\n4.5,5,6\n7.5,8,10\n",
        "1,,\n4,5,6\n7,8,10\n",
        "NA,NA,NA\n4.5,5,6\n7,8,10\n",
        "1 2 3\n4 5 6\n7 8 9",
    ],
)
def test_a_bare_matrix_keeps_every_row(read_text, text):
    source = read_text(text)
    assert source.table().matrix.shape == (3, 3) and not source.has_header


def test_dropping_an_empty_row_of_a_bare_matrix_is_announced(read_text):
    with pytest.warns(UserWarning, match="empty rows"):
        assert read_text("1.5,2\n,\n3,4\n").data.height == 2


@pytest.mark.parametrize(
    "text",
    [
        "country,2019,2020,2021\nFR,5,6,9\nDE,3,1,4\nIT,2,7,3\n",
        "country,2019,2020,total\nFR,5.5,6,9\nDE,3,1.5,4\nIT,2,7.5,3\n",
        "gene,310,57,998\nA,5.5,6,9\nB,3,1.5,4\nC,2,7.5,3\n",
        "0,1,2\n5.5,6.1,9\n3,1.5,4\n2,7.5,3\n",
    ],
)
def test_numbers_can_be_column_names(read_text, text):
    with pytest.warns(UserWarning, match="line 1 are read as column names"):
        assert read_text(text).table().matrix.shape == (3, 3)


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\n0,5,6\n1,3,1\n2,2,7\n",
        '"a" "b"\n"g1" 5 6\n"g2" 3 1\n"g3" 2 7\n',
        "a\tb\ng1\t5\t6\ng2\t3\t1\ng3\t2\t7\n",
    ],
)
def test_row_names_from_pandas_and_r_are_labels(read_text, text):
    np.testing.assert_array_equal(read_text(text).table().matrix, [[5, 6], [3, 1], [2, 7]])


def test_one_name_beside_a_blank_one_is_a_header(read_text):
    table = read_text('"","x","batch"\n"1",62.8,"A"\n"2",62.6,"B"\n').table()
    assert table.cols.values.tolist() == ["x"]


def test_odd_and_repeated_names_are_kept_apart(read_text):
    source = read_text('*,^a.*$,a,a,a_2\nx,1.5,"1,000.5",3,4\ny,5,6,7,8\n')
    assert source.data.columns == ["*", "^a.*$", "a", "a_3", "a_2"]
    assert source.data.row(0) == ("x", 1.5, 1000.5, 3, 4)


def test_a_row_of_totals_is_left_out_but_a_row_called_total_is_not(read_text):
    with pytest.warns(UserWarning, match="line 5 holds the totals"):
        assert read_text(CLEAN + "Total,3.75,301199,9.25\n").data.rows() == ROWS
    assert read_text(CLEAN + "Total,2,100000,4\n").data.height == 4


def test_numbers_with_units_are_pointed_out(read_text):
    with pytest.warns(UserWarning, match="'rh' stays text.*'45%'"):
        read_text("rh,t\n45%,1\n50%,2\n")


def test_naming_the_columns_leaves_all_others_as_written(read_text):
    source = read_text("year,a,b,c\n2001,1.50,2,3\n2002,2.5,oops,4\n2003,3.5,1,5\n", columns=["year", "c"])
    assert source.data.row(0) == (2001, "1.50", "2", 3)
    assert source.table().cols.values.tolist() == ["year", "c"]
    log = read_text("when,b,a,n\n1,x,007,2\n", long=True, columns=["a", "b", "n"])
    assert log.frame().rows() == [("007", "x", 2)]


def test_a_note_below_the_table_is_left_out(read_text):
    with pytest.warns(UserWarning, match="line 6 holds a note"):
        assert read_text(CLEAN + ",,,\nSource: the city,,,\n").data.rows() == ROWS


def test_codes_are_labels_even_if_few_are_padded(read_text):
    text = "code,x,y\n" + "".join(f"{k * 37 % 1000:03},{k % 7}.5,{k % 5}\n" for k in range(2, 60))
    table = read_text(text).table()
    assert table.rows.name(0) == "074" and table.matrix.shape == (58, 2)


def test_a_header_is_found_above_a_long_run_of_gaps(read_text):
    text = "time,s1,s2\n" + "t1,,\n" * 300 + "t2,1.5,2\n"
    assert read_text(text).table().cols.values.tolist() == ["s1", "s2"]


def test_a_kind_of_file_that_is_not_read_is_refused(read_text):
    with pytest.raises(ValueError, match="json files are not read"):
        read_text('{"a": [1, 2, 3]}', "table.json")
