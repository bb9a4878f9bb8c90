"""Which items each person may get."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import arrays
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.serving.arguments import known_numbers, require_pairs

#: Up to this share of the catalogue, scoring the allowed items alone beats masking the rest.
FEW = 1 / 32


class Filters(NamedTuple):
    """The items that may be listed, in at most one of three forms; and those that may not.

    Attributes:
        hidden: Each person's items to leave out.
        allowed: A mask of the catalogue.
        shared: The distinct numbers of a few items.
        own: Each person's candidates, with any repeats.
    """

    hidden: Ragged | None = None
    allowed: Tensor | None = None
    shared: Tensor | None = None
    own: Ragged | None = None

    @classmethod
    def of(
        cls,
        allow: Any,
        deny: Any,
        matching: np.ndarray | None,
        people: Collection[Any],
        items: Vocabulary,
        role: str,
    ) -> "Filters":
        """From a caller's arguments. An unknown ID needs no filter, as it is never recommended.

        Args:
            matching: A mask of the items that meet ``where``.
            role: The column that names the ``people`` in a table of pairs.
        """
        if allow is None and deny is None and matching is None:
            return cls()
        allow, deny = (
            _numbered(*named, people, items, role) for named in (("allow", allow), ("deny", deny))
        )
        hidden, deny = (deny, None) if isinstance(deny, Ragged) else (None, deny)

        def passes(numbers: np.ndarray) -> np.ndarray:
            kept = np.ones(len(numbers), bool) if matching is None else matching[numbers]
            return kept if deny is None else kept & ~np.isin(numbers, deny)

        if isinstance(allow, Ragged):
            return cls(hidden, own=allow.where(torch.from_numpy(passes(allow.values.numpy()))))
        if allow is not None:
            allow = arrays.distinct(allow[passes(allow)])
            if len(allow) <= FEW * len(items):
                return cls(hidden, shared=torch.from_numpy(allow))
            mask = np.zeros(len(items), bool)
            mask[allow] = True
        elif deny is None and matching is None:
            return cls(hidden)
        else:
            mask = np.ones(len(items), bool) if matching is None else matching.copy()
            mask[[] if deny is None else deny] = False
        if np.count_nonzero(mask) <= FEW * len(items):
            return cls(hidden, shared=torch.from_numpy(np.flatnonzero(mask)))
        return cls(hidden, torch.from_numpy(mask))

    def hiding(self, more: Ragged | None) -> "Filters":
        """The same, with ``more`` left out."""
        return self if more is None else self._replace(hidden=more.beside(self.hidden))

    def select(self, rows: Tensor) -> "Filters":
        """Those of the people ``rows``."""
        hidden, own = (None if x is None else x.select(rows) for x in (self.hidden, self.own))
        return self._replace(hidden=hidden, own=own)


def _numbered(name: str, given: Any, people: Collection[Any], items: Vocabulary, role: str) -> Any:
    """The known items of a list as an array, or of a table of pairs as a row for each person."""
    if given is None:
        return None
    given = given.to_frame() if isinstance(given, Interactions) else as_pandas(given)
    if isinstance(given, pd.DataFrame):
        require_pairs(given, name, role)
        return _pairs(given[role], given["item"], people, items)
    advice = f"for each {role}'s own, give a DataFrame with the columns '{role}' and 'item'"
    return known_numbers(name, given, items, "item", advice)


def _pairs(owners: pd.Series, ids: pd.Series, people: Collection[Any], items: Vocabulary) -> Ragged:
    asked, places = Vocabulary.encode(people)
    rows, numbers = asked.numbers(owners), items.numbers(ids)
    kept = (rows >= 0) & (numbers >= 0)
    # A last row with no items stands for people whose ID is missing, who are numbered -1.
    pairs = Ragged.from_pairs(torch.tensor(rows[kept]), torch.tensor(numbers[kept]), len(asked) + 1)
    return pairs.select(torch.from_numpy(places % len(pairs)))
