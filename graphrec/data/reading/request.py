"""Which columns the caller wants, and where a table has them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphrec.data import columns
from graphrec.data.reading.conditions import Condition

Row = Sequence[str]


@dataclass(frozen=True)
class Request:
    """The arguments of :func:`read` that say what to take from a file."""

    user: str | int | None
    item: str | int | None
    time: str | int | bool | None
    conditions: list[Condition]
    header: bool | None
    delimiter: str | None
    encoding: str | None
    member: str | None

    def locate(self, names: Sequence[Any]) -> dict[str, int]:
        """The positions of ``user``, ``item``, ``time`` if any, and each condition's column."""
        found = {role: columns.find(names, role, getattr(self, role)) for role in ("user", "item")}
        if found["user"] == found["item"]:
            raise ValueError("user= and item= are the same column: give each its own")
        if self.time is None:
            taken = found.values()
            if any(place not in taken for place in columns.usual(names, "time")):
                found["time"] = columns.find(names, "time")
            if days := columns.named(names, "date") if columns.named(names, "time") else []:
                found["date"] = days[0]  # the time may be just the time of day
        elif self.time is not False and (self.time != "position" or "position" in names):
            found["time"] = columns.find(names, "time", self.time)
        return found | {c.text: columns.find(names, "where", c.column) for c in self.conditions}

    def is_header(self, row: Row) -> bool:
        """Whether ``row`` has the names of the user and item columns."""
        user, item = self._places(row, "user"), self._places(row, "item")
        return bool(user and item)

    def _places(self, row: Row, role: str) -> list[int]:
        wanted = getattr(self, role)
        if wanted is not None and not columns.is_position(wanted):
            return columns.named(row, wanted)
        return [place for place in columns.usual(row, role) if wanted in (None, place)]

    def find_start(self, rows: Sequence[Row]) -> tuple[Row | None, int]:
        """The header among a table's first ``rows``, if any, and the first row of data."""
        rows = [row[1:] if list(row[:1]) == ["#"] else row for row in rows]  # as in "# user item"
        if self.header is not False:
            for number, row in enumerate(rows):
                if self.is_header(row):
                    return row, number + 1
        # A title, a subtitle or a blank row fills fewer cells than the table's rows do.
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        width = usual_width([row for row, count in zip(rows, filled, strict=True) if count > 1])
        starts = [n for n, row in enumerate(rows) if filled[n] > 1 and len(row) >= width]
        if not starts:
            raise ValueError("no row has both a user and an item: check the file, or delimiter=")
        first, rest = rows[starts[0]], [rows[number] for number in starts[1:]]
        if self._names_columns(first, rest) if self.header is None else self.header:
            return first, starts[0] + 1
        return None, next(number for number, count in enumerate(filled) if count > 1)

    def _names_columns(self, first: Row, rest: Sequence[Row]) -> bool:
        """Whether ``first`` is a header, although it lacks the names that were expected."""
        if any(map(_is_number, first)):
            return False
        if not (columns.is_position(self.user) and columns.is_position(self.item)):
            return True
        if columns.usual(first, "user") and columns.usual(first, "item"):
            return True
        below = zip(*rest, strict=False)
        numeric = [place for place, cells in enumerate(below) if all(map(_is_number, cells))]
        if numeric in ([self.user], [self.item]):
            raise ValueError(
                f"the row {list(first)} could be a header or data: set header=True or header=False"
            )
        return bool(numeric)

    def locate_unnamed(self, width: int) -> dict[str, int]:
        """:meth:`locate` for a table with no header. Two columns are the user and the item."""
        if self.user is None and self.item is None and width == 2:
            return replace(self, user=0, item=1).locate(range(width))
        if not (columns.is_position(self.user) and columns.is_position(self.item)):
            raise ValueError(
                f"it has {width} columns and no header: set user=, item= and time= to positions "
                'from 0, or format="lists" if each line is a user and their items'
            )
        return self.locate(range(width))


def usual_width(rows: Sequence[Row]) -> int:
    """The most common length of ``rows``; the larger one in a tie."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_number(cell: str) -> bool:
    """Whether ``cell`` starts like a number or a date."""
    return cell.strip().lstrip("-")[:1].isdecimal()
