"""A log described in a few lines."""

import numpy as np
import pandas as pd

from graphrec.data import display
from graphrec.data.arrays import distinct
from graphrec.data.dates import epoch_unit
from graphrec.data.log import Log


class Summary(str):
    """Text, which a notebook shows as a table of its ``facts``."""

    facts: dict[str, str]

    def _repr_html_(self) -> str:
        return display.page(display.facts(self.facts))


def describe(log: Log) -> Summary:
    """See :meth:`Interactions.summary`."""
    lines = {"rows": f"{len(log):,}"}
    if len(log):
        pairs = distinct(log.pair_keys())
        users, items = np.divmod(pairs, log.num_items)
        lines |= {
            "users": f"{log.num_users:,} ({_degrees(users, 'items')})",
            "items": f"{log.num_items:,} ({_degrees(items, 'users')})",
            "density": f"{100 * len(pairs) / (log.num_users * log.num_items):.3g}%",
            "repeats": f"{len(log) - len(pairs):,}",
            "time span": "no times" if log.times is None else time_span(log.times),
        }
        lines |= _signals(log)
    for role, ids, table in (
        ("items", log.items, log.attributes),
        ("users", log.users, log.user_attributes),
    ):
        if table is not None:
            kinds = ", ".join(f"{name} ({column.type})" for name, column in table.columns.items())
            lines[f"of {role}"] = f"{kinds}, for {table.describes(ids).sum():,} {role}"
    if log.columns:
        lines["columns"] = "; ".join(f"{role}: {name}" for role, name in log.columns.items())
    reasons = [f"{count:,} ({reason})" for reason, count in log.dropped.items()]
    lines["dropped"] = ", ".join(reasons) or "0"
    summary = Summary("\n".join(f"{name:<10} {value}" for name, value in lines.items()))
    summary.facts = lines
    return summary


def _signals(log: Log) -> dict[str, str]:
    lines = {}
    if log.kinds:
        lines["kinds"] = ", ".join(f"{name}: {count:,}" for name, count in log.kinds.items())
    if (weights := log.weights) is not None:
        lines["weights"] = f"{weights.min():,g} to {weights.max():,g}"
        lines["weights"] += f", median {np.median(weights):,g}"
        lines |= {"returns": f"{back:,}"} if (back := (weights < 0).sum()) else {}
    if log._signals is not None and (liked := log._signals.liked) is not None:
        lines["liked"] = f"{liked.sum():,} rows, and not {len(log) - liked.sum():,}"
    return lines


def _degrees(ends: np.ndarray, partners: str) -> str:
    counts = np.bincount(ends)
    return f"{partners} each: {counts.min():,} to {counts.max():,}, median {np.median(counts):,g}"


def time_span(times: np.ndarray) -> str:
    """The first and the last of ``times``, in words."""
    first, last = times.min(), times.max()
    if times.dtype.kind == "M":
        return f"{pd.Timestamp(first)} to {pd.Timestamp(last)}"
    if (unit := epoch_unit(first)) is None or unit != epoch_unit(last):
        return f"{first} to {last}"
    start, end = (
        np.array([first, last], dtype=np.int64).view(f"datetime64[{unit}]").astype("datetime64[D]")
    )
    return f"{start} to {end} (Unix {unit})"
