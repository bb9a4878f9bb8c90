"""Rows and attributes as the Arrow tables of a saved folder, and back."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.attributes import Attributes
from graphrec.data.features import Lexicon
from graphrec.data.signals import Signals
from graphrec.data.times import Times
from graphrec.data.values import Column
from graphrec.data.vocabulary import Vocabulary, spelling

_NOTES = b"graphrec"


def of_rows(
    users: np.ndarray, items: np.ndarray, times: Times | None, signals: Signals | None = None
) -> pa.Table:
    """Users, items and kinds are numbers. The names of the kinds are in the table's notes."""
    table = {"user": users, "item": items} | ({"time": times.to_series()} if times else {})
    if signals is None:
        return pa.table(table)
    notes = {"names": signals.names, "source": signals.source}
    return pa.table(table | signals.columns, metadata={_NOTES: json.dumps(notes)})


def to_rows(rows: pa.Table) -> tuple[np.ndarray, np.ndarray, Times | None, Signals | None]:
    """The inverse of :func:`of_rows`."""
    times = signals = None
    if "time" in rows.column_names:  # Not `Times.of`, whose checks may be stricter than they were.
        zone = getattr(rows["time"][:0].to_pandas().dtype, "tz", None)
        times = Times(rows["time"].to_numpy(), zone)
    if notes := _notes(rows):
        names = set(rows.column_names) - {"user", "item", "time"}
        own: dict[str, Any] = {name: np.array(rows[name]) for name in names}
        signals = Signals(**own, names=tuple(notes["names"]), source=notes["source"])
    return rows["user"].to_numpy(), rows["item"].to_numpy(), times, signals


def of_attributes(attributes: Attributes | None, lexicon: Lexicon | None) -> pa.Table:
    """A row for each ID, with a list of its values in each column."""
    if attributes is None or lexicon is None:
        return pa.table({"id": pa.array([], pa.int64())})
    table, described = attributes.ids.to_arrow(), []
    for number, (name, column) in enumerate(attributes.columns.items()):
        column = column.take(column.owners.argsort(kind="stable"))
        ptr = column.owners.searchsorted(np.arange(len(table) + 1))
        values = column.values
        if values.dtype == object:
            values = pa.array(map(spelling, values), pa.large_string())
        table = table.append_column(f"values {number}", pa.LargeListArray.from_arrays(ptr, values))
        width = None
        if column.vectors is not None:
            width = int(column.vectors.shape[1])
            vectors = pa.LargeListArray.from_arrays(ptr * width, column.vectors.ravel())
            table = table.append_column(f"vectors {number}", vectors)
        described.append({"name": name, "type": column.type, "width": width, "by": column.encoder})
    notes = {"key": attributes.key, "columns": described, "lexicon": lexicon.to_json()}
    return table.replace_schema_metadata({_NOTES: json.dumps(notes)})


def to_attributes(table: pa.Table) -> tuple[Attributes, Lexicon] | None:
    """The inverse of :func:`of_attributes`."""
    if not (notes := _notes(table)):
        return None
    columns = {}
    for number, about in enumerate(notes["columns"]):
        lists = table[f"values {number}"].combine_chunks()
        owners, values = np.array(pc.list_parent_indices(lists)), np.array(lists.flatten())
        column = Column(about["type"], owners, values, None, about["by"])
        if about["width"] is not None:
            vectors = np.array(pc.list_flatten(table[f"vectors {number}"]))
            column = replace(column, vectors=vectors.reshape(-1, about["width"]))
        columns[about["name"]] = column
    attributes = Attributes(Vocabulary.from_arrow(table), columns, notes["key"])
    return attributes, Lexicon.from_json(notes["lexicon"])


def _notes(table: pa.Table) -> Any:
    return json.loads((table.schema.metadata or {}).get(_NOTES, b"{}"))
