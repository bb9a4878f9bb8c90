"""Tables of other libraries as pandas frames."""

from typing import Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa


def as_pandas(table: Any) -> Any:
    """A pandas frame for a pandas, Polars or Arrow ``table``. Any other object stays as it is."""
    if isinstance(table, pd.DataFrame):
        return table
    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return table
    return of_arrow(frame.lazy().collect().to_arrow())


def of_arrow(table: pa.Table) -> pd.DataFrame:
    """The columns of ``table``. Integers stay exact beside nulls, which would make them floats."""
    named = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame({name: to_series(column) for name, column in named}, copy=False)


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """One column of :func:`of_arrow`."""
    if pa.types.is_integer(column.type) and column.null_count:
        return pd.Series(pd.arrays.ArrowExtensionArray(column)).astype(_nullable(column.type))
    if pa.types.is_nested(column.type) and "string_view" in str(column.type):
        return pd.Series(column.to_pylist(), dtype=object)  # which to_pandas does not take
    return column.to_pandas(date_as_object=False, integer_object_nulls=True)


def _nullable(integer: pa.DataType) -> Any:
    return str(integer).replace("uint", "UInt").replace("int", "Int")
