import datetime

import pandas as pd
import pyarrow as pa
import pytest

import graphrec as gr
from graphrec.data.reading.conditions import Condition

pytestmark = pytest.mark.filterwarnings("error")

TIMES = pd.to_datetime(
    ["2024-02-29 23:59", "2024-03-01 00:00", "2024-03-01 23:59", "2024-03-02 00:00", None]
)
SECONDS = [None if pd.isna(time) else int(time.timestamp()) for time in TIMES]


def spelled(form, times=TIMES):
    return ["NA" if pd.isna(time) else time.strftime(form) for time in times]


DAYS = {"days": spelled("%Y-%m-%d"), "dates": [None if pd.isna(t) else t.date() for t in TIMES]}
MOMENTS = {
    "timestamps": TIMES,
    "in Tokyo": TIMES.tz_localize("Asia/Tokyo"),
    "offsets": spelled("%Y-%m-%dT%H:%M%z", TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "day first": spelled("%d.%m.%Y %H:%M"),
    "month first": spelled("%m/%d/%y %I:%M %p"),
    "named": spelled("%B %d, %Y %H:%M"),
    "coded": pa.array(spelled("%Y/%m/%d %H:%M")).dictionary_encode(),
    "seconds": SECONDS,
    "milliseconds": [x and x * 1000.0 for x in SECONDS],
    "seconds as text": [str(x or "") for x in SECONDS],
}


def meeting(text, cells):
    mask = Condition.parse(text).holds(pa.chunked_array([pa.array(cells)]))
    return [place for place, holds in enumerate(mask.to_pylist()) if holds]


@pytest.mark.parametrize("name", DAYS | MOMENTS)
def test_a_date_means_its_whole_day(name):
    for text, expected in {
        "t >= 2024-03-01": [1, 2, 3],
        "t > 2024-03-01": [3],
        "t <= '1 March 2024'": [0, 1, 2],
        "t < 2024/03/01": [0],
        "t == 2024-03-01": [1, 2],
        "t != 2024-03-01": [0, 3, 4],
        "t in 29.02.2024, 2024-03-02": [0, 3],
        "t < 9999-12-31": [0, 1, 2, 3],
    }.items():
        assert meeting(text, (DAYS | MOMENTS)[name]) == expected, text


@pytest.mark.parametrize("name", MOMENTS)
def test_a_date_with_a_time_means_that_moment(name):
    assert meeting("t > 2024-03-01 00:00", MOMENTS[name]) == [2, 3]
    assert meeting("t == 2024-03-01T23:59", MOMENTS[name]) == [2]


def test_a_zone_in_the_condition_counts():
    assert meeting("t >= 2024-03-01T00:00Z", MOMENTS["in Tokyo"]) == [2, 3]
    assert meeting("t >= 2024-03-01T00:00-01:00", SECONDS) == [2, 3]


@pytest.mark.parametrize(
    ("text", "cells", "cause"),
    [
        ("t >= 01/03/2024", TIMES, "day or its month first.*2024-03-01"),
        ("t != 01/03/2024", DAYS["days"], "day or its month first"),
        ("t >= 2024-03-01", ["01/02/2024"], "'01/02/2024' could have its day"),
        ("t != 2024-03", TIMES, "no date"),
        ("t >= 13/03/24", DAYS["days"], "dates such as"),
        ("t >= 2024-02-30", TIMES, "out of range"),
        ("t >= 2024-03-01", [20240301], "no Unix times"),
        ("t >= 2024-03-01", [1709251200, 1709251200000], "different units"),
        ("t >= 2024-03-01", ["2024-03-01", "soon"], "'soon'"),
        ("t >= 2024-03-01T00:00Z", TIMES, "the column has none"),
    ],
)
def test_what_cannot_be_compared_safely_is_refused(text, cells, cause):
    with pytest.raises(ValueError, match=cause):
        meeting(text, cells)


def test_text_that_resembles_a_date_can_still_be_matched():
    assert meeting("v == 1.13.10", ["1.13.10", "1.2.3", "01.13.10"]) == [0]
    assert meeting("t == 01/02/2024", ["01/02/2024", "02/01/2024"]) == [0]
    assert meeting("t != 2024-03-01", ["2024-03-01 10:00", "pending"]) == [1]


def test_rows_that_are_dropped_still_settle_the_dates(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "user,item,Order Date,ok\n1,1,28/02/2024,no\n1,2,01/03/2024,yes\n1,3,,no\n"
    )
    for where in ("time == 2024-03-01", "ok == yes", ["ok == yes", "order date > 2024-02-28"]):
        assert gr.read(path, where=where).times.tolist() == [datetime.datetime(2024, 3, 1)]
    assert len(gr.read(path, where="time < 01/03/2024", dayfirst=True)) == 1


def test_time_is_the_date_with_its_time_of_day(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "user,item,date,time\n1,1,2024-03-01,9:30\n1,2,2024-03-01,10:30\n"
    )
    assert gr.read(path, where="time > 2024-03-01 10:00").items.ids.tolist() == [2]


@pytest.mark.parametrize("name", ["in Tokyo", "day first", "seconds"])
def test_a_blank_date_passes_liked(tmp_path, name):
    frame = pd.DataFrame({"user": 1, "item": range(5), "due": MOMENTS[name]})
    frame.to_parquet(path := tmp_path / "log.parquet")
    for make, given in ((gr.Interactions, frame), (gr.read, path)):
        liked = make(given, liked="due == 2024-03-01").to_frame()["liked"]
        assert liked.tolist() == [False, True, True, False, True]
