"""Which columns the caller wants, and where a table has them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import multimode
from typing import Any

from graphrec.checks import option
from graphrec.data import columns
from graphrec.data.reading.cells import is_comment
from graphrec.data.reading.conditions import Condition

Row = Sequence[str]
ROLES = ["user", "item"]
#: The header must be among this many rows at the top.
TOP_ROWS = 100


@dataclass(frozen=True)
class Layout:
    """The ``places`` of ``user``, ``item``, the other roles that are read, and each condition.

    Attributes:
        columns: The ``names``, or else the positions; and after them any of the file's partition.
        fixed: The value of each key that the partition gives.
        optional: Whether a column may be missing just because no row has a value for it.
    """

    places: dict[str, int]
    names: Row = ()
    start: int = 0  # the first row of data
    titles: int = 0
    columns: Sequence[Any] = ()
    fixed: dict[str, str] = field(default_factory=dict)
    optional: bool = False

    def name(self, key: str) -> str:
        """The name or position of the column of ``key``."""
        return str(self.columns[self.places[key]]).strip()


@dataclass(frozen=True)
class Request:
    """The arguments of :func:`read` that say what to take from a file."""

    user: str | int | None = None
    item: str | int | None = None
    time: str | int | bool | None = None
    conditions: Sequence[Condition] = ()
    format: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    member: str | None = None
    weight: str | int | None = None
    kind: str | int | None = None
    liked: Sequence[Condition] = ()
    encoding: str | None = None
    dayfirst: bool | None = None
    partition: Mapping[str, str] = field(default_factory=dict)
    #: The delimiters of the files so far, by the look of their first line.
    sniffed: dict[Any, str] = field(default_factory=dict)

    def locate(self, names: Sequence[Any]) -> Layout:
        """The layout of a table whose columns have these ``names``."""
        own = () if isinstance(names, range) else names
        more = {n: x for n, x in self.partition.items() if own and not columns.named(own, n)}
        names = [*names, *more]

        def place(role: str) -> int:  # A partition's name is no rival to one of the file's own.
            wanted = getattr(self, role)
            is_own = wanted is None and columns.usual(own, role)
            return columns.find(own if is_own else names, role, wanted)

        found = {role: place(role) for role in ROLES}
        columns.require_distinct(found)
        if self.time is None:
            if any(at not in found.values() for at in columns.usual(names, "time")):
                found["time"] = place("time")
            if days := columns.days(names):
                found["date"] = days[0]  # the time may be just the time of day
        elif self.time is not False and (self.time != "position" or "position" in names):
            found["time"] = place("time")
        for role, wanted in (("weight", self.weight), ("kind", self.kind)):
            found |= {} if wanted is None else {role: place(role)}
        for argument, conditions in (("where", self.conditions), ("liked", self.liked)):
            for one in conditions:
                # "time" is the log's time, whatever the file calls it.
                alias = one.column == "time" and "time" in found and not columns.named(own, "time")
                wanted = names[found["time"]] if alias else one.column
                found[one.text] = columns.find(names, argument, wanted)
        fixed = {key: more[names[at]] for key, at in found.items() if names[at] in more}
        return Layout(found, own, columns=names, fixed=fixed)

    def header_among(self, rows: Sequence[Row]) -> int | None:
        """The row that names the user and item columns, unless it may well be data."""
        for n, row in enumerate(rows):
            user, item = (self._places(row, role) for role in ROLES)
            if user and item and (isinstance(self.user, str) or _are_names(rows, n, user + item)):
                return n
        return None

    def _places(self, row: Row, role: str) -> list[int]:
        wanted = getattr(self, role)
        if wanted is not None and not columns.is_position(wanted):
            return columns.named(row, wanted)
        return [place for place in columns.usual(row, role) if wanted in (None, place)]

    def lay_out(self, rows: Sequence[Row]) -> Layout:
        """The layout of the table whose first ``rows`` these are."""
        # A title, a comment or a blank row fills fewer cells than the table's rows do.
        filled = [n for n, r in enumerate(rows) if len(shape(r)) > 1 and not is_comment(r[0])]
        width = usual_width([rows[n] for n in filled])
        rows = [r[1:] if list(r[:1]) == ["#"] and len(r) > width else r for r in rows]  # "# user"
        full = [n for n in filled if len(rows[n]) >= width]
        header = None if self.header is False else self.header_among(rows)
        if header is None and not full:
            raise ValueError(f"no row has both a user and an item: check {option('delimiter')}")
        if header is None and self._has_header([rows[n] for n in full]):
            header = full[0]
        table = [shape(rows[n]) for n in full] or [()]
        if header is None:  # a short row at the top is data if it starts as the table does
            start = next(n for n in filled if shape(rows[n])[:2] == table[0][:2])
            layout, above = self._unnamed(rows, width), rows[:start]
        else:
            layout, above, start = self.locate(rows[header]), rows[:header], header + 1
        if any(row and row[0].isdecimal() and shape(row) == table[-1] for row in above):
            raise ValueError("it has rows of data above its header: move the header to the top")
        return replace(layout, start=start, titles=sum(bool(shape(row)) for row in above))

    def _has_header(self, rows: Sequence[Row]) -> bool:
        """Whether the first of ``rows`` is a header, although it lacks the expected names."""
        if self.header is not None or any(shape(rows[0])):
            return bool(self.header)
        if not self._by_position() or all(columns.usual(rows[0], role) for role in ROLES):
            return True
        below = zip(*rows[1:], strict=False)
        numeric = [place for place, cells in enumerate(below) if sum(shape(cells)) == len(cells)]
        if numeric in ([self.user], [self.item]):
            raise ValueError(
                f"the row {list(rows[0])} could be a header or data: "
                f"set {option('header', True)} or {option('header', False)}"
            )
        return bool(numeric)

    def _by_position(self) -> bool:
        return columns.is_position(self.user) and columns.is_position(self.item)

    def _unnamed(self, rows: Sequence[Row], width: int) -> Layout:
        """Two columns are the user and the item, unless the second could be a list of items."""
        listed = any(re.fullmatch(r"\d+([ ,]+\d+){2,}", "".join(r[1:]).strip()) for r in rows)
        bare = self.user is None and self.item is None and width == 2 and not listed
        if bare or self._by_position():
            return (replace(self, user=0, item=1) if bare else self).locate(range(width))
        raise ValueError(
            f"it has {width} columns and no header: set {option('user')}, {option('item')} and "
            f"{option('time')} to positions from 0, or {option('format', 'lists')} if each line "
            "is a user and several items"
        )


def _are_names(rows: Sequence[Row], number: int, places: list[int]) -> bool:
    """Whether the words at ``places`` of a row are names: "member" and "video" may be values."""
    row, filled = rows[number], len(shape(rows[number]))
    plain = all(re.search(r"(?i)(user|item|id)\b", row[place]) for place in places)
    below_table = any(len(shape(above)) >= max(filled - 1, 4) for above in rows[:number])
    doubtful = (below_table and not plain) or any(shape(row[: min(places)]))
    return not doubtful or 2 * len(places + columns.usual(row, "time")) > filled


def usual_width(rows: Sequence[Row]) -> int:
    """The most common length of ``rows``; the larger one in a tie."""
    return max(multimode(map(len, rows)), default=0)


def shape(row: Row) -> tuple[bool, ...]:
    """For each filled cell, whether it starts like a number or a date."""
    return tuple(cell.lstrip("- ")[:1].isdecimal() for cell in row if cell.strip())
