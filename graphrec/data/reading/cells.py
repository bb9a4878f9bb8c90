"""Columns of text cells, and the IDs and numbers that they spell."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.reading.numbering import number, raw

_SPACE = r"[\pZ\t-\r\x1c-\x1f\x85]"
_ROUNDED = r"\d(?:[.,]\d+)?[eE]\+\d\d$"
_ZEROS = r"(?:\.0+|,00?)"
_INTEGER = rf"(0|-?[1-9]\d*){_ZEROS}?"
# What databases, data frames and spreadsheets write for a missing number. NA is left out, as it is
# also an ordinary code.
_NO_ID = r"(?i:null|none|nan|#?n/a|<na>)|\\N"
_TOTAL = r"(?i:(?:grand )?totals?:?)"
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. The same
# mark shields what `read` would trim, drop or take for a number, and IDs with such a mark already.
_START = rf"'*(?:[=+\-@]|{_SPACE}|{_ROUNDED}|(?:\d+{_ZEROS}|{_NO_ID}|{_TOTAL})$)"
_END = rf"{_SPACE}'*"
_NO_NUMBER = r"(?i)^(#?n/?a|null|none|\\N|-|)$"


def shield(ids: pa.Array) -> pa.Array:
    """IDs as they are written to CSV: text to a spreadsheet, and unchanged to ``read``."""
    ids = pc.replace_substring_regex(ids, f"^({_START})", r"'\1")
    return pc.replace_substring_regex(ids, f"({_END})$", r"\1'")


def _unshield(text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(text, f"^'({_START})", r"\1")
    return pc.replace_substring_regex(text, f"({_END})'$", r"\1")


def tidy(cells: pa.Array) -> pa.Array:
    """Text without outer spaces, and null if blank; or integers, if that loses nothing."""
    if (integers := _plain_integers(cells)) is not None:
        return integers
    if raw(cells).view(np.int8).min(initial=127) <= ord(" "):  # a space, or a byte past ASCII
        cells = pc.utf8_trim_whitespace(cells)
    blank = pc.equal(cells, "")
    return pc.if_else(blank, None, cells) if blank.true_count else cells


def _plain_integers(cells: pa.Array) -> pa.Array | None:
    """The common case of digits alone, which is quick to check and halves the memory needed."""
    digits = raw(cells)
    if cells.null_count or not len(digits) or digits.max() > ord("9") or digits.min() < ord("0"):
        return None
    try:
        integers = cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:  # a blank, or a number past the range of int64
        return None
    shortest, longest = len(str(integers.min())), len(str(integers.max()))
    if longest < 10:
        integers = integers.astype(np.int32)
    # With a leading zero, the text is longer than its number: 007 is not 7.
    more = sum(np.count_nonzero(integers >= 10**n) for n in range(shortest, longest))
    return pa.array(integers) if shortest * len(integers) + more == len(digits) else None


def join(parts: list[pa.Array]) -> pa.ChunkedArray:
    """One column from its parts, in a type that holds them all."""
    types = {part.type for part in parts}
    if len(types) > 1:
        types = {pa.int64() if types == {pa.int32(), pa.int64()} else pa.string()}
    common = types.pop() if types else pa.bool_()
    return pa.chunked_array([part.cast(common) for part in parts], common)


def without_total(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Users with null for a last one called ``Total``, which is a spreadsheet's row of sums."""
    if (
        re.fullmatch(_TOTAL, str(cells[-1]))
        and pc.index(cells, cells[-1]).as_py() == len(cells) - 1
    ):
        cells = pa.chunked_array([*cells[:-1].chunks, pa.nulls(1, cells.type)])
    return cells


def without_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """IDs with null in place of ``NULL``, ``NaN`` and the like, if all others are integers."""
    if not pa.types.is_string(cells.type):
        return cells
    for part in (cells[:100], cells):
        seen = part.unique()
        if pc.match_substring_regex(seen, f"^({_INTEGER}|{_NO_ID})$").false_count:
            return cells
    words = seen.filter(pc.match_substring_regex(seen, f"^({_NO_ID})$"))
    if not len(words) or len(words) == len(seen) - seen.null_count:
        return cells
    return pc.if_else(pc.is_in(cells, words), None, cells)


def to_ids(cells: pa.ChunkedArray) -> Any:
    """The IDs in a column without nulls: integers if that loses nothing, and otherwise text."""
    if pa.types.is_integer(cells.type):
        return cells.to_numpy()
    codes, text = number(cells)
    marked = first_match(text, f"^['=]|'$|^{_ROUNDED}")
    if marked:
        if rounded := first_match(text, f"^{_ROUNDED}"):
            raise ValueError(
                f"a spreadsheet has rounded the ID {rounded}, so different IDs may have merged: "
                "export the column again as text"
            )
        text = pc.replace_substring_regex(text, r'^="(.*)"$', r"\1")  # how exports protect 007
    if (integers := _to_integers(text)) is not None:
        return integers.to_numpy()[codes]
    if marked:
        encoded = _unshield(text).dictionary_encode()
        codes, text = encoded.indices.to_numpy()[codes], encoded.dictionary
    return pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays(codes, text, safe=False))


def _to_integers(text: pa.Array) -> pa.Array | None:
    """``text`` as ``int64`` if each cell is like ``7`` or ``17850.0``; otherwise ``None``."""
    for part in (text[:1], text):
        if pc.match_substring_regex(part, f"^{_INTEGER}$").false_count:
            return None
    try:
        return pc.replace_substring_regex(text, f"{_ZEROS}$", "").cast(pa.int64())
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
