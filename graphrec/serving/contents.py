"""All that a recommender serves from, and how that grows without training."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data.catalogue import Catalogue
from graphrec.data.events import Events
from graphrec.data.feedback import Query, Sizes
from graphrec.data.interactions import Interactions
from graphrec.data.task import Task
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.models.added import Added
from graphrec.serving.index import Index


@dataclass(frozen=True, eq=False)
class Contents:
    """What a saved folder holds.

    Attributes:
        histories: Every row, liked or not.
        untrained: How many rows of the histories came after training, from ``val`` or ``update``.
        arguments: Those of ``fit`` that say how the model was trained.
        inherited: Rows that the model has learned from only through a warm start, and that the
            histories cannot vouch for. ``evaluate`` refuses to score them.
        catalogue: The attributes of items and users.
        added: The items after the first ``sizes.num_items``, of which ``model`` knows nothing.
    """

    model: Model
    users: Vocabulary
    items: Vocabulary
    histories: Events
    history: pd.DataFrame
    sizes: Sizes
    task: Task
    untrained: int = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    index: Index | None = None
    inherited: Interactions | None = None
    catalogue: Catalogue = field(default_factory=Catalogue)
    added: Added | None = None

    def describes(self, users: Any) -> np.ndarray:
        """A mask of the ``users`` who have attributes, by which they are served without rows."""
        table = self.catalogue.attributes("user")
        return np.zeros(len(users), bool) if table is None else table.describes(users)


AnyContents = TypeVar("AnyContents", bound=Contents)


def known_rows(log: Interactions, items: Vocabulary) -> tuple[Vocabulary, Events]:
    """The users and histories of those rows of ``log`` whose item is one of ``items``."""
    numbers = items.numbers(log.items)
    if (numbers < 0).any():
        log = log.take(numbers[log.item_numbers] >= 0)
        numbers = items.numbers(log.items)
    return log.users, Events.of(log, numbers)


def with_rows(old: AnyContents, log: Interactions) -> AnyContents:
    """``old`` with those rows of ``log`` whose item it knows. Their users are served afresh."""
    if (old.items.numbers(log.items) < 0).all():
        return old
    changed, new = known_rows(log, old.items)
    users = old.users.union(changed)
    places, new_places = (torch.from_numpy(users.numbers(v)) for v in (old.users, changed))
    histories = old.histories.merged(places, new, new_places, len(users))
    numbers = places.new_full((len(users),), -1)
    numbers[places], numbers[new_places] = torch.arange(len(places)), -1
    untrained = old.untrained + len(new.values)
    return enrolled(replace(old, users=users, histories=histories, untrained=untrained), numbers)


@torch.no_grad()
def enrolled(contents: AnyContents, numbers: Tensor) -> AnyContents:
    """``contents`` with a model for all its users, who have these ``numbers`` in it so far."""
    model = contents.model
    return replace(
        contents, model=model.enrol(as_trained(contents, numbers).to(model.device)).eval()
    )


def served_by(old: Contents, model: Model) -> dict[str, Any]:
    """The fields of ``old`` for a ``model`` that knows all its users and items, added ones too."""
    tables = old.catalogue.tables | {"item": (old.catalogue.attributes("item"), old.items)}
    return {one.name: getattr(old, one.name) for one in fields(Contents)} | {
        "model": model,
        "sizes": old.sizes._replace(num_users=len(old.users), num_items=len(old.items)),
        "catalogue": Catalogue(tables, dict(old.catalogue.lexicons)),
        "arguments": {},
        "index": None,
        "added": None,
    }


def as_trained(contents: Contents, numbers: Tensor) -> Query:
    """All users, under these ``numbers``, as the model can know them: without added items."""
    # A copy, so that what is worked out from the histories is not kept with them.
    rows = replace(contents.histories)
    known = rows.values < contents.sizes.num_items
    return Query.of(numbers, rows if known.all() else rows.where(known), contents.task)
