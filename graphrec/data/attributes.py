"""Attributes of items, such as genres or brands."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphrec.data import columns
from graphrec.data.arrays import distinct
from graphrec.data.vocabulary import Vocabulary, spelling


@dataclass(frozen=True, eq=False)
class Attributes:
    """Pairs of an item and an attribute, in the columns ``item`` and ``attribute``."""

    pairs: pd.DataFrame

    @classmethod
    def of(cls, frame: pd.DataFrame, item: str | int | None) -> "Attributes":
        """Every column of ``frame`` but the item's holds attributes, singly or in lists."""
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"attributes must be a DataFrame, not {type(frame).__name__}")
        key = columns.find(list(frame.columns), "item", item)
        others = [place for place in range(frame.shape[1]) if place != key]
        if not others:
            raise ValueError("the frame has only an item column: add a column of attributes")
        parts = []
        for place in others:
            part = frame.iloc[:, [key, place]].set_axis(["item", "attribute"], axis=1)
            part = part.explode("attribute").dropna()
            if len(others) > 1:  # brand 3 and category 3 are different attributes
                prefix = f"{frame.columns[place]}="
                part["attribute"] = [f"{prefix}{spelling(one)}" for one in part["attribute"]]
            parts.append(part)
        return cls(pd.concat(parts, ignore_index=True))

    def __add__(self, other: "Attributes") -> "Attributes":
        if other is self:
            return self
        return Attributes(pd.concat([self.pairs, other.pairs]).drop_duplicates(ignore_index=True))

    def edges(self, items: Vocabulary) -> tuple[np.ndarray, Vocabulary]:
        """The distinct pairs of ``items`` as sorted ``[2, pairs]``, and their attributes."""
        owners = items.numbers(self.pairs["item"])
        names, numbers = Vocabulary.encode(self.pairs["attribute"])
        known = (owners >= 0) & (numbers >= 0)
        names, numbers = names.restrict(numbers[known])
        width = max(len(names), 1)
        return np.stack(np.divmod(distinct(owners[known] * width + numbers), width)), names
