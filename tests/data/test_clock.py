import datetime

import numpy as np
import pandas as pd
import pytest

import graphrec as gr
from graphrec.data.clock import Clock, duration, latest_span

DAY = 86_400
START = 1_704_067_200
SPELLINGS = {
    "dates": lambda days: pd.to_datetime(START + DAY * days, unit="s"),
    "nanoseconds": lambda days: pd.to_datetime(START + DAY * days, unit="s").as_unit("ns"),
    "zoned": lambda days: pd.to_datetime(START + DAY * days, unit="s", utc=True),
    "unix": lambda days: START + DAY * days,
    "unix-ms": lambda days: 1000 * (START + DAY * days),
    "unix-float": lambda days: START + DAY * days + 0.5,
}


def daily(days=30, spelling="dates"):
    """One row a day, whose item is the number of the day, in no order."""
    numbers = np.random.default_rng(0).permutation(days)
    frame = pd.DataFrame({"user": 1, "item": numbers, "time": SPELLINGS[spelling](numbers)})
    return gr.Interactions(frame, time="time")


def days(split):
    return [part.items.ids.tolist() for part in split]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_durations_count_back_from_the_latest_row(spelling):
    parts = gr.split.by_time(daily(30, spelling), val=datetime.timedelta(days=3), test="7D")
    assert days(parts) == [[*range(20)], [20, 21, 22], [*range(23, 30)]]


def test_shares_and_durations_mix():
    assert days(gr.split.by_time(daily(), val=0.1, test="2D"))[1:] == [[25, 26, 27], [28, 29]]
    assert days(gr.split.by_time(daily(), val="2D", test=0.1))[1:] == [[25, 26], [27, 28, 29]]
    assert days(gr.split.by_time(daily(), val="2D", test=0))[1:] == [[28, 29], []]
    assert days(gr.split.by_time(daily(), val=0, test="36h"))[1:] == [[], [28, 29]]


@pytest.mark.parametrize("horizon", ["3D", 0.1])
def test_rolling_windows_follow_one_another(horizon):
    first, second = map(days, gr.split.rolling(daily(), horizon, 2))
    assert first == [[*range(21)], [21, 22, 23], [24, 25, 26]]
    assert second == [[*range(24)], [24, 25, 26], [27, 28, 29]]
    assert days(gr.split.rolling(daily(), horizon, 2, val=0)[0])[:2] == [[*range(24)], []]


def test_rolling_takes_a_number_of_the_logs_own_units():
    counted = gr.Interactions(
        daily().to_frame().assign(time=lambda rows: rows["item"]), time="time"
    )
    assert days(gr.split.rolling(counted, 2, 1)[0])[1:] == [[26, 27], [28, 29]]


def test_impossible_windows_are_named():
    with pytest.raises(ValueError, match="too short"):
        gr.split.by_time(daily(), val=0, test="30D")
    with pytest.raises(ValueError, match="too short"):
        gr.split.rolling(daily(), "7D", 5)
    with pytest.raises(ValueError, match="have no row"):
        gr.split.rolling(daily(), "1h", 3)
    counted = gr.Interactions(daily().to_frame().assign(time=range(30)), time="time")
    with pytest.raises(ValueError, match="neither dates nor Unix times"):
        gr.split.by_time(counted, test="7D")


@pytest.mark.parametrize("bad", ["7", "soon", "-1D", "0D", "", 0, -2.0, float("nan"), True, [7]])
def test_bad_durations_are_refused(bad):
    with pytest.raises((ValueError, TypeError), match="half_life"):
        duration("half_life", bad)


def test_a_bare_number_is_in_the_unit_of_the_times_and_dates_have_none():
    assert Clock.of(daily(3, "unix-ms")._times).span("half_life", 500) == 0.5
    with pytest.raises(ValueError, match="'7D'"):
        Clock.of(daily(3)._times).span("half_life", 7)


@pytest.mark.parametrize(
    ("times", "real"),
    [
        ([0, START, START + 1], True),
        ([1, 2, 3], False),
        ([20240101, 20240102], False),
        (range(1, 300_000_000, 1_000_000), False),
    ],
)
def test_which_numbers_are_real_times(times, real):
    frame = pd.DataFrame({"user": 1, "item": 1, "time": list(times)})
    assert Clock.of(gr.Interactions(frame, time="time")._times).real == real


def test_the_latest_span_is_never_zero():
    assert latest_span(np.arange(101.0)) == 10
    assert latest_span(np.repeat([0.0, 7, 9], 5)) == 7
    assert latest_span(np.zeros(5)) == np.inf
