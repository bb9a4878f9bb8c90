"""Exact times: numbers as they are, and dates in one format for a whole column."""

import uuid
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.data import dates
from graphrec.data.arrays import interleave


@dataclass(frozen=True, eq=False)
class Times:
    """``int64``, ``float64`` or ``datetime64`` values. Dates with a ``zone`` are held in UTC.

    Attributes:
        counted_in: If the values are positions, a mark of the source in which they count. They
            say nothing about the order of two sources.
    """

    values: np.ndarray
    zone: tzinfo | None = None
    counted_in: uuid.UUID | None = None

    @classmethod
    def positions(cls, values: np.ndarray) -> "Times":
        """Times that are places in a file or in a history."""
        return cls(values, None, uuid.uuid4())

    @classmethod
    def of(cls, column: pd.Series) -> "Times":
        """A copy of ``column``, which holds numbers, dates or text that spells them."""
        if missing := int(column.isna().sum()):
            raise dates.missing_times(missing)
        if not len(column) and column.dtype.kind not in "iufM":
            return cls(np.empty(0, dtype=np.int64))
        if column.dtype.kind not in "iufM":
            column = dates.parse(pa.array(column.astype(str), pa.string()))
        if column.dtype.kind == "M":
            zone = column.dt.tz
            return cls(np.array(column if zone is None else column.dt.tz_convert(None)), zone)
        if column.dtype.kind == "u" and len(column) and column.max() >= 2**63:
            raise ValueError(f"the time {column.max()} is too large: use a coarser unit")
        return cls(np.array(column, dtype=np.float64 if column.dtype.kind == "f" else np.int64))

    @property
    def kind(self) -> str:
        """Times can be compared only with times of the same kind."""
        if self.values.dtype.kind != "M":
            return "numbers"
        return "dates without a zone" if self.zone is None else "dates with a zone"

    def take(self, rows: np.ndarray | slice) -> "Times":
        """The times of ``rows``."""
        return replace(self, values=self.values[rows])

    def require_comparable(self, other: "Times") -> None:
        """Raise unless these times and ``other`` can stand in one log."""
        if self.kind != other.kind:
            raise ValueError(
                f"one log's times are {self.kind} and the other's are {other.kind}: "
                "convert one with pandas.to_datetime"
            )
        if self.kind == "numbers":
            dates.require_one_unit(self.values.max(), other.values.max())

    def __add__(self, other: "Times") -> "Times":
        return self.merge(other, np.repeat([True, False], [len(self.values), len(other.values)]))

    def merge(self, other: "Times", from_us: np.ndarray) -> "Times":
        """These times where the mask ``from_us`` is set, and those of ``other`` elsewhere.

        Positions from another source count on from the last of these times.
        """
        self.require_comparable(other)
        if self.counted_in != other.counted_in:
            later = other.values + max(self.values.max() + 1 - other.values.min(), 0)
            return Times.positions(interleave(from_us, self.values, later))
        return replace(self, values=interleave(from_us, self.values, other.values))

    def to_series(self) -> pd.Series:
        """The times as the caller gave them."""
        series = pd.Series(self.values, copy=True)
        return (
            series if self.zone is None else series.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        )
