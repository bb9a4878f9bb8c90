"""What a log's times mean: which is "now", and how long a duration is among them."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data.dates import epoch_unit
from graphrec.data.times import Times

#: Text such as ``"7D"`` or ``"12h"``, a ``timedelta``, or a number in the unit of the log's times.
Duration: TypeAlias = str | timedelta | np.timedelta64 | float

#: A window is by default as long as this last share of the rows.
WINDOW_SHARE = 0.1
#: About the most seconds that pandas takes as a duration.
LONGEST = 100_000 * 86_400


def duration(name: str, value: Duration) -> str | float:
    """``value`` as text or a number, which a saved model can hold, if it is a positive duration."""
    if isinstance(value, Real) and not isinstance(value, np.timedelta64):
        return checks.positive(name, value)
    if not isinstance(value, str | timedelta | np.timedelta64):
        raise TypeError(f"{name} must be a duration such as '7D', not {value!r}")
    try:
        # pandas would take a bare number for nanoseconds.
        if isinstance(value, str) and not re.search("[A-Za-z:]", value):
            raise ValueError("it has no unit")
        seconds = _seconds(value)
    except ValueError as error:
        raise ValueError(
            f"{name} must be a duration such as '7D' or '12h', not {value!r}: {error}"
        ) from error
    if not seconds > 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return value if isinstance(value, str) else str(pd.Timedelta(value))


def half_life_of(value: Duration | None) -> str | float | None:
    """A model's setting ``half_life``, checked."""
    return None if value is None else duration("half_life", value)


@lru_cache
def _seconds(value: str | timedelta | np.timedelta64) -> float:
    return pd.Timedelta(value) / pd.Timedelta(seconds=1)


def _ticks(times: Times) -> np.ndarray:
    return times.values.view(np.int64) if times.values.dtype.kind == "M" else times.values


@dataclass(frozen=True)
class Clock:
    """Turns a log's times into ages: seconds if they are real, and else their own unit.

    Attributes:
        now: The latest time, in ticks. The wall clock plays no part.
        tick: The age that one unit of the times adds.
    """

    kind: Literal["dates", "unix", "numbers", "positions"]
    now: float
    tick: float = 1.0

    @classmethod
    def of(cls, times: Times) -> "Clock":
        """Numbers are Unix times if they lie in that range. Other numbers only give an order."""
        ticks = _ticks(times)
        now = ticks.max().item()
        if times.values.dtype.kind == "M":
            return cls("dates", now, _unit_seconds(np.datetime_data(times.values.dtype)[0]))
        if times.counted_in is not None:
            return cls("positions", now)
        # A few rows at or near 0 stand for unknown times, but a counter has many there.
        sample = ticks[:: len(ticks) // 10_000 + 1]
        early = np.quantile(np.append(sample[sample > 0], now), 0.05, method="higher")
        if (unit := epoch_unit(now)) is not None and unit == epoch_unit(early):
            return cls("unix", now, _unit_seconds(unit))
        return cls("numbers", now)

    @property
    def real(self) -> bool:
        """Whether the times are moments, rather than only an order."""
        return self.kind in ("dates", "unix")

    def ages(self, times: Times) -> np.ndarray:
        """How long before now each of ``times`` is, as ``float64``."""
        ticks = _ticks(times)
        if self.tick >= 1:
            return (self.now - ticks) * self.tick
        # Dividing by a whole number keeps a whole number of seconds exact.
        return (self.now - ticks) / round(1 / self.tick)

    def span(self, name: str, length: Duration) -> float:
        """``length`` on the scale of :meth:`ages`."""
        if isinstance(length := duration(name, length), float):
            if self.kind == "dates":
                raise ValueError(
                    f"{name} is the bare number {length:g}, but the log's times are dates: "
                    f"give it a unit, as in '{length:g}D'"
                )
            return length * self.tick
        if not self.real:
            raise ValueError(
                f"{name} is {length!r}, but the log's times are neither dates nor Unix times: "
                "give a number in their own unit"
            )
        return _seconds(length)

    def duration(self, span: float) -> str | float:
        """The inverse of :meth:`span`, to three digits."""
        if not self.real:
            return float(f"{span:.3g}")
        units = {"D": 86_400, "h": 3600, "min": 60, "s": 1}
        unit = next((unit for unit, seconds in units.items() if span >= seconds), "s")
        number = np.format_float_positional(
            min(span, LONGEST) / units[unit], 3, fractional=False, trim="-"
        )
        return f"{number}{unit}"


def _unit_seconds(unit: str) -> float:
    return float(np.timedelta64(1, unit) / np.timedelta64(1, "s"))  # type: ignore[call-overload]


def latest_span(ages: np.ndarray) -> float:
    """The span of the last tenth of the rows; if those share one time, the gap before it.

    It is infinite if all rows do.
    """
    span = np.quantile(ages, WINDOW_SHARE, method="higher")
    return float(span or ages.min(where=ages > 0, initial=np.inf))
