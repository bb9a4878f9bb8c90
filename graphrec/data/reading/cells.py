"""Columns of text cells, and the IDs and numbers that they spell."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. An
# apostrophe also shields outer spaces from being trimmed, and must itself be shielded there.
_START, _END = r"'*[=+\-@ \t\r\n]", r"[ \t\r\n]'*"
_NO_NUMBER = r"(?i)^(#?n/?a|null|none|\\N|-|)$"


def shield(one: Any) -> Any:
    """An ID as it is written to CSV: text to a spreadsheet, and unchanged to ``read``."""
    if not isinstance(one, str):
        return one
    return re.sub(rf"({_END})\Z", r"\1'", re.sub(f"^({_START})", r"'\1", one))


def tidy(cells: pa.Array) -> pa.Array:
    """Text without outer spaces, and null if blank; or integers, if that loses nothing."""
    if (integers := _plain_integers(cells)) is not None:
        return integers
    cells = pc.utf8_trim_whitespace(cells)
    blank = pc.equal(cells, "")
    return pc.if_else(blank, None, cells) if blank.true_count else cells


def _plain_integers(cells: pa.Array) -> pa.Array | None:
    """The common case of digits alone, which is quick to check and halves the memory needed."""
    if cells.null_count or not pc.all(pc.ascii_is_decimal(cells[:1])).as_py():
        return None
    lengths = pc.binary_length(cells)
    longest = pc.max(lengths).as_py()
    if longest > 18 or pc.ascii_is_decimal(cells).false_count:
        return None
    integers = cells.cast(pa.int32() if longest < 10 else pa.int64())
    least = np.array([0, 0, *10 ** np.arange(1, 18)]).take(lengths.to_numpy())
    return None if (integers.to_numpy() < least).any() else integers  # 007 is not 7


def join(parts: list[pa.Array]) -> pa.ChunkedArray:
    """One column from its parts, in a type that holds them all."""
    types = {part.type for part in parts}
    common = next((t for t in (pa.string(), pa.int64(), pa.int32()) if t in types), pa.bool_())
    return pa.chunked_array([part.cast(common) for part in parts], common)


def to_ids(cells: pa.ChunkedArray) -> Any:
    """The IDs in a column without nulls: integers if that loses nothing, and otherwise text."""
    if pa.types.is_integer(cells.type):
        return cells.to_numpy()
    codes, distinct = pd.factorize(pd.arrays.ArrowExtensionArray(cells))
    text = pa.array(distinct)
    if rounded := first_match(text, r"^\d[.,]\d+[eE]\+\d\d$"):
        raise ValueError(
            f"a spreadsheet has rounded the ID {rounded}, so different IDs may have merged: "
            "export the column again as text"
        )
    text = pc.replace_substring_regex(text, r'^="(.*)"$', r"\1")  # how exports protect 007
    text = pc.replace_substring_regex(text, f"^'({_START})", r"\1")
    text = pc.replace_substring_regex(text, f"({_END})'$", r"\1")
    if (integers := to_integers(text)) is not None:
        return integers.to_numpy()[codes]
    merged, ids = pd.factorize(text.to_pandas())
    return pd.Categorical.from_codes(merged[codes], ids)


def to_integers(text: pa.Array | pa.ChunkedArray) -> Any:
    """``text`` as ``int64`` if each cell is like ``7`` or ``17850.0``; otherwise ``None``."""
    if pc.all(pc.match_substring_regex(text, r"^(0|-?[1-9]\d*)(\.0+)?$")).as_py() is not True:
        return None
    try:
        return pc.replace_substring_regex(text, r"\.0+$", "").cast(pa.int64())
    except pa.ArrowInvalid:  # past the range of int64
        return None


def to_floats(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """``cells`` as ``float64``. ``4,5`` is 4.5, but ``4,500`` could be either and is refused."""
    if pa.types.is_string(cells.type):
        cells = pc.if_else(pc.match_substring_regex(cells, _NO_NUMBER), None, cells)
        cells = pc.replace_substring_regex(cells, r"^([-+]?\d+),(\d\d?|\d{4,})$", r"\1.\2")
    return cells.cast(pa.float64(), safe=False)


def first_match(text: pa.Array | pa.ChunkedArray, pattern: str) -> str | None:
    """The first cell that matches ``pattern``."""
    found = text.filter(pc.match_substring_regex(text, pattern))
    return found[0].as_py() if len(found) else None
