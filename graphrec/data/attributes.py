"""Attributes of items or of users: categories, numbers, vectors and text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from graphrec.checks import option
from graphrec.data import columns, text, values
from graphrec.data.values import Column
from graphrec.data.vocabulary import Vocabulary, spelling

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Terms(NamedTuple):
    """The categories and words of a table, which are the attribute nodes of its graph.

    Attributes:
        keys: What each is matched by, in any table.
        labels: Each one's ID in a graph.
        counts: ``[ids, terms]``: how often each ID has it.
    """

    keys: pd.Index
    labels: pd.Index
    counts: "csr_array"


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
        free_text: str | int | Sequence[str | int] = (),
        encoder: str | os.PathLike[str] | None = None,
        like: "Attributes | None" = None,
        usual: str | None = None,
    ) -> "Attributes":
        """The attributes in a frame or a file, whose IDs are those of a ``role``.

        Args:
            like: An earlier table. Columns that it has are read as they were there.
            usual: A further name that the column of IDs may have.
        """
        hints = [name for name in (like and like.key, usual) if name]
        if isinstance(table, str | os.PathLike):
            from graphrec.data.reading.catalogues import read_catalogue

            table = read_catalogue(table, role, key, hints)
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"attributes must be a DataFrame or a path, not {type(table).__name__}")
        if table.index.name is not None and table.index.name not in table.columns:
            found = columns.keys([table.index.name], role, key, hints)
            table = table.reset_index() if found else table
        names = list(table.columns)
        place = columns.find_key(names, role, key, hints)
        ids, owners = Vocabulary.encode(table.iloc[:, place])
        ids.require_storable()
        named = [free_text] if isinstance(free_text, str | int) else free_text
        prose = {columns.find(names, "text", name) for name in named}
        if encoder is not None and not prose:
            raise ValueError(f"{option('encoder')} needs {option('text')} to name what it encodes")

        read: dict[str, Column] = {}
        for at in (at for at in range(len(names)) if at != place or at in prose):
            name = str(names[at]).strip()
            name, before = like._named(name) if like else (name, None)
            if _named(name, read) is not None:
                raise ValueError(f"two columns are called {name!r}: rename one")
            cells = table.iloc[:, at].set_axis(owners)[owners >= 0]
            wanted = "text" if at in prose else before and before.type
            read[name] = values.parse(cells, name, wanted, before, role, ids)
            if model := (at in prose and encoder) or (before and before.encoder):
                read[name] = text.encoded(read[name], model)
        return cls(ids, read, str(names[place]))

    def _named(self, name: str) -> tuple[str, Column | None]:
        known = _named(name, self.columns)
        return (name, None) if known is None else (known, self.columns[known])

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
            (name, old), new = self._named(given), column.renumbered(theirs)
            both[name] = new if old is None else both[name].then(new, theirs, replacing, name)
        return Attributes(ids, both, self.key)

    def without(self, names: Sequence[str]) -> "Attributes":
        """The same IDs with none of these columns."""
        gone = {self._named(name)[0] for name in names}
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in gone})

    def to_frame(self) -> pd.DataFrame:
        """A row for each ID. A column has lists if some ID has several values in it."""
        frame = pd.DataFrame({self.key: self.ids.ids})
        for name, column in self.columns.items():
            own = list(column.vectors) if column.type == "vector" else column.values  # type: ignore[arg-type]
            cells = pd.Series(own, column.owners).infer_objects()
            frame[name] = cells.groupby(level=0).agg(list) if cells.index.has_duplicates else cells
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
        keys, labels, parts = [], [], [sparse.csr_array((size, 0), dtype=np.float32)]
        for name, column in self.columns.items():
            if column.type == "text":
                words, counts = text.words(column, size)
                keys += [f"{name.casefold()}:{word}" for word in words]
                labels += [f"{name}:{word}" for word in words]
                parts.append(counts)
            elif column.type == "category" or column.is_whole:
                found, codes = Vocabulary.encode(pd.Series(column.values))
                spelled = pd.Index([f"{name}={spelling(one)}" for one in found.ids], dtype=str)
                alike, distinct = spelled.str.casefold().factorize()
                first = np.unique(alike, return_index=True)[1]
                keys += distinct.tolist()
                # Brand 3 and category 3 are different attributes.
                labels += (spelled if len(self.columns) > 1 else found.ids)[first].tolist()
                entries = np.ones(len(codes), np.float32), (column.owners, alike[codes])
                parts.append(sparse.csr_array(entries, (size, len(distinct))).sign())
        index = pd.Index(labels, tupleize_cols=False)
        return Terms(pd.Index(keys, dtype=str), index, sparse.hstack(parts, "csr"))


def _named(name: str, known: dict[str, Column]) -> str | None:
    return next((other for other in known if other.casefold() == name.casefold()), None)


def joined(
    first: Attributes | None, later: Attributes | None, replacing: bool = False
) -> Attributes | None:
    """:meth:`Attributes.joined`, where either may be missing."""
    return later if first is None else first.joined(later, replacing)
