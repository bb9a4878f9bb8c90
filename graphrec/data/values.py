"""One column of attributes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

Type = Literal["category", "number", "vector", "text"]


@dataclass(frozen=True, eq=False)
class Column:
    """The ``values`` that some IDs have, each beside the number of its ID among ``owners``.

    Attributes:
        values: Objects for categories and text, and ``float64`` for numbers.
        vectors: ``float32 [values, width]``: a vector column's own, or those of encoded text.
        encoder: The sentence-transformers model that made the vectors.
    """

    type: Type
    owners: np.ndarray
    values: np.ndarray
    vectors: np.ndarray | None = None
    encoder: str | None = None

    @property
    def whole(self) -> np.ndarray:
        """For a column of numbers, a mask of those that could be codes."""
        return (self.values % 1 == 0) & (abs(self.values) < 2**53)

    @property
    def form(self) -> str:
        """What it holds, in words. Columns of one form can be joined."""
        if self.encoder is not None:
            return f"text for the encoder {self.encoder!r}"
        if self.vectors is not None:
            return f"vectors of {self.vectors.shape[1]} numbers"
        return {"category": "categories", "number": "numbers"}.get(self.type, "text")

    def renumbered(self, numbers: np.ndarray) -> "Column":
        """The same, among other IDs."""
        return replace(self, owners=numbers[self.owners])

    def take(self, rows: np.ndarray) -> "Column":
        """Only these values."""
        vectors = None if self.vectors is None else self.vectors[rows]
        return replace(self, owners=self.owners[rows], values=self.values[rows], vectors=vectors)

    def distinct(self) -> "Column":
        """Without the values that their ID has had before."""
        pairs = pd.DataFrame({"id": self.owners, "value": pd.factorize(self.values)[0]})
        return self.take(~pairs.duplicated().to_numpy())

    def as_categories(self) -> "Column":
        """A column of numbers, with each as a name."""
        if self.type != "number":
            return self
        values = self.values.astype(np.int64) if self.whole.all() else self.values
        return Column("category", self.owners, values.astype(object))

    def then(self, later: "Column", named: np.ndarray, replacing: bool, name: str) -> "Column":
        """This column, brought up to date by a ``later`` table of the IDs ``named``."""
        types = {self.type, later.type}
        stale = named if replacing else named[:0] if types == {"category"} else later.owners
        kept = self.take(~np.isin(self.owners, stale))
        if not (len(kept.owners) and len(later.owners)):
            return later if len(later.owners) else kept
        if types == {"category", "number"}:
            kept, later = kept.as_categories(), later.as_categories()
        if kept.form != later.form:
            raise ValueError(
                f"the column {name!r} holds {kept.form} in one table and {later.form} in the "
                "other: give both in the same way"
            )
        owners, values = np.append(kept.owners, later.owners), np.append(kept.values, later.values)
        both = replace(later, owners=owners, values=values)
        if kept.vectors is not None and later.vectors is not None:
            return replace(both, vectors=np.vstack([kept.vectors, later.vectors]))
        return both.distinct() if both.type == "category" else both
