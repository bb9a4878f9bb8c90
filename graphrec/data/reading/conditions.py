"""Conditions on rows, such as ``rating >= 4``."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.checks import option
from graphrec.data import dates
from graphrec.data.reading import periods
from graphrec.data.reading.cells import BLANK
from graphrec.data.reading.periods import Period

_ORDERS = {">=": pc.greater_equal, "<=": pc.less_equal, ">": pc.greater, "<": pc.less}
_GRAMMAR = re.compile(r"(.+?)(>=|<=|==|!=|=|>|<)(.+)|(.+?) (not in|in|NOT IN|IN) (.+)")
_DECIMAL, _TRUTHS = re.compile(r"(-?\d+)[.,](\d+)", re.ASCII), {"true": "1", "false": "0"}
_QUOTED = r"""(?<!\w)(?:"[^"]*"|'[^']*')(?!\w)"""


@dataclass(frozen=True)
class Condition:
    """A column, an operator and its values. It is parsed, and never run as code.

    Attributes:
        dayfirst: As in :func:`read`, for the values and the cells alike.
    """

    text: str
    column: str | int
    operator: str
    values: list[str]
    dayfirst: bool | None = None

    @classmethod
    def several(cls, given: str | Sequence[str] | None, argument: str) -> list["Condition"]:
        """The conditions that a caller has ``given`` as this ``argument``."""
        listed: Any = given if isinstance(given, list | tuple | set) else [given]
        return [cls.parse(text, argument) for text in listed if text not in (None, "")]

    @classmethod
    def parse(cls, text: str, argument: str = "where") -> "Condition":
        """Read ``column operator value``, or ``column in value, value``."""
        match = _GRAMMAR.fullmatch(text.strip()) if isinstance(text, str) else None
        if match is None:
            raise ValueError(
                f"cannot read the condition {text!r}: {option(argument)} takes text such as "
                "'rating >= 4' or 'event in purchase, cart'"
            )
        column, operator, value = (part.strip() for part in match.groups() if part is not None)
        if re.search(r"[<>=]| (and|or) .* in ", re.sub(_QUOTED, "", value), re.I):
            raise ValueError(
                f"the condition {text!r} has more than one operator: give each condition by "
                "itself, with one of == != < <= > >= or in, and put quotes around such a value"
            )
        values = [value]
        if (operator := operator.lower()).endswith("in"):
            values = re.findall(rf"\s*((?:{_QUOTED}|[^,])+)", value.strip("[]()"))
        if not values:
            raise ValueError(f"the condition {text!r} names no value")
        return cls(text, int(column) if column.isdecimal() else column, operator, values)

    @cached_property
    def periods(self) -> list[Period] | ValueError:
        """The values as dates, or why they are none."""
        try:
            return [Period.of(value.strip().strip("'\""), self.dayfirst) for value in self.values]
        except ValueError as error:
            return error.with_traceback(None)  # Its frames would keep the caller alive.

    def holds(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """A mask of the ``cells`` that meet the condition. A blank one is no number or value."""
        found = None
        if isinstance(self.periods, list | dates.Ambiguous) or periods.are_dates(cells):
            found = self._compare_dates(cells)
        found = self._compare(cells) if found is None else found
        return pc.invert(found) if self.operator in ("!=", "not in") else found

    def _compare_dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """``None`` if they cannot be compared as dates, but some cell is spelled as a value is."""
        ordered, wanted = self.operator in _ORDERS, self.periods
        try:
            if isinstance(wanted, ValueError):
                cause = wanted.cause if isinstance(wanted, dates.Ambiguous) else wanted
                raise ValueError(f"{cause}: write it as in 2024-03-01")
            times = periods.moments(periods.parsed(cells, self.dayfirst, lenient=not ordered))
            masks = [period.compare(self.operator, times) for period in wanted]
        except ValueError as error:
            spelled = pa.array([value.strip().strip("'\"") for value in self.values])
            may_be_text = not (ordered or periods.are_dates(cells))
            if may_be_text and pc.is_in(spelled, cells.cast(pa.string()).unique()).true_count:
                return None
            raise ValueError(f"in the condition {self.text!r}, {error}") from error
        return pa.chunked_array([np.logical_or.reduce(masks)])

    def _compare(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not (pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type)):
            cells = cells.cast(pa.string())  # as text, a float32 3.7 is not below 3.7
        try:
            if self.operator in _ORDERS:
                threshold = to_floats(pa.chunked_array([[self.values[0].strip("'\"")]]))[0]
                return _ORDERS[self.operator](to_floats(cells), threshold).fill_null(False)
            return self._equal(cells)
        except pa.ArrowException as error:
            raise ValueError(
                f"the condition {self.text!r} needs numbers, or dates such as 2024-03-01: {error}"
            ) from error

    def passes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """:meth:`holds`, but a blank cell passes too."""
        if periods.are_dates(cells) or periods.are_numbers(cells):
            return pc.or_(cells.is_null(nan_is_null=True), self.holds(cells))
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        blank = pc.match_substring_regex(cells, f"^{BLANK}$").fill_null(True)
        if self.operator not in _ORDERS:  # "none" and "-" may be answers, as in "thumb == +"
            named = {value.strip().strip("'\"").lower() for value in self.values}
            answers = pa.array(named | ({"-"} if "+" in named else set()))
            blank = pc.and_not(blank, pc.is_in(pc.utf8_lower(cells), answers))
        return pc.or_(blank, self.holds(cells))

    def _equal(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Case does not count, nor do zeros after a decimal point. ``true`` is 1."""
        seen = cells.unique().drop_null()
        known = [_bare(str(one)) for one in seen.to_pylist()]  # Arrow would write 1.2345678901e+10.
        wanted, present = [_bare(value.strip().strip("'\"")) for value in self.values], set(known)
        for value, bare in zip(self.values, wanted, strict=True):
            parts = set(map(_bare, re.findall(r"""[^\s,;|/&+*%()[\]{}'"]+""", value)))
            if not (bare in present or re.fullmatch(_QUOTED, value.strip())) and parts & present:
                raise ValueError(
                    f"in the condition {self.text!r}, {value!r} is one value, which no row has: "
                    "write several as 'column in a, b' or 'column not in a, b', or one in quotes"
                )
        if periods.are_numbers(cells):
            to_floats(pa.chunked_array([wanted], pa.string()))  # A word would silently match none.
        matches = pc.is_in(pa.array(known, pa.string()), pa.array(wanted, pa.string()))
        return pc.is_in(cells, seen.filter(matches))


def to_floats(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """``cells`` as ``float64``. ``4,5`` is 4.5, but ``4,500`` could be either and is refused."""
    if cells.type in (pa.string(), pa.large_string()):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
        cells = pc.if_else(pc.match_substring_regex(cells, f"^{BLANK}$"), None, cells)
        cells = pc.replace_substring_regex(cells, r"^([-+]?\d+),(\d\d?|\d{4,})$", r"\1.\2")
    return cells.cast(pa.float64(), safe=False)


def thousand(cells: pa.ChunkedArray | pa.Array) -> int | None:
    """The place of a cell such as ``1.500``, if the others suggest that it may be 1500."""

    def matching(pattern: str) -> pa.ChunkedArray:
        return pc.match_substring_regex(cells, pattern)

    if cells.type not in (pa.string(), pa.large_string()):
        return None
    grouped = matching(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    if not pc.any(grouped).as_py() or not grouped.equals(matching(r"\.")):
        return None
    # What pads decimals with zeros would write 2 as 2.000.
    padded, whole, commas = (pc.any(matching(x)).as_py() for x in (r"\..*0$", r"^-?\d+$", ","))
    return pc.index(grouped, True).as_py() if commas or (padded and whole) else None


def _bare(text: str) -> str:
    if (found := _DECIMAL.fullmatch(text)) is not None:
        return f"{found[1]}.{found[2]}".rstrip("0").rstrip(".")
    return _TRUTHS.get(folded := text.casefold(), folded)
