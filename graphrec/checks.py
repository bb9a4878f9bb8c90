"""Checks of the numbers and choices that callers pass, with one wording for all of them."""

import math
from numbers import Integral, Real
from typing import Any

#: Whether the caller is the ``graphrec`` command, whose users know options and no arguments.
on_command_line = False


def option(name: str, value: Any = ...) -> str:
    """An argument as the caller would write it: ``time=False``, or ``--no-time`` for the command.

    Without a ``value``, that is ``time=`` or ``--time``.
    """
    if not on_command_line:
        return f"{name}=" if value is ... else f"{name}={value!r}"
    flag = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
    return flag if value is ... or isinstance(value, bool) else f"{flag} {value}"


def whole(name: str, value: Any, minimum: int = 1) -> int:
    """``value`` as an ``int``, if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def seed(value: Any) -> int:
    """``value`` as an ``int``, if torch can be seeded with it."""
    if whole("seed", value, minimum=0) >= 2**64:
        raise ValueError(f"seed must be below 2**64, not {value}")
    return int(value)


def within(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """``value`` as a ``float``, if ``low <= value < high``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) < high:
        ceiling = "finite" if high == math.inf else f"below {high}"
        raise ValueError(f"{name} must be at least {low} and {ceiling}, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    """``value`` as a ``float``, if it is finite and above 0."""
    if isinstance(value, Real) and not float(value) > 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return within(name, value)


def one_of(name: str, value: str, *choices: str) -> str:
    """``value``, if it is among ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value
