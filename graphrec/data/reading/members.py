"""The values in cells that may each hold several: ``a|b``, a list, or a list written as text."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_list_like

from graphrec.data.vocabulary import spelling

#: A number, or what stands for one in a list. NumPy prints dots for the middle of a long array.
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-?(?:inf|Infinity)|nan|\.\.\."
_NOTHING = r"nan|NaN|None|null|<NA>"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,\[\](){{}}]+")
_BETWEEN = "\0"


class Members(NamedTuple):
    """The ``values`` of all cells, as text or as numbers, each beside its cell's place in ``rows``.

    Attributes:
        listed: Whether some cell is a list.
        quoted: Whether the lists say that their members are text, even those that are digits.
    """

    rows: np.ndarray
    values: pa.Array
    listed: bool = False
    quoted: bool = False


def unpack(cells: pd.Series) -> Members:
    """The members of ``cells``, none of which is missing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(cells.dtype.categories.dtype)
    if cells.dtype.kind == "m":
        cells = pd.Series(cells.dt.total_seconds())
    if cells.dtype.kind in "iuf":
        return Members(np.arange(len(cells)), pa.array(cells.to_numpy()))
    if infer_dtype(cells) == "string":
        return _of_text(pa.chunked_array(pa.table({"": cells})[0], pa.large_string()))
    objects = cells.tolist()
    return _of_lists(objects) or _of_text(
        pa.chunked_array([list(map(_written, objects))], pa.large_string())
    )


def fullmatch(text: pa.Array, pattern: str) -> pa.Array:
    """A mask of the cells of this ``pattern``."""
    return pc.match_substring_regex(text, f"(?s)^(?:{pattern})$")


def _of_lists(cells: list[Any]) -> Members | None:
    """Without a look at each member, if all cells are lists of one plain type."""
    if set(map(type, cells)) <= {list, tuple, np.ndarray}:
        with suppress(pa.ArrowException, OverflowError):
            lists = pa.array(cells, from_pandas=True)
            if pa.types.is_list(lists.type):
                values = lists.flatten()
                rows = np.arange(len(cells)).repeat(lists.value_lengths())
                if values.type == pa.string():
                    return _trimmed(rows, values, True, True)
                if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
                    return Members(rows, values, True)
    return None


def _written(cell: Any) -> str | None:
    if not is_list_like(cell):
        return spelling(cell)
    return json.dumps(list(_flat(cell)), default=spelling)


def _flat(cell: Any) -> Iterator[Any]:
    if isinstance(cell, Mapping):
        yield from (f"{key}={one}" for key in cell for one in _flat(cell[key]) if one is not None)
    elif hasattr(cell, "tolist") and is_list_like(cell):
        yield from _flat(cell.tolist())
    elif is_list_like(cell):
        yield from (one for member in cell for one in _flat(member))
    else:
        yield cell.item() if isinstance(cell, np.generic) else cell


def _of_text(cells: pa.ChunkedArray) -> Members:
    text = pc.utf8_trim_whitespace(cells.combine_chunks())
    text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d)[ T]\d\d:\d\d[\d:.+\-Z]*$", r"\1")
    text = pc.replace_substring_regex(text, r"(?s)^(?:array|tensor)\((\[.*\])[^\]]*\)$", r"\1")
    if fullmatch(text, r"[\[({].*").true_count:
        parted, listed, quoted = _parted_lists(text)
    else:
        parted, listed, quoted = pc.replace_substring(text, "|", _BETWEEN), False, False
    members = pc.split_pattern(parted, _BETWEEN)
    rows = np.arange(len(text)).repeat(members.value_lengths())
    return _trimmed(rows, members.flatten(), listed or len(rows) > len(text), quoted)


def _parted_lists(text: pa.Array) -> tuple[pa.Array, bool, bool]:
    """``text`` with one mark between members, and the flags of :class:`Members`."""
    lists = pc.replace_substring_regex(text, rf"np\.\w+\(({_QUOTED}|[^()]*)\)", r"\1")
    numbers = fullmatch(lists, _list_of(f"{NUMBER}|{_NOTHING}"))
    written = fullmatch(lists, _list_of(f"{NUMBER}|{_NOTHING}|{_QUOTED}|(?i:true|false)"))
    words = pc.and_not(written, numbers)
    # Without quotes, a list could be a title such as [REC], unless the column has only those.
    bare = not fullmatch(text, r"\[[^\[\]]*\]|").false_count
    inner, mark = (pc.utf8_trim(text, "[]"), ",") if bare else (text, "|")
    parted = pc.replace_substring(inner, mark, _BETWEEN)
    parted = pc.replace_with_mask(parted, numbers, _parted_numbers(lists.filter(numbers)))
    parted = pc.replace_with_mask(parted, words, _parted_words(lists.filter(words)))
    digits = pc.match_substring_regex(lists.filter(numbers), r"\d").true_count
    return parted, bare or written.true_count > 0, words.true_count > 0 and not digits


def _list_of(member: str) -> str:
    """A list, tuple or set as Python, JSON or NumPy writes it. ``(1995)`` is none."""
    one = f"(?:{member})"
    return (
        rf"\[[\s\[]*(?:{one}(?:[\s,\[\]]+{one})*)?[\s,\]]*\]"
        rf"|\((?:\s*{one}\s*,)+\s*{one}?\s*\)|\{{\s*{one}(?:\s*,\s*{one})*\s*\}}"
    )


def _parted_numbers(lists: pa.Array) -> pa.Array:
    lists = pc.replace_substring_regex(lists, _NOTHING, "nan")
    for mark in ",[](){}":
        lists = pc.replace_substring(lists, mark, " ")
    members = pc.ascii_split_whitespace(lists).cast(pa.large_list(lists.type))
    return pc.binary_join(members, pa.scalar(_BETWEEN, lists.type))


def _parted_words(lists: pa.Array) -> pa.Array:
    coded = lists.dictionary_encode()
    tokens = map(_TOKEN.findall, coded.dictionary.to_pylist())
    parted = [_BETWEEN.join(map(_unquoted, own)) for own in tokens]
    return pa.array(parted, lists.type).take(coded.indices)


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return "" if re.fullmatch(_NOTHING, token) else token
    # JSON and Python have some escapes of their own. Any other backslash is an ordinary one.
    for decode in (json.loads, ast.literal_eval) if "\\" in token else ():
        with suppress(ValueError, SyntaxError):
            return decode(token)
    return token[1:-1]


def _trimmed(rows: np.ndarray, text: pa.Array, listed: bool, quoted: bool) -> Members:
    text = pc.utf8_trim_whitespace(text)
    filled = pc.not_equal(text, "").fill_null(False)
    return Members(rows[np.asarray(filled)], text.filter(filled), listed, quoted)
