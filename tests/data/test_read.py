"""Files of every format give the log that they hold."""

import bz2
import gzip
import json
import lzma
import re

import pandas as pd
import pyarrow as pa
import pytest

import graphrec as gr
from graphrec.data.reading import cells, delimited
from tests.data.samples import (
    BODY,
    CELLS,
    CLEAN,
    POSITIONS,
    RECORDS,
    ROWS,
    parquet,
    times_file,
    workbook,
    zipped,
)

pytestmark = pytest.mark.filterwarnings("error")


TWINS = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";").replace(".", ","),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "colons.dat": CLEAN.replace(",", "::"),
    "aligned.txt": CLEAN.replace(",", "   "),
    "padded.csv": CLEAN.replace(",", " , "),
    "quoted.csv": "\n".join(",".join(f'"{cell}"' for cell in row) for row in CELLS),
    "spaced-quotes.csv": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in CELLS),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Ratings, as of May\n\nShop 5,,,\n" + CLEAN,
    "numeric-title.csv": "2024 ratings, all, 2 shops, 5 stars\n" + CLEAN,
    "wide-title.csv": "Shop,Main,From,May,To,June\n" + CLEAN.replace("time", "time,note,tag"),
    "row-numbers.csv": "#," + CLEAN.strip().replace("\n", "\n1,"),
    "loose-quotes.csv": CLEAN.replace("4.5", '"Heroes" (live)') + "  \n",
    "excel-hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing-commas.csv": "user,item,rating,time\n" + BODY.replace("\n", ",\n"),
    "one-trailing-comma.csv": CLEAN.replace("10\n", "10,\n"),
    "short-rows.csv": CLEAN.replace("time", "time,note").replace("10\n", "10,hello\n"),
    "multiline.csv": CLEAN.replace("4.5", '"a,b,c,d\ne,f,g,h\ni,j,k,l\nm,n,o,p\n"'),
    "two-exports.csv": CLEAN.replace("10\n", "10\nuser,item,rating,time\n"),
    "two-marked-exports.csv": "\ufeff" + CLEAN.replace("10\n", "10\n\ufeffuser,item,rating,time\n"),
    "commented-header.txt": "# " + CLEAN.replace(",", " "),
    "comma-floats.csv": CLEAN.replace(",", ";").replace("17850", "17850,0"),
    "floats.csv": CLEAN.replace("17850", "17850.0").replace("30\n", "30.0\n"),
    "protected.csv": CLEAN.replace("007", '="007"'),
    "names.csv": " Customer ID ,StockCode,Rating,TIMESTAMP\n" + BODY,
    "recbole.inter": ("user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY).replace(
        ",", "\t"
    ),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "utf-16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.csv.xz": lzma.compress(CLEAN.encode()),
    "mac.zip": zipped({"export/log.csv": CLEAN, "__MACOSX/export/._log.csv": "\0"}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)).replace("17850", '"17850"'),
    "lines.json.gz": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "array.json": json.dumps(RECORDS, indent=2),
    "log.parquet": parquet(pa.Table.from_pylist(RECORDS)),
    "categories.parquet": parquet(pa.table(pd.DataFrame(RECORDS).astype({"item": "category"}))),
    "log.xlsx": workbook(
        notes=[["Hello"]], log=[["Title"], [], ["User", "Item", "Time"], *ROWS, []]
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_file_gives_the_same_log_as_its_clean_twin(read, name):
    assert read(TWINS[name], name) == ROWS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, POSITIONS),
        (BODY.replace(",", "::"), POSITIONS),
        (BODY.replace("\n", ",Action|Drama|War|Comedy|Music|Crime|Film\n"), POSITIONS),
        ("My shop\n\n" + BODY, POSITIONS),
        (CLEAN, POSITIONS),
        ("who,what,stars,when\n" + BODY, POSITIONS),
        ("1,2,3,4\n" + BODY, POSITIONS | {"header": True}),
        ("Title\n Who ,WHAT,stars,when\n" + BODY, {"user": "who", "item": "What", "time": "when"}),
        (CLEAN.replace(",", "~~"), {"delimiter": "~~"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
    ],
)
def test_options_say_what_the_file_does_not(read, content, options):
    assert read(content, **options) == ROWS


def test_an_archive_or_workbook_with_several_logs_needs_a_name(read):
    archive = zipped({"a/ratings.csv": CLEAN, "a/tags.csv": "user,item\n1,2"})
    book = workbook(old=[["user", "item"], [1, 2]], new=CELLS)
    for content, name, member in [(archive, "a.zip", "ratings.csv"), (book, "a.xlsx", "new")]:
        with pytest.raises(ValueError, match=f"{member}.*member="):
            read(content, name)
        assert read(content, name, member=member) == ROWS


@pytest.mark.parametrize(
    ("spelled", "ids"),
    [
        ("7 17850.0 -3 0", [7, 17850, -3, 0]),
        ("007 7 NA", ["007", "7", "NA"]),
        ("1 NA", ["1", "NA"]),
        ("1 01", ["1", "01"]),
        ("0 00", ["0", "00"]),
        ("1 1.5", ["1", "1.5"]),
        ("1 +1 1e3 0x10", ["1", "+1", "1e3", "0x10"]),
        ("9007199254740993.0 1", [2**53 + 1, 1]),
        ("18446744073709551615 1", ["18446744073709551615", "1"]),
        ("'tis #1 Nan", ["'tis", "#1", "Nan"]),
        ("1 1.000", ["1", "1.000"]),
        ("2 1.000", ["2", "1.000"]),
        ("1 1.00", ["1", "1.00"]),
        ("1 1.0", [1, 1]),
        ("1.000 2.000", [1, 2]),
        ("'@home @home", ["'@home", "@home"]),
        ("'-x -x '=y", ["'-x", "-x", "'=y"]),
        ("'@home ''@home", ["@home", "'@home"]),
    ],
)
def test_ids_become_integers_only_if_that_loses_nothing(read, spelled, ids):
    content = "user,item\n" + "".join(f"u,{cell}\n" for cell in spelled.split())
    assert [item for _, item in read(content)] == ids


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "user,item\n9007199254740992,a\n,b\n9007199254740993,a\n"),
        ("a.csv", "user,item\n9007199254740992,a\n9007199254740993,a\nTotal\n"),
        ("a.csv", "user,item\n9007199254740992,a\n9007199254740993,a\nTotal,2\n"),
        ("a.csv", "user,item,x\n9007199254740992,a,1\n,,2\n9007199254740993,a,3\n"),
        *(
            ("a.csv", f"user,item\n9007199254740992,a\n{word},b\n9007199254740993,a\n")
            for word in ("NULL", "\\N", "nan", "#N/A")
        ),
        ("a.jsonl", "".join(f'{{"user": {u}, "item": "a"}}\n' for u in (2**53, "null", 2**53 + 1))),
        ("a.parquet", parquet(pa.table({"user": [2**53, None, 2**53 + 1], "item": ["a"] * 3}))),
    ],
)
def test_a_row_with_no_user_costs_no_digits_and_is_counted(read, name, content):
    with pytest.warns(UserWarning, match="dropped 1 row ") as caught:
        assert read(content, name) == [(2**53, "a"), (2**53 + 1, "a")]
    assert [warning.filename for warning in caught] == [read.__code__.co_filename]


def test_what_turns_up_late_in_a_long_file_still_counts(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    rows = [(n * n * n * 1000, str(n)) for n in range(3000)] + [(1, "007"), (2, "é")]
    lines = [f"{user},{item}" + ("" if user % 7 == 0 else ",x") for user, item in rows]
    assert read("\n".join(["user,item,note", *lines]).encode("cp1252")) == rows


def test_iso_times_may_change_their_form_late_in_a_long_file(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    times = ["2024-01-01T10:00:00+01:00"] * 200 + ["2024-01-01 10:00:00.000000001Z"]
    assert [time for *_, time in read(times_file(*times))] == list(map(pd.Timestamp, times))
    for last, cause in [("2024-01-01 10:00", "zone"), ("", "missing in 200"), ("17", "formats")]:
        with pytest.raises(ValueError, match=cause):
            read(times_file(*times[:200], *[last] * 200))


def test_shielded_ids_are_not_taken_for_missing_ones_or_a_total(read):
    ids = ["7", "NULL", "\\N", "'nan", "5,0", "1E+15", "Total", "# x", "***", "#REF!", "Subtotal"]
    for some in (ids, ids[:2]):
        lines = [f'"{one}","{one}"' for one in cells.shield(pa.array(some)).to_pylist()]
        assert read("\n".join(["user,item", *lines])) == [(one, one) for one in some]


def test_lists_of_a_user_and_their_items(read):
    content = "1 10 12 11\n\n2 11 \n3\n"
    assert read(content, "train.txt") == [(1, 10), (1, 12), (1, 11), (2, 11)]
    for twin in ("Plays, May 2024\n" + content, re.sub(r"(?m)^\d", r"\g<0>:", content)):
        assert read(twin, "a.txt") == read(content, "a.txt")
    timed = read("u b a\nv a b\n", "a.txt", format="lists", time="position")
    assert timed == [("u", "b", 0), ("u", "a", 1), ("v", "a", 2), ("v", "b", 3)]


def test_two_bare_columns_are_the_user_and_the_item(read):
    assert read("1,10\n2,20\n") == [(1, 10), (2, 20)]
    assert read("ann,tea\nbob,milk\n", user=1, item=0) == [("tea", "ann"), ("milk", "bob")]


@pytest.mark.parametrize(
    ("where", "times"),
    [
        ("rating >= 4", [1, 3]),
        ("Rating<4,5", [2, 3]),
        ("rating == 4", [3]),
        ("event == purchase", [1, 4]),
        ("event in cart, 'purchase'", [1, 3, 4]),
        ("event not in (cart, purchase)", [2]),
        (["event != view", "3 > 1"], [3, 4]),
    ],
)
def test_where_keeps_the_rows_that_meet_it(read, where, times):
    rows = ["1;1;4,5;1;purchase", "1;2;3;2;view", "1;3;4,0;3;cart", "1;4;NA;4;Purchase"]
    content = "\n".join(["user;item;rating;time;event", *rows])
    assert [time for *_, time in read(content, where=where)] == times


def test_the_summary_counts_every_row_left_out(tmp_path):
    (path := tmp_path / "log.csv").write_text("Title\n" + CLEAN + ",x,5,1\n", encoding="utf-8")
    with pytest.warns(UserWarning, match="dropped 1 row "):
        summary = gr.read(path, where="rating > 3").summary()
    assert summary.endswith("1 (title), 1 (no user or item), 1 (not rating > 3)")


def test_the_summary_names_the_columns_taken(tmp_path):
    (path := tmp_path / "log.csv").write_text("Customer ID,SKU,Date,Time\n1,2,2024-01-13,9:30\n")
    assert "user: Customer ID; item: SKU; time: Date and Time\n" in gr.read(path).summary()
    path.write_text("1,2,3\n")
    assert "user: 2; item: 0\n" in gr.read(path, user=2, item=0).summary()
