"""The log: who had which item, and when."""

import copy
import os
import uuid
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import arrays, attributes, columns, dates, matrices, signals
from graphrec.data.attributes import Attributes
from graphrec.data.cores import core_nodes
from graphrec.data.frames import as_pandas
from graphrec.data.reading import signals as signal_columns
from graphrec.data.signals import Signals
from graphrec.data.summary import describe
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix
    from torch_geometric.data import HeteroData, TemporalData


class Interactions:
    """An immutable log of users and the items that they had. Repeats stay in it.

    Args:
        frame: A pandas, Polars or Arrow table with one row an interaction. Rows with no user or
            item are dropped, with a warning. Or a SciPy sparse matrix of users by items, whose
            values are the weights unless they are all the same.
        user: The name or position of the column of user IDs. For a matrix, the ID of each row;
            by default its number.
        item: The same for item IDs.
        time: The same for times, which are numbers or dates. Without it, the log is untimed.
        weight: The same for each row's strength, such as plays or quantity. A blank is 1, and a
            negative weight is a return.
        kind: The same for the kind of event, such as ``view`` or ``purchase``.
        liked: Conditions such as ``"rating >= 4"``, which a blank cell passes. A pair is *had but
            not liked* if its latest row fails them, or if returns bring its total weight to 0 or
            less. It is then never an answer, and is hidden from its user's lists.

    Attributes:
        users: The :class:`Vocabulary` of exactly the users in the log.
        items: The same for items.
        user_numbers: Each row's place in ``users``, ``int64``.
        item_numbers: Each row's place in ``items``, ``int64``.
        attributes: What :meth:`with_attributes` added about items, or ``None``.
        user_attributes: The same about users.
        columns: The columns of the file that :func:`read` took, by role.
        dropped: How many rows of the source were left out, by reason.
    """

    def __init__(
        self,
        frame: Any,
        user: Any = "user",
        item: Any = "item",
        time: str | int | None = None,
        *,
        weight: str | int | None = None,
        kind: str | int | None = None,
        liked: str | Sequence[str] = (),
    ) -> None:
        if not isinstance(frame := as_pandas(frame), pd.DataFrame):
            if not matrices.is_matrix(frame):
                raise TypeError(
                    f"Interactions takes a DataFrame or a sparse matrix, not "
                    f"{type(frame).__name__}: for a file, use graphrec.read"
                )
            frame, user, item = matrices.to_frame(frame, user, item), "user", "item"
            if weight is None and matrices.are_telling(frame["weight"]):
                weight = "weight"
        timed = time is not None and time is not False
        wanted = {"user": user, "item": item} | ({"time": time} if timed else {})
        found = {role: columns.find(list(frame), role, name) for role, name in wanted.items()}
        columns.require_distinct(found)
        ids = [frame.iloc[:, found[role]] for role in ("user", "item")]
        with ThreadPoolExecutor() as pool:  # threads start only if they are used
            users, items = (pool.map if len(frame) > arrays.BLOCK else map)(Vocabulary.encode, ids)
        (self.users, self.user_numbers), (self.items, self.item_numbers) = users, items
        self.users.require_storable()
        self.items.require_storable()
        self.attributes: Attributes | None = None
        self.user_attributes: Attributes | None = None
        self.columns: dict[str, str] = {}
        self.dropped: dict[str, int] = {}

        complete = self.user_numbers >= 0
        complete &= self.item_numbers >= 0
        if missing := len(frame) - int(np.count_nonzero(complete)):
            warn_incomplete(missing)
            self.dropped[columns.INCOMPLETE] = missing
            self._keep_ids(*arrays.select(complete, self.user_numbers, self.item_numbers))
        rows: Any = complete if missing else slice(None)
        self._signals = signal_columns.of(frame, rows, weight, kind, liked)
        self._times = Times.of(frame.iloc[rows, found["time"]]) if timed else None
        if self._times is not None and self._times.kind == "numbers" and len(self):
            dates.require_ordered(self._times.values)
        self._become_whole()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Interactions":
        """The log of a frame with the columns of :meth:`to_frame`."""
        roles: dict[str, Any] = {role: role for role in ("time", "weight", "kind") if role in frame}
        return cls(frame, **roles, liked="liked == true" if "liked" in frame else ())

    @classmethod
    def _numbered(
        cls,
        users: tuple[Vocabulary, np.ndarray],
        items: tuple[Vocabulary, np.ndarray],
        times: Times | None,
        signals: Signals | None = None,
    ) -> "Interactions":
        """The log of rows that are numbered already, each column in a vocabulary."""
        log, ordered = cls.__new__(cls), items[0].sorted()
        log.users, log.items, log._times, log._signals = users[0], ordered, times, signals
        log.attributes, log.user_attributes, log.columns, log.dropped = None, None, {}, {}
        log._keep_ids(users[1].copy(), ordered.numbers(items[0])[items[1]])
        log._become_whole()
        return log

    def _with_times(self, times: Times | None) -> "Interactions":
        log = copy.copy(self)
        log._times = times
        log._become_whole()
        return log

    def _keep_ids(self, users: np.ndarray, items: np.ndarray) -> None:
        self.users, self.user_numbers = self.users.restrict(users)
        self.items, self.item_numbers = self.items.restrict(items)

    def _become_whole(self) -> None:
        # A part remembers its log and has a mask of its rows there, so that + can undo a split.
        self._origin = uuid.uuid4()
        self._origin_rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.user_numbers)

    def __repr__(self) -> str:
        return (
            f"Interactions({len(self):,} rows, {self.num_users:,} users, "
            f"{self.num_items:,} items, {'timed' if self.timed else 'untimed'})"
        )

    def summary(self) -> str:
        """The log's size, density, repeats, time span, columns and dropped rows, for printing."""
        return describe(self)

    def _repr_html_(self) -> str:
        return describe(self)._repr_html_()

    @property
    def num_users(self) -> int:
        """The number of distinct users."""
        return len(self.users)

    @property
    def num_items(self) -> int:
        """The number of distinct items."""
        return len(self.items)

    @property
    def timed(self) -> bool:
        """Whether the rows have times."""
        return self._times is not None

    @property
    def times(self) -> np.ndarray | None:
        """Each row's time (in UTC if it has a zone), or ``None``."""
        return None if self._times is None else self._times.values

    @property
    def weights(self) -> np.ndarray | None:
        """Each row's weight, or ``None``."""
        return None if self._signals is None else self._signals.weights

    @property
    def kinds(self) -> dict[str, int]:
        """The kinds of event that occur, and the number of rows of each."""
        if self._signals is None or self._signals.kinds is None:
            return {}
        counts = np.bincount(self._signals.kinds).tolist()
        return {name: n for name, n in zip(self._signals.names, counts, strict=False) if n}

    def time_order(self) -> np.ndarray:
        """The rows from earliest to latest. Log order breaks ties, and serves if untimed."""
        return np.arange(len(self)) if self.times is None else arrays.stable_order(self.times)

    def history_order(self) -> np.ndarray:
        """The rows user by user, each user's in :meth:`time_order`."""
        if self.times is None or arrays.is_sorted(self.times):
            return arrays.stable_order(self.user_numbers)
        order = self.time_order()
        return arrays.relabel(arrays.sort_runs(self.user_numbers[order])[0], order)

    def pair_keys(self) -> np.ndarray:
        """A number for each row that sorts by user, then item, and is equal for repeats."""
        return arrays.pair_keys(self.user_numbers, self.item_numbers, self.num_items)

    def take(self, rows: Any) -> "Interactions":
        """The log of these ``rows``: positions, or a mask."""
        rows = np.array(rows, dtype=None if len(rows) else np.int64)
        if rows.dtype != bool or rows.shape != (len(self),):
            positions, rows = np.arange(len(self))[rows], np.zeros(len(self), dtype=bool)
            rows[positions] = True
            if (positions[1:] <= positions[:-1]).any():
                part = self._of([column[positions] for column in self._columns()], positions)
                part._become_whole()
                return part
        part = self._of(arrays.select(rows, *self._columns()), rows)
        if self._origin_rows is None:
            part._origin_rows = rows
        else:
            part._origin_rows = self._origin_rows.copy()
            part._origin_rows[self._origin_rows] = rows
        return part

    def _columns(self) -> list[np.ndarray]:
        return [self.user_numbers, self.item_numbers, *([] if self.times is None else [self.times])]

    def _of(self, rows: list[np.ndarray], chosen: np.ndarray) -> "Interactions":
        """This log with only the ``chosen`` rows, whose :meth:`_columns` are ``rows``."""
        part = copy.copy(self)
        part._keep_ids(*rows[:2])
        part._times = None if self._times is None else replace(self._times, values=rows[2])
        part._signals, part.dropped = self._signals and self._signals.take(chosen), {}
        return part

    def __add__(self, other: "Interactions") -> "Interactions":
        """The rows of both logs. Parts of one log regain the order that they had in it."""
        if not isinstance(other, Interactions):
            return NotImplemented
        if not (len(self) and len(other)):
            return self if len(self) else other
        if self.timed != other.timed:
            raise ValueError(
                "a timed and an untimed log cannot be added: "
                f"build both with {checks.option('time')}, or neither"
            )
        both = copy.copy(self)
        both._become_whole()
        ours, theirs = self._origin_rows, other._origin_rows
        related = self._origin == other._origin
        if related and ours is not None and theirs is not None and not (ours & theirs).any():
            both._origin, both._origin_rows = self._origin, ours | theirs
            from_us = ours[both._origin_rows]
        else:
            from_us = np.repeat([True, False], [len(self), len(other)])

        both.users, both.user_numbers = _merge(
            from_us, (self.users, self.user_numbers), (other.users, other.user_numbers)
        )
        both.items, both.item_numbers = _merge(
            from_us, (self.items, self.item_numbers), (other.items, other.item_numbers)
        )
        if self._times is not None and other._times is not None:
            both._times = self._times.merge(other._times, from_us)
        both._signals = signals.merged(self._signals, other._signals, from_us)
        both.attributes = attributes.joined(self.attributes, other.attributes)
        both.user_attributes = attributes.joined(self.user_attributes, other.user_attributes)
        both.columns, both.dropped = self.columns if self.columns == other.columns else {}, {}
        return both

    def k_core(self, k: int) -> "Interactions":
        """The largest part in which all users and items have at least ``k`` distinct partners."""
        k = checks.whole("k", k)
        users, items = core_nodes(self.to_csr(), k)
        core = self.take(users[self.user_numbers] & items[self.item_numbers])
        lost = {f"outside the {k}-core": len(self) - len(core)} if len(core) < len(self) else {}
        core.dropped = self.dropped | lost
        return core

    def with_attributes(
        self,
        table: Any,
        item: str | int | None = None,
        *,
        of: str = "item",
        text: str | int | Sequence[str | int] = (),
        encoder: str | os.PathLike[str] | None = None,
    ) -> "Interactions":
        """This log with attributes of its items or users. It keeps earlier columns of other names.

        Args:
            table: A pandas, Polars or Arrow table, or a file, with a column of IDs and columns of
                categories, lists (also ``a|b``), numbers or vectors. The categories in several rows
                of one ID add up. A blank cell is a missing attribute, and an ID need not occur in
                the log.
            item: The column of IDs, if it does not have one of the usual names.
            of: ``"item"`` or ``"user"``.
            text: The columns of free text, whose words are read.
            encoder: The name or folder of a sentence-transformers model that reads them too. It
                needs the extra ``graphrec[text]``.
        """
        checks.one_of("of", of, "item", "user")
        usual = self.columns.get(of)
        return self._with_table(Attributes.of(table, of, item, text, encoder, usual=usual), of)

    def _with_table(self, new: Attributes, role: str) -> "Interactions":
        new.require_describes(self.items if role == "item" else self.users, role)
        log, name = copy.copy(self), "attributes" if role == "item" else "user_attributes"
        old = getattr(self, name)
        kept = old and old.without(list(new.columns))
        setattr(log, name, kept.joined(new) if kept and kept.columns else new)
        return log

    def to_frame(self) -> pd.DataFrame:
        """The rows: ``user``, ``item``, and any ``time``, ``weight``, ``kind`` and ``liked``."""
        named = {
            "user": self.users.take(self.user_numbers),
            "item": self.items.take(self.item_numbers),
        }
        named |= {} if self._times is None else {"time": self._times.to_series()}
        return pd.DataFrame(named | (self._signals.to_frame() if self._signals else {}), copy=False)

    def to_csr(self, weighted: bool = False) -> "csr_matrix":
        """``float32 [users, items]`` with a 1 for each pair, in the order of the sorted IDs.

        Args:
            weighted: Give each pair's total weight instead, or its number of rows if the log has
                no weights.
        """
        return matrices.to_csr(self, weighted)

    def to_hetero(self) -> "HeteroData":
        """The graph, with an edge ``("user", kind, "item")`` for each pair and kind of event.

        Without kinds, that is ``"interacts"``. Nodes have their ``ids``. Edges have the ``time`` of
        their earliest row, their total ``edge_weight`` and whether the latest row was ``liked``, as
        far as the log has those. Categories and words are nodes, which edges ``("item", "has",
        "attribute")`` and ``("user", "has", "attribute")`` lead to. Numbers and vectors are ``x``.
        """
        from graphrec.data import graphs

        return graphs.to_hetero(self)

    @classmethod
    def from_hetero(cls, graph: "HeteroData") -> "Interactions":
        """The log of a graph's edges from ``"user"`` to ``"item"`` nodes, and their attributes.

        Several edge types become kinds. Nodes without ``ids`` have their numbers as IDs.
        """
        from graphrec.data import graphs

        frame, tables = graphs.to_frames(graph)
        log = cls.from_frame(frame)
        for role, table in tables:
            log = log.with_attributes(table, of=role)
        return log

    def to_temporal(self) -> "TemporalData":
        """Every row as an event, in time order. Item ``i`` is node ``num_users + i``."""
        from graphrec.data import graphs

        return graphs.to_temporal(self)


def _merge(
    from_first: np.ndarray, *sides: tuple[Vocabulary, np.ndarray]
) -> tuple[Vocabulary, np.ndarray]:
    """One column of IDs from two, each given as a vocabulary and numbers in it."""
    (first, ours), (second, theirs) = sides
    union = first.union(second)
    numbers = arrays.interleave(from_first, ours, theirs + len(first))
    return union, arrays.relabel(numbers, np.append(union.numbers(first), union.numbers(second)))


def warn_incomplete(count: int) -> None:
    """Tell the caller's caller about rows that were dropped."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    warnings.warn(f"dropped {rows} with no user or no item", stacklevel=3)


def require_rows(log: Any, name: str = "the log") -> None:
    """Raise unless ``log`` is an :class:`Interactions` with at least one row."""
    if not isinstance(log, Interactions):
        raise TypeError(
            f"{name} must be an Interactions, not {type(log).__name__}: "
            "use graphrec.Interactions(frame) or graphrec.read(path)"
        )
    if not len(log):
        raise ValueError(f"{name} is empty: check the filter, k_core or split that made it")


def require_times(log: Interactions, job: str) -> None:
    """Raise unless ``log`` has times."""
    if not log.timed:
        raise ValueError(f"{job} needs a log with times: set {checks.option('time')}")
