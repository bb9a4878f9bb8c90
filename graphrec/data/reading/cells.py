"""Columns of text cells, and the IDs and numbers that they spell."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.checks import option
from graphrec.data.arrays import compact
from graphrec.data.reading.files import Unsettled

# What stands in place of an ID in a row that is not data. NA is an ordinary code, and Nan a name.
NO_ID = r"(?i:null|none|#?n/a|<na>)|NaN|nan|NAN|\\N|#[A-Z]+(?:/0)?[!?]"
#: What stands for no value.
BLANK = r"(?i:#?n/?a|<na>|nan|null|none|\\N|-|)"
TOTAL = r"(?i:(?:grand |sub[ -]?)?totals?:?)"
COMMENT = r"(?:#+|%+|//)(?:\s.*[^\s\d].*)?"
RULE = r"[-=_*+~:. ]{2,}"
is_comment = re.compile(COMMENT).fullmatch

_SPACE = r"[\pZ\t-\r\x1c-\x1f\x85]"
_ROUNDED = r"\d(?:[.,]\d+)?[eE]\+\d\d$"
_ZEROS = r"(?:\.0+|,00?)"
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. The same
# mark shields what `read` would trim, drop or take for a number, and IDs with such a mark already.
_START = rf"'*(?:[=+\-@]|{_SPACE}|{_ROUNDED}|(?:\d+{_ZEROS}|{NO_ID}|{TOTAL}|{COMMENT}|{RULE})$)"
_END = rf"{_SPACE}'*"
# What no Western word has, and other encodings give when they are taken for Windows-1252.
_GARBLED = r"[À-ÿ]{3}|[^\0-~]{4}|^[^\0-~]{2,}$|[Â-ÅÐÑ][^\0-~À-ÿ]|â[€‚„]|\pL[³¹¾¿]\pL|[\x80-\x9f]"


def shield(ids: pa.Array) -> pa.Array:
    """IDs as they are written to CSV: text to a spreadsheet, and unchanged to ``read``."""
    ids = pc.replace_substring_regex(ids, f"({_END})$", r"\1'")
    return pc.replace_substring_regex(ids, f"^({_START})", r"'\1")


def raw(cells: pa.Array) -> np.ndarray:
    """The bytes of all ``cells``, end to end and without a copy."""
    start, stop = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][[0, len(cells)]]
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[start:stop]


def tidy(cells: pa.Array) -> pa.Array:
    """Text without outer spaces, and null if blank; or integers, which take half the memory."""
    text = raw(cells)
    if len(text) and not cells.null_count and text.min() >= ord("0") and text.max() <= ord("9"):
        with suppress(pa.ArrowInvalid):  # a blank, or a number past the range of int64
            integers = cells.cast(pa.int64()).to_numpy()
            shortest, longest = len(str(integers.min())), len(str(integers.max()))
            integers = integers.astype(np.int32) if longest < 10 else integers
            # With a leading zero, the text is longer than its number: 007 is not 7.
            more = sum(np.count_nonzero(integers >= 10**n) for n in range(shortest, longest))
            if shortest * len(integers) + more == len(text):
                return pa.array(integers)
    if text.view(np.int8).min(initial=127) <= ord(" "):  # a space, or a byte past ASCII
        cells = pc.utf8_trim_whitespace(cells)
    blank = pc.equal(cells, "")
    return pc.if_else(blank, None, cells) if blank.true_count else cells


def join(parts: list[pa.Array]) -> pa.ChunkedArray:
    """One column from its parts, in a type that holds them all."""
    types = {part.type for part in parts if part.null_count < len(part)} or {pa.string()}
    common = types.pop() if len(types) == 1 else _common(types)
    return pa.chunked_array(
        [x.cast(common) if x.null_count < len(x) else pa.nulls(len(x), common) for x in parts],
        common,
    )


def _common(types: set[pa.DataType]) -> pa.DataType:
    """Any other mix goes through text, as it would in a CSV file."""
    types = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types}
    if all(map(pa.types.is_integer, types)):
        return pa.uint64() if pa.uint64() in types else pa.int64()
    if all(map(pa.types.is_timestamp, types)):
        zones, finest = {kind.tz for kind in types}, {kind.unit for kind in types} & {"ns"}
        if len(zones) == 1 or None not in zones:
            return pa.timestamp("ns" if finest else "us", zones.pop() if len(zones) == 1 else "UTC")
    if all(pa.types.is_integer(kind) or pa.types.is_float64(kind) for kind in types):
        return pa.float64()  # The cast refuses an integer that would lose digits.
    return pa.string()


def matches(cells: Any, pattern: str) -> Any:
    """A mask of the ``cells`` that are text of this ``pattern``; if none is, just ``False``."""
    numbered = pa.types.is_dictionary(cells.type)
    text = cells.dictionary if numbered else cells
    found = text.type == pa.string() and pc.match_substring_regex(text, f"^(?:{pattern})$")
    if found is False or not found.true_count:
        return np.False_
    return np.asarray((found.take(cells.indices) if numbered else found).fill_null(False))


def to_ids(cells: pa.ChunkedArray, western: bool = False) -> Any:
    """Integers if that loses nothing, or else text. ``western`` says that 1252 was assumed."""
    if pa.types.is_integer(cells.type):
        return cells.to_numpy()
    coded = cells.combine_chunks()
    # Rows that were left out have no say in the type.
    used, codes = compact(coded.indices.to_numpy(), len(coded.dictionary))
    text = coded.dictionary.take(used)
    if western and (garbled := _first(text, _GARBLED)):
        raise Unsettled(
            f"it is not all UTF-8, and as Windows-1252 it has the ID {garbled!r}",
            f"save it as UTF-8, or name its encoding, as in {option('encoding', 'cp1251')}",
        )
    if marked := _first(text, f"^['=]|'$|^{_ROUNDED}"):
        if rounded := _first(text, f"^{_ROUNDED}"):
            raise ValueError(f"a spreadsheet has rounded the ID {rounded}: export it as text")
        text = pc.replace_substring_regex(text, r'^="(.*)"$', r"\1")  # how exports protect 007
    if (integers := _to_integers(text)) is not None:
        return integers.to_numpy()[codes]
    if marked:
        bare = pc.replace_substring_regex(text, f"^'({_START})", r"\1")
        bare = pc.replace_substring_regex(bare, f"({_END})'$", r"\1")
        encoded = (text if _merges(text, bare) else bare).dictionary_encode()
        codes, text = encoded.indices.to_numpy()[codes], encoded.dictionary
    return pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays(codes, text, safe=False))


def _to_integers(text: pa.Array) -> pa.Array | None:
    """``text`` as ``int64`` if each cell is like ``7`` or ``17850.0``; otherwise ``None``."""
    if not all(matches(part, rf"(0|-?[1-9]\d*){_ZEROS}?").all() for part in (text[:1], text)):
        return None
    if matches(text, r"-?\d{1,3}\.000").any() and not matches(text, r".*\.000").all():
        return None  # it may be a thousand
    whole = pc.replace_substring_regex(text, f"{_ZEROS}$", "")
    if not _merges(pc.replace_substring_regex(text, r"\.0$", ""), whole):  # frames write 7 as 7.0
        with suppress(pa.ArrowInvalid):  # past the range of int64
            return whole.cast(pa.int64())
    return None


def _merges(before: pa.Array, after: pa.Array) -> bool:
    return not before.equals(after) and len(after.unique()) < len(before.unique())


def _first(text: pa.Array, pattern: str) -> str | None:
    found = text.filter(pc.match_substring_regex(text, pattern))
    return found[0].as_py() if len(found) else None
