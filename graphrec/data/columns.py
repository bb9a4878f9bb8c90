"""Finding a table's columns by name or position."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from graphrec.checks import option

#: The names that a column is found by when the caller gives none. An earlier group wins over a
#: later one. Case, spaces and punctuation do not count, and "id" may follow a user or an item.
USUAL_NAMES = {
    "user": [
        "user uid customer client visitor member reviewer account reader listener player username",
        "session",
    ],
    "item": [
        "item iid product movie article book song track video game business "
        "asin sku stockcode isbn",
        "artist",
    ],
    "time": [
        "timestamp time ts datetime unixtime unixreviewtime eventtime eventtimestamp",
        "date createdat invoicedate orderdate purchasedate eventdate",
    ],
}

#: The reason why a row is dropped that lacks either ID.
INCOMPLETE = "no user or item"


def usual(names: Sequence[Any], role: str) -> list[int]:
    """The positions of the columns that best fit ``role``: none, one, or several that tie."""
    bare = _bare(names)
    for group in USUAL_NAMES[role]:
        words = group.split()
        keys = [] if role == "time" else [word + "id" for word in words]
        if set(keys) & set(bare):
            # Beside an ID, "product" is a label. "item" could be either the key or a line number.
            words = keys + ([] if f"{role}id" in bare else [role])
        if found := [place for place, name in enumerate(bare) if name in words]:
            return found
    return []


def days(names: Sequence[Any]) -> list[int]:
    """The positions of the dates that a column called ``time`` could be the time of day of."""
    bare, words = _bare(names), USUAL_NAMES["time"][1].split()
    found = [bare.index(word) for word in words if word in bare]
    return found if "time" in bare and usual(names, "time") == [bare.index("time")] else []


def other_dates(names: Sequence[Any]) -> list[Any]:
    """The names of columns that sound like dates, if the usual time column does not."""
    dated = r"(?i:(^|[\W_])(date|day$|timestamp)|[\W_](at|on)$)|[a-z](At$|Date)"
    usual_dates, taken = USUAL_NAMES["time"][1].split(), usual(names, "time")
    if any(_bare(names)[place] in usual_dates for place in taken):
        return []
    return [
        name
        for place, (name, bare) in enumerate(zip(names, _bare(names), strict=True))
        if place not in taken and (bare in usual_dates or re.search(dated, str(name).strip()))
    ]


def named(names: Sequence[Any], wanted: Any) -> list[int]:
    """The positions of the columns called ``wanted``, whatever their case and outer spaces."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    if exact or is_position(wanted):
        return exact
    return [p for p, name in enumerate(names) if _untyped(name) == _untyped(wanted)]


def find(names: Sequence[Any], role: str, wanted: Any = None, argument: str | None = None) -> int:
    """The position of the column ``wanted`` (a name, or a position from 0), or of the usual one."""
    found = usual(names, role) if wanted is None else named(names, wanted)
    if len(found) == 1:
        return found[0]
    if not found and is_position(wanted) and 0 <= wanted < len(names):
        return int(wanted)
    setting = option(argument or role)
    listing = ", ".join(repr(name)[:40] for name in names[:30])
    if found:
        raise ValueError(
            f"{len(found)} columns could be the {role} column, among {listing}: "
            f"set {setting} to the name or position of one"
        )
    missing = f"no {role} column" if wanted is None else f"no column {wanted!r}"
    raise ValueError(
        f"there is {missing} among {listing}: set {setting} to a name or to a position from 0"
    )


def keys(names: Sequence[Any], role: str, wanted: Any, hints: Sequence[str] = ()) -> list[int]:
    """The positions that could hold the IDs in a table of attributes, by name.

    Args:
        hints: Names that the column has elsewhere.
    """
    if wanted is not None:
        return named(names, wanted)
    found = [*(named(names, hint) for hint in hints), usual(names, role), named(names, "id")]
    first = next(filter(None, found), [])
    # Beside "id", a column such as "movie" or "artist" is an attribute.
    return found[-1] if found[-1] and not _bare(names)[first[0]].endswith("id") else first


def find_key(names: Sequence[Any], role: str, wanted: Any, hints: Sequence[str] = ()) -> int:
    """The one position among :func:`keys`."""
    found = keys(names, role, wanted, hints)
    return found[0] if len(found) == 1 else find(names, role, wanted, argument="item")


def require_distinct(found: dict[str, int]) -> None:
    """Raise if the user and the item were ``found`` in one column."""
    if found["user"] == found["item"]:
        raise ValueError(
            f"{option('user')} and {option('item')} are the same column: give each its own"
        )


def is_position(wanted: Any) -> bool:
    """Whether ``wanted`` picks a column by position."""
    return isinstance(wanted, Integral) and not isinstance(wanted, bool)


def _bare(names: Sequence[Any]) -> list[str]:
    return [re.sub(r"[\W_]", "", _untyped(name)) for name in names]


def _untyped(name: Any) -> str:
    """``name`` in lower case, without outer spaces or RecBole's type, as in ``user_id:token``."""
    return re.sub(r":(token|float)(_seq)?$", "", str(name).strip().casefold())
