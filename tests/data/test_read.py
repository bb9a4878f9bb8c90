import bz2
import datetime
import gzip
import io
import json
import lzma
import re
import zipfile
from time import process_time

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphrec as gr
from graphrec.data.reading import cells, delimited, files

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "user,item,rating,time\n1,café,4.5,30\n1,007,3,10\n17850,NA,5,20\n2,7,4,40\n"
ROWS = [(1, "café", 30), (1, "007", 10), (17850, "NA", 20), (2, "7", 40)]
BODY = CLEAN.partition("\n")[2]
CELLS = [line.split(",") for line in CLEAN.splitlines()]
RECORDS = [{"user": user, "item": item, "time": time} for user, item, time in ROWS]
POSITIONS = {"user": 0, "item": 1, "time": 3}


@pytest.fixture
def read(tmp_path):
    """The rows that a file with this content gives."""

    def read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(gr.read(path, **options).to_frame().itertuples(index=False, name=None))

    return read


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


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
    assert [warning.filename for warning in caught] == [__file__]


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


def times_file(*times):
    return "user,item,time\n" + "".join(f'u,{n},"{time}"\n' for n, time in enumerate(times))


@pytest.mark.parametrize(
    ("spelled", "options"),
    [
        ("%Y-%m-%d %H:%M:%S", {}),
        ("%Y-%m-%dT%H:%M", {}),
        ("%Y/%m/%d %H:%M", {}),
        ("%d/%m/%Y %H:%M", {}),
        ("%d.%m.%y, %H:%M:%S", {"dayfirst": True}),
        ("%m/%d/%Y %I:%M %p", {}),
        ("%m-%d-%Y %H:%M", {"dayfirst": False}),
        ("%d.%m.%Y %H.%M", {}),
        ("%Y-%m-%d %H.%M.%S", {}),
        ("%d/%m/%y %H:%M", {}),
        ("%d %b %Y %H:%M", {}),
        ("%B %d, %Y %I:%M %p", {}),
    ],
)
def test_dates_in_any_one_format(read, spelled, options):
    times = [datetime.datetime(2024, 5, 1, 0, 5), datetime.datetime(1999, 12, 13, 15, 30)]
    content = times_file(*(time.strftime(spelled) for time in times))
    assert [time for *_, time in read(content, **options)] == times


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        (["1700000000123", "1700000000124"], [1700000000123, 1700000000124]),
        (["1700000000.25", "1700000001"], [1700000000.25, 1700000001]),
        (
            ["2024-01-01T10:00:00+02:00", "2024-01-01T09:00:00Z"],
            ["2024-01-01 08:00Z", "2024-01-01 09:00Z"],
        ),
        (["2024-01-01 10:00:00 UTC"], ["2024-01-01 10:00Z"]),
        (["0", "200000000", "9000000000", "900000000000"], [0, 2e8, 9e9, 9e11]),
        (["978,300,760", "1.700.000.000", "1 700 000 001"], [978300760, 1700000000, 1700000001]),
        (["1700000000,25"], [1700000000.25]),
        (["2024-01-15 10:00 GMT+2"], ["2024-01-15 08:00Z"]),
        (["13/01/2024 10:00 UTC-5:30"], ["2024-01-13 15:30Z"]),
        (["Mon Jan 15 2024 10:00:00 GMT+0100 (Central European Time)"], ["2024-01-15 09:00Z"]),
        (["13/01/2024 00:30 +0100"], ["2024-01-12 23:30Z"]),
        (
            ["2024-01-01 10:00:00.000000001", "2024-01-02"],
            ["2024-01-01 10:00:00.000000001", "2024-01-02"],
        ),
        (["01/01/2024", "2/2/2024"], ["2024-01-01", "2024-02-02"]),
    ],
)
def test_times_are_exact(read, spelled, expected):
    expected = [pd.Timestamp(time) if isinstance(time, str) else time for time in expected]
    assert [time for *_, time in read(times_file(*spelled))] == expected


def test_a_date_and_a_time_of_day_in_two_columns(read):
    expected = [(1, 2, datetime.datetime(2024, 1, 13, 9, 30))]
    assert read("user,item,Date,Time\n1,2,13/01/2024,9:30\n") == expected
    row = [1, 2, datetime.date(2024, 1, 13), datetime.time(9, 30)]
    assert read(workbook(log=[["user", "item", "date", "time"], row]), "a.xlsx") == expected
    assert read("user,item,date,time\n1,2,2024-01-13,1705138200\n") == [(1, 2, 1705138200)]


def test_dates_in_a_workbook(read):
    times = [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 2, 1, 10, 30, 5)]
    content = workbook(log=[["user", "item", "date"], *[[1, 2, time] for time in times]])
    assert read(content, "a.xlsx") == [(1, 2, time) for time in times]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("\ufeff", {}, "no row has both"),
        ('user,item\n1,2\n3,"4\n', {}, "quote .* on line 3"),
        ("user,item\n\n", {}, "empty"),
        ("user,item\n1,\n", {}, "no row has both"),
        ("who,what\n1,2\n", {}, "no user column among 'who', 'what': set user="),
        ("user_id,item_id,movie_id,ItemID\n1,2,3,4\n", {}, "3 columns could be the item"),
        (CLEAN, {"item": "product"}, "no column 'product'"),
        (CLEAN, {"item": 9}, "no column 9"),
        (BODY, {}, "no header: set user="),
        ("u,NA\nv,1\nw,2\n", {"user": 0, "item": 1}, "header=True or header=False"),
        ("1 10 11\n2 12\n", {"name": "a.txt", "user": 0, "item": 1}, "format='lists'"),
        ("user\n1\n2\n", {}, "delimiter="),
        (CLEAN.replace("café", "tea, green"), {}, "more than 4 cells"),
        (CLEAN.replace("007", '"007'), {}, "quote .* on line 3"),
        (CLEAN.replace(",10", ',"10'), {"time": False}, "quote .* on line 3"),
        (CLEAN.replace("17850", "1.23457E+15"), {}, "rounded the ID"),
        (CLEAN.replace(",40\n", ","), {}, "time is missing in 1 .*time=False"),
        (times_file("01/02/2024", "03/02/2024"), {}, "'01/02/2024' could .* dayfirst="),
        (times_file("13/02/2024", "02/13/2024"), {}, "'02/13/2024' is not a date with its day"),
        (times_file("13/02/2024"), {"dayfirst": False}, "not a date with its month first"),
        (times_file("2024-01-01", "01/02/2024"), {}, "different formats"),
        (times_file("2024-01-01", "2024-13-01"), {}, "2024-13-01"),
        (times_file("2024-01-01 10:00Z", "2024-01-01 10:00"), {}, "zone"),
        (times_file("1700000000", "1700000000000"), {}, "different units"),
        (times_file("0", "1700000000", "1700000000000"), {}, "different units"),
        (times_file("24-01-15", "24-02-03"), {}, "day or its year first"),
        (times_file("24/01/15", "24/02/03"), {}, "day or its year first"),
        (times_file("15012024", "01022024"), {}, "end in their year"),
        (times_file("5 Jan 10:30"), {}, "no year"),
        ("user,item,date,time\n1,2,2024-01-02,0930\n", {}, "could be a time of day"),
        ("user,item\n1,a\nitem,user\nb,2\n", {}, "the other way round"),
        ("1\t2 3 4\n2\t4 5\n", {"name": "a.txt"}, "format='lists' .* several items"),
        (CLEAN.replace("17850", "1E+15"), {}, "rounded the ID"),
        (CLEAN, {"where": "item != 7 and item != NA"}, "more than one operator"),
        (CLEAN, {"where": "rating => 4"}, "more than one operator"),
        (times_file("1.7E+12"), {}, "rounded the time"),
        (times_file("10:30"), {}, "'10:30' is not a number or a date"),
        (CLEAN, {"where": "rating"}, "cannot read the condition"),
        (CLEAN, {"where": "stars > 3"}, "no column 'stars'"),
        (CLEAN, {"where": "item > 3"}, "needs numbers"),
        (CLEAN, {"where": "rating > 9"}, "no row meets .*'4.5'"),
        (CLEAN, {"format": "xml"}, "unknown format"),
        (CLEAN, {"encoding": "utf-9"}, "check encoding="),
        (np.random.default_rng(0).bytes(10_000), {}, "binary"),
        (CLEAN.replace("007", "007\0"), {}, "binary"),
        (gzip.compress(CLEAN.encode())[:-9], {"name": "a.gz"}, "cannot be unpacked"),
        (CLEAN, {"name": "a.zip"}, "cannot be unpacked"),
        (CLEAN, {"name": "a.xlsx"}, "not a workbook"),
        (CLEAN, {"name": "a.parquet"}, "not a parquet file"),
        (workbook(a=[["user", "item"], [2.0**60, 1]]), {"name": "a.xlsx"}, "rounded the ID"),
        ('{"user": 1, "item": 2}\n{"user": 1, "it', {"name": "a.jsonl"}, "line 2 is not JSON"),
        ('{"user": 1, "item": [2, 3]}', {"name": "a.jsonl"}, "one number or text"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(read, content, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, **options)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx"])
def test_an_archive_that_unpacks_past_the_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(files, "ALWAYS_ALLOWED", files.MIB)
    text = b"user,item\n" + b"1,2\n" * files.MIB
    with pytest.raises(ValueError, match="unpacks to more than 1 MiB"):
        read(gzip.compress(text) if name.endswith("gz") else zipped({"a.csv": text}), name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.csv"):
        gr.read(tmp_path / "nowhere.csv")


def test_the_summary_names_the_columns_taken(tmp_path):
    (path := tmp_path / "log.csv").write_text("Customer ID,SKU,Date,Time\n1,2,2024-01-13,9:30\n")
    assert "user: Customer ID; item: SKU; time: Date and Time\n" in gr.read(path).summary()
    path.write_text("1,2,3\n")
    assert "user: 2; item: 0\n" in gr.read(path, user=2, item=0).summary()


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("user,item\nu,a\nu,b\nu,c\n", "user,item\nu,d\n", {}),
        ("user,item,position\nu,c,2\nu,a,0\nu,b,1\n", "user,item,position\nu,d,0\n", {}),
        ("u a b c\n", "u d\n", {"format": "lists"}),
    ],
)
def test_positions_of_a_second_file_count_on(tmp_path, first, second, options):
    logs = []
    for content in (first, second):
        (path := tmp_path / "log.txt").write_text(content)
        logs.append(gr.read(path, time="position", **options))
    for both, order in [(logs[0] + logs[1], "abcd"), (logs[1] + logs[0], "dabc")]:
        assert "".join(both.to_frame().sort_values("time", kind="stable")["item"]) == order


@pytest.mark.parametrize(
    "content",
    [
        "% export\n1 10 5 978300760\n1 11 3 978300761\n",
        "# made in May\n1 10 5 978300760\n1 11 3 978300761\n",
        "All ratings\n1 10 5 978300760\n1 11 3 978300761\n",
        "1 10 5 978300760\n% checked\n1 11 3 978300761\n",
        "1 10 5 978300760\n1 11 3\n",
    ],
)
def test_a_table_with_a_line_of_another_length_is_not_lists(read, content):
    with pytest.raises(ValueError, match="format='lists'"):
        read(content, "r.txt")
    assert read(content, "r.txt", user=0, item=1, format="csv") == [(1, 10), (1, 11)]


def test_comments_in_lists_are_left_out(read):
    content = "% export\nann tea milk\n# checked by Bob\nbob tea\n"
    assert read(content, "a.txt") == [("ann", "tea"), ("ann", "milk"), ("bob", "tea")]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('user\titem\n1\t"Heroes\n2\tHelp\n3\tBlue Monday 12"\n', 2),
        ('user,item,title,x\n1,2,a,b\n1,3,"Heroes,c\n2,4,Single 12",d\n', 3),
        ('user;item;title\r\n1;3;"Heroes\r\n2;4;Single 12"\r\n', 2),
    ],
)
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read, content, line):
    with pytest.raises(ValueError, match=f"quote .* on line {line} "):
        read(content)


@pytest.mark.parametrize("block", [20, 2**21])
def test_prose_over_several_lines_is_one_cell(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block)
    rows = "".join(f'{n},7,"Good\nreally, truly, ""good"""\n' for n in range(30))
    assert read("user,item,review\n" + rows) == [(n, 7) for n in range(30)]


@pytest.mark.parametrize("size", [150_000, 3_000_000])
@pytest.mark.parametrize("piece", ["words", "a, b\n"])
def test_a_long_cell(read, size, piece):
    cell = piece * (size // len(piece))
    assert read(f'user,item,text\n1,2,"{cell}"\n3,4\n5,6,x\n') == [(1, 2), (3, 4), (5, 6)]


@pytest.mark.parametrize(
    "word",
    ["café", "Größe", "piñata", "it’s", "£5", "città", "maçã", "Ñandú", "“Été”", "NESCAFÉ® thé"],
)
@pytest.mark.parametrize("before", [0, 60_000])
def test_windows_1252_is_read(read, word, before):
    content = "user,item\n" + "1,tea\n" * before + f"2,{word}\n"
    assert read(content.encode("cp1252"))[-1] == (2, word)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("чай", "cp1251"),
        ("Хлеб 2", "koi8-r"),
        ("τσάι", "cp1253"),
        ("masło", "cp1250"),
        ("お茶", "shift_jis"),
        ("茶", "gbk"),
        ("우유", "cp949"),
    ],
)
def test_other_encodings_must_be_named_if_ids_depend_on_them(read, word, encoding):
    content = f"user,item,code\n1,{word},7\n".encode(encoding)
    with pytest.raises(ValueError, match="encoding="):
        read(content)
    assert read(content, encoding=encoding) == [(1, word)]
    assert read(content, item="code") == [(1, 7)]


@pytest.mark.parametrize("word", ["café", "Müller", "it’s", "чай", "Łódź", "お茶"])
@pytest.mark.parametrize("stray", [b"\xff", b"\x92", b"\x81"])
def test_a_stray_byte_does_not_garble_the_ids(read, word, stray):
    with pytest.raises(ValueError, match="encoding="):
        read(f"user,item,note\n1,{word},".encode() + stray + b"\n2,tea,x\n")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("time,created_at", "95,2024-01-02 10:00"),
        ("date,time", "2024-01-02,14.30"),
        ("Time,Order Date", "12.5,2024-01-02"),
        ("time,watchedAt", "900000,2024-01-02"),
        ("ts,viewed_on", "3,2024-01-02"),
        ("time,created_at", "3:45,2024-01-02 10:00"),
    ],
)
def test_a_duration_or_a_time_of_day_does_not_order_rows_that_have_dates(read, names, cells):
    with pytest.raises(ValueError, match="set time= to the column"):
        read(f"user,item,{names}\n1,2,{cells}\n")


@pytest.mark.parametrize("names", ["time,candidate", "date,ship_date"])
def test_small_numbers_order_rows_that_have_no_better_time(read, names):
    assert read(f"user,item,{names}\n1,2,3,4\n") == [(1, 2, 3)]


@pytest.mark.parametrize(
    "names",
    [
        "Order,Item,Customer ID,Product ID",
        "Order,Item,Customer,SKU",
        "order,item_id,customer_id,product_id",
        "order,user,customer_id,item",
    ],
)
def test_two_columns_that_could_be_meant_are_refused(read, names):
    with pytest.raises(ValueError, match="2 columns could be"):
        read(f"{names}\n1,2,3,4\n")
    assert read(f"{names}\n1,2,3,4\n", user=2, item=3) == [(3, 4)]


@pytest.mark.parametrize(
    "names", ["user_id,item_id,username,product", "user,item,session_id,artist"]
)
def test_a_label_or_a_grouping_is_no_rival(read, names):
    assert read(f"{names}\n1,2,3,4\n") == [(1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "person,title,plan,kind\n1,10,free,film\n2,11,member,video\n3,12,free,film\n",
        "person,title,plan,kind\nann,Up,member,video\nbob,It,free,film\n",
        "Plays\nplan,kind,person,title\n\ncustomer,book,ann,Up\nfree,film,bob,It\n",
        "2,11,member,video\n3,12,free,film\n",
        "1,10\n2,11\nuser,item\n3,12\n",
    ],
)
def test_a_row_of_data_does_not_become_the_header(read, content):
    with pytest.raises(ValueError, match=r"set user=|above its header"):
        read(content)


@pytest.mark.parametrize("ids", [(1, 10, 2, 11), ("ann", "tea", "bob", "milk")])
@pytest.mark.parametrize("order", ["", "5,"])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("# checked, 3 March", "comment or rule"),
        ("% checked, by Ann, on 3 March, twice", "comment or rule"),
        ("{}----,----", "comment or rule"),
        ("{}===,===", "comment or rule"),
        ("{}User,Item", "repeated header"),
        ("{}Customer ID, product_id", "repeated header"),
    ],
)
def test_lines_that_are_not_data_are_left_out_and_counted(tmp_path, ids, order, line, reason):
    lines = [f"{order and 'order,'}user,item", *(f"{order}{u},{i}" for u, i in (ids[:2], ids[2:]))]
    lines.insert(2, line.format(order))
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    log = gr.read(path)
    assert (tuple(log.to_frame().values.ravel()), log.dropped) == (ids, {reason: 1})


@pytest.mark.parametrize(
    "content",
    [
        "item,user\n10,1\n11,2\nTotal,2\n",
        "user,item\n1,10\n2,11\n2,TOTAL:\n",
        "user,item\n1,10\nSubtotal,1\n2,11\n",
        "order,user,item\n5,1,10\nTotal,1,1\n6,2,11\n",
        "shop,user,item\nA,1,10\nB,2,11\nGrand Total,2,2\n\n",
        "user,item,note\n1,10,a\n2,11,b\n2,2,Total\n",
    ],
)
def test_a_row_of_sums_is_left_out_wherever_its_label_is(read, content):
    with pytest.warns(UserWarning, match="dropped 1 row "):
        assert read(content) == [(1, 10), (2, 11)]


@pytest.mark.parametrize("line", ["Summe,zwei", "checked by Ann,3", "#checked,3", "3,Total"])
def test_a_remark_does_not_turn_numbers_into_text(read, line):
    with pytest.raises(ValueError, match="could be a remark"):
        read(f"user,item\n1,10\n{line}\n2,11\n3,12\n")


def test_data_that_looks_a_little_like_a_remark_is_kept(read):
    rows = [("#1001", "Total"), ("guest", "-"), ("member", "video"), ("7", "Total")]
    content = "brand,user,item\n" + "".join(f"Total,{user},{item}\n" for user, item in rows)
    assert read(content) == rows


@pytest.mark.parametrize("word", ["NULL", "null", "\\N", "None", "NaN", "#N/A", "<NA>", "#REF!"])
def test_a_word_for_nothing_is_missing_among_text_too(read, word):
    with pytest.warns(UserWarning, match="dropped 2 rows"):
        assert read(f"user,item\nann,NA\n{word},tea\nbob,{word}\n") == [("ann", "NA")]


EVENTS = 'user,item,event\n1,1,view\n1,2,click\n1,3,"buy, gift"\n1,4,buy\n'


@pytest.mark.parametrize(
    "where",
    [
        "event != view, click",
        "event != 'view', 'click'",
        "event != view or click",
        "event != view|click",
        "event != [view]",
        "event not in view click",
        "event in buy, view; click",
        "item != 1,2",
    ],
)
def test_several_values_written_as_one_are_refused(read, where):
    with pytest.raises(ValueError, match="is one value, which no row has"):
        read(EVENTS, where=where)


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("event == buy, gift", [3]),
        ("event NOT IN 'buy, gift', view", [2, 4]),
        ("event != 'view, click'", [1, 2, 3, 4]),
        ("event != refund", [1, 2, 3, 4]),
    ],
)
def test_a_value_may_have_a_comma_or_be_absent(read, where, items):
    assert [item for _, item in read(EVENTS, where=where)] == items


@pytest.mark.parametrize("rows", [[[1, 10], [2, 11]], [["ann", "tea"], ["bob", "milk"]]])
def test_rows_that_go_on_in_a_second_sheet_are_not_dropped(read, rows):
    log = [["user", "item"], rows[0]]
    with pytest.raises(ValueError, match=r"\['one', 'two'\].*member="):
        read(workbook(one=log, two=[["Continued"], rows[1]]), "a.xlsx")
    others = {"products": [["sku", "name"], ["a", "b"]], "notes": [["Hello"]], "empty": []}
    assert read(workbook(one=log, **others), "a.xlsx") == [tuple(rows[0])]


def test_a_stray_cell_far_down_a_sheet_costs_little(read):
    book = openpyxl.Workbook()
    for row in [["user", "item"], [1, 10]]:
        book.active.append(row)
    book.active["Z1048576"] = "x"
    book.save(buffer := io.BytesIO())
    start = process_time()
    with pytest.warns(UserWarning, match="dropped 1 row "):
        assert read(buffer.getvalue(), "a.xlsx") == [(1, 10)]
    assert process_time() - start < 5
