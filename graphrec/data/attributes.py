"""Attributes of items or of users: categories, numbers, vectors and text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from graphrec.checks import option
from graphrec.data import columns, text
from graphrec.data.reading import catalogues
from graphrec.data.reading.values import Parser
from graphrec.data.values import Column
from graphrec.data.vocabulary import Vocabulary, folded, spelling

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Terms(NamedTuple):
    """The categories, words and whole numbers of a table.

    Attributes:
        keys: What each is matched by, in any table.
        labels: Each one's ID in a graph.
        counts: ``[ids, terms]``: how often each ID has it.
        nodes: A mask of the attribute nodes: all but whole numbers in a column that has others.
            Those still count for a model that learned them before the first other number came.
    """

    keys: pd.Index
    labels: pd.Index
    counts: "csr_array"
    nodes: np.ndarray


@dataclass(frozen=True, eq=False)
class Attributes:
    """A table of what is known about some ``ids``, which need not occur in any log.

    Attributes:
        key: The name of the column of IDs in the caller's table.
    """

    ids: Vocabulary
    columns: dict[str, Column]
    key: str

    @classmethod
    def of(
        cls,
        table: Any,
        role: str,
        key: str | int | None = None,
        free_text: str | int | Sequence[str | int] | None = (),
        encoder: str | os.PathLike[str] | None = None,
        like: "Attributes | None" = None,
        usual: str | None = None,
    ) -> "Attributes":
        """The attributes in a frame or a file, whose IDs are those of a ``role``.

        Args:
            like: An earlier table. Columns that it has are read as they were there.
            usual: A further name that the column of IDs may have.
        """
        if key is None and like is not None and like.key.isdecimal():
            key = int(like.key)  # the earlier table had no header
        hints = [name for name in (like and like.key, usual) if name and not name.isdecimal()]
        frame, place = catalogues.keyed(table, columns.Key(role, key, hints))
        ids, owners = Vocabulary.encode(frame.iloc[:, place])
        ids.require_storable()
        prose = columns.text(list(frame), role, free_text)
        if encoder is not None and not prose:
            raise ValueError(f"{option('encoder')} needs {option('text')} to name what it encodes")

        read: dict[str, Column] = {}
        for at in sorted(set(range(frame.shape[1])) - {place} | prose):
            name, before = _named(str(frame.columns[at]).strip(), like.columns if like else {})
            if _named(name, read)[1] is not None:
                raise ValueError(f"two columns are called {name!r}: rename one")
            if before and not len(before.owners) and before.type != "text":
                before = None  # a column of blanks settles no type
            parser = Parser(name, role, ids, before)
            read[name] = _parse(parser, frame.iloc[:, at], owners, at in prose, encoder)
        return cls(ids, read, str(frame.columns[place]))

    def require_describes(self, ids: Vocabulary, role: str) -> None:
        """Raise unless it says something about some of the ``ids`` of a log."""
        if not self.columns:
            raise ValueError(f"the table has only its {role} column: add a column of attributes")
        if not len(ids) or self.describes(ids).any():
            return
        cause = "all their cells are blank"
        if (self.ids.numbers(ids) < 0).all():
            cause = (
                f"they share no ID, as the log has {ids.ids[:3].tolist()} and the column "
                f"{self.key!r} has {self.ids.ids[:3].tolist()}. Spell them alike, or set "
                f"{option(columns.Key(role).argument)} to another column"
            )
        raise ValueError(f"no {role} of the log has an attribute in this table: {cause}")

    def joined(self, later: "Attributes | None", replacing: bool = False) -> "Attributes":
        """What both tables say. Of an ID's two values, the later holds, but categories add up.

        With ``replacing``, ``later`` replaces all values that its IDs had in its columns.
        """
        if later is None or later is self:
            return self
        ids = self.ids.union(later.ids)
        ours, theirs = ids.numbers(self.ids), ids.numbers(later.ids)
        both = {name: column.renumbered(ours) for name, column in self.columns.items()}
        for given, column in later.columns.items():
            (name, old), new = _named(given, both), column.renumbered(theirs)
            both[name] = new if old is None else old.then(new, theirs, replacing, name)
        return Attributes(ids, both, self.key)

    def without(self, names: Sequence[str]) -> "Attributes":
        """The same IDs with none of these columns."""
        gone = {_named(name, self.columns)[0] for name in names}
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in gone})

    def keeping(self, rows: np.ndarray) -> "Attributes":
        """The table of the IDs with these rising numbers."""
        numbers = np.full(len(self.ids), -1)
        ids, numbers[rows] = self.ids.restrict(rows.copy())
        columns = {name: column.renumbered(numbers) for name, column in self.columns.items()}
        return Attributes(ids, {n: c.take(c.owners >= 0) for n, c in columns.items()}, self.key)

    def to_frame(self) -> pd.DataFrame:
        """A row for each ID. A column has lists if some ID has several values in it."""
        frame = pd.DataFrame({self.key: self.ids.ids})
        for name, column in self.columns.items():
            vectors = column.vectors if column.type == "vector" else None
            cells = pd.Series(column.values if vectors is None else list(vectors), column.owners)
            several = cells.index.has_duplicates
            frame[name] = cells.groupby(level=0).agg(list) if several else cells.infer_objects()
        return frame

    def describes(self, ids: Any) -> np.ndarray:
        """A mask of the ``ids`` that have any attribute."""
        return self._described[self.ids.numbers(ids)]

    @cached_property
    def _described(self) -> np.ndarray:
        described = np.zeros(len(self.ids) + 1, dtype=bool)  # The last is for unknown IDs.
        for column in self.columns.values():
            described[column.owners] = True
        return described

    @cached_property
    def terms(self) -> Terms:
        """Categories, whole numbers (which may be codes) and words. Case does not count."""
        from scipy import sparse

        size = len(self.ids) + 1  # The last row is that of unknown IDs.
        keys: list[str] = []
        labels: list[Any] = []
        nodes, parts = [], [sparse.csr_array((size, 0), dtype=np.float32)]
        named = {name: column for name, column in self.columns.items() if column.type != "vector"}
        for name, column in named.items():
            is_text = column.type == "text"
            own, counts = text.words(column, size) if is_text else _names(column, size)
            spelled = [f"{name}{':' if is_text else '='}{spelling(one)}" for one in own]
            keys += map(str.lower if is_text else folded, spelled)
            # Brand 3 and category 3 are different attributes.
            labels += spelled if is_text or len(named) > 1 else own
            nodes += [column.type != "number" or column.whole.all()] * len(own)
            parts.append(counts)
        counts = sparse.hstack(parts, "csr")
        return Terms(pd.Index(keys, dtype="str"), pd.Index(labels), counts, np.array(nodes, bool))


def _parse(
    parser: Parser, cells: pd.Series, owners: np.ndarray, is_text: bool, encoder: Any
) -> Column:
    given, before = cells.notna().to_numpy() & (owners >= 0), parser.like
    if not (is_text or (before and before.type == "text")):
        return parser.column(cells[given], owners[given])
    column = parser.text(cells[given], owners[given])
    model = (is_text and encoder) or (before and before.encoder)
    return text.encoded(column, model) if model else column


def _names(column: Column, size: int) -> tuple[list[Any], "csr_array"]:
    """:func:`text.words` for categories or whole numbers, each under its first spelling."""
    from scipy.sparse import csr_array

    column = column.take(column.whole).as_categories() if column.type == "number" else column
    found, codes = Vocabulary.encode(column.values)
    alike, _ = pd.Index([folded(str(spelling(one))) for one in found.ids.tolist()]).factorize()
    first = np.unique(alike, return_index=True)[1]
    entries = np.ones(len(codes), np.float32), (column.owners, alike[codes])
    return found.ids[first].tolist(), csr_array(entries, (size, len(first))).sign()


def _named(name: str, known: dict[str, Column]) -> tuple[str, Column | None]:
    """The name and column that ``known`` has for ``name``, whatever its case."""
    found = (pair for pair in known.items() if pair[0].casefold() == name.casefold())
    return next(found, (name, None))


def joined(
    first: Attributes | None, later: Attributes | None, replacing: bool = False
) -> Attributes | None:
    """:meth:`Attributes.joined`, where either may be missing."""
    return later if first is None else first.joined(later, replacing)
