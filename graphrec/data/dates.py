"""Times that are spelled as text, in one format for a whole column."""

import re
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.checks import option

_NUMBER = r"^-?\d+(\.\d+)?([eE]\+?\d+)?$"
YEAR_LAST = (
    r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)\b,?(?P<clock>.*)$"
)
# A date that starts with its year or names its month can be read in only one way.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_PLAIN = rf"(?i)^\d{{4}}([-/.]\d\d?[-/.]\d|\d{{4}}T)|\d.*{_MONTH}.*\d\d|{_MONTH}\D*\d+\D.*\d\d"
#: What starts like a date in either way.
DATE = rf"{_PLAIN}|{YEAR_LAST}"
_ZONE = r"(?i)(:\d\d|T\d{4}).*(Z|UTC|GMT|[+-]\d\d:?(\d\d)?)( \d{4})?$"
# Spellings that the parsers refuse or get wrong: dateutil takes GMT+2 to be two hours behind.
_RESPELLINGS = [
    (r"(?i) ?(?:GMT|UTC) ?([+-][\d:]+)( \(.*\))?$", r" \1"),
    (r"(:\d\d(?: ?[AaPp][Mm])? [+-])(\d(:\d\d)?)$", r"\10\2"),
    (r"([-/.]\d{2,4},? \d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
    (r"([-/.]\d{2,4},? \d\d?)\.(\d\d)$", r"\1:\2"),
    (r"^(\d{4,}),(\d+)$", r"\1.\2"),
    (r"^(\d{1,3})" + r"[,.'\pZ](\d{3})" * 2 + r"(?:[,.'\pZ](\d{3}))?" * 2 + "$", r"\1\2\3\4\5"),
]

Text: TypeAlias = pa.Array | pa.ChunkedArray


class Ambiguous(ValueError):
    """Dates could be read in two ways, as the ``cause`` says."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}: {advice}" if advice else cause)
        self.cause = cause


def epoch_unit(time: float) -> str | None:
    """The unit in which ``time`` is a Unix time between 1973 and 2096, if there is one."""
    scales = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
    return next((unit for unit, scale in scales.items() if 1e8 <= time / scale < 4e9), None)


def require_one_unit(one: float, other: float) -> None:
    """Raise if one Unix time is in seconds and the other in milliseconds, or the like."""
    if len({epoch_unit(one), epoch_unit(other)} - {None}) > 1:
        raise ValueError(
            f"the Unix times {one} and {other} are in different units: convert them to one"
        )


def require_ordered(numbers: np.ndarray) -> None:
    """Raise unless times that are ``numbers`` sort as the moments that they stand for."""
    low, high = numbers.min(), numbers.max()
    if low < 1e8 <= high:  # 0 often stands for an unknown time
        low = numbers.min(where=numbers >= 1e8, initial=high)
    # A clock that counts up from 0 has values between the two units, and Unix times have none.
    if high / 40 < low * 40.0 or not ((numbers > low * 40.0) & (numbers < high / 40)).any():
        require_one_unit(low, high)
    if low >= 1_01_1970 and high <= 31_12_2100 and (abs(numbers % 10_000 - 2035) <= 65).all():
        raise ValueError(
            f"times such as {high} end in their year, so they do not sort: "
            + _advice("spell them with separators, as in 2024-01-31")
        )


def is_time_of_day(times: Text) -> bool:
    """Whether ``times`` are like ``9:30``."""
    return any(re.match(r"\d\d?:\d\d", str(first)) for first in times.drop_null()[:1])


def with_days(times: Text, days: Text) -> Text:
    """The dates ``days``, each with its time of day."""
    if re.search(r"\d:\d", str(days[0])):
        raise ValueError(
            f"the date {days[0]} has a time of day, and so has the time {times[0]}: {_choose()}"
        )
    return pc.binary_join_element_wise(days.cast(pa.string()), times.cast(pa.string()), " ")


def require_real(times: pd.Series, rivals: list[str]) -> None:
    """Raise if the columns ``rivals`` may hold dates, while ``times`` are just some numbers."""
    if rivals and times.dtype.kind in "iuf" and epoch_unit(times.max()) is None:
        raise ValueError(
            f"the time {times.iloc[0]} could be a time of day or a duration, as there is a column "
            f"{rivals[0]!r} too: {_choose()}"
        )


def _choose() -> str:
    return f"set {option('time')} to the column that puts the rows in order"


def _advice(fix: str = "give the column one format") -> str:
    return f"{fix}, or leave times out with {option('time', False)}"


def from_iso(text: Text) -> Text:
    """``text`` as dates if it is strict ISO 8601, which Arrow reads far faster than pandas."""
    if re.match(r"\d{4}-\d\d-\d\d", first := str(text[0]) if len(text) else ""):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us", "UTC" if re.search(_ZONE, first) else None))
    return text


def parse(text: Text, dayfirst: bool | None = None) -> pd.Series:
    """The numbers or dates in ``text``. Dates that have zones are given in UTC."""
    if text.null_count:
        raise missing_times(text.null_count)
    if pa.types.is_timestamp((times := from_iso(text)).type):
        return times.to_pandas()
    codes, distinct = pd.arrays.ArrowExtensionArray(text).factorize()
    return (
        _parse(pc.utf8_trim_whitespace(pa.array(distinct)), dayfirst)
        .take(codes)
        .reset_index(drop=True)
    )


def missing_times(count: int) -> ValueError:
    """The error for rows that cannot be put in order."""
    return ValueError(
        f"the time is missing in {count:,} of the rows: {_advice('fill them in or drop them')}"
    )


def _parse(text: Text, dayfirst: bool | None) -> pd.Series:
    for spelled, plain in _RESPELLINGS:
        text = pc.replace_substring_regex(text, spelled, plain)
    kinds = [p for p in (_NUMBER, YEAR_LAST, _PLAIN) if _matches(text[:1], p).true_count]
    if not kinds:
        raise ValueError(f"the time {text[0].as_py()!r} is not a number or a date: {_advice()}")
    _require_alike(text, kinds[0], "are in different formats")
    if kinds[0] == _NUMBER:
        if rounded := text.filter(_matches(text, r"^\d\.\d{1,5}E\+\d\d$")):
            raise ValueError(f"a spreadsheet has rounded the time {rounded[0]}: export it in full")
        whole = pc.replace_substring_regex(text, r"\.0+$", "")
        is_whole = not _matches(whole, r"^-?\d+$").false_count
        return whole.cast(pa.int64() if is_whole else pa.float64()).to_pandas()
    _require_alike(text, _ZONE, "do not both have a zone")
    zoned = bool(_matches(text[:1], _ZONE).true_count)
    try:
        if kinds[0] == _PLAIN:
            times = pd.to_datetime(pd.Series(text.to_pandas()), format="mixed", utc=zoned)
        else:
            times = _year_last(text, dayfirst, zoned)
    except OverflowError as error:
        raise ValueError(f"a time is out of range ({error}): {_advice()}") from error
    if (yearless := times.dt.year == 1).any():
        raise ValueError(f"the time {text[int(yearless.argmax())]} has no year: {_advice()}")
    return times


def _year_last(text: Text, dayfirst: bool | None, zoned: bool) -> pd.Series:
    parts = pa.table(pc.extract_regex(text, YEAR_LAST)).to_pandas()
    first, second, year = (parts[name].astype(int) for name in ("first", "second", "year"))
    if dayfirst is None:
        dayfirst = bool((first > 12).any())
        if not dayfirst and (second <= 12).all() and (first != second).any():
            raise Ambiguous(
                f"the date {text[int((first != second).argmax())].as_py()!r} could have its day "
                "or its month first, and no other date settles it",
                f"read it with {option('dayfirst', True)} or {option('dayfirst', False)}",
            )
        # Years vary less than days do, and dashes go with the year first as often as not.
        suspect = first.nunique() < year.nunique() or _matches(text, r"^\d+-").true_count
        if dayfirst and suspect and year.between(1, 31).all() and (second <= 12).all():
            raise Ambiguous(
                f"the date {text[0].as_py()!r} could have its day or its year first",
                f"set {option('dayfirst', True)} if it is the day, or write years in full",
            )
    day, month = (first, second) if dayfirst else (second, first)
    year = year.where(year >= 100, 1969 + (year - 69) % 100)  # as strptime reads two digits
    days = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    if (wrong := days.isna() | (month > 12)).any():
        raise ValueError(
            f"{text[int(wrong.argmax())].as_py()!r} is not a date with its "
            f"{'day' if dayfirst else 'month'} first: check {option('dayfirst')}, or {_advice()}"
        )
    # There are far fewer times of day than times, and AM and PM are slow to parse.
    codes, clocks = pd.factorize(parts["clock"])
    clocks = pd.to_datetime("1970-01-01 " + clocks, format="mixed", utc=True)
    times = days + (clocks - pd.Timestamp(0, tz="UTC").as_unit("us"))[codes]
    return times.dt.tz_localize("UTC") if zoned else times


def _matches(text: Text, pattern: str) -> pa.BooleanArray:
    found = pc.match_substring_regex(text, pattern)
    return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found


def _require_alike(text: Text, pattern: str, complaint: str) -> None:
    """Raise if some of ``text`` matches ``pattern`` and some does not."""
    found = _matches(text, pattern)
    if others := text.filter(pc.not_equal(found, found[0])):
        one, other = text[0].as_py(), others[0].as_py()
        raise ValueError(f"the times {one!r} and {other!r} {complaint}: {_advice()}")
