"""Files that cannot be read safely."""

import gzip

import numpy as np
import pytest

import graphrec as gr
from graphrec.data.reading import files
from tests.data.samples import BODY, CLEAN, times_file, workbook, zipped

pytestmark = pytest.mark.filterwarnings("error")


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
