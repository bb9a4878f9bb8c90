"""What is known about the users and items that a model is trained on, and about later ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from graphrec.data.attributes import Attributes, joined
from graphrec.data.features import Features, Lexicon
from graphrec.data.log import Log
from graphrec.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Everything here is worked out on first use, and kept.

    Attributes:
        tables: For ``"item"`` and ``"user"``: their attributes, if any, and the IDs in training.
        lexicons: For each of the two, once it is made: how its attributes become features.
    """

    tables: dict[str, tuple[Attributes | None, Vocabulary]] = field(default_factory=dict)
    lexicons: dict[str, Lexicon] = field(default_factory=dict)

    @classmethod
    def of(cls, log: Log) -> "Catalogue":
        """For a model that is trained on ``log``."""
        return cls({"item": (log.attributes, log.items), "user": (log.user_attributes, log.users)})

    def attributes(self, role: str) -> Attributes | None:
        """The table of the items or of the users."""
        return self.tables[role][0] if role in self.tables else None

    def with_attributes(self, role: str, attributes: Attributes | None) -> "Catalogue":
        """The same with a later table, which is read by the same lexicon if there is one."""
        tables = self.tables | {role: (attributes, self.tables[role][1])}
        return replace(self, tables=tables, lexicons=dict(self.lexicons))

    def joined(self, log: Log | None) -> "Catalogue":
        """The same with whatever attributes a later ``log`` has."""
        catalogue = self
        for role, (later, _) in ({} if log is None else Catalogue.of(log).tables).items():
            if later is not None and later is not (known := self.attributes(role)):
                catalogue = catalogue.with_attributes(role, joined(known, later, replacing=True))
        return catalogue

    def lexicon(self, role: str) -> Lexicon | None:
        """``None`` without attributes."""
        if role not in self.lexicons and (attributes := self.attributes(role)) is not None:
            self.lexicons[role] = Lexicon.of(attributes, self.tables[role][1])
        return self.lexicons.get(role)

    def features(self, role: str, ids: Any = None) -> Features:
        """Those of ``ids``, by default the ones in training."""
        (attributes, own), lexicon = self.tables[role], self.lexicon(role)
        assert attributes is not None and lexicon is not None
        return lexicon.features(attributes, own if ids is None else ids)

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of attribute nodes, of item features and of user features."""
        items, users = self.lexicon("item"), self.lexicon("user")
        return len(self.nodes[1]), items.width if items else 0, users.width if users else 0

    @cached_property
    def nodes(self) -> tuple[dict[str, np.ndarray], pd.Index]:
        """Each role's ``[2, edges]`` to attribute nodes, and the labels of those."""
        edges: dict[str, np.ndarray] = {}
        labels: list[Any] = []
        for role, (attributes, ids) in self.tables.items():
            if attributes is not None:
                terms, rows = attributes.terms, attributes.ids.numbers(ids)
                own = terms.counts[rows][:, terms.nodes].sorted_indices().tocoo()
                used, numbers = np.unique(own.col, return_inverse=True)
                edges[role] = np.stack([own.row, numbers + len(labels)]).astype(np.int64)
                labels += terms.labels[terms.nodes][used].tolist()
        return edges, pd.Index(labels, tupleize_cols=False)
