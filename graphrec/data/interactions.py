"""The log: who had which item, and when."""

import copy
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import arrays, columns, dates, matrices
from graphrec.data.attributes import Attributes
from graphrec.data.cores import core_nodes
from graphrec.data.frames import as_pandas
from graphrec.data.log import Log
from graphrec.data.reading import catalogues
from graphrec.data.reading import signals as signal_columns
from graphrec.data.summary import describe
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix
    from torch_geometric.data import HeteroData, TemporalData


class Interactions(Log):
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
        self.attributes, self.user_attributes, self.columns, self.dropped = None, None, {}, {}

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
        encoding: str | None = None,
        member: str | None = None,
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
            encoding, member: For a file, as in :func:`read`.
        """
        checks.one_of("of", of, "item", "user")
        table, usual = catalogues.located(table, encoding, member), self.columns.get(of)
        return self._with_table(Attributes.of(table, of, item, text, encoder, usual=usual), of)

    def _with_table(self, new: Attributes, role: str) -> "Interactions":
        new.require_describes(self.items if role == "item" else self.users, role)
        log, name = copy.copy(self), "attributes" if role == "item" else "user_attributes"
        old = getattr(self, name)
        kept = old and old.without(list(new.columns))
        setattr(log, name, kept.joined(new) if kept and kept.columns else new)
        return log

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

        Several edge types become kinds. Nodes without ``ids`` have their numbers as IDs. An ``x``
        of floats, with a row for each user or item, becomes their attribute ``x``.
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

        require_times(self, "to_temporal")
        return graphs.to_temporal(self)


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
