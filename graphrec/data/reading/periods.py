"""Dates in conditions and in attributes: a day or a moment, and the cells that it is held to."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data import dates
from graphrec.data.reading.cells import BLANK

#: No date is longer, and the search for one is slow in long text.
_LONGEST = 100
_CLOCK = r"(?i)[T, ]+\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|GMT))?( ?[+-][\d:]+)?"


class Period(NamedTuple):
    """The day that begins at ``start``, or just that moment."""

    start: pd.Timestamp
    is_day: bool

    @classmethod
    def of(cls, text: str, dayfirst: bool | None) -> "Period":
        """With its year in full, as ``1.13.10`` is more likely a version."""
        if len(text) > _LONGEST or not (re.search(r"\d{4}", text) and re.search(dates.DATE, text)):
            raise ValueError(f"{text!r} is no date with its year in full")
        start = dates.parse(pa.array([text]), dayfirst).iloc[0]
        return cls(start, start == start.normalize() and not re.search(r"(?i):|\dT|\d ?am", text))

    def compare(self, operator: str, times: pd.Series) -> np.ndarray:
        """A mask of the ``times`` that are so. Without a zone of its own, it is in theirs."""
        if self.start.tz is None:
            times = times.dt.tz_localize(None)
        elif times.dt.tz is None:
            raise ValueError("it has a time zone, and the column has none: leave the zone out")
        times = times.dt.normalize() if self.is_day else times
        tests: Any = {">=": times.ge, "<=": times.le, ">": times.gt, "<": times.lt}
        return tests.get(operator, times.eq)(self.start).to_numpy()


def are_dates(cells: Any) -> bool:
    """Whether ``cells`` have a type of date."""
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def are_numbers(cells: Any) -> bool:
    """Whether ``cells`` have a type of number."""
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def parsed(cells: Any, dayfirst: bool | None, lenient: bool = False) -> Any:
    """Text as dates or numbers, with null for a blank and, if ``lenient``, for any other word."""
    if are_dates(cells) or are_numbers(cells):
        return cells
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    if are_dates(times := dates.from_iso(text)):
        return times
    given = pc.invert(pc.match_substring_regex(text, f"^{BLANK}$"))
    if lenient:
        given = pc.match_substring_regex(text, rf"{dates.DATE}|^[\d.,]+$")
    if not (rows := np.asarray(given.fill_null(False))).any():
        return pa.nulls(len(rows), pa.timestamp("us", "UTC"))
    times = pa.array(dates.parse(text.filter(rows), dayfirst))
    return times.take(pa.array(rows.cumsum() - 1, mask=~rows))


def moments(cells: Any) -> pd.Series:
    """Dates, or Unix times in UTC, as pandas has them."""
    times = pd.Series(cells.to_pandas(date_as_object=False))
    if are_dates(cells):
        return times
    unit: Any = "s"
    if len(known := times.dropna().to_numpy()):
        if (unit := dates.epoch_unit(known.max())) is None:
            raise ValueError(
                f"the column has numbers such as {known.max()}, which are no Unix times: "
                "compare them with a number"
            )
        dates.require_ordered(known)
    return pd.to_datetime(times, unit=unit, utc=True)


def as_days(text: pa.Array) -> pa.Array:
    """``text`` as ISO days if each cell is a date or a blank, and otherwise as it is."""
    for some in (text[:20], text):
        if pc.match_substring_regex(some, f"{dates.DATE}|^{BLANK}$").false_count:
            return text
    coded = text.dictionary_encode()
    spelled = pc.replace_substring_regex(coded.dictionary.cast(pa.string()), _CLOCK, "")
    # With a short year and no slash, they may be versions or codes.
    if pc.match_substring_regex(spelled, r"^\d\d?[-.]\d\d?[-.]\d\d$").true_count:
        return text
    days, year_last = coded.dictionary, pc.match_substring_regex(spelled, dates.YEAR_LAST)
    others = pc.and_not(pc.match_substring_regex(spelled, dates.DATE), year_last)
    try:
        for rows in (mask for mask in (year_last, others) if mask.true_count):
            times = dates.parse(spelled.filter(rows))
            days = pc.replace_with_mask(days, rows, pa.array(times.dt.date).cast(days.type))
    except dates.Ambiguous:
        raise
    except ValueError:
        return text
    return days.take(coded.indices)
