"""The columns that were asked for, gathered from a file part by part."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data import dates
from graphrec.data.reading import cells
from graphrec.data.reading.request import Request, Row, usual_width

#: The header must be among this many rows at the top.
TOP_ROWS = 100
_PART_ROWS = 100_000


@dataclass(frozen=True)
class Table:
    """Columns under the keys of :meth:`Request.locate`.

    Attributes:
        typed: Whether the file stored their types. If not, they are as :class:`Gatherer` leaves.
        skipped: Counts of the rows that held no data, by kind.
    """

    columns: pa.Table
    typed: bool = False
    skipped: dict[str, int] = field(default_factory=dict)


class Gatherer:
    """Collects the wanted columns of a table of text."""

    def __init__(self, places: dict[str, int], header: Row | None = None, titles: int = 0) -> None:
        self.places, self.header, self.titles = places, header, titles
        self.parts: dict[str, list[pa.Array]] = {key: [] for key in places}
        self.blanks: list[pa.Array] = []

    @classmethod
    def below(cls, top: Sequence[Row], request: Request) -> tuple["Gatherer", int]:
        """A gatherer for the table that starts with the rows ``top``, and its first row of data."""
        header, start = request.find_start(top)
        if header is None:
            places = request.locate_unnamed(usual_width([r for r in top[start:] if len(r) > 1]))
            if request.item is None:
                _require_single_items(top[start:])
        else:
            places = request.locate(header)
        titles = sum(any(map(str.strip, row)) for row in top[:start]) - (header is not None)
        return cls(places, header, titles), start

    def add(self, columns: Sequence[pa.Array]) -> None:
        """Take some rows, given as all of their columns."""
        for key, place in self.places.items():
            part = cells.tidy(columns[place])
            # As dates, times take a third of the memory that their text does.
            self.parts[key].append(dates.from_iso(part) if key == "time" else part)
        blank = self.parts["user"][-1].is_null()
        if blank.true_count:
            blank = reduce(pc.and_, (cells.tidy(column).is_null() for column in columns))
        self.blanks.append(blank)

    def add_rows(self, rows: Iterable[Sequence[str | None]]) -> None:
        """Take ``rows``, which may leave out cells at their ends."""
        rows = iter(rows)
        while part := list(islice(rows, _PART_ROWS)):
            width = max(*map(len, part), *(place + 1 for place in self.places.values()))
            padded = ([*row, *[None] * (width - len(row))] for row in part)
            self.add([pa.array(column, pa.string()) for column in zip(*padded, strict=True)])

    def finish(self, order: np.ndarray | None = None) -> Table:
        """The rows so far, in ``order``, without blank rows and repeats of the header."""
        table = pa.table({key: cells.join(self.parts.pop(key)) for key in self.places})
        blank = cells.join(self.blanks)
        if order is not None:
            table, blank = table.take(order), blank.take(order)
        if pc.any(blank).as_py():
            table = table.filter(pc.invert(blank))
        size = len(table)
        table = self._without_headers(table)
        return Table(table, skipped={"title": self.titles, "repeated header": size - len(table)})

    def _without_headers(self, table: pa.Table) -> pa.Table:
        """Exports that were joined each bring their header."""
        users, items = table["user"], table["item"]
        if not (self.header and users.type == items.type == pa.string()):
            return table
        user, item = (self.header[self.places[role]].strip() for role in ("user", "item"))
        if pc.any(pc.and_(pc.equal(users, item), pc.equal(items, user))).as_py():
            raise ValueError(
                f"a later header has {user!r} and {item!r} the other way round: "
                "read each export by itself, and add the logs"
            )
        again = pc.and_(pc.equal(users, user), pc.equal(items, item))
        return table.filter(pc.invert(again.fill_null(False))) if pc.any(again).as_py() else table


def _require_single_items(rows: Sequence[Row]) -> None:
    """Raise if the second cell of a row is a list of numbers, which would pass for one ID."""
    for row in rows:
        if len(row) > 1 and re.fullmatch(r"\d+([ ,]+\d+){2,}", row[1].strip()):
            raise ValueError(
                f'{row[1][:40]!r} could be several items: set format="lists" if spaces part them, '
                "or user=0 and item=1 if it is one"
            )
