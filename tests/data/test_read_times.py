"""Dates and times in files."""

import datetime

import pandas as pd
import pytest

import graphrec as gr
from tests.data.samples import (
    times_file,
    workbook,
)

pytestmark = pytest.mark.filterwarnings("error")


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
