"""Conditions on the attributes of items."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.checks import option
from graphrec.data.attributes import Attributes
from graphrec.data.reading.conditions import Condition
from graphrec.data.values import Column
from graphrec.data.vocabulary import Vocabulary, spelling

#: The latest conditions whose answers are kept, in one byte an item each.
KEPT = 64
_OPPOSITES = {"!=": "==", "not in": "in"}


class Where:
    """Tells which of the ``items`` meet conditions on a ``table``. Threads can share it."""

    def __init__(self, table: Attributes | None, items: Vocabulary) -> None:
        # Caches of methods would keep a replaced recommender alive until the next collection.
        self._meeting = lru_cache(KEPT)(partial(_meeting, _Cells(table, items)))

    def __call__(self, given: str | Sequence[str] | None) -> np.ndarray | None:
        """A mask of the items that meet all conditions, not to be changed; ``None`` if none."""
        masks = [self._meeting(one.text) for one in Condition.several(given, "where")]
        return reduce(np.logical_and, masks) if masks else None


class _Cells:
    """The columns of a table as conditions read them, each made on first use."""

    def __init__(self, table: Attributes | None, items: Vocabulary) -> None:
        self.table, self.items = table, items
        self.read: dict[str, tuple[pa.ChunkedArray, np.ndarray, np.ndarray]] = {}

    def of(self, condition: Condition) -> tuple[pa.ChunkedArray, np.ndarray, np.ndarray]:
        """The distinct values of its column; and for each cell, its value's place and its item."""
        if self.table is None:
            raise ValueError(
                f"{option('where')} reads the attributes of items, and there are none: fit to "
                "log.with_attributes(...), or give their table to add_items"
            )
        if (name := str(condition.column).strip("'\"").casefold()) not in self.read:
            column = _column(self.table, name, condition)
            owners = self.items.numbers(self.table.ids)[column.owners]
            places, values = pd.factorize(column.values)
            self.read[name] = pa.chunked_array([_arrow(values)]), places, owners
        return self.read[name]


def _meeting(cells: _Cells, text: str) -> np.ndarray:
    """An item passes if any of its values does; for ``!=``, if none passes ``==``."""
    condition = Condition.parse(text)
    values, places, owners = cells.of(condition)
    if isinstance(periods := condition.periods, list) and not all(one.is_day for one in periods):
        raise ValueError(f"attributes keep only the day: leave the time of day out of {text!r}")
    operator = _OPPOSITES.get(condition.operator, condition.operator)
    asked = replace(condition, operator=operator, values=list(map(_meant, condition.values)))
    mask = np.zeros(len(cells.items) + 1, bool)  # The last is for items that are only described.
    mask[owners[asked.holds(values).to_numpy()[places]]] = True
    return ~mask[:-1] if condition.operator in _OPPOSITES else mask[:-1]


def _meant(value: str) -> str:
    """In quotes, ``black tea`` is not taken for a slip on a day when only ``tea`` is in stock."""
    return value if set(value) & set(',|"') else f'"{value.strip()}"'


def _column(table: Attributes, name: str, condition: Condition) -> Column:
    usable = {own: column for own, column in table.columns.items() if column.type != "vector"}
    for own, column in usable.items():
        if own.casefold() == name:
            return column
    raise ValueError(
        f"the condition {condition.text!r} names no attribute that can be compared: "
        f"the items have {list(usable)}"
    )


def _arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == object:
        return pa.array(map(spelling, values), pa.string())
    # Fractions that came as float32 go back to it, in which 3.7 is not above 3.7.
    single = values.astype(np.float32)
    return pa.array(single if (values % 1).any() and (single == values).all() else values)
