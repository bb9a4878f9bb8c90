"""Finding a table's columns by name or position."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

#: The names that a column is found by when the caller gives none. An earlier group wins over a
#: later one. Case, spaces and punctuation do not count, and "id" may follow a user or an item.
USUAL_NAMES = {
    "user": [
        "user uid",
        "customer client visitor member reviewer account reader listener player username",
        "session",
    ],
    "item": [
        "item iid",
        "product movie article book song track video game business asin sku stockcode isbn",
        "artist",
    ],
    "time": [
        "timestamp time ts datetime unixtime unixreviewtime eventtime eventtimestamp",
        "date createdat invoicedate orderdate purchasedate eventdate",
    ],
}


def usual(names: Sequence[Any], role: str) -> list[int]:
    """The positions of the columns that best fit ``role``: none, one, or several that tie."""
    bare = [re.sub(r"[\W_]", "", _untyped(name)) for name in names]
    for group in USUAL_NAMES[role]:
        for suffix in ("",) if role == "time" else ("id", ""):
            wanted = {word + suffix for word in group.split()}
            if found := [place for place, name in enumerate(bare) if name in wanted]:
                return found
    return []


def named(names: Sequence[Any], wanted: Any) -> list[int]:
    """The positions of the columns called ``wanted``, whatever their case and outer spaces."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    if exact or is_position(wanted):
        return exact
    return [p for p, name in enumerate(names) if _untyped(name) == _untyped(wanted)]


def find(names: Sequence[Any], role: str, wanted: Any = None) -> int:
    """The position of the column ``wanted`` (a name, or a position from 0), or of the usual one."""
    found = usual(names, role) if wanted is None else named(names, wanted)
    if len(found) == 1:
        return found[0]
    if not found and is_position(wanted) and 0 <= wanted < len(names):
        return int(wanted)
    listing = ", ".join(repr(name)[:40] for name in names[:30])
    if found:
        raise ValueError(
            f"{len(found)} columns could be the {role} column, among {listing}: "
            f"set {role}= to the name or position of one"
        )
    missing = f"no {role} column" if wanted is None else f"no column {wanted!r}"
    raise ValueError(
        f"there is {missing} among {listing}: set {role}= to a name or to a position from 0"
    )


def is_position(wanted: Any) -> bool:
    """Whether ``wanted`` picks a column by position."""
    return isinstance(wanted, Integral) and not isinstance(wanted, bool)


def _untyped(name: Any) -> str:
    """``name`` in lower case, without outer spaces or RecBole's type, as in ``user_id:token``."""
    return re.sub(r":(token|float)(_seq)?$", "", str(name).strip().casefold())
