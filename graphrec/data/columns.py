"""Finding a table's columns by name or position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from graphrec import checks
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


class Missing(ValueError):
    """A table lacks the column ``wanted``, which an ``argument`` asks for."""

    def __init__(self, message: str, argument: str = "", wanted: Any = None) -> None:
        super().__init__(message)
        self.argument, self.wanted = argument, wanted


def usual(names: Sequence[Any], role: str) -> list[int]:
    """The positions of the columns that best fit ``role``: none, one, or several that tie."""
    plain = bare(names)
    for group in USUAL_NAMES[role]:
        words = group.split()
        keys = [] if role == "time" else [word + "id" for word in words]
        if set(keys) & set(plain):
            # Beside an ID, "product" is a label. "item" could be either the key or a line number.
            words = keys + ([] if f"{role}id" in plain else [role])
        if found := [place for place, name in enumerate(plain) if name in words]:
            return found
    return []


def days(names: Sequence[Any]) -> list[int]:
    """The positions of the dates that a column called ``time`` could be the time of day of."""
    plain, words = bare(names), USUAL_NAMES["time"][1].split()
    found = [plain.index(word) for word in words if word in plain]
    return found if "time" in plain and usual(names, "time") == [plain.index("time")] else []


def other_dates(names: Sequence[Any]) -> list[Any]:
    """The names of columns that sound like dates, if the usual time column does not."""
    dated = r"(?i:(^|[\W_])(date|day$|timestamp)|[\W_](at|on)$)|[a-z](At$|Date)"
    usual_dates, taken = USUAL_NAMES["time"][1].split(), usual(names, "time")
    if any(bare(names)[place] in usual_dates for place in taken):
        return []
    return [
        name
        for place, (name, plain) in enumerate(zip(names, bare(names), strict=True))
        if place not in taken and (plain in usual_dates or re.search(dated, str(name).strip()))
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
    advice = f"set {setting} to a name or to a position from 0"
    raise Missing(f"there is {missing} among {listing}: {advice}", argument or role, wanted)


@dataclass(frozen=True)
class Key:
    """How to find the IDs of a ``role`` in a table of attributes.

    Attributes:
        wanted: The name or position that the caller gave.
        hints: Names that the column has elsewhere.
    """

    role: str = "item"
    wanted: Any = None
    hints: Sequence[str] = ()

    @property
    def argument(self) -> str:
        """What sets ``wanted``."""
        return _of_table(self.role, "attributes_id") if checks.on_command_line else "item"

    def option(self, name: str) -> str:
        """How the caller sets the ``encoding`` or the ``member`` of this table's file."""
        own = _of_table(self.role, f"attributes_{name}") if checks.on_command_line else name
        return checks.option(own)

    def places(self, names: Sequence[Any]) -> list[int]:
        """The positions that fit best by name."""
        if self.wanted is not None:
            return named(names, self.wanted)
        hinted = (named(names, hint) for hint in self.hints)
        return next(filter(None, [*hinted, usual(names, self.role), named(names, "id")]), [])

    def find(self, names: Sequence[Any]) -> int:
        """The one position."""
        found = self.places(names)
        return found[0] if len(found) == 1 else find(names, self.role, self.wanted, self.argument)


def text(names: Sequence[Any], role: str, wanted: Any) -> set[int]:
    """The positions of the columns of free text in a table of attributes: none, one or several."""
    several = [wanted] if isinstance(wanted, str | Integral) else () if wanted is None else wanted
    return {find(names, "text", name, _of_table(role, "text")) for name in several}


def _of_table(role: str, argument: str) -> str:
    """The command takes both tables at once, and so has other options for that of the users."""
    return f"user_{argument}" if checks.on_command_line and role == "user" else argument


def require_distinct(found: dict[str, int]) -> None:
    """Raise if the user and the item were ``found`` in one column."""
    if found["user"] == found["item"]:
        raise ValueError(
            f"{option('user')} and {option('item')} are the same column: give each its own"
        )


def is_position(wanted: Any) -> bool:
    """Whether ``wanted`` picks a column by position."""
    return isinstance(wanted, Integral) and not isinstance(wanted, bool)


def bare(names: Sequence[Any]) -> list[str]:
    """``names`` without case, spaces and punctuation."""
    return [re.sub(r"[\W_]", "", _untyped(name)) for name in names]


def _untyped(name: Any) -> str:
    """``name`` in lower case, without outer spaces or RecBole's type, as in ``user_id:token``."""
    return re.sub(r":(token|float)(_seq)?$", "", str(name).strip().casefold())
