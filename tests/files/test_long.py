"""Files whose lines are row, column, value."""

import gzip

import numpy as np
import pytest

TRIPLES = [(196, 242, 3), (186, 302, 4), (196, 302, 1)]


def lines(separator, stamp=True):
    return "".join(separator.join(map(str, (*triple, 881250949)[: 3 + stamp])) + "\n" for triple in TRIPLES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u.data", lines("\t")),
        ("ratings.dat", lines("::")),
        ("renamed.txt", lines("::")),
        ("ratings.csv", "userId,movieId,rating,timestamp\n" + lines(",")),
        ("ratings.csv.gz", gzip.compress(("userId,movieId,rating\n" + lines(",", False)).encode())),
    ],
)
def test_movielens_is_recognised(read_text, name, content):
    source = read_text(content, name)
    assert source.long and source.frame().rows() == TRIPLES
    assert source.table().matrix.shape == (2, 2)


@pytest.mark.parametrize(
    "text",
    [
        "who,what,stars\n007,a,1.5\n7,1.10,2\n",
        "Ids,,Values\nwho,what,stars\n007,a,1.5\n7,1.10,2\n",
        "007,a,1.5\n7,1.10,2\n",
        "rating,when,item,user\n1.5,x,a,007\n2,y,1.10,7\n",
        ",who,what,how much\n0,007,a,1.5\n1,7,1.10,2\n",
    ],
)
def test_long_finds_its_columns_and_keeps_ids_as_written(read_text, text):
    assert read_text(text, long=True).frame().rows() == [("007", "a", 1.5), ("7", "1.10", 2)]


@pytest.mark.parametrize(
    ("header", "chosen"),
    [
        ("review_id,user_id,book_id,date,rating", "user_id,book_id,rating"),
        ("user_id,book_id,is_read,rating,is_reviewed", "user_id,book_id,rating"),
        ("User-ID,ISBN,year,Book-Rating", "User-ID,ISBN,Book-Rating"),
        ("asin,overall,unixReviewTime,reviewerID", "reviewerID,asin,overall"),
        ("review_id,who,what,points", "who,what,points"),
        ("who,what,timestamp,points", "who,what,points"),
        ("date,sensor,value,flag", "date,sensor,value"),
        ("product,store,sales", "product,store,sales"),
        ("user,item,timestamp", "user,item"),
    ],
)
def test_long_goes_by_the_names(read_text, header, chosen):
    body = "".join(",".join([str(k), *[str(k % 3)] * header.count(",")]) + "\n" for k in range(9))
    assert read_text(f"{header}\n{body}", long=True).arguments["long"] == chosen.split(",")


def test_too_many_columns_that_may_be_ids_need_a_choice(read_text):
    with pytest.raises(ValueError, match="any of 'date', 'site', 'gas' may be the ids of 'value'"):
        read_text("date,site,gas,value\nMon,a,CO,1.5\nMon,a,NO,2\n", long=True)


def test_a_row_of_totals_is_no_rating(read_text):
    with pytest.warns(UserWarning, match="line 5 holds the totals"):
        assert read_text("u,i,r\n" + lines(",", False) + "Total,all,8\n", long=True).frame().rows() == TRIPLES


def test_ids_that_look_the_same_are_the_same(read_text):
    text = "u,i,r\na,Le caf\u00e9,1\nb,Le cafe\u0301,2\nc,Le\u00a0caf\u00e9,3\nd,the\u0301,4\n"
    assert read_text(text, long=True).table().cols.values.tolist() == ["Le caf\u00e9", "the\u0301"]


def test_ids_above_two_to_the_53_stay_apart(read_text):
    table = read_text("9007199254740992,1,5\n9007199254740993,1,4\n", long=True).table()
    assert table.rows.values.tolist() == ["9007199254740992", "9007199254740993"]


def test_ids_that_were_saved_as_floats_are_whole_numbers(read_text, tmp_path):
    np.savetxt(tmp_path / "saved.txt", TRIPLES)
    assert read_text((tmp_path / "saved.txt").read_text(), long=True).frame().rows() == TRIPLES
    assert read_text("196.0,242.0,3\n186.0,302.0,4\n", long=True).frame().rows() == TRIPLES[:2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u,i,r\na,x,1\n,y,2\n", "line 3, column 'u': the id is missing"),
        ("u,i,r\n1,x,1\nNaN,y,2\n2,y,2\n", "line 3, column 'u': the id is missing"),
        ("u,i,r\na,x,1\nb,y,five\nc,y,2\n", "line 3, column 'r': 'five' is not a number"),
    ],
)
def test_a_bad_line_is_named(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, long=True)


def test_triples_are_not_taken_for_a_matrix(read_text):
    text = "".join(f"{row},{col},{(row * col) % 5}\n" for row in range(9) for col in range(6))
    with pytest.raises(ValueError, match="long=True"):
        read_text(text).table()
    assert read_text(text, long=False).table().matrix.shape == (54, 3)
